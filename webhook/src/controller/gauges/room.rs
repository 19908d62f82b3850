//! Picks the pods for which the gauge `room_pods` counts the room that is left, so that an autoscaler can act before
//! there is none. A class's room is that of one of its pods, which is kept as a sample.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use itertools::Itertools;
use tailgate_api::pod::Pod;
use tailgate_cluster::index::Index;

use crate::metrics::class_label;

/// Bounds the metric's labels, and the work for each node.
const MOST_CLASSES: usize = 16;

/// By label value. A class keeps its last sample while it has no pod, so that its series goes on.
pub type Samples = BTreeMap<String, Arc<Pod>>;

/// One pod of each template, with the number of pods that have it.
fn examples(index: &Index) -> Vec<(usize, Arc<Pod>)> {
    let mut examples: HashMap<u64, (usize, &Arc<Pod>)> = HashMap::new();
    let bound = index.records().iter().flat_map(|record| record.bound());
    for pod in bound.chain(index.waiting().map(|tracked| &tracked.pod)) {
        examples.entry(pod.template.digest()).or_insert((0, pod)).0 += 1;
    }
    examples.into_values().map(|(count, pod)| (count, pod.clone())).collect()
}

/// Each class's commonest pod. A sample stays until another is twice as common, since a new one costs a full count.
pub fn resample(index: &Index, old: &Samples) -> Samples {
    let (rules, mut pods) = (index.rules(), examples(index));
    // A DaemonSet's pod is tied to one node, and says nothing of the others.
    pods.retain(|(_, pod)| pod.template.owner.as_ref().is_none_or(|owner| &*owner.kind != "DaemonSet"));
    let old_sample = |pod: &Pod| old.values().find(|sample| sample.template == pod.template);
    let weight = |count: usize, pod: &Pod| if old_sample(pod).is_some() { 2 * count } else { count };
    pods.sort_by_cached_key(|(count, pod)| std::cmp::Reverse((weight(*count, pod), *count, pod.created)));
    let mut samples = old.clone();
    let labelled = pods.iter().map(|(_, pod)| (class_label(rules, pod), pod));
    for (label, pod) in labelled.unique_by(|(label, _)| label.clone()) {
        if samples.len() < MOST_CLASSES || samples.contains_key(&label) {
            samples.insert(label, old_sample(pod).unwrap_or(pod).clone());
        }
    }
    samples
}
