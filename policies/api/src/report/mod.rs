//! What the node agent has seen, where otherwise the worst case is assumed or a declaration is trusted.

mod choosing;
mod library;
mod resource;

use std::collections::BTreeMap;

pub use choosing::{Choosing, ChoosingState, ReportedGpu};
pub use library::{Lapse, LibraryFacts};
pub use resource::{GpuReport, ReportSpec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, units::Memory};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    /// By pod UID.
    pub pods: BTreeMap<Name, PodFacts>,
}

impl Facts {
    /// Keeps only the usage, for a report that has gone stale. That is the worst case: a pod whose GPUs are unknown may
    /// meet any other, and usage only ever makes a pod count for more.
    pub fn stale(mut self) -> Self {
        self.pods.values_mut().for_each(|pod| pod.devices.clear());
        self.pods.retain(|_, pod| !pod.usage.is_empty() || pod.library.is_some());
        self
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PodFacts {
    /// The pod's namespace and name, for people.
    pub name: Name,
    /// By container name, the GPU of each of its replicas.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<Name, Vec<Name>>,
    /// What each of its containers takes of each GPU.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub usage: Vec<Usage>,
    /// Absent for a pod that has no role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<LibraryFacts>,
}

#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    pub gpu: Name,
    /// The recent peak.
    #[serde(rename = "memoryMiB")]
    pub memory: Memory,
    /// How many of its processes run kernels. Absent until it has been watched for long enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<u32>,
    /// The share of the time in which they do, at its recent peak. Absent likewise, and where the GPU does not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_percent: Option<u32>,
}
