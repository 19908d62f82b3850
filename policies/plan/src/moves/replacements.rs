//! Keeps the places that are claimed for moves, and steers each evicted pod's replacement to its place.
//!
//! It reads all from the ledgers and the pods, so it does the same for a command's move, and for one that an earlier
//! leader began. It evicts nobody.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{Name, ledger::Claim};

use crate::{
    context::Context,
    nodes::NodeIndex,
    offer::{Offer, OfferKind},
    pods::{ByPod, PodIndex},
    progress::{Progress, Stage},
    timings::{LONGEST_CLAIM, WAIT_FOR_EVICTION, WAIT_FOR_REPLACEMENT},
};

/// The claims that each node's ledger should have for moves.
pub(crate) type MoveClaims = HashMap<NodeIndex, Vec<Claim>>;

#[derive(Default)]
pub(crate) struct Replacements {
    /// By the UID of the pod that is moved.
    seen: HashMap<Name, Seen>,
    /// How many moved pods this step is the first to see leave.
    pub departures: usize,
}

#[derive(Clone, Copy)]
struct Seen {
    first: Timestamp,
    /// When there last was a sign that a replacement will take the claim.
    needed: Timestamp,
    has_left: bool,
}

impl Replacements {
    /// Returns the claims that are still needed. `is_evicting` tells whether the controller is evicting the pod with a UID.
    pub fn steer(
        &mut self,
        cx: Context,
        progress: &mut ByPod<Progress>,
        is_evicting: impl Fn(&str) -> bool,
    ) -> MoveClaims {
        let known = std::mem::take(self).seen;
        let (mut kept, mut steered) = (MoveClaims::new(), Vec::new());
        for (node, claim) in cx.nodes.claims() {
            let Some(replaced) = claim.replaced() else { continue };
            let name = cx.nodes[node].name();
            let mut seen =
                *known.get(replaced).unwrap_or(&Seen { first: cx.now, needed: cx.now, has_left: false });
            let old = cx.nodes.iter().find_map(|view| view.state.site.resident(replaced));
            let has_left = old.is_none_or(|old| old.terminating);
            self.departures += usize::from(has_left && !seen.has_left);

            let may_take_it = |pod: &PodIndex| {
                let waiting = cx.pods[*pod].waiting;
                has_left && waiting.reserved.is_none() && !steered.contains(pod) && claim.is_for(&waiting.pod)
            };
            let candidates = cx.pods.keys().filter(may_take_it).collect_vec();
            let is_declined = candidates.iter().any(|&pod| progress[pod].has_ever_declined(name));
            let taker =
                candidates.into_iter().find(|&pod| progress[pod].offer().is_none_or(|o| o.node == *name));
            let is_ending = old.is_some_and(|old| old.terminating);
            if taker.is_some() || is_ending || is_evicting(replaced) {
                seen.needed = cx.now;
            }
            self.seen.insert(replaced.into(), Seen { has_left, ..seen });
            let patience = if has_left { WAIT_FOR_REPLACEMENT } else { WAIT_FOR_EVICTION };
            if is_declined || cx.since(seen.needed) >= patience || cx.since(seen.first) >= LONGEST_CLAIM {
                continue;
            }

            kept.entry(node).or_default().push(claim.clone());
            let Some(pod) = taker else { continue };
            if progress[pod].offer().is_none_or(|offer| offer.kind != OfferKind::Replacement) {
                let nominates = !cx.pods[pod].scheduling.other_scheduler;
                progress[pod].stage =
                    Stage::Offered(Offer::new(name, OfferKind::Replacement, nominates, cx.now));
            }
            steered.push(pod);
        }
        for (pod, progress) in progress.iter_mut_enumerated() {
            progress.end_offer_if(cx.now, |offer| {
                offer.kind == OfferKind::Replacement && !steered.contains(&pod)
            });
        }
        kept
    }
}
