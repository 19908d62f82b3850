//! The part of a `GpuReport` that says whether the node's agent can choose the GPU of a pod.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Choosing {
    pub state: ChoosingState,
    /// Why it does not work.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// By NVML's index, which is the number in a pod's annotation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<ReportedGpu>,
    /// The agent gives tailgate's library to the pods that have a role.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lends: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChoosingState {
    /// A pod gets the GPUs that its annotation names.
    Working,
    /// The agent, the plugin or the kubelet is restarting. A GPU pod that is bound now would fail.
    Restarting,
    /// The plugin picks the GPU, as it does without the agent.
    Unavailable,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReportedGpu {
    /// Empty if NVML has never told it.
    pub uuid: Name,
    /// The resource under which it can be chosen. Absent while it is unhealthy, split by MIG or not offered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<Name>,
}
