//! `cargo sandbox`: a cluster to try tailgate on, with no GPU and no container engine.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use tailgate_sandbox::fleet::{self, Tenant};
use tailgate_sandbox::{GpuNode, NAMESPACE, Sandbox, Tool, repository};
use tokio::signal::unix::{SignalKind, signal};

/// Runs a local Kubernetes control plane with pretend GPU nodes, the chart and the server.
#[derive(Parser)]
#[command(name = "cargo sandbox", bin_name = "cargo sandbox", args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many GPU nodes
    #[arg(long, default_value_t = 2)]
    nodes: u32,
    /// GPUs on each node
    #[arg(long, default_value_t = 1)]
    gpus: u32,
    /// How many ways each GPU is shared
    #[arg(long, default_value_t = 4)]
    replicas: u32,
    /// The GPUs' product label
    #[arg(long, default_value = "NVIDIA-H200")]
    model: String,
    /// The tailgate binary to run [default: built from this checkout]
    #[arg(long, global = true)]
    binary: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Applies examples/lending with the stock scheduler, with lending and on two pools, draws where the pods went, and ends
    Fleet {
        /// Also writes the picture to this file
        #[arg(long, value_name = "FILE")]
        svg: Option<PathBuf>,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { command, nodes, gpus, replicas, model, binary } = Arguments::parse();
    let binary = binary.map_or_else(build, |binary| Ok(std::path::absolute(binary)?))?;
    if let Some(Command::Fleet { svg }) = command {
        return compare(&binary, svg).await;
    }
    let mut terminate = signal(SignalKind::terminate())?;

    eprintln!("Starting the control plane.");
    let sandbox = Sandbox::start().await?;
    for number in 1..=nodes {
        let node = GpuNode { gpus, replicas, model: model.clone(), ..GpuNode::new(format!("gpu-{number}")) };
        sandbox.add_node(&node).await?;
    }
    let _kubelet = sandbox.kubelet();
    eprintln!("Installing the chart.");
    sandbox.install(json!({})).await?;
    let server = sandbox.serve(&binary).await?;

    let programs = sandbox.supervisor().folder().join("bin");
    std::fs::create_dir(&programs)?;
    let (kubectl, helm) = (Tool::Kubernetes.program("kubectl")?, Tool::Helm.program("helm")?);
    for (name, program) in [("kubectl", kubectl), ("helm", helm), ("tailgate", binary)] {
        std::os::unix::fs::symlink(program, programs.join(name))?;
    }
    println!("Ready, with {nodes} pretend {model} nodes. In another terminal:\n");
    println!(
        "    export KUBECONFIG='{}' PATH='{}':\"$PATH\"",
        sandbox.kubeconfig().display(),
        programs.display()
    );
    println!("    kubectl get nodes\n");
    println!("To change the chart's values:\n");
    println!(
        "    helm upgrade tailgate deploy/chart -n {NAMESPACE} --reset-then-reuse-values --set mode=Audit\n"
    );
    println!("Metrics: http://{}/metrics", server.probes);
    println!("Logs: {}", sandbox.supervisor().folder().display());
    println!("Ctrl-C stops everything and removes it.");

    tokio::select! {
        interrupted = tokio::signal::ctrl_c() => interrupted?,
        _ = terminate.recv() => {}
    }
    sandbox.stop();
    Ok(())
}

async fn compare(binary: &Path, svg: Option<PathBuf>) -> Result<()> {
    println!("examples/lending goes to three fresh control planes, whose nodes each have one pretend H200.");
    println!("The placements are real, and their effects are predicted from measured profiles.");
    println!("Each column is a GPU:   {}", Tenant::legend());
    let outcomes = fleet::compare(binary, |title, outcome| println!("\n{title}\n{outcome}")).await?;
    let Some(path) = svg else { return Ok(()) };
    std::fs::write(&path, fleet::svg(&outcomes)).with_context(|| format!("writing {}", path.display()))
}

fn build() -> Result<PathBuf> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    // `cargo run` has set these for this package. Build scripts watch them, so each would cause a rebuild.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            cargo.env_remove(name);
        }
    }
    let built = cargo
        .args(["build", "--package", "tailgate", "--message-format=json-render-diagnostics"])
        .current_dir(repository())
        .stderr(Stdio::inherit())
        .output()
        .context("running cargo")?;
    ensure!(built.status.success(), "tailgate did not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let binary = messages.flatten().filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    binary.last().context("cargo named no binary")
}
