//! The agent's DaemonSet, between a real kubelet and a stand-in for NVML.

use anyhow::{Context, Result, ensure};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tailgate_api::report::GpuReport;
use tailgate_cluster::Cluster;
use tailgate_sandbox::{
    DevicePlugin, GpuNode, Options, RealCluster, RealNode, TestPod, eventually, gpu_uuid, output,
};

use super::{deploy, oldest};
use crate::{TAILGATE, shows};

const AGENT: [&str; 3] = ["--namespace", "tailgate-agent", "daemonset/tailgate-agent"];
const BUDGET_REASON: &str = "get degradationbudget agent -o jsonpath={.status.conditions[0].reason}";

#[tokio::test]
async fn on_the_newest_kubernetes_with_nvml_from_the_runtime() -> Result<()> {
    a_fresh_report_opens_a_node_that_the_worst_case_closes(Options::default(), json!({"enabled": true})).await
}

#[tokio::test]
async fn on_the_oldest_kubernetes_with_nvml_from_the_driver_root() -> Result<()> {
    let agent = json!({"enabled": true, "driverRoot": RealNode::DRIVER_ROOT});
    a_fresh_report_opens_a_node_that_the_worst_case_closes(oldest(), agent).await
}

async fn a_fresh_report_opens_a_node_that_the_worst_case_closes(
    options: Options,
    agent: Value,
) -> Result<()> {
    let Some(cluster) = RealCluster::start(options).await? else { return Ok(()) };
    let node = cluster.start_node(&GpuNode { gpus: 2, ..GpuNode::new("gpu-1") }).await?;
    deploy(&cluster, json!({"replicas": 1})).await?;

    // Two budgeted pods come while only the first GPU is healthy.
    node.plugin().set_healthy(1, false);
    node.until_it_offers(DevicePlugin::RESOURCE, 8, 4).await?;
    let first = cluster.run(&TestPod::agent("agent-1")).await?;
    let second = cluster.run(&TestPod::agent("agent-2")).await?;
    node.plugin().set_healthy(1, true);
    node.until_it_offers(DevicePlugin::RESOURCE, 8, 8).await?;
    cluster.create(&TestPod::batch("batch-1")).await?;
    cluster.marked("batch-1", "held").await?;

    // The report shows that the plugin can only give a newcomer the other GPU.
    cluster.deploy(TAILGATE, json!({"replicas": 1, "agent": agent})).await?;
    hurry_the_agent(&cluster).await?;
    let batch = cluster.running("batch-1").await?;
    node.use_gpus(&batch, "main", 61_440, 90)?;
    let report = eventually("the report has what the newcomer takes", || async {
        let report = Api::<GpuReport>::all(cluster.client()).get("gpu-1").await?.spec;
        let is_whole = report.pods.values().filter(|pod| !pod.devices.is_empty()).count() == 3;
        ensure!(is_whole && report.pods.values().any(|pod| !pod.usage.is_empty()), "{report:?}");
        Ok(report)
    })
    .await?;
    assert_eq!(report.problems, [""; 0]);
    for (pod, gpu, memory) in [(&first, 0, None), (&second, 0, None), (&batch, 1, Some(61_440))] {
        let (facts, gpu) = (&report.pods[&*pod.uid().context("it has no UID")?], gpu_uuid(gpu));
        assert_eq!(node.gpus_of(pod, "main")?, [gpu.as_str()]);
        assert_eq!(facts.devices["main"], [gpu.as_str().into()]);
        let usage = facts.usage.first().map(|usage| (&*usage.gpu, usage.memory.mib()));
        assert_eq!(usage, memory.map(|mib| (gpu.as_str(), mib)));
    }
    shows(&cluster, "get events --field-selector=reason=ExceedsDeclaration", "batch-1").await?;
    eventually("`top` shows the GPU", || async {
        let top = output(cluster.command(TAILGATE).arg("top"), "").await?;
        ensure!(
            top.lines().any(|line| line.contains("gpu-1 GPU-0") && line.contains("default/agent-1")),
            "{top}"
        );
        Ok(())
    })
    .await?;
    shows(&cluster, BUDGET_REASON, "WithinBudget").await?;

    // Once the agent is gone, its report goes stale, and a newcomer meets the worst case again.
    cluster.kubectl(&[&["delete", "--cascade=foreground"][..], &AGENT].concat()).await?;
    eventually("commands see no GPUs either", || async {
        let world = Cluster::live(&cluster.client()).await?.world();
        let facts = world.site("gpu-1").and_then(|site| site.facts.clone()).context("it has no report")?;
        ensure!(facts.pods.values().all(|pod| pod.devices.is_empty()), "{facts:?}");
        Ok(())
    })
    .await?;
    eventually("nor does the server", || async {
        let dry_run = ["create", "--dry-run=server", "-o=json", "-f=-"];
        let pod = cluster.kubectl_with_input(&dry_run, &TestPod::batch("batch-2").0.to_string()).await?;
        ensure!(pod.contains("default/agent-1"), "{pod}");
        Ok(())
    })
    .await?;
    cluster.create(&TestPod::batch("batch-2")).await?;
    cluster.marked("batch-2", "held").await?;
    // Nothing has changed for the pods that were admitted.
    shows(&cluster, BUDGET_REASON, "WithinBudget").await.map(drop)
}

/// At the usual interval, a report goes stale after 100 s.
async fn hurry_the_agent(cluster: &RealCluster) -> Result<()> {
    let arguments = "/spec/template/spec/containers/0/args/-";
    let patch = json!([{"op": "add", "path": arguments, "value": "--interval=300ms"}]).to_string();
    cluster.kubectl(&[&["patch", "--type=json", "--patch", &patch][..], &AGENT].concat()).await?;
    shows(cluster, "get gpureport gpu-1 -o jsonpath={.spec.validFor}", "6s").await
}
