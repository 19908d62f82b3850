//! `tailgate fit`: from captures to profiles.

use std::path::PathBuf;

use anyhow::Context;
use tailgate_cluster::shipped;
use tailgate_profiler::{
    capture::Capture,
    fit::{Profiles, fit},
};

use crate::output::{self, Outcome};

/// Turn a capture into profiles, as YAML for `kubectl apply` or for `-f`
#[derive(clap::Args)]
pub struct Args {
    /// The folder that `tailgate profile` wrote. Where several have the same class, the last wins
    #[arg(required = true, value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// Label them as tailgate's own profiles, which any other replaces
    #[arg(long, hide = true)]
    shipped: bool,
}

pub(super) fn warn_of_replacements(profiles: &Profiles) {
    for warning in profiles.workloads.iter().filter_map(|profile| shipped::profiles().replaced_by(profile)) {
        output::aside(format_args!("warning: {warning}"));
    }
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut all: Option<Profiles> = None;
    for path in &args.captures {
        let fitted = fit(&Capture::read(path)?).and_then(|later| match all.take() {
            Some(earlier) => earlier.then(later),
            None => Ok(later),
        });
        all = Some(fitted.with_context(|| format!("cannot fit {}", path.display()))?);
    }
    let mut profiles = all.context("no capture was named")?;
    for note in &profiles.notes {
        output::aside(format_args!("note: {note}"));
    }
    if args.shipped {
        profiles.mark_shipped();
    } else {
        warn_of_replacements(&profiles);
    }
    output::line(profiles.to_yaml()?.trim_end())?;
    Ok(Outcome::Fine)
}
