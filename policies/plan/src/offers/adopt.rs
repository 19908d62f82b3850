//! A new leader takes over the places that the last one chose.

use std::collections::HashMap;

use jiff::Timestamp;
use tailgate_api::{Name, ledger::Claim};

use crate::{
    disruption::Disruption,
    nodes::Nodes,
    offer::{Offer, OfferKind},
    pods::PodView,
};

/// By the UID of its pod, each claim with the name of its node.
pub(crate) type Claims<'n> = HashMap<&'n Name, (&'n Name, &'n Claim)>;

pub(crate) fn claims_by_uid(nodes: &Nodes) -> Claims<'_> {
    nodes.claims().map(|(node, claim)| (&claim.pod.uid, (nodes[node].name(), claim))).collect()
}

/// The offer that a claim or a nomination shows, for a pod that the planner sees for the first time.
pub(crate) fn offer(view: &PodView, claims: &Claims, now: Timestamp) -> Option<Offer> {
    let Some(&(node, claim)) = claims.get(&view.pod.uid) else {
        let nominated = view.waiting.nominated.as_ref().filter(|_| view.is_packed);
        return nominated.map(|node| Offer::new(node, OfferKind::Room, true, now));
    };
    let kind = match claim.pod.exception.clone() {
        Some(exception) => OfferKind::Exception(exception),
        None if claim.victims.is_empty() => OfferKind::Room,
        None => OfferKind::Preemption(Disruption::resume(claim.victims.clone(), now)),
    };
    Some(Offer {
        needs_claim: true,
        gpus: claim.pod.template.gpus(),
        has_cost_evictions: !claim.victims.is_empty(),
        ..Offer::new(node, kind, view.is_packed, now)
    })
}
