//! Looks for a better layout than the first: one that gives more pods their turn, and then a cheaper one.
//!
//! It runs first fit again, with the pods in other orders, and keeps the best result. If the pods are few, it tries
//! every way to place them instead, which proves its layout the best.

use std::collections::HashMap;

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_verdict::judge::Fit;

use super::{
    exhaustive::{self, Exhaustive},
    first_fit::{FirstFit, NodeOrder},
    group::Group,
    in_turn,
    layout::{Layout, Place},
    penalties::{Cost, Penalties},
    verdicts::{Effort, Payer, Verdicts},
};
use crate::{nodes::NodeIndex, pods::PodIndex};

/// The verdicts that it may ask for to place more pods, and again to use fewer GPUs. A first attempt gets twice as many.
const WORK: usize = 400;
/// Attempts grow cheap as their verdicts repeat, so they need limits of their own.
const ATTEMPTS: usize = 400;
const LOOKUPS: usize = 300_000;
/// The attempts for each set of pods that is tried while some have no place.
const ATTEMPTS_FOR_A_SET: usize = 100;

pub struct Improver<'s, 'a, 'r, 'l> {
    verdicts: &'s mut Verdicts<'a, 'r>,
    /// The layout without the pods that it may move.
    base: Layout<'l>,
    random: Xoshiro256PlusPlus,
    /// It stops when the verdicts have reached this.
    limits: Effort,
    /// It has tried every layout of the last set of pods.
    pub is_exhaustive: bool,
}

impl<'s, 'a, 'r, 'l> Improver<'s, 'a, 'r, 'l> {
    pub fn new(verdicts: &'s mut Verdicts<'a, 'r>, base: Layout<'l>) -> Self {
        verdicts.payer = Payer::Improver;
        Self {
            verdicts,
            base,
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            limits: Effort::default(),
            is_exhaustive: false,
        }
    }

    /// Places as many of `pods` as it can, counted from the first, and finds that number by bisection. Then it gives up
    /// on the kind of the first pod without a place, and goes on with the others. So no pod loses its place to a later one.
    pub fn admit_more(&mut self, mut best: Layout<'l>, pods: &[PodIndex]) -> Layout<'l> {
        self.renew_limits();
        let mut wanted = self.with_a_chance(&best, pods);
        while let Some(mut run) = wanted.iter().position(|&pod| best.place(pod).is_none()) {
            let mut too_long = wanted.len() + 1;
            while run + 1 < too_long && !self.is_spent() {
                let length = if too_long > wanted.len() { wanted.len() } else { (run + too_long) / 2 };
                let Some(mut layout) = self.repack(&wanted[..length], None) else {
                    too_long = length;
                    continue;
                };
                in_turn::place(&mut layout, self.verdicts, &wanted[length..]);
                run = wanted.iter().position(|&pod| layout.place(pod).is_none()).unwrap_or(wanted.len());
                best = layout;
            }
            let Some(&lost) = wanted.get(run).filter(|_| !self.is_spent()) else { break };
            let kind = best.pods[lost].kind;
            wanted.retain(|&pod| best.place(pod).is_some() || best.pods[pod].kind != kind);
        }
        best
    }

    /// The cheapest layout that it finds for the pods that have a place.
    pub fn cheapen(&mut self, best: Layout<'l>, pods: &[PodIndex]) -> Layout<'l> {
        self.renew_limits();
        let placed = pods.iter().copied().filter(|&pod| best.place(pod).is_some()).collect_vec();
        self.is_exhaustive = placed.len() < 2 || best.cost() == self.base.cost();
        if self.is_exhaustive { best } else { self.repack(&placed, Some(best.cost())).unwrap_or(best) }
    }

    /// The same layout with the first pods on the first nodes, if the empty nodes that it takes can swap their pods.
    pub fn in_order(&self, best: Layout<'l>) -> Layout<'l> {
        let base = &self.base;
        let opened = |&node: &NodeIndex| base.pod_count(node) == 0 && best.pod_count(node) > 0;
        let by_kind_of_node =
            base.nodes.keys().filter(opened).into_group_map_by(|&node| base.signature(node));
        let mut swapped = HashMap::new();
        for nodes in by_kind_of_node.values() {
            let by_first_pod = nodes.iter().sorted_by_key(|&&node| best.added(node).iter().min());
            swapped.extend(by_first_pod.zip(nodes));
        }
        let mut layout = base.clone();
        for from in base.nodes.keys() {
            let to = swapped.get(&from).map_or(from, |&&to| to);
            for &pod in best.added(from).iter().filter(|&&pod| base.place(pod).is_none()) {
                let suits = |place: &Place| {
                    layout.has_space(to, pod) && layout.dislike(to, pod) == place.penalties.dislike
                };
                let Some(place) = best.place(pod).filter(suits) else { return best };
                layout.put(pod, Place { node: to, ..place });
            }
        }
        layout
    }

    /// The pods, less those that no node would take even if the others were not there.
    fn with_a_chance(&mut self, best: &Layout, pods: &[PodIndex]) -> Vec<PodIndex> {
        let kind = |pod: &PodIndex| best.pods[*pod].kind;
        let mut kinds =
            pods.iter().filter(|&&pod| best.place(pod).is_some()).map(kind).unique().collect_vec();
        for pod in pods.iter().unique_by(|pod| kind(pod)) {
            // First fit has tried the nodes that got no pod.
            let mut nodes =
                best.nodes.keys().filter(|&node| best.signature(node) != self.base.signature(node));
            let takes = |node| {
                self.base.has_space(node, *pod)
                    && matches!(self.verdicts.fit(&self.base, node, *pod), Some(Fit::Yes { .. }))
            };
            if !kinds.contains(&kind(pod)) && nodes.any(takes) {
                kinds.push(kind(pod));
            }
        }
        pods.iter().copied().filter(|pod| kinds.contains(&kind(pod))).collect()
    }

    /// A layout with all the pods: any, or else the cheapest that is found and costs less than `to_beat`.
    fn repack(&mut self, pods: &[PodIndex], to_beat: Option<Cost>) -> Option<Layout<'l>> {
        let replicas = self.base.replicas(pods);
        let nodes = self.base.nodes.keys().filter(|&node| self.base.has_free_slot(node));
        let by_size =
            |&node: &NodeIndex| (self.base.pod_count(node) == 0).then_some(self.base.nodes[node].gpus);
        let nodes = nodes.sorted_by_key(by_size).collect_vec();
        let mut groups = Group::hardest_first(&self.base, self.verdicts, pods, &nodes, &replicas)?;
        let mut best = None;

        if pods.len() <= exhaustive::MOST_PODS {
            let every_way = Exhaustive::new(&self.base, self.verdicts, &nodes, &groups, &replicas);
            (best, self.is_exhaustive) = every_way.run(self.base.clone(), to_beat);
            if self.is_exhaustive || (best.is_some() && to_beat.is_none()) {
                return best;
            }
        }
        let nodes = without_spare_empty_nodes(&self.base, nodes, &groups);
        let most_on_a_node = groups.iter().map(|group| group.most_on_a_node).max().unwrap_or(1);
        for number in 0..if to_beat.is_some() { ATTEMPTS } else { ATTEMPTS_FOR_A_SET } {
            let mut first_fit = FirstFit::new(&self.base, &nodes, pods, &replicas);
            first_fit.order = if number % 2 == 0 { NodeOrder::Smallest } else { NodeOrder::Largest };
            first_fit.most_work = self.limits.work + if number == 0 { WORK } else { 0 };
            first_fit.tolerated = if to_beat.is_none() { Penalties::FOR_ROOM } else { Penalties::default() };
            let cost_to_beat = best.as_ref().map(Layout::cost).or(to_beat);
            let mut attempt = Attempt { layout: self.base.clone(), first_fit, cost_to_beat };
            if number > 0 {
                groups.shuffle(&mut self.random);
            }
            // Batch work takes every GPU that it finds free, so the others have to come first.
            groups.sort_by_key(|group| self.base.pods[group.pods[0]].spreads());
            let is_complete = if number == 0 {
                attempt.one_group_after_another(self.verdicts, &groups)
            } else {
                attempt.mixed(self.verdicts, &groups, self.random.random_range(1..=2 * most_on_a_node))
            };
            if is_complete {
                best = Some(attempt.layout);
            }
            if (is_complete && to_beat.is_none()) || self.is_spent() {
                break;
            }
        }
        best
    }

    fn renew_limits(&mut self) {
        self.limits = self.verdicts.effort.plus(Effort { work: WORK, lookups: LOOKUPS });
    }

    fn is_spent(&self) -> bool {
        self.verdicts.effort.has_reached(self.limits) || self.verdicts.allowance.is_spent()
    }
}

/// Of the empty nodes that are alike to the pods, it keeps only as many as there are pods. An attempt then takes no
/// longer in a large cluster than in a small one.
fn without_spare_empty_nodes(layout: &Layout, mut nodes: Vec<NodeIndex>, groups: &[Group]) -> Vec<NodeIndex> {
    let pods: usize = groups.iter().map(|group| group.pods.len()).sum();
    if nodes.len() <= pods {
        return nodes;
    }
    let mut seen = HashMap::new();
    nodes.retain(|&node| {
        let to_group =
            |group: &Group| (layout.has_space(node, group.pods[0]), layout.dislike(node, group.pods[0]));
        layout.pod_count(node) > 0 || {
            let alike =
                seen.entry((layout.signature(node), groups.iter().map(to_group).collect_vec())).or_insert(0);
            *alike += 1;
            *alike <= pods
        }
    });
    nodes
}

/// One run of first fit. It fails as soon as a pod gets no place, or the layout costs too much.
struct Attempt<'f, 'l> {
    layout: Layout<'l>,
    first_fit: FirstFit<'f>,
    cost_to_beat: Option<Cost>,
}

impl Attempt<'_, '_> {
    fn one_group_after_another(&mut self, verdicts: &mut Verdicts, groups: &[Group]) -> bool {
        groups.iter().flat_map(|group| &group.pods).all(|&pod| self.place(verdicts, pod))
    }

    /// Each new node gets at most `head_start` pods of the first group, and then what it takes of the others. The best
    /// layout of a large fleet often repeats a mix in which no group has as many pods as would fit.
    fn mixed(&mut self, verdicts: &mut Verdicts, groups: &[Group], head_start: usize) -> bool {
        let mut left = groups.iter().map(|group| &group.pods[..]).collect_vec();
        while let Some((first, others)) = left.split_first_mut() {
            if !first.split_off_first().is_some_and(|&pod| self.place(verdicts, pod)) {
                return false;
            }
            self.top_up(verdicts, first, head_start - 1);
            others.iter_mut().chain([first]).for_each(|pods| self.top_up(verdicts, pods, usize::MAX));
            left.retain(|pods| !pods.is_empty());
        }
        self.is_cheaper()
    }

    fn place(&mut self, verdicts: &mut Verdicts, pod: PodIndex) -> bool {
        let Some(place) = self.first_fit.find(&self.layout, verdicts, pod) else { return false };
        self.first_fit.put(&mut self.layout, pod, place);
        self.is_cheaper()
    }

    /// Takes up to `most` pods from the front, for as long as their best places are on nodes in use.
    fn top_up(&mut self, verdicts: &mut Verdicts, pods: &mut &[PodIndex], most: usize) {
        for &pod in pods.iter().take(most) {
            let place = self.first_fit.find(&self.layout, verdicts, pod);
            let Some(place) = place.filter(|place| self.layout.pod_count(place.node) > 0) else { return };
            self.first_fit.put(&mut self.layout, pod, place);
            pods.split_off_first();
        }
    }

    fn is_cheaper(&self) -> bool {
        self.cost_to_beat.is_none_or(|to_beat| self.layout.cost() < to_beat)
    }
}
