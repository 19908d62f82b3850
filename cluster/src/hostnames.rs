//! Markers close a node through its hostname label, so each node needs a value of its own.

use itertools::Itertools;
use tailgate_api::list;

use crate::Cluster;

const HOSTNAME: &str = "kubernetes.io/hostname";

impl Cluster {
    /// The GPU nodes that lack the label or share its value, in words. `check` and `doctor` warn of them.
    pub fn hostname_faults(&self) -> Vec<String> {
        let by_value = self.nodes().map(|node| (node.labels.get(HOSTNAME), &node.name)).into_group_map();
        // People who write nodes by hand leave it off all of them.
        let is_in_use = by_value.keys().any(Option::is_some);
        let fault = |(value, nodes): (Option<&str>, Vec<_>)| match value {
            None if is_in_use => Some(format!(
                "{}: the label {HOSTNAME} is missing, so no marker can close the node",
                list(&nodes)
            )),
            Some(value) if nodes.len() > 1 => Some(format!(
                "{}: they share the label {HOSTNAME}={value}, so a marker on one closes them all",
                list(&nodes)
            )),
            _ => None,
        };
        by_value.into_iter().sorted().filter_map(fault).collect()
    }
}
