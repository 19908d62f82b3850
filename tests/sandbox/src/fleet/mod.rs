//! Applies a fleet to a fresh control plane, with tailgate or without, and tells where its pods went.
//!
//! The GPUs are H200s shared ten ways. The placements are real, and what they do to the pods is predicted.

mod picture;

use std::io::IsTerminal;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::Value;

pub use self::picture::svg;
use crate::{GpuNode, Sandbox, eventually, items, node_of, repository};

/// The pods of examples/fleet.
pub const EXAMPLE_PODS: usize = 40;
const REPLICAS: u32 = 10;
/// For the watches to catch up, before the pods come and after they have settled.
const PAUSE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenant {
    Batch,
    WithinBudget,
    OverBudget,
}

pub struct Outcome {
    /// Who is on each GPU.
    pub gpus: Vec<Vec<Tenant>>,
    pub held: usize,
    /// The batch pods' throughput alone ÷ that where they are, on average.
    pub slowdown: f64,
}

impl Outcome {
    pub fn gpus_used(&self) -> usize {
        self.gpus.iter().filter(|tenants| !tenants.is_empty()).count()
    }

    pub fn count(&self, kind: Tenant) -> usize {
        self.gpus.iter().flatten().filter(|tenant| **tenant == kind).count()
    }
}

/// Applies the manifests of so many pods with one command. Without the chart's `values`, tailgate is not installed.
pub async fn run(
    binary: &Path,
    manifests: &Path,
    pods: usize,
    nodes: usize,
    values: Option<Value>,
) -> Result<Outcome> {
    let sandbox = Sandbox::start().await?;
    for number in 0..nodes {
        sandbox.add_node(&node(number)).await?;
    }
    for namespace in ["agents", "batch"] {
        sandbox.add_namespace(namespace).await?;
    }
    let (_kubelet, mut _server) = (sandbox.kubelet(), None);
    if let Some(values) = values {
        sandbox.install(values).await?;
        _server = Some(sandbox.serve(binary).await?);
    } else {
        sandbox
            .apply(&std::fs::read_to_string(repository().join("deploy/chart/crds/tailgate.yaml"))?)
            .await?;
    }
    tokio::time::sleep(PAUSE).await;
    sandbox.kubectl(&["apply", "-f", &manifests.to_string_lossy()]).await?;
    let held = settle(&sandbox, pods).await?;
    let top = ask(binary, &["top", "--kubeconfig", &sandbox.kubeconfig().to_string_lossy()]).await?;
    sandbox.stop();

    let tenant = |tenant: &Value| match tenant["state"].as_str() {
        Some("over-budget") => Tenant::OverBudget,
        Some("no-budget") => Tenant::Batch,
        _ => Tenant::WithinBudget,
    };
    let tenants = |node: &Value| items(&node["tenants"]).iter().map(tenant).sorted().collect();
    let gpus = items(&top["nodes"]).iter().map(tenants).collect();
    Ok(Outcome { gpus, held, slowdown: slowdown(binary, &top).await? })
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

async fn slowdown(binary: &Path, top: &Value) -> Result<f64> {
    let throughputs = async |tenants: &[&str]| {
        let predicted = ask(binary, &[&["predict", "--gpu=NVIDIA-H200"], tenants].concat()).await?;
        anyhow::Ok(
            items(&predicted["tenants"])
                .iter()
                .filter_map(|tenant| tenant["throughput"].as_f64())
                .collect_vec(),
        )
    };
    let mut factors = Vec::new();
    for node in items(&top["nodes"]) {
        let tenants =
            items(&node["tenants"]).iter().filter_map(|tenant| tenant["class"].as_str()).collect_vec();
        if tenants.iter().any(|tenant| tenant.ends_with("@max")) {
            for (tenant, shared) in tenants.iter().zip(throughputs(&tenants).await?) {
                if tenant.ends_with("@max") {
                    factors.push(throughputs(&[tenant]).await?[0] / shared);
                }
            }
        }
    }
    Ok(factors.iter().sum::<f64>() / factors.len() as f64)
}

/// What a command of the binary prints as JSON.
pub async fn ask(binary: &Path, arguments: &[&str]) -> Result<Value> {
    let ran = tokio::process::Command::new(binary).args(arguments).arg("-o=json").output().await?;
    serde_json::from_slice(&ran.stdout).with_context(|| String::from_utf8_lossy(&ran.stderr).into_owned())
}

pub fn node(number: usize) -> GpuNode {
    GpuNode { replicas: REPLICAS, ..GpuNode::new(format!("gpu-{number:02}")) }
}
