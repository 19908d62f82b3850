//! Holds predictions against the mixes that a capture measured.
//!
//! A percentile of a short run is itself uncertain. So a bound counts as broken only where it lies below the
//! measurement's 95% interval. And each mix is also simulated with the arrivals that it really had, which tells the
//! model's error from their luck.

mod check;
mod drawing;
mod measured;
mod review;

use std::time::Duration;

pub use check::{Baseline, Check, Finding, SpeedCheck, Standing};
pub use drawing::{svg, text_plot};
use itertools::Itertools;
pub use measured::Measured;
pub(crate) use measured::repeats;
pub use review::{Budgets, Errors, Review, Verdict};
use tailgate_api::units::{Burst, GpuSetup, Measure, Metric, Percentile, Rate, milliseconds};
use tailgate_model::{Catalog, Predictor, Tenant, calibration::Recorded, speed};

use crate::{
    capture::{self, Capture, Kind, Run},
    summary::Speed,
};

/// Every latency of every profiled tenant. A neighbour without a profile counts as always busy.
pub fn check(capture: &Capture, catalog: &Catalog, setup: &GpuSetup, percentile: Percentile) -> Vec<Check> {
    let Some(gpu) = catalog.gpu(setup) else { return Vec::new() };
    let (predictor, (steady, _)) = (Predictor::default(), capture.steady());
    // A stall is no baseline, unless nothing else is left of a run.
    let solos = [repeats(&steady, Kind::Solo), repeats(capture, Kind::Solo)].concat();
    let mut checks = Vec::new();
    for mix in mixes(capture, catalog, setup) {
        for ((index, tenant), metric) in mix.tenants().cartesian_product(Metric::ALL) {
            let (measure, subject) = (Measure { metric, percentile }, &mix.modelled[index]);
            let Some(measured) =
                Measured::of(&mix.runs, index, measure).filter(|_| subject.tenant.has(metric))
            else {
                continue;
            };
            let others = without(&mix.modelled, index).collect_vec();
            let neighbours = others.iter().map(|other| other.tenant.clone()).collect_vec();
            let prediction = predictor.predict(gpu, &subject.tenant, &neighbours, measure);
            let solo = solos.iter().find(|runs| runs[0].tenants[0].is_like(tenant));
            let baseline = solo.and_then(|runs| Baseline::of(runs, measure, prediction.solo));
            let check = Check {
                mix: mix.number,
                class: tenant.class.clone(),
                rate: tenant.rate(),
                beside: mix.beside(index),
                metric,
                measured,
                measured_df: baseline.map(|alone| measured.ms / alone.measured_ms),
                measured_df_interval: baseline.map(|alone| alone.df_interval(&measured)),
                shared_ms: prediction.shared.map(|shared| milliseconds(shared.estimate)),
                upper_ms: prediction.shared.map(|shared| milliseconds(shared.upper)),
                df: prediction.df(),
                upper_df: prediction.upper_df(),
                replayed_ms: subject.replay_ms(gpu, &others, measure),
                baseline,
                standing: Standing::Holds,
            };
            checks.push(Check { standing: check.judge(percentile), ..check });
        }
    }
    checks
}

/// The speed of every batch tenant that has one in the capture. Copies in a mix are pooled.
pub fn check_speeds(capture: &Capture, catalog: &Catalog, setup: &GpuSetup) -> Vec<SpeedCheck> {
    let gpu = catalog.gpu(setup).map(AsRef::as_ref);
    let of_mix = |mix: Mix<'_>| {
        let batch = mix.tenants().filter(|(_, tenant)| tenant.rate() == Rate::MAX);
        let checks = batch.unique_by(|(_, tenant)| tenant.to_string()).filter_map(|(index, tenant)| {
            let neighbours = without(&mix.modelled, index).map(|other| &other.tenant);
            Some(SpeedCheck {
                mix: mix.number,
                class: tenant.class.clone(),
                yields: tenant.yields,
                beside: mix.beside(index),
                measured_speed: Speed::measured(capture, &mix.runs, tenant).filter(|&speed| speed > 0.0)?,
                speed: speed(gpu, &mix.modelled[index].tenant, neighbours)?,
            })
        });
        checks.collect_vec()
    };
    mixes(capture, catalog, setup).flat_map(of_mix).collect()
}

/// One mix of a capture, with its repeats.
struct Mix<'a> {
    number: usize,
    runs: Vec<&'a Run>,
    modelled: Vec<Recorded>,
}

impl Mix<'_> {
    fn tenants(&self) -> impl Iterator<Item = (usize, &capture::Tenant)> {
        self.runs[0].tenants.iter().enumerate()
    }

    fn beside(&self, index: usize) -> Vec<String> {
        without(&self.runs[0].tenants, index).map(ToString::to_string).collect()
    }
}

fn mixes<'a>(capture: &'a Capture, catalog: &Catalog, setup: &GpuSetup) -> impl Iterator<Item = Mix<'a>> {
    let model = |tenant: &capture::Tenant| {
        let plain = catalog.workload(&tenant.class, setup).map_or_else(Tenant::busy, |workload| {
            Tenant::profiled(workload.clone(), tenant.rate(), tenant.burst.unwrap_or(Burst::POISSON))
        });
        // The node agent would have measured the time to yield.
        let time = capture.time_to_yield_ms(&tenant.class).map(|ms| Duration::from_secs_f64(ms / 1e3));
        match (tenant.activity, tenant.yields) {
            (None, _) => plain,
            (Some(_), true) => plain.yielding(time),
            (Some(_), false) => plain.signalling(),
        }
    };
    (1..).zip(repeats(capture, Kind::Mix)).map(move |(number, runs)| {
        let recorded =
            |(index, tenant)| Recorded { tenant: model(tenant), arrivals_ms: arrivals_ms(&runs, index) };
        Mix { number, modelled: runs[0].tenants.iter().enumerate().map(recorded).collect(), runs }
    })
}

/// A tenant's arrivals in these runs, one after the other, with a second between them for queues to drain.
fn arrivals_ms(runs: &[&Run], index: usize) -> Vec<f64> {
    let (mut arrivals_ms, mut start_ms) = (Vec::new(), 0.0);
    for run in runs {
        arrivals_ms
            .extend(run.tenants[index].requests.iter().map(|request| start_ms + request.arrival_ms.max(0.0)));
        start_ms += (run.seconds + 1.0) * 1e3;
    }
    arrivals_ms
}

fn without<T>(all: &[T], index: usize) -> impl Iterator<Item = &T> {
    all[..index].iter().chain(&all[index + 1..])
}
