//! How long pods take to be bound, on a real control plane with the scheduler's default rate limit.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, wait::await_condition, watcher};
use serde_json::json;
use tailgate_sandbox::{
    GpuNode, Kubelet, Replica, Sandbox, TestPod, eventually, fleet::mixed_servers, node_of,
};

const TAILGATE: &str = env!("CARGO_BIN_EXE_tailgate");
const AT_ONCE: usize = 16;

#[tokio::main]
async fn main() -> Result<()> {
    let (without, with) = (fleet(false).await?, fleet(true).await?);
    let ratio = with.div_duration_f64(without);
    println!(
        "1,000 pods on 300 nodes, half closed: {with:.1?}; without tailgate {without:.1?}; ratio {ratio:.2}"
    );
    let (without, with) = (lone_pods(false).await?, lone_pods(true).await?);
    println!("one pod that has room, at the median: bound in {with:.0?}; without tailgate {without:.0?}");
    let (longest, all) = beside_a_burst().await?;
    println!(
        "60 mixed servers on two nodes of 8 GPUs: bound in {all:.1?}; another namespace's pods in at most {longest:.1?}"
    );
    for _ in 0..3 {
        println!("44 pods that prefer the same nodes, room for 40 on 20: settled in {:.1?}", crowd().await?);
    }
    Ok(())
}

/// Half of the nodes have an agent, and a thousand batch pods arrive.
async fn fleet(guarded: bool) -> Result<Duration> {
    let bench = Bench::start(300, 8, guarded).await?;
    let closed = &bench.nodes[..150];
    let agents = closed.iter().map(|node| TestPod::agent(&format!("agent-{node}")).only_on(node));
    bench.bind(agents.collect(), closed.len()).await?;
    tokio::time::sleep(Duration::from_secs(5)).await;

    let started = Instant::now();
    let placed = bench
        .bind((0..1000).map(|number| TestPod::batch(&format!("batch-{number}"))).collect(), 1000)
        .await?;
    let elapsed = started.elapsed();
    ensure!(!guarded || placed.values().all(|node| !closed.contains(node)), "a batch pod joined an agent");
    bench.sandbox.stop();
    Ok(elapsed)
}

/// Agents and batch pods in turn, each created when the last is bound.
async fn lone_pods(guarded: bool) -> Result<Duration> {
    let (bench, mut waits) = (Bench::start(20, 4, guarded).await?, Vec::new());
    for number in 0..41 {
        let name = format!("pod-{number}");
        let pod = if number % 2 == 0 { TestPod::agent(&name) } else { TestPod::batch(&name) };
        let bound = watcher::Config::default().fields(&format!("metadata.name={name},spec.nodeName!="));
        let mut events = watcher(bench.sandbox.pods("default"), bound).boxed();
        while !matches!(events.try_next().await?, Some(watcher::Event::InitDone)) {}
        let started = Instant::now();
        tokio::try_join!(bench.sandbox.create(&pod), async { Ok(events.try_next().await?) })?;
        waits.push(started.elapsed());
    }
    bench.sandbox.stop();
    waits.sort();
    Ok(waits[waits.len() / 2])
}

/// The longest wait of pods that have a node to themselves, while another namespace's burst is planned; and the burst's.
async fn beside_a_burst() -> Result<(Duration, Duration)> {
    let bench = Bench::start(1, 64, true).await?;
    for name in ["big-0", "big-1"] {
        bench
            .sandbox
            .add_node(&GpuNode { gpus: 8, replicas: 10, ..GpuNode::new(name) }.label("pool", "big"))
            .await?;
    }
    bench.sandbox.add_namespace("other").await?;
    let servers = mixed_servers().map(|pod| pod.spec("nodeSelector", json!({"pool": "big"})));
    let (started, mut longest) = (Instant::now(), Duration::ZERO);
    let lone_pods = async {
        for number in 0..60 {
            let (name, created) = (format!("lone-{number}"), Instant::now());
            let pod = TestPod::gpu(&name).namespace("other").annotate("tailgate.dev/gpu-memory", "1Gi");
            bench.sandbox.create(&pod.only_on("gpu-0")).await?;
            await_condition(bench.sandbox.pods("other"), &name, |pod: Option<&_>| {
                pod.and_then(node_of).is_some()
            })
            .await?;
            longest = longest.max(created.elapsed());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        bound = bench.bind(servers.collect(), 60) => drop(bound?),
        failed = lone_pods => return failed,
    }
    let all = started.elapsed();
    bench.sandbox.stop();
    Ok((longest, all))
}

/// Memory leaves room for two pods on a GPU of four replicas. Settled is 40 bound, and 4 marked as held.
async fn crowd() -> Result<Duration> {
    let bench = Bench::start(20, 4, true).await?;
    let names: Vec<_> = (0..44).map(|number| format!("batch-{number}")).collect();
    let pod = |name: &String| {
        TestPod::batch(name).annotate("tailgate.dev/gpu-memory", "45%").prefer(&bench.nodes[..3])
    };

    let started = Instant::now();
    let placed = bench.bind(names.iter().map(pod).collect(), 40).await?;
    for name in names.iter().filter(|name| !placed.contains_key(*name)) {
        bench.sandbox.marked(name, "held").await?;
    }
    let elapsed = started.elapsed();
    bench.sandbox.stop();
    Ok(elapsed)
}

struct Bench {
    nodes: Vec<String>,
    _replicas: Vec<Replica>,
    _kubelet: Kubelet,
    sandbox: Sandbox,
}

impl Bench {
    async fn start(nodes: usize, replicas: u32, guarded: bool) -> Result<Self> {
        let sandbox = Sandbox::start().await?;
        let nodes: Vec<_> = (0..nodes).map(|number| format!("gpu-{number}")).collect();
        for name in &nodes {
            sandbox.add_node(&GpuNode { replicas, ..GpuNode::new(name) }).await?;
        }
        let mut servers = Vec::new();
        if guarded {
            sandbox.install(json!({})).await?;
            servers = vec![sandbox.serve(TAILGATE).await?, sandbox.serve(TAILGATE).await?];
            eventually("budgets can be made", || sandbox.budget("agent", json!({"maxDF": 3}))).await?;
        }
        tokio::time::sleep(Duration::from_secs(3)).await;
        Ok(Self { nodes, _replicas: servers, _kubelet: sandbox.kubelet(), sandbox })
    }

    /// Creates the pods, and returns the nodes of the first `room` to be bound.
    async fn bind(&self, pods: Vec<TestPod>, room: usize) -> Result<BTreeMap<String, String>> {
        let app = pods[0].0["metadata"]["labels"]["app"].as_str().context("the pods have no app")?;
        let bound = watcher::Config::default().labels(&format!("app={app}")).fields("spec.nodeName!=");
        let watch = async {
            let mut bound = watcher(self.sandbox.pods("default"), bound).applied_objects().boxed();
            let mut placed = BTreeMap::new();
            while placed.len() < room {
                let pod = bound.try_next().await?.context("the watch ended")?;
                placed.insert(pod.name_any(), node_of(&pod).unwrap_or_default().to_owned());
            }
            anyhow::Ok(placed)
        };
        let create = stream::iter(&pods).map(|pod| self.sandbox.create(pod)).buffer_unordered(AT_ONCE);
        let both = async { tokio::try_join!(watch, create.try_for_each(async |_| Ok(()))) };
        Ok(tokio::time::timeout(Duration::from_secs(600), both).await.context("the pods were not bound")??.0)
    }
}
