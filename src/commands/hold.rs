//! `tailgate hold`.

use std::time::Duration;

use anyhow::{Context, ensure};
use tailgate_api::units::Span;
use tailgate_yield::{Hold, Pages, Role};

use crate::{
    args::block_on,
    interrupt::interrupt,
    output::{self, Outcome},
};

/// Keeps a job of `tailgate run --yield` off the GPU, with all its processes, until this command ends.
///
/// The job keeps its memory. If this command is killed, the hold lapses within 2s. SIGTERM to the job lifts it for 30s,
/// so that the job can save its work.
#[derive(clap::Args)]
pub struct Args {
    /// Any of the job's processes, as `tailgate ps` lists them.
    pid: u32,
    /// End after this long [default: at Ctrl-C, or when the job ends].
    #[arg(long = "for", value_name = "TIME")]
    length: Option<Span>,
}

pub fn run(Args { pid, length }: &Args) -> anyhow::Result<Outcome> {
    let pages = Pages::of_this_machine();
    let job = pages.processes()?.into_iter().find(|process| process.pid == *pid);
    let job =
        job.with_context(|| format!("process {pid} is not a job on a GPU; `tailgate ps` lists those"))?;
    ensure!(job.role == Role::Job, "process {pid} is a server, and only a job can be held");
    block_on(async {
        let (interrupt, hold) = (interrupt()?, Hold::start(&pages, job.run)?);
        output::aside(format_args!("Holding the job of process {pid}."));
        let renew = async {
            while pages.processes()?.iter().any(|process| process.run == job.run) {
                hold.renew()?;
                tokio::time::sleep(Hold::RENEW_EVERY).await;
            }
            anyhow::Ok(())
        };
        tokio::select! {
            ended = renew => ended?,
            () = interrupt => {}
            () = tokio::time::sleep(length.map_or(Duration::MAX, |length| length.0)) => {}
        }
        Ok(Outcome::Fine)
    })
}
