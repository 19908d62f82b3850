//! `tailgate run`.

use std::{ffi::OsString, io::ErrorKind, os::unix::process::CommandExt, process::Command};

use anyhow::bail;
use tailgate_api::units::{Memory, MemoryNeed};
use tailgate_yield::{Launch, Pages, Part};

use crate::output::{self, Outcome};

const EXAMPLES: &str = "\
Examples:
  tailgate run --server -- vllm serve MODEL --gpu-memory-utilization 0.5
  tailgate run --yield --gpu-memory 30Gi -- python train.py

Servers and jobs find each other through small files in /dev/shm, or in the folder that TAILGATE_PAGES names. \
`tailgate ps` shows them.";

/// Runs a server whose GPU work goes first, or a job that takes the time which the servers leave idle.
///
/// The command runs unmodified, in place of tailgate, so its output, signals and exit status are its own. It needs no
/// cluster, daemon or root.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("role").required(true))]
pub struct Args {
    /// Jobs on its GPU wait while it has work in flight.
    #[arg(long, group = "role")]
    server: bool,
    /// Its GPU work waits for the servers of that GPU. Where that cannot be had, its CUDA calls fail.
    #[arg(long = "yield", group = "role")]
    yields: bool,
    /// The most of a GPU's memory that all the job's processes may take together, such as 20Gi. Their CUDA contexts
    /// count, at about 0.5Gi each.
    #[arg(long, value_name = "SIZE", conflicts_with = "server", value_parser = amount)]
    gpu_memory: Option<Memory>,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn amount(text: &str) -> anyhow::Result<Memory> {
    match text.parse()? {
        MemoryNeed::Amount(amount) => Ok(amount),
        MemoryNeed::Share(_) => bail!("give an amount, such as 20Gi, and not a share"),
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let gpu_memory = args.gpu_memory.map(Memory::bytes);
    let part = if args.server { Part::Server } else { Part::Job { gpu_memory } };
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    match Launch::new(part, Pages::of_this_machine()) {
        Ok(launch) => launch.apply_to(&mut command),
        Err(error) if args.server => {
            output::aside(format_args!(
                "tailgate: this server does not signal, so jobs may not yield to it: {error}"
            ));
        }
        Err(error) => return Err(error.into()),
    }
    let error = command.exec();
    output::aside(format_args!("error: cannot run {}: {error}", args.command[0].display()));
    // As a shell does.
    std::process::exit(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}
