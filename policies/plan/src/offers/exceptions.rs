//! Finds a place for a pod that has no room: beside the pod that it replaces, in place of pods that are evicted,
//! or where it harms only itself. They are tried in that order.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{ledger::Exception, pod::Pod};
use tailgate_verdict::judge::Judge;

use super::{
    give, preemption,
    priority::{end_lower_offers, lower},
};
use crate::{
    action::{Action, Outcome},
    allowance::Allowance,
    context::Context,
    disruption::Victims,
    nodes::{NodeIndex, NodeView},
    offer::OfferKind,
    openings::Cell,
    pack::{Layout, Verdicts},
    pods::{ByPod, PodIndex, PodView},
    progress::{Progress, unplaced},
    queue::{Queue, Queues},
    timings::{NEXT_OVERLAP_PAUSE, SAME_OVERLAP_PAUSE},
};

/// The preemptions that one step starts for one namespace. Each is a search of the nodes.
const MOST_PREEMPTIONS: usize = 32;

pub(crate) fn make(
    cx: Context,
    progress: &mut ByPod<Progress>,
    layout: &mut Layout,
    queues: &mut Queues,
    victims: &Victims,
    allowance: &mut Allowance,
) {
    // A queue has one overlap at a time. And when a pod finds nothing, nor do the younger ones.
    let mut done: HashSet<_> = progress.iter().filter(|p| overlapped(p).is_some()).map(|p| p.queue).collect();
    let mut preemptions = HashMap::new();
    for pod in unplaced(cx, progress) {
        let (id, view) = (progress[pod].queue, &cx.pods[pod]);
        let started = preemptions.entry(view.namespace()).or_insert(0);
        // A plan that is not final may yet find room for the pod.
        if progress[pod].is_being_planned() || view.gang.is_some() || *started >= MOST_PREEMPTIONS {
            continue;
        }
        let Some(queue) = queues.judged_mut(id).filter(|_| !done.contains(&id)) else { continue };
        let found = overlap(cx, layout, pod, queue, allowance)
            .or_else(|| preemption::search(cx, progress, layout, pod, queue, victims, allowance))
            .or_else(|| least_bad(cx, layout, pod, queue, allowance));
        if !matches!(found, Some((_, OfferKind::Exception(_) | OfferKind::Preemption(_)))) {
            done.insert(id);
        }
        let Some((node, kind)) = found else { continue };
        if let OfferKind::Preemption(_) = kind {
            *started += 1;
            end_lower_offers(cx, progress, layout, node, pod);
            lower(layout, node, pod).collect_vec().into_iter().for_each(|other| layout.remove(other));
        }
        let place = Verdicts::new(allowance).least_bad(layout, node, pod, kind.victims());
        give(cx, &mut progress[pod], layout, pod, place, kind);
    }
    let gangs = cx.pods.keys().filter_map(|pod| Some((cx.pods[pod].gang?, pod))).into_group_map();
    for members in gangs.into_values().sorted() {
        seat_gang(cx, progress, layout, &members, queues, allowance);
    }
}

/// Once its `maxWait` is over, offers each member of a gang a place where it fits or harms only itself, or offers none.
/// Nobody is evicted for a gang.
fn seat_gang(
    cx: Context,
    progress: &mut ByPod<Progress>,
    layout: &mut Layout,
    members: &[PodIndex],
    queues: &Queues,
    allowance: &mut Allowance,
) -> Option<()> {
    let is_left_out = |&pod: &PodIndex| {
        progress[pod].unplaced_since().is_some()
            && !progress[pod].is_being_planned()
            && !cx.pods[pod].waiting.has_other_cause()
    };
    let queue_of = |pod: &PodIndex| queues.judged(progress[*pod].queue).filter(|_| is_left_out(pod));
    let queues: Vec<_> = members.iter().map(queue_of).collect::<Option<_>>()?;
    members
        .iter()
        .zip(&queues)
        .find(|(pod, queue)| queue.openings.cells().any(|(_, cell)| cell.is_bearable(waited(cx, **pod))))?;

    let (mut trial, mut seats) = (layout.clone(), Vec::new());
    for (&pod, queue) in members.iter().zip(queues) {
        let (node, kind) = least_bad(cx, &trial, pod, queue, allowance)?;
        let place = Verdicts::new(allowance).least_bad(&trial, node, pod, &[]);
        trial.put(pod, place);
        seats.push((pod, place, kind));
    }
    seats.into_iter().for_each(|(pod, place, kind)| give(cx, &mut progress[pod], layout, pod, place, kind));
    Some(())
}

/// Asks whether each overlap is a step of a rolling update.
pub(crate) fn rollouts_to_read(cx: Context, progress: &ByPod<Progress>, judge: &Judge) -> Vec<Action> {
    let read = |(view, progress): (&PodView, &Progress)| {
        let replaced = overlapped(progress)?.to_vec();
        let places = cx.nodes.iter().map(|node| places_held(judge, node, view.pod)).sum();
        Some(Action::ReadRollout { pod: view.pod.clone(), replaced, places })
    };
    cx.pods.iter().zip(progress).filter_map(read).collect()
}

/// A workload that is short of places would keep the old pod as well as the new one, for good.
pub(crate) fn is_rolling_update(places: u64, outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Rollout { is_newer: true, least_available } if places >= *least_available)
}

/// Turns an overlap into an exception, or ends it.
pub(crate) fn settle_overlap(
    progress: &mut Progress,
    queue: Option<&mut Queue>,
    replaced: &[Arc<Pod>],
    is_confirmed: bool,
    now: Timestamp,
) {
    let is_current = overlapped(progress) == Some(replaced);
    let Some(offer) = progress.offer_mut().filter(|_| is_current) else { return };
    if is_confirmed {
        offer.kind = OfferKind::Exception(Exception::Rollout);
        return;
    }
    if let Some(queue) = queue {
        queue.no_overlap.insert(offer.node.clone(), now);
    }
    progress.end_offer(now);
}

/// The old pods on the node that the pod could replace. `None` when the allowance is spent.
pub(super) fn replaceable(
    layout: &Layout,
    node: NodeIndex,
    pod: PodIndex,
    allowance: &mut Allowance,
) -> Option<Vec<Arc<Pod>>> {
    let (view, site) = (&layout.pods[pod], layout.site(node));
    let question = |judge: &Judge| judge.replaceable(&site, view.pod).unwrap_or_default();
    allowance.ask(view.namespace(), question, |_| true)
}

fn overlapped(progress: &Progress) -> Option<&[Arc<Pod>]> {
    if let OfferKind::Overlap(replaced) = &progress.offer()?.kind { Some(replaced) } else { None }
}

fn overlap(
    cx: Context,
    layout: &Layout,
    pod: PodIndex,
    queue: &mut Queue,
    allowance: &mut Allowance,
) -> Option<(NodeIndex, OfferKind)> {
    queue.no_overlap.retain(|_, found| cx.since(*found) < SAME_OVERLAP_PAUSE);
    let is_paused = queue.no_overlap.values().any(|found| cx.since(*found) < NEXT_OVERLAP_PAUSE);
    if is_paused || cx.pods[pod].pod.template.revision().is_none() {
        return None;
    }
    let nodes = queue.openings.cells().filter(|(_, cell)| cell.opening.overlap).map(|(node, _)| node);
    let untried = nodes.filter(|&node| !queue.no_overlap.contains_key(cx.nodes[node].name()));
    untried.filter(|&node| layout.admits(node, pod)).find_map(|node| {
        let replaced = replaceable(layout, node, pod, allowance)?;
        (!replaced.is_empty()).then_some((node, OfferKind::Overlap(replaced)))
    })
}

/// Finds a node for a budgeted pod that has waited for its `maxWait`. A member of a gang may also have room on one.
fn least_bad(
    cx: Context,
    layout: &Layout,
    pod: PodIndex,
    queue: &Queue,
    allowance: &mut Allowance,
) -> Option<(NodeIndex, OfferKind)> {
    let view = Some(&cx.pods[pod]).filter(|view| view.has_budget || view.gang.is_some())?;
    let waited = waited(cx, pod);
    let may_do = |cell: &Cell| cell.is_bearable(waited) || (view.gang.is_some() && cell.has_room());
    let cells = queue.openings.cells().filter(|(node, cell)| may_do(cell) && layout.admits(*node, pod));
    let mut verdicts = Verdicts::new(allowance);
    cells.sorted_by(|a, b| a.1.excess.total_cmp(&b.1.excess)).find_map(|(node, cell)| {
        let opening = verdicts.summary(layout, node, pod)?.opening;
        match cell.has_room() {
            true => opening.open.then_some((node, OfferKind::Room)),
            false => opening.only_self.then_some((node, OfferKind::Exception(Exception::Waited))),
        }
    })
}

/// A pod's time of creation is by the API server's clock, which may be ahead of ours.
fn waited(cx: Context, pod: PodIndex) -> Duration {
    let created = cx.pods[pod].pod.created;
    created.and_then(|created| cx.now.duration_since(created).try_into().ok()).unwrap_or_default()
}

/// The places that the pod's workload holds on a node. Two pods that overlap hold one.
fn places_held(judge: &Judge, node: &NodeView, pod: &Pod) -> u64 {
    let site = &node.state.site;
    let siblings = site.residents.iter().filter(|other| other.template.is_sibling(&pod.template));
    let (old, new): (Vec<_>, Vec<_>) =
        siblings.partition(|other| other.template.is_other_revision(&pod.template));
    // The ledger keeps a pod's exception after its overlap has ended.
    let overlaps =
        |new: &Pod| site.exception(&new.uid) == Some(&Exception::Rollout) && !judge.fits(site, new);
    let overlapping = new.iter().filter(|new| overlaps(new)).count();
    (old.len() + new.len() - overlapping.min(old.len())) as u64
}
