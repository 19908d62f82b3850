//! `tailgate agent` under the chart's RBAC, with neither a kubelet nor NVML. `operations` has it on real nodes.

use std::process::Command;

use anyhow::{Context, Result};
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tailgate_api::report::GpuReport;
use tailgate_sandbox::{GpuNode, Signal, TestPod, assert_says, client_for};

use super::AGENTS;
use crate::harness::{BINARY, Cluster};

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_that_sees_nothing_opens_no_node_and_writes_only_its_own_report() -> Result<()> {
    let mut cluster = Cluster::without_tailgate(0).await?;
    cluster.add_node(&GpuNode { gpus: 2, ..GpuNode::new("gpu-1") }).await?;
    cluster.add_node(&GpuNode { gpus: 0, ..GpuNode::new("cpu-1") }).await?;
    cluster.install_and_serve(json!({"agent": {"enabled": true}})).await?;
    cluster.set_budget("agent", json!({"maxDF": 3})).await?;
    cluster.place(&TestPod::agent("agent-1")).await?;
    cluster.place(&TestPod::agent("agent-2")).await?;
    cluster.create(&TestPod::batch("batch-1")).await?;
    cluster.held("batch-1").await?;

    // With no kubelet to ask, the agent says so, and nothing changes.
    let (socket, kubeconfig) =
        (cluster.supervisor().folder().join("kubelet.sock"), cluster.agent_kubeconfig("gpu-1").await?);
    let mut command = Command::new(BINARY);
    command.args(["agent", "--node=gpu-1", "--interval=250ms", "--socket"]).arg(&socket);
    let agent = cluster.supervisor().spawn("agent", command.arg("--kubeconfig").arg(&kubeconfig))?;
    let report = cluster.report("gpu-1", "names a problem", |report| !report.problems.is_empty()).await?;
    assert_says(&report.spec.problems[0], &["the kubelet does not list devices", "No such file"]);
    assert_eq!(report.metadata.owner_references.context("it has no owner")?[0].kind, "Node");
    cluster.held("batch-1").await?;

    // The agent may write no other node's report, and reads none.
    let mut other = GpuReport::new("cpu-1", report.spec);
    let apply = PatchParams::apply("test");
    let reports = Api::<GpuReport>::all(client_for(&kubeconfig).await?);
    let refusal =
        reports.patch("cpu-1", &apply, &Patch::Apply(&other)).await.err().context("it was written")?;
    assert_says(refusal.to_string(), &["an agent writes only the report of the node that it runs on"]);
    assert_says(reports.get("gpu-1").await.err().context("it was read")?.to_string(), &["forbidden"]);
    other.metadata.name = Some("gpu-1".into());
    let of_no_node = Api::<GpuReport>::all(client_for(&cluster.kubeconfig_of(AGENTS, AGENTS).await?).await?);
    let refusal = of_no_node.patch("gpu-1", &apply.force(), &Patch::Apply(&other)).await.err();
    assert_says(refusal.context("it was written")?.to_string(), &["an agent writes only the report"]);
    assert_eq!(
        cluster.pods(AGENTS).list(&Default::default()).await?.items.len(),
        1,
        "only GPU nodes have one"
    );

    agent.signal(Signal::SIGTERM)?;
    assert!(agent.ended().await?.success());
    Ok(())
}
