//! `tailgate doctor`.

use itertools::Itertools;
use tailgate_advisor::{
    Advisor,
    doctor::{Check, Status},
};

use crate::{
    args::{SourceArgs, block_on},
    output::{self, Format, Outcome},
};

/// Finds what is wrong with the install or the cluster, and says how to fix it.
///
/// It changes nothing: it only sends dry runs, and asks what the server may do. Exits 1 if a check fails.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// How to print the checks.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(Args { source, output }: &Args) -> anyhow::Result<Outcome> {
    let advisor = Advisor::new(source.read()?.cluster, source.namespace.clone());
    advisor.cluster().suspension().inspect(|why| output::aside(format_args!("note: {why}")));
    let checks = block_on(async {
        let client = if source.is_live() { Some(source.cluster.connect().await?) } else { None };
        Ok(advisor.doctor(client.as_ref()).await)
    })?;
    match output {
        Format::Json => output::json(&serde_json::json!({ "checks": checks }))?,
        Format::Table => output::line(checks.iter().map(describe).join("\n"))?,
    }
    Ok(Outcome::fine_if(checks.iter().all(|check| check.status != Status::Failed)))
}

fn describe(Check { name, status, findings, skipped }: &Check) -> String {
    let findings =
        findings.iter().map(|found| format!("\n         {}\n         Fix: {}", found.problem, found.fix));
    match status {
        Status::Ok => format!("ok       {name}"),
        Status::Warning => format!("WARNING  {name}{}", { findings }.join("\n")),
        Status::Failed => format!("FAILED   {name}{}", { findings }.join("\n")),
        Status::Skipped => format!("skipped  {name}: {}", skipped.as_deref().unwrap_or_default()),
    }
}
