//! The flags and the wiring for profiling in a cluster.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use tailgate_profiler::{
    experiment::{self, Ended, Plan},
    fit::Profiles,
    jobs::{self, Applied, Jobs, Options},
};

use crate::{args::ClusterArgs, output};

/// A kubelet rewrites a downward API file within about a second.
pub const LEAD: Duration = Duration::from_secs(2);
pub const IMAGE: &str = concat!("tailgate-profiler:", env!("CARGO_PKG_VERSION"));

#[derive(clap::Args)]
#[group(id = "cluster")]
pub struct Args {
    /// Run as Jobs on this node, which is tainted meanwhile. It must have no GPU pod. For KIND/NAME: borrow a GPU of
    /// this node.
    #[arg(long)]
    pub node: Option<String>,
    /// The image built from deploy/profiler.Containerfile [default: tailgate-profiler:VERSION; for KIND/NAME, the
    /// server's image].
    #[arg(long, value_name = "IMAGE")]
    pub profiler_image: Option<String>,
    /// The namespace of KIND/NAME. With --node: run there, for its Secrets and volumes [default: a new one, deleted
    /// afterwards].
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The workers' runtimeClassName. K3s usually needs nvidia.
    #[arg(long, value_name = "NAME")]
    pub runtime_class: Option<String>,
    /// Let the copy of KIND/NAME write to its claims.
    #[arg(long)]
    pub writable: bool,
    /// Start the copy of KIND/NAME without asking.
    #[arg(short, long)]
    pub yes: bool,
    /// Put the fitted profiles into the cluster. Those that they replace are saved in the folder of --out.
    #[arg(long)]
    pub apply: bool,
    /// Measure nothing: remove the taint and the Jobs that a killed run has left on --node.
    #[arg(long, requires = "node", conflicts_with_all = ["tenants", "files", "mixes"])]
    pub clean_up: bool,
    #[command(flatten)]
    pub connection: ClusterArgs,
}

impl Args {
    /// For tenants other than KIND/NAME. A flag that would be ignored is a mistake.
    pub fn check(&self) -> anyhow::Result<()> {
        let needs_node =
            self.profiler_image.is_some() || self.namespace.is_some() || self.runtime_class.is_some();
        ensure!(
            self.node.is_some() || !needs_node,
            "--namespace, --profiler-image and --runtime-class need --node, or a workload such as deployment/router"
        );
        ensure!(!self.writable, "--writable needs a workload such as deployment/router");
        Ok(())
    }

    pub async fn run(
        &self,
        node: &str,
        dcgm_exporter: Option<String>,
        mut plan: Plan,
        folder: &Path,
    ) -> anyhow::Result<Ended> {
        let client = self.connection.connect().await?;
        let options = Options {
            node: node.into(),
            namespace: self.namespace.clone(),
            image: self.profiler_image.clone().unwrap_or(IMAGE.into()),
            runtime_class: self.runtime_class.clone(),
            dcgm_exporter,
            lead: LEAD,
        };
        let interrupt = super::interrupt()?;
        let mut site = Jobs::open(client.clone(), options, &mut plan).await?;
        output::aside(format_args!(
            "Node {node} is tainted, and its workers run in namespace {}.",
            site.namespace()
        ));
        let ended = experiment::run(&mut site, plan, folder, super::progress::show(), interrupt).await;
        jobs::release(&client, node).await.with_context(|| {
            format!("node {node} is still tainted; free it with `tailgate profile --node {node} --clean-up`")
        })?;
        Ok(ended)
    }

    pub async fn clean_up(&self, node: &str) -> anyhow::Result<()> {
        let was_taken = jobs::release(&self.connection.connect().await?, node).await?;
        output::aside(format_args!(
            "Node {node} {}.",
            if was_taken { "is free again" } else { "was not being profiled" }
        ));
        Ok(())
    }

    pub async fn apply(&self, profiles: &Profiles, folder: &Path) -> anyhow::Result<()> {
        for Applied { name, replaced } in
            jobs::apply(&self.connection.connect().await?, profiles, folder).await?
        {
            let saved =
                replaced.map(|path| format!("; the one that it replaces is saved as {}", path.display()));
            output::aside(format_args!("{name} applied{}", saved.unwrap_or_default()));
        }
        Ok(())
    }
}
