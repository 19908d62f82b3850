//! CREATE, mutating: gives a GPU pod its steering term and its first verdict. It never refuses.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use tailgate_cluster::object::{PodObject, Token};
use tailgate_verdict::{judge::Decision, words::Ruling};

use super::{
    Admission,
    patch::{Marks, patch},
    review::{Answer, Request},
};

/// Pods that come closer together than this are a burst.
const BURST: Duration = Duration::from_secs(1);

pub const UNJUDGED: &str =
    "admitted before the nodes could be checked: that took too long. Its node is checked when it is bound.";

impl Admission {
    pub async fn mutate(self: Arc<Self>, mut request: Request<PodObject>) -> Answer {
        request.resolve(&self.server.watched);
        let Some(object) = request.object.as_ref().filter(|_| request.creates_pod()) else {
            return Answer::allow();
        };
        let Some((pod, _)) = object.gpu_pod() else { return self.steer_in_case(object) };
        let rules = self.server.watched.read().rules().clone();
        if object.is_no_tenant(rules.settings()) {
            return Answer::allow();
        }
        if pod.node.is_some() || rules.policy(&pod.template).unguarded {
            return Answer::allow().patched(patch(object, Marks::default()));
        }

        let preview = self.previews.get(&self.server, &pod, request.memory, self.deadline()).await;
        let (answer, verdict) = match &preview {
            Some(preview) => {
                let ruling = Ruling::from(preview.decision.once_created());
                (Answer::allow(), (ruling.as_str(), preview.explanation.to_string()))
            }
            None => (Answer::unjudged(), (Ruling::Admitted.as_str(), UNJUDGED.into())),
        };
        // A gate costs a write and makes the pod depend on the controller. So unless tailgate picks its node, a
        // lone pod with no closed node in sight goes without. Another scheduler may not know what to make of one.
        let is_crowded = self.is_crowded(&request);
        let is_contested =
            preview.is_none_or(|preview| preview.needs_markers || preview.decision != Decision::Admitted);
        let is_ours_to_gate = !pod.template.scheduling().other_scheduler;
        let marks = Marks {
            verdict: Some(verdict),
            term: Some(Token::random().term(&pod.template.steering_key(), &self.server.namespace)),
            gate: is_ours_to_gate && (rules.packs() || is_crowded || is_contested),
        };
        answer.patched(patch(object, marks))
    }

    /// A claim or its template may be created after the pod, and a term cannot be added then.
    fn steer_in_case(&self, object: &PodObject) -> Answer {
        if !object.awaits_claims() || object.node().is_some() {
            return Answer::allow();
        }
        // It is not known which pods are like this one, so the key is its own.
        let key = format!("{:016x}", RandomState::new().hash_one(()));
        let term = Some(Token::random().term(&key, &self.server.namespace));
        Answer::allow().patched(patch(object, Marks { term, ..Marks::default() }))
    }

    /// How long a review waits for the search for an open node. In a small cluster that is a handful of
    /// simulations, and worth waiting for; in a large one, pods come too fast.
    pub fn deadline(&self) -> Duration {
        let is_small = self.server.watched.read().gpu_nodes() <= super::preview::LARGE;
        Duration::from_millis(if is_small { 1000 } else { 80 })
    }

    /// Other pods wait too or are just being created, or a place is claimed.
    fn is_crowded(&self, request: &Request<PodObject>) -> bool {
        let mut last = self.last_steered.lock();
        let is_burst = last.is_some_and(|last| last.elapsed() < BURST);
        if !request.is_dry_run() {
            *last = Some(Instant::now());
        }
        is_burst || !self.server.watched.read().is_at_rest()
    }
}
