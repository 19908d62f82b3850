//! Bounds how long a pod waits while a node stays empty.
//!
//! The clock stands still while a fault keeps anybody from placing pods, since a short run has many in a row.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tailgate_sandbox::GpuNode;

use super::history::Seen;

/// A reservation that another webhook has refused lasts 45 s.
const LONGEST_NEEDLESS_WAIT: Duration = Duration::from_secs(75);

#[derive(Debug)]
pub struct Waits {
    pub longest: Duration,
    /// For how long each node has been empty, and each pod that would fit on any has waited, by name.
    idle: HashMap<String, Duration>,
    counted_until: Instant,
}

impl Waits {
    pub fn new() -> Self {
        Self { longest: Duration::ZERO, idle: HashMap::new(), counted_until: Instant::now() }
    }

    /// Leaves out the time since the last check, and this much more.
    pub fn excuse(&mut self, recovery: Duration) {
        self.counted_until = self.counted_until.max(Instant::now() + recovery);
    }

    pub fn check(&mut self, nodes: &[GpuNode], pods: &[Seen]) -> Result<()> {
        let (passed, before) = (self.counted_until.elapsed(), std::mem::take(&mut self.idle));
        self.counted_until += passed;
        let mut count = |name: &String| {
            let idle = before.get(name).map_or(Duration::ZERO, |&idle| idle + passed);
            self.idle.insert(name.clone(), idle);
            idle
        };
        let is_empty = |node: &&GpuNode| pods.iter().all(|pod| pod.node.as_ref() != Some(&node.name));
        let empty = nodes.iter().filter(is_empty).map(|node| (count(&node.name), &node.name)).max();
        let waiting =
            pods.iter().filter(|pod| pod.node.is_none() && pod.tied_to.is_none() && pod.has_scheduler);
        let waiting = waiting.map(|pod| (count(&pod.name), &pod.name, &pod.waits_for)).max();
        let Some(((empty_for, node), (waited, pod, why))) = empty.zip(waiting) else { return Ok(()) };
        let needless = empty_for.min(waited);
        self.longest = self.longest.max(needless);
        ensure!(
            needless < LONGEST_NEEDLESS_WAIT,
            "{pod} has waited {needless:?} while {node} was empty: {why}"
        );
        Ok(())
    }
}
