//! `tailgate advise pack`.

use itertools::Itertools;
use tailgate_advisor::pack::{ManualMove, Plan, Relief, Strategy};
use tailgate_api::list;

use crate::{
    args::{FleetArgs, GpuArgs, SourceArgs},
    output::{self, Format, Outcome},
};

/// Finds the fewest GPUs that keep every budget, and the moves that end each breach. It moves nothing.
///
/// Exits 1 if some pod is over a limit even with a GPU to itself.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    fleet: FleetArgs,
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
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let advisor = args.source.advisor(args.source.read()?);
    let hardware = args.gpu.hardware(&advisor)?;
    let plan = advisor.pack(&hardware, args.fleet.replicas, args.fleet.price);
    let advice = Advice { plan, relief: advisor.relief() };
    match args.output {
        Format::Json => output::json(&advice)?,
        Format::Table if advice.plan.gpus.is_empty() => output::line(
            ["No GPU pod to pack."]
                .into_iter()
                .chain(advice.plan.notes.iter().map(String::as_str))
                .join("\n"),
        )?,
        Format::Table => output::line(describe(&advice))?,
    }
    Ok(Outcome::fine_if(advice.plan.unmet.is_empty()))
}

fn describe(Advice { plan, relief }: &Advice) -> String {
    let mut header = vec!["STRATEGY", "GPUS", "COST/MONTH", "OVER BUDGET", "OUT OF MEMORY", "BUDGETS BROKEN"];
    header.retain(|name| *name != "COST/MONTH" || plan.comparison[0].cost_per_month.is_some());
    let row = |strategy: &Strategy| {
        let mut cells = vec![strategy.name.into(), strategy.gpus.to_string()];
        cells.extend(strategy.cost_per_month.map(|cost| format!("{cost:.0}")));
        cells.extend([strategy.pods_over_budget, strategy.pods_out_of_memory].map(|pods| pods.to_string()));
        cells.push(
            Some(list(&strategy.budgets_broken.iter().collect_vec()))
                .filter(|s| !s.is_empty())
                .unwrap_or("-".into()),
        );
        cells
    };
    let layouts = plan.layouts().into_iter().map(|(gpus, contents)| vec![gpus.to_string(), contents.into()]);
    let parts = [
        plan.to_string(),
        output::table(&header, plan.comparison.iter().map(row)),
        output::table(&["GPUS", "EACH HOLDS"], layouts),
        plan.unmet.iter().map(|text| format!("Cannot be met: {text}")).join("\n"),
        match relief.moves.is_empty() {
            true => String::new(),
            false => output::table(&ManualMove::HEADER, relief.moves.iter().map(ManualMove::cells)),
        },
        relief.stuck.iter().join("\n"),
        plan.notes.join("\n"),
    ];
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
}
