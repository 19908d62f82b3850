//! Public servers beside jobs that yield, and beside the same jobs under MPS, on a real GPU.
//!
//!     cargo bench --bench yielding -- measure FOLDER SERVER...   # about two minutes for each server
//!     cargo bench --bench yielding -- report PICTURE FOLDER...   # needs no GPU
//!
//! The programs are those of examples/workloads, whose files say what they need.

mod figures;
mod mixes;
mod picture;

use std::{env, fs, io, path::Path};

use anyhow::{bail, ensure};
use itertools::Itertools;
use tailgate_profiler::{
    capture::Capture,
    experiment::{self, Event, Local, MpsDaemon},
    gpu::{Gpu, Nvidia},
    worker::{self, orders},
};

fn main() -> anyhow::Result<()> {
    let arguments = env::args().skip(1).filter(|argument| argument != "--bench").collect_vec();
    match &arguments.iter().map(String::as_str).collect_vec()[..] {
        ["worker"] => ensure!(worker::serve(Nvidia::open("0"), orders::from_stdin(), io::stdout())),
        ["measure", folder, servers @ ..] => {
            tokio::runtime::Runtime::new()?.block_on(measure(folder, servers))?
        }
        ["report", picture, folders @ ..] => {
            let captures: Vec<_> =
                folders.iter().map(|folder| Capture::read(Path::new(folder))).try_collect()?;
            let mixes = figures::print(&captures);
            fs::write(picture, picture::draw(&mixes))?;
        }
        _ => bail!("give `measure FOLDER SERVER...` or `report PICTURE FOLDER...`"),
    }
    Ok(())
}

async fn measure(folder: &str, servers: &[&str]) -> anyhow::Result<()> {
    let mps = MpsDaemon::start(Nvidia::open("0")?.identity(), 1).await?;
    let plan = mixes::plan(servers, mps.environment())?;
    let mut site =
        Local { program: env::current_exe()?, arguments: vec!["worker".into()], dcgm_exporter: None };
    let began = std::time::Instant::now();
    let tell = |event| {
        if let Event::Began { title, .. } = event {
            eprintln!("{:4} s  {title}", began.elapsed().as_secs());
        }
    };
    let interrupt = async { drop(tokio::signal::ctrl_c().await) };
    let ended = experiment::run(&mut site, plan, Path::new(folder), tell, interrupt).await;
    mps.end().await;
    figures::print(ended.capture.as_slice());
    Ok(ended.result?)
}
