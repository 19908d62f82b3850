//! The stock scheduler takes pods to the nodes that tailgate nominates.

use anyhow::{Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, client_for, eventually, node_of, repository};

use crate::harness::{BINARY, Cluster};

/// Applies examples/fleet to such nodes alone. Returns how many are in use once all its pods are bound.
async fn nodes_in_use(cluster: &Cluster, nodes: usize, gpus: u32) -> Result<usize> {
    let fleet = repository().join("examples/fleet").display().to_string();
    for number in 0..nodes {
        cluster
            .add_node(&GpuNode { gpus, replicas: 10, ..GpuNode::new(format!("gpu-{nodes}-{number:02}")) })
            .await?;
    }
    cluster.kubectl(&["apply", "-f", &fleet]).await?;
    let (pods, of_fleet) =
        (Api::<Pod>::all(cluster.client()), ListParams::default().labels("tailgate.dev/class"));
    let used = eventually("the fleet has settled", || async {
        let pods = pods.list(&of_fleet).await?.items;
        let bound = pods.iter().filter_map(node_of).count();
        ensure!(bound == 40, "{bound} are bound");
        Ok(pods.iter().filter_map(node_of).unique().count())
    })
    .await?;
    let top: Value = serde_json::from_str(&cluster.tailgate(&["top", "-o=json"]).await?)?;
    assert_eq!(top["totals"]["overBudget"], 0);

    // The budgets stay. The first time, they come just after the workloads.
    cluster.kubectl(&["delete", "deployments,replicasets,jobs", "--all", "-A", "--wait=false"]).await?;
    eventually("the fleet is gone", || async {
        cluster
            .kubectl(&["delete", "pods", "-A", "-l=tailgate.dev/class", "--force", "--wait=false"])
            .await?;
        ensure!(pods.list(&of_fleet).await?.items.is_empty());
        Ok(())
    })
    .await?;
    cluster.kubectl(&["delete", "nodes", "--all", "--wait=false"]).await?;
    Ok(used)
}

#[tokio::test]
async fn the_example_fleet_runs_whole_on_few_gpus() -> Result<()> {
    let cluster = Cluster::start(0, json!({"maxBusyPerGpu": 0})).await?;
    for namespace in ["agents", "batch"] {
        cluster.add_namespace(namespace).await?;
    }
    assert!(nodes_in_use(&cluster, 20, 1).await? <= 8);
    nodes_in_use(&cluster, 2, 8).await.map(drop)
}

async fn nominated(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    Ok(cluster.pods("default").get(name).await?.status.and_then(|status| status.nominated_node_name))
}

#[tokio::test]
async fn a_nomination_is_confined_and_never_outlasts_its_use() -> Result<()> {
    let mut cluster = Cluster::start(2, json!({})).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3 })).await?;
    cluster.place(&TestPod::agent("agent").only_on("gpu-1")).await?;

    let as_server = client_for(&cluster.kubeconfig_of("tailgate", "tailgate").await?).await?;
    let (pods, params) = (Api::<Pod>::namespaced(as_server, "default"), PatchParams::default());
    for forbidden in
        [json!({ "status": { "phase": "Failed" } }), json!({ "metadata": { "labels": { "app": "x" } } })]
    {
        let refusal = pods.patch_status("agent", &params, &Patch::Merge(forbidden)).await.unwrap_err();
        assert_says(refusal.to_string(), &["but its nominatedNodeName"]);
    }

    // Tailgate does not read the labels of namespaces. With this policy the scheduler keeps a nomination.
    cluster.kubectl(&["create", "priorityclass", "polite", "--value=0", "--preemption-policy=Never"]).await?;
    let shunned = |pod: TestPod| pod.label("noisy", "true").spec("priorityClassName", "polite");
    let term = json!({
        "labelSelector": {"matchLabels": {"noisy": "true"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
        "topologyKey": "kubernetes.io/hostname",
    });
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    cluster.place(&TestPod::cpu("proxy").only_on("gpu-2").spec("affinity", affinity)).await?;
    cluster.create(&shunned(TestPod::batch("batch"))).await?;
    let words = cluster.explained("batch", "existing pods anti-affinity").await?;
    assert_says(&words, &["held: the scheduler does not take it to gpu-2", "budget default/agent allows 3"]);
    assert_eq!(nominated(&cluster, "batch").await?, None, "an autoscaler would not see it");
    let explained = cluster.command(BINARY).args(["explain", "batch", "-o=json"]).output().await?.stdout;
    assert_eq!(serde_json::from_slice::<Value>(&explained)?["pods"][0]["explanation"], words);

    // A pause withdraws tailgate's nominations with every replica dead, and leaves the scheduler's.
    cluster.create(&shunned(TestPod::batch("other"))).await?;
    cluster.explained("other", "existing pods anti-affinity").await?;
    cluster.server = None;
    cluster.kubectl(&["cordon", "gpu-1"]).await?;
    for (name, manager) in [("batch", "tailgate"), ("other", "kube-scheduler")] {
        let status = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "status": { "nominatedNodeName": "gpu-2" } });
        let apply = ["apply", "--server-side", "--subresource=status", "--field-manager", manager, "-f=-"];
        cluster.kubectl_with_input(&apply, &status.to_string()).await?;
    }
    cluster.tailgate(&["pause"]).await?;
    assert_eq!(
        (nominated(&cluster, "batch").await?, nominated(&cluster, "other").await?),
        (None, Some("gpu-2".into()))
    );
    Ok(())
}

#[tokio::test]
async fn the_scheduler_picks_where_it_is_asked_to_or_knows_better() -> Result<()> {
    let cluster = Cluster::start(3, json!({"maxBusyPerGpu": 0})).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3 })).await?;
    for name in ["first", "second"] {
        assert_eq!(cluster.place(&TestPod::batch(name)).await?, "gpu-1");
    }
    let spread = |when: &str| {
        let selector = json!({ "matchLabels": { "app": "batch" } });
        json!([{ "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": when, "labelSelector": selector }])
    };
    let soft = TestPod::batch("soft").spec("topologySpreadConstraints", spread("ScheduleAnyway"));
    assert_ne!(cluster.place(&soft).await?, "gpu-1");
    assert_eq!(nominated(&cluster, "soft").await?, None);
    cluster.clear().await?;

    // The second pod may go only to the node that the agent closes.
    cluster.kubectl(&["delete", "node", "gpu-3"]).await?;
    cluster.place(&TestPod::agent("agent").only_on("gpu-1")).await?;
    let hard = |name| TestPod::batch(name).spec("topologySpreadConstraints", spread("DoNotSchedule"));
    assert_eq!(cluster.place(&hard("one")).await?, "gpu-2");
    cluster.create(&hard("two")).await?;
    assert_says(cluster.held("two").await?, &["would take default/agent", "topology spread constraints"]);
    cluster.delete("two").await?;

    cluster.install(json!({ "placement": "Scheduler" })).await?;
    assert_eq!(cluster.place(&TestPod::batch("unpacked").prefer(&["gpu-1"])).await?, "gpu-2");
    assert_eq!(nominated(&cluster, "unpacked").await?, None);
    Ok(())
}
