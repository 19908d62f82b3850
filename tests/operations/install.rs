//! Install, upgrade and uninstall, with Helm and with kustomize.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, NAMESPACE, Options, Sandbox, Signal, TestPod, Tool, assert_says, consistently, eventually,
    output, render_chart, repository,
};
use tokio::process::Command;

use crate::{
    TAILGATE, hold_a_pod, installed, installed_with, markers_number, reports, review, shows, under_load,
};

const BUDGETS: &str = "crd/degradationbudgets.tailgate.dev";
const CONFIGURATIONS: [&str; 2] = ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"];

#[tokio::test]
async fn lifecycle_on_the_newest_kubernetes_with_helm_4() -> Result<()> {
    lifecycle(Options::default()).await
}

#[tokio::test]
async fn lifecycle_on_the_oldest_kubernetes_with_helm_3() -> Result<()> {
    lifecycle(Options { kubernetes: Tool::OldestKubernetes, helm: Tool::Helm3, ..Options::default() }).await
}

/// Of a server outside the cluster. One inside it needs real nodes.
async fn lifecycle(options: Options) -> Result<()> {
    let (sandbox, _kubelet) = installed_with(options, json!({})).await?;
    // Helm never touches a CRD again.
    make_the_crd_an_earlier_releases(&sandbox).await?;

    let _replica = sandbox.serve(TAILGATE).await?;
    shows(&sandbox, &format!("get {BUDGETS} -o yaml"), "rolloutOverlap:").await?;
    eventually("reviews pass", || review(&sandbox)).await?;
    hold_a_pod(&sandbox).await?;

    let stricter = json!({"failurePolicy": {"binding": "Fail"}, "webhook": {"timeoutSeconds": 20}});
    under_load(&sandbox, sandbox.install(stricter)).await?;
    shows(&sandbox, "get mutatingwebhookconfiguration tailgate -o yaml", "timeoutSeconds: 20").await?;
    sandbox.place(&TestPod::agent("second").only_on("gpu-1")).await?;

    sandbox.helm(&["uninstall", "tailgate", "--namespace", NAMESPACE]).await?;
    shows(&sandbox, "get dfb", "NotGuarded").await?;
    only_budgets_and_profiles_are_left(&sandbox).await
}

/// Its budgets lacked a field.
async fn make_the_crd_an_earlier_releases(sandbox: &Sandbox) -> Result<()> {
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/rolloutOverlap";
    let remove = json!([{"op": "remove", "path": field}]).to_string();
    sandbox.kubectl(&["patch", BUDGETS, "--type=json", "--patch", &remove]).await.map(drop)
}

#[tokio::test]
async fn a_leader_leaves_another_versions_crd_alone_and_the_next_leader_applies_its_own() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({})).await?;
    let leader = sandbox.serve(TAILGATE).await?;
    reports(&leader, "tailgate_leader 1").await?;
    let _follower = sandbox.serve(TAILGATE).await?;
    make_the_crd_an_earlier_releases(&sandbox).await?;
    consistently(Duration::from_secs(5), "the change stays", || async {
        ensure!(!sandbox.kubectl(&["get", BUDGETS, "-o=yaml"]).await?.contains("rolloutOverlap:"));
        Ok(())
    })
    .await?;
    leader.signal(Signal::SIGTERM)?;
    shows(&sandbox, &format!("get {BUDGETS} -o yaml"), "rolloutOverlap:").await
}

pub async fn only_budgets_and_profiles_are_left(sandbox: &Sandbox) -> Result<()> {
    markers_number(sandbox, 0).await?;
    assert_eq!(sandbox.bound("batch").await?, "gpu-1");
    assert_eq!(sandbox.kubectl(&["get", &CONFIGURATIONS.join(","), "-o", "name"]).await?, "");
    let kept = "degradationbudgets,gpuprofiles,workloadprofiles,gpuledgers,nodes,pods";
    let kept = sandbox.kubectl(&["get", kept, "-o", "json"]).await?;
    assert!(["DegradationBudget", "GpuProfile", "WorkloadProfile"].iter().all(|kind| kept.contains(kind)));
    let kept: Value = serde_json::from_str(&kept)?;
    for object in kept["items"].as_array().into_iter().flatten() {
        assert!(
            object["metadata"]["finalizers"].is_null() && object["spec"]["schedulingGates"].is_null(),
            "{object}"
        );
    }
    Ok(())
}

/// The API server goes by the Service here, so the certificate must have the Service's name.
#[tokio::test]
async fn the_plain_manifests_install_with_kustomize_and_leave_the_budgets_when_they_go() -> Result<()> {
    // Only without that routing does it follow an ExternalName.
    let api_server_flags = vec!["--enable-aggregator-routing=false".into()];
    let sandbox = Sandbox::start_with(Options { api_server_flags, ..Options::default() }).await?;
    let _kubelet = sandbox.kubelet();
    // The manifests of 0.2.0 had the CRDs, with no annotation.
    sandbox.apply(&std::fs::read_to_string(repository().join("deploy/chart/crds/tailgate.yaml"))?).await?;
    sandbox.kubectl(&["annotate", BUDGETS, "helm.sh/resource-policy-"]).await?;
    let mut kustomize = Command::new(Tool::Kustomize.program("kustomize")?);
    sandbox
        .apply(&output(kustomize.arg("build").arg(repository().join("deploy/manifests")), "").await?)
        .await?;

    let can_be_pruned = async || sandbox.kubectl(&["delete", BUDGETS, "--dry-run=server"]).await.is_ok();
    eventually("the CRD is kept", || async {
        ensure!(!can_be_pruned().await);
        Ok(())
    })
    .await?;

    let local = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null}});
    sandbox.kubectl(&["-n", NAMESPACE, "patch", "service/tailgate", "--patch", &local.to_string()]).await?;
    for kind in CONFIGURATIONS {
        let configuration = sandbox.kubectl(&["get", kind, "tailgate", "-o", "json"]).await?;
        ensure!(configuration.contains(r#""port": 443"#));
        let moved =
            configuration.replace(r#""port": 443"#, &format!(r#""port": {}"#, sandbox.webhook_port()));
        sandbox.kubectl_with_input(&["replace", "-f", "-"], &moved).await?;
    }

    let _replica = sandbox.serve(TAILGATE).await?;
    sandbox.add_node(&GpuNode::new("gpu-1")).await?;
    sandbox.budget("agent", json!({"maxDF": 3})).await?;
    eventually("reviews pass", || review(&sandbox)).await?;
    hold_a_pod(&sandbox).await?;

    let kept = ["Prune=false,Delete=false", "kustomize.toolkit.fluxcd.io/prune"];
    assert_says(sandbox.kubectl(&["get", BUDGETS, "-o=jsonpath={.metadata.annotations}"]).await?, &kept);
    assert!(can_be_pruned().await, "an administrator cannot purge");
    let base = repository().join("deploy/manifests");
    sandbox.kubectl(&["delete", "-k", &base.to_string_lossy(), "--wait=false"]).await?;
    shows(&sandbox, "get dfb,workloadprofiles -o name", "tailgate.dev/agent").await
}

#[tokio::test]
async fn a_wrong_value_is_refused_by_name() -> Result<()> {
    for (values, expected) in [
        ("mode=audit", "mode"),
        ("failurePolicy.bindings=Fail", "bindings"),
        ("webhook.url=http://127.0.0.1:8443", "url"),
        ("exempt.workloads={router}", "workloads"),
        ("strictestBudget.agents.maxDF=0.5", "maxDF"),
        ("tls.validity=90", "validity"),
        ("tls.existingSecret=own,tls.certManager.enabled=true", "choose one"),
    ] {
        let refusal = format!("{:#}", render_chart(&["--set", values]).await.unwrap_err());
        let (_, printed) = refusal.split_once('\n').unwrap();
        assert!(printed.contains(expected), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn the_api_server_accepts_the_agent_as_gke_and_k3s_need_it() -> Result<()> {
    let agent = json!({
        "enabled": true,
        "driverRoot": "/home/kubernetes/bin/nvidia",
        "runtimeClassName": "nvidia",
        "nodeSelector": {"pool": "gpus"},
    });
    let sandbox = Sandbox::start().await?;
    sandbox.install(json!({"agent": agent})).await?;
    let spec = "jsonpath={.spec.template.spec['runtimeClassName','nodeSelector','volumes']}";
    let spec =
        sandbox.kubectl(&["-n", "tailgate-agent", "get", "daemonset/tailgate-agent", "-o", spec]).await?;
    assert_says(spec, &[r#"nvidia {"pool":"gpus"}"#, "/home/kubernetes/bin/nvidia"]);
    Ok(())
}
