//! `tailgate advise rebalance`.

use anyhow::ensure;
use itertools::Itertools;
use tailgate_advisor::{pack::Price, rebalance::Rebalance};
use tailgate_plan::Move;
use tailgate_webhook::moves::{MoveError, Mover};

use crate::{
    args::{Reading, SourceArgs, block_on},
    output::{self, Format, Outcome},
};

/// Finds the fewest moves that end every breach, and then those that free GPUs and nodes.
///
/// Exits 1 if a breach would stay, or if a move fails.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Only end the breaches.
    #[arg(long)]
    breaches_only: bool,
    /// Carry the moves out, one at a time: claim the new place, evict the pod, and wait until its replacement is Ready.
    #[arg(long)]
    apply: bool,
    /// The price of one GPU for an hour, to show the saving in a month of 730 hours.
    #[arg(long, value_name = "NUMBER")]
    price: Option<Price>,
    /// How to print the moves.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    ensure!(
        !args.apply || args.source.files.is_empty(),
        "--apply moves the cluster's pods as the cluster is, so it takes no -f; apply the files first"
    );
    let advisor = args.source.advisor(match args.apply {
        true => Reading { cluster: args.source.read_as_server()?, live: None },
        false => args.source.read_with_nodes()?,
    });
    let advice = advisor.rebalance(!args.breaches_only, args.price);
    match args.output {
        Format::Json => output::json(&advice)?,
        Format::Table => output::line(describe(&advice))?,
    }
    let is_done = !args.apply || block_on(apply(args, &advice.moves))?;
    Ok(Outcome::fine_if(is_done && advice.stuck.is_empty()))
}

fn describe(advice: &Rebalance) -> String {
    let row =
        |step: &Move| vec![step.pod.to_string(), step.from.to_string(), place(step), step.reason.clone()];
    let parts = [
        Some(advice.to_string()),
        (!advice.moves.is_empty())
            .then(|| output::table(&["MOVE", "FROM", "TO", "WHY"], advice.moves.iter().map(row))),
        (!advice.stuck.is_empty()).then(|| advice.stuck.iter().join("\n")),
        (!advice.complete)
            .then(|| "The search stopped at its limit. After these moves it may find more.".into()),
    ];
    parts.iter().flatten().join("\n\n")
}

fn place(step: &Move) -> String {
    step.gpus.map_or(step.to.to_string(), |gpus| format!("{}, GPU {gpus}", step.to))
}

/// Returns whether every move was made.
async fn apply(args: &Args, moves: &[Move]) -> anyhow::Result<bool> {
    let mut config = args.source.cluster.config().await?;
    config.default_retry = false;
    let mut mover = Mover::new(tailgate_cluster::connect(config)?);
    for (done, step) in moves.iter().enumerate() {
        let tell = |stage: &str| {
            output::aside(format_args!(
                "[{}/{}] {} to {}: {stage}",
                done + 1,
                moves.len(),
                step.pod,
                place(step)
            ))
        };
        match mover.carry_out(step, tell).await {
            Err(MoveError::Stopped(why)) => {
                tell(&format!("{why}. Moving stops here."));
                return Ok(false);
            }
            result => result?,
        }
    }
    Ok(true)
}
