//! The node agent: what really happens on a node.

mod devices;
mod usage;

use std::path::PathBuf;

use anyhow::{Context, Result};
use kube::{Api, ResourceExt, api::ListParams};
use tailgate_api::report::{GpuReport, ReportSpec};
use tailgate_sandbox::{eventually, node_of};

use crate::harness::Cluster;

const AGENTS: &str = "tailgate-agent";

impl Cluster {
    /// With the token of the DaemonSet's pod on that node.
    async fn agent_kubeconfig(&self, node: &str) -> Result<PathBuf> {
        let pod = eventually("the DaemonSet has a pod on the node", || async {
            let pods = self.pods(AGENTS).list(&ListParams::default()).await?;
            pods.into_iter().find(|pod| node_of(pod) == Some(node)).context("it has none")
        })
        .await?;
        let bound = ["--bound-object-kind=Pod", "--bound-object-name", &pod.name_any()];
        let token = self.kubectl(&[&["create", "token", AGENTS, "-n", AGENTS][..], &bound].concat()).await?;
        let path = self.kubeconfig_of(AGENTS, AGENTS).await?;
        let mut config: serde_json::Value = serde_saphyr::from_str(&std::fs::read_to_string(&path)?)?;
        config["users"][0]["user"]["token"] = token.trim().into();
        std::fs::write(&path, config.to_string())?;
        Ok(path)
    }

    /// Waits until the node's report is as described.
    async fn report(&self, node: &str, what: &str, test: impl Fn(&ReportSpec) -> bool) -> Result<GpuReport> {
        eventually(&format!("the report {what}"), || async {
            let report = Api::<GpuReport>::all(self.client()).get(node).await?;
            anyhow::ensure!(test(&report.spec), "{:?}", report.spec);
            Ok(report)
        })
        .await
    }
}
