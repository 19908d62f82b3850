//! Evicts pods through the Eviction API, which honours disruption budgets. Nothing else in tailgate evicts.

use std::sync::Arc;

use crate::object::JobObject;
use itertools::Itertools;
use k8s_openapi::api::{core::v1, policy::v1::PodDisruptionBudget};
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, ListParams, Preconditions},
    core::{Selector, SelectorExt, Status},
};
use tailgate_api::{
    Name, is_object_name,
    pod::{Pod, YIELDING_GRACE},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Eviction {
    /// A pod that has gone already counts as evicted.
    Allowed,
    /// A disruption budget or an admission webhook protects the pod with this UID.
    Refused(Name),
}

pub struct EvictionClient(Client);

impl EvictionClient {
    /// `client` must not retry calls. A disruption budget answers 429, which it would retry for minutes.
    pub fn new(client: Client) -> Self {
        Self(client)
    }

    pub async fn evict(&self, pod: &Pod) -> kube::Result<Eviction> {
        self.send(pod, false).await
    }

    /// Finds out, without evicting any, whether all the pods may be evicted.
    pub async fn check(&self, pods: &[Arc<Pod>]) -> kube::Result<Eviction> {
        for pod in pods {
            if let refused @ Eviction::Refused(_) = self.send(pod, true).await? {
                return Ok(refused);
            }
        }
        // Each dry run sees the whole disruption budget, which the real evictions have to share.
        let mut by_namespace = pods.iter().into_group_map_by(|pod| pod.namespace());
        by_namespace.retain(|_, pods| pods.len() > 1);
        for (namespace, pods) in by_namespace {
            let budgets = Api::<PodDisruptionBudget>::namespaced(self.0.clone(), namespace);
            let budgets = budgets.list(&ListParams::default()).await?;
            if let Some(pod) = budgets.into_iter().find_map(|budget| first_beyond(budget, &pods)) {
                return Ok(Eviction::Refused(pod.uid.clone()));
            }
        }
        Ok(Eviction::Allowed)
    }

    /// As [`Self::check`], for a move. A move is made for the pod's own good, so it must not fail the pod's Job.
    pub async fn check_move(&self, pods: &[Arc<Pod>]) -> kube::Result<Eviction> {
        for pod in pods {
            let Some(owner) = pod.template.owner.as_ref().filter(|owner| &*owner.kind == "Job") else {
                continue;
            };
            let job = Api::<JobObject>::namespaced(self.0.clone(), pod.namespace());
            if !is_object_name(&owner.name)
                || !job.get_opt(&owner.name).await?.is_none_or(|job| job.survives_eviction())
            {
                return Ok(Eviction::Refused(pod.uid.clone()));
            }
        }
        self.check(pods).await
    }

    async fn send(&self, pod: &Pod, dry_run: bool) -> kube::Result<Eviction> {
        let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
        let grace_period_seconds = pod.has_capped_grace().then_some(YIELDING_GRACE.as_secs() as u32);
        let mut params = EvictParams {
            delete_options: Some(DeleteParams {
                preconditions,
                dry_run,
                grace_period_seconds,
                ..DeleteParams::default()
            }),
            ..EvictParams::default()
        };
        params.post_options.dry_run = dry_run;
        match Api::<v1::Pod>::namespaced(self.0.clone(), pod.namespace()).evict(&pod.name, &params).await {
            Ok(_) => Ok(Eviction::Allowed),
            Err(kube::Error::Api(status)) => read_status(&status, &pod.uid).ok_or(kube::Error::Api(status)),
            Err(error) => Err(error),
        }
    }
}

/// The first of the pods that the budget covers and has no disruption left for.
fn first_beyond<'p>(budget: PodDisruptionBudget, pods: &[&'p Arc<Pod>]) -> Option<&'p Arc<Pod>> {
    let selector = Selector::try_from(budget.spec?.selector?).ok()?;
    let allowed = budget.status.and_then(|status| usize::try_from(status.disruptions_allowed).ok());
    let mut covered =
        pods.iter().copied().filter(|pod| pod.started && selector.matches(&pod.template.labels));
    covered.nth(allowed.unwrap_or(0))
}

/// `None` if the call has failed, and so says nothing about the pod.
///
/// The code alone does not tell. A webhook denies with any code that it likes, a pod under two disruption budgets gets
/// a 500, and an overloaded API server answers 429 as a disruption budget does.
fn read_status(status: &Status, uid: &Name) -> Option<Eviction> {
    let says = |words: &str| status.message.contains(words);
    let is_denied = says("denied the request") || says("denied request");
    let is_protected = match status.code {
        429 => says("disruption budget"),
        500 => says("more than one PodDisruptionBudget"),
        // The pod's namespace is ending, or its budget cannot count. Only RBAC's refusal is a fault of ours.
        403 => !says("cannot create resource"),
        _ => false,
    };
    // A conflict means that another pod has the name, unless it is about the update of a budget's count.
    let is_gone = status.code == 404 || (status.code == 409 && !says("poddisruptionbudgets"));
    if is_denied || is_protected {
        Some(Eviction::Refused(uid.clone()))
    } else {
        is_gone.then_some(Eviction::Allowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_budget_or_a_webhook_protects_a_pod() {
        let uid = Name::from("uid");
        let (refused, gone) = (Some(Eviction::Refused(uid.clone())), Some(Eviction::Allowed));
        for (code, message, expected) in [
            (429, "Cannot evict pod as it would violate the pod's disruption budget.", &refused),
            (
                500,
                "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
                &refused,
            ),
            (404, r#"admission webhook "keep.example.com" denied the request: no"#, &refused),
            (422, "ValidatingAdmissionPolicy 'keep' with binding 'keep' denied request: no", &refused),
            (404, r#"pods "a" not found"#, &gone),
            (
                409,
                r#"Operation cannot be fulfilled on Pod "a": the UID in the precondition does not match"#,
                &gone,
            ),
            (409, r#"Operation cannot be fulfilled on poddisruptionbudgets.policy "a""#, &None),
            (403, r#"User "tailgate" cannot create resource "pods/eviction""#, &None),
            (401, "Unauthorized", &None),
            (429, "Too many requests, please try again later.", &None),
            (500, r#"Internal error occurred: failed calling webhook "keep.example.com""#, &None),
            (503, "the server is currently unable to handle the request", &None),
            (504, "Timeout: request did not complete within the allotted timeout", &None),
        ] {
            assert_eq!(
                &read_status(&Status::failure(message, "").with_code(code), &uid),
                expected,
                "{message}"
            );
        }
    }
}
