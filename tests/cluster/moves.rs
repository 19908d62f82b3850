//! Running pods are moved: by the command, by the controller, and across the death of a leader.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};
use tailgate_sandbox::{Ran, TestPod, assert_says, consistently, eventually, node_of};

use crate::harness::{BINARY, Cluster};

#[tokio::test]
async fn a_tightened_budget_is_met_again_with_one_eviction() -> Result<()> {
    let mut cluster = Cluster::start(3, json!({"maxBusyPerGpu": 0})).await?;
    the_command_moves_and_honours_disruption_budgets(&cluster).await?;
    cluster.install(json!({"maxBusyPerGpu": 0, "rebalance": "Breaches"})).await?;
    the_controller_moves_the_budgets_own_pod(&cluster).await?;
    a_leader_dies_in_mid_move(&mut cluster).await
}

/// Runs the Deployments `agent` and `batch` on one GPU under a loose budget, and returns the pods' names.
async fn share(cluster: &Cluster) -> Result<(String, String)> {
    cluster.clear().await?;
    cluster.set_budget("agent", json!({"maxDF": 100})).await?;
    let mut names = Vec::new();
    for (app, pod) in [("agent", TestPod::agent("agent")), ("batch", TestPod::batch("batch"))] {
        cluster.workload("Deployment", &pod, json!({})).await?;
        names.push(cluster.only_pod(app).await?);
        assert_eq!(cluster.bound(&names[names.len() - 1]).await?, "gpu-1");
    }
    Ok((names.remove(0), names.remove(0)))
}

async fn tighten(cluster: &Cluster) -> Result<()> {
    cluster.set_budget("agent", json!({"maxDF": 3})).await
}

async fn rebalance(cluster: &Cluster, arguments: &[&str]) -> Result<Ran> {
    Ok(cluster.command(BINARY).args(["advise", "rebalance"]).args(arguments).output().await?.into())
}

/// Waits until the workload's one pod is on the node, and no claim is left.
async fn arrives(cluster: &Cluster, app: &str, node: &str) -> Result<()> {
    eventually(&format!("{app} is on {node}"), || async {
        let pods = cluster.labelled(app).await?;
        ensure!(
            pods.iter().map(node_of).eq([Some(node)]),
            "{:?}",
            pods.iter().map(|pod| (pod.name_any(), node_of(pod))).collect::<Vec<_>>()
        );
        ensure!(claims(cluster).await? == 0, "a claim is left");
        Ok(())
    })
    .await
}

async fn claims(cluster: &Cluster) -> Result<usize> {
    let ledgers = cluster.ledgers().list(&ListParams::default()).await?;
    Ok(ledgers.iter().filter(|ledger| ledger.data["spec"]["claims"] != Value::Null).count())
}

async fn the_command_moves_and_honours_disruption_budgets(cluster: &Cluster) -> Result<()> {
    let (agent, batch) = share(cluster).await?;
    assert_says(rebalance(cluster, &["--apply"]).await?.ok(), &["No moves. 1 GPU in use."]);
    cluster.kubectl(&["annotate", "pod", &agent, "karpenter.sh/do-not-disrupt=true"]).await?;
    tighten(cluster).await?;
    let stays = consistently(Duration::from_secs(3), "nothing moves by default", || async {
        ensure!(cluster.only_pod("batch").await? == batch);
        Ok(())
    });
    stays.await?;
    eventually("the metrics have a plan with one more GPU", || async {
        let metrics = cluster.server.as_ref().context("it serves")?.get("/metrics").await?;
        let has = |sample| metrics.lines().any(|line| line == sample);
        ensure!(has("tailgate_gpus_in_use 1") && has("tailgate_gpus_planned 2"), "{metrics}");
        Ok(())
    })
    .await?;

    cluster.kubectl(&["create", "pdb", "batch", "--selector=app=batch", "--min-available=1"]).await?;
    let allow = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        ensure!(cluster.only_pod("batch").await? == batch && claims(cluster).await? == 0);
        cluster.kubectl(&["delete", "pdb", "batch"]).await
    };
    let (ran, _) = tokio::try_join!(rebalance(cluster, &["--apply"]), allow)?;
    assert_says(&ran.stderr, &["[1/1] default/batch-", "to gpu-2: evicted", "is Ready"]);
    assert_says(ran.ok(), &["1 move.", "to end a breach: default/agent-"]);
    arrives(cluster, "batch", "gpu-2").await?;
    assert_says(cluster.event(&batch, "Moved").await?, &["Moved from gpu-1 to gpu-2", "allows 3"]);
    cluster.budget_status("agent", "WithinBudget").await.map(drop)
}

async fn the_controller_moves_the_budgets_own_pod(cluster: &Cluster) -> Result<()> {
    let (agent, batch) = share(cluster).await?;
    cluster.kubectl(&["annotate", "pod", &batch, "tailgate.dev/do-not-disrupt=true"]).await?;
    tighten(cluster).await?;
    cluster.event(&agent, "Moved").await?;
    arrives(cluster, "agent", "gpu-2").await?;
    assert_eq!(cluster.only_pod("batch").await?, batch);
    let metrics = cluster.server.as_ref().context("it serves")?.get("/metrics").await?;
    assert_says(metrics, &["tailgate_moves_total 2", "tailgate_move_failures_total 0"]);
    Ok(())
}

/// The Deployment's ReplicaSet is kept from making the replacement, so the move stays half done.
async fn a_leader_dies_in_mid_move(cluster: &mut Cluster) -> Result<()> {
    let (agent, batch) = share(cluster).await?;
    cluster.kubectl(&["annotate", "pod", &agent, "tailgate.dev/do-not-disrupt=true"]).await?;
    let finalizer = |list: &str| format!(r#"{{"metadata": {{"finalizers": {list}}}}}"#);
    cluster
        .kubectl(&["patch", "pod", &batch, "--type=merge", "-p", &finalizer(r#"["example.com/keep"]"#)])
        .await?;
    cluster.kubectl(&["cordon", "gpu-2"]).await?;
    cluster.kubectl(&["create", "quota", "none", "--hard=pods=1"]).await?;
    tighten(cluster).await?;
    cluster.event(&batch, "Moved").await?;
    assert_eq!(claims(cluster).await?, 1);

    cluster.server = None;
    cluster.server = Some(cluster.serve(BINARY).await?);
    // Without the claim, packing would take the first node by name.
    cluster.kubectl(&["uncordon", "gpu-2"]).await?;
    cluster.kubectl(&["delete", "quota", "none"]).await?;
    cluster.kubectl(&["annotate", "replicasets", "--all", "example.com/retry=now"]).await?;
    cluster.kubectl(&["patch", "pod", &batch, "--type=merge", "-p", &finalizer("null")]).await?;
    arrives(cluster, "batch", "gpu-3").await?;
    assert_eq!(cluster.only_pod("agent").await?, agent);
    let moved = cluster.kubectl(&["get", "events", "--field-selector=reason=Moved", "-o=name"]).await?;
    assert_eq!(moved.lines().count(), 3, "one for each part of this test");
    Ok(())
}
