//! What the planner asks for, and what it is told in return.

use std::{collections::BTreeSet, sync::Arc};

use tailgate_api::{Name, ledger::Claim, pod::Pod};
use tailgate_verdict::{site::Site, words::Ruling};

use super::{Goal, Move};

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
    },
    /// Reads from the pod's controllers what [`Outcome::Rollout`] tells.
    ReadRollout {
        pod: Arc<Pod>,
        replaced: Vec<Arc<Pod>>,
    },
    /// Finds out, without evicting any, whether all the victims may be evicted.
    CheckEviction {
        pod: Arc<Pod>,
        victims: Vec<Arc<Pod>>,
    },
    Evict {
        pod: Arc<Pod>,
        victim: Arc<Pod>,
    },
    /// Runs [`rebalance`](super::rebalance) on the current world, which takes too long for a step.
    FindMoves {
        goal: Goal,
    },
    /// Evicts the move's pod, and tells it why.
    Move {
        step: Move,
    },
    AnnounceMove {
        pod: Arc<Pod>,
        event: MoveEvent,
        text: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MoveEvent {
    /// It would be made, were this not an audit.
    Proposed,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// Also when the object has gone meanwhile.
    Done,
    /// Nothing was written, because the object had changed. The next world shows how.
    Stale,
    /// With the cause.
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
pub(super) enum Verb {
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

/// What an action is about. No two actions with one target are under way at once.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub verb: Verb,
    /// The pod's. Empty for a node.
    pub namespace: Name,
    /// The node's name, or the pod's UID.
    pub object: Name,
}

impl Target {
    pub fn node(verb: Verb, node: &Name) -> Self {
        Self { verb, namespace: Name::default(), object: node.clone() }
    }

    pub fn pod(verb: Verb, pod: &Pod) -> Self {
        Self { verb, namespace: pod.template.namespace.clone(), object: pod.uid.clone() }
    }
}

impl Action {
    /// The waiting pod that it is for.
    pub(super) fn pod(&self) -> Option<&Pod> {
        match self {
            Self::Claim { .. }
            | Self::Mark { .. }
            | Self::FindMoves { .. }
            | Self::Move { .. }
            | Self::AnnounceMove { .. } => None,
            Self::Nominate { pod, .. }
            | Self::Withdraw { pod, .. }
            | Self::Avoid { pod, .. }
            | Self::Ungate { pod }
            | Self::Note { pod, .. }
            | Self::Announce { pod, .. }
            | Self::ReadRollout { pod, .. }
            | Self::CheckEviction { pod, .. }
            | Self::Evict { pod, .. } => Some(pod),
        }
    }

    pub(super) fn target(&self) -> Target {
        match self {
            Self::Claim { site, .. } => Target::node(Verb::Claim, &site.node.name),
            Self::Mark { node, .. } => Target::node(Verb::Mark, node),
            Self::Nominate { pod, .. } | Self::Withdraw { pod, .. } => Target::pod(Verb::Nominate, pod),
            Self::Avoid { pod, .. } => Target::pod(Verb::Avoid, pod),
            Self::Ungate { pod } => Target::pod(Verb::Ungate, pod),
            Self::Note { pod, .. } => Target::pod(Verb::Note, pod),
            Self::Announce { pod, .. } | Self::AnnounceMove { pod, .. } => Target::pod(Verb::Announce, pod),
            Self::FindMoves { .. } => Target::node(Verb::Read, &Name::default()),
            Self::Move { step } => Target::pod(Verb::Evict, &step.pod),
            Self::ReadRollout { pod, .. } | Self::CheckEviction { pod, .. } => Target::pod(Verb::Read, pod),
            Self::Evict { victim, .. } => Target::pod(Verb::Evict, victim),
        }
    }
}
