//! What a search for moves is to achieve, and what it has to leave alone.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use tailgate_api::Name;

#[derive(Debug, Clone, Default)]
pub struct Goal {
    /// Besides ending breaches, it frees GPUs.
    pub packs: bool,
    /// It also spreads the pods that are stacked past `maxBusyPerGpu`.
    pub spreads: bool,
    /// A person will see to the pods, so any may move.
    pub is_by_hand: bool,
    /// A breach of a budget with the action `Annotate` is left alone.
    pub only_enforced: bool,
    /// Only this namespace's pods move, and only its breaches are ended.
    pub namespace: Option<Name>,
    /// A pod that was created later is not moved to free a GPU.
    pub created_before: Option<Timestamp>,
    /// The UIDs of pods that could not be evicted.
    pub protected: HashSet<Name>,
    /// The UIDs of the pods whose Jobs an eviction would fail.
    pub fragile: HashSet<Name>,
    /// The digests of the revisions of workloads for which a move has failed.
    pub failed: HashSet<u64>,
    /// By UID, the node that a pod's predecessor was moved from. It does not go back there.
    pub origins: HashMap<Name, Name>,
}
