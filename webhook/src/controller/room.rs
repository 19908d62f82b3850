//! Counts how many more pods of each class the nodes would take, so that an autoscaler can act before none do.
//!
//! A class's room is that of one of its pods, kept as a sample. Only nodes that have changed are counted again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use tailgate_api::pod::Pod;
use tailgate_cluster::index::{Cursor, Index, NodeId};
use tailgate_verdict::{judge::Judge, rules::Rules, site::Site};

use super::count_nodes;
use crate::{Server, metrics::class_label};

const PERIOD: Duration = Duration::from_secs(2);
/// Bounds the metric's labels, and the work for each node.
const MOST_CLASSES: usize = 16;
/// Counting rests this many times as long as it works, to leave the CPU to reviews.
const REST: u32 = 4;

/// By label value. A class keeps its last sample while it has no pod, so that its series goes on.
type Samples = BTreeMap<String, Arc<Pod>>;

pub async fn run(server: &Arc<Server>) {
    let (mut cursor, mut samples) = (Cursor::default(), Samples::new());
    let mut room: HashMap<NodeId, Vec<u32>> = HashMap::new();
    let mut counted = HashMap::new();
    loop {
        tokio::time::sleep(PERIOD).await;
        let (rules, pods) = {
            let index = server.watched.read();
            (index.rules().clone(), examples(&index))
        };
        let fresh = resample(&rules, &samples, pods);
        if fresh != samples {
            (samples, cursor) = (fresh, Cursor::default());
            counted.clear();
        }
        let changed = {
            let index = server.watched.read();
            // A node is also logged when only its annotations or its ledger's status have changed.
            let is_new = |&id: &NodeId| {
                let now = (
                    index.records()[id].site().map(Arc::downgrade).unwrap_or_default(),
                    Arc::downgrade(index.rules()),
                );
                counted
                    .insert(id, now.clone())
                    .is_none_or(|(site, rules)| !site.ptr_eq(&now.0) || !rules.ptr_eq(&now.1))
            };
            index.take_changed(&mut cursor).into_iter().filter(is_new).collect_vec()
        };
        let pods = samples.values().cloned().collect_vec();
        let count =
            move |judge: &Judge, site: &Site| pods.iter().map(|pod| judge.room(site, pod)).collect_vec();
        room.extend(count_nodes(server, &changed, REST, count).await);
        for (position, class) in samples.keys().enumerate() {
            let total =
                room.values().filter_map(|room| room.get(position)).map(|&pods| i64::from(pods)).sum();
            server.metrics.room_pods.get_or_create(&[("class", class.clone())]).set(total);
        }
    }
}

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
fn resample(rules: &Rules, old: &Samples, mut pods: Vec<(usize, Arc<Pod>)>) -> Samples {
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
