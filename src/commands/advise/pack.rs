//! `tailgate advise pack`.

use itertools::Itertools;
use tailgate_advisor::pack::{Alternative, ManualMove, Nodes, Plan, Relief, Strategy};
use tailgate_render::without_empty_columns;

use crate::{
    args::{SizingArgs, SourceArgs},
    output::{self, Format, Outcome},
};

/// Sizes a fleet: the nodes that keep every budget, what they cost, and the moves that end each breach.
///
/// It counts queued and suspended Jobs too, and moves nothing. Exits 1 if some pod fits no node even alone.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sizing: SizingArgs,
    #[command(flatten)]
    source: SourceArgs,
    /// How to print the plan.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(serde::Serialize)]
struct Advice {
    #[serde(flatten)]
    plan: Plan,
    #[serde(flatten)]
    relief: Relief,
    warnings: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let (advisor, sizing) = args.sizing.read(&args.source)?;
    let warnings = advisor.cluster().warnings.clone();
    let advice = Advice { plan: advisor.pack(&sizing), relief: advisor.relief(), warnings };
    match args.output {
        Format::Json => output::json(&advice)?,
        Format::Table => output::line(describe(&advice))?,
    }
    Ok(Outcome::fine_if(advice.plan.unmet.is_empty()))
}

fn describe(Advice { plan, relief, .. }: &Advice) -> String {
    let parts = [
        plan.to_string(),
        table(&Strategy::HEADER, plan.comparison.iter().map(Strategy::cells).collect()),
        table(&Nodes::HEADER, plan.nodes.iter().map(Nodes::cells).collect()),
        table(&Alternative::HEADER, plan.alternatives.iter().map(Alternative::cells).collect()),
        table(&["GPUS", "EACH HOLDS"], plan.layouts()),
        plan.needs.iter().join("\n"),
        plan.unmet.iter().map(|text| format!("Cannot be met: {text}")).join("\n"),
        table(&ManualMove::HEADER, relief.moves.iter().map(ManualMove::cells).collect()),
        output::folded(&relief.stuck.iter().map(ToString::to_string).collect_vec()).join("\n"),
        plan.notes.join("\n"),
    ];
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
}

/// Nothing without rows.
fn table(header: &[&str], rows: Vec<Vec<String>>) -> String {
    let (header, rows) = without_empty_columns(header, rows);
    if rows.is_empty() { String::new() } else { output::table(&header, rows) }
}
