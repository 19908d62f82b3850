//! Changes that no review sees, and inputs that are broken.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde_json::json;
use tailgate_sandbox::{GpuNode, Sandbox, TestPod, consistently, eventually};

use crate::{
    CLUSTER_ROLE, TAILGATE, hold_a_pod, installed, logs, markers_number, reports, review, revoke, set_rules,
    shows,
};

const MET: &str = "get degradationbudget agent -o jsonpath={.status.conditions[?(@.type=='Met')].status}";

#[tokio::test]
async fn old_pods_edited_budgets_and_changed_profiles_end_in_a_true_status() -> Result<()> {
    let sandbox = Sandbox::start().await?;
    let _kubelet = sandbox.kubelet();
    sandbox.add_node(&GpuNode::new("gpu-1")).await?;
    sandbox.place(&TestPod::agent("agent")).await?;
    sandbox.place(&TestPod::batch("batch")).await?;

    sandbox.install(json!({"preemption": true})).await?;
    let _replica = sandbox.serve(TAILGATE).await?;
    sandbox.budget("agent", json!({"maxDF": 30})).await?;
    sandbox.marked("agent", "admitted").await?;
    shows(&sandbox, MET, "True").await?;

    sandbox.budget("agent", json!({"maxDF": 3})).await?;
    let explanation = sandbox.marked("agent", "over-budget").await?;
    assert!(explanation.contains("default/batch"), "{explanation}");
    shows(&sandbox, MET, "False").await?;
    shows(&sandbox, "get events --field-selector=involvedObject.name=agent,type=Warning", "budget").await?;

    sandbox.budget("agent", json!({"maxDF": 30})).await?;
    sandbox.marked("agent", "admitted").await?;
    lengthen_the_quantum(&sandbox).await?;
    sandbox.marked("agent", "over-budget").await?;
    shows(&sandbox, MET, "False").await?;

    let pods = sandbox.pods("default").list(&Default::default()).await?.items;
    assert_eq!(pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).count(), 2);
    Ok(())
}

/// With turns ten times as long, the agent waits ten times as long for the batch pod's.
async fn lengthen_the_quantum(sandbox: &Sandbox) -> Result<()> {
    let spec = json!({"gpuModel": "NVIDIA-H200", "quantumMs": 20, "switchMs": 0.2});
    let profile = json!({"apiVersion": "tailgate.dev/v1alpha1", "kind": "GpuProfile", "metadata": {"name": "ours"}, "spec": spec});
    sandbox.apply(&profile.to_string()).await.map(drop)
}

#[tokio::test]
async fn an_incomplete_index_is_not_ready_and_a_stale_one_is_reported_and_still_guards() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({})).await?;
    let rules = revoke(&sandbox, CLUSTER_ROLE, &["nodes"]).await?;
    let replica = sandbox.start_replica(TAILGATE).await?;
    logs(&replica, "nodes is forbidden").await?;
    consistently(Duration::from_secs(2), "it is alive and not ready", || async {
        ensure!(replica.get("/readyz").await.is_err());
        replica.get("/healthz").await.map(drop)
    })
    .await?;
    set_rules(&sandbox, CLUSTER_ROLE, &rules).await?;
    replica.ready().await?;

    // An open watch keeps its rights, so the restart ends it.
    revoke(&sandbox, CLUSTER_ROLE, &["nodes"]).await?;
    sandbox.restart_api_server().await?;
    reports(&replica, r#"tailgate_watch_stale{kind="nodes"} 1"#).await?;
    eventually("reviews pass", || review(&sandbox)).await?;
    hold_a_pod(&sandbox).await?;

    set_rules(&sandbox, CLUSTER_ROLE, &rules).await?;
    sandbox.add_node(&GpuNode::new("gpu-3")).await?;
    reports(&replica, r#"tailgate_watch_stale{kind="nodes"} 0"#).await
}

#[tokio::test]
async fn a_malformed_resource_is_reported_and_harms_nothing_else() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({"reservationTimeout": "10s"})).await?;
    // As if they had been stored under another release's schema.
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let loosen =
        json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": anything}]);
    for (kind, spec) in [
        ("DegradationBudget", json!({"selector": {}, "maxDF": "plenty"})),
        ("WorkloadProfile", json!({"class": ["fft"]})),
        ("GpuLedger", json!({"tenants": 7})),
    ] {
        let definition = format!("crd/{}s.tailgate.dev", kind.to_lowercase());
        sandbox.kubectl(&["patch", &definition, "--type=json", "--patch", &loosen.to_string()]).await?;
        let object = json!({"apiVersion": "tailgate.dev/v1alpha1", "kind": kind, "metadata": {"name": "gpu-2"}, "spec": spec});
        let object = object.to_string();
        eventually("it is stored", || sandbox.apply(&object)).await?;
    }

    let replica = sandbox.serve(TAILGATE).await?;
    logs(&replica, "spec.maxDF").await?;
    reports(&replica, "tailgate_malformed_objects 2").await?;
    // The ledger may have held a reservation, so its node is closed until that would have ended.
    sandbox.create(&TestPod::batch("early").only_on("gpu-2")).await?;
    sandbox.marked("early", "held").await?;
    shows(&sandbox, "get pod early -o yaml", "its ledger could not be read").await?;
    assert_eq!(sandbox.bound("early").await?, "gpu-2");
    hold_a_pod(&sandbox).await?;
    assert_eq!(sandbox.place(&TestPod::batch("elsewhere")).await?, "gpu-2");
    Ok(())
}

#[tokio::test]
async fn a_node_with_a_marker_can_be_drained_or_deleted() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({})).await?;
    let _replica = sandbox.serve(TAILGATE).await?;
    hold_a_pod(&sandbox).await?;

    // The agent is a bare pod, for which drain would want --force. A marker must not need it.
    sandbox.kubectl(&["drain", "gpu-1", "--pod-selector=app!=agent", "--timeout=60s"]).await?;
    markers_number(&sandbox, 0).await?;
    sandbox.kubectl(&["uncordon", "gpu-1"]).await?;
    markers_number(&sandbox, 1).await?;

    sandbox.kubectl(&["delete", "node", "gpu-1"]).await?;
    markers_number(&sandbox, 0).await?;
    eventually("the node's ledger is gone", || async {
        ensure!(
            sandbox
                .ledgers()
                .list(&Default::default())
                .await?
                .iter()
                .all(|ledger| ledger.name_any() != "gpu-1")
        );
        Ok(())
    })
    .await
}
