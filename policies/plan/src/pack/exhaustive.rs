//! Tries every way to place a few pods.

use tailgate_verdict::judge::Fit;

use super::{
    group::Group,
    layout::{Layout, Replicas},
    penalties::Cost,
    verdicts::{Effort, Verdicts},
};
use crate::{nodes::NodeIndex, pods::PodIndex};

/// The most pods that it is asked about.
pub const MOST_PODS: usize = 12;
/// The most nodes in use that it looks at.
const MOST_USED_NODES: usize = 12;
const MOST_EFFORT: Effort = Effort { work: 2_000, lookups: 200_000 };

pub struct Exhaustive<'e, 'a, 'r> {
    verdicts: &'e mut Verdicts<'a, 'r>,
    replicas: &'e Replicas,
    nodes: Vec<Candidate>,
    pods: Vec<Member>,
    limits: Effort,
    /// Nothing has been left untried so far.
    is_complete: bool,
    to_beat: Option<Cost>,
}

#[derive(Clone, Copy)]
struct Candidate {
    node: NodeIndex,
    /// Nodes of one class are alike to every pod.
    class: usize,
}

#[derive(Clone, Copy)]
struct Member {
    pod: PodIndex,
    group: usize,
}

impl<'e, 'a, 'r> Exhaustive<'e, 'a, 'r> {
    pub fn new(
        layout: &Layout,
        verdicts: &'e mut Verdicts<'a, 'r>,
        nodes: &[NodeIndex],
        groups: &[Group],
        replicas: &'e Replicas,
    ) -> Self {
        let members = groups
            .iter()
            .enumerate()
            .flat_map(|(group, members)| members.pods.iter().map(move |&pod| Member { pod, group }));
        let pods: Vec<_> = members.collect();
        let (mut classes, mut chosen, mut used, mut is_complete) =
            (Vec::new(), Vec::<Candidate>::new(), 0, true);
        for &node in nodes {
            let to_groups = groups.iter().map(|group| {
                let is_refused = verdicts.known(layout, node, group.pods[0]) == Some(Fit::No);
                layout
                    .penalties(node, group.pods[0], replicas)
                    .filter(|_| !is_refused && layout.has_space(node, group.pods[0]))
            });
            let to_groups: Vec<_> = to_groups.collect();
            if to_groups.iter().all(Option::is_none) {
                continue;
            }
            let is_used = layout.pod_count(node) > 0;
            let likeness =
                (is_used.then_some(node), layout.signature(node), &layout.nodes[node].free, to_groups);
            used += usize::from(is_used);
            if (is_used && used > MOST_USED_NODES) || chosen.len() >= MOST_USED_NODES + 4 * MOST_PODS {
                is_complete = false;
                continue;
            }
            let class = classes.iter().position(|known| *known == likeness).unwrap_or(classes.len());
            classes.extend((class == classes.len()).then_some(likeness));
            if chosen.iter().filter(|other| other.class == class).count() < pods.len() {
                chosen.push(Candidate { node, class });
            }
        }
        let limits = verdicts.effort.plus(MOST_EFFORT);
        Self { verdicts, replicas, nodes: chosen, pods, limits, is_complete, to_beat: None }
    }

    /// Returns the cheapest layout with all the pods, if one costs less than `to_beat`, and whether it has tried all.
    pub fn run<'l>(mut self, mut layout: Layout<'l>, to_beat: Option<Cost>) -> (Option<Layout<'l>>, bool) {
        let mut best = None;
        self.to_beat = to_beat;
        self.descend(&mut layout, 0, 0, &mut best);
        (best, self.is_complete)
    }

    /// Places the pods from position `next` on, the first of them on the node at `from` or a later one.
    fn descend<'l>(
        &mut self,
        layout: &mut Layout<'l>,
        next: usize,
        from: usize,
        best: &mut Option<Layout<'l>>,
    ) {
        let Some(&Member { pod, group }) = self.pods.get(next) else {
            (self.to_beat, *best) = (Some(layout.cost()), Some(layout.clone()));
            return;
        };
        for position in from..self.nodes.len() {
            let Candidate { node, class } = self.nodes[position];
            let is_empty = |node| layout.pod_count(node) == 0;
            let has_empty_twin =
                self.nodes[..position].iter().any(|other| other.class == class && is_empty(other.node));
            if has_empty_twin || !layout.has_space(node, pod) {
                continue;
            }
            let Some(penalties) = layout.penalties(node, pod, self.replicas) else { continue };
            let fit = self.fit(layout, node, pod);
            let Some(place) = fit.and_then(|fit| layout.judged(node, pod, penalties, fit)) else { continue };
            // Each pod takes the first GPU that fits, so the other ways to share a node's GPUs stay untried.
            self.is_complete &= place.choice.gpus.is_none();
            // The pods of a group are interchangeable, so they take the nodes in order.
            let is_twin_next = self.pods.get(next + 1).is_some_and(|other| other.group == group);
            layout.put(pod, place);
            if self.to_beat.is_none_or(|to_beat| layout.cost() < to_beat) {
                self.descend(layout, next + 1, if is_twin_next { position } else { 0 }, best);
            }
            layout.remove(pod);
        }
    }

    fn fit(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Fit> {
        let fit = match self.verdicts.known(layout, node, pod) {
            _ if self.verdicts.effort.has_reached(self.limits) => None,
            None if self.verdicts.is_ruled_out(layout, node, pod) => Some(Fit::No),
            _ => self.verdicts.fit(layout, node, pod),
        };
        if fit.is_none() {
            self.limits = Effort::default();
        }
        // A narrow refusal proves nothing about the groups that contain it.
        self.is_complete &= matches!(fit, Some(Fit::Yes { .. } | Fit::No));
        fit
    }
}
