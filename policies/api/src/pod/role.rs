//! The part that a pod plays when a GPU's idle time is lent.

use serde::{Deserialize, Serialize};

use crate::units::Memory;

/// What the node agent loads into a pod's containers. The server writes it into the node's ledger as it binds the pod,
/// and the agent reads it there, so no tenant can forge it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// The pod signals while it has work on the GPU.
    Server,
    /// The pod waits for the servers of its GPU, and keeps to this much memory.
    Job {
        #[serde(rename = "memoryMiB")]
        memory: Memory,
    },
}
