//! Keeps the places that are claimed for moves, and steers each evicted pod's replacement to its place.
//!
//! It reads all from the ledgers and the pods, so it does the same for a command's move, and for one that an earlier
//! leader began. It evicts nobody.

use std::{collections::HashMap, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{Name, ledger::Claim};

use super::super::{
    Round,
    progress::{Offer, OfferKind},
    since,
};

/// How long a place is kept for a pod that is not evicted.
const WAIT_FOR_EVICTION: Duration = Duration::from_secs(15);
/// The same once the pod is gone. A controller makes the replacement at once, or when the pod has ended.
const WAIT_FOR_REPLACEMENT: Duration = Duration::from_secs(20);
/// How long it is kept in all, however slowly the pod ends.
const LONGEST_CLAIM: Duration = Duration::from_secs(900);

#[derive(Default)]
pub(crate) struct Replacements {
    /// By the UID in the claim.
    seen: HashMap<Name, Seen>,
    /// By node, the claims that its ledger should have for moves.
    pub wanted: HashMap<usize, Vec<Claim>>,
    /// How many pods this step is the first to see leave.
    pub departures: usize,
}

#[derive(Clone, Copy)]
struct Seen {
    first: Timestamp,
    /// When there last was a sign that a replacement will take it.
    needed: Timestamp,
    has_left: bool,
}

impl Round<'_, '_> {
    pub(crate) fn steer_replacements(&mut self) {
        let (nodes, now) = (self.nodes, self.now);
        let Replacements { seen: known, .. } = std::mem::take(self.replacements);
        let claimed = nodes.views.iter().enumerate().filter(|(_, view)| view.has_claims);
        let claims =
            claimed.flat_map(|(node, view)| view.state.site.claims.iter().map(move |claim| (node, claim)));
        let mut steered = Vec::new();
        for (node, claim) in claims {
            let Some(replaced) = claim.replaced() else { continue };
            let name = nodes.views[node].name();
            let mut seen =
                *known.get(&claim.pod.uid).unwrap_or(&Seen { first: now, needed: now, has_left: false });
            let old = nodes.views.iter().find_map(|view| view.state.site.resident(replaced));
            let has_left = old.is_none_or(|old| old.terminating);
            self.replacements.departures += usize::from(has_left && !seen.has_left);

            let is_possible = |pod: &usize| {
                let waiting = self.pods[*pod].waiting;
                has_left && waiting.reserved.is_none() && !steered.contains(pod) && claim.is_for(&waiting.pod)
            };
            let possible = (0..self.pods.len()).filter(is_possible).collect_vec();
            let is_refused = possible.iter().any(|&pod| self.progress[pod].has_ever_declined(name));
            let is_free =
                |pod: &usize| self.progress[*pod].offer.as_ref().is_none_or(|offer| offer.node == *name);
            let taker = possible.into_iter().find(is_free);
            if taker.is_some() || (has_left && old.is_some()) || self.mover.is_evicting(replaced) {
                seen.needed = now;
            }
            self.replacements.seen.insert(claim.pod.uid.clone(), Seen { has_left, ..seen });
            let patience = if has_left { WAIT_FOR_REPLACEMENT } else { WAIT_FOR_EVICTION };
            if is_refused || since(seen.needed, now) >= patience || since(seen.first, now) >= LONGEST_CLAIM {
                continue;
            }
            self.replacements.wanted.entry(node).or_default().push(claim.clone());
            if let Some(pod) = taker {
                let offer = &mut self.progress[pod].offer;
                if offer.as_ref().is_none_or(|offer| offer.kind != OfferKind::Replacement) {
                    *offer = Some(Offer::new(
                        name,
                        OfferKind::Replacement,
                        !self.pods[pod].scheduling.other_scheduler,
                        now,
                    ));
                }
                steered.push(pod);
            }
        }
        for (pod, progress) in self.progress.iter_mut().enumerate() {
            progress.offer.take_if(|offer| offer.kind == OfferKind::Replacement && !steered.contains(&pod));
        }
    }
}
