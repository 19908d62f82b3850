//! The four programs of a control plane, with RBAC on and each component under its usual name.

use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kube::Client;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::real::{API_ADDRESS, API_SERVICE_ADDRESS, Network};
use crate::{Identity, Options, Process, Supervisor, Tool, free_address};

/// Those that act on workloads. The node lifecycle controller would evict from nodes with no kubelet.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,cronjob,disruption,garbagecollector,\
                           podgc,namespace,serviceaccount,resourcequota,clusterrole-aggregation,\
                           persistentvolume-binder";
/// Real nodes need these too.
const NODE_CONTROLLERS: &str = "endpointslice,nodelifecycle,root-ca-cert-publisher,ttl-after-finished";
const USERS: [(&str, &str, &str); 3] = [
    ("admin", "admin", "system:masters"),
    ("scheduler", "system:kube-scheduler", "control-plane"),
    ("controller-manager", "system:kube-controller-manager", "control-plane"),
];

pub struct ControlPlane {
    options: Options,
    folder: PathBuf,
    address: SocketAddr,
    etcd: SocketAddr,
    /// With real nodes it runs in their network, and otherwise on the machine's loopback.
    network: Option<Network>,
    /// The API server and the controller manager.
    restartable: Mutex<Vec<Process>>,
    others: Vec<Process>,
}

impl ControlPlane {
    pub async fn start(supervisor: &Supervisor, options: &Options, network: Option<Network>) -> Result<Self> {
        let mut plane = Self {
            options: options.clone(),
            folder: supervisor.folder().into(),
            address: free_address()?,
            etcd: free_address()?,
            network,
            restartable: Mutex::default(),
            others: Vec::new(),
        };
        if let Some(network) = &plane.network {
            network.publish(plane.etcd)?;
            network.publish(plane.address)?;
        }
        plane.write_credentials(supervisor)?;
        plane.others.push(plane.start_etcd(supervisor).await?);
        plane.restart_api_server(supervisor).await?;
        plane.others.push(plane.start_scheduler(supervisor, "default-scheduler", &[])?);
        Ok(plane)
    }

    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.folder.join("admin.kubeconfig")
    }

    pub fn network(&self) -> Result<&Network> {
        self.network.as_ref().context("the control plane is on the machine's loopback")
    }

    /// The administrator's kubeconfig, for a real node that has the API server's certificate at this path.
    pub fn node_kubeconfig(&self, certificate: &str) -> Result<String> {
        let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(self.admin_kubeconfig())?)?;
        let server = format!("https://{API_ADDRESS}:{}", self.address.port());
        kubeconfig["clusters"][0]["cluster"] =
            json!({"server": server, "certificate-authority": certificate});
        Ok(kubeconfig.to_string())
    }

    pub fn write_kubeconfig(&self, supervisor: &Supervisor, name: &str, token: &str) -> Result<PathBuf> {
        let server = format!("https://{}", self.address);
        let cluster = json!({"server": server, "certificate-authority": self.folder.join("api.crt")});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        });
        supervisor.write(&format!("{name}.kubeconfig"), kubeconfig.to_string())
    }

    fn write_credentials(&self, supervisor: &Supervisor) -> Result<()> {
        let identity = Identity::also_for(&[API_ADDRESS, API_SERVICE_ADDRESS])?;
        supervisor.write("api.crt", identity.certificate_pem())?;
        supervisor.write("api.key", identity.key_pem())?;
        let mut tokens = String::new();
        for (name, user, group) in USERS {
            let token = format!("{:016x}", RandomState::new().hash_one(name));
            self.write_kubeconfig(supervisor, name, &token)?;
            tokens += &format!("{token},{user},{name},{group}\n");
        }
        supervisor.write("tokens.csv", tokens).map(drop)
    }

    async fn start_etcd(&self, supervisor: &Supervisor) -> Result<Process> {
        let (clients, peers) = (format!("http://{}", self.etcd), format!("http://{}", free_address()?));
        let mut command = self.go_program(Tool::Etcd, "etcd")?;
        command
            .args(["--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error"])
            .args(["--heartbeat-interval=50", "--election-timeout=250"])
            // Without it, this etcd lets a watch cache fall behind on resources that do not change.
            .arg("--experimental-watch-progress-notify-interval=1s")
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
            .arg(format!("--initial-cluster=default={peers}"));
        let etcd = supervisor.spawn("etcd", &mut command)?;
        etcd.until("etcd is healthy", || async { crate::http_get(self.etcd, "/health").await.map(drop) })
            .await?;
        Ok(etcd)
    }

    /// The controller manager goes with it. That program exits on a refusal from an API server that has not yet
    /// read its roles, and no kubelet is here to bring it back.
    pub async fn restart_api_server(&self, supervisor: &Supervisor) -> Result<()> {
        self.restartable.lock().clear();
        let (api_server, _) = self.start_api_server(supervisor, self.address, &[]).await?;
        *self.restartable.lock() = vec![api_server, self.start_controller_manager(supervisor)?];
        Ok(())
    }

    pub async fn start_api_server(
        &self,
        supervisor: &Supervisor,
        address: SocketAddr,
        flags: &[&str],
    ) -> Result<(Process, Client)> {
        let reach: &[&str] = match self.network {
            Some(_) => &["--bind-address=0.0.0.0", "--advertise-address", API_ADDRESS],
            None => &[
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                // Services are then reached through their endpoints, so no call goes to a cluster IP, off this machine.
                "--enable-aggregator-routing",
            ],
        };
        let mut command = self.go_program(self.options.kubernetes, "kube-apiserver")?;
        command
            .arg(format!("--etcd-servers=http://{}", self.etcd))
            .arg(format!("--secure-port={}", address.port()))
            .args(reach)
            .arg("--service-cluster-ip-range=10.96.0.0/24")
            .args(["--tls-cert-file=api.crt", "--tls-private-key-file=api.key"])
            .args(["--service-account-key-file=api.crt", "--service-account-signing-key-file=api.key"])
            .arg("--service-account-issuer=https://kubernetes.default.svc")
            .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--allow-privileged"])
            // It would taint each new node until the node lifecycle controller, which is off, saw it ready.
            .arg("--disable-admission-plugins=TaintNodesByCondition")
            .args(["--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false"])
            .args(&self.options.api_server_flags)
            .args(flags)
            // A webhook behind a Service is called over HTTP/1.1, which spreads calls over the replicas.
            // On loopback the API server would send them all down one HTTP/2 connection.
            .env("DISABLE_HTTP2", "true");
        let api_server = supervisor.spawn("kube-apiserver", &mut command)?;
        let mut config = config_for(&self.admin_kubeconfig()).await?;
        config.cluster_url = format!("https://{address}").parse()?;
        let client = Client::try_from(config)?;
        let ready = || async {
            let request = axum::http::Request::get("/readyz").body(Vec::new())?;
            Ok(client.request_text(request).await.map(drop)?)
        };
        api_server.until("the API server is ready", ready).await?;
        Ok((api_server, client))
    }

    pub fn start_scheduler(
        &self,
        supervisor: &Supervisor,
        name: &str,
        extenders: &[Value],
    ) -> Result<Process> {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.folder.join("scheduler.kubeconfig")},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": name}],
            "extenders": extenders,
        });
        let config = supervisor.write(&format!("{name}.json"), config.to_string())?;
        let mut command = self.go_program(self.options.kubernetes, "kube-scheduler")?;
        command.args(self.feature_gates());
        supervisor.spawn(name, command.arg("--secure-port=0").arg("--config").arg(config))
    }

    fn start_controller_manager(&self, supervisor: &Supervisor) -> Result<Process> {
        let mut command = self.go_program(self.options.kubernetes, "kube-controller-manager")?;
        command
            .args(["--kubeconfig=controller-manager.kubeconfig", "--use-service-account-credentials"])
            .args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400"])
            // This etcd cannot stream lists, and each attempt is logged as an error.
            .arg("--feature-gates=WatchListClient=false")
            .args(self.feature_gates())
            .args(["--controllers", CONTROLLERS]);
        if self.feature_gates().any(|gates| gates.contains("DRA")) {
            command.arg("--controllers=resource-claim-controller");
        }
        if self.network.is_some() {
            command.args(["--controllers", NODE_CONTROLLERS, "--root-ca-file=api.crt"]);
        }
        supervisor.spawn("kube-controller-manager", &mut command)
    }

    fn feature_gates(&self) -> impl Iterator<Item = &String> {
        self.options.api_server_flags.iter().filter(|flag| flag.starts_with("--feature-gates"))
    }

    /// Trades memory for the time that Go would spend collecting garbage.
    fn go_program(&self, tool: Tool, name: &str) -> Result<Command> {
        let program = tool.program(name)?;
        let mut command =
            self.network.as_ref().map_or_else(|| Command::new(&program), |network| network.command(&program));
        command.env("GOGC", "400").env("GOMEMLIMIT", "2GiB");
        Ok(command)
    }
}

/// A client that acts as the user of `kubeconfig`.
pub async fn client_for(kubeconfig: &Path) -> Result<Client> {
    Ok(config_for(kubeconfig).await?.try_into()?)
}

async fn config_for(kubeconfig: &Path) -> Result<Config> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // A test should see the answer that was given, and no proxy can reach our loopback.
    config.default_retry = false;
    config.proxy_url = None;
    Ok(config)
}
