//! Tailgate in the sandbox: the real chart, and servers that run here under its ServiceAccount.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use serde_json::{Value, json};

use crate::service::Endpoint;
use crate::{Process, Sandbox, Supervisor, Tool, free_address, http_get, output, repository};

/// Where the chart is installed.
pub const NAMESPACE: &str = "tailgate";

impl Sandbox {
    /// The address behind which the replicas answer.
    pub fn webhook_url(&self) -> String {
        format!("https://{}", self.service.address)
    }

    pub fn webhook_port(&self) -> u16 {
        self.service.address.port()
    }

    /// Installs the chart, or upgrades it, with `values` over its defaults.
    /// `webhook.url` is this sandbox's unless the values set it.
    pub async fn install(&self, values: Value) -> Result<()> {
        self.install_from(&repository().join("deploy/chart"), values).await
    }

    /// The same, with another version's chart.
    pub async fn install_from(&self, chart: &Path, mut values: Value) -> Result<()> {
        if values["webhook"]["url"].is_null() {
            values["webhook"]["url"] = self.webhook_url().into();
        }
        self.install_chart(chart, &values, &[]).await
    }

    pub(crate) async fn install_chart(&self, chart: &Path, values: &Value, flags: &[&str]) -> Result<()> {
        let values = self.supervisor.write("values.json", values.to_string())?;
        let (chart, values) = (chart.to_string_lossy(), values.to_string_lossy());
        let install = ["upgrade", "--install", "tailgate", &chart, "-n", NAMESPACE, "--create-namespace"];
        self.helm(&[&install[..], &["-f", &values], flags].concat()).await?;
        self.add_namespace(NAMESPACE).await
    }

    /// A kubeconfig with the rights of a ServiceAccount.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let request: TokenRequest = serde_json::from_value(json!({
            "metadata": {},
            "spec": {"audiences": [], "expirationSeconds": 30 * 24 * 3600},
        }))?;
        let granted = accounts.create_token_request(account, &Default::default(), &request).await?;
        let granted = serde_json::to_value(granted)?;
        let token = granted["status"]["token"].as_str().context("the API server granted no token")?;
        // A file of its own each time: a replica may be reading the last one.
        let name = format!("{account}-{}", &token[token.len() - 12..]);
        self.control_plane.write_kubeconfig(&self.supervisor, &name, token)
    }

    /// Starts `binary serve` and waits until the Service sends it calls.
    pub async fn serve(&self, binary: impl AsRef<Path>) -> Result<Replica> {
        let replica = self.start_replica(binary).await?;
        replica.ready().await?;
        Ok(replica)
    }

    /// Starts `binary serve` and returns at once.
    pub async fn start_replica(&self, binary: impl AsRef<Path>) -> Result<Replica> {
        let kubeconfig = self.kubeconfig_of(NAMESPACE, "tailgate").await?;
        let replica = Replica::start(&self.supervisor, binary.as_ref(), &kubeconfig)?;
        let endpoint = self.service.add(replica.address, replica.probes)?;
        Ok(Replica { endpoint: Some(endpoint), ..replica })
    }
}

/// One `tailgate serve`. Dropping it sends SIGKILL; other signals go through [`Process`].
pub struct Replica {
    /// Where it answers reviews, over TLS.
    pub address: SocketAddr,
    /// Where it answers probes and has its metrics.
    pub probes: SocketAddr,
    endpoint: Option<Endpoint>,
    process: Process,
}

impl Replica {
    /// A server for any cluster, behind no Service.
    pub fn start(supervisor: &Supervisor, binary: &Path, kubeconfig: &Path) -> Result<Self> {
        let (address, probes) = (free_address()?, free_address()?);
        let mut command = Command::new(std::path::absolute(binary)?);
        command.args(["serve", "--namespace", NAMESPACE, "--kubeconfig"]).arg(kubeconfig);
        command.args(["--listen", &address.to_string(), "--probe-listen", &probes.to_string()]);
        Ok(Self { address, probes, endpoint: None, process: supervisor.spawn("tailgate", &mut command)? })
    }

    pub async fn ready(&self) -> Result<()> {
        let ready = || async {
            self.get("/readyz").await?;
            ensure!(self.endpoint.as_ref().is_none_or(Endpoint::is_ready), "the Service has not seen it yet");
            Ok(())
        };
        self.process.until("tailgate is ready", ready).await
    }

    /// GETs `/healthz`, `/readyz` or `/metrics`.
    pub async fn get(&self, path: &str) -> Result<String> {
        http_get(self.probes, path).await
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// The chart's objects, as `helm template` gives them with these arguments.
pub async fn render_chart(arguments: &[&str]) -> Result<Vec<Value>> {
    let mut helm = tokio::process::Command::new(Tool::Helm.program("helm")?);
    helm.args(["template", "tailgate", "--namespace", NAMESPACE]).arg(repository().join("deploy/chart"));
    Ok(serde_saphyr::from_multiple(&output(helm.args(arguments), "").await?)?)
}
