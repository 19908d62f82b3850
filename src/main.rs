//! The `tailgate` binary: arguments, wiring and printing. The rules live in the library crates.

mod args;
mod commands;
mod interrupt;
mod logging;
mod output;

use std::process::ExitCode;

use clap::Parser;

/// Keeps pods on shared GPUs within their latency budgets.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 fine; 1 a verdict or check failed; 2 could not run.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // It quotes the argument that it refuses.
        Err(error) if error.use_stderr() => {
            output::aside(error.to_string().trim_end());
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    match cli.command.run() {
        Ok(output::Outcome::Fine) => ExitCode::SUCCESS,
        Ok(output::Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            output::aside(format_args!("error: {}", describe(&error)));
            ExitCode::from(2)
        }
    }
}

/// The error and its causes. Kube's own text for a refused call is a debug dump, so that is replaced.
fn describe(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        let boxed = || cause.downcast_ref::<Box<kube::Error>>().map(|boxed| &**boxed);
        if let Some(call) = cause.downcast_ref().or_else(boxed) {
            causes.push(tailgate_cluster::describe_error(call));
            break;
        }
        causes.push(cause.to_string());
    }
    causes.join(": ")
}
