//! Tells the scheduler which node to try first, and takes that back when the offer ends.

use tailgate_verdict::world::Attempt;

use super::{
    Action, Round,
    action::{Target, Verb},
    progress::OfferKind,
};

impl Round<'_, '_> {
    pub fn nominate(&mut self) {
        for pod in 0..self.pods.len() {
            self.reconsider(pod);
            let (applicant, progress) = (&self.pods[pod], &self.progress[pod]);
            let wanted = progress.usable_offer().filter(|offer| offer.nominates);
            let action = match (wanted, progress.nominated(applicant.waiting, self.now)) {
                (_, current) if applicant.waiting.reserved.is_some() && self.is_guarding => {
                    // A binding that failed further on has cost the pod its nomination, and left it its place.
                    let has_lost_it =
                        applicant.is_packed && applicant.waiting.attempt == Some(Attempt::Failed);
                    let node =
                        applicant.waiting.reserved.clone().filter(|_| has_lost_it && current.is_none());
                    let Some(node) = node else { continue };
                    Action::Nominate { pod: applicant.pod.clone(), node }
                }
                (Some(offer), current) if current == Some(&offer.node) => continue,
                // The scheduler has cleared it, which may be its answer.
                (Some(offer), None) if offer.refused.is_some() => continue,
                (Some(offer), _) if !self.waits_for_claim(pod) => {
                    Action::Nominate { pod: applicant.pod.clone(), node: offer.node.clone() }
                }
                (_, Some(node)) if progress.withdrawn.as_ref() != Some(node) => {
                    Action::Withdraw { pod: applicant.pod.clone(), node: node.clone() }
                }
                _ => continue,
            };
            self.actions.push(action);
        }
    }

    /// Gives up a nomination that cannot be written or is no longer wanted.
    ///
    /// Whatever `placement` says, it makes one for a pod whose binding was refused, and that no marker can keep off a
    /// closed node or off the closed GPUs of other nodes. The scheduler would choose the same again.
    fn reconsider(&mut self, pod: usize) {
        let (applicant, Some(offer)) = (&self.pods[pod], self.progress[pod].usable_offer()) else { return };
        let is_stranded = || {
            applicant.waiting.attempt == Some(Attempt::Failed)
                && !applicant.scheduling.other_scheduler
                && !self.allowance.rules.policy(&applicant.pod.template).unguarded
                && (self.lacks_markers(pod) || self.is_steered_by_avoidance(pod))
        };
        let nominates = match offer.nominates {
            _ if self.throttle.is_failing(&Target::pod(Verb::Nominate, applicant.pod), self.now) => false,
            true => applicant.is_packed || offer.kind == OfferKind::Replacement || is_stranded(),
            false => is_stranded(),
        };
        if let Some(offer) = &mut self.progress[pod].offer {
            offer.nominates = nominates;
        }
    }

    pub fn waits_for_claim(&self, pod: usize) -> bool {
        let offer = self.progress[pod].offer.as_ref().filter(|offer| offer.claims);
        offer.is_some_and(|offer| {
            !self.is_claimed(pod)
                && !self.throttle.is_failing(&Target::node(Verb::Claim, &offer.node), self.now)
        })
    }

    /// All that steers it to its offer is written.
    pub fn is_prepared(&self, pod: usize) -> bool {
        let progress = &self.progress[pod];
        progress.usable_offer().is_some_and(|offer| {
            let is_nominated = progress.nominated(self.pods[pod].waiting, self.now) == Some(&offer.node);
            let waits = || self.waits_for_claim(pod) || self.waits_for_avoidance(pod);
            offer.ready.is_some() || (!waits() && (is_nominated || !offer.nominates))
        })
    }
}
