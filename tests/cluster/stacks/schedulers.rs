//! HAMi and KAI, as stand-ins, in one cluster with the stock plugin.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use serde_json::json;
use tailgate_sandbox::{
    GpuNode, TestPod, assert_says, eventually,
    stacks::{hami, kai},
};

use crate::harness::Cluster;

#[tokio::test]
async fn hami_and_kai_are_guarded_beside_the_stock_plugin() -> Result<()> {
    let mut cluster = Cluster::start(1, json!({})).await?;
    cluster.set_budget("agent", json!({"maxDF": 3})).await?;
    hami_is_steered_to_a_gpu(&cluster).await?;
    let _kai = cluster.add_kai().await?;
    kai_is_steered_to_a_node(&cluster).await?;

    cluster.server = None;
    cluster.create(&kai::reservation("kai-1", "later")).await?;
    cluster.create(&TestPod::cpu("web").annotate("gpu-memory", "not for KAI")).await?;
    for pod in [TestPod::cpu("memory-only").by_hami(1000), TestPod::cpu("fraction").by_kai("0.5")] {
        assert_says(cluster.refusal(&pod).await?, &["failed calling webhook"]);
    }
    Ok(())
}

async fn hami_is_steered_to_a_gpu(cluster: &Cluster) -> Result<()> {
    let _hami = cluster.add_hami().await?;
    let node = hami::node(&GpuNode { gpus: 3, ..GpuNode::new("hami") });
    cluster.kubectl_with_input(&["create", "-f=-"], &node.to_string()).await?;
    let get = async |name: &str| cluster.pods("default").get(name).await;
    let gpu_of = async |name: &str| {
        cluster.bound(name).await?;
        hami::allocated(&get(name).await?).map(|(gpu, _)| gpu.to_owned()).context("it has no GPU")
    };
    // HAMi would put every pod on the first GPU that it may.
    let not_first = |pod: TestPod| pod.by_hami(4000).annotate(hami::AVOID, "GPU-hami-0");
    cluster.create(&not_first(TestPod::agent("agent"))).await?;
    let of_agent = gpu_of("agent").await?;
    cluster.create(&not_first(TestPod::batch("batch"))).await?;
    let of_batch = gpu_of("batch").await?;
    assert!(of_agent != of_batch && ![&of_agent, &of_batch].contains(&&"GPU-hami-0".to_owned()));
    assert_eq!(get("batch").await?.annotations()[hami::AVOID], format!("GPU-hami-0,{of_agent}"));
    cluster.create(&TestPod::agent("second").by_hami(4000)).await?;
    assert_eq!(gpu_of("second").await?, of_agent);
    cluster.explained("second", "default/agent").await?;

    // Its cores buy the agent nothing.
    let mut pinned = TestPod::batch("pinned").by_hami(4000).annotate("nvidia.com/use-gpuuuid", &of_agent);
    cluster.create(&pinned).await?;
    assert_says(cluster.held("pinned").await?, &["budget default/agent"]);
    assert_says(cluster.refusal(&TestPod::gpu("huge").by_hami(200_000)).await?, &["195 GiB"]);

    // A scheduler that heeds nothing is stopped at the binding.
    pinned.0["metadata"]["name"] = "reckless".into();
    let pinned = pinned
        .spec("schedulerName", "reckless")
        .annotate(hami::ALLOCATED, &format!("{of_agent},NVIDIA,4000,0:;"));
    cluster.create(&pinned).await?;
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "reckless"}, "target": {"name": "hami"}});
    let refusal = cluster
        .kubectl_with_input(&["create", "-f=-"], &binding.to_string())
        .await
        .expect_err("it is refused");
    assert_says(refusal.to_string(), &["held", "budget default/agent"]);
    cluster.delete("reckless").await?;

    assert_eq!(cluster.place(&TestPod::batch("stock").only_on("gpu-1")).await?, "gpu-1");
    assert_says(cluster.json("top").await?, &[&of_agent, &of_batch]);
    cluster.delete("agent").await?;
    cluster.delete("second").await?;
    assert_eq!(gpu_of("pinned").await?, of_agent);
    cluster.clear().await?;
    cluster.kubectl(&["delete", "nodes", "--all"]).await.map(drop)
}

async fn kai_is_steered_to_a_node(cluster: &Cluster) -> Result<()> {
    for (name, gpus) in [("kai-1", 1), ("kai-2", 2)] {
        cluster.add_node(&GpuNode { gpus, replicas: 1, ..GpuNode::new(name) }).await?;
    }
    assert_eq!(cluster.place(&TestPod::agent("agent").by_kai("0.25").only_on("kai-1")).await?, "kai-1");
    assert_eq!(cluster.place(&TestPod::agent("second").by_kai("0.25")).await?, "kai-1");
    assert_eq!(cluster.place(&TestPod::batch("batch").by_kai("0.5")).await?, "kai-2");
    assert_says(cluster.explained("second", "default/agent").await?, &["admitted"]);

    // KAI would put it beside the batch job, though the node has an empty GPU.
    cluster.create(&TestPod::agent("third").by_kai("0.25").only_on("kai-2")).await?;
    assert_says(cluster.held("third").await?, &["KAI picks one"]);
    // So the pod that asks an autoscaler for a node must not take that GPU either.
    cluster.add_namespace(kai::SCALING).await?;
    let affinity = json!(cluster.pods("default").get("third").await?.spec)["affinity"].clone();
    cluster.create(&kai::scaling("third", &affinity).only_on("kai-2")).await?;
    let scaling = eventually("the scheduler turns the scaling pod down", async || {
        let pod = json!(cluster.pods(kai::SCALING).get("default-third").await?);
        let message = &pod["status"]["conditions"][0]["message"];
        ensure!(message.to_string().contains("anti-affinity"), "{message}");
        Ok(pod)
    })
    .await?;
    assert_eq!(scaling["spec"]["affinity"], affinity);
    cluster.pods(kai::SCALING).delete("default-third", &Default::default()).await?;
    // Once the batch job's GPU is full, only the empty one is left.
    cluster.place(&TestPod::batch("filler").by_kai("0.5").only_on("kai-2")).await?;
    assert_eq!(cluster.bound("third").await?, "kai-2");

    let top = cluster.json("top").await?;
    assert_eq!(
        (&top["totals"]["overBudget"], top.to_string().contains("gpu-reservation")),
        (&json!(0), false)
    );
    let edit = ["annotate", "pod", "batch", "gpu-fraction-"];
    assert_says(
        cluster.kubectl(&edit).await.expect_err("it is refused").to_string(),
        &["would keep its GPU"],
    );
    Ok(())
}
