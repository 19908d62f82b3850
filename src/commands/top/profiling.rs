//! The parts of `top` that say what to profile.

use itertools::Itertools;
use tailgate_advisor::{
    counted,
    top::{ASSUMED_REPLICAS, Limiter, StaleWorkload, Unprofiled},
};
use tailgate_api::printable;

use crate::output;

/// JSON has them all.
const MOST_ROWS: usize = 20;

pub fn unprofiled(all: &[Unprofiled]) -> Option<String> {
    let shown = all.get(..MOST_ROWS).unwrap_or(all);
    let cells = |one: &Unprofiled| {
        let limiter = match one.limited_by {
            Limiter::Memory => "memory".into(),
            Limiter::AssumedSlots => format!("{ASSUMED_REPLICAS} slots, once shared"),
            _ => "slots".into(),
        };
        let wait = one.assumed_wait.map(|wait| format!("~{} ms beside {}", wait.ms, wait.neighbours));
        vec![
            one.workload.clone(),
            one.model.as_ref().map_or("unknown".into(), ToString::to_string),
            one.pods.to_string(),
            format!("{} ({limiter})", one.saves_at_most_gpus),
            wait.unwrap_or_else(|| "-".into()),
            one.command.clone(),
        ]
    };
    let header = ["NO PROFILE", "GPU", "PODS", "GPUS SAVED AT MOST", "ASSUMED WAIT", "COMMAND"];
    let waits = || shown.iter().filter_map(|one| one.assumed_wait);
    let notes = [
        (all.len() > shown.len(), &*format!("-o json has {}.", counted(all.len() - shown.len(), "more workload"))),
        (true, "With no profile, a server keeps its latency only on a GPU of its own. The saving is of the GPUs that it has now."),
        (shown.iter().any(|one| one.command.contains("@RATE")), "RATE is the peak requests a second to one pod."),
        (
            waits().next().is_some(),
            "The wait is an assumption that no verdict uses: a turn for each neighbour, at each host sync of a request.",
        ),
        (
            waits().any(|wait| !wait.gpu_is_measured),
            "A GPU model that has no profile is assumed to take turns as long as those that have.",
        ),
    ]
    .map(|(applies, note)| applies.then(|| note.to_owned()));
    let table = output::table(&header, shown.iter().map(cells));
    (!all.is_empty()).then(|| [table].into_iter().chain(notes.into_iter().flatten()).join("\n"))
}

pub fn stale(all: &[StaleWorkload]) -> Option<String> {
    let lines = all.iter().take(MOST_ROWS).map(|one| format!("  {one}\n    {}", one.command));
    let more = (all.len() > MOST_ROWS).then(|| format!("  -o json has {} more.", all.len() - MOST_ROWS));
    (!all.is_empty()).then(|| format!("Stale profiles:\n{}", printable(&lines.chain(more).join("\n"))))
}
