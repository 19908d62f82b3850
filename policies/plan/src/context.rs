//! What every phase of a step may read, and none may change.

use std::time::Duration;

use jiff::Timestamp;
use tailgate_verdict::{rules::Rules, world::World};

use crate::{
    action::CallKey,
    nodes::Nodes,
    pods::{ByPod, PodView},
    throttle::Throttle,
    timings::since,
};

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub now: Timestamp,
    pub world: &'a World,
    pub nodes: &'a Nodes,
    /// The waiting pods that tailgate steers, in the order of their turn.
    pub pods: &'a ByPod<PodView<'a>>,
    pub throttle: &'a Throttle,
}

impl<'a> Context<'a> {
    pub fn rules(&self) -> &'a Rules {
        &self.world.rules
    }

    pub fn since(&self, earlier: Timestamp) -> Duration {
        since(earlier, self.now)
    }

    /// Calls of this kind keep failing, so no pod should wait for one.
    pub fn is_failing(&self, call: &CallKey) -> bool {
        self.throttle.is_failing(call, self.now)
    }
}
