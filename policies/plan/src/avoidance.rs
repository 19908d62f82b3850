//! Steers a pod to its GPU where the scheduler picks that, and can be told which ones to avoid.

use tailgate_api::{Name, picker::Steering};

use super::{
    Action, Round,
    action::{Target, Verb},
    progress::OfferKind,
};

impl Round<'_, '_> {
    pub fn write_avoidance(&mut self) {
        for pod in
            (0..self.pods.len()).filter(|&pod| self.pods[pod].waiting.reserved.is_none() || !self.is_guarding)
        {
            let (gpus, applicant) = (self.to_avoid(pod), &self.pods[pod]);
            if gpus != applicant.waiting.avoided {
                self.actions.push(Action::Avoid { pod: applicant.pod.clone(), gpus });
            }
        }
    }

    pub fn waits_for_avoidance(&self, pod: usize) -> bool {
        let applicant = &self.pods[pod];
        self.to_avoid(pod) != applicant.waiting.avoided
            && !self.throttle.is_failing(&Target::pod(Verb::Avoid, applicant.pod), self.now)
    }

    pub fn is_steered_by_avoidance(&self, pod: usize) -> bool {
        let node = self.progress[pod].usable_offer().and_then(|offer| self.nodes.get(&offer.node));
        let stack = node.and_then(|node| node.state.site.node.stack());
        stack.is_some_and(|stack| stack.steering == Steering::ByAvoidance)
    }

    /// The other GPUs of the node that the pod is offered, but for those that it avoids by its own wish.
    fn to_avoid(&self, pod: usize) -> Vec<Name> {
        let others = || {
            let (offer, pod) = (self.progress[pod].usable_offer()?, self.pods[pod].pod);
            let site = &self.nodes.get(&offer.node)?.state.site;

            let chosen = offer.gpus.or_else(|| site.claim_of(pod)?.pod.template.gpus())?;
            let others = (0..=u8::MAX).zip(site.node.gpus()?).filter(|(index, gpu)| {
                !chosen.indexes().contains(index) && pod.template.gpu_request.allows(&gpu.uuid)
            });
            Some(others.map(|(_, gpu)| gpu.uuid.clone()).collect())
        };
        let may_apply = self.progress[pod]
            .offer
            .as_ref()
            .is_some_and(|o| o.gpus.is_some() || o.kind == OfferKind::Replacement);
        (may_apply && self.is_steered_by_avoidance(pod)).then(others).flatten().unwrap_or_default()
    }
}
