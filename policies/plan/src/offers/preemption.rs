//! Chooses the pods of lower priority that are evicted for a held pod. A [`Disruption`] evicts them.
//!
//! If the scheduler then does not take the place, nothing more is evicted for that pod or its replicas.

use std::{collections::HashSet, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{Name, pod::Pod};
use tailgate_verdict::judge::{Judge, obstacle};

use super::priority::lower;
use crate::{
    action::{Action, EvictionCall, Outcome, Purpose},
    allowance::Allowance,
    context::Context,
    disruption::{Disruption, Victims},
    nodes::{NodeIndex, NodeView},
    offer::{Offer, OfferKind},
    pack::Layout,
    pods::{ByPod, PodIndex},
    progress::Progress,
    queue::{Hindrance, Queue},
    steer::claims,
    timings::{LONGEST_CLAIM, PREEMPTION_HEAD_START, PROTECTED_FROM_PREEMPTION, VICTIM_SEARCH_PAUSE},
};

/// How many nodes are searched for victims.
const MOST_NODES: usize = 32;

/// Finds the node that takes the fewest evictions, of the lowest priorities.
pub(super) fn search(
    cx: Context,
    progress: &ByPod<Progress>,
    layout: &Layout,
    pod: PodIndex,
    queue: &mut Queue,
    victims: &Victims,
    allowance: &mut Allowance,
) -> Option<(NodeIndex, OfferKind)> {
    if !may_start(cx, progress, pod, queue, victims) {
        return None;
    }
    let view = &cx.pods[pod];
    let protected: HashSet<_> = victims.protected(PROTECTED_FROM_PREEMPTION, cx.now).collect();
    let is_evictable = |victim: &Pod| {
        // A resident that only the ledger knows has no time of creation, and may not exist.
        victim.created.is_some()
            && !protected.contains(&victim.uid)
            && !cx.rules().policy(&victim.template).unguarded
    };
    let is_promising = |&node: &NodeIndex| {
        let site = &cx.nodes[node].state.site;
        site.residents.iter().any(|resident| resident.template.priority < view.priority())
            && !site.node.may_be_drained()
            && !progress[pod].has_ever_declined(&site.node.name)
            && !layout.is_kept_apart(node, pod)
    };
    let closed = queue.openings.cells().filter(|(_, cell)| cell.needs_marker).map(|(node, _)| node);

    let mut options = Vec::new();
    for node in closed.filter(is_promising).take(MOST_NODES) {
        let displaced = lower(layout, node, pod).map(|other| &cx.pods[other].pod.uid).collect_vec();
        let site =
            layout.site(node).without(|other| victims.is_leaving(other) || displaced.contains(&&other.uid));
        let question = |judge: &Judge| judge.victims(&site, view.pod, is_evictable);
        let Some(chosen) = allowance.ask(view.namespace(), question, |_| true)? else { continue };
        let leaving = cx.nodes[node].state.site.residents.iter().filter(|other| victims.is_leaving(other));
        let uids = chosen.iter().chain(leaving).map(|victim| victim.uid.clone()).collect_vec();
        if !uids.is_empty() && has_resources(layout, node, pod, &uids) {
            let highest_priority = chosen.iter().map(|victim| victim.template.priority).max();
            options.push(((chosen.len(), highest_priority), node, uids));
        }
    }
    let cheapest = options.into_iter().min_by_key(|(cost, ..)| *cost);
    queue.preemption.searched_in_vain = cheapest.is_none().then_some(cx.now);
    let (_, node, uids) = cheapest?;
    Some((node, OfferKind::Preemption(Disruption::new(uids, cx.now))))
}

fn may_start(
    cx: Context,
    progress: &ByPod<Progress>,
    pod: PodIndex,
    queue: &Queue,
    victims: &Victims,
) -> bool {
    let goes_first = |other: &Progress| {
        other.offer().is_some_and(|offer| {
            let is_a_replica = other.queue == progress[pod].queue;
            (is_a_replica || cx.since(offer.made) < PREEMPTION_HEAD_START)
                && !staying(cx, offer, victims).is_empty()
        })
    };
    cx.rules().settings().preemption
        && !cx.pods[pod].scheduling.never_preempts
        // The scheduler's first answer shows whether anything else keeps the pod waiting.
        && cx.pods[pod].waiting.attempt.is_some()
        && !queue.preemption.has_evicted_in_vain()
        && queue.preemption.searched_in_vain.is_none_or(|last| cx.since(last) >= VICTIM_SEARCH_PAUSE)
        && !queue.openings.cells().any(|(_, cell)| cell.is_preemptible)
        && !progress.iter().any(goes_first)
}

/// Whether the pod will still fit once the offer's victims are gone.
pub(super) fn holds(
    cx: Context,
    layout: &Layout,
    node: NodeIndex,
    pod: PodIndex,
    offer: &Offer,
    victims: &Victims,
    allowance: &mut Allowance,
) -> bool {
    let view = &cx.pods[pod];
    let site = layout.site(node).without(|resident| offer.victims().contains(&resident.uid));
    (cx.rules().settings().preemption || staying(cx, offer, victims).is_empty())
        && cx.since(offer.made) < LONGEST_CLAIM
        && obstacle(&site, view.pod).is_none()
        && has_resources(layout, node, pod, offer.victims())
        && allowance.ask(view.namespace(), |judge| judge.fits(&site, view.pod), |fits| *fits) != Some(false)
}

/// Once its victims are gone, an offer is one of plain room.
pub(super) fn finish(offer: &mut Offer, node: &NodeView, now: Timestamp) {
    if let OfferKind::Preemption(disruption) = &offer.kind
        && disruption.victims().iter().all(|victim| node.state.site.resident(victim).is_none())
    {
        (offer.kind, offer.made) = (OfferKind::Room, now);
    }
}

/// Returns the next call of each preemption.
pub(crate) fn evict(cx: Context, progress: &mut ByPod<Progress>, victims: &Victims) -> Vec<Action> {
    let calls = cx.pods.iter().zip(progress).filter_map(|(view, progress)| {
        let offer = progress.offer_mut().filter(|offer| !offer.victims().is_empty())?;
        let (staying, is_claimed) = (staying(cx, offer, victims), claims::written(cx, view, offer).is_some());
        let OfferKind::Preemption(disruption) = &mut offer.kind else { return None };
        let call = disruption.advance(staying, is_claimed, cx.now)?;
        Some(Action::Eviction { call, purpose: Purpose::Preemption(view.pod.clone()) })
    });
    calls.collect()
}

/// Takes in the outcome of a dry run or an eviction for the pod.
pub(crate) fn report(
    progress: &mut Progress,
    queue: Option<&mut Queue>,
    call: &EvictionCall,
    outcome: &Outcome,
    now: Timestamp,
) {
    if let Some(offer) = progress.offer_mut() {
        offer.has_cost_evictions |= matches!((call, outcome), (EvictionCall::Evict(_), Outcome::Done));
        if let OfferKind::Preemption(disruption) = &mut offer.kind {
            disruption.report(call, outcome, now);
        }
    }
    if *outcome != Outcome::Done {
        // Once a victim has gone, the place is kept, and the others follow when they may.
        progress.end_offer_if(now, |offer| !offer.victims().is_empty() && !offer.has_cost_evictions);
    }
    let Some(Queue { preemption, .. }) = queue.filter(|queue| !queue.preemption.has_evicted_in_vain()) else {
        return;
    };
    match outcome {
        Outcome::Done => preemption.hindrance = None,
        Outcome::Failed(cause) => {
            preemption.searched_in_vain = Some(now);
            preemption.hindrance = Some(Hindrance::CallFailed(cause.clone()));
        }
        _ => {}
    }
}

/// The offer's victims that have yet to be evicted.
fn staying(cx: Context, offer: &Offer, victims: &Victims) -> Vec<Arc<Pod>> {
    let resident = |uid: &Name| cx.nodes.named(&offer.node)?.state.site.resident(uid);
    offer
        .victims()
        .iter()
        .filter_map(resident)
        .filter(|victim| !victims.is_leaving(victim))
        .cloned()
        .collect()
}

/// Whether the node has the CPU and the like that the pod asks for, once the victims are gone.
fn has_resources(layout: &Layout, node: NodeIndex, pod: PodIndex, victims: &[Name]) -> bool {
    let view = &layout.pods[pod];
    let offered = layout.added(node).iter().map(|&other| &layout.pods[other]);
    let peers = offered.filter(|other| other.priority() >= view.priority());
    let free = layout.nodes[node].state.free(|uid| victims.contains(uid));
    peers
        .fold(free, |free, other| free.less(&other.scheduling.requests))
        .lacks(&view.scheduling.requests)
        .is_none()
}
