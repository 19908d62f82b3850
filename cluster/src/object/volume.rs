//! PersistentVolumeClaims and PersistentVolumes, as far as they tie a pod to some nodes.

use serde::Deserialize;
use tailgate_api::{Name, pod::NodeTerm};

use super::{
    meta::{Meta, nullable, stands_for},
    pod::NodeTerms,
};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct VolumeClaimObject {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    spec: VolumeClaimSpec,
}

stands_for!(VolumeClaimObject, k8s_openapi::api::core::v1::PersistentVolumeClaim);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeClaimSpec {
    volume_name: Option<Name>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct VolumeObject {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    spec: VolumeSpec,
}

stands_for!(VolumeObject, k8s_openapi::api::core::v1::PersistentVolume);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct VolumeSpec {
    node_affinity: Option<VolumeAffinity>,
}

#[derive(Debug, Clone, Deserialize)]
struct VolumeAffinity {
    required: Option<NodeTerms>,
}

impl VolumeClaimObject {
    /// The volume that it is bound to.
    pub fn volume(self) -> Option<Name> {
        self.spec.volume_name
    }
}

impl VolumeObject {
    /// `None` for a volume that every node can reach.
    pub fn node_affinity(self) -> Option<Vec<NodeTerm>> {
        self.spec.node_affinity?.required?.node_selector_terms
    }
}
