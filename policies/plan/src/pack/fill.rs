//! Places a set of pods node by node: each node is filled from the groups, in one order, before the next.
//!
//! A search makes many such passes in different orders. The verdicts of one node serve the next, so a pass costs
//! simulations for each different mix, and not for each pod.

use std::collections::HashMap;

use super::{
    layout::{Layout, Penalties, Place, Replicas},
    verdicts::Verdicts,
};
use crate::{nodes::NodeIndex, pods::PodIndex};

/// Pods that can take each other's place, also as far as their replicas go.
#[derive(Clone)]
pub struct Group {
    pub pods: Vec<PodIndex>,
    /// The worst that a place for them may have.
    pub allowed: Penalties,
}

impl Group {
    /// In the order of their first pods.
    pub fn of(layout: &Layout, pods: &[PodIndex], replicas: &Replicas) -> Vec<Self> {
        let (mut positions, mut groups) = (HashMap::new(), Vec::new());
        for &pod in pods {
            let pod_view = &layout.pods[pod];
            let minds_replicas = |revision| {
                pod_view.scheduling.apart.is_some() || replicas.get(&revision).is_some_and(|&all| all > 1)
            };
            let owner = pod_view.owner.filter(|owner| minds_replicas(owner.revision));
            let position = *positions.entry((pod_view.kind, owner)).or_insert(groups.len());
            groups.resize(groups.len().max(position + 1), Self { pods: Vec::new(), allowed: Penalties::ALL });
            groups[position].pods.push(pod);
        }
        groups
    }
}

pub struct Pass<'p> {
    pub nodes: &'p [NodeIndex],
    pub groups: &'p [Group],
    pub replicas: &'p Replicas,
    /// An empty node starts with at most this many pods of its first group, and gets more of them last.
    pub start: usize,
    /// The refusals after which a node is offered only what is known to fit.
    pub patience: usize,
    /// From this [work](Verdicts::work) on, groups are mixed only in ways that are known to fit.
    pub most_work: usize,
}

impl Pass<'_> {
    /// `None` unless every pod gets a place.
    pub fn run<'a>(&self, mut layout: Layout<'a>, verdicts: &mut Verdicts) -> Option<Layout<'a>> {
        let mut left: Vec<(&[PodIndex], Penalties)> =
            self.groups.iter().map(|group| (&group.pods[..], group.allowed)).collect();
        for &node in self.nodes {
            if left.is_empty() {
                break;
            }
            let (mut refusals, mut first) = (0, None);
            for (position, (pods, allowed)) in left.iter_mut().enumerate() {
                let is_first = layout.pod_count(node) == 0;
                let most = if is_first { self.start } else { usize::MAX };
                let taken = self.take(
                    &mut layout,
                    verdicts,
                    node,
                    (&pods[..most.min(pods.len())], *allowed),
                    &mut refusals,
                )?;
                *pods = &pods[taken..];
                first = first.or((is_first && taken == most).then_some(position));
                if !layout.has_free_slot(node) {
                    break;
                }
            }
            if let Some((pods, allowed)) = first.map(|position| &mut left[position]) {
                *pods = &pods[self.take(&mut layout, verdicts, node, (pods, *allowed), &mut refusals)?..];
            }
            left.retain(|(pods, _)| !pods.is_empty());
        }
        left.is_empty().then_some(layout)
    }

    /// Puts as many of the pods on the node as fit, and returns their number. `None` when the allowance is spent.
    fn take(
        &self,
        layout: &mut Layout,
        verdicts: &mut Verdicts,
        node: NodeIndex,
        (pods, allowed): (&[PodIndex], Penalties),
        refusals: &mut usize,
    ) -> Option<usize> {
        let is_alone = layout.pod_count(node) == 0;
        for (taken, &pod) in pods.iter().enumerate() {
            let asked = verdicts.asked(layout, node, pod);
            let may_ask = is_alone || (*refusals < self.patience && verdicts.work < self.most_work);
            let penalties = (asked.is_some() || may_ask) && layout.has_space(node, pod);
            let penalties = penalties.then(|| layout.penalties(node, pod, self.replicas)).flatten();
            let Some(penalties) = penalties.filter(|penalties| penalties.is_within(allowed)) else {
                return Some(taken);
            };
            if asked.is_none() && verdicts.is_ruled_out(layout, node, pod) {
                return Some(taken);
            }
            let place = Place::judged(node, penalties, verdicts.for_search(layout, node, pod)?);
            match place.filter(|place| place.penalties.is_within(allowed)) {
                Some(place) => layout.put(pod, place),
                None => {
                    *refusals += usize::from(!is_alone);
                    return Some(taken);
                }
            }
        }
        Some(pods.len())
    }
}
