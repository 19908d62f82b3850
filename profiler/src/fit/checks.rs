//! Holds a server's profile against its runs beside a real busy neighbour and a light one.
//!
//! A probe takes turns, but it draws no power and evicts no cache. These runs show what that leaves out.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    profile::WorkloadProfileSpec,
    units::{Burst, Measure, Metric, Percentile, Rate},
};
use tailgate_model::{Gpu, Predictor, Tenant, Workload, calibration::Recorded};

use super::{
    base::{base_spec, throttling},
    batch::ENDLESS_MS,
    batching::Intake,
    unprobed::{Shares, whole},
};
use crate::{
    capture::{self, Capture, Kind, Neighbour, Request, Run},
    stats::{Estimate, Sorted},
};

/// The runs are too short for a p99.
const PERCENTILE: Percentile = Percentile::P95;
const FEWEST_SAMPLES: usize = 20;
/// A profile that is further off than this is fitted again, with the busy run as evidence.
const CLOSE_ENOUGH: f64 = 0.15;

/// How one metric of one run was predicted.
struct Outcome {
    neighbour: Neighbour,
    /// The estimate's relative error.
    error: f64,
    /// The measurement as a multiple of the bound, where it lies above the estimate by more than noise.
    excess: f64,
}

/// Corrects and widens a profile by what its checks show, and returns a sentence on how well it is predicted.
/// `fit_again` fits the class to another capture.
pub fn apply(
    capture: &Capture,
    gpu: &Gpu,
    spec: &mut WorkloadProfileSpec,
    fit_again: impl FnOnce(&Capture) -> Option<WorkloadProfileSpec>,
) -> Option<String> {
    let runs =
        capture.checks.iter().filter(|run| run.tenants.len() == 2 && run.tenants[0].class == spec.class);
    let runs = runs.filter_map(|run| Some((Neighbour::named(&run.tenants[1].class)?, run))).collect_vec();
    let outcomes = |spec: &WorkloadProfileSpec| {
        runs.iter()
            .filter_map(|&(neighbour, run)| outcomes(capture, gpu, spec, neighbour, run))
            .flatten()
            .collect_vec()
    };
    let furthest =
        |outcomes: &[Outcome]| outcomes.iter().map(|outcome| outcome.error.abs()).fold(0.0, f64::max);
    let mut found = Some(outcomes(spec)).filter(|found| !found.is_empty())?;
    let mut sentence = format!("{}'s {PERCENTILE} was predicted {}", spec.class, in_words(&found));

    if furthest(&found) > CLOSE_ENOUGH {
        // To the replay of a paced run, a busy neighbour is one probe.
        let mut more = capture.clone();
        for &(_, run) in runs.iter().filter(|(neighbour, _)| *neighbour == Neighbour::Busy) {
            more.runs.push(Run::new(Kind::Turns, run.seconds, run.tenants.clone()));
        }
        let again = fit_again(&more).map(|again| (outcomes(&again), again));
        if let Some((closer, again)) = again.filter(|(closer, _)| furthest(closer) < furthest(&found)) {
            if in_words(&closer) != in_words(&found) {
                sentence += &format!("; corrected, it is {}", in_words(&closer));
            }
            (found, *spec) = (closer, again);
        }
    }
    let excess = found.iter().map(|outcome| outcome.excess).fold(1.0, f64::max);
    if excess > 1.0 {
        let widening = *spec.widening.insert(widening(excess));
        sentence += &format!("; its bound is widened {widening} times");
    }
    Some(sentence)
}

/// Rounded up, and within what a profile may hold.
pub fn widening(excess: f64) -> f64 {
    ((excess * 100.0).ceil() / 100.0).min(1000.0)
}

fn outcomes(
    capture: &Capture,
    gpu: &Gpu,
    spec: &WorkloadProfileSpec,
    neighbour: Neighbour,
    run: &Run,
) -> Option<Vec<Outcome>> {
    let recorded = |spec: &WorkloadProfileSpec, tenant: &capture::Tenant| {
        let workload = Arc::new(Workload::new(spec).ok()?);
        let arrivals_ms = tenant.requests.iter().map(|request| request.arrival_ms).collect();
        Some(Recorded { tenant: Tenant::profiled(workload, tenant.rate(), Burst::POISSON), arrivals_ms })
    };
    let (server, other) = (&run.tenants[0], &run.tenants[1]);
    // Most of the light neighbour's requests had the GPU to themselves.
    let quick_ms = other
        .requests
        .iter()
        .map(|request| request.end_ms - request.start_ms)
        .collect::<Sorted>()
        .quantile(0.1);
    let pass = whole(
        &[if other.rate() == Rate::MAX { ENDLESS_MS } else { quick_ms }],
        Intake::default(),
        Shares::ALL_WORK,
    )?;
    let throttling = throttling(capture, [run].into_iter()).filter(|_| neighbour == Neighbour::Busy);
    let other =
        recorded(&WorkloadProfileSpec { throttling, ..base_spec(capture, &other.class, gpu, pass) }, other)?;
    let (subject, predictor) = (recorded(spec, server)?, Predictor::default());
    // A DF is a ratio, so what the model gets wrong about the same arrivals alone is no error of it.
    let bias = |measure: Measure| {
        let (solo, _) = capture.solos(&spec.class).find(|(solo, _)| solo.is_like(server))?;
        let mut solo = solo.clone();
        solo.requests.retain(|request| request.end_ms <= run.seconds * 1e3);
        Some(percentile(&solo, measure.metric)?.value / recorded(spec, &solo)?.replay_ms(gpu, &[], measure)?)
    };
    let outcome = |metric| {
        let (measure, measured) = (Measure { metric, percentile: PERCENTILE }, percentile(server, metric)?);
        let replayed_ms = subject.replay_ms(gpu, &[&other], measure)? * bias(measure).unwrap_or(1.0);
        let prediction =
            predictor.predict(gpu, &subject.tenant, std::slice::from_ref(&other.tenant), measure);
        // A server that is predicted to be saturated has no bound to exceed.
        let margin =
            prediction.upper_df().zip(prediction.df()).map_or(f64::INFINITY, |(upper, df)| upper / df);
        let excess = if measured.low > replayed_ms { measured.value / (margin * replayed_ms) } else { 0.0 };
        Some(Outcome { neighbour, error: replayed_ms / measured.value.max(1e-3) - 1.0, excess })
    };
    Some(Metric::ALL.into_iter().filter_map(outcome).collect())
}

fn percentile(server: &capture::Tenant, metric: Metric) -> Option<Estimate> {
    let latencies = Request::latencies(&server.requests, metric);
    Estimate::of(&latencies, PERCENTILE.fraction()).filter(|_| latencies.len() >= FEWEST_SAMPLES)
}

/// Of each neighbour, the metric that is furthest off.
fn in_words(outcomes: &[Outcome]) -> String {
    let words = |(neighbour, name)| {
        let errors =
            outcomes.iter().filter(|outcome| outcome.neighbour == neighbour).map(|outcome| outcome.error);
        let error = errors.max_by(|a, b| a.abs().total_cmp(&b.abs()))?;
        let side = if error < 0.0 { "low" } else { "high" };
        Some(format!("{:.0}% too {side} beside a {name} neighbour", 100.0 * error.abs()))
    };
    [(Neighbour::Busy, "busy"), (Neighbour::Light, "light")].into_iter().filter_map(words).join(" and ")
}
