//! Places pods one after another, each on the best node that is open to it then.
//!
//! The best node has the fewest [`Penalties`]; of those, it is the first that is in use, or else the smallest empty
//! one. For a pod that tailgate does not pack, it is the emptiest, as the scheduler would have it.
//!
//! A node that has refused a pod refuses the next of its kind too. So each kind keeps a heap of the nodes that
//! may still take it, and the time grows with the pods plus the nodes.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use itertools::Itertools;
use tailgate_verdict::judge::{Fit, obstacle};

use super::{
    layout::{Layout, Penalties, Place, Replicas},
    verdicts::Verdicts,
};
use crate::{
    nodes::NodeIndex,
    pods::{Kind, PodIndex},
};

/// The refusals that all kinds together may have simulated before they turn to empty nodes.
const REFUSALS: usize = 1000;

/// The lower is the better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    penalties: Penalties,
    usage: Usage,
    node: NodeIndex,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    /// With the number of its pods, where the scheduler picks.
    InUse(usize),
    /// With the number of its GPUs.
    Empty(u32),
    /// In use, and not worth a simulation while an empty node is left.
    Deferred,
}

struct Candidates {
    heap: BinaryHeap<Reverse<Rank>>,
    /// How many of the nodes that were empty at the start it has seen come into use.
    seen_opened: usize,
    refusals: usize,
    /// Whether no GPU meets its budget even alone, once that has been asked. False again when no node is left.
    is_hopeless: Option<bool>,
}

struct FirstFit<'f, 'a, 'r> {
    verdicts: &'f mut Verdicts<'a, 'r>,
    replicas: Replicas,
    patience: usize,
    /// The nodes that have got their first pod, in order.
    opened: Vec<NodeIndex>,
}

/// Returns the pods that got no place and may have one, had the allowance lasted.
pub fn place(layout: &mut Layout, verdicts: &mut Verdicts, pods: &[PodIndex]) -> Vec<PodIndex> {
    let mut left = pods.iter().counts_by(|&pod| layout.pods[pod].kind);
    let patience = (REFUSALS / left.len().max(1)).clamp(2, 64);
    let mut first_fit = FirstFit { verdicts, replicas: layout.replicas(pods), patience, opened: Vec::new() };
    let (mut by_kind, mut is_unsure) = (HashMap::<Kind, Candidates>::new(), HashMap::<Kind, bool>::new());
    for &pod in pods {
        let (kind, refused) = (layout.pods[pod].kind, first_fit.verdicts.allowance.refused);
        let candidates = by_kind.entry(kind).or_insert_with(|| first_fit.candidates(layout, pod));
        let place =
            first_fit.best(layout, candidates, pod).or_else(|| first_fit.least_bad(layout, candidates, pod));
        if let Some(place) = place {
            first_fit.opened.extend((layout.pod_count(place.node) == 0).then_some(place.node));
            layout.put(pod, place);
        }
        *is_unsure.entry(kind).or_default() |= first_fit.verdicts.allowance.refused > refused;
        // With a kind for each of thousands of pods, the heaps would fill the memory.
        if left.get_mut(&kind).is_some_and(|left| std::mem::replace(left, *left - 1) == 1) {
            by_kind.remove(&kind);
        }
    }
    pods.iter()
        .copied()
        .filter(|&pod| layout.place(pod).is_none() && is_unsure[&layout.pods[pod].kind])
        .collect()
}

impl FirstFit<'_, '_, '_> {
    fn candidates(&self, layout: &Layout, pod: PodIndex) -> Candidates {
        let nodes = layout.nodes.keys().filter(|&node| layout.has_space(node, pod));
        let heap = nodes.map(|node| Reverse(rank(layout, node, pod))).collect();
        Candidates { heap, seen_opened: self.opened.len(), refusals: 0, is_hopeless: None }
    }

    /// The heap holds a lower bound of each node's rank, which is raised when the node comes to the top.
    fn best(&mut self, layout: &Layout, candidates: &mut Candidates, pod: PodIndex) -> Option<Place> {
        if layout.pods[pod].is_packed {
            let opened = &self.opened[std::mem::replace(&mut candidates.seen_opened, self.opened.len())..];
            candidates.heap.extend(opened.iter().map(|&node| Reverse(rank(layout, node, pod))));
        }
        let (mut best, mut open) = (None::<Rank>, Vec::new());
        while let Some(&Reverse(bound)) = candidates.heap.peek().filter(|top| best.is_none_or(|b| top.0 < b))
        {
            candidates.heap.pop();
            let Some(rank) = self.judge(layout, candidates, bound, pod) else { continue };
            if rank > bound {
                candidates.heap.push(Reverse(rank));
                continue;
            }
            open.push(Reverse(rank));
            // These penalties differ among the pods of a kind, so they stay out of the heap.
            let penalties = layout.penalties(rank.node, pod, &self.replicas);
            let penalties = penalties
                .map(|own| Penalties { together: own.together && layout.pods[pod].is_packed, ..own });
            best = best
                .into_iter()
                .chain(penalties.map(|own| Rank { penalties: own.or(rank.penalties), ..rank }))
                .min();
        }
        candidates.heap.extend(open);
        let Rank { node, penalties, .. } = best?;
        Some(Place { penalties, ..Place::judged(node, penalties, self.verdicts.asked(layout, node, pod)?)? })
    }

    /// The node's rank as things are now. `None` drops it from the heap.
    fn judge(
        &mut self,
        layout: &Layout,
        candidates: &mut Candidates,
        bound: Rank,
        pod: PodIndex,
    ) -> Option<Rank> {
        let (node, mut rank) = (bound.node, rank(layout, bound.node, pod));
        // A node that has come into use has a second entry.
        if matches!((bound.usage, rank.usage), (Usage::Empty(_), Usage::InUse(_)))
            || !layout.has_space(node, pod)
        {
            return None;
        }
        let has_own_kind =
            layout.added(node).last().is_some_and(|&last| layout.pods[last].kind == layout.pods[pod].kind);
        let is_new = self.verdicts.asked(layout, node, pod).is_none();
        if is_new && self.verdicts.is_ruled_out(layout, node, pod) {
            return None;
        }
        let is_costly =
            is_new && !has_own_kind && layout.pod_count(node) > 0 && candidates.refusals >= self.patience;
        if is_costly && bound.usage != Usage::Deferred {
            return Some(Rank { usage: Usage::Deferred, ..bound });
        }
        let fit = self.verdicts.settled(layout, node, pod)?;
        candidates.refusals += usize::from(is_new && !matches!(fit, Fit::Yes { .. }));
        // The scheduler knows nothing of the limits that are not enforced.
        let penalties = Place::judged(node, rank.penalties, fit)?.penalties;
        if layout.pods[pod].is_packed {
            rank.penalties = penalties;
        }
        Some(rank)
    }

    /// For a pod that no GPU can satisfy even alone: where it harms only itself, and least.
    fn least_bad(&mut self, layout: &Layout, candidates: &mut Candidates, pod: PodIndex) -> Option<Place> {
        let view = &layout.pods[pod];
        if !*candidates.is_hopeless.get_or_insert_with(|| view.has_budget && self.is_hopeless(layout, pod)) {
            return None;
        }
        let nodes = layout.nodes.keys().filter(|&node| layout.has_space(node, pod));
        let bearable = nodes.filter_map(|node| {
            Some((
                self.verdicts.summary(layout, node, pod).filter(|summary| summary.opening.only_self)?.excess,
                node,
            ))
        });
        let least_bad = bearable.min_by(|a, b| a.0.total_cmp(&b.0));
        candidates.is_hopeless = Some(least_bad.is_some());
        least_bad
            .map(|(_, node)| Place { is_hopeless: true, ..self.verdicts.least_bad(layout, node, pod, &[]) })
    }

    fn is_hopeless(&mut self, layout: &Layout, pod: PodIndex) -> bool {
        let view = &layout.pods[pod];
        let sites = layout.nodes.iter().map(|node| &node.state.site);
        let mut eligible = sites.filter(|site| obstacle(site, view.pod).is_none_or(|o| o.is_passing()));
        eligible.all(|site| {
            let alone = self.verdicts.allowance.ask(view.namespace(), |j| j.alone(site, view.pod), |_| true);
            alone.is_some_and(|alone| alone.too_slow || alone.too_big)
        })
    }
}

/// Without the penalties that take a verdict, or a look at the pod's replicas.
fn rank(layout: &Layout, node: NodeIndex, pod: PodIndex) -> Rank {
    let usage = match (layout.pods[pod].is_packed, layout.pod_count(node)) {
        (true, 0) => Usage::Empty(layout.nodes[node].gpus),
        (true, _) => Usage::InUse(0),
        (false, tenants) => Usage::InUse(tenants),
    };
    Rank { penalties: Penalties { dislike: layout.dislike(node, pod), ..Penalties::default() }, usage, node }
}
