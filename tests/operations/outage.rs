//! What the cluster does while every replica is down or hung, and when one goes on purpose.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tailgate_sandbox::{
    GpuNode, NAMESPACE, Sandbox, Signal, TestPod, assert_says, consistently, deployment, eventually, node_of,
};

use crate::{TAILGATE, hold_a_pod, installed, platforms::fail_closed, review, shows, tailgate, under_load};

async fn stays_unbound(sandbox: &Sandbox, name: &str) -> Result<()> {
    consistently(Duration::from_secs(3), &format!("{name} waits"), || async {
        ensure!(node_of(&sandbox.pods("default").get(name).await?).is_none());
        Ok(())
    })
    .await
}

/// Pods that nothing may stop: tailgate's own, and those of an exempt namespace.
async fn own_and_exempt_pods_start(sandbox: &Sandbox, round: &str) -> Result<()> {
    sandbox.add_namespace("kube-system").await?;
    sandbox.place(&TestPod::cpu(round).namespace(NAMESPACE).only_on("gpu-2")).await?;
    sandbox.place(&TestPod::gpu(round).namespace("kube-system").only_on("gpu-2")).await.map(drop)
}

#[tokio::test]
async fn by_default_an_outage_stops_only_new_gpu_pods() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({"webhook": {"timeoutSeconds": 3}})).await?;
    let replica = sandbox.serve(TAILGATE).await?;
    fail_closed(&sandbox, "steer pods waiting").await?;
    hold_a_pod(&sandbox).await?;

    for (round, signal) in [("hung", Signal::SIGSTOP), ("down", Signal::SIGKILL)] {
        replica.signal(signal)?;
        let refusal = sandbox.create(&TestPod::gpu(round)).await.unwrap_err().to_string();
        assert!(refusal.contains("failed calling webhook"), "{refusal}");
        sandbox.place(&TestPod::cpu(round).only_on("gpu-1")).await?;
        own_and_exempt_pods_start(&sandbox, round).await?;
    }
    stays_unbound(&sandbox, "batch").await
}

#[tokio::test]
async fn no_held_pod_is_bound_while_every_replica_is_down() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({})).await?;
    let replica = sandbox.serve(TAILGATE).await?;
    sandbox.kubectl(&["cordon", "gpu-1", "gpu-2"]).await?;
    let large = |name| TestPod::gpu(name).label("app", name).annotate("tailgate.dev/gpu-memory", "100Gi");
    sandbox.apply(&deployment(large("large"), 3).to_string()).await?;
    sandbox.create(&large("large-bare")).await?;
    let pods = "get pods -o jsonpath={..status.conditions[0].reason}";
    shows(&sandbox, pods, &["Unschedulable"; 4].join(" ")).await?;
    drop(replica);

    sandbox.kubectl(&["uncordon", "gpu-1"]).await?;
    sandbox.add_node(&GpuNode::new("late")).await?;
    shows(&sandbox, pods, &["SchedulerError"; 4].join(" ")).await?;
    sandbox.place(&TestPod::cpu("large-cpu").only_on("gpu-1")).await?;

    let _replica = sandbox.serve(TAILGATE).await?;
    eventually("each open GPU has one large pod", || async {
        let nodes = sandbox
            .kubectl(&["get", "pods", "-l=app in (large,large-bare)", "-o=jsonpath={..nodeName}"])
            .await?;
        ensure!(nodes == "gpu-1 late" || nodes == "late gpu-1", "{nodes}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn with_binding_fail_only_bindings_to_gpu_nodes_wait() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({"failurePolicy": {"binding": "Fail"}})).await?;
    let replica = sandbox.serve(TAILGATE).await?;
    // A first install fails open until the API server has reached a replica.
    fail_closed(&sandbox, "steer pods gpu-binding waiting").await?;
    shows(&sandbox, "get validatingwebhookconfiguration/tailgate -o yaml", "gpu-2").await?;

    for (round, signal) in [("hung", Signal::SIGSTOP), ("down", Signal::SIGKILL)] {
        replica.signal(signal)?;
        sandbox.create(&TestPod::cpu(round).only_on("gpu-1")).await?;
        shows(&sandbox, &format!("describe pod {round}"), "failed calling webhook").await?;
        sandbox.place(&TestPod::cpu(&format!("{round}-elsewhere")).only_on("cpu")).await?;
        own_and_exempt_pods_start(&sandbox, round).await?;
    }
    stays_unbound(&sandbox, "down").await?;

    let _replica = sandbox.serve(TAILGATE).await?;
    assert_eq!([sandbox.bound("hung").await?, sandbox.bound("down").await?], ["gpu-1", "gpu-1"]);
    Ok(())
}

#[tokio::test]
async fn what_slips_in_under_ignore_is_found_and_marked() -> Result<()> {
    let (sandbox, _kubelet) = installed(
        json!({"failurePolicy": {"create": "Ignore", "binding": "Ignore"}, "hideOtherNamespaces": false}),
    )
    .await?;
    let replica = sandbox.serve(TAILGATE).await?;
    let old_defaults = ["WARNING  values", "failurePolicy.binding is Ignore", "hideOtherNamespaces is false"];
    assert_says(tailgate(&sandbox, &["doctor"]).await?.stdout, &old_defaults);
    sandbox.place(&TestPod::agent("agent").only_on("gpu-1")).await?;
    sandbox.marked("agent", "admitted").await?;
    drop(replica);

    sandbox.place(&TestPod::batch("batch").only_on("gpu-1")).await?;
    let _replica = sandbox.serve(TAILGATE).await?;
    let explanation = sandbox.marked("agent", "over-budget").await?;
    assert!(explanation.contains("batch"), "{explanation}");
    shows(&sandbox, "get gpuledger gpu-1 -o jsonpath={.spec.tenants[*].name}", "batch").await
}

#[tokio::test]
async fn a_rolling_upgrade_drops_no_request() -> Result<()> {
    let (sandbox, _kubelet) = installed(json!({})).await?;
    let (first, second) = tokio::try_join!(sandbox.serve(TAILGATE), sandbox.serve(TAILGATE))?;
    eventually("reviews pass", || review(&sandbox)).await?;

    let upgrade = async {
        let mut replacements = Vec::new();
        for old in [&first, &second] {
            replacements.push(sandbox.serve(TAILGATE).await?);
            old.signal(Signal::SIGTERM)?;
            ensure!(old.ended().await?.success(), "a replica failed as it shut down");
        }
        Ok(replacements)
    };
    let _replacements = under_load(&sandbox, upgrade).await?;
    // A new replica has taken over the markers.
    hold_a_pod(&sandbox).await
}
