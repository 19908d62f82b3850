//! Finds where a profile's simulated latency alone lies outside the interval that was measured.

use std::sync::Arc;

use tailgate_api::{
    profile::{Correction, MAX_EVIDENCE},
    units::{Burst, Measure, Metric, Percentile, milliseconds},
};
use tailgate_model::{Gpu, Predictor, Tenant, Workload};

use crate::{
    capture::{Capture, Kind, Request},
    stats::{Estimate, round},
    verify::{Measured, repeats},
};

/// The simulation's own sampling is no better than this.
const NEGLIGIBLE: f64 = 0.01;
/// The most that a baseline may be, as a multiple of what a short run measured.
const ABOVE_SHORT_RUN: f64 = 1.1;

pub fn fit(capture: &Capture, gpu: &Gpu, workload: Workload) -> Vec<Correction> {
    let (workload, predictor) = (Arc::new(workload), Predictor::default());
    let own =
        repeats(capture, Kind::Solo).into_iter().filter(|runs| runs[0].tenants[0].class == *workload.class());
    let kept_up =
        own.filter(|runs| Measured::of(runs, 0, Measure::default()).is_some_and(|m| !m.fell_behind));
    let mut corrections = Vec::new();
    for runs in kept_up.take(MAX_EVIDENCE) {
        let solo = &runs[0].tenants[0];
        let (rate, burst) = (solo.rate(), solo.burst.unwrap_or(Burst::POISSON));
        let tenant = Tenant::profiled(workload.clone(), rate, burst);
        for metric in Metric::ALL.into_iter().filter(|&metric| workload.has(metric)) {
            let requests = runs.iter().flat_map(|run| &run.tenants[0].requests);
            let latencies = Request::latencies(requests, metric);
            for percentile in [Percentile::P50, Percentile::P95, Percentile::P99] {
                let simulated = predictor.predict(gpu, &tenant, &[], Measure { metric, percentile }).solo;
                let found =
                    simulated.and_then(|solo| factor(milliseconds(solo), &latencies, percentile.fraction()));
                corrections.extend(found.map(|(factor, short)| Correction {
                    rate,
                    metric,
                    percentile,
                    factor,
                    short,
                }));
            }
        }
    }
    corrections
}

/// The factor that brings a simulated percentile into the interval, and whether the run was too short to close it.
fn factor(simulated_ms: f64, latencies_ms: &[f64], fraction: f64) -> Option<(f64, bool)> {
    let measured = Estimate::of(latencies_ms, fraction)?;
    // A baseline that is too high makes every DF too low. So a run too short to close the interval still limits it,
    // if it is more likely than not to have met the tail.
    let slowest_ms = latencies_ms.iter().copied().fold(0.0, f64::max).min(ABOVE_SHORT_RUN * measured.value);
    let likely_met = fraction.powf(latencies_ms.len() as f64) < 0.5;
    let high_ms = measured.high.or(likely_met.then_some(slowest_ms)).unwrap_or(f64::INFINITY);
    let factor = (simulated_ms.max(measured.low).min(high_ms) / simulated_ms).clamp(0.01, 100.0);
    // Rounded towards the inside of the interval.
    let rounded = round(factor + 0.0005 * (factor - 1.0).signum(), 3).clamp(0.01, 100.0);
    ((factor - 1.0).abs() > NEGLIGIBLE).then_some((rounded, factor < 1.0 && measured.high.is_none()))
}
