//! Keeps the ledgers' claims in line with the offers.
//!
//! A binding is judged by the claims, on whichever replica answers it. So a claim decides whose turn it is,
//! whatever the scheduler's own order. It costs a write, so an offer gets one only where it needs it.

use std::collections::BTreeMap;

use itertools::Itertools;
use tailgate_api::ledger::{Claim, Entry};

use crate::{
    action::{Action, Verb},
    context::Context,
    disruption,
    moves::MoveClaims,
    nodes::NodeIndex,
    offer::{Offer, OfferKind},
    pods::{ByPod, PodIndex, PodView},
    progress::{Progress, Stage, unplaced},
    queue::Queues,
};

/// With more, a claim lists none, and any replica may take it.
const MOST_TAKERS: usize = 32;

/// Decides which offers need a claim. An offer that has needed one keeps it.
pub(crate) fn decide(cx: Context, progress: &mut ByPod<Progress>, queues: &Queues) {
    let first_of_queue = unplaced(cx, progress).into_iter().unique_by(|&pod| progress[pod].queue);
    let rivals =
        first_of_queue.filter_map(|pod| Some((&cx.pods[pod], &queues.judged(progress[pod].queue)?.openings)));
    let rivals = rivals.filter(|(_, openings)| openings.has_room()).collect_vec();
    for (view, progress) in cx.pods.iter().zip(progress) {
        let Some(offer) = progress.offer_mut() else { continue };
        let Some(node) = cx.nodes.index_of(&offer.node) else { continue };
        let is_contested = rivals
            .iter()
            .any(|(rival, openings)| openings.has_room_on(node) && !rival.has_declined(&offer.node));
        offer.needs_claim |= match &offer.kind {
            OfferKind::Room => is_contested || offer.gpus.is_some() || view.gang.is_some(),
            OfferKind::Exception(_) => true,
            OfferKind::Overlap(_) | OfferKind::Replacement => false,
            OfferKind::Preemption(disruption) => disruption.stage() >= disruption::Stage::Claiming,
        };
    }
}

pub(crate) fn write(cx: Context, progress: &ByPod<Progress>, for_moves: &MoveClaims) -> Vec<Action> {
    let claimed = cx.nodes.claims().map(|(node, _)| node).chain(for_moves.keys().copied());
    let mut by_node: BTreeMap<NodeIndex, Vec<(PodIndex, &Offer)>> =
        claimed.map(|node| (node, Vec::new())).collect();
    for (pod, progress) in progress.iter_enumerated() {
        if let Some(offer) = progress.offer().filter(|offer| offer.needs_claim)
            && let Some(node) = cx.nodes.index_of(&offer.node)
        {
            by_node.entry(node).or_default().push((pod, offer));
        }
    }
    let changes = by_node.into_iter().filter_map(|(node, offers)| {
        let site = &cx.nodes[node].state.site;
        let for_moves = for_moves.get(&node).map_or(&[][..], Vec::as_slice);
        let is_right = offers.len() + for_moves.len() == site.claims.len()
            && offers.iter().all(|&(pod, offer)| written(cx, &cx.pods[pod], offer).is_some())
            && for_moves.iter().all(|claim| site.claims.contains(claim));
        let claims = offers.into_iter().map(|(pod, offer)| {
            written(cx, &cx.pods[pod], offer).cloned().unwrap_or_else(|| new_claim(cx, progress, pod, offer))
        });
        (!is_right)
            .then(|| Action::Claim { site: site.clone(), claims: claims.chain(for_moves.to_vec()).collect() })
    });
    changes.collect()
}

/// The ledger's claim for the offer as it is now.
pub(crate) fn written<'a>(cx: Context<'a>, view: &PodView, offer: &Offer) -> Option<&'a Claim> {
    cx.nodes.named(&offer.node)?.state.site.claims.iter().find(|claim| {
        claim.pod.uid == view.pod.uid
            && claim.pod.exception.as_ref() == offer.exception()
            && claim.pod.template.gpus() == offer.gpus
            && offer.victims().iter().all(|victim| claim.victims.contains(victim))
    })
}

/// The offer's claim has yet to be written, and is likely to be.
pub(super) fn is_awaited(cx: Context, view: &PodView, offer: &Offer) -> bool {
    offer.needs_claim
        && written(cx, view, offer).is_none()
        && !cx.is_failing(&Verb::Claim.on_node(&offer.node))
}

pub(super) fn are_all_written(cx: Context, progress: &ByPod<Progress>) -> bool {
    !cx.pods.iter().zip(progress).any(|(view, p)| p.offer().is_some_and(|offer| is_awaited(cx, view, offer)))
}

fn new_claim(cx: Context, progress: &ByPod<Progress>, pod: PodIndex, offer: &Offer) -> Claim {
    let view = &cx.pods[pod];
    let has_like_place = |other: PodIndex| match &progress[other].stage {
        Stage::Offered(theirs) => theirs.exception() == offer.exception(),
        // A pod whose binding failed further on will be tried again.
        Stage::Reserved => offer.exception().is_none(),
        Stage::Gathering { .. } | Stage::Planning { .. } | Stage::Unplaced { .. } => false,
    };
    // Without a nomination the scheduler cannot tell replicas apart, and may send any to any open node.
    let others = cx.pods.keys().filter(|&other| {
        other != pod && !offer.nominates && has_like_place(other) && cx.pods[other].can_swap_with(view)
    });
    let mut takers = [pod].into_iter().chain(others).map(|taker| cx.pods[taker].pod.uid.clone());
    let listed = takers.by_ref().take(MOST_TAKERS).collect();
    // An exception is only ever for the pods that have earned it.
    let is_for_any = takers.next().is_some() && offer.exception().is_none();
    let node = cx.nodes.named(&offer.node).map(|node| &node.state.site.node);
    let placed = node.zip(offer.gpus).map(|(node, gpus)| cx.rules().placed(view.pod, node, gpus));
    Claim {
        pod: Entry::new(placed.as_ref().unwrap_or(view.pod), offer.exception().cloned(), cx.now),
        takers: if is_for_any { Vec::new() } else { listed },
        victims: offer.victims().to_vec(),
    }
}
