//! Moves running pods: to end breaches, and then to free GPUs.
//!
//! [`rebalance`] finds the moves on paper. To carry one out, its new place is claimed in the ledger, and then its
//! pod is evicted. The controller (`mover`) or a command does that, with a [`MoveUnderWay`]. Either way the planner
//! keeps the claim, and steers the pod's replacement to it (`replacements`).

mod blame;
mod compact;
mod draft;
mod mend;
mod mover;
mod pins;
mod replacements;
mod under_way;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::Claim,
    pod::{Gpus, Pod},
};
use tailgate_verdict::{
    judge::Judge,
    world::{NodeState, World},
};

use self::draft::Draft;

pub(crate) use mover::Mover;
pub(crate) use replacements::{MoveClaims, Replacements};
pub use under_way::{MoveEnd, MoveFailure, MoveNeed, MoveRate, MoveSigns, MoveUnderWay, Readiness};

/// What moves are wanted.
#[derive(Debug, Clone, Default)]
pub struct Goal {
    /// Also those that free GPUs.
    pub packs: bool,
    /// A person will see to the pods, so any may move.
    pub is_by_hand: bool,
    /// A breach of a budget with the action `Annotate` is left alone.
    pub only_enforced: bool,
    /// Only this namespace's pods move, and only its breaches are ended.
    pub namespace: Option<Name>,
    /// A pod that was created later is not moved to free a GPU.
    pub created_before: Option<Timestamp>,
    /// The UIDs of pods that could not be evicted.
    pub(super) protected: HashSet<Name>,
    /// By UID, the node that a pod's predecessor was moved from. It does not go back there.
    pub(super) origins: HashMap<Name, Name>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Move {
    pub pod: Arc<Pod>,
    pub from: Name,
    pub to: Name,
    /// Where tailgate chooses them. Then `to` may be the same node as `from`.
    pub gpus: Option<Gpus>,
    /// In words.
    pub reason: String,
    /// The pods that are within their limits once it has left, and the moves before it are done.
    pub relieves: Vec<Arc<Pod>>,
}

impl Eq for Move {}

/// A breach that no move ends.
#[derive(Debug, Clone)]
pub struct Unmended {
    pub node: Name,
    /// The breach, and what keeps its pods where they are, in words.
    pub reason: String,
}

pub struct Rebalanced {
    /// In order: each was judged with those before it done.
    pub moves: Vec<Move>,
    pub unmended: Vec<Unmended>,
    /// The nodes once the moves are done.
    pub nodes: Vec<Arc<NodeState>>,
    /// Before the moves and after them. Where the kubelet picks the GPU, a node in use counts with all of its own.
    pub gpus_in_use: (usize, usize),
    pub nodes_in_use: (usize, usize),
    /// The search has not run out of simulations. Otherwise another, after these moves, may find more.
    pub is_complete: bool,
}

/// `judge` has the world's rules.
pub fn rebalance(judge: &Judge, world: &World, goal: &Goal) -> Rebalanced {
    let mut draft = Draft::new(judge, world, goal);
    let before = draft.in_use();
    let unmended = draft.mend();
    if goal.packs {
        draft.compact();
    }
    let after = draft.in_use();
    Rebalanced {
        unmended,
        nodes: draft.views.iter().map(|view| view.state.clone()).collect(),
        gpus_in_use: (before.0, after.0),
        nodes_in_use: (before.1, after.1),
        is_complete: draft.is_complete(),
        moves: draft.moves,
    }
}

impl Move {
    /// The claim that keeps its new place, if `node` has room for it as things are.
    pub fn claim(&self, judge: &Judge, node: &NodeState, now: Timestamp) -> Option<Claim> {
        let claim = Claim::for_replacement(&self.pod, self.gpus, now);
        let replacement = Pod { constraints: self.pod.constraints.clone(), ..claim.pod.pod() };
        let located = self.gpus.map(|gpus| replacement.on(&node.site.node, gpus));
        let verdict = judge.assess(&node.site, located.as_ref().unwrap_or(&replacement));
        let has_resources = node.free(|_| false).lacks(&self.pod.template.scheduling().requests).is_none();
        (verdict.is_open() && verdict.breaches.is_empty() && has_resources).then_some(claim)
    }

    /// Its pod runs where it was found, and no other pod of its workload is starting, ending or being moved.
    pub fn may_start(&self, world: &World) -> bool {
        let is_sibling = |other: &Pod| other.template.is_sibling(&self.pod.template);
        let is_busy = |node: &Arc<NodeState>| {
            let is_unsettled = |other: &Pod| {
                other.terminating || (other.uid != self.pod.uid && node.unready.contains(&other.uid))
            };
            node.site.residents.iter().any(|other| is_unsettled(other) && is_sibling(other))
                || node.site.claims.iter().any(|claim| is_sibling(&claim.pod.pod()))
        };
        world.node(&self.from).is_some_and(|node| node.site.resident(&self.pod.uid).is_some())
            && !world.waiting.iter().any(|waiting| is_sibling(&waiting.pod))
            && !world.nodes.iter().any(is_busy)
    }

    /// The message of the event on its pod.
    pub fn announcement(&self) -> String {
        format!("Moved from {} to {}: {}", self.from, self.to, self.reason)
    }
}
