//! What `kubectl get` shows stays true as budgets, profiles and nodes change.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tailgate_sandbox::{GpuNode, TestPod, assert_says, eventually, server_profile};

use crate::harness::Cluster;

#[tokio::test]
async fn budgets_and_ledgers_tell_how_things_stand() -> Result<()> {
    let cluster = Cluster::start(1, json!({})).await?;
    cluster.set_budget("agent", json!({ "maxDF": 30 })).await?;
    cluster.budget_status("agent", "NoPods").await?;
    cluster.place(&TestPod::agent("agent")).await?;
    cluster.place(&TestPod::batch("batch")).await?;
    cluster.explained("agent", "beside default/batch").await?;
    let status = cluster.budget_status("agent", "WithinBudget").await?;
    assert_eq!(status["pods"], 1);

    cluster.set_budget("agent", json!({ "maxDF": 3 })).await?;
    let status = cluster.budget_status("agent", "OverBudget").await?;
    assert!(status["worstDF"].as_str().unwrap_or_default().parse::<f64>()? > 3.0);
    assert_says(&cluster.event("agent", "OverBudget").await?, &["Nothing is evicted"]);
    cluster.marked("batch", "admitted").await?;
    assert_says(
        &cluster.kubectl(&["get", "degradationbudgets"]).await?,
        &["WORST DF", "UP TO", "OverBudget"],
    );
    // The estimate is within this limit, and the upper bound that decides is not.
    let milliseconds = |text: &serde_json::Value| text.as_str()?.split(' ').rev().nth(1)?.parse::<f64>().ok();
    let limit = milliseconds(&status["predicted"]).context("no estimate")? + 0.2;
    cluster.set_budget("agent", json!({ "maxLatency": format!("{limit:.1}ms") })).await?;
    let status = cluster.budget_status("agent", "OverBudget").await?;
    assert!(milliseconds(&status["upTo"]) > Some(limit), "{status}");
    eventually("the ledger shows tenants and room", || async {
        let status = cluster.ledgers().get("gpu-1").await?.data["status"].take();
        ensure!(
            (&status["tenants"], &status["freeReplicas"], &status["overBudget"])
                == (&json!(2), &json!(2), &json!(1)),
            "{status}"
        );
        Ok(())
    })
    .await?;

    cluster.set_budget("agent", json!({ "maxDF": 30 })).await?;
    cluster.event("agent", "WithinBudget").await?;
    cluster.create(&TestPod::agent("second").only_on("elsewhere")).await?;
    assert_eq!(cluster.budget_status("agent", "PodsHeld").await?["held"], 1);
    assert_says(cluster.event("agent", "Held").await?, &["1 of 2 pods"]);
    cluster.kubectl(&["label", "pods", "agent", "second", "app-"]).await?;
    cluster.event("agent", "NoPods").await?;
    let claim = json!([{ "name": "gpu", "resourceClaimName": "shared" }]);
    cluster.create(&TestPod::cpu("claimant").label("app", "agent").spec("resourceClaims", claim)).await?;
    assert_says(cluster.budget_status("agent", "NotCovered").await?.to_string(), &["DRA"]);
    assert_says(&cluster.kubectl(&["get", "workloadprofiles"]).await?, &["fft", "gemm8k"]);
    Ok(())
}

#[tokio::test]
async fn verdicts_follow_the_nodes() -> Result<()> {
    let cluster = Cluster::start(0, json!({})).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3, "maxWait": "Forever" })).await?;
    cluster.add_node(&GpuNode::new("fresh")).await?;
    let unlabel = ["product", "count", "replicas", "memory"].map(|label| format!("nvidia.com/gpu.{label}-"));
    cluster
        .kubectl(&[&["label", "node", "fresh"][..], &unlabel.each_ref().map(String::as_str)].concat())
        .await?;
    cluster.place(&TestPod::agent("first")).await?;
    cluster.explained("first", "no label tells the number of GPUs").await?;
    cluster.create(&TestPod::agent("second")).await?;
    assert_says(cluster.held("second").await?, &["needs a GPU to itself", "does not tell its GPU model"]);
    cluster
        .kubectl(&[
            "label",
            "node",
            "fresh",
            "tailgate.dev/gpu-model=NVIDIA-H200",
            "tailgate.dev/gpu-count=1",
        ])
        .await?;
    cluster.bound("second").await?;
    cluster.clear().await?;

    cluster.kubectl(&["delete", "node", "fresh"]).await?;
    cluster.add_node(&GpuNode { gpus: 8, ..GpuNode::new("large") }).await?;
    cluster.set_budget("agent", json!({ "maxDF": 1.1 })).await?;
    for pod in [TestPod::agent("agent"), TestPod::batch("batch-1"), TestPod::batch("batch-2")] {
        assert_eq!(cluster.place(&pod).await?, "large");
    }
    cluster.explained("agent", "has a GPU to itself").await?;
    eventually("a ledger goes with its node", || async {
        ensure!(cluster.ledgers().get_opt("fresh").await?.is_none());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_stale_profile_shows_and_counts_only_if_it_need_not_match() -> Result<()> {
    let cluster = Cluster::start(1, json!({})).await?;
    cluster.apply(&server_profile("serve:1").to_string()).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3 })).await?;
    let server = |pod: TestPod, image| pod.class("server", "50").running(image, &["--small"]);
    cluster.place(&server(TestPod::agent("agent"), "serve:1")).await?;
    cluster.place(&server(TestPod::gpu("light"), "serve:1")).await?;
    assert!(!cluster.explained("agent", "beside default/light").await?.contains("stale"));
    let (replica, metric) =
        (cluster.server.as_ref().context("no server")?, "tailgate_pods_stale{class=\"server\"}");
    let shows = async |is_stale: bool| {
        eventually(&format!("the budget and the metric show a stale profile: {is_stale}"), || async {
            let conditions = cluster.budgets().get("agent").await?.data["status"]["conditions"].take();
            ensure!(conditions[0]["reason"] == "WithinBudget", "{conditions}");
            ensure!((conditions[1]["reason"] == "StillCounts") == is_stale, "{conditions}");
            let metrics = replica.get("/metrics").await?;
            let sample = metrics.lines().find_map(|line| line.strip_prefix(metric));
            ensure!(sample == is_stale.then_some(" 1"), "the metric is {sample:?}");
            Ok(())
        })
        .await
    };
    shows(false).await?;

    cluster.kubectl(&["set", "image", "pod/agent", "main=serve:2"]).await?;
    cluster.explained("agent", "with the image serve:1 (not serve:2)").await?;
    shows(true).await?;

    // Another image gets the class neither by an edit nor as a new pod.
    let edit = cluster.kubectl(&["set", "image", "pod/light", "main=train:1"]).await;
    assert_says(format!("{:#}", edit.err().context("the edit was allowed")?), &["default/agent"]);
    cluster.create(&server(TestPod::gpu("foreign"), "train:1")).await?;
    assert_says(cluster.held("foreign").await?, &["its profile does not count", "counts as always busy"]);

    cluster.apply(&server_profile("serve:2").to_string()).await?;
    cluster.delete("light").await?;
    shows(false).await
}
