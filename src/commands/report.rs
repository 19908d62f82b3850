//! `tailgate report`.

use std::{path::PathBuf, time::SystemTime};

use anyhow::Context;

use crate::{
    args::{SizingArgs, SourceArgs},
    output::{self, Outcome},
};

/// Writes the teams, the map of the GPUs, how far to share and the plan as one HTML page that works offline.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write the page, or - for standard output.
    #[arg(long, value_name = "FILE", default_value = "tailgate-report.html")]
    out: PathBuf,
    #[command(flatten)]
    sizing: SizingArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (advisor, sizing) = args.sizing.read(&args.source)?;
    let page = advisor.report(&sizing, SystemTime::now().try_into()?);
    if args.out.as_os_str() == "-" {
        output::line(page)?;
    } else {
        std::fs::write(&args.out, page).with_context(|| format!("cannot write {}", args.out.display()))?;
        output::line(format_args!("Wrote {}.", args.out.display()))?;
    }
    Ok(Outcome::Fine)
}
