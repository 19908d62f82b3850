//! The server's image and the chart, under real kubelets.

mod agent;
mod choosing;
mod fleet;
mod lifecycle;
mod plugin_outage;
mod pod_limit;
mod profiling;
mod yielding;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailgate_sandbox::{Options, RealCluster, Tool, eventually};

use crate::{TAILGATE, review};

fn oldest() -> Options {
    Options { kubernetes: Tool::OldestKubernetes, helm: Tool::Helm3, ..Options::default() }
}

/// Installs the chart with a budget of 3 for agents, and waits until the API server reaches it through its Service.
async fn deploy(cluster: &RealCluster, values: Value) -> Result<()> {
    cluster.deploy(TAILGATE, values).await?;
    eventually("budgets can be made", || cluster.budget("agent", json!({"maxDF": 3}))).await?;
    eventually("the budget is in force", || async {
        let budget = cluster.budgets().get("agent").await?;
        ensure!(budget.data["status"]["conditions"].is_array(), "it has no status");
        review(cluster).await
    })
    .await
}

/// Waits until there is one marker, and its container runs.
async fn a_marker_runs(cluster: &RealCluster) -> Result<()> {
    eventually("a marker runs", || async {
        let markers = cluster.markers().await?;
        let phases: Vec<_> = markers.iter().map(|marker| marker.status.as_ref()?.phase.as_deref()).collect();
        ensure!(phases == [Some("Running")], "{phases:?}");
        Ok(())
    })
    .await
}
