//! Production outranks batch.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};
use tailgate_sandbox::{Answer, TestPod, assert_says, eventually, node_of};

use crate::harness::Cluster;

fn production(name: &str) -> TestPod {
    TestPod::agent(name).spec("priorityClassName", "production")
}

async fn running(cluster: &Cluster, app: &str) -> Result<Vec<String>> {
    let pods = cluster.labelled(app).await?;
    Ok(pods
        .iter()
        .filter(|pod| node_of(pod).is_some() && pod.metadata.deletion_timestamp.is_none())
        .map(ResourceExt::name_any)
        .collect())
}

#[tokio::test]
async fn a_held_pod_evicts_as_few_as_open_a_node_and_never_in_vain() -> Result<()> {
    let cluster = Cluster::start(2, json!({ "preemption": true })).await?;
    cluster.kubectl(&["create", "priorityclass", "production", "--value=1000"]).await?;
    cluster
        .kubectl(&["create", "priorityclass", "polite", "--value=1000", "--preemption-policy=Never"])
        .await?;
    cluster.set_budget("agent", json!({ "maxDF": 3, "maxWait": "Forever" })).await?;
    for name in ["pair-1", "pair-2"] {
        cluster.place(&TestPod::batch(name).label("app", "pair").only_on("gpu-1")).await?;
    }
    cluster.place(&TestPod::gpu("light").label("app", "light").class("fft", "10").only_on("gpu-2")).await?;
    cluster.workload("Deployment", &TestPod::batch("batch").only_on("gpu-2"), json!({})).await?;
    let batch = cluster.only_pod("batch").await?;
    cluster.bound(&batch).await?;

    cluster.create(&TestPod::agent("polite").spec("priorityClassName", "polite")).await?;
    cluster.held("polite").await?;
    cluster.delete("polite").await?;
    let mut greedy = production("greedy");
    greedy.0["spec"]["containers"][0]["resources"]["requests"] = json!({ "cpu": "100000" });
    cluster.create(&greedy).await?;
    cluster.held("greedy").await?;
    cluster.delete("greedy").await?;
    assert_eq!(running(&cluster, "batch").await?, [batch.as_str()]);

    assert_eq!(cluster.place(&production("agent")).await?, "gpu-2");
    assert_says(&cluster.event(&batch, "Preempted").await?, &["for default/agent"]);
    assert_eq!(running(&cluster, "light").await?, ["light"]);
    assert_says(cluster.held(&cluster.only_pod("batch").await?).await?, &["would take default/agent"]);

    // The disruption budget lets one of the pair go, and both would have to.
    cluster.kubectl(&["create", "pdb", "pair", "--selector=app=pair", "--min-available=1"]).await?;
    eventually("one disruption is allowed", || async {
        ensure!(
            cluster
                .kubectl(&["get", "pdb", "pair", "-o", "jsonpath={.status.disruptionsAllowed}"])
                .await?
                .trim()
                == "1"
        );
        Ok(())
    })
    .await?;
    cluster.create(&production("second").only_on("gpu-1")).await?;
    cluster.held("second").await?;
    assert_eq!(running(&cluster, "pair").await?, ["pair-1", "pair-2"]);
    cluster.kubectl(&["delete", "pdb", "pair"]).await?;
    assert_eq!(cluster.bound("second").await?, "gpu-1");
    assert!(running(&cluster, "pair").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn pods_that_fit_together_share_one_eviction() -> Result<()> {
    let cluster = Cluster::start(2, json!({ "preemption": true })).await?;
    cluster.kubectl(&["create", "priorityclass", "production", "--value=1000"]).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3, "maxWait": "Forever" })).await?;
    for node in ["gpu-1", "gpu-2"] {
        cluster.place(&TestPod::batch(node).label("app", "batch").only_on(node)).await?;
        cluster.kubectl(&["wait", "--for=condition=Ready", "pod", node]).await?;
    }
    cluster.kubectl(&["create", "pdb", "batch", "--selector=app=batch", "--min-available=2"]).await?;
    for name in ["first", "second"] {
        cluster.create(&production(name)).await?;
        assert_says(cluster.held(name).await?, &["In its way", "PodDisruptionBudget"]);
    }
    cluster.kubectl(&["delete", "pdb", "batch"]).await?;
    assert_eq!(cluster.bound("first").await?, cluster.bound("second").await?);
    assert_eq!(running(&cluster, "batch").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_failed_eviction_is_told_as_a_fault_and_a_refused_one_is_not() -> Result<()> {
    let cluster = Cluster::start(1, json!({ "preemption": true })).await?;
    cluster.kubectl(&["create", "priorityclass", "production", "--value=1000"]).await?;
    cluster.set_budget("agent", json!({ "maxDF": 3, "maxWait": "Forever" })).await?;
    cluster.place(&TestPod::batch("batch").label("app", "batch")).await?;
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"],
    });
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    let refuse = move |_: &Value| {
        counter.fetch_add(1, Ordering::Relaxed);
        Answer::Refuse("it stays".into())
    };
    let keeper = cluster.add_webhook("Validating", "keeper", rule, refuse).await?;
    let fail_closed = r#"[{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]"#;
    cluster
        .kubectl(&["patch", "validatingwebhookconfiguration/keeper", "--type=json", "-p", fail_closed])
        .await?;

    cluster.create(&production("agent")).await?;
    eventually("the eviction is refused twice", || async {
        ensure!(asked.load(Ordering::Relaxed) >= 2);
        Ok(())
    })
    .await?;
    assert!(!cluster.held("agent").await?.contains("and cannot"));

    // With its webhook down, the API server answers 500.
    drop(keeper);
    cluster.explained("agent", "would evict for it, and cannot: Internal error").await?;
    assert_eq!(running(&cluster, "batch").await?, ["batch"]);
    cluster.kubectl(&["delete", "validatingwebhookconfiguration/keeper"]).await?;
    cluster.bound("agent").await.map(drop)
}
