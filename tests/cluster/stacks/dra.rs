//! DRA, with the real scheduler and the real claim controller.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, Patch},
};
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, TestPod, assert_says, client_for, consistently, eventually, items, node_of, repository,
    stacks::dra::{claim, class, only, slice, template, use_claim},
};

use super::device_of;
use crate::harness::{BINARY, Cluster};

impl Cluster {
    /// Creates the pod, and waits for its GPU.
    async fn gpu_of(&self, pod: TestPod) -> Result<String> {
        self.place(&pod).await?;
        self.allocation_of(&pod.0["metadata"]["name"]).await?.context("no claim is reserved for it")
    }

    async fn allocation_of(&self, pod: &Value) -> Result<Option<String>> {
        let claims = self.claims().list(&ListParams::default()).await?;
        let is_its = |claim: &&DynamicObject| {
            claim.data["status"]["reservedFor"]
                .as_array()
                .is_some_and(|pods| pods.iter().any(|its| its["name"] == *pod))
        };
        Ok(claims.iter().find(is_its).and_then(device_of))
    }

    async fn allocations_become(&self, count: usize) -> Result<()> {
        eventually(&format!("{count} claims are allocated"), || async {
            let devices =
                self.claims().list(&ListParams::default()).await?.iter().filter_map(device_of).collect_vec();
            ensure!(devices.len() == count, "{devices:?}");
            Ok(())
        })
        .await
    }

    async fn clear_claims(&self) -> Result<()> {
        self.clear().await?;
        self.allocations_become(0).await
    }
}

#[tokio::test]
async fn claims_of_every_sort_are_steered_and_held() -> Result<()> {
    let mut cluster = Cluster::with_dra(json!({})).await?;
    let node = GpuNode { gpus: 2, ..GpuNode::new("dra") };
    cluster.add_dra_node(&node, &[slice(&node)]).await?;
    cluster.set_budget("agent", json!({"maxDF": 3})).await?;
    templates_and_limits(&cluster).await?;
    a_claim_that_pods_share(&cluster).await?;
    selectors_and_configs(&cluster).await?;
    the_server_may_only_free_a_claim(&cluster).await?;
    while_the_server_is_down(&mut cluster).await
}

async fn templates_and_limits(cluster: &Cluster) -> Result<()> {
    // The scheduler would put all three on gpu-0.
    assert_eq!(cluster.gpu_of(TestPod::agent("agent").from_template("gpu")).await?, "dra/gpu-1");
    assert_eq!(cluster.gpu_of(TestPod::batch("batch").from_template("gpu")).await?, "dra/gpu-0");
    assert_eq!(cluster.gpu_of(TestPod::agent("by-limit")).await?, "dra/gpu-1");
    cluster.explained("by-limit", "GPU 1").await?;
    let mut class = class();
    (class["metadata"]["name"], class["spec"]["extendedResourceName"]) =
        ("own".into(), "example.com/gpu".into());
    cluster.apply_all(&[class]).await?;
    let mut by_class = TestPod::agent("by-class");
    by_class.0["spec"]["containers"][0]["resources"]["limits"] = json!({"example.com/gpu": "1"});
    assert_eq!(cluster.gpu_of(by_class).await?, "dra/gpu-1");
    cluster.delete("by-class").await?;

    cluster.set_budget("loner", json!({"maxDF": 1})).await?;
    cluster.create(&TestPod::agent("loner").label("app", "loner").from_template("gpu")).await?;
    assert_says(cluster.held("loner").await?, &["budget default/loner"]);
    cluster.allocations_become(3).await?;
    let top = cluster.json("top").await?;
    assert_says(&top, &["dra/gpu-0", "dra/gpu-1", "NVIDIA-H200"]);
    assert_eq!(cluster.json("explain loner").await?["pods"][0]["verdict"], "held");
    let doctor = cluster.json("doctor").await?;
    let checks = items(&doctor["checks"]);
    assert!(!checks.is_empty() && checks.iter().all(|check| check["status"] == "ok"), "{doctor:#}");

    cluster.delete("batch").await?;
    cluster.bound("loner").await?;
    assert_eq!(cluster.allocation_of(&"loner".into()).await?.as_deref(), Some("dra/gpu-0"));
    cluster.clear_claims().await
}

async fn a_claim_that_pods_share(cluster: &Cluster) -> Result<()> {
    // The pod comes before its claim.
    cluster.create(&TestPod::agent("first").with_claim("team")).await?;
    cluster.apply_all(&[claim("team", json!({}))]).await?;
    cluster.bound("first").await?;
    cluster.place(&TestPod::agent("second").with_claim("team")).await?;
    cluster.create(&TestPod::batch("third").with_claim("team")).await?;
    assert_says(cluster.held("third").await?, &["budget default/agent", "the claim default/team"]);
    cluster.allocations_become(1).await?;
    cluster.delete("first").await?;
    cluster.delete("second").await?;
    cluster.bound("third").await?;
    cluster.clear_claims().await
}

async fn selectors_and_configs(cluster: &Cluster) -> Result<()> {
    let mut long = claim("long", json!({}));
    let sharing = json!({"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": "Long"}});
    let parameters =
        json!({"apiVersion": "resource.nvidia.com/v1beta1", "kind": "GpuConfig", "sharing": sharing});
    long["spec"]["devices"]["config"] =
        json!([{"opaque": {"driver": "gpu.nvidia.com", "parameters": parameters}}]);
    cluster.apply_all(&[template(&claim("first", only("GPU-dra-0"))), template(&long)]).await?;

    assert_eq!(cluster.gpu_of(TestPod::agent("agent").from_template("first")).await?, "dra/gpu-0");
    cluster.create(&TestPod::batch("batch").from_template("first")).await?;
    assert_says(cluster.held("batch").await?, &["would take default/agent"]);
    assert_eq!(cluster.gpu_of(TestPod::agent("long").from_template("long")).await?, "dra/gpu-1");
    cluster.create(&TestPod::agent("longer").from_template("long")).await?;
    assert_says(cluster.held("longer").await?, &["the interval Long"]);
    cluster.allocations_become(2).await?;
    cluster.clear_claims().await
}

async fn the_server_may_only_free_a_claim(cluster: &Cluster) -> Result<()> {
    let result = json!({"request": "gpu", "driver": "other.example.com", "pool": "dra", "device": "any"});
    let patch = Patch::Merge(json!({"status": {"allocation": {"devices": {"results": [result]}}}}));
    let as_server = client_for(&cluster.kubeconfig_of("tailgate", "tailgate").await?).await?;
    let claims = Api::<DynamicObject>::namespaced_with(as_server, "default", &super::claim_kind());
    let refusal = claims.patch_status("team", &Default::default(), &patch).await.expect_err("it is refused");
    assert_says(refusal.to_string(), &["only frees a claim"]);
    Ok(())
}

/// Pods with claims are created unseen, and the check of their bindings covers them.
async fn while_the_server_is_down(cluster: &mut Cluster) -> Result<()> {
    assert_eq!(cluster.gpu_of(TestPod::agent("agent").from_template("first")).await?, "dra/gpu-0");
    cluster.server = None;
    let gate = json!([{"name": "example.com/test"}]);
    cluster.place(&TestPod::cpu("web")).await?;
    for (name, template) in [("steered", "gpu"), ("stuck", "first")] {
        cluster
            .create(&TestPod::batch(name).from_template(template).spec("schedulingGates", gate.clone()))
            .await?;
    }
    cluster.server = Some(cluster.serve(BINARY).await?);
    for name in ["steered", "stuck"] {
        cluster
            .kubectl(&["patch", "pod", name, "--type=merge", "-p", r#"{"spec":{"schedulingGates":null}}"#])
            .await?;
    }
    cluster.bound("steered").await?;
    assert_eq!(cluster.allocation_of(&"steered".into()).await?.as_deref(), Some("dra/gpu-1"));

    // Without the webhook for allocations, only the binding stands in the way.
    let hooks = r#"{"webhooks":[{"name":"allocate.tailgate.dev","$patch":"delete"}]}"#;
    cluster.kubectl(&["patch", "mutatingwebhookconfiguration", "tailgate", "-p", hooks]).await?;
    eventually("its binding is refused", || async {
        let pod = cluster.pods("default").get("stuck").await?;
        ensure!(json!(pod.status).to_string().contains("binding.tailgate.dev"), "{:?}", pod.status);
        Ok(())
    })
    .await?;
    cluster.allocations_become(2).await?;
    consistently(Duration::from_secs(1), "it waits", || async {
        ensure!(node_of(&cluster.pods("default").get("stuck").await?).is_none());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_example_fleet_runs_whole_as_claims_on_one_node() -> Result<()> {
    let cluster = Cluster::with_dra(json!({})).await?;
    let node = GpuNode { gpus: 8, replicas: 10, ..GpuNode::new("dra") };
    cluster.add_dra_node(&node, &[slice(&node)]).await?;
    let mut fleet = Vec::new();
    for namespace in ["agents", "batch"] {
        cluster.add_namespace(namespace).await?;
        fleet.push(template(&claim("gpu", json!({}))));
        fleet.last_mut().unwrap()["metadata"]["namespace"] = namespace.into();
    }
    for file in ["budgets", "agents", "batch"] {
        let text = std::fs::read_to_string(repository().join(format!("examples/fleet/{file}.yaml")))?;
        fleet.extend(serde_saphyr::from_multiple::<Value>(&text)?);
    }
    for spec in fleet.iter_mut().filter_map(|object| object.pointer_mut("/spec/template/spec")) {
        use_claim(spec, "resourceClaimTemplateName", "gpu");
    }
    cluster.apply_all(&fleet).await?;

    let (pods, of_fleet) =
        (Api::<Pod>::all(cluster.client()), ListParams::default().labels("tailgate.dev/class"));
    eventually("the fleet runs", || async {
        let pods = pods.list(&of_fleet).await?.items;
        let waiting =
            pods.iter().filter(|pod| node_of(pod).is_none()).map(|pod| (pod.annotations(), &pod.status));
        let waiting = waiting.collect_vec();
        ensure!(pods.len() == 40 && waiting.is_empty(), "{} wait: {:?}", waiting.len(), waiting.first());
        Ok(())
    })
    .await?;
    let shares = cluster.claims().list(&ListParams::default()).await?.iter().filter_map(device_of).counts();
    println!("shares by GPU: {shares:?}");
    assert!(shares.values().sum::<usize>() == 40 && shares.values().all(|&taken| taken <= 10), "{shares:?}");
    assert_eq!(cluster.json("top").await?["totals"]["overBudget"], 0);

    Ok(())
}

#[tokio::test]
async fn no_pod_is_steered_onto_a_gpu_that_a_taint_rule_drains() -> Result<()> {
    let cluster = Cluster::with_dra(json!({})).await?;
    let node = GpuNode { gpus: 2, ..GpuNode::new("dra") };
    let spec = json!({"deviceSelector": {"device": "gpu-1"}, "taint": {"key": "example.com/drain", "effect": "NoSchedule"}});
    let rule = json!({"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "drain"}, "spec": spec});
    cluster.apply(&rule.to_string()).await?;
    cluster.add_dra_node(&node, &[slice(&node)]).await?;
    cluster.set_budget("agent", json!({"maxDF": 3})).await?;
    assert_eq!(cluster.gpu_of(TestPod::agent("agent").from_template("gpu")).await?, "dra/gpu-0");
    cluster.create(&TestPod::batch("batch").from_template("gpu")).await?;
    cluster.held("batch").await?;
    assert_eq!(cluster.command(BINARY).args(["explain", "batch"]).output().await?.status.code(), Some(1));
    cluster.kubectl(&["delete", "devicetaintrule", "drain"]).await?;
    cluster.bound("batch").await.map(drop)
}
