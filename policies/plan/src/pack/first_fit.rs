//! Finds the best node that is open to a pod now. Waiting pods, the improver and moves all get their places from this.
//!
//! The best node has the least [`Penalties`]. Of those, it is the first in a [`NodeOrder`]. For a pod that tailgate does
//! not pack, it is the emptiest, as the scheduler would have it.
//!
//! A node that has refused a pod refuses the next of its kind too. So each kind keeps a heap of the nodes that
//! may still take it, and the time grows with the pods plus the nodes.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use itertools::Itertools;
use tailgate_verdict::judge::Fit;

use super::{
    layout::{Layout, Place, Replicas},
    penalties::Penalties,
    verdicts::Verdicts,
};
use crate::{
    nodes::NodeIndex,
    pods::{Kind, PodIndex},
};

/// The refusals that all kinds together may have simulated before they turn to empty nodes.
const REFUSALS: usize = 1000;

/// Which of the nodes with equal penalties comes first. A node in use always comes before an empty one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeOrder {
    /// The nodes in use by name, and then the smallest empty one.
    Smallest,
    /// The nodes in use by name, and then the largest empty one.
    Largest,
    /// The node with the most pods, so that the emptier ones can be freed, and then the smallest empty one.
    Fullest,
}

pub struct FirstFit<'f> {
    pub order: NodeOrder,
    /// Penalties up to these do not count against a node.
    pub tolerated: Penalties,
    /// Rules a place out, once its verdict is known.
    pub is_useless: &'f dyn Fn(&Place) -> bool,
    /// From this work on, kinds are mixed only in ways that are known to fit.
    pub most_work: usize,
    nodes: &'f [NodeIndex],
    replicas: &'f Replicas,
    /// The refusals after which a kind tries the empty nodes first.
    patience: usize,
    pods_left: HashMap<Kind, usize>,
    candidates: HashMap<Kind, Candidates>,
    /// How many different pods of a family each node has refused.
    refused: HashMap<(NodeIndex, Kind), usize>,
    /// The nodes that have got their first pod, in order.
    opened: Vec<NodeIndex>,
}

/// The nodes that may still take a pod of one kind.
struct Candidates {
    /// It has a lower bound of each node's rank, which is raised when the node comes to the top.
    heap: BinaryHeap<Reverse<Rank>>,
    /// How many of the opened nodes the heap knows of.
    seen_opened: usize,
    refusals: usize,
}

/// The lower is the better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    penalties: Penalties,
    usage: Usage,
    node: NodeIndex,
}

/// The numbers are the positions in the [`NodeOrder`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    InUse(usize),
    Empty(u32),
    /// The node is in use, and not worth a simulation while an empty one is left.
    Deferred,
}

impl<'f> FirstFit<'f> {
    /// Prepares to place `pods` on some of `nodes`.
    pub fn new(layout: &Layout, nodes: &'f [NodeIndex], pods: &[PodIndex], replicas: &'f Replicas) -> Self {
        let pods_left = pods.iter().counts_by(|&pod| layout.pods[pod].kind);
        Self {
            order: NodeOrder::Smallest,
            tolerated: Penalties::default(),
            is_useless: &|_| false,
            most_work: usize::MAX,
            nodes,
            replicas,
            patience: (REFUSALS / pods_left.len().max(1)).clamp(2, 64),
            pods_left,
            candidates: HashMap::new(),
            refused: HashMap::new(),
            opened: Vec::new(),
        }
    }

    /// The best place for one of the pods.
    pub fn find(&mut self, layout: &Layout, verdicts: &mut Verdicts, pod: PodIndex) -> Option<Place> {
        let kind = layout.pods[pod].kind;
        let mut candidates =
            self.candidates.remove(&kind).unwrap_or_else(|| self.all_candidates(layout, verdicts, pod));
        let place = self.best(layout, verdicts, &mut candidates, pod);
        if place.is_none() {
            candidates.heap.shrink_to_fit();
        }
        self.candidates.insert(kind, candidates);
        place
    }

    pub fn put(&mut self, layout: &mut Layout, pod: PodIndex, place: Place) {
        self.opened.extend((layout.pod_count(place.node) == 0).then_some(place.node));
        layout.put(pod, place);
        // With a kind for each of thousands of pods, the heaps would fill the memory if they were all kept.
        let kind = layout.pods[pod].kind;
        let left = self.pods_left.entry(kind).or_insert(1);
        *left -= 1;
        if *left == 0 {
            self.pods_left.remove(&kind);
            self.candidates.remove(&kind);
        }
    }

    fn all_candidates(&self, layout: &Layout, verdicts: &mut Verdicts, pod: PodIndex) -> Candidates {
        verdicts.effort.lookups += self.nodes.len();
        let nodes = self.nodes.iter().filter(|&&node| layout.has_space(node, pod));
        let heap = nodes.map(|&node| Reverse(self.least_rank(layout, node, pod))).collect();
        Candidates { heap, seen_opened: self.opened.len(), refusals: 0 }
    }

    fn best(
        &mut self,
        layout: &Layout,
        verdicts: &mut Verdicts,
        candidates: &mut Candidates,
        pod: PodIndex,
    ) -> Option<Place> {
        let is_packed = layout.pods[pod].is_packed;
        if is_packed {
            let opened = self.opened[candidates.seen_opened..].iter();
            candidates.heap.extend(opened.map(|&node| Reverse(self.least_rank(layout, node, pod))));
            candidates.seen_opened = self.opened.len();
        }
        let (mut best, mut open) = (None::<(Rank, Penalties)>, Vec::new());
        while let Some(&Reverse(bound)) = candidates.heap.peek()
            && best.is_none_or(|(best, _)| bound < best)
        {
            candidates.heap.pop();
            let Some(rank) = self.judge(layout, verdicts, candidates, bound, pod) else { continue };
            if rank > bound {
                candidates.heap.push(Reverse(rank));
                continue;
            }
            open.push(Reverse(rank));
            // The penalties that come from a pod's replicas differ within a kind, so they stay out of the heap.
            let Some(own) = layout.penalties(rank.node, pod, self.replicas) else { continue };
            let counted = Penalties { together: own.together && is_packed, ..own }.beyond(self.tolerated);
            best =
                best.into_iter().chain([(Rank { penalties: counted.or(rank.penalties), ..rank }, own)]).min();
        }
        candidates.heap.extend(open);
        let (Rank { node, .. }, penalties) = best?;
        layout.judged(node, pod, penalties, verdicts.known(layout, node, pod)?)
    }

    /// The node's rank as things are now. `None` drops it from the heap.
    fn judge(
        &mut self,
        layout: &Layout,
        verdicts: &mut Verdicts,
        candidates: &mut Candidates,
        bound: Rank,
        pod: PodIndex,
    ) -> Option<Rank> {
        let (node, rank) = (bound.node, self.least_rank(layout, bound.node, pod));
        // A node that has come into use has a second entry in the heap.
        let is_outdated = matches!((bound.usage, rank.usage), (Usage::Empty(_), Usage::InUse(_)));
        if is_outdated || !layout.has_space(node, pod) {
            return None;
        }
        let is_new = verdicts.known(layout, node, pod).is_none();
        if is_new && verdicts.is_ruled_out(layout, node, pod) {
            return None;
        }
        let view = &layout.pods[pod];
        if is_new && layout.pod_count(node) > 0 {
            // A node on which the pod crowds batch work is worth a simulation only once no better one is left.
            let crowds = if view.is_packed { verdicts.crowding(layout, node, pod) } else { 0 };
            let at_least = Penalties { crowds, ..rank.penalties }.beyond(self.tolerated);
            if at_least > bound.penalties {
                return Some(Rank { penalties: at_least, ..bound });
            }
            let follows_own_family =
                layout.added(node).last().is_some_and(|&last| layout.pods[last].family == view.family);
            if !follows_own_family && verdicts.effort.work >= self.most_work {
                return None;
            }
            let is_full =
                self.refused.get(&(node, view.family)).is_some_and(|&count| count >= self.patience / 2);
            let has_tried_enough = !follows_own_family && candidates.refusals >= self.patience;
            if (is_full || has_tried_enough) && bound.usage != Usage::Deferred {
                return Some(Rank { usage: Usage::Deferred, ..bound });
            }
        }
        let fit = verdicts.fit(layout, node, pod)?;
        if is_new && !matches!(fit, Fit::Yes { .. }) {
            candidates.refusals += 1;
            *self.refused.entry((node, view.family)).or_default() += 1;
        }
        let place =
            layout.judged(node, pod, rank.penalties, fit).filter(|place| !(self.is_useless)(place))?;
        // The scheduler knows nothing of the limits that are not enforced.
        let unpacked = Penalties { missing_gpus: place.penalties.missing_gpus, ..rank.penalties };
        let penalties = if view.is_packed { place.penalties } else { unpacked };
        Some(Rank { penalties: penalties.beyond(self.tolerated), ..rank })
    }

    /// The rank without the penalties that take a verdict, or a look at the pod's replicas.
    fn least_rank(&self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Rank {
        let (pods, gpus) = (layout.pod_count(node), layout.nodes[node].gpus);
        let usage = match (self.order, pods) {
            _ if !layout.pods[pod].is_packed => Usage::InUse(pods),
            (NodeOrder::Smallest | NodeOrder::Fullest, 0) => Usage::Empty(gpus),
            (NodeOrder::Largest, 0) => Usage::Empty(u32::MAX - gpus),
            (NodeOrder::Smallest | NodeOrder::Largest, _) => Usage::InUse(0),
            (NodeOrder::Fullest, _) => Usage::InUse(usize::MAX - pods),
        };
        let penalties = Penalties { dislike: layout.dislike(node, pod), ..Penalties::default() };
        Rank { penalties: penalties.beyond(self.tolerated), usage, node }
    }
}
