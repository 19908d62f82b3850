//! `tailgate ps`.

use std::{fs, thread, time::Duration};

use anyhow::ensure;
use serde::Serialize;
use tailgate_api::units::{Memory, Span, milliseconds, rounded};
use tailgate_yield::{Pages, Process, Role};

use crate::output::{self, Format, Outcome};

const COLUMNS: &str = "\
BUSY is the share of time in which a server had work in flight. HELD is the share in which a job had to wait, \
for a server or for `tailgate hold`. TIME TO YIELD is the longest that the job has lately run before it could \
stop. A process is listed once it has a CUDA context.";

/// Shows the servers and jobs that `tailgate run` has started on this machine.
#[derive(clap::Args)]
#[command(after_help = COLUMNS)]
pub struct Args {
    /// How long to watch them for.
    #[arg(long, value_name = "TIME", default_value = "1s")]
    over: Span,
    /// How to print them.
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    gpu: String,
    /// `None` for a process in another container.
    pid: Option<u32>,
    command: Option<String>,
    run: String,
    role: &'static str,
    state: &'static str,
    busy_share: Option<f64>,
    held_share: Option<f64>,
    launches_per_second: Option<f64>,
    time_to_yield_ms: Option<f64>,
    #[serde(rename = "memoryMiB")]
    memory: Option<Memory>,
    #[serde(rename = "memoryLimitMiB")]
    memory_limit: Option<Memory>,
}

impl Row {
    fn of(process: &Process, earlier: Option<&Process>) -> Self {
        let (is_server, pid) = (process.role == Role::Server, Some(process.pid).filter(|&pid| pid != 0));
        let share = earlier.and_then(|earlier| process.busy_share(earlier));
        let name = pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok());
        Self {
            gpu: process.gpu.to_string(),
            pid,
            command: name.map(|name| name.trim_end().to_owned()),
            run: process.run.to_string(),
            role: process.role.name(),
            state: match (process.has_failed(), is_server) {
                (true, true) => "does not signal",
                (true, false) => "refused",
                _ if process.is_stopped() => "stopped",
                (false, true) => "signals",
                (false, false) => "yields",
            },
            busy_share: share.filter(|_| is_server),
            held_share: share.filter(|_| !is_server),
            launches_per_second: earlier.and_then(|earlier| process.launches_per_second(earlier)),
            time_to_yield_ms: process.time_to_yield().map(milliseconds),
            memory: process.memory().map(|(held, _)| Memory::from_bytes(held)),
            memory_limit: process.memory().map(|(_, limit)| Memory::from_bytes(limit)),
        }
    }

    fn cells(self) -> Vec<String> {
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        let cells = [
            Some(self.gpu.chars().take("GPU-01234567".len()).collect()),
            self.pid.map(|pid| pid.to_string()),
            self.command,
            Some(self.role.into()),
            Some(self.state.into()),
            self.busy_share.map(percent),
            self.held_share.map(percent),
            self.time_to_yield_ms.map(|time| format!("{} ms", rounded(time))),
            self.memory.zip(self.memory_limit).map(|(held, limit)| format!("{held} of {limit}")),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".into())).into()
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    // A page is written every 100 ms.
    ensure!(args.over.0 >= Duration::from_millis(200), "--over must be 200ms or more");
    let pages = Pages::of_this_machine();
    let before = pages.processes()?;
    if !before.is_empty() {
        thread::sleep(args.over.0);
    }
    let row = |process: &Process| Row::of(process, before.iter().find(|earlier| process.is(earlier)));
    let after = pages.processes()?;
    let rows: Vec<_> = after.iter().map(row).collect();
    match args.output {
        Format::Json => output::json(&serde_json::json!({ "processes": rows }))?,
        Format::Table if rows.is_empty() => output::aside("No process of `tailgate run` is using a GPU."),
        Format::Table => {
            let header =
                ["GPU", "PID", "COMMAND", "ROLE", "STATE", "BUSY", "HELD", "TIME TO YIELD", "MEMORY"];
            output::line(output::table(&header, rows.into_iter().map(Row::cells)))?;
        }
    }
    Ok(Outcome::Fine)
}
