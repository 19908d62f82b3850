//! Tells a pod that its profile is stale.

use tailgate_api::{node::Node, pod::Pod, units::GpuSetup};

use super::Words;

impl Words<'_> {
    /// A sentence about the first of these nodes on which the pod's profile is stale.
    pub fn stale<'n>(&self, mut nodes: impl Iterator<Item = &'n Node>) -> Option<String> {
        let stale = nodes.find_map(|node| self.judge.rules().staleness(self.pod, Some(node)))?;
        Some(format!("Its profile is stale: {stale}. Profile it again."))
    }

    /// Whether the pod's class has a profile for the setup, which does not count because the pod does not match it.
    pub(super) fn is_unmatched(&self, pod: &Pod, setup: &GpuSetup) -> bool {
        let rules = self.judge.rules();
        let class = rules.policy(&pod.template).declared.class.clone();
        class.is_some_and(|class| rules.catalog().workload(&class, setup).is_some())
    }
}
