//! The kinds of `resource.k8s.io/v1`, with only the fields that tailgate reads.

use std::collections::BTreeMap;

use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tailgate_api::{Name, pod::NodeTerm, units::parse_quantity};

use super::DRIVER;
use crate::object::{Meta, Text, nullable};

/// Lets the client list and watch a type. The oldest API that tailgate is built for lacks these kinds.
macro_rules! resource {
    ($type:ty, $kind:literal, $plural:literal, $scope:ty) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &str = "resource.k8s.io/v1";
            const GROUP: &str = super::GROUP;
            const KIND: &str = $kind;
            const VERSION: &str = "v1";
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata.0
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata.0
            }
        }
    };
}

resource!(ClassObject, "DeviceClass", "deviceclasses", ClusterResourceScope);
resource!(SliceObject, "ResourceSlice", "resourceslices", ClusterResourceScope);
resource!(ClaimObject, "ResourceClaim", "resourceclaims", NamespaceResourceScope);
resource!(TemplateObject, "ResourceClaimTemplate", "resourceclaimtemplates", NamespaceResourceScope);

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct ClassObject {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "nullable")]
    pub(super) spec: ClassSpec,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClassSpec {
    pub selectors: Option<Vec<DeviceSelector>>,
    pub config: Option<Vec<Config>>,
    pub extended_resource_name: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct DeviceSelector {
    pub cel: Cel,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Cel {
    pub expression: String,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Config {
    pub opaque: Option<Opaque>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Opaque {
    pub driver: String,
    #[serde(default)]
    pub parameters: Value,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct SliceObject {
    pub metadata: Meta,
    pub(super) spec: SliceSpec,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SliceSpec {
    pub driver: String,
    pub node_name: Option<Name>,
    pub pool: SlicePool,
    #[serde(default, deserialize_with = "nullable")]
    pub devices: Vec<SliceDevice>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct SlicePool {
    pub name: String,
    #[serde(default)]
    pub generation: i64,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SliceDevice {
    pub name: String,
    #[serde(default, deserialize_with = "nullable")]
    pub attributes: Attributes,
    #[serde(default, deserialize_with = "nullable")]
    pub capacity: BTreeMap<String, DeviceCapacity>,
    pub allow_multiple_allocations: Option<bool>,
    pub taints: Option<Vec<DeviceTaint>>,
    /// It overlaps other devices, such as the MIG instances that could be made of it.
    pub consumes_counters: Option<Vec<IgnoredAny>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attributes {
    #[serde(rename = "type", alias = "gpu.nvidia.com/type")]
    pub kind: Option<Attribute>,
    #[serde(alias = "gpu.nvidia.com/uuid")]
    pub uuid: Option<Attribute>,
    #[serde(alias = "gpu.nvidia.com/productName")]
    pub product_name: Option<Attribute>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Attribute {
    pub string: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeviceCapacity {
    pub value: Text,
    pub request_policy: Option<RequestPolicy>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct RequestPolicy {
    pub default: Option<Text>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct DeviceTaint {
    pub effect: String,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct TemplateObject {
    pub metadata: Meta,
    pub(super) spec: ClaimTemplateSpec,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct ClaimTemplateSpec {
    pub spec: ClaimSpec,
}

#[derive(Debug, Clone, Deserialize)]
pub struct ClaimObject {
    pub metadata: Meta,
    pub(super) spec: ClaimSpec,
    #[serde(default, deserialize_with = "nullable")]
    pub(super) status: ClaimStatus,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct ClaimSpec {
    #[serde(default, deserialize_with = "nullable")]
    pub devices: DeviceClaim,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct DeviceClaim {
    pub requests: Option<Vec<DeviceRequest>>,
    pub constraints: Option<Vec<IgnoredAny>>,
    pub config: Option<Vec<Config>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeviceRequest {
    pub name: String,
    pub exactly: Option<Exact>,
    pub first_available: Option<Vec<Exact>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Exact {
    /// Only an entry of `firstAvailable` has one.
    pub name: Option<String>,
    pub device_class_name: String,
    pub selectors: Option<Vec<DeviceSelector>>,
    pub allocation_mode: Option<String>,
    pub count: Option<u32>,
    pub admin_access: Option<bool>,
    pub tolerations: Option<Vec<IgnoredAny>>,
    pub capacity: Option<CapacityRequests>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct CapacityRequests {
    pub requests: Option<BTreeMap<String, Text>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClaimStatus {
    pub allocation: Option<ClaimAllocation>,
    reserved_for: Option<Vec<Consumer>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClaimAllocation {
    #[serde(default, deserialize_with = "nullable")]
    pub devices: AllocatedDevices,
    pub node_selector: Option<NodeSelector>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct AllocatedDevices {
    pub results: Option<Vec<DeviceResult>>,
    pub config: Option<Vec<Config>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NodeSelector {
    pub node_selector_terms: Vec<NodeTerm>,
}

/// One device of an allocation.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceResult {
    #[serde(default)]
    pub(super) request: String,
    driver: String,
    pool: String,
    device: String,
    admin_access: Option<bool>,
    pub(super) consumed_capacity: Option<BTreeMap<String, Text>>,
}

#[derive(Debug, Clone, Deserialize)]
struct Consumer {
    /// `pods`, or the kind of a group whose pods share the claim.
    resource: Option<String>,
    #[serde(default)]
    name: Name,
    #[serde(default)]
    uid: Name,
}

impl DeviceRequest {
    /// The first that can be met is taken.
    pub fn alternatives(&self) -> impl Iterator<Item = &Exact> {
        self.exactly.iter().chain(self.first_available.iter().flatten())
    }
}

impl DeviceResult {
    /// Whether the device is of NVIDIA's driver, and was not given only to be monitored.
    pub fn is_nvidias(&self) -> bool {
        self.driver == DRIVER && self.admin_access != Some(true)
    }

    /// The name that the GPU has in a world.
    pub fn name(&self) -> Name {
        device_name(&self.pool, &self.device)
    }
}

pub(super) fn device_name(pool: &str, device: &str) -> Name {
    format!("{pool}/{device}").into()
}

impl ClaimObject {
    pub fn results(&self) -> &[DeviceResult] {
        self.status.allocation.as_ref().and_then(|a| a.devices.results.as_deref()).unwrap_or_default()
    }

    /// The node of the GPUs that it has been given.
    pub fn node(&self) -> Option<&str> {
        let result = self.results().iter().find(|result| result.is_nvidias())?;
        let terms = self.status.allocation.iter().flat_map(|a| &a.node_selector);
        let fields = terms.flat_map(|s| &s.node_selector_terms).flat_map(|t| t.match_fields.iter().flatten());
        // The driver names a pool after its node.
        Some(fields.flat_map(|field| field.values.iter().flatten()).next().unwrap_or(&result.pool))
    }

    /// Whether it was made from a template for a whole PodGroup, whose pods then share it.
    pub(super) fn is_of_a_group(&self) -> bool {
        self.metadata.0.owner_references.iter().flatten().any(|owner| owner.kind == "PodGroup")
    }

    /// The name and the UID of each pod that it is reserved for.
    pub fn consumers(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let consumers = self.status.reserved_for.iter().flatten();
        let pods =
            consumers.filter(|consumer| consumer.resource.as_deref().is_none_or(|kind| kind == "pods"));
        pods.map(|consumer| (&consumer.name, &consumer.uid))
    }
}

/// The entry of a map of capacities, whose keys may have the driver's domain before them.
pub(super) fn capacity<'a, T>(amounts: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    amounts.get(name).or_else(|| amounts.get(&format!("{DRIVER}/{name}")))
}

/// Reads a quantity, which is in bytes or in shares.
pub(super) fn amount(text: &Text) -> Option<u64> {
    parse_quantity(&text.0)?.div_ceil(1000).try_into().ok()
}
