//! `tailgate worker`, which `tailgate profile` starts for each tenant.

use std::{fs, io, path::PathBuf};

use anyhow::Context;
use tailgate_profiler::{
    experiment::Local,
    gpu::Nvidia,
    worker::{self, orders},
};

use crate::{args::block_on, output::Outcome};

/// One tenant of `tailgate profile`: takes orders, and reports as JSON lines on stdout.
#[derive(clap::Args)]
pub struct Args {
    /// The GPU, by index or UUID.
    #[arg(long, default_value = "0")]
    device: String,
    /// Take orders from this folder, and not from stdin.
    #[arg(long, value_name = "FOLDER")]
    orders: Option<PathBuf>,
    /// Start workers as the orders say, beside a workload that is another container of this pod.
    #[arg(long, requires = "orders")]
    host: bool,
    /// Only copy this program to FILE, so that it can run in another image.
    #[arg(long, value_name = "FILE", exclusive = true)]
    copy_to: Option<PathBuf>,
}

/// Starts this program as each worker, on that GPU.
pub(super) fn local_site(device: &str, dcgm_exporter: Option<String>) -> anyhow::Result<Local> {
    Ok(Local {
        program: std::env::current_exe().context("cannot find this program, to start its workers")?,
        arguments: vec!["worker".into(), format!("--device={device}")],
        dcgm_exporter,
    })
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    if let Some(file) = args.copy_to {
        fs::copy(std::env::current_exe()?, &file)
            .with_context(|| format!("cannot write {}", file.display()))?;
        return Ok(Outcome::Fine);
    }
    if let Some(folder) = args.orders.as_ref().filter(|_| args.host) {
        let site = local_site(&args.device, None)?;
        block_on(async { worker::host(site, folder).await.map_err(anyhow::Error::from_boxed) })?;
        return Ok(Outcome::Fine);
    }
    let gpu = Nvidia::open(&args.device);
    Ok(Outcome::fine_if(match args.orders {
        Some(folder) => worker::serve(gpu, orders::from_folder(&folder), io::stdout()),
        None => worker::serve(gpu, orders::from_stdin(), io::stdout()),
    }))
}
