//! The example fleet on one node, where the server chooses each pod's GPU and the agent hands it out.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tailgate_api::keys;
use tailgate_sandbox::{
    DevicePlugin, GpuNode, Options, RealCluster, TestPod, assert_says, eventually, gpu_uuid, output,
    repository,
};

use super::deploy;
use crate::{TAILGATE, shows};

#[tokio::test]
async fn the_example_fleet_runs_on_one_node_within_its_budgets() -> Result<()> {
    let Some(cluster) = RealCluster::start(Options::default()).await? else { return Ok(()) };
    let node = cluster.start_node(&GpuNode { gpus: 8, replicas: 10, ..GpuNode::new("gpu-1") }).await?;
    deploy(&cluster, json!({ "replicas": 1, "agent": { "chooseGpu": true } })).await?;
    shows(&cluster, "get gpureports", "Unavailable").await?;
    node.plugin().start_with_kubelet_socket(DevicePlugin::AGENTS_SOCKET)?;
    shows(&cluster, "get gpureports", "Working").await?;
    node.until_it_offers(DevicePlugin::RESOURCE, 80, 80).await?;

    // What a pod brings is replaced, and it cannot be edited before the kubelet has read it.
    let forged = cluster.run(&TestPod::gpu("forged").annotate(keys::CHOSEN_GPUS, "5")).await?;
    assert_eq!(node.gpus_of(&forged, "main")?, [gpu_uuid(0)]);
    cluster.create(&TestPod::gpu("waiting").only_on("nowhere")).await?;
    let edit = cluster.kubectl(&["annotate", "pod", "waiting", "tailgate.dev/gpu=5"]).await;
    assert_says(edit.unwrap_err().to_string(), &["only tailgate sets"]);
    cluster.kubectl(&["delete", "pods", "--all", "--grace-period=1"]).await?;

    let read = |name: &str| std::fs::read_to_string(repository().join("examples/fleet").join(name));
    let (budgets, workloads) =
        (read("budgets.yaml")?, [read("agents.yaml")?, read("batch.yaml")?].join("\n---\n"));
    let mut workloads: Vec<Value> = serde_saphyr::from_multiple(&workloads)?;
    for workload in &mut workloads {
        let container = &mut workload["spec"]["template"]["spec"]["containers"][0];
        (container["image"], container["imagePullPolicy"]) = ("none".into(), "IfNotPresent".into());
    }
    for namespace in ["agents", "batch"] {
        cluster.add_namespace(namespace).await?;
    }
    cluster.apply(&format!("{budgets}\n---\n{}", workloads.iter().join("\n---\n"))).await?;
    let pods = eventually("all 40 pods run", || async {
        let pods = Api::<Pod>::all(cluster.client())
            .list(&ListParams::default().labels("tailgate.dev/class"))
            .await?
            .items;
        let phases = pods.iter().filter_map(|pod| pod.status.as_ref()?.phase.clone()).counts();
        ensure!(phases.get("Running") == Some(&40), "{phases:?}");
        Ok(pods)
    })
    .await?;

    // Judged apart from the server: each real GPU becomes a node of its own.
    let one_gpu = |index| GpuNode { replicas: 10, ..GpuNode::new(gpu_uuid(index)) }.manifest();
    let mut objects = (0..8).map(one_gpu).collect_vec();
    for pod in &pods {
        let (got, chosen) = (node.gpus_of(pod, "main")?, pod.annotations().get(keys::CHOSEN_GPUS));
        assert_eq!(got, [gpu_uuid(chosen.context("no GPU was chosen")?.parse()?)], "{}", pod.name_any());
        let mut pod = serde_json::to_value(pod)?;
        pod["spec"]["nodeName"] = got[0].clone().into();
        objects.push(pod);
    }
    let input = format!("{budgets}\n---\n{}", objects.iter().join("\n---\n"));
    assert_says(
        output(cluster.command(TAILGATE).args(["check", "-f", "-"]), &input).await?,
        &["none over budget"],
    );
    Ok(())
}
