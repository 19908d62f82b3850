//! One real node: its namespaces and the programs that run in them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::namespaces::ROOT_ID;
use super::network::{debian_environment, debian_prefix, node_address, pod_addresses};
use super::plugin::DevicePlugin;
use super::{RealCluster, cgroup, gpus};
use crate::process::Spawner;
use crate::{GpuNode, Process, eventually, output, repository};

const KUBECONFIG: &str = "--kubeconfig=/mnt/kubeconfig";

/// A node of a [`RealCluster`].
pub struct RealNode {
    hardware: GpuNode,
    number: u8,
    nodes: Api<Node>,
    spawner: Arc<Spawner>,
    /// The node sees this folder at `/mnt`.
    home: PathBuf,
    cgroup: PathBuf,
    plugin: DevicePlugin,
    kubelet_config: Mutex<Value>,
    kubelet: Mutex<Option<Process>>,
    daemons: Mutex<Vec<Process>>,
    /// The parent of the node's first process. It is in all the node's namespaces, but for that of process ids.
    boot: Process,
}

impl RealNode {
    /// Where `agent.driverRoot` finds the stand-in for NVML.
    pub const DRIVER_ROOT: &str = "/mnt/driver";

    pub fn name(&self) -> &str {
        &self.hardware.name
    }

    pub fn plugin(&self) -> &DevicePlugin {
        &self.plugin
    }

    /// The path by which this process reaches a file of the node.
    pub fn path(&self, on_node: &str) -> PathBuf {
        root_of(&self.boot).join(on_node.trim_start_matches('/'))
    }

    /// A command that runs on the node, as its root.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let boot = self.boot.id();
        let mut command = cgroup::command_in(&self.cgroup);
        command.env_clear().envs(debian_environment(Path::new("/mnt/containerd")));
        command.args(["nsenter", "--user", "--mount", "--net", "--uts", "--ipc", "--cgroup"]);
        command.args([format!("--target={boot}"), format!("--pid=/proc/{boot}/ns/pid_for_children")]);
        command.arg(program);
        command
    }

    /// Runs a script on the node, and returns what it printed.
    pub async fn shell(&self, script: &str) -> Result<String> {
        output(tokio::process::Command::from(self.command("sh")).args(["-ec", script]), "").await
    }

    /// Sets fields of the `KubeletConfiguration`, such as `{"maxPods": 8}`, and restarts the kubelet.
    pub async fn configure_kubelet(&self, fields: Value) -> Result<()> {
        for (field, value) in fields.as_object().context("the fields are no object")? {
            self.kubelet_config.lock()[field] = value.clone();
        }
        self.restart_kubelet().await
    }

    pub async fn restart_kubelet(&self) -> Result<()> {
        self.stop_kubelet().await?;
        self.start_kubelet().await
    }

    /// Kills the kubelet. Containers go on running.
    pub async fn stop_kubelet(&self) -> Result<()> {
        let kubelet = self.kubelet.lock().take().context("the kubelet does not run")?;
        self.shell(r#"kill -KILL "$(cat /run/kubelet.pid)""#).await?;
        kubelet.ended().await.map(drop)
    }

    /// Returns as soon as the kubelet listens for device plugins, which is before any has registered.
    pub async fn start_kubelet(&self) -> Result<()> {
        ensure!(self.kubelet.lock().is_none(), "the kubelet runs already");
        std::fs::write(self.home.join("kubelet.json"), self.kubelet_config.lock().to_string())?;
        let manifest = self.hardware.manifest();
        let labels = manifest["metadata"]["labels"].as_object().into_iter().flatten();
        let labels =
            labels.filter_map(|(key, value)| Some(format!("--node-labels={key}={}", value.as_str()?)));
        let mut command = self.command("sh");
        command.args(["-c", r#"echo $$ > /run/kubelet.pid; exec "$0" "$@""#, "/mnt/kubernetes/kubelet"]);
        command.args([KUBECONFIG, "--config=/mnt/kubelet.json", "--node-ip", &node_address(self.number)]);
        let kubelet = self.spawn("kubelet", command.args(labels))?;
        self.until_it_listens(&kubelet, "/var/lib/kubelet/device-plugins/kubelet.sock").await?;
        *self.kubelet.lock() = Some(kubelet);
        Ok(())
    }

    /// Waits until the Node object has this capacity and this allocatable amount of a resource.
    pub async fn until_it_offers(&self, resource: &str, capacity: u32, allocatable: u32) -> Result<()> {
        eventually(&format!("{} offers {allocatable} of {capacity} {resource}", self.name()), || async {
            let status = serde_json::to_value(self.nodes.get(self.name()).await?.status)?;
            let found = [&status["capacity"][resource], &status["allocatable"][resource]];
            ensure!(found == [&json!(capacity.to_string()), &json!(allocatable.to_string())], "{found:?}");
            Ok(())
        })
        .await
    }

    /// Makes the namespaces, and starts containerd in them.
    pub(super) async fn boot(cluster: &RealCluster, hardware: &GpuNode, number: u8) -> Result<Self> {
        let home = cluster.supervisor().folder().join(format!("node-{}", hardware.name));
        write_home(&home, cluster, hardware, number).await?;
        let cgroup = cluster.cgroup.delegate(&hardware.name)?;
        let mut command = cgroup::command_in(&cgroup);
        command
            .args(["unshare", "--mount", "--propagation=private"])
            .args([&repository().join("tests/sandbox/node/boot"), &home])
            .args([ROOT_ID, cluster.namespaces.holder()].map(|id| id.to_string()))
            .args([cluster.options.kubernetes.program("")?, debian_prefix()?])
            .args((number > 0).then_some("--net"));
        let boot = cluster.supervisor().spawn(&hardware.name, &mut command)?;
        boot.until_it_prints("The node is up.").await?;
        if number > 0 {
            cluster.control_plane.network()?.connect(number, boot.id()).await?;
        }
        let node = Self {
            hardware: hardware.clone(),
            number,
            nodes: Api::all(cluster.client()),
            spawner: cluster.supervisor().spawner(),
            home,
            cgroup,
            plugin: DevicePlugin::new(root_of(&boot), hardware),
            kubelet_config: Mutex::new(serde_saphyr::from_str(include_str!("../../node/kubelet.yaml"))?),
            kubelet: Mutex::default(),
            daemons: Mutex::default(),
            boot,
        };
        let containerd = node.spawn(
            "containerd",
            node.command("containerd").args(["--config=/mnt/node/containerd.toml", "--log-level=warn"]),
        )?;
        node.until_it_listens(&containerd, "/run/containerd/containerd.sock").await?;
        node.daemons.lock().push(containerd);
        Ok(node)
    }

    pub(super) async fn import_image(&self, archive: &Path) -> Result<()> {
        let mut import = tokio::process::Command::from(self.command("ctr"));
        import.args(["--namespace=k8s.io", "images", "import", "-"]).stdin(std::fs::File::open(archive)?);
        let ended = import.kill_on_drop(true).output().await?;
        let complaint = String::from_utf8_lossy(&ended.stderr);
        ensure!(ended.status.success(), "importing {}: {complaint}", archive.display());
        Ok(())
    }

    /// Starts the kubelet, kube-proxy and the plugin, and waits until the node takes pods.
    pub(super) async fn join(&self) -> Result<()> {
        self.start_kubelet().await?;
        let GpuNode { gpus, replicas, .. } = self.hardware;
        if gpus > 0 {
            self.plugin.start()?;
        }
        eventually(&format!("{} is ready", self.name()), || async {
            let node = serde_json::to_value(self.nodes.get(self.name()).await?)?;
            let (conditions, taints) = (&node["status"]["conditions"], &node["spec"]["taints"]);
            let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
            ensure!(conditions.as_array().into_iter().flatten().any(is_ready), "{conditions}");
            ensure!(taints.is_null(), "{taints}");
            Ok(())
        })
        .await?;
        let mut proxy = self.command("/mnt/kubernetes/kube-proxy");
        // The oldest kube-proxy has nftables behind a gate.
        proxy.args([KUBECONFIG, "--proxy-mode=nftables", "--feature-gates=NFTablesProxyMode=true"]);
        // With 0 it leaves these settings of the kernel alone.
        let conntrack = ["max-per-core", "tcp-timeout-established", "tcp-timeout-close-wait"];
        proxy.args(conntrack.map(|setting| format!("--conntrack-{setting}=0")));
        self.daemons.lock().push(self.spawn("kube-proxy", &mut proxy)?);
        if gpus > 0 {
            self.until_it_offers(DevicePlugin::RESOURCE, gpus * replicas, gpus * replicas).await?;
        }
        Ok(())
    }

    /// The logs of tailgate's containers vanish with the node, and a failed test needs them.
    pub(super) fn keep_container_logs(&self) {
        for link in std::fs::read_dir(self.path("/var/log/containers")).into_iter().flatten().flatten() {
            let name = link.file_name().to_string_lossy().into_owned();
            if let (Some((pod, _)), Ok(log)) = (name.split_once("_tailgate"), std::fs::read_link(link.path()))
            {
                self.spawner.keep_log(pod, &self.path(&log.to_string_lossy())).ok();
            }
        }
    }

    fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        self.spawner.spawn(&format!("{}-{name}", self.name()), command)
    }

    async fn until_it_listens(&self, process: &Process, socket: &str) -> Result<()> {
        let connect = || async { Ok(tokio::net::UnixStream::connect(self.path(socket)).await.map(drop)?) };
        process.until(&format!("{socket} answers on {}", self.name()), connect).await
    }
}

fn root_of(process: &Process) -> PathBuf {
    format!("/proc/{}/root", process.id()).into()
}

async fn write_home(home: &Path, cluster: &RealCluster, hardware: &GpuNode, number: u8) -> Result<()> {
    std::fs::create_dir_all(home.join("cni"))?;
    let ipam =
        json!({"type": "host-local", "subnet": pod_addresses(number), "routes": [{"dst": "0.0.0.0/0"}]});
    let cni = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": ipam}]});
    std::fs::write(home.join("cni/pods.conflist"), cni.to_string())?;
    std::fs::write(home.join("hostname"), &hardware.name)?;
    std::fs::copy(cluster.supervisor().folder().join("api.crt"), home.join("api.crt"))?;
    std::fs::write(home.join("kubeconfig"), cluster.control_plane.node_kubeconfig("/mnt/api.crt")?)?;
    gpus::build_driver(&home.join("driver/lib64"), hardware).await
}
