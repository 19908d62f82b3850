//! A cluster whose nodes run the real kubelet, containerd, runc and kube-proxy. docs/testing.md tells what stands in.
//!
//! # What real nodes need
//!
//! They take root, user namespaces, cgroup2, util-linux, a C compiler and apt; they have run on Debian 12. Without
//! root, namespaces, cgroup2 or apt, each test prints `SKIPPED` with the reason, and passes. With `CI=true` it fails.
//!
//! A node's root is the unused id 2000000000 on the machine, so the kernel refuses it every machine-wide setting. It
//! writes only to memory, and its network has no way out. Its processes and its control group go when the test ends,
//! even if the test is killed.
//!
//! # Writing a test
//!
//! [`RealCluster`] has an example.
//!
//! | To | Call on the node |
//! |---|---|
//! | Restart the kubelet | `restart_kubelet`, or `stop_kubelet` and `start_kubelet` |
//! | Change the kubelet's settings | `configure_kubelet(json!({"maxPods": 8}))` |
//! | Restart the plugin, or point it at another socket | `plugin().stop`, `start`, `start_with_kubelet_socket` |
//! | Make a GPU fail, and wait until the Node shows it | `plugin().set_healthy(0, false)`, `until_it_offers` |
//! | Have NVML report memory and use | `use_gpus` |
//! | Find a container's GPUs, or its process | `gpus_of`, `pid_of` |
//! | Run a program there, or read a file | `shell`, `command`, `path` |
//!
//! A test that fails prints the logs of tailgate's containers. Pods have the image `none`, which is busybox;
//! [`RealCluster::add_service_image`] adds a server to profile. The kubelet looks at its node's status every second,
//! not every ten; set `nodeStatusUpdateFrequency` before timing how soon a change of devices is seen.

mod cgroup;
mod gpus;
mod namespaces;
mod network;
mod node;
mod plugin;

use std::ffi::OsStr;
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Mutex;

use self::cgroup::Cgroup;
pub use self::gpus::gpu_uuid;
use self::namespaces::Namespaces;
pub(crate) use self::network::{API_ADDRESS, API_SERVICE_ADDRESS, Network};
pub use self::node::RealNode;
pub use self::plugin::DevicePlugin;
use crate::{GpuNode, Options, Sandbox, Supervisor, TestPod, eventually, output, repository};

/// A [`Sandbox`] for real nodes. A [`TestPod`] runs there as it is, with busybox as its image.
///
/// It has a network of its own, so tailgate gets there by [`deploy`](Self::deploy), and not by [`Sandbox::serve`].
///
/// ```no_run
/// # use tailgate_sandbox::{GpuNode, Options, RealCluster, TestPod};
/// # async fn example() -> anyhow::Result<()> {
/// let Some(cluster) = RealCluster::start(Options::default()).await? else { return Ok(()) };
/// let node = cluster.start_node(&GpuNode { gpus: 2, ..GpuNode::new("gpu-1") }).await?;
/// cluster.deploy("target/debug/tailgate", serde_json::json!({"agent": {"enabled": true}})).await?;
/// let pod = cluster.run(&TestPod::agent("router")).await?;
/// println!("It got {:?}", node.gpus_of(&pod, "main")?);
/// node.restart_kubelet().await?;
/// # Ok(()) }
/// ```
pub struct RealCluster {
    members: Mutex<Members>,
    // The nodes end before the folder that they work in is removed.
    cgroup: Cgroup,
    namespaces: Namespaces,
    sandbox: Sandbox,
}

/// Every node has every image, whichever came first.
struct Members {
    nodes: Vec<Arc<RealNode>>,
    images: Vec<PathBuf>,
}

impl RealCluster {
    /// Where real nodes cannot run, it says why and returns `None`, and the test should pass. In CI it fails instead.
    pub async fn start(options: Options) -> Result<Option<Self>> {
        let supervisor = Supervisor::new()?;
        let isolation = async { anyhow::Ok((Namespaces::create(&supervisor).await?, Cgroup::create()?)) };
        let (namespaces, cgroup) = match isolation.await {
            Ok(isolation) => isolation,
            Err(reason) => return skip(&reason).map(|()| None),
        };
        let network = Network::create(namespaces.holder()).await?;
        let workload = supervisor.folder().join("workload.tar");
        let mut build = image_builder(&workload);
        let (sandbox, _) = tokio::try_join!(
            Sandbox::start_in(supervisor, options, Some(network)),
            output(build.arg("workload"), "")
        )?;
        let members = Mutex::new(Members { nodes: Vec::new(), images: vec![workload] });
        Ok(Some(Self { members, cgroup, namespaces, sandbox }))
    }

    /// Starts a node and its device plugin, and waits until it takes pods. It runs as long as the cluster does.
    pub async fn start_node(&self, hardware: &GpuNode) -> Result<Arc<RealNode>> {
        let node = {
            let mut members = self.members.lock().await;
            let node = Arc::new(RealNode::boot(self, hardware, members.nodes.len().try_into()?).await?);
            try_join_all(members.images.iter().map(|image| node.import_image(image))).await?;
            members.nodes.push(node.clone());
            node
        };
        node.join().await?;
        Ok(node)
    }

    /// Puts `binary` into the server's image, installs or upgrades the chart, and waits until its pods are ready.
    pub async fn deploy(&self, binary: impl AsRef<Path>, values: Value) -> Result<()> {
        let binary = std::path::absolute(binary)?;
        let image = binary.with_extension("image.tar");
        self.add_image(image, &["server".as_ref(), binary.as_os_str()]).await?;
        self.install_chart(&repository().join("deploy/chart"), &values, &["--wait", "--timeout=180s"]).await
    }

    /// Gives every node the image `service:1`, which `images/service.c` describes.
    pub async fn add_service_image(&self) -> Result<()> {
        self.add_image(self.supervisor().folder().join("service.tar"), &["service".as_ref()]).await
    }

    /// Gives every node the image `cuda:1`, which `images/cuda.Containerfile` describes.
    pub async fn add_cuda_image(&self) -> Result<()> {
        self.add_image(self.supervisor().folder().join("cuda.tar"), &["cuda".as_ref()]).await
    }

    async fn add_image(&self, image: PathBuf, recipe: &[&OsStr]) -> Result<()> {
        let mut members = self.members.lock().await;
        if !members.images.contains(&image) {
            output(image_builder(&image).args(recipe), "").await?;
            try_join_all(members.nodes.iter().map(|node| node.import_image(&image))).await?;
            members.images.push(image);
        }
        Ok(())
    }

    /// Creates a pod in the namespace `default`, and waits until it runs.
    pub async fn run(&self, pod: &TestPod) -> Result<Pod> {
        self.running(&self.create(pod).await?.name_any()).await
    }

    /// Waits until a pod of the namespace `default` runs.
    pub async fn running(&self, name: &str) -> Result<Pod> {
        eventually(&format!("{name} runs"), || async {
            let pod = self.pods("default").get(name).await?;
            let status = pod.status.as_ref().context("it has no status")?;
            ensure!(status.phase.as_deref() == Some("Running"), "{}", serde_json::to_string(status)?);
            Ok(pod)
        })
        .await
    }
}

impl Drop for RealCluster {
    fn drop(&mut self) {
        self.members.get_mut().nodes.iter().for_each(|node| node.keep_container_logs());
    }
}

impl Deref for RealCluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

fn image_builder(archive: &Path) -> Command {
    let mut command = Command::new(repository().join("tests/sandbox/images/build"));
    command.arg(archive);
    command
}

fn skip(reason: &anyhow::Error) -> Result<()> {
    if std::env::var("CI").is_ok_and(|ci| ci == "true") {
        bail!("real nodes must run in CI, and cannot: {reason:#}");
    }
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    // The test harness would hide what `eprintln!` prints for a test that passes.
    Ok(writeln!(std::io::stderr(), "SKIPPED {test}: real nodes cannot run here: {reason:#}")?)
}
