//! `tailgate profile`: measures, here or in a cluster, and writes what was found.

mod args;
mod cluster;
mod copy;
mod gain;
mod mps;
mod progress;
mod results;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
pub use args::Args;
use tailgate_profiler::{
    capture::Capture,
    experiment::{self, Ended, Plan},
    fit::Profiles,
    summary::Summary,
};

use crate::{args::block_on, interrupt::interrupt, output::Outcome};

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    block_on(async {
        if let Some(target) = args.target()? {
            return copy::profile(&args, target, &new_folder(&args)?).await;
        }
        args.cluster.check()?;
        match (&args.from, &args.cluster.node) {
            (Some(path), _) => {
                let own = path.parent().filter(|_| path.is_file()).unwrap_or(path);
                let capture = Capture::read(path)?;
                let folder = args.out.as_deref().unwrap_or(own);
                report(&args, &capture, folder)?;
                make_profiles(&args, &capture, folder).await.map(drop)
            }
            (None, Some(node)) if args.cluster.clean_up => args.cluster.clean_up(node).await,
            (None, _) => measure(&args).await,
        }
    })?;
    Ok(Outcome::Fine)
}

async fn measure(args: &Args) -> anyhow::Result<()> {
    let (plan, folder) = (args.plan()?, &new_folder(args)?);
    let ended = match &args.cluster.node {
        Some(node) => args.cluster.run(node, args.dcgm_exporter.clone(), plan, folder).await?,
        None => run_here(args, plan, folder).await?,
    };
    conclude(args, ended, folder).await.map(drop)
}

fn new_folder(args: &Args) -> anyhow::Result<PathBuf> {
    let folder = args.out.clone().unwrap_or_else(dated_folder);
    ensure!(
        !folder.join("capture.json").exists(),
        "{} already holds a capture; choose another",
        folder.display()
    );
    Ok(folder)
}

async fn conclude(args: &Args, Ended { capture, result }: Ended, folder: &Path) -> anyhow::Result<Profiles> {
    let Some(capture) = capture else {
        result?;
        bail!("no run has finished");
    };
    report(args, &capture, folder)?;
    result.with_context(|| {
        format!("stopped, with {} finished runs kept in {}", capture.runs.len(), folder.display())
    })?;
    make_profiles(args, &capture, folder).await
}

fn report(args: &Args, capture: &Capture, folder: &Path) -> anyhow::Result<()> {
    let summary = Summary::of(capture);
    results::print(&summary, capture.sharing(), args.output)?;
    results::write_report(capture, &summary, folder)
}

async fn make_profiles(args: &Args, capture: &Capture, folder: &Path) -> anyhow::Result<Profiles> {
    let profiles = results::write_profiles(capture, folder)?;
    if args.cluster.apply {
        args.cluster.apply(&profiles, folder).await?;
    }
    Ok(profiles)
}

async fn run_here(args: &Args, plan: Plan, folder: &Path) -> anyhow::Result<Ended> {
    let device = args.device.split(',').next().unwrap_or_default().trim();
    let mut site = super::worker::local_site(device, args.dcgm_exporter.clone())?;
    let (interrupt, daemon) = (interrupt()?, mps::daemon(&plan, device).await?);
    if let Some(daemon) = &daemon {
        site = daemon.serve(site);
    }
    let ended = experiment::run(&mut site, plan, folder, progress::show(), interrupt).await;
    if let Some(daemon) = daemon {
        daemon.end().await;
    }
    Ok(ended)
}

fn dated_folder() -> PathBuf {
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    format!("capture-{}", now.replace(['-', ':', 'Z'], "").replace('T', "-")).into()
}
