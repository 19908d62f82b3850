//! The GPU's round-robin, from probes that ran together.
//!
//! A probe runs for a quantum. Beside k others it is then paused for k quanta and k + 1 switches.

use tailgate_api::profile::GpuProfileSpec;

use super::{FitError, base::cut};
use crate::{
    capture::{Capture, Kind},
    stats::{median, round},
};

const MIN_PAUSES: usize = 5;

pub fn fit(capture: &Capture) -> Result<GpuProfileSpec, FitError> {
    let setup = capture.setup()?;
    let driver = capture.gpu.driver.as_deref().map(|driver| cut(driver, 64));
    if !capture.sharing().is_time_slicing() {
        return Ok(GpuProfileSpec { driver, ..GpuProfileSpec::without_turns(setup) });
    }
    let probes =
        capture.runs_of(Kind::Probe).flat_map(|run| run.tenants.iter().map(|p| (p, run.tenants.len())));
    let probes: Vec<_> = probes.filter(|(probe, _)| probe.pauses.len() >= MIN_PAUSES).collect();
    if probes.is_empty() {
        return Err(FitError::NoProbes(MIN_PAUSES));
    }
    let turns = probes.iter().flat_map(|(probe, _)| probe.pauses.windows(2));
    let quantum_ms = median(turns.map(|pair| pair[1].paused_ms - pair[0].resumed_ms));
    let switch_ms = median(probes.iter().flat_map(|&(probe, all)| {
        probe.pauses.iter().map(move |pause| (pause.length_ms() - (all - 1) as f64 * quantum_ms) / all as f64)
    }));
    Ok(GpuProfileSpec {
        setup,
        quantum_ms: round(quantum_ms, 4),
        switch_ms: round(switch_ms, 4),
        memory: capture.gpu.memory,
        driver,
    })
}
