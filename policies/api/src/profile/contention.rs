//! How much other MPS clients slow a class, and how much it slows them.
//!
//! Both are measured against *antagonists*: clients that use all the memory bandwidth or arithmetic that they can.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a class fares under MPS, whose clients still share memory bandwidth and arithmetic.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Contention {
    pub memory: Interference,
    /// Arithmetic draws power, and at its limit the GPU lowers the clock for every client.
    pub arithmetic: Interference,
}

/// What was measured beside antagonists of one kind.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interference {
    /// What its service time is multiplied by when every other replica is an antagonist.
    pub slowdown: f64,
    /// What it does to its neighbours when it runs back to back. An antagonist has 1.
    pub pressure: f64,
}

impl Contention {
    pub fn both(&self) -> [Interference; 2] {
        [self.memory, self.arithmetic]
    }
}
