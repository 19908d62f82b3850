//! Ties simulated latencies to what was measured alone.
//!
//! Every DF divides by the latency alone, so a baseline that is too high makes every DF too low. `fit` holds the
//! simulated p50, p95 and p99 of each metric against each solo run, and stores a correction where one is more than 1%
//! outside the run's 95% interval. Corrections are interpolated between rates. What the neighbours add is still
//! simulated, and no correction lowers an upper DF.
//!
//! A run that is too short for an interval still keeps the baseline within 10% above its p99, if it has 69 samples or
//! more. It does not lower the bound on latency, so the upper DF rises. A longer run narrows that gap.

use std::time::Duration;

use itertools::Itertools;
use tailgate_api::units::{Measure, Percentile, Rate};

use super::{Tenant, Workload, doubt::DRIFT};

#[derive(Debug, Clone, Copy)]
pub(super) struct Baseline {
    simulated_ms: f64,
    correction: Factors,
    widening: f64,
}

#[derive(Debug, Clone, Copy)]
struct Factors {
    solo: f64,
    /// A short run may have been lucky, so it lowers the baseline and not the bound.
    bound: f64,
}

const UNCORRECTED: Factors = Factors { solo: 1.0, bound: 1.0 };

impl Baseline {
    pub fn new(subject: &Tenant, measure: Measure, simulated_ms: f64) -> Self {
        let correction = subject.workload.as_ref().map_or(UNCORRECTED, |w| between(w, subject.rate, measure));
        Self { simulated_ms, correction, widening: subject.widening() }
    }

    pub fn solo(&self) -> Duration {
        duration(self.solo_ms())
    }

    /// The estimate, from the simulated latency in a mix.
    pub fn estimate(&self, likely_ms: f64) -> Duration {
        duration(self.solo_ms() + (likely_ms - self.simulated_ms).max(0.0))
    }

    /// The upper bound, from the simulated one.
    pub fn upper(&self, worst_ms: f64) -> Duration {
        let ms = self.scale() * worst_ms.max(self.simulated_ms) - self.lowered_ms();
        duration(self.widening * DRIFT * ms)
    }

    /// The simulated bound that would give this upper bound.
    pub fn simulated_limit_ms(&self, upper_ms: f64) -> f64 {
        (upper_ms / self.widening / DRIFT + self.lowered_ms()) / self.scale()
    }

    fn solo_ms(&self) -> f64 {
        self.simulated_ms * self.correction.solo
    }

    /// A higher baseline raises the bound in proportion, so that one stall in a solo run cannot lower a DF.
    fn scale(&self) -> f64 {
        self.correction.bound.max(1.0)
    }

    fn lowered_ms(&self) -> f64 {
        self.simulated_ms * (1.0 - self.correction.bound).max(0.0)
    }
}

/// The correction at any rate. It fades out within a doubling beyond the rates that were measured.
fn between(workload: &Workload, rate: Rate, measure: Measure) -> Factors {
    if workload.spec.corrections.is_empty() {
        return UNCORRECTED;
    }
    let Some(per_second) = rate.per_second() else { return at(workload, rate, measure) };
    let measured =
        workload.paced_rates().filter_map(|own| Some((own, at(workload, Rate::paced(own)?, measure))));
    let mut points = measured.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    if let Some((&(lowest, _), &(highest, _))) = points.first().zip(points.last()) {
        points.insert(0, (lowest / 2.0, UNCORRECTED));
        points.push((highest * 2.0, UNCORRECTED));
    }
    let around = points.into_iter().tuple_windows().find(|(low, high)| (low.0..high.0).contains(&per_second));
    around.map_or(UNCORRECTED, |((from, low), (to, high))| {
        let along = (per_second / from).ln() / (to / from).ln();
        let blend = |low: f64, high: f64| low + (high - low) * along;
        Factors { solo: blend(low.solo, high.solo), bound: blend(low.bound, high.bound) }
    })
}

fn at(workload: &Workload, rate: Rate, measure: Measure) -> Factors {
    // Few runs reach p99.9, and it must not fall below a corrected p99.
    let percentile =
        if measure.percentile == Percentile::P999 { Percentile::P99 } else { measure.percentile };
    let mut corrections = workload.spec.corrections.iter();
    let found = corrections.find(|c| (c.rate, c.metric, c.percentile) == (rate, measure.metric, percentile));
    found.map_or(UNCORRECTED, |found| Factors {
        solo: found.factor,
        bound: if found.short { found.factor.max(1.0) } else { found.factor },
    })
}

fn duration(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.clamp(1e-3, 1e12) / 1e3)
}
