//! A batch command, which has no requests and is seen only through the probe.
//!
//! Its pass is one segment, and it runs them back to back. Of a job that goes through phases, it is the heaviest.

use itertools::Itertools;
use tailgate_api::profile::{GpuProfileSpec, Histogram, Pass};

use super::{
    pass::line,
    phases::heaviest,
    turns::{TurnsRun, segments},
};
use crate::{
    capture::Sample,
    stats::{Sorted, mean, round},
};

/// Turns that grow by this much when the round triples were cut short by launching, and not by syncs.
const GROWING: f64 = 1.25;
/// Launching explains no more growth than this.
const MOST_GROWTH: f64 = 5.0;
/// Alone, a job may keep the GPU busy for this much more of the time than its turns explain.
const UNEXPLAINED_SHARE: f64 = 0.3;
/// The length of a segment that fills every quantum.
pub const ENDLESS_MS: f64 = 1000.0;

/// The share of the time that it kept the GPU busy alone, where that is clearly less than its pass would.
pub fn busy_share(pass: &Pass, alone: &[&Sample]) -> Option<f64> {
    // Beside the probe it had no more than half of the GPU. With less than that alone, it was in another phase.
    const BESIDE_PROBE: f64 = 0.5;
    const CLEARLY_LESS: f64 = 0.8;
    let share = busy_percents(alone).quantile(0.75) / 100.0;
    let by_pass = pass.service_ms.mean_of(|ms| pass.work_in(ms)) / pass.service_ms.mean();
    (BESIDE_PROBE..CLEARLY_LESS * by_pass).contains(&share).then(|| round(share, 2))
}

fn busy_percents(alone: &[&Sample]) -> Sorted {
    alone.iter().filter_map(|sample| sample.utilisation_percent).collect()
}

/// `alone` has the GPU's state while the job ran by itself.
pub fn fit(gpu: &GpuProfileSpec, runs: &[TurnsRun<'_>], alone: &[&Sample]) -> Option<Pass> {
    let segments_beside = |one_probe: bool| {
        let runs = runs.iter().filter(|run| (run.probes == 1) == one_probe);
        runs.flat_map(|run| segments(&heaviest(&run.turns)).collect_vec()).collect_vec()
    };
    let (seen, crowded) = (segments_beside(true), segments_beside(false));
    let [work_ms, crowded_work_ms] = [&seen, &crowded].map(|seen| mean(seen.iter().map(|segment| segment.0)));
    let idle_ms = mean(seen.iter().map(|segment| segment.1));
    let pass = |service_ms, work_ms, launch_share| Pass {
        service_ms,
        back_to_back_ms: None,
        work_ms,
        segments: line(1.0, 0.0),
        segments_doubt: None,
        longest_share: 1.0,
        launch_share,
    };
    let launch_bound = work_ms > 0.0 && work_ms < gpu.quantum_ms && crowded_work_ms > GROWING * work_ms;
    let round_ms = if launch_bound { gpu.quantum_ms + 2.0 * gpu.switch_ms } else { 0.0 };
    let pace = work_ms / (work_ms + round_ms + idle_ms).max(1e-9);

    // Each run sees other seconds of the job. If one shows a heavier phase, nothing is known of that phase's turns.
    let crowded_pace = crowded_work_ms / (crowded_work_ms + mean(crowded.iter().map(|s| s.1))).max(1e-9);
    let heavier_alone = busy_percents(alone).quantile(0.9) / 100.0 > pace + UNEXPLAINED_SHARE;
    let heavier_crowded = match launch_bound {
        true => crowded_work_ms > MOST_GROWTH * work_ms,
        false => crowded_work_ms > gpu.quantum_ms && crowded_pace > pace + UNEXPLAINED_SHARE,
    };
    if heavier_alone || heavier_crowded {
        return Some(pass(Histogram::of([ENDLESS_MS])?, line(0.0, 1.0), 0.0));
    }
    if launch_bound {
        // Each turn was what it had launched since the one before.
        let service_ms = Histogram::of(crowded.iter().map(|segment| segment.0.max(work_ms) / pace))?;
        return Some(pass(service_ms, line(0.0, pace), 1.0));
    }
    Some(pass(Histogram::of(seen.iter().map(|segment| segment.0 + idle_ms))?, line(-idle_ms, 1.0), 0.0))
}
