//! Keeps the ledgers' claims in line with the offers.
//!
//! A binding is judged by the claims, on whichever replica answers it. So a claim decides whose turn it is,
//! whatever the scheduler's own order. It costs a write, so an offer gets one only where it needs it.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::ledger::{Claim, Entry, Exception};

use super::{
    Action, Round,
    progress::{Offer, OfferKind},
};

/// With more, a claim lists none, and any replica may take it.
const MOST_TAKERS: usize = 32;

impl Round<'_, '_> {
    pub fn write_claims(&mut self) {
        let rivals = self.unplaced().into_iter().unique_by(|&pod| self.progress[pod].queue);
        let rivals = rivals
            .filter(|&pod| self.queue(pod).is_some_and(|queue| queue.openings.has_room()))
            .collect_vec();
        let claimed = self.nodes.views.iter().positions(|node| node.has_claims);
        let claimed = claimed.chain(self.replacements.wanted.keys().copied());
        let mut by_node: BTreeMap<usize, Vec<usize>> = claimed.map(|node| (node, Vec::new())).collect();
        for pod in 0..self.pods.len() {
            let offer = self.progress[pod].offer.as_ref();
            let Some(node) = offer.and_then(|offer| self.nodes.position(&offer.node)) else { continue };
            let is_contested = rivals.iter().any(|&rival| {
                let cell = self.queue(rival).and_then(|queue| queue.openings.cell(node));
                cell.is_some_and(|cell| cell.has_room())
                    && !self.pods[rival].has_declined(self.nodes.views[node].name())
            });
            let Some(offer) = &mut self.progress[pod].offer else { continue };
            offer.claims |= match offer.kind {
                OfferKind::Room => is_contested || offer.gpus.is_some(),
                OfferKind::Exception(_) => true,
                OfferKind::Overlap(_) | OfferKind::Replacement => false,
                OfferKind::Eviction { is_checked, .. } => is_checked,
            };
            if offer.claims {
                by_node.entry(node).or_default().push(pod);
            }
        }
        for (node, pods) in by_node {
            let site = &self.nodes.views[node].state.site;
            let for_moves = self.replacements.wanted.get(&node).map_or(&[][..], Vec::as_slice);
            let is_right = pods.len() + for_moves.len() == site.claims.len()
                && pods.iter().all(|&pod| self.is_claimed(pod))
                && for_moves.iter().all(|claim| site.claims.contains(claim));
            if !is_right {
                let claims = pods
                    .into_iter()
                    .filter_map(|pod| self.claim(pod).cloned().or_else(|| self.new_claim(pod)));
                let action =
                    Action::Claim { site: site.clone(), claims: claims.chain(for_moves.to_vec()).collect() };
                self.actions.push(action);
            }
        }
    }

    pub fn claims_are_written(&self) -> bool {
        !(0..self.pods.len()).any(|pod| self.waits_for_claim(pod))
    }

    /// The ledger has the pod's offer as it is now.
    pub fn is_claimed(&self, pod: usize) -> bool {
        self.claim(pod).is_some()
    }

    fn claim(&self, pod: usize) -> Option<&Claim> {
        let offer = self.progress[pod].offer.as_ref()?;
        let claims = &self.nodes.get(&offer.node)?.state.site.claims;
        claims.iter().find(|claim| {
            claim.pod.uid == self.pods[pod].pod.uid
                && claim.pod.exception == exception(offer)
                && claim.pod.template.gpus() == offer.gpus
                && offer.victims().iter().all(|victim| claim.victims.contains(victim))
        })
    }

    fn new_claim(&self, pod: usize) -> Option<Claim> {
        let (applicant, progress) = (&self.pods[pod], &self.progress[pod]);
        let offer = progress.offer.as_ref()?;
        // Without a nomination the scheduler cannot tell replicas apart, and may send any to any open node.
        let is_alike = |other: usize| {
            // A pod whose binding failed further on has a reservation in place of an offer.
            let reservation = self.pods[other].waiting.reserved.as_ref().map(|_| None);
            let place = self.progress[other].offer.as_ref().map(exception).or(reservation);
            place == Some(exception(offer)) && self.pods[other].can_swap_with(applicant)
        };
        let others =
            (0..self.pods.len()).filter(|&other| other != pod && !offer.nominates && is_alike(other));
        let mut takers = [pod].into_iter().chain(others).map(|taker| self.pods[taker].pod.uid.clone());
        let listed = takers.by_ref().take(MOST_TAKERS).collect();
        // An exception is only ever for the pods that have earned it.
        let is_for_any = takers.next().is_some() && exception(offer).is_none();
        Some(Claim {
            pod: Entry {
                template: Arc::new(applicant.pod.template.on(offer.gpus)),
                ..Entry::new(applicant.pod, exception(offer), self.now)
            },
            takers: if is_for_any { Vec::new() } else { listed },
            victims: offer.victims().to_vec(),
        })
    }
}

fn exception(offer: &Offer) -> Option<Exception> {
    if let OfferKind::Exception(exception) = &offer.kind { Some(exception.clone()) } else { None }
}
