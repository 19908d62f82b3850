//! One move, and what must hold before it starts.

use std::sync::Arc;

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

#[derive(Debug, Clone, PartialEq)]
pub struct Move {
    pub pod: Arc<Pod>,
    pub from: Name,
    pub to: Name,
    /// Its new GPUs, where tailgate chooses them. Then `to` may be the same node as `from`.
    pub gpus: Option<Gpus>,
    /// Why it moves, as words that follow "Moved from A to B:".
    pub reason: String,
    /// The pods that are within their limits once it has left, and the moves before it are done.
    pub relieves: Vec<Arc<Pod>>,
}

impl Eq for Move {}

impl Move {
    /// The claim that keeps its new place, if `node` has room for it as things are.
    pub fn claim(&self, judge: &Judge, node: &NodeState, now: Timestamp) -> Option<Claim> {
        let unplaced = self.pod.replacement();
        let located = self.gpus.map(|gpus| judge.rules().placed(&unplaced, &node.site.node, gpus));
        let replacement = located.unwrap_or(unplaced);
        let (claim, verdict) =
            (Claim::for_replacement(&replacement, now), judge.assess(&node.site, &replacement));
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
