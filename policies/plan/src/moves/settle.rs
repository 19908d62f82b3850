//! Makes advice final. One search moves no pod twice, so a second search, after its moves, often finds more.
//!
//! This searches until nothing more is found, and then takes each pod straight to where it ended. A pod's new place has
//! to be free before it leaves its old one, so such a plan does not always exist.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{Name, pod::Pod};
use tailgate_verdict::{
    judge::Judge,
    world::{NodeState, World},
};

use super::{
    Goal, Move, Rebalanced,
    draft::{Draft, Reach},
    rebalance,
};

const MOST_SEARCHES: usize = 6;

/// As [`rebalance`], for moves that are all wanted at once. If it is complete, no search after them finds more.
pub fn settle(judge: &Judge, world: &World, goal: &Goal) -> Rebalanced {
    let mut best = rebalance(judge, world, goal);
    let (mut nodes, mut moves, mut is_best) = (best.nodes.clone(), best.moves.clone(), true);
    for _ in 1..MOST_SEARCHES {
        if !best.is_complete || moves.is_empty() {
            return best;
        }
        let further = rebalance(judge, &once_moved(world, nodes, &moves), goal);
        if further.moves.is_empty() {
            return Rebalanced { is_complete: is_best && further.is_complete, ..best };
        }
        moves = joined(moves, further.moves);
        let direct = replay(judge, world, goal, &moves).filter(|direct| {
            direct.gpus_in_use.1 < best.gpus_in_use.1 && direct.unmended.len() <= best.unmended.len()
        });
        (nodes, is_best) = (further.nodes, direct.is_some());
        if let Some(direct) = direct {
            (nodes, moves) = (direct.nodes.clone(), direct.moves.clone());
            best = direct;
        }
    }
    Rebalanced { is_complete: false, ..best }
}

/// The world with these nodes, on which each moved pod runs under its old UID.
fn once_moved(world: &World, mut nodes: Vec<Arc<NodeState>>, moves: &[Move]) -> World {
    let replaced: HashMap<Name, &Arc<Pod>> =
        moves.iter().map(|step| (step.pod.replacement().uid, &step.pod)).collect();
    for node in &mut nodes {
        for pod in &mut Arc::make_mut(&mut Arc::make_mut(node).site).residents {
            if let Some(old) = replaced.get(&pod.uid) {
                *pod = Arc::new(Pod {
                    node: pod.node.clone(),
                    template: pod.template.clone(),
                    ..Pod::clone(old)
                });
            }
        }
    }
    World { nodes, ..world.clone() }
}

/// One move for each pod, from its first place to its last.
fn joined(mut moves: Vec<Move>, further: Vec<Move>) -> Vec<Move> {
    for step in further {
        match moves.iter_mut().find(|earlier| earlier.pod.uid == step.pod.uid) {
            Some(earlier) => (earlier.to, earlier.gpus) = (step.to, step.gpus),
            None => moves.push(step),
        }
    }
    let gpus = |step: &Move| step.pod.template.gpus().filter(|_| step.gpus.is_some());
    moves.retain(|step| step.from != step.to || gpus(step) != step.gpus);
    moves
}

/// Makes each move as soon as its pod fits. `None` if some wait for each other.
fn replay(judge: &Judge, world: &World, goal: &Goal, moves: &[Move]) -> Option<Rebalanced> {
    let mut draft = Draft::new(judge, world, goal);
    let before = draft.in_use();
    let nodes: HashMap<_, _> =
        draft.views.iter_enumerated().map(|(node, view)| (view.name().clone(), node)).collect();
    let mut left = moves.iter().collect_vec();
    while !left.is_empty() {
        let made = left.extract_if(.., |step| {
            draft.allowance.renew();
            draft.attempt(|draft| {
                let penalties =
                    draft.relocate(nodes[&step.from], &step.pod, Reach::Anywhere, &[nodes[&step.to]]);
                let Some(made) = draft.moves.last_mut().filter(|_| penalties.is_some()) else { return false };
                *made = Move { gpus: made.gpus, ..Move::clone(step) };
                true
            })
        });
        made.last()?;
    }
    let unmended = draft.mend();
    Some(draft.finish(before, unmended))
}
