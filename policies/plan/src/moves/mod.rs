//! Moves running pods: to end breaches, and then to free GPUs.
//!
//! [`rebalance`] finds the moves on paper. To carry one out, its new place is claimed in the ledger, and then its
//! pod is evicted. The controller (`mover`) or a command does that, with a [`MoveUnderWay`]. Either way the planner
//! keeps the claim, and steers the pod's replacement to it (`replacements`).

mod blame;
mod compact;
mod draft;
pub(crate) mod goal;
mod mend;
mod mover;
mod pins;
mod replacements;
mod settle;
mod spread;
pub(crate) mod step;
mod under_way;

use std::sync::Arc;

use tailgate_verdict::{
    judge::Judge,
    world::{NodeState, World},
};

use self::draft::Draft;

pub use goal::Goal;
pub use mend::Unmended;
pub(crate) use mover::Mover;
pub(crate) use replacements::{MoveClaims, Replacements};
pub use settle::settle;
pub use step::Move;
pub use under_way::{MoveEnd, MoveFailure, MoveNeed, MoveRate, MoveSigns, MoveUnderWay, Readiness};

pub struct Rebalanced {
    /// They are in order: each was judged with those before it done.
    pub moves: Vec<Move>,
    pub unmended: Vec<Unmended>,
    /// The nodes once the moves are done.
    pub nodes: Vec<Arc<NodeState>>,
    /// The GPUs before the moves and after them. Where the kubelet picks the GPU, a node in use counts with all of its own.
    pub gpus_in_use: (usize, usize),
    pub nodes_in_use: (usize, usize),
    /// The search has not run out of simulations. Otherwise another, after these moves, may find more.
    pub is_complete: bool,
}

/// `judge` has the world's rules.
pub fn rebalance(judge: &Judge, world: &World, goal: &Goal) -> Rebalanced {
    let mut draft = Draft::new(judge, world, goal);
    let before = draft.in_use();
    // Each phase may make the room that another has lacked.
    let unmended = loop {
        let unmended = draft.mend();
        if goal.spreads {
            draft.spread();
        }
        let found = draft.moves.len();
        if goal.packs {
            draft.compact();
        }
        let may_spread = goal.spreads && judge.rules().settings().max_busy_per_gpu > Some(0);
        if draft.moves.len() == found || !draft.is_complete() || (unmended.is_empty() && !may_spread) {
            break unmended;
        }
    };
    draft.finish(before, unmended)
}

impl Draft<'_> {
    /// `before` is what was [in use](Self::in_use) at the start.
    fn finish(self, before: (usize, usize), unmended: Vec<Unmended>) -> Rebalanced {
        let after = self.in_use();
        Rebalanced {
            unmended,
            nodes: self.views.iter().map(|view| view.state.clone()).collect(),
            gpus_in_use: (before.0, after.0),
            nodes_in_use: (before.1, after.1),
            is_complete: self.is_complete(),
            moves: self.moves,
        }
    }
}
