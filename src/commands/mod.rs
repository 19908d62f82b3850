//! One module for each command, with its `Args` and its `run`.

mod advise;
mod agent;
mod check;
mod doctor;
mod explain;
mod fit;
mod generate;
mod hold;
mod own_namespace;
mod predict;
mod profile;
mod ps;
mod report;
mod run;
mod serve;
mod switch;
mod top;
mod verify;
mod worker;

use crate::{args::ClusterArgs, output::Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::Args),
    Explain(explain::Args),
    Top(top::Args),
    /// Says how far to share, what a budget costs, and how few GPUs would do.
    #[command(subcommand)]
    Advise(advise::Command),
    Report(report::Args),
    Doctor(doctor::Args),
    Profile(Box<profile::Args>),
    Fit(fit::Args),
    Predict(predict::Args),
    Verify(verify::Args),
    Run(run::Args),
    Ps(ps::Args),
    Hold(hold::Args),
    Serve(serve::Args),
    Agent(agent::Args),
    /// Turns the guard off: no webhook is called, and nothing holds a pod. Works with every replica dead.
    Pause(ClusterArgs),
    /// Turns the guard back on after a pause.
    Resume(ClusterArgs),
    /// Prints the CustomResourceDefinitions.
    Crds,
    /// Prints a completion script for a shell.
    Completions {
        shell: clap_complete::Shell,
    },
    /// Does nothing, for ever. Markers run it.
    #[command(hide = true)]
    Idle,
    #[command(hide = true)]
    Worker(worker::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Check(args) => check::run(args),
            Self::Explain(args) => explain::run(&args),
            Self::Top(args) => top::run(&args),
            Self::Advise(command) => advise::run(command),
            Self::Report(args) => report::run(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Profile(args) => profile::run(*args),
            Self::Fit(args) => fit::run(args),
            Self::Predict(args) => predict::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Run(args) => run::run(&args),
            Self::Ps(args) => ps::run(&args),
            Self::Hold(args) => hold::run(&args),
            Self::Serve(args) => serve::run(args),
            Self::Agent(args) => agent::run(args),
            Self::Pause(cluster) => switch::pause(&cluster),
            Self::Resume(cluster) => switch::resume(&cluster),
            Self::Crds => generate::crds(),
            Self::Completions { shell } => generate::completions(shell),
            Self::Idle => loop {
                std::thread::park();
            },
            Self::Worker(args) => worker::run(args),
        }
    }
}
