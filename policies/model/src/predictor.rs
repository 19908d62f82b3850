//! Answers questions about mixes, and remembers the answers.

use std::{slice, sync::Arc, time::Duration};

use quick_cache::sync::Cache;
use tailgate_api::units::{Measure, Metric, Rate};

use super::{
    Gpu, Latency, Prediction, Tenant,
    baseline::Baseline,
    digest::Digest,
    simulation::{Case, Enough, Simulation},
};

const CACHED_ANSWERS: usize = 20_000;
/// The share of its capacity that a tenant is told it can sustain. Beyond it, its queue is long even if stable.
const SUSTAINABLE_LOAD: f64 = 0.9;

/// Predictions that are not cached take milliseconds of CPU, so async callers must move them off the runtime.
pub struct Predictor {
    pub(super) runs: Cache<Digest, Run>,
    predictions: Cache<Digest, Prediction>,
    capacities: Cache<Digest, f64>,
    /// Of a search's groups and envelopes, each for one limit and with its cost in steps.
    pub(super) rough_bounds: Cache<Digest, (Prediction, u64)>,
    pub(super) searches: Cache<Digest, Found>,
    pub(super) clearances: Cache<Digest, Clearance>,
}

/// What one simulation gave.
#[derive(Debug, Clone, Copy)]
pub(super) struct Run {
    /// The estimate or the upper bound, by the case.
    pub latency_ms: Option<f64>,
    pub ceiling_ms: Option<f64>,
    pub throughput: f64,
    steps: u64,
}

/// The lowest bound that a simulation has shown, as far as it went. It serves every limit above it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clearance {
    pub bound: Prediction,
    /// More simulation would not lower it.
    pub is_final: bool,
}

/// A search's result, in terms that do not depend on the order of the candidates.
#[derive(Debug, Clone)]
pub(super) struct Found {
    pub prediction: Prediction,
    pub chosen: Arc<[Digest]>,
    pub settled: bool,
}

impl Default for Predictor {
    fn default() -> Self {
        Self {
            runs: Cache::new(CACHED_ANSWERS),
            predictions: Cache::new(CACHED_ANSWERS),
            capacities: Cache::new(CACHED_ANSWERS / 10),
            rough_bounds: Cache::new(CACHED_ANSWERS),
            searches: Cache::new(CACHED_ANSWERS),
            clearances: Cache::new(CACHED_ANSWERS),
        }
    }
}

impl std::fmt::Debug for Predictor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Predictor").field("cached", &self.predictions.len()).finish_non_exhaustive()
    }
}

impl Predictor {
    pub fn predict(
        &self,
        gpu: &Gpu,
        subject: &Tenant,
        neighbours: &[Tenant],
        measure: Measure,
    ) -> Prediction {
        let key = question(gpu, subject, neighbours.iter().map(|tenant| tenant.digest), measure);
        remember(&self.predictions, key, || {
            let neighbours: Vec<_> = neighbours.iter().collect();
            let (bound, _) = self.bound(gpu, subject, &neighbours, measure);
            let likely = self.run(gpu, subject, &neighbours, measure, Case::Likely);
            let shared = || {
                let (baseline, upper) = (self.baseline(gpu, subject, measure)?, bound.shared?.upper);
                // Rounded down, so that the estimate never lifts the upper DF.
                let most = baseline.solo().mul_f64(bound.upper_df()?).saturating_sub(Duration::from_nanos(1));
                let estimate = baseline.estimate(likely.latency_ms?).min(most).max(baseline.solo());
                Some(Latency { estimate, upper })
            };
            let shared = shared();
            Prediction { shared, throughput: likely.throughput, ..bound }
        })
    }

    /// A rate that the subject could keep up with beside these neighbours. `None` if it serves no requests.
    pub fn sustainable_rate(&self, gpu: &Gpu, subject: &Tenant, neighbours: &[Tenant]) -> Option<Rate> {
        let workload = subject.workload.clone().filter(|_| subject.has(Metric::Response))?;
        let key = question(gpu, subject, neighbours.iter().map(|tenant| tenant.digest), Measure::default());
        let capacity = remember(&self.capacities, key, || {
            let seats: Vec<_> = neighbours.iter().map(slice::from_ref).collect();
            let capacity = |tenant| Simulation::new(gpu, tenant, &seats, Case::Worst).capacity();
            // Doubt grows with the rate, so it is judged at about the rate that will be the answer.
            let Some(rate) = Rate::paced(capacity(subject)) else { return 0.0 };
            let paced = Tenant { role: subject.role, ..Tenant::profiled(workload, rate, subject.burst) };
            Simulation::new(gpu, &paced, &seats, Case::Worst).capacity()
        });
        Rate::paced(two_digits(capacity * SUSTAINABLE_LOAD)?)
    }

    pub(super) fn cached(&self, key: Digest) -> Option<Prediction> {
        self.predictions.get(&key)
    }

    /// `None` when the subject cannot keep up even alone, or has no such latency.
    pub(super) fn baseline(&self, gpu: &Gpu, subject: &Tenant, measure: Measure) -> Option<Baseline> {
        let alone = self.run(gpu, subject, &[], measure, Case::Likely);
        Some(Baseline::new(subject, measure, alone.latency_ms?))
    }

    /// The upper bound alone, with the solo latency in place of an estimate, and the steps that it costs uncached.
    pub(super) fn bound(
        &self,
        gpu: &Gpu,
        subject: &Tenant,
        neighbours: &[&Tenant],
        measure: Measure,
    ) -> (Prediction, u64) {
        let alone = self.run(gpu, subject, &[], measure, Case::Likely);
        let baseline = alone.latency_ms.map(|ms| Baseline::new(subject, measure, ms));
        let solo = baseline.map(|baseline| baseline.solo());
        let Some(baseline) = baseline.filter(|_| !neighbours.is_empty()) else {
            let shared = solo.map(|solo| Latency { estimate: solo, upper: solo });
            return (Prediction { solo, shared, throughput: alone.throughput }, 0);
        };
        let worst = self.run(gpu, subject, neighbours, measure, Case::Worst);
        let shared =
            worst.latency_ms.map(|ms| Latency { estimate: baseline.solo(), upper: baseline.upper(ms) });
        (Prediction { solo, shared, throughput: worst.throughput }, worst.steps)
    }

    fn run(&self, gpu: &Gpu, subject: &Tenant, neighbours: &[&Tenant], measure: Measure, case: Case) -> Run {
        if !subject.has(measure.metric) {
            return Run { latency_ms: None, ceiling_ms: None, throughput: 0.0, steps: 0 };
        }
        let digests = neighbours.iter().map(|tenant| tenant.digest);
        remember(&self.runs, question(gpu, subject, digests, measure).and(case as u8), || {
            Run::of(gpu, subject, neighbours, measure, case, Enough::default()).0
        })
    }
}

impl Run {
    /// Simulates a mix, and also returns whether the simulation was cut short.
    pub fn of(
        gpu: &Gpu,
        subject: &Tenant,
        neighbours: &[&Tenant],
        measure: Measure,
        case: Case,
        enough: Enough,
    ) -> (Self, bool) {
        let seats: Vec<_> = neighbours.iter().copied().map(slice::from_ref).collect();
        let mut simulation = Simulation::new(gpu, subject, &seats, case);
        let capacity = simulation.rough_capacity();
        let latency = simulation.latency(measure, capacity, enough);
        let run = Self {
            latency_ms: latency
                .map(|latency| if case == Case::Worst { latency.upper_ms() } else { latency.ms }),
            ceiling_ms: simulation.ceiling_ms,
            throughput: subject.rate.per_second().map_or(capacity, |rate| rate.min(capacity)),
            steps: simulation.steps,
        };
        (run, latency.is_some_and(|latency| latency.is_rough))
    }
}

pub(super) fn question(
    gpu: &Gpu,
    subject: &Tenant,
    others: impl Iterator<Item = Digest>,
    measure: Measure,
) -> Digest {
    let subject = subject.digest.and(subject.widening().to_bits());
    gpu.digest
        .and(subject)
        .and(Digest::of_all(others))
        .and(measure.metric as u8)
        .and(measure.percentile as u8)
}

/// Callers that ask the same question at once wait for one simulation.
pub(super) fn remember<T: Clone>(cache: &Cache<Digest, T>, key: Digest, compute: impl FnOnce() -> T) -> T {
    let Ok(value) = cache.get_or_insert_with(&key, || Ok::<_, std::convert::Infallible>(compute()));
    value
}

/// Rounds down, to a number that people can type.
fn two_digits(value: f64) -> Option<f64> {
    let exponent = value.log10().floor() - 1.0;
    format!("{}e{exponent}", (value / 10f64.powf(exponent)).floor()).parse().ok()
}
