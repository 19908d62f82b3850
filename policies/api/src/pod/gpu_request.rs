//! What a pod asks of a [`Stack`](crate::picker::Stack), beyond a number of GPUs.

use serde::{Deserialize, Serialize};

use crate::{Name, picker::ListedGpu, units::MemoryNeed};

/// These fields decide which GPUs the stack would give the pod. None of them buys time on a GPU.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GpuRequest {
    /// The [resource](crate::picker::Stack::resource) of the one stack that can serve the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Name>,
    /// The memory that the pod requests with each of its replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryNeed>,
    /// The memory of each replica, where they differ. `memory` is then the largest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory_of_each: Vec<MemoryNeed>,
    /// The percentage of a GPU's cores, for each of its replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// The replicas that it takes of each of its GPUs, if its containers do not take one each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// The names of the GPUs that it may have. Empty for any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never: Vec<Name>,
    /// Parts of the names of the products that it may have, in capitals. Empty for any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub only_products: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never_products: Vec<Name>,
    /// Tailgate may not steer it to another GPU than the one that the scheduler picks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_fixed: bool,
    /// The way of sharing that the pod sets for its whole GPU, in words, if that is not the time-slicing that profiles
    /// describe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Name>,
    /// The pod has borrowed its GPU, to be profiled there alone. Only the ledger can say so, never the pod.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_loan: bool,
    /// The pod sets its own share of the threads, so under MPS it may be slower than its profile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lowers_mps_cap: bool,
}

/// What holds a GPU's replica for several pods at once. Such a pod takes no slot of its own.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Holder {
    /// KAI's reservation pod. Each GPU has one, for all of KAI's pods there.
    Reservation,
    /// The claim with this `namespace/name`. All its pods have the same GPUs.
    Claim(Name),
}

impl GpuRequest {
    /// Whether the pod asks for nothing but a number of GPUs.
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    /// The claim that ties the pod to the GPUs of other pods.
    pub fn resource_claim(&self) -> Option<&Name> {
        if let Some(Holder::Claim(claim)) = &self.holder { Some(claim) } else { None }
    }

    /// Whether several of the pod's containers, or several pods, use the same replicas.
    pub fn is_shared(&self) -> bool {
        self.holder.is_some() || self.shares.is_some()
    }

    pub fn asks_a_stack(&self) -> bool {
        !Self { lowers_mps_cap: false, ..self.clone() }.is_plain()
    }

    /// The pod reaches a GPU without having asked for one.
    pub fn is_stowaway(&self) -> bool {
        self.shares == Some(0)
    }

    pub fn allows(&self, gpu: &ListedGpu) -> bool {
        let is_one_of = |products: &[Name]| {
            gpu.product.as_ref().is_some_and(|product| products.iter().any(|part| product.contains(&**part)))
        };
        (self.only.is_empty() || self.only.contains(&gpu.uuid))
            && !self.never.contains(&gpu.uuid)
            && (self.only_products.is_empty() || is_one_of(&self.only_products))
            && !is_one_of(&self.never_products)
    }
}
