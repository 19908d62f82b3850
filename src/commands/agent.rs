//! `tailgate agent`: the optional node agent.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use tailgate_agent::{Lending, Nvml, Options};
use tailgate_api::{list, units::Span};
use tailgate_cluster::choosing;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    args::{ClusterArgs, block_on},
    logging,
    output::{self, Outcome},
};

/// Reports which GPU each pod of one node got, and what it takes of it. The chart runs it when agent.enabled is set.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The node that it runs on.
    #[arg(long, env = "NODE_NAME", required_unless_present = "check_removal")]
    node: Option<String>,
    /// The kubelet's pod-resources socket.
    #[arg(long, value_name = "FILE", default_value = "/var/lib/kubelet/pod-resources/kubelet.sock")]
    socket: PathBuf,
    /// The time between two looks.
    #[arg(long, value_name = "TIME", default_value = "5s")]
    interval: Span,
    /// Makes a device plugin that registers with the agent hand out the GPU that tailgate chose.
    #[arg(long)]
    choose_gpu: bool,
    /// The kubelet's folder of device plugins.
    #[arg(long, value_name = "FOLDER", default_value = "/var/lib/kubelet/device-plugins")]
    device_plugins: PathBuf,
    /// Also gives the library that makes jobs yield to the pods that the server names. It needs --choose-gpu.
    #[arg(long = "yield", requires = "choose_gpu")]
    lends: bool,
    /// Where each such pod's copy of the library is kept. It must be the same path on the host, and outlast a reboot.
    #[arg(long, value_name = "FOLDER", default_value = "/var/lib/tailgate")]
    library_folder: PathBuf,
    /// Where servers signal to jobs. It must be the same path on the host, and in memory.
    #[arg(long, value_name = "FOLDER", default_value = "/dev/shm/tailgate")]
    pages_folder: PathBuf,
    /// Only checks that no device plugin in the cluster points at an agent, and exits 1 if one does.
    #[arg(long, conflicts_with = "choose_gpu")]
    check_removal: bool,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let Args { cluster, socket, interval: Span(interval), library_folder, pages_folder, .. } = args;
    let Some(node) = args.node.filter(|_| !args.check_removal) else { return check_removal(&cluster) };
    // The driver keeps its samples for less than fifteen seconds.
    let allowed = Duration::from_millis(100)..=Duration::from_secs(10);
    ensure!(allowed.contains(&interval), "--interval must be from 100ms to 10s");
    logging::init();
    block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let (client, options) = (cluster.connect().await?, Options { node, socket, interval });
        if args.choose_gpu {
            let stop = async { terminate.recv().await.unwrap_or_default() };
            let lending =
                args.lends.then(|| Lending { library_folder, pages_folder, sensor: Nvml::default() });
            tailgate_agent::run_choosing(
                client,
                options,
                Nvml::default(),
                &args.device_plugins,
                lending,
                stop,
            )
            .await?;
            return Ok(Outcome::Fine);
        }
        let agent = tailgate_agent::run(client, options, Nvml::default());
        tokio::select! {
            () = agent => bail!("reading NVML ended in a panic"),
            _ = terminate.recv() => Ok(Outcome::Fine),
        }
    })
}

fn check_removal(cluster: &ClusterArgs) -> anyhow::Result<Outcome> {
    let nodes = block_on(async {
        choosing::nodes(&cluster.connect().await?).await.context("cannot read the cluster's pods and reports")
    })?;
    let in_need = nodes.iter().filter(|(_, node)| node.needs_agent());
    let in_need: Vec<_> = in_need
        .map(|(name, node)| {
            node.plugin.as_ref().map_or_else(|| name.clone(), |pod| format!("{name} ({pod})"))
        })
        .collect();
    output::line(match &in_need[..] {
        [] => "No device plugin points at the agent.".into(),
        nodes => format!(
            "The device plugin still points at the agent on {}. Without the agent, no pod would get a GPU there.\n\
             Remove the plugin's KUBELET_SOCKET, wait until its pods are replaced and 20 s more, and try again.",
            list(nodes)
        ),
    })?;
    Ok(Outcome::fine_if(in_need.is_empty()))
}
