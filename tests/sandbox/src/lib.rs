//! A local control plane with pretend GPU nodes, for tests and for newcomers.
//!
//! etcd, the API server, the scheduler and the controller manager are the real programs. Two things
//! stand in for what needs machines: [`Kubelet`], and a proxy in place of the chart's Service.
//! A [`RealCluster`] needs neither, but it takes root and starts more slowly.
//!
//! ```no_run
//! # use tailgate_sandbox::{GpuNode, Sandbox};
//! # async fn example() -> anyhow::Result<()> {
//! let sandbox = Sandbox::start().await?;
//! sandbox.add_node(&GpuNode::new("gpu-1")).await?;
//! let _kubelet = sandbox.kubelet();
//! sandbox.install(serde_json::json!({"failurePolicy": {"binding": "Fail"}})).await?;
//! let _replica = sandbox.serve("target/debug/tailgate").await?;
//! println!("{}", sandbox.kubectl(&["get", "nodes"]).await?);
//! # Ok(()) }
//! ```

mod control_plane;
pub mod fleet;
mod https;
mod install;
mod kubelet;
mod node;
mod ports;
mod printed;
mod process;
mod prometheus;
mod promises;
mod real;
mod service;
pub mod stacks;
mod tools;
mod wait;
mod webhook;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, Pod, ServiceAccount};
use kube::api::ObjectMeta;
use kube::{Api, Client};
use tokio::process::Command;

use crate::control_plane::ControlPlane;
pub use crate::control_plane::client_for;
pub use crate::https::{HttpsServer, Identity};
pub use crate::install::{NAMESPACE, Replica, render_chart};
pub use crate::kubelet::Kubelet;
pub use crate::node::GpuNode;
pub use crate::ports::free_address;
pub use crate::printed::{Ran, assert_says, find, items};
pub use crate::process::{Process, Signal, Supervisor};
pub use crate::prometheus::Prometheus;
pub use crate::promises::{Promises, lost};
use crate::real::Network;
pub use crate::real::{DevicePlugin, RealCluster, RealNode, gpu_uuid};
use crate::service::Service;
pub use crate::service::http_get;
pub use crate::tools::{Tool, output, repository};
pub use crate::wait::{consistently, eventually, eventually_within};
pub use crate::webhook::Answer;
pub use crate::workload::{TestPod, budget, deployment, node_of, server_profile};

/// What a sandbox is made of.
#[derive(Clone, Debug)]
pub struct Options {
    pub kubernetes: Tool,
    pub helm: Tool,
    /// Added to the API server's command line. The scheduler and the controller manager get the feature gates too.
    pub api_server_flags: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self { kubernetes: Tool::Kubernetes, helm: Tool::Helm, api_server_flags: Vec::new() }
    }
}

/// A running control plane.
///
/// Dropping it ends every process and prints the end of each log, which the test harness shows only
/// for a test that failed.
pub struct Sandbox {
    control_plane: ControlPlane,
    service: Service,
    client: Client,
    kubeconfig: PathBuf,
    options: Options,
    supervisor: Supervisor,
}

impl Sandbox {
    pub async fn start() -> Result<Self> {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Result<Self> {
        Self::start_in(Supervisor::new()?, options, None).await
    }

    async fn start_in(supervisor: Supervisor, options: Options, network: Option<Network>) -> Result<Self> {
        let control_plane = ControlPlane::start(&supervisor, &options, network).await?;
        let kubeconfig = control_plane.admin_kubeconfig();
        let client = client_for(&kubeconfig).await?;
        let sandbox =
            Self { control_plane, service: Service::start()?, client, kubeconfig, options, supervisor };
        sandbox.add_namespace("default").await?;
        Ok(sandbox)
    }

    /// Ends the sandbox without printing its logs.
    pub fn stop(self) {
        self.supervisor.silence();
    }

    /// A client with every right.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Starts further processes that must not outlive the sandbox.
    pub fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub fn pods(&self, namespace: &str) -> Api<Pod> {
        Api::namespaced(self.client(), namespace)
    }

    /// A command for `program`, pointed at this cluster and kept out of the user's home folder.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("KUBECONFIG", &self.kubeconfig);
        for cache in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(cache, self.supervisor.folder().join("cache"));
        }
        command
    }

    /// Returns what kubectl printed. When it fails, the error has its message.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        self.kubectl_with_input(arguments, "").await
    }

    pub async fn kubectl_with_input(&self, arguments: &[&str], input: &str) -> Result<String> {
        output(self.command(self.options.kubernetes.program("kubectl")?).args(arguments), input).await
    }

    /// `kubectl apply` of YAML or JSON. The API server still refuses unknown fields.
    pub async fn apply(&self, manifests: &str) -> Result<String> {
        self.kubectl_with_input(&["apply", "-f", "-"], manifests).await
    }

    pub async fn helm(&self, arguments: &[&str]) -> Result<String> {
        output(self.command(self.options.helm.program("helm")?).args(arguments), "").await
    }

    /// Creates a namespace, if need be, in which pods can be created at once.
    pub async fn add_namespace(&self, name: &str) -> Result<()> {
        let named = |name: &str| ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        let namespace = Namespace { metadata: named(name), ..Namespace::default() };
        unless_present(Api::all(self.client()).create(&Default::default(), &namespace).await)?;
        let account = ServiceAccount { metadata: named("default"), ..ServiceAccount::default() };
        unless_present(Api::namespaced(self.client(), name).create(&Default::default(), &account).await)
    }

    /// Kills the API server and the controller manager, starts them again and waits until the former is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.control_plane.restart_api_server(&self.supervisor).await
    }

    /// Starts a second API server on the same etcd. It has no watch cache and is never restarted, so a
    /// watch through it misses nothing. It runs until the process is dropped.
    pub async fn add_witness(&self) -> Result<(Process, Client)> {
        self.control_plane.start_api_server(&self.supervisor, free_address()?, &["--watch-cache=false"]).await
    }

    /// Starts another scheduler, for pods with this `schedulerName`. It runs until dropped.
    pub fn add_scheduler(&self, name: &str) -> Result<Process> {
        self.control_plane.start_scheduler(&self.supervisor, name, &[])
    }
}

fn unless_present<T>(created: kube::Result<T>) -> Result<()> {
    match created {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}
