//! What may have spoilt a run. It is kept all the same, with the reason beside it.
//!
//! Found here: another process or an MPS server on the GPU, throttling, probes that did not take turns, a workload
//! that the probe never saw, a tenant that does not yield or signal, failed requests, and a dcgm-exporter that cannot be read. Workers add their own: bodies
//! that were sent again, and an exporter's metric that is missing or never changes.

use itertools::Itertools;

use super::pool::Pool;
use crate::{
    capture::{Kind, Run},
    worker::Done,
};

/// Throttling for up to this share of a run is usual, and changes no percentile that we report.
const THROTTLED_SHARE: f64 = 0.1;
/// Time-sliced probes each lose at least half of the time.
const PAUSED_SHARE: f64 = 0.25;

pub(super) fn find(pool: &Pool, run: &Run, dones: &[Done]) -> Vec<String> {
    let mut warnings = Vec::new();
    for process in dones.iter().flat_map(|done| &done.watched.processes) {
        if process.is_mps_server() {
            let warning = "an MPS server is on the GPU, so its clients are not time-sliced; see --sharing";
            warnings.extend(pool.sharing.is_time_slicing().then(|| warning.into()));
        } else if pool.is_foreign(process) {
            let named = format!("{} pid {}", process.name, process.pid);
            warnings.push(format!("another process is on the GPU ({})", named.trim_start()));
        }
    }
    if let Some(memory) = pool.unexplained_memory() {
        warnings.push(format!("another process may be on the GPU: {memory} were in use before we began"));
    }

    let reasons = run.samples.iter().map(|sample| &sample.throttling).filter(|reason| !reason.is_empty());
    let share = reasons.clone().count() as f64 / run.samples.len() as f64;
    // Any heavy workload reaches the power limit, and its profile records what that costs.
    let is_expected = reasons.clone().all(|reason| reason == "power");
    if share > THROTTLED_SHARE && !is_expected {
        let (reasons, percent) = (reasons.unique().join(", "), 100.0 * share);
        warnings.push(format!("the GPU was throttled ({reasons}) for {percent:.0}% of the run"));
    }

    for (tenant, done) in run.tenants.iter().zip(dones) {
        let paused_ms: f64 = tenant.pauses.iter().map(|pause| pause.length_ms()).sum();
        match run.kind {
            Kind::Probe if tenant.is_probe() && paused_ms < PAUSED_SHARE * run.seconds * 1e3 => {
                warnings
                    .push("the probes did not take turns: this GPU is not time-sliced (is MPS on?)".into());
            }
            Kind::Turns if tenant.is_probe() && tenant.pauses.is_empty() => {
                let class = &run.tenants[0].class;
                warnings.push(format!(
                    "{class} never paused the probe: it does not use this GPU, or not in turns"
                ));
            }
            _ => {}
        }
        if run.has_yielding() && tenant.is_workload() && tenant.activity.is_none() {
            let fault = if tenant.yields {
                "yield"
            } else {
                "signal; if it was already running, start it with `tailgate run --server`"
            };
            warnings.push(format!("{} was not seen to {fault}", tenant.class));
        }
        if let Some(first) = &done.first_failure {
            warnings.push(format!(
                "{} requests to {} failed, the first with: {first}",
                done.failed, tenant.class
            ));
        }
        if let Some(failure) = &done.watched.dcgm_failure {
            warnings.push(format!("cannot read dcgm-exporter: {failure}"));
        }
    }
    warnings.into_iter().unique().collect()
}
