//! Where the advisor's commands get their cluster from: files, the API server, or files on top of it.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Context, ensure};
use tailgate_advisor::Advisor;
use tailgate_api::Name;
use tailgate_cluster::{Cluster, Demand};

use super::{ClusterArgs, block_on};
use crate::output;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Manifests, profiles and budgets: a file, a folder, or - for standard input. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Read the files on top of the cluster, as if they were applied. --kubeconfig and --context imply it.
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Keep to one namespace. The pods of the others still count as neighbours.
    #[arg(short, long, value_name = "NAME")]
    pub namespace: Option<String>,
}

/// What was read.
pub struct Reading {
    pub cluster: Cluster,
    /// The UIDs of the pods that the API server has, if one was read.
    pub live: Option<HashSet<Name>>,
}

impl SourceArgs {
    fn names_cluster(&self) -> bool {
        self.live || self.cluster.kubeconfig.is_some() || self.cluster.context.is_some()
    }

    pub fn is_live(&self) -> bool {
        self.files.is_empty() || self.names_cluster()
    }

    pub fn read(&self) -> anyhow::Result<Reading> {
        self.read_with(Demand::default())
    }

    pub fn read_with(&self, demand: Demand) -> anyhow::Result<Reading> {
        if self.is_live() {
            return self.over_cluster(demand);
        }
        Ok(Reading { cluster: Cluster::default().overlay(&self.files, demand)?, live: None })
    }

    /// For a command that is about nodes: files without any are laid over the cluster.
    pub fn read_with_nodes(&self) -> anyhow::Result<Reading> {
        let reading = self.read()?;
        if self.is_live() || reading.cluster.nodes().next().is_some() {
            return Ok(reading);
        }
        // A pipe cannot be read a second time.
        let can_be_reread = self.files.iter().all(|path| path.is_file() || path.is_dir());
        ensure!(
            can_be_reread,
            "the input has no GPU node; add some, or give --live to lay it over the cluster"
        );
        self.over_cluster(Demand::default()).context("the files have no GPU node, so they need a cluster")
    }

    /// For a command that needs only profiles: with no cluster at hand, the shipped ones do.
    pub fn read_profiles(&self) -> anyhow::Result<Reading> {
        let reading = self.read().or_else(|error| {
            if self.names_cluster() || !self.files.is_empty() {
                return Err(error);
            }
            output::aside(format_args!(
                "note: using the shipped profiles, since no cluster was read ({error:#})"
            ));
            Ok(Reading { cluster: Cluster::default(), live: None })
        })?;
        Ok(Reading { cluster: reading.cluster.with_test_workloads(), ..reading })
    }

    /// The cluster under the server's own settings, for a command whose words go into a team's events.
    pub fn read_as_server(&self) -> anyhow::Result<Cluster> {
        block_on(async { Ok(Cluster::live(&self.cluster.connect().await?).await?) })
    }

    fn over_cluster(&self, demand: Demand) -> anyhow::Result<Reading> {
        let live = block_on(async {
            let client = self.cluster.connect().await?;
            let mut live = Cluster::live(&client).await?;
            live.list_workloads(&client, demand).await;
            Ok(live.naming_every_pod())
        })?;
        let before = Some(live.pods().map(|pod| pod.uid.clone()).collect());
        Ok(Reading { cluster: live.overlay(&self.files, demand)?, live: before })
    }

    /// Also tells the user what was doubtful in the input.
    pub fn advisor(&self, reading: Reading) -> Advisor {
        let cluster = &reading.cluster;
        for warning in output::folded(&cluster.warnings) {
            output::aside(format_args!("warning: {warning}"));
        }
        cluster.suspension().inspect(|why| output::aside(format_args!("note: {why}")));
        Advisor::new(reading.cluster, self.namespace.clone())
    }
}
