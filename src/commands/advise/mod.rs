//! `tailgate advise`: how far to share, what a budget costs, and where to put things.

mod drain;
mod frontier;
mod pack;
mod rebalance;

use crate::output::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    Replicas(frontier::ReplicasArgs),
    Budget(frontier::BudgetArgs),
    Pack(pack::Args),
    Rebalance(rebalance::Args),
    Drain(drain::Args),
}

pub fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Replicas(args) => frontier::replicas(&args),
        Command::Budget(args) => frontier::budget(&args),
        Command::Pack(args) => pack::run(&args),
        Command::Rebalance(args) => rebalance::run(&args),
        Command::Drain(args) => drain::run(&args),
    }
}
