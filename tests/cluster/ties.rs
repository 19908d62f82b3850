//! What ties a pod to some nodes, or to other pods, is read as the real scheduler reads it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailgate_sandbox::{Ran, TestPod, assert_says, eventually, node_of};

use crate::harness::{BINARY, Cluster};

fn with_port(mut pod: TestPod) -> TestPod {
    pod.0["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 8080}]);
    pod
}

/// A volume that only the node can reach, and the claim that is bound to it.
fn local_volume(node: &str) -> Value {
    let host =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let volume = json!({
        "accessModes": modes, "capacity": size, "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [host]}},
    });
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": "data", "storageClassName": ""});
    let object =
        |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec});
    let items = [object("PersistentVolume", volume), object("PersistentVolumeClaim", claim)];
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

#[tokio::test]
async fn no_pod_is_sent_or_moved_where_the_scheduler_would_refuse_it() -> Result<()> {
    let cluster = Cluster::start(2, json!({"maxBusyPerGpu": 0})).await?;
    cluster.set_budget("agent", json!({"maxDF": 100, "maxWait": "Forever"})).await?;
    cluster.apply(&local_volume("gpu-1").to_string()).await?;
    cluster.place(&TestPod::cpu("cache").label("app", "cache").only_on("gpu-1")).await?;
    cluster.place(&with_port(TestPod::cpu("listener")).only_on("gpu-2")).await?;
    let term =
        json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "kubernetes.io/hostname"});
    let near = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let agent = || TestPod::agent("agent");

    // Only another namespace's pod could move in the agent's place, and a budget gives no right to that.
    cluster.add_namespace("other").await?;
    cluster.create(&TestPod::batch("batch").namespace("other").only_on("gpu-1")).await?;
    for (pod, stays) in [
        (agent().spec("volumes", volumes), "fits on no other node"),
        (agent().spec("affinity", near), "fits on no other node"),
        (with_port(agent()), "fits on no other node"),
        (agent().spec("nodeName", "gpu-1"), "has its node in its controller's template"),
    ] {
        cluster.set_budget("agent", json!({"maxDF": 100})).await?;
        cluster.workload("Deployment", &pod, json!({})).await?;
        assert_eq!(cluster.bound(&cluster.only_pod("agent").await?).await?, "gpu-1");
        cluster.set_budget("agent", json!({"maxDF": 3})).await?;
        let advice = Ran::from(cluster.command(BINARY).args(["advise", "rebalance"]).output().await?);
        assert_says(&advice.stdout, &["No moves", stays]);
        cluster.kubectl(&["delete", "deployment", "agent", "--cascade=foreground"]).await?;
    }

    let term =
        json!({"labelSelector": {"matchLabels": {"app": "agent"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    cluster.place(&TestPod::cpu("shy").spec("affinity", apart).only_on("gpu-2")).await?;
    cluster.create(&agent()).await?;
    eventually("it is told of the other pod's term", || async {
        let why = cluster.held("agent").await?;
        ensure!(why.contains("gpu-2: ruled out by an affinity or anti-affinity"), "{why}");
        Ok(())
    })
    .await?;
    cluster.delete("agent").await?;

    // Two gangs of two, and memory for three of their pods.
    cluster.add_node(&tailgate_sandbox::GpuNode::new("gpu-3")).await?;
    for (name, gang) in [("a-1", "a"), ("b-1", "b"), ("a-2", "a"), ("b-2", "b")] {
        let pod = TestPod::gpu(name).label("app", gang).annotate("tailgate.dev/gpu-memory", "60%");
        let pod = pod.label("kueue.x-k8s.io/pod-group-name", gang);
        cluster.create(&pod.annotate("kueue.x-k8s.io/pod-group-total-count", "2")).await?;
    }
    let runs = async |gang| {
        eventually("the gang runs", || async {
            ensure!(cluster.labelled(gang).await?.iter().all(|pod| node_of(pod).is_some()));
            Ok(())
        })
        .await
    };
    runs("a").await?;
    assert_says(cluster.held("b-1").await?, &["only a part of its gang"]);
    cluster.held("b-2").await?;
    cluster.delete("a-1").await?;
    runs("b").await
}
