//! Looks for a better layout than first fit's: first one that gives more pods their turn, then a cheaper one.

use std::{cmp::Reverse, collections::HashMap};

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_api::units::Memory;
use tailgate_verdict::judge::Fit;

use super::{
    exact::{self, Exact},
    fill::{Group, Pass},
    first_fit,
    layout::{Layout, Penalties, Place},
    verdicts::Verdicts,
};
use crate::{nodes::NodeIndex, pods::PodIndex};

/// The verdicts that each of the two searches may ask for, beyond those of its first pass.
const WORK: usize = 400;
/// Passes grow cheap as their verdicts repeat, so they need limits of their own.
const PASSES: usize = 400;
const LOOKUPS: usize = 300_000;
/// The passes for each set of pods that is tried while some have no place.
const PASSES_FOR_A_SET: usize = 100;

pub struct Search<'s, 'a, 'r, 'l> {
    verdicts: &'s mut Verdicts<'a, 'r>,
    /// The layout without the pods that the search may move.
    base: Layout<'l>,
    random: Xoshiro256PlusPlus,
    /// The [work](Verdicts::work) and the lookups at which it stops.
    limits: (usize, usize),
    /// The last search has tried every layout.
    pub is_exhaustive: bool,
}

impl<'s, 'a, 'r, 'l> Search<'s, 'a, 'r, 'l> {
    pub fn new(verdicts: &'s mut Verdicts<'a, 'r>, base: Layout<'l>) -> Self {
        Self {
            verdicts,
            base,
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            limits: (0, 0),
            is_exhaustive: false,
        }
    }

    /// Gives a place to the longest run of `pods`, from the first, that it can. Then it gives up on the kind of
    /// the pod that ended the run, and goes on with the others. So no pod ever loses its place to a later one.
    pub fn admit_more(&mut self, mut best: Layout<'l>, pods: &[PodIndex]) -> Layout<'l> {
        self.renew_limits();
        let mut wanted = self.with_a_chance(&best, pods);
        while let Some(mut run) = wanted.iter().position(|&pod| best.place(pod).is_none()) {
            let mut too_long = wanted.len() + 1;
            while run + 1 < too_long && !self.is_spent() {
                let length = if too_long > wanted.len() { wanted.len() } else { (run + too_long) / 2 };
                let Some(mut layout) = self.pack(&wanted[..length], None) else {
                    too_long = length;
                    continue;
                };
                first_fit::place(&mut layout, self.verdicts, &wanted[length..]);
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
        if self.is_exhaustive { best } else { self.pack(&placed, Some(&best)).unwrap_or(best) }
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
                    && matches!(self.verdicts.for_search(&self.base, node, *pod), Some(Fit::Yes { .. }))
            };
            if !kinds.contains(&kind(pod)) && nodes.any(takes) {
                kinds.push(kind(pod));
            }
        }
        pods.iter().copied().filter(|pod| kinds.contains(&kind(pod))).collect()
    }

    /// A layout with all the pods: any, or else the cheapest that is found and costs less than `to_beat`.
    fn pack(&mut self, pods: &[PodIndex], to_beat: Option<&Layout<'l>>) -> Option<Layout<'l>> {
        let (base, replicas) = (self.base.clone(), self.base.replicas(pods));
        let mut nodes = base.nodes.keys().filter(|&node| base.has_free_slot(node)).collect_vec();
        let by_size = |sign: i64| {
            let base = &base;
            move |&node: &NodeIndex| {
                (base.pod_count(node) == 0).then(|| sign * i64::from(base.nodes[node].gpus))
            }
        };
        nodes.sort_by_key(by_size(1));
        let orders = [nodes.clone(), nodes.into_iter().sorted_by_key(by_size(-1)).collect()];
        let mut groups = self.by_difficulty(Group::of(&base, pods, &replicas), &orders[0])?;
        let mut best = None::<Layout>;

        if pods.len() <= exact::MOST_PODS {
            let groups = groups.iter().map(|(group, _)| group.clone()).collect_vec();
            let mut exact = Exact::new(&base, self.verdicts, &orders[0], &groups, &replicas);
            best = exact.run(base.clone(), to_beat.map(Layout::cost));
            self.is_exhaustive = exact.is_complete;
            if self.is_exhaustive || (best.is_some() && to_beat.is_none()) {
                return best;
            }
        }
        for number in 0..if to_beat.is_some() { PASSES } else { PASSES_FOR_A_SET } {
            let mut start = usize::MAX;
            if number > 0 {
                if self.is_spent() {
                    break;
                }
                groups.shuffle(&mut self.random);
                let most = groups.iter().map(|(_, limits)| limits.most).max().unwrap_or(1);
                start = self.random.random_range(1..=2 * most);
            }
            // A group may keep the penalties that it has in the best layout, or else is tried without them.
            for (group, limits) in &mut groups {
                let Some(known) = best.as_ref().or(to_beat) else { break };
                let penalties =
                    group.pods.iter().filter_map(|&pod| known.place(pod)).map(|place| place.penalties);
                let keeps_them = number == 0 || (number > 1 && self.random.random_bool(0.5));
                group.allowed = penalties.filter(|_| keeps_them).fold(limits.least_penalties, Penalties::or);
            }
            let pass = Pass {
                nodes: &orders[number % 2],
                groups: &groups.iter().map(|(group, _)| group.clone()).collect_vec(),
                replicas: &replicas,
                start,
                // With many groups there is no time to try each beside every other.
                patience: (WORK / groups.len() / 4).max(1),
                most_work: if number == 0 { usize::MAX } else { self.limits.0 },
            };
            let Some(layout) = pass.run(base.clone(), self.verdicts) else { continue };
            match best.as_ref().or(to_beat) {
                None => return Some(layout),
                Some(known) if layout.cost() < known.cost() => best = Some(layout),
                Some(_) => {}
            }
        }
        best
    }

    /// The groups, those that are hardest to share a node with first. `None` when the allowance is spent.
    fn by_difficulty(&mut self, groups: Vec<Group>, nodes: &[NodeIndex]) -> Option<Vec<(Group, Limits)>> {
        let (mut rated, mut known) = (Vec::new(), HashMap::new());
        for group in groups {
            let alike = (self.base.pods[group.pods[0]].kind, group.pods.len());
            let limits = known.get(&alike).copied().or_else(|| self.limits_of(&group.pods, nodes))?;
            known.insert(alike, limits);
            rated.push((group, limits));
        }
        rated.sort_by_key(|(group, limits)| {
            let limited = if limits.most < group.pods.len() { limits.most } else { usize::MAX };
            (limited, Reverse(limits.memory), !self.base.pods[group.pods[0]].has_budget)
        });
        Some(rated)
    }

    fn limits_of(&mut self, pods: &[PodIndex], nodes: &[NodeIndex]) -> Option<Limits> {
        let possible = || nodes.iter().copied().filter(|&node| self.base.has_space(node, pods[0]));
        let dislike = possible().map(|node| self.base.dislike(node, pods[0])).min().unwrap_or_default();
        let mut limits =
            Limits { most: 1, memory: None, least_penalties: Penalties { dislike, ..Penalties::default() } };
        let Some(node) = possible().find(|&node| self.base.pod_count(node) == 0) else { return Some(limits) };
        let mut layout = self.base.clone();
        for &pod in pods {
            let fit = if layout.has_space(node, pod) {
                self.verdicts.for_search(&layout, node, pod)?
            } else {
                Fit::No
            };
            let Some(place) = Place::judged(node, Penalties::default(), fit) else { break };
            layout.put(pod, place);
        }
        limits.most = layout.added(node).len().max(1);
        limits.memory =
            self.verdicts.allowance.free_of_charge().footprint(&layout.site(node), layout.pods[pods[0]].pod);
        Some(limits)
    }

    fn renew_limits(&mut self) {
        self.limits = (self.verdicts.work + WORK, self.verdicts.lookups + LOOKUPS);
    }

    fn is_spent(&self) -> bool {
        let Verdicts { work, lookups, allowance, .. } = &*self.verdicts;
        *work >= self.limits.0 || *lookups >= self.limits.1 || allowance.is_spent()
    }
}

/// The best that a group's pods can do by themselves.
#[derive(Clone, Copy)]
struct Limits {
    /// How many of them an empty node takes.
    most: usize,
    /// Of each.
    memory: Option<Memory>,
    least_penalties: Penalties,
}
