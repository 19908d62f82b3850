//! A Job that Kueue admits borrows a server's GPU, and gives it back. The agent's report is written by hand.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, eventually};

use crate::harness::Cluster;

fn server(name: &str) -> TestPod {
    TestPod::agent(name).annotate("tailgate.dev/gpu-memory", "60Gi")
}

fn yielding(name: &str) -> TestPod {
    TestPod::gpu(name)
        .label("app", name)
        .label("tailgate.dev/yield", "true")
        .annotate("tailgate.dev/gpu-memory", "60Gi")
}

/// A Job as Kueue's webhook leaves it: in a queue, and suspended until its quota is reserved.
fn queued(name: &str, policy: Value) -> Value {
    let pod = yielding(name).annotate("tailgate.dev/do-not-disrupt", "true");
    let mut pod = pod.spec("restartPolicy", "Never").spec("terminationGracePeriodSeconds", 3600).0;
    let metadata =
        json!({"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {"kueue.x-k8s.io/queue-name": "nightly"}},
        "spec": {
            "suspend": true,
            "backoffLimit": 0,
            "podFailurePolicy": policy,
            "template": {"metadata": metadata, "spec": pod["spec"].take()},
        },
    })
}

/// Fails with the API server's warnings, if there are any.
async fn create_unwarned(cluster: &Cluster, object: &Value) -> Result<String> {
    cluster.kubectl_with_input(&["create", "--warnings-as-errors", "-f", "-"], &object.to_string()).await
}

async fn roles(cluster: &Cluster) -> Result<Vec<Value>> {
    let tenants = cluster.ledgers().get("gpu-1").await?.data["spec"]["tenants"].take();
    Ok(tenants.as_array().into_iter().flatten().map(|entry| entry["inputs"]["role"].clone()).collect())
}

#[tokio::test]
async fn a_job_borrows_a_servers_gpu_and_gives_it_back() -> Result<()> {
    let cluster = Cluster::start(1, json!({"agent": {"yield": true}})).await?;
    cluster.set_budget("agent", json!({"maxDF": 8, "maxWait": "Forever"})).await?;
    for _ in 0..2 {
        cluster.report_lending(&GpuNode::new("gpu-1")).await?;
    }
    cluster.place(&server("night")).await?;

    let warning =
        create_unwarned(&cluster, &queued("fragile", Value::Null)).await.err().context("no warning")?;
    assert_says(warning.to_string(), &["podFailurePolicy", "DisruptionTarget"]);
    let ignore = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    create_unwarned(&cluster, &queued("train", ignore)).await?;
    cluster.kubectl(&["patch", "job", "train", "-p", r#"{"spec": {"suspend": false}}"#]).await?;
    let first = cluster.only_pod("train").await?;
    cluster.explained(&first, "It yields to the servers of its GPU").await?;
    let speed: f64 =
        cluster.pods("default").get(&first).await?.annotations()["tailgate.dev/predicted-speed"].parse()?;
    assert!((0.5..1.0).contains(&speed), "{speed}");
    assert_eq!(roles(&cluster).await?, [json!("server"), json!({"job": {"memoryMiB": 61440}})]);

    // The role outlasts the label, and so does what the job has agreed to.
    cluster.kubectl(&["label", "pod", &first, "tailgate.dev/yield-"]).await?;
    cluster.kubelet.set_termination(Duration::from_secs(2));
    cluster.create(&server("morning")).await?;
    let grace = eventually("the job is evicted", || async {
        cluster.pods("default").get(&first).await?.metadata.deletion_grace_period_seconds.context("it is not")
    });
    assert_eq!(grace.await?, 30);
    assert_says(&cluster.event(&first, "Preempted").await?, &["for default/morning", "borrowed"]);
    assert_eq!(cluster.bound("morning").await?, "gpu-1");

    let second = eventually("the Job goes on", || async {
        let name = cluster.only_pod("train").await?;
        ensure!(name != first);
        Ok(name)
    });
    let second = second.await?;
    cluster.held(&second).await?;
    cluster.delete("morning").await?;
    cluster.bound(&second).await?;

    cluster.kubectl(&["delete", "job", "train"]).await?;
    cluster.kubectl(&["create", "pdb", "kept", "--selector=app=kept", "--min-available=1"]).await?;
    let member = yielding("member").label("kueue.x-k8s.io/pod-group-name", "ring");
    for (pod, name, why) in
        [(yielding("kept"), "kept", "PodDisruptionBudget kept"), (member, "member", "member of a gang")]
    {
        cluster.create(&pod).await?;
        cluster.explained(name, why).await?;
        cluster.held(name).await?;
    }
    Ok(())
}
