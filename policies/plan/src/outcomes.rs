//! Takes in what came of each action.

use jiff::Timestamp;
use tailgate_api::ledger::Exception;

use super::{Action, Outcome, Planner, exceptions::places, notes::note_digest, progress::OfferKind};

impl Planner {
    /// Every action that a step has returned must be reported once, before a step on a world that shows it.
    pub fn report(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        self.throttle.finish(action, outcome, now);
        self.mover.report(action, outcome, now);
        match (action, outcome) {
            (Action::Evict { victim, .. }, Outcome::Done) => {
                self.victims.evicted.insert(victim.uid.clone(), now);
            }
            (_, Outcome::Protected(victim)) => _ = self.victims.protected.insert(victim.clone(), now),
            _ => {}
        }
        let Some(progress) = action.pod().and_then(|pod| self.progress.get_mut(&pod.uid)) else { return };
        let queue = self.queues.get_mut(&progress.queue);
        match (action, outcome) {
            (Action::Nominate { node, .. }, _) => {
                // A call that failed may have been carried out all the same.
                progress.withdrawn = None;
                progress.nomination = (*outcome == Outcome::Done).then(|| (Some(node.clone()), now));
            }
            (Action::Withdraw { node, .. }, Outcome::Done) => {
                (progress.withdrawn, progress.nomination) = (Some(node.clone()), Some((None, now)));
            }
            (Action::Ungate { .. }, Outcome::Done) => progress.ungated = Some(now),
            (Action::Note { ruling, explanation, .. }, Outcome::Done) => {
                progress.noted = Some((note_digest(*ruling, explanation), now));
            }
            (Action::Announce { .. }, Outcome::Done) => progress.is_announced = true,
            (Action::ReadRollout { pod, replaced }, _) => {
                let Some(mut offer) =
                    progress.offer.take_if(|offer| offer.kind == OfferKind::Overlap(replaced.clone()))
                else {
                    return;
                };
                // A workload that is short of places would keep the old pod as well as the new one, for good.
                if let Outcome::Rollout { is_newer: true, least_available } = outcome
                    && places(&self.nodes.views, pod) >= *least_available
                {
                    offer.kind = OfferKind::Exception(Exception::Rollout);
                    progress.offer = Some(offer);
                } else if let Some(queue) = queue {
                    queue.no_overlap.insert(offer.node, now);
                }
            }
            (Action::CheckEviction { victims, .. }, Outcome::Done) => {
                if let Some(OfferKind::Eviction { victims: offered, is_checked }) =
                    progress.offer.as_mut().map(|o| &mut o.kind)
                {
                    *is_checked |= victims.iter().all(|victim| offered.contains(&victim.uid));
                }
                queue.into_iter().for_each(|queue| queue.no_eviction = None);
            }
            (Action::Evict { .. }, Outcome::Done) => {
                progress.offer.iter_mut().for_each(|offer| offer.has_cost_evictions = true);
            }
            (Action::CheckEviction { .. } | Action::Evict { .. }, _) => {
                // Once a victim has gone, the place is kept and the others follow when they may.
                progress.offer.take_if(|offer| !offer.victims().is_empty() && !offer.has_cost_evictions);
                if let (Some(queue), Outcome::Failed(cause)) = (queue, outcome) {
                    queue.searched_in_vain = Some(now);
                    queue.no_eviction = Some(format!("Tailgate would evict for it, and cannot: {cause}"));
                }
            }
            _ => {}
        }
    }
}
