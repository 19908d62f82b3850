//! What the planner asks for, and what it is told in return.

use std::{collections::BTreeSet, sync::Arc};

use tailgate_api::{Name, backoff::Call, ledger::Claim, pod::Pod};
use tailgate_verdict::{site::Site, words::Ruling};

use crate::{
    moves::{goal::Goal, step::Move},
    note::Cause,
};

/// One call to the API server, or a few that belong together. Each can safely be made twice.
#[derive(Debug, Clone)]
pub enum Action {
    /// Replaces the claims in a node's ledger, unless the node has changed since it was this site.
    Claim {
        site: Arc<Site>,
        claims: Vec<Claim>,
    },
    Nominate {
        pod: Arc<Pod>,
        node: Name,
    },
    /// Clears the pod's nomination of this node, unless it is the scheduler's own.
    Withdraw {
        pod: Arc<Pod>,
        node: Name,
    },
    /// Tells the pod's scheduler to avoid these GPUs, in place of those that it was told before.
    Avoid {
        pod: Arc<Pod>,
        gpus: Vec<Name>,
    },
    /// Makes the node's marker close it to these keys. With none, removes the marker.
    Mark {
        node: Name,
        keys: BTreeSet<Name>,
    },
    Ungate {
        pod: Arc<Pod>,
    },
    /// Writes the verdict and the explanation on the pod.
    Note {
        pod: Arc<Pod>,
        ruling: Ruling,
        explanation: Name,
    },
    /// Sends the event `Held`.
    Announce {
        pod: Arc<Pod>,
        explanation: Name,
        cause: Cause,
    },
    /// Reads from the pod's controllers what [`Outcome::Rollout`] tells.
    ReadRollout {
        pod: Arc<Pod>,
        replaced: Vec<Arc<Pod>>,
        /// How many places the pod's workload holds now.
        places: u64,
    },
    /// Makes the call, and after an eviction tells the pod why.
    Eviction {
        call: EvictionCall,
        purpose: Purpose,
    },
    /// Runs [`rebalance`](super::rebalance) on the current world, which takes too long for a step.
    FindMoves {
        goal: Goal,
    },

    AnnounceMove {
        pod: Arc<Pod>,
        event: MoveEvent,
        text: String,
    },
}

/// A call to the Eviction API.
#[derive(Debug, Clone)]
pub enum EvictionCall {
    /// Finds out, without evicting any, whether all these pods may be evicted.
    DryRun(Vec<Arc<Pod>>),
    Evict(Arc<Pod>),
}

/// Why pods are evicted.
#[derive(Debug, Clone)]
pub enum Purpose {
    /// To make room for this waiting pod, which has a higher priority.
    Preemption(Arc<Pod>),
    /// To give this waiting server a place that a pod which yields has borrowed.
    Reclaim(Arc<Pod>),
    Move(Arc<Move>),
}

impl Purpose {
    /// The pod that gets a new place.
    pub fn pod(&self) -> &Arc<Pod> {
        match self {
            Self::Preemption(pod) | Self::Reclaim(pod) => pod,
            Self::Move(step) => &step.pod,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MoveEvent {
    /// The move is not made, because this is an audit.
    Proposed,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// It was carried out, or its object has gone meanwhile.
    Done,
    /// Nothing was written, because the object had changed. The next world shows how.
    Stale,
    /// The call failed, for this cause.
    Failed(String),
    /// A disruption budget, or another webhook, protects the pod with this UID.
    Protected(Name),
    Rollout {
        /// The pod's revision is newer than those of the pods that it would replace.
        is_newer: bool,
        /// The pods that must be running before its controller ends an old one.
        least_available: u64,
    },
    Moves(Vec<Move>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Claim,
    Nominate,
    Avoid,
    Mark,
    Ungate,
    Note,
    Announce,
    Read,
    Evict,
}

/// No two actions with one key are under way at once. Its object is a node's name or a pod's UID.
pub(crate) type CallKey = Call<Verb>;

impl Verb {
    pub fn on_node(self, node: &Name) -> CallKey {
        Call { verb: self, namespace: Name::default(), object: node.clone() }
    }

    pub fn on_pod(self, pod: &Pod) -> CallKey {
        Call { verb: self, namespace: pod.template.namespace.clone(), object: pod.uid.clone() }
    }
}

impl Action {
    /// The pod that it helps to a place.
    pub(crate) fn pod(&self) -> Option<&Pod> {
        match self {
            Self::Claim { .. } | Self::Mark { .. } | Self::FindMoves { .. } | Self::AnnounceMove { .. } => {
                None
            }
            Self::Nominate { pod, .. }
            | Self::Withdraw { pod, .. }
            | Self::Avoid { pod, .. }
            | Self::Ungate { pod }
            | Self::Note { pod, .. }
            | Self::Announce { pod, .. }
            | Self::ReadRollout { pod, .. } => Some(pod),
            Self::Eviction { purpose, .. } => Some(purpose.pod()),
        }
    }

    pub(crate) fn key(&self) -> CallKey {
        match self {
            Self::Claim { site, .. } => Verb::Claim.on_node(&site.node.name),
            Self::Mark { node, .. } => Verb::Mark.on_node(node),
            Self::Nominate { pod, .. } | Self::Withdraw { pod, .. } => Verb::Nominate.on_pod(pod),
            Self::Avoid { pod, .. } => Verb::Avoid.on_pod(pod),
            Self::Ungate { pod } => Verb::Ungate.on_pod(pod),
            Self::Note { pod, .. } => Verb::Note.on_pod(pod),
            Self::Announce { pod, .. } | Self::AnnounceMove { pod, .. } => Verb::Announce.on_pod(pod),
            Self::FindMoves { .. } => Verb::Read.on_node(&Name::default()),
            Self::ReadRollout { pod, .. } => Verb::Read.on_pod(pod),
            Self::Eviction { call: EvictionCall::DryRun(_), purpose } => Verb::Read.on_pod(purpose.pod()),
            Self::Eviction { call: EvictionCall::Evict(victim), .. } => Verb::Evict.on_pod(victim),
        }
    }
}
