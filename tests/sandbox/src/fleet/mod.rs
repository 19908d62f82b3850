//! Applies a fleet to a fresh control plane, with tailgate or without, and tells where its pods went.
//!
//! The GPUs are H200s shared ten ways. The placements are real, and what they do to the pods is predicted.

mod picture;

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, iproduct};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

pub use self::picture::svg;
use crate::{GpuNode, Sandbox, TestPod, eventually, find, items, node_of, repository};

const REPLICAS: u32 = 10;
/// For the watches to catch up, before the pods come and after they have settled.
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenant {
    Batch,
    Yielding,
    WithinBudget,
    OverBudget,
}

pub struct Outcome {
    /// Who is on each GPU.
    pub gpus: Vec<Vec<Tenant>>,
    pub held: usize,
    /// The sum of the batch pods' speeds.
    pub batch_work: f64,
}

/// What places the pods.
pub enum Setup {
    /// The stock scheduler, with no tailgate installed.
    Stock,
    /// Tailgate, with these values of the chart.
    Tailgate(Value),
    /// Tailgate, on nodes whose agents report that they lend.
    Lending,
    /// Tailgate packs the servers. The Jobs have a pool of so many whole GPUs besides, and wait their turn for those.
    TwoPools(usize),
}

impl Outcome {
    pub fn gpus_used(&self) -> usize {
        self.gpus.iter().filter(|tenants| !tenants.is_empty()).count()
    }

    pub fn count(&self, kind: Tenant) -> usize {
        self.gpus.iter().flatten().filter(|tenant| **tenant == kind).count()
    }
}

/// Runs examples/lending on as many GPUs as `advise pack --yield` says: with the stock scheduler, and with lending. Then
/// it runs on two pools that do at least as much batch work. `show` gets each outcome as it comes.
pub async fn compare(
    binary: &Path,
    mut show: impl FnMut(&str, &Outcome),
) -> Result<Vec<(&'static str, Outcome)>> {
    let example = repository().join("examples/lending");
    let plan =
        ask(binary, &["advise", "pack", "--yield", "--gpu=NVIDIA-H200", "-f", &example.to_string_lossy()])
            .await?;
    let gpus = |row| find(&plan["comparison"], "name", row)["gpus"].as_u64().context("a row has no GPUs");
    let (pods, nodes) = (gpus("one GPU per pod")? as usize, gpus("tailgate")? as usize);
    let mut outcome = async |title, setup| {
        let outcome = run(binary, &example, pods, nodes, setup).await?;
        show(title, &outcome);
        anyhow::Ok((title, outcome))
    };
    let stock = outcome("The stock scheduler", Setup::Stock).await?;
    let lending = outcome("Tailgate, with lending", Setup::Lending).await?;
    let pools =
        outcome("Two pools, well packed", Setup::TwoPools(lending.1.batch_work.ceil() as usize)).await?;
    Ok(vec![stock, pools, lending])
}

/// Applies the manifests of so many pods with one command.
pub async fn run(
    binary: &Path,
    manifests: &Path,
    pods: usize,
    nodes: usize,
    setup: Setup,
) -> Result<Outcome> {
    let sandbox = Sandbox::start().await?;
    let batch_pool = if let Setup::TwoPools(gpus) = setup { gpus } else { 0 };
    for number in 0..nodes + batch_pool {
        let whole = GpuNode { replicas: 1, ..node(number) }.label("pool", "batch");
        sandbox.add_node(&if number < nodes { node(number).label("pool", "agents") } else { whole }).await?;
    }
    for namespace in ["agents", "batch"] {
        sandbox.add_namespace(namespace).await?;
    }
    let (_kubelet, mut _server) = (sandbox.kubelet(), None);
    let values = match &setup {
        Setup::Stock => None,
        Setup::Tailgate(values) => Some(values.clone()),
        Setup::Lending => Some(json!({"agent": {"enabled": true, "chooseGpu": true, "yield": true}})),
        Setup::TwoPools(_) => Some(json!({})),
    };
    if let Some(values) = values {
        sandbox.install(values).await?;
        _server = Some(sandbox.serve(binary).await?);
    } else {
        sandbox
            .apply(&std::fs::read_to_string(repository().join("deploy/chart/crds/tailgate.yaml"))?)
            .await?;
    }
    if matches!(setup, Setup::Lending) {
        // The server believes a report once it has seen it renewed.
        for number in (0..nodes).chain(0..nodes) {
            sandbox.report_lending(&node(number)).await?;
        }
    }
    tokio::time::sleep(PAUSE).await;
    let listed = sandbox
        .kubectl(&["create", "--dry-run=client", "-o=json", "-f", &manifests.to_string_lossy()])
        .await?;
    let mut objects: Vec<Value> = serde_json::Deserializer::from_str(&listed).into_iter().try_collect()?;
    for workload in
        objects.iter_mut().filter(|object| batch_pool > 0 && !object["spec"]["template"].is_null())
    {
        workload["spec"]["template"]["spec"]["nodeSelector"] =
            json!({"pool": workload["metadata"]["namespace"]});
    }
    // A pod that came before its budget or its profile would be placed without them.
    objects.sort_by_key(|object| object["apiVersion"] != "tailgate.dev/v1alpha1");
    sandbox.apply(&objects.iter().join("\n---\n")).await?;
    let held = settle(&sandbox, pods).await?;
    let top = ask(binary, &["top", "--kubeconfig", &sandbox.kubeconfig().to_string_lossy()]).await?;
    sandbox.stop();

    let tenant = |tenant: &Value| match tenant["state"].as_str() {
        Some("over-budget") => Tenant::OverBudget,
        Some("no-budget") if tenant["yields"] == true => Tenant::Yielding,
        Some("no-budget") => Tenant::Batch,
        _ => Tenant::WithinBudget,
    };
    let tenants = |node: &Value| items(&node["tenants"]).iter().map(tenant).sorted().collect();
    let gpus = items(&top["nodes"]).iter().map(tenants).collect();
    let speeds = items(&top["nodes"])
        .iter()
        .flat_map(|node| items(&node["tenants"]))
        .filter_map(|pod| pod["speed"].as_f64());
    Ok(Outcome { gpus, held, batch_work: speeds.sum() })
}

/// Waits until each pod is bound or held, and returns how many are held. A terminal shows the count rise.
async fn settle(sandbox: &Sandbox, pods: usize) -> Result<usize> {
    let (api, of_fleet) =
        (Api::<Pod>::all(sandbox.client()), ListParams::default().labels("tailgate.dev/class"));
    let show = |text: &str| {
        if std::io::stderr().is_terminal() {
            eprint!("{text:40}\r");
        }
    };
    let is_held = |pod: &&Pod| {
        node_of(pod).is_none() && pod.annotations().get("tailgate.dev/verdict").is_some_and(|is| is == "held")
    };
    let settled = || async {
        let found = api.list(&of_fleet).await?.items;
        let nodes = found.iter().filter_map(node_of).collect_vec();
        show(&format!("{} of {pods} pods bound, on {} GPUs", nodes.len(), nodes.iter().unique().count()));
        let held = found.iter().filter(is_held).count();
        ensure!(nodes.len() + held == pods, "some pods still wait");
        Ok(held)
    };
    eventually("the fleet has settled", settled).await?;
    tokio::time::sleep(PAUSE).await;
    let held = eventually("the fleet stays settled", settled).await;
    show("");
    held
}

/// What a command of the binary prints as JSON.
pub async fn ask(binary: &Path, arguments: &[&str]) -> Result<Value> {
    let ran = tokio::process::Command::new(binary).args(arguments).arg("-o=json").output().await?;
    serde_json::from_slice(&ran.stdout).with_context(|| String::from_utf8_lossy(&ran.stderr).into_owned())
}

pub fn node(number: usize) -> GpuNode {
    GpuNode { replicas: REPLICAS, ..GpuNode::new(format!("gpu-{number:02}")) }
}

/// Sixty servers of five classes, each at four rates. The budget `agent` selects them.
pub fn mixed_servers() -> impl Iterator<Item = TestPod> {
    let classes =
        [("fft", 50), ("builtin-search", 25), ("gemm", 7), ("resnet-eager", 7), ("builtin-decode", 2)];
    iproduct!(classes, 1..=4, 0..3).map(|((class, step), times, replica)| {
        let pod =
            TestPod::gpu(&format!("{class}-{times}-{replica}")).class(class, &(step * times).to_string());
        pod.label("app", "agent").annotate("tailgate.dev/gpu-memory", "4Gi")
    })
}
