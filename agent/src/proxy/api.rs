//! The messages of the kubelet's device plugin protocol, `v1beta1`, that the agent reads. Other calls pass unread.

use std::collections::BTreeMap;

use tailgate_yield::Handout;

pub const REGISTER: &str = "/v1beta1.Registration/Register";
pub(crate) const LIST_AND_WATCH: &str = "/v1beta1.DevicePlugin/ListAndWatch";
pub(crate) const GET_PREFERRED_ALLOCATION: &str = "/v1beta1.DevicePlugin/GetPreferredAllocation";
pub(crate) const ALLOCATE: &str = "/v1beta1.DevicePlugin/Allocate";

#[derive(Clone, prost::Message)]
pub struct Registration {
    #[prost(string, tag = "1")]
    pub version: String,
    /// The name of the plugin's socket in the kubelet's folder.
    #[prost(string, tag = "2")]
    pub endpoint: String,
    #[prost(string, tag = "3")]
    pub resource: String,
    /// A message, kept as it came.
    #[prost(bytes = "vec", optional, tag = "4")]
    pub options: Option<Vec<u8>>,
}

#[derive(Clone, prost::Message)]
pub struct DeviceList {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
}

#[derive(Clone, prost::Message)]
pub struct Device {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub health: String,
    /// A message, kept as it came.
    #[prost(bytes = "vec", optional, tag = "3")]
    pub topology: Option<Vec<u8>>,
}

#[derive(prost::Message)]
pub struct PreferenceRequest {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerRequest>,
}

#[derive(prost::Message)]
pub struct ContainerRequest {
    #[prost(string, repeated, tag = "1")]
    pub available: Vec<String>,
    /// The replicas that the container takes over from an init container.
    #[prost(string, repeated, tag = "2")]
    pub must_include: Vec<String>,
    /// How many it gets in all.
    #[prost(uint32, tag = "3")]
    pub size: u32,
}

/// The answer of `GetPreferredAllocation`, and the request of `Allocate`.
#[derive(Clone, prost::Message)]
pub struct Selections {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<Selection>,
}

#[derive(Clone, prost::Message)]
pub struct Selection {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}

#[derive(prost::Message)]
pub struct Allocations {
    /// Each is an [`Allocation`], kept as it came. A message that is appended to another adds to its fields.
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub containers: Vec<Vec<u8>>,
}

#[derive(prost::Message)]
pub struct Allocation {
    #[prost(btree_map = "string, string", tag = "1")]
    environment: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    mounts: Vec<Mount>,
}

#[derive(prost::Message)]
struct Mount {
    #[prost(string, tag = "1")]
    container_path: String,
    #[prost(string, tag = "2")]
    host_path: String,
    #[prost(bool, tag = "3")]
    read_only: bool,
}

impl From<Handout> for Allocation {
    fn from(Handout { mounts, environment }: Handout) -> Self {
        let mounts = mounts.into_iter().map(|mount| Mount {
            container_path: mount.in_container.to_string_lossy().into(),
            host_path: mount.on_host.to_string_lossy().into(),
            read_only: mount.is_read_only,
        });
        Self { environment: environment.into_iter().collect(), mounts: mounts.collect() }
    }
}
