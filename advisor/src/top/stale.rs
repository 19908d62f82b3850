//! The workloads whose image, command or driver differs from what their profile was measured with.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;
use tailgate_verdict::stale::Staleness;

use crate::{Advisor, counted, shape};

#[derive(Debug, Serialize)]
pub struct StaleWorkload {
    pub workload: String,
    pub pods: usize,
    #[serde(flatten)]
    pub staleness: Staleness,
    pub command: String,
}

impl Advisor {
    /// By name.
    pub fn stale(&self) -> Vec<StaleWorkload> {
        let rules = &self.world.rules;
        let pods = self.shown_pods().filter(|pod| !pod.terminating);
        let stale = pods.filter_map(|pod| {
            let node = self.site_of(pod).map(|site| &*site.node);
            Some(((shape::workload(pod), rules.staleness(pod, node)?), pod))
        });
        let found = stale.into_group_map().into_iter().map(|((workload, staleness), pods)| StaleWorkload {
            workload,
            pods: pods.len(),
            command: shape::profile_command(rules, pods[0], staleness.setup.sharing),
            staleness,
        });
        found.sorted_by_cached_key(ToString::to_string).collect()
    }
}

impl fmt::Display for StaleWorkload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}.", self.workload, counted(self.pods, "pod"), self.staleness)
    }
}
