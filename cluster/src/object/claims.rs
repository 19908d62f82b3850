//! The ResourceClaims that a pod names.

use serde::Deserialize;
use tailgate_api::Name;

use super::PodObject;
use crate::stacks::dra::Claimed;

/// An entry of `spec.resourceClaims`, or of the status that tells which claim was made for it.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodClaim {
    #[serde(default)]
    name: String,
    resource_claim_name: Option<String>,
    resource_claim_template_name: Option<String>,
}

/// The claim that the scheduler has made for a pod's limits.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LimitClaim {
    #[serde(default)]
    resource_claim_name: String,
    request_mappings: Option<Vec<Mapping>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mapping {
    container_name: Name,
    request_name: String,
}

/// One entry of a pod's `resourceClaims`.
pub(crate) struct ClaimUse<'a> {
    /// The name by which the pod's containers refer to it.
    pub name: &'a str,
    /// `None` until it has been made from its template.
    pub claim: Option<&'a str>,
    pub template: Option<&'a str>,
}

impl PodObject {
    pub fn has_claims(&self) -> bool {
        self.claims().next().is_some() || self.has_claim_for_limit() || self.has_class_limit
    }

    /// Whether one of the pod's ResourceClaims is not known yet, and so may be for a GPU.
    pub fn awaits_claims(&self) -> bool {
        self.has_claims() && self.claimed == Claimed::Unknown
    }

    /// The scheduler has met its GPU limit with a DRA claim. It says so just before the binding.
    pub fn has_claim_for_limit(&self) -> bool {
        self.claim_for_limits().is_some()
    }

    /// The names of its claims, as far as they have been made.
    pub fn claim_names(&self) -> impl Iterator<Item = &str> {
        self.claims().filter_map(|entry| entry.claim).chain(self.claim_for_limits())
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = ClaimUse<'_>> {
        self.spec.resource_claims.iter().flatten().map(|entry| {
            let made =
                self.status.resource_claim_statuses.iter().flatten().find(|made| made.name == entry.name);
            let claim =
                entry.resource_claim_name.as_deref().or(made.and_then(|m| m.resource_claim_name.as_deref()));
            ClaimUse { name: &entry.name, claim, template: entry.resource_claim_template_name.as_deref() }
        })
    }

    pub(crate) fn claim_for_limits(&self) -> Option<&str> {
        Some(&self.status.extended_resource_claim_status.as_ref()?.resource_claim_name)
    }

    /// The container that a request of that claim is for.
    pub(crate) fn limit_of(&self, request: &str) -> Option<&Name> {
        let mappings = self.status.extended_resource_claim_status.as_ref()?.request_mappings.as_ref()?;
        mappings.iter().find(|mapping| mapping.request_name == request).map(|mapping| &mapping.container_name)
    }
}
