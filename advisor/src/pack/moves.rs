//! The moves that end each breach, for a person who can recreate any pod and add GPUs.

use std::{fmt, iter::repeat_n, sync::Arc};

use serde::Serialize;
use tailgate_api::{Name, list, node::Node};
use tailgate_plan::{Goal, Move, rebalance};
use tailgate_verdict::{site::Site, world::NodeState};

use crate::Advisor;

/// The name of the nodes that the cluster does not have yet. No real node has it.
const NEW: &str = "";

#[derive(Debug, Default, Serialize)]
pub struct Relief {
    /// In order: each was judged with those before it done.
    pub moves: Vec<ManualMove>,
    pub stuck: Vec<Stuck>,
}

#[derive(Debug, Serialize)]
pub struct ManualMove {
    pub pod: String,
    pub from: Name,
    /// `None` when no node has room for it, so that it takes one more GPU.
    pub to: Option<Name>,
    /// The pods that are within their limits once it has left.
    pub relieves: Vec<String>,
}

/// A breach that no move ends.
#[derive(Debug, Serialize)]
pub struct Stuck {
    pub node: Name,
    pub reason: String,
}

impl ManualMove {
    pub const HEADER: [&str; 4] = ["MOVE", "FROM", "TO", "THEN WITHIN LIMITS"];

    pub fn cells(&self) -> Vec<String> {
        let to = self.to.as_deref().unwrap_or("a new GPU").into();
        vec![self.pod.clone(), self.from.to_string(), to, list(&self.relieves)]
    }
}

impl fmt::Display for Stuck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "No move helps on {}: {}", self.node, self.reason)
    }
}

impl Advisor {
    pub fn relief(&self) -> Relief {
        let goal = Goal { is_by_hand: true, ..self.goal() };
        let (within, mut world) = (self.moves(&goal), self.world.clone());
        // Where no move among the nodes ends a breach, a move to a new, empty node of the same kind may.
        let is_troubled =
            |node: &&Arc<NodeState>| within.unmended.iter().any(|left| left.node == *node.name());
        let new = within.nodes.iter().filter(is_troubled).flat_map(|node| {
            let site = Site::empty(Node { name: NEW.into(), ..Node::clone(&node.site.node) });
            repeat_n(Arc::new(NodeState::new(Arc::new(site))), node.site.residents.len())
        });
        world.nodes = within.nodes.iter().cloned().chain(new).collect();
        let beyond = rebalance(&self.judge(), &world, &goal);
        let listed = |step: Move| ManualMove {
            pod: step.pod.to_string(),
            from: step.from,
            to: Some(step.to).filter(|to| &**to != NEW),
            relieves: step.relieves.iter().map(ToString::to_string).collect(),
        };
        Relief {
            moves: within.moves.into_iter().chain(beyond.moves).map(listed).collect(),
            stuck: beyond.unmended.into_iter().map(Stuck::from).collect(),
        }
    }
}

impl From<tailgate_plan::Unmended> for Stuck {
    fn from(unmended: tailgate_plan::Unmended) -> Self {
        Self { node: unmended.node, reason: unmended.reason }
    }
}
