//! `tailgate report`.

use std::path::PathBuf;

use anyhow::Context;

use crate::{
    args::{FleetArgs, GpuArgs, SourceArgs},
    output::{self, Outcome},
};

/// Writes the heat map, the frontiers and the plan as one HTML page that works offline.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write the page, or - for standard output.
    #[arg(long, value_name = "FILE", default_value = "tailgate-report.html")]
    out: PathBuf,
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let advisor = args.source.advisor(args.source.read()?);
    let page = advisor.report(&args.gpu.hardware(&advisor)?, args.fleet.replicas, args.fleet.price);
    if args.out.as_os_str() == "-" {
        output::line(page)?;
    } else {
        std::fs::write(&args.out, page).with_context(|| format!("cannot write {}", args.out.display()))?;
        output::line(format_args!("Wrote {}.", args.out.display()))?;
    }
    Ok(Outcome::Fine)
}
