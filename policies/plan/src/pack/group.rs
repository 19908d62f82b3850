//! Sorts the pods of a plan into groups, whose members can take each other's place.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;
use tailgate_api::units::Memory;

use super::{
    exhaustive,
    layout::{Layout, Replicas},
    penalties::Penalties,
    verdicts::Verdicts,
};
use crate::{
    nodes::{NodeIndex, OwnerId},
    pods::PodIndex,
};

pub struct Group {
    pub pods: Vec<PodIndex>,
    /// How many of them an empty node takes.
    pub most_on_a_node: usize,
    /// The GPU memory of each.
    memory: Option<Memory>,
}

impl Group {
    /// The groups that are hardest to share a node with come first. `None` when the allowance is spent.
    pub fn hardest_first(
        layout: &Layout,
        verdicts: &mut Verdicts,
        pods: &[PodIndex],
        nodes: &[NodeIndex],
        replicas: &Replicas,
    ) -> Option<Vec<Self>> {
        // Among many pods, those that differ only in their rates are packed as replicas are, the heaviest first.
        let is_many = pods.len() > exhaustive::MOST_PODS;
        let rate =
            |pod: &PodIndex| layout.pods[*pod].rules.policy(&layout.pods[*pod].pod.template).declared.rate;
        let heaviest_first = |mut pods: Vec<PodIndex>| {
            pods.sort_by(|a, b| rate(b).partial_cmp(&rate(a)).unwrap_or(Ordering::Equal));
            pods
        };
        let likeness = |pod: &PodIndex| {
            let view = &layout.pods[*pod];
            let minds_replicas = |owner: &OwnerId| {
                view.scheduling.apart.is_some() || replicas.get(&owner.revision).is_some_and(|&all| all > 1)
            };
            (if is_many { view.family } else { view.kind }, view.owner.filter(minds_replicas))
        };
        let alike =
            pods.iter().copied().into_group_map_by(likeness).into_values().sorted().map(heaviest_first);
        let mut scratch = layout.clone();
        let mut groups: Vec<_> =
            alike.map(|pods| Self::measure(&mut scratch, verdicts, pods, nodes)).collect::<Option<_>>()?;
        groups.sort_by_key(|group| {
            let limit =
                if group.most_on_a_node < group.pods.len() { group.most_on_a_node } else { usize::MAX };
            (limit, Reverse(group.memory), !layout.pods[group.pods[0]].has_budget)
        });
        Some(groups)
    }

    /// Fills an empty node with the pods, and clears it again.
    fn measure(
        layout: &mut Layout,
        verdicts: &mut Verdicts,
        pods: Vec<PodIndex>,
        nodes: &[NodeIndex],
    ) -> Option<Self> {
        let empty =
            nodes.iter().find(|&&node| layout.pod_count(node) == 0 && layout.has_space(node, pods[0]));
        let Some(&node) = empty else { return Some(Self { pods, most_on_a_node: 1, memory: None }) };
        for &pod in &pods {
            if !layout.has_space(node, pod) {
                break;
            }
            let Some(place) =
                layout.judged(node, pod, Penalties::default(), verdicts.fit(layout, node, pod)?)
            else {
                break;
            };
            layout.put(pod, place);
        }
        let memory =
            verdicts.allowance.free_of_charge().footprint(&layout.site(node), layout.pods[pods[0]].pod);
        Some(Self { most_on_a_node: layout.clear(node).len().max(1), memory, pods })
    }
}
