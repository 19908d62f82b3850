//! Frees nodes, and GPUs that tailgate chooses, by moving all their pods to others that are in use.
//!
//! Every move leaves less in use, so no later plan undoes it. A new place is claimed while the old one is still held,
//! so two pods cannot swap. But a pod may take the place of one that moves on.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use itertools::Itertools;
use tailgate_api::pod::Pod;
use tailgate_verdict::rules::Shape;

use super::draft::{Draft, Reach};
use crate::nodes::NodeIndex;

/// Pods whose going frees something.
struct Occupants {
    node: NodeIndex,
    /// `None` if they are those of the whole node.
    gpu: Option<u8>,
    pods: Vec<Arc<Pod>>,
}

impl Draft<'_> {
    pub(super) fn compact(&mut self) {
        let mending_was_cut_short = std::mem::take(&mut self.allowance.unanswered);
        self.allowance.renew();
        // What takes one move for each pod is done first.
        for may_displace in [false, true] {
            let mut cannot_displace = HashSet::new();
            let mut free = |draft: &mut Self, (node, gpu)| {
                let occupants = draft.occupants(node, gpu).filter(|_| draft.is_complete());
                occupants.is_some_and(|occupants| {
                    draft.free(&occupants, may_displace.then_some(&mut cannot_displace))
                })
            };
            while self.cheapest_first().into_iter().filter(|&unit| free(self, unit)).count() > 0 {}
        }
        self.allowance.unanswered += mending_was_cut_short;
    }

    /// What could be freed: whole nodes, the fewest moves for each GPU first, and then single GPUs. Packing fills the first
    /// nodes, so of equal ones the last comes first.
    fn cheapest_first(&self) -> Vec<(NodeIndex, Option<u8>)> {
        let of_node = |node: NodeIndex| {
            let gpus = self.views[node].state.site.node.gpus().map_or(0, <[_]>::len);
            (0..=u8::MAX).take(gpus).map(Some).chain([None]).filter_map(move |gpu| self.occupants(node, gpu))
        };
        let cost = |occupants: &Occupants| {
            let gpus = if occupants.gpu.is_some() { 1 } else { self.views[occupants.node].gpus.max(1) };
            (
                occupants.gpu.is_some(),
                1000 * occupants.pods.len() / gpus as usize,
                Reverse((occupants.node, occupants.gpu)),
            )
        };
        self.views
            .keys()
            .flat_map(of_node)
            .sorted_by_key(cost)
            .map(|occupants| (occupants.node, occupants.gpu))
            .collect()
    }

    /// The pods on a node or one of its GPUs. `None` unless there are some, and all may move.
    fn occupants(&self, node: NodeIndex, gpu: Option<u8>) -> Option<Occupants> {
        let site = &self.views[node].state.site;
        let is_there = |pod: &&Arc<Pod>| {
            gpu.zip(site.gpus_of(pod)).is_none_or(|(gpu, own)| own.indexes().contains(&gpu))
        };
        let pods = site.residents.iter().filter(is_there).cloned().collect_vec();
        let may_leave = |pod: &Arc<Pod>| self.may_pack(node, pod) && (gpu.is_none() || site.node.steers(pod));
        (!pods.is_empty() && pods.iter().all(may_leave)).then_some(Occupants { node, gpu, pods })
    }

    fn may_pack(&self, node: NodeIndex, pod: &Pod) -> bool {
        let state = &self.views[node].state;
        self.pins.may_pack(pod)
            && !state.unready.contains(&pod.uid)
            && self.judge.corrected(&state.site, pod).is_none()
            && !self.judge.lacks_profile(&state.site, pod)
    }

    /// Moves all the occupants away, or none. If `cannot_displace` is given, other pods may move to make room, and it
    /// collects the shapes for which none could.
    fn free(&mut self, occupants: &Occupants, mut cannot_displace: Option<&mut HashSet<Shape>>) -> bool {
        let Occupants { node, gpu, pods } = occupants;
        let (first, name) = (self.moves.len(), self.views[*node].name().clone());
        let (reach, freed) = match gpu {
            Some(gpu) => (Reach::UsedGpus, format!("GPU {gpu} of {name}")),
            None => (Reach::UsedNodes, name.to_string()),
        };
        let nodes = self.destinations();
        let others = nodes.iter().copied().filter(|other| other != node).collect_vec();
        let mut leave = |draft: &mut Self, pod: &Arc<Pod>| {
            draft.relocate(*node, pod, reach, &nodes).is_some()
                || cannot_displace.as_mut().is_some_and(|known| {
                    let shape = draft.judge.rules().shape(pod);
                    !known.contains(&shape)
                        && (draft.displace(*node, pod, reach, &others) || !known.insert(shape))
                })
        };
        let is_freed = self.attempt(|draft| {
            let before = draft.in_use();
            pods.iter().all(|pod| leave(draft, pod)) && (gpu.is_none() || draft.in_use() < before)
        });
        for step in &mut self.moves[first..] {
            let is_occupant = pods.iter().any(|pod| pod.uid == step.pod.uid);
            step.reason =
                format!("to {}free {freed}.", if is_occupant { "" } else { "make the room that helps to " });
        }
        is_freed
    }

    /// Moves the pod into the place of another, which moves on first.
    fn displace(&mut self, from: NodeIndex, pod: &Arc<Pod>, reach: Reach, nodes: &[NodeIndex]) -> bool {
        let rules = self.judge.rules();
        let mut stuck = HashSet::from([rules.shape(pod)]);
        for &node in nodes.iter().rev() {
            for other in self.site(node).residents.iter().unique_by(|other| rules.shape(other)) {
                if stuck.contains(&rules.shape(other)) || !self.may_pack(node, other) || !self.is_complete() {
                    continue;
                }
                let mut has_left = false;
                let is_done = self.attempt(|draft| {
                    has_left = draft.relocate(node, other, reach, nodes).is_some();
                    has_left && draft.relocate(from, pod, reach, &[node]).is_some()
                });
                if is_done {
                    return true;
                }
                stuck.extend((!has_left).then(|| rules.shape(other)));
            }
        }
        false
    }
}
