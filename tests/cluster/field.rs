//! Engines, the GPU Operator's validator and DRA without the rights for it, before a real API server.

use anyhow::Result;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Options, Sandbox, TestPod, assert_says};

use crate::harness::{BINARY, Cluster};

#[tokio::test]
async fn pods_that_take_their_gpus_in_other_ways() -> Result<()> {
    let api_server_flags = vec!["--feature-gates=DRAExtendedResource=true".into()];
    let sandbox = Sandbox::start_with(Options { api_server_flags, ..Options::default() }).await?;
    let mut cluster = Cluster::on(sandbox, 1).await?;
    cluster.install_and_serve(json!({"dra": "Never"})).await?;
    cluster.set_budget("agent", json!({"maxDF": 3})).await?;
    engines_count_for_their_share(&cluster).await?;
    the_validator_counts_for_nothing(&cluster).await?;
    a_limit_that_dra_meets_is_let_through(&cluster).await
}

async fn engines_count_for_their_share(cluster: &Cluster) -> Result<()> {
    let engine = |name: &str| {
        let mut pod = TestPod::gpu(name);
        pod.0["spec"]["containers"][0]["args"] = json!(["vllm", "serve", "--gpu-memory-utilization=0.6"]);
        pod
    };
    cluster.place(&engine("first")).await?;
    cluster.create(&engine("second")).await?;
    cluster
        .explained(
            "second",
            "The neighbour (default/first) declares no tailgate.dev/gpu-memory, and vLLM takes 60%",
        )
        .await?;
    cluster.clear().await
}

async fn the_validator_counts_for_nothing(cluster: &Cluster) -> Result<()> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("../cli/field/validator.yaml"))?;
    let validator = TestPod(objects[3].clone());
    for namespace in ["gpu-operator", "team"] {
        cluster.add_namespace(namespace).await?;
        cluster.kubectl(&["-n", namespace, "create", "serviceaccount", "nvidia-operator-validator"]).await?;
    }
    cluster.create(&validator).await?;
    cluster.place(&TestPod::agent("router")).await?;
    let mut again = validator.clone();
    again.0["metadata"]["name"] = "again".into();
    cluster.create(&again).await?;
    assert_says(
        cluster.refusal(&validator.namespace("team")).await?,
        &["rejected", "a pod of another namespace"],
    );
    cluster.explained("router", "has a GPU to itself").await.map(drop)
}

/// The stock plugin's node is closed by the router, and the other node lists no GPU.
async fn a_limit_that_dra_meets_is_let_through(cluster: &Cluster) -> Result<()> {
    cluster.add_node(&GpuNode { gpus: 0, ..GpuNode::new("dra") }).await?;
    let object = |kind: &str, spec: Value| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "gpu"}, "spec": spec});
    let pool = json!({"name": "dra", "generation": 1, "resourceSliceCount": 1});
    let slice =
        json!({"driver": "gpu.nvidia.com", "nodeName": "dra", "pool": pool, "devices": [{"name": "gpu-0"}]});
    let class = json!({"extendedResourceName": "nvidia.com/gpu"});
    cluster
        .apply(&format!("{}\n---\n{}", object("DeviceClass", class), object("ResourceSlice", slice)))
        .await?;
    assert_eq!(cluster.place(&TestPod::batch("train")).await?, "dra");
    cluster.explained("train", "admitted unchecked: it gets its GPU through DRA").await?;
    let doctor = cluster.command(BINARY).arg("doctor").output().await?.stdout;
    assert_says(String::from_utf8(doctor)?, &["GPUs that DRA hands out are not guarded"]);
    Ok(())
}
