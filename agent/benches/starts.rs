//! Starts pods in bursts on a real node with 8 GPUs, while the kubelet, the plugin and the agent restart.
//!
//! Tailgate is paused. The benchmark chooses the GPUs, and holds pods while the report says `Restarting`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::{TryStreamExt, future::try_join_all};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tailgate_api::{
    keys,
    report::{ChoosingState, GpuReport, ReportSpec},
};
use tailgate_sandbox::{
    DevicePlugin, GpuNode, Options, RealCluster, RealNode, TestPod, Tool, eventually, gpu_uuid, output,
    repository,
};
use tokio::time::sleep;

const BURST: usize = 20;
const AGENTS: &str = "tailgate-agent";
/// The containers of the pods, in turn.
const SHAPES: [&[(&str, u32)]; 7] = [
    &[("main", 1)],
    &[("init", 1), ("main", 1)],
    &[("main", 2)],
    &[("main", 1)],
    &[("init", 1), ("main", 0)],
    &[("sidecar", 1), ("main", 1)],
    &[("main", 1)],
];

#[derive(Parser)]
struct Args {
    /// Relative to the checkout.
    #[arg(long, default_value = "target/release/tailgate")]
    binary: PathBuf,
    #[arg(long, default_value_t = 25)]
    bursts: usize,
    /// On the oldest Kubernetes that tailgate supports.
    #[arg(long)]
    oldest: bool,
    /// For comparison: the plugin registers with the kubelet itself.
    #[arg(long)]
    without_agent: bool,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

/// What happens in the middle of a burst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Restart {
    Nothing,
    Kubelet,
    Plugin,
    AgentCrash,
    AgentUpgrade,
}

#[derive(Debug, Default)]
struct Tally {
    as_expected: usize,
    /// For each pod on another GPU, the time from its admission until the report had the true one.
    misses: Vec<Duration>,
    failed: usize,
    /// Until the agent reported that choosing works again.
    recoveries: Vec<Duration>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let bench = Bench::start(&args).await?;
    println!("median time from binding to admission: {:.1?}", bench.admission_time().await?);
    let restarts =
        [Restart::Nothing, Restart::Kubelet, Restart::Plugin, Restart::AgentCrash, Restart::AgentUpgrade];
    let mut tallies = BTreeMap::<Restart, Tally>::new();
    let mut log = BTreeSet::new();
    for (number, restart) in restarts.into_iter().cycle().take(args.bursts).enumerate() {
        let is_possible = bench.has_agent || restart < Restart::AgentCrash;
        let restart = if is_possible { restart } else { Restart::Nothing };
        if restart == Restart::AgentCrash {
            let script = format!("grep -E 'VmHWM|RssAnon' /proc/{}/status", bench.agent().await?);
            let status = bench.node.shell(&script).await?;
            println!("the agent's memory: {}", Vec::from_iter(status.split_whitespace()).join(" "));
        }
        bench.burst(number, restart, tallies.entry(restart).or_default()).await?;
        if bench.has_agent {
            let printed =
                bench.cluster.kubectl(&["--namespace", AGENTS, "logs", "daemonset/tailgate-agent"]).await?;
            log.extend(printed.lines().map(String::from));
        }
    }
    print_answers(&log);
    for (restart, Tally { as_expected, misses, failed, recoveries }) in tallies {
        println!(
            "{restart:?}: {as_expected} started as expected, {failed} failed; misses reported after {misses:.1?}; \
             working after {recoveries:.1?}"
        );
    }
    bench.cluster.supervisor().silence();
    Ok(())
}

/// From the agent's log: how long its answers took, and why it left some to the plugin.
fn print_answers(log: &BTreeSet<String>) {
    let entries = log.iter().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut times = Vec::new();
    for entry in entries {
        times.extend(entry["micros"].as_u64().map(Duration::from_micros));
        entry["doubt"].as_str().inspect(|doubt| println!("left to the plugin: {doubt}"));
    }
    times.sort();
    if let Some(longest) = times.last() {
        println!("{} answers: median {:.1?}, longest {longest:.1?}", times.len(), times[times.len() / 2]);
    }
}

struct Bench {
    cluster: RealCluster,
    node: Arc<RealNode>,
    has_agent: bool,
}

impl Bench {
    async fn start(args: &Args) -> Result<Self> {
        let kubernetes = if args.oldest { Tool::OldestKubernetes } else { Tool::Kubernetes };
        let cluster = RealCluster::start(Options { kubernetes, ..Options::default() }).await?;
        let cluster = cluster.context("real nodes cannot run here")?;
        let node = cluster.start_node(&GpuNode { gpus: 8, replicas: 10, ..GpuNode::new("gpu-1") }).await?;
        let bench = Self { cluster, node, has_agent: !args.without_agent };
        if bench.has_agent {
            let binary = repository().join(&args.binary);
            bench.cluster.deploy(&binary, json!({"replicas": 1, "agent": {"chooseGpu": true}})).await?;
            output(bench.cluster.command(&binary).arg("pause"), "").await?;
            eventually("the agent reports", || bench.report()).await?;
        }
        // The default, which decides how long the scheduler goes on sending pods to a node that has lost its plugin.
        bench.node.configure_kubelet(json!({"nodeStatusUpdateFrequency": "10s"})).await?;
        bench.restart(Restart::Plugin).await?;
        Ok(bench)
    }

    /// One pod at a time, on an idle node.
    async fn admission_time(&self) -> Result<Duration> {
        let mut changes = pin!(watcher(self.cluster.pods("default"), Default::default()).applied_objects());
        let mut times = Vec::new();
        for number in 0..21 {
            let pod = pod(&format!("single-{number}"), SHAPES[0], number % 8).spec("nodeName", "gpu-1");
            let started = Instant::now();
            let name = self.cluster.create(&pod).await?.name_any();
            while let Some(pod) = changes.try_next().await?
                && (pod.name_any() != name || pod.status.is_none_or(|status| status.start_time.is_none()))
            {
            }
            times.push(started.elapsed());
            sleep(Duration::from_millis(400)).await;
        }
        self.clear().await?;
        times.sort();
        Ok(times[times.len() / 2])
    }

    async fn burst(&self, burst: usize, restart: Restart, tally: &mut Tally) -> Result<()> {
        let start = async |number: usize| {
            sleep(Duration::from_millis(50) * number as u32).await;
            let gpu = (burst + number / 3) as u32 % 8;
            self.start_pod(&format!("pod-{burst}-{number}"), SHAPES[number % SHAPES.len()], gpu).await
        };
        let disturb = async {
            sleep(Duration::from_millis(25) * BURST as u32).await;
            self.restart(restart).await
        };
        let (outcomes, recovery) = tokio::try_join!(try_join_all((0..BURST).map(start)), disturb)?;
        tally.recoveries.extend(recovery);
        for outcome in outcomes {
            match outcome {
                Outcome::AsExpected => tally.as_expected += 1,
                Outcome::Miss(reported_after) => tally.misses.push(reported_after),
                Outcome::Failed => tally.failed += 1,
            }
        }
        self.clear().await
    }

    async fn start_pod(&self, name: &str, shape: &[(&str, u32)], gpu: u32) -> Result<Outcome> {
        if self.has_agent {
            self.until_it_works(SystemTime::UNIX_EPOCH).await?;
        }
        self.cluster.create(&pod(name, shape, gpu)).await?;
        let gpu_containers = || shape.iter().filter(|(_, replicas)| *replicas > 0).map(|(name, _)| *name);
        let until = async |what: &str, test: &dyn Fn(&Pod) -> bool| {
            eventually(&format!("{name} {what}"), || async {
                let pod = self.cluster.pods("default").get(name).await?;
                ensure!(test(&pod), "{:?}", pod.status);
                Ok(pod)
            })
            .await
        };
        until("is admitted", &|pod| pod.status.as_ref().is_some_and(|s| s.start_time.is_some())).await?;
        let admitted = Instant::now();
        let has_failed = |pod: &Pod| pod.status.as_ref().and_then(|s| s.phase.as_deref()) == Some("Failed");
        let has_begun = |pod: &Pod| gpu_containers().all(|name| self.node.gpus_of(pod, name).is_ok());
        let pod = until("starts or fails", &|pod| has_failed(pod) || has_begun(pod)).await?;
        if has_failed(&pod) {
            return Ok(Outcome::Failed);
        }
        let is_right = |container| self.node.gpus_of(&pod, container).is_ok_and(|got| got == [gpu_uuid(gpu)]);
        if !self.has_agent || gpu_containers().all(is_right) {
            return Ok(Outcome::AsExpected);
        }
        eventually(&format!("the report has the GPU of {name}"), || async {
            let facts = self.report().await?.pods.remove(&*pod.uid().unwrap_or_default());
            let mut reported = facts.context("it lacks the pod")?.devices.into_values().flatten();
            ensure!(reported.any(|reported| *reported != gpu_uuid(gpu)), "it has the chosen one");
            Ok(Outcome::Miss(admitted.elapsed()))
        })
        .await
    }

    /// Returns the time until choosing works again.
    async fn restart(&self, restart: Restart) -> Result<Option<Duration>> {
        let (started, before) = (Instant::now(), SystemTime::now());
        match restart {
            Restart::Nothing => return Ok(None),
            Restart::Kubelet => self.node.restart_kubelet().await?,
            Restart::Plugin if !self.has_agent => self.node.plugin().start()?,
            Restart::Plugin => self.node.plugin().start_with_kubelet_socket(DevicePlugin::AGENTS_SOCKET)?,
            Restart::AgentCrash => {
                drop(self.node.shell(&format!("kill -KILL {}", self.agent().await?)).await?)
            }
            Restart::AgentUpgrade => {
                self.cluster.kubectl(&["--namespace", AGENTS, "delete", "pods", "--all"]).await?;
            }
        }
        let mut recovery = None;
        if self.has_agent {
            let endpoint = self.node.path("/var/lib/kubelet/device-plugins/tailgate-nvidia-gpu.sock");
            let registered = eventually("the agent registers again", || async {
                let made = std::fs::metadata(&endpoint)?.modified()?;
                ensure!(made > before, "it has not");
                Ok(made)
            });
            self.until_it_works(registered.await?).await?;
            recovery = Some(started.elapsed());
        }
        self.node.until_it_offers(DevicePlugin::RESOURCE, 80, 80).await?;
        Ok(recovery)
    }

    async fn until_it_works(&self, since: SystemTime) -> Result<()> {
        eventually("choosing works", || async {
            let ReportSpec { renewed, choosing, .. } = self.report().await?;
            let works = choosing.as_ref().is_some_and(|choosing| choosing.state == ChoosingState::Working);
            ensure!(works && SystemTime::from(renewed) > since, "{choosing:?}");
            Ok(())
        })
        .await
    }

    async fn report(&self) -> Result<ReportSpec> {
        Ok(Api::<GpuReport>::all(self.cluster.client()).get("gpu-1").await?.spec)
    }

    /// The id of its process on the node.
    async fn agent(&self) -> Result<u32> {
        let pod = self.cluster.pods(AGENTS).list(&Default::default()).await?.items.pop();
        self.node.pid_of(&pod.context("the agent has no pod")?, "agent")
    }

    async fn clear(&self) -> Result<()> {
        let pods = self.cluster.pods("default");
        pods.delete_collection(&Default::default(), &Default::default()).await?;
        eventually("the pods are gone", || async {
            let left = pods.list_metadata(&Default::default()).await?.items.len();
            ensure!(left == 0, "{left} are left");
            Ok(())
        })
        .await
    }
}

enum Outcome {
    AsExpected,
    Miss(Duration),
    Failed,
}

/// In the node's own network, because setting up another takes most of a start.
fn pod(name: &str, shape: &[(&str, u32)], gpu: u32) -> TestPod {
    let pod = TestPod::with_containers(name, shape.iter().copied());
    let pod = pod.spec("hostNetwork", true).spec("terminationGracePeriodSeconds", 1);
    pod.annotate(keys::CHOSEN_GPUS, &gpu.to_string())
}
