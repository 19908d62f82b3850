//! The messages of the kubelet's device plugin protocol, `v1beta1`, that the agent reads. Other calls pass unread.

pub const REGISTER: &str = "/v1beta1.Registration/Register";
pub(crate) const LIST_AND_WATCH: &str = "/v1beta1.DevicePlugin/ListAndWatch";
pub(crate) const GET_PREFERRED_ALLOCATION: &str = "/v1beta1.DevicePlugin/GetPreferredAllocation";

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

#[derive(prost::Message)]
pub struct DeviceList {
    #[prost(message, repeated, tag = "1")]
    pub devices: Vec<Device>,
}

#[derive(prost::Message)]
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

#[derive(prost::Message)]
pub struct Preference {
    #[prost(message, repeated, tag = "1")]
    pub containers: Vec<ContainerPreference>,
}

#[derive(prost::Message)]
pub struct ContainerPreference {
    #[prost(string, repeated, tag = "1")]
    pub ids: Vec<String>,
}
