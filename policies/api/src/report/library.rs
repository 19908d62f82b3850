//! The part of a `GpuReport` that says what tailgate's library does in a pod.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Span;

/// What the agent has seen of a pod that has a role.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LibraryFacts {
    /// Why the pod does not play its role. It stays for the rest of the pod's life.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lapse: Option<Lapse>,
    /// The longest that a job has lately taken to leave the GPU. Absent until it is measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_to_yield: Option<Span>,
    /// The share of the last minute in which a server had work in flight, or a job had to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_percent: Option<u32>,
    /// The agent keeps the job off the GPU altogether.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
}

/// How a pod fails its role. A server then does not signal, and a job does not yield.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Lapse {
    /// A container started without the library, because the agent was not sure whose it was.
    NotGiven,
    /// A process uses the GPU without the library.
    NotLoaded,
    /// The library says that it cannot follow the program.
    Unsupported,
    /// A job takes more memory than its role allows.
    OverMemory,
}
