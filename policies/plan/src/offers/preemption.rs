//! Chooses the pods that are evicted for a held pod: for a server those that yield, and with `preemption` also those
//! of lower priority. A [`Disruption`] evicts them.
//!
//! If the scheduler then does not take the place, nothing more is evicted for that pod or its replicas.

use std::{collections::HashSet, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Name,
    pod::{Pod, Tie},
};
use tailgate_verdict::judge::{Judge, obstacle};

use super::priority::lower;
use crate::{
    action::{Action, EvictionCall, Outcome, Purpose},
    allowance::Allowance,
    context::Context,
    disruption::{Disruption, Victims},
    nodes::{NodeIndex, NodeView},
    offer::{Offer, OfferKind},
    openings::{Cell, Openings},
    pack::Layout,
    pods::{ByPod, PodIndex, PodView},
    progress::Progress,
    queue::{Hindrance, Queue},
    steer::claims,
    timings::{LONGEST_CLAIM, PREEMPTION_HEAD_START, PROTECTED_FROM_PREEMPTION, VICTIM_SEARCH_PAUSE},
};

/// How many nodes on which evictions would make room are compared.
const MOST_OPTIONS: usize = 32;

/// Finds the node that takes the fewest evictions, of the lowest priorities. Pods that yield go before any other.
pub(super) fn search(
    cx: Context,
    progress: &ByPod<Progress>,
    layout: &Layout,
    pod: PodIndex,
    queue: &mut Queue,
    victims: &Victims,
    allowance: &mut Allowance,
) -> Option<(NodeIndex, OfferKind)> {
    let is_paused =
        queue.preemption.searched_in_vain.is_some_and(|last| cx.since(last) < VICTIM_SEARCH_PAUSE);
    if is_paused || queue.preemption.has_evicted_in_vain() {
        return None;
    }
    let (view, rules) = (&cx.pods[pod], cx.rules());
    let (reclaims, preempts) = (may_reclaim(cx, view), may_preempt(cx, progress, pod, queue, victims));
    let protected: HashSet<_> = victims.protected(PROTECTED_FROM_PREEMPTION, cx.now).collect();
    // A resident that only the ledger knows has no time of creation, and may not exist.
    let can_go = |victim: &Pod| victim.created.is_some() && !protected.contains(&victim.uid);
    let has_borrowed = |victim: &Pod| {
        reclaims && victim.template.priority <= view.priority() && rules.is_reclaimable(victim)
    };
    let is_outranked = |victim: &Pod| {
        victim.template.priority < view.priority() && !rules.policy(&victim.template).unguarded
    };

    let search = Search { cx, progress, layout, pod, victims, openings: &queue.openings };
    let mut found = None;
    if reclaims {
        // A pod that ends for another reason may take longer than a job may.
        let is_soon = |other: &Pod| !other.template.scheduling().has_long_grace || other.has_capped_grace();
        let closed = |cell: &Cell| cell.opening.eligible;
        found =
            search.cheapest(closed, |victim| can_go(victim) && has_borrowed(victim), is_soon, allowance)?;
    }
    if found.is_none() && preempts {
        let is_evictable = |victim: &Pod| can_go(victim) && (has_borrowed(victim) || is_outranked(victim));
        found = search.cheapest(|cell| cell.needs_marker, is_evictable, |_| true, allowance)?;
    }
    // The pause must not hold up a preemption that only waits for the scheduler's answer, or for its turn.
    let is_in_vain = found.is_none() && (preempts || (reclaims && !rules.settings().preemption));
    queue.preemption.searched_in_vain = is_in_vain.then_some(cx.now);
    // While the calls fail, each new try would take the node from the pods that are offered it, and none would start.
    let is_failing = matches!(queue.preemption.hindrance, Some(Hindrance::CallFailed(_)));
    found
        .filter(|eviction| !is_failing || lower(layout, eviction.node, pod).next().is_none())
        .map(|Eviction { node, victims, .. }| (node, OfferKind::Preemption(Disruption::new(victims, cx.now))))
}

struct Search<'s> {
    cx: Context<'s>,
    progress: &'s ByPod<Progress>,
    layout: &'s Layout<'s>,
    pod: PodIndex,
    victims: &'s Victims,
    openings: &'s Openings,
}

/// One way to make room for a pod.
struct Eviction {
    node: NodeIndex,
    /// The UIDs of the pods that have to be gone. Some may be leaving anyway.
    victims: Vec<Name>,
    /// How many are evicted for this pod, and the highest priority among them.
    cost: (usize, Option<i32>),
}

impl Search<'_> {
    /// The outer `None` means that the allowance is spent.
    fn cheapest(
        &self,
        is_closed: impl Fn(&Cell) -> bool,
        is_evictable: impl Fn(&Pod) -> bool,
        is_worth_waiting_for: impl Fn(&Pod) -> bool,
        allowance: &mut Allowance,
    ) -> Option<Option<Eviction>> {
        let Self { cx, progress, layout, pod, victims, openings } = *self;
        // What is evicted for one pod may make room for the next as well.
        let doomed: HashSet<&Name> =
            progress.iter().filter_map(Progress::offer).flat_map(Offer::victims).collect();
        let is_leaving = |other: &Pod| {
            doomed.contains(&other.uid) || (victims.is_leaving(other) && is_worth_waiting_for(other))
        };
        let has = |node: NodeIndex, is: &dyn Fn(&Pod) -> bool| {
            cx.nodes[node].state.site.residents.iter().any(|other| is(other))
        };
        let nodes =
            openings.cells().filter(|(_, cell)| is_closed(cell)).map(|(node, _)| node).filter(|&node| {
                let site = &cx.nodes[node].state.site;
                has(node, &is_evictable)
                    && !site.node.may_be_drained()
                    && !progress[pod].has_ever_declined(&site.node.name)
                    && !layout.is_kept_apart(node, pod)
            });
        let (being_cleared, others): (Vec<_>, Vec<_>) = nodes.partition(|&node| has(node, &is_leaving));

        let mut options = Vec::new();
        for node in being_cleared.into_iter().chain(others) {
            let question = |judge: &Judge| self.on(judge, node, &is_evictable, is_leaving);
            options.extend(allowance.ask(cx.pods[pod].namespace(), question, |_| true)?);
            if options.len() >= MOST_OPTIONS || options.last().is_some_and(|option| option.cost.0 == 0) {
                break;
            }
        }
        Some(options.into_iter().min_by_key(|option| option.cost))
    }

    fn on(
        &self,
        judge: &Judge,
        node: NodeIndex,
        is_evictable: impl Fn(&Pod) -> bool,
        is_leaving: impl Fn(&Pod) -> bool,
    ) -> Option<Eviction> {
        let Self { cx, layout, pod, .. } = *self;
        let state = &cx.nodes[node].state;
        let displaced = lower(layout, node, pod).map(|other| &cx.pods[other].pod.uid).collect_vec();
        let site = layout.site(node).without(|other| displaced.contains(&&other.uid));
        let is_resident = |other: &Pod| state.site.resident(&other.uid).is_some();
        // The fewest of those who `may_go`, once those who are `gone` are. The offered pods are neither.
        let fewest = |gone: &[Name], may_go: &dyn Fn(&Pod) -> bool| {
            let frees_enough = |more: &[&Arc<Pod>]| {
                has_resources(layout, node, pod, |uid| {
                    gone.contains(uid) || more.iter().any(|other| other.uid == *uid)
                })
            };
            let rest = site.without(|other| gone.contains(&other.uid));
            judge.victims(&rest, cx.pods[pod].pod, |other| is_resident(other) && may_go(other), frees_enough)
        };
        let uids = |pods: &[Arc<Pod>]| pods.iter().map(|other| other.uid.clone()).collect_vec();
        let leaving = state.site.residents.iter().filter(|other| is_leaving(other)).cloned().collect_vec();
        let evicted = fewest(&uids(&leaving), &is_evictable)?;
        let awaited = fewest(&uids(&evicted), &is_leaving)?;
        let cost = (evicted.len(), evicted.iter().map(|victim| victim.template.priority).max());
        let victims = uids(&[evicted, awaited].concat());
        (!victims.is_empty()).then_some(Eviction { node, victims, cost })
    }
}

fn may_reclaim(cx: Context, view: &PodView) -> bool {
    // The rules learn a moment late which pods are past `closedGpus`, and an eviction cannot be taken back.
    let is_past_bound = || {
        let running = cx.nodes.iter().flat_map(|node| &node.state.site.residents);
        let waiting =
            cx.world.waiting.iter().filter(|other| other.reserved.is_none()).map(|other| &other.pod);
        let pods =
            running.chain(waiting).map(|pod| &**pod).filter(|pod| pod.namespace() == view.pod.namespace());
        cx.rules().past_closed_gpus(pods, |node| Some(&*cx.world.site(node)?.node)).contains(&view.pod.uid)
    };
    let is_understood =
        view.scheduling.can_be_planned(view.pod) && !view.pod.constraints.ties.contains(&Tie::UnknownVolume);
    cx.rules().may_reclaim(view.pod)
        // Where the planner cannot tell which nodes suit the pod, the scheduler's first answer may.
        && (is_understood || view.waiting.attempt.is_some())
        && !is_past_bound()
}

fn may_preempt(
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
    let (view, rules) = (&cx.pods[pod], cx.rules());
    let site = layout.site(node).without(|resident| offer.victims().contains(&resident.uid));
    let located = offer
        .gpus
        .filter(|_| site.node.steers(view.pod))
        .map(|gpus| rules.placed(view.pod, &site.node, gpus));
    let may_evict = |victim: &Arc<Pod>| {
        rules.settings().preemption || (rules.may_reclaim(view.pod) && rules.is_reclaimable(victim))
    };
    let fits = |judge: &Judge| judge.fits(&site, located.as_ref().unwrap_or(view.pod));
    staying(cx, offer, victims).iter().all(may_evict)
        && cx.since(offer.made) < LONGEST_CLAIM
        && obstacle(&site, view.pod).is_none()
        && has_resources(layout, node, pod, |uid| offer.victims().contains(uid))
        && allowance.ask(view.namespace(), fits, |fits| *fits) != Some(false)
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
        let purpose = match &call {
            EvictionCall::Evict(victim)
                if cx.rules().is_reclaimable(victim) && cx.rules().may_reclaim(view.pod) =>
            {
                Purpose::Reclaim(view.pod.clone())
            }
            _ => Purpose::Preemption(view.pod.clone()),
        };
        Some(Action::Eviction { call, purpose })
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
        .filter(|victim| victims.needs_eviction(victim))
        .cloned()
        .collect()
}

/// Whether the node has the CPU and the like that the pod asks for, once those who are `gone` have left.
fn has_resources(layout: &Layout, node: NodeIndex, pod: PodIndex, gone: impl Fn(&Name) -> bool) -> bool {
    let view = &layout.pods[pod];
    let offered = layout.added(node).iter().map(|&other| &layout.pods[other]);
    let peers = offered.filter(|other| other.rank() >= view.rank());
    let free = layout.nodes[node].state.free(gone);
    peers
        .fold(free, |free, other| free.less(&other.scheduling.requests))
        .lacks(&view.scheduling.requests)
        .is_none()
}
