//! Places pods in the order of their turn, each by first fit. A pod that no GPU can satisfy gets the least bad node.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use tailgate_verdict::judge::{Judge, obstacle};

use super::{
    first_fit::FirstFit,
    layout::{Layout, Place},
    verdicts::Verdicts,
};
use crate::pods::{Kind, PodIndex};

/// Returns the pods that got no place, and might have had one if the allowance had lasted.
pub fn place(layout: &mut Layout, verdicts: &mut Verdicts, pods: &[PodIndex]) -> Vec<PodIndex> {
    let (nodes, replicas) = (layout.nodes.keys().collect_vec(), layout.replicas(pods));
    let mut first_fit = FirstFit::new(layout, &nodes, pods, &replicas);
    let (mut takes_least_bad, mut undecided) = (HashMap::<Kind, bool>::new(), HashSet::<Kind>::new());
    let gang = |pod: &PodIndex| layout.pods[*pod].gang;
    for members in pods.chunk_by(|a, b| gang(a).is_some() && gang(a) == gang(b)).collect_vec() {
        let unanswered = verdicts.allowance.unanswered;
        let mut place = |&pod: &PodIndex| {
            let kind = layout.pods[pod].kind;
            let mut place = first_fit.find(layout, verdicts, pod);
            if place.is_none()
                && *takes_least_bad.entry(kind).or_insert_with(|| is_hopeless(layout, verdicts, pod))
            {
                place = least_bad(layout, verdicts, pod);
                takes_least_bad.insert(kind, place.is_some());
            }
            place.inspect(|&place| first_fit.put(layout, pod, place)).is_some()
        };
        if !members.iter().all(&mut place) && layout.place(members[0]).is_some() {
            // A gang gets room whole or not at all. First fit has to look anew at the nodes that this frees.
            members.iter().for_each(|&pod| layout.remove(pod));
            first_fit = FirstFit::new(layout, &nodes, pods, &replicas);
        }
        if verdicts.allowance.unanswered > unanswered {
            undecided.extend(members.iter().map(|&pod| layout.pods[pod].kind));
        }
    }
    let is_undecided =
        |pod: &PodIndex| layout.place(*pod).is_none() && undecided.contains(&layout.pods[*pod].kind);
    pods.iter().copied().filter(is_undecided).collect()
}

/// The pod has a budget, and no GPU that it could get meets that even alone.
fn is_hopeless(layout: &Layout, verdicts: &mut Verdicts, pod: PodIndex) -> bool {
    let view = &layout.pods[pod];
    let sites = layout.nodes.iter().map(|node| &node.state.site);
    let mut eligible =
        sites.filter(|site| obstacle(site, view.pod).is_none_or(|obstacle| obstacle.is_passing()));
    view.has_budget
        && eligible.all(|site| {
            let alone = verdicts.allowance.ask(
                view.namespace(),
                |judge: &Judge| judge.alone(site, view.pod),
                |_| true,
            );
            alone.is_some_and(|alone| alone.too_slow || alone.too_big)
        })
}

/// The place where the pod harms only itself, and least.
fn least_bad(layout: &Layout, verdicts: &mut Verdicts, pod: PodIndex) -> Option<Place> {
    let nodes = layout.nodes.keys().filter(|&node| layout.has_space(node, pod));
    let judged = nodes.filter_map(|node| Some((node, verdicts.summary(layout, node, pod)?)));
    let bearable = judged.filter(|(_, summary)| summary.opening.only_self);
    let (node, _) = bearable.min_by(|(_, a), (_, b)| a.excess.total_cmp(&b.excess))?;
    Some(Place { is_hopeless: true, ..verdicts.least_bad(layout, node, pod, &[]) })
}
