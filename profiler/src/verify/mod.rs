//! Holds predictions against the mixes that a capture measured.
//!
//! A percentile of a short run is itself uncertain. So a bound counts as broken only where the measurement lies
//! above it by more than its own noise.

mod check;
mod drawing;
mod measured;
mod review;

pub use check::{Baseline, Check, Standing};
pub use drawing::{svg, text_plot};
use itertools::Itertools;
pub use measured::Measured;
pub(crate) use measured::repeats;
pub use review::{Budgets, Review, Verdict};
use serde::Serialize;
use tailgate_api::units::{Burst, Class, GpuSetup, Measure, Metric, Percentile, Rate, milliseconds};
use tailgate_model::{Catalog, Predictor, Tenant};

use crate::{
    capture::{self, Capture, Kind},
    stats::Sorted,
};

/// An overloaded tenant's latency depends on how long the run was. It only has to be predicted at this DF or more.
const OVERLOAD_DF: f64 = 10.0;
/// The bounds hold if at most this share is broken, and none by more than `GROSS` times.
const TOLERATED: f64 = 0.1;
const GROSS: f64 = 1.5;

/// One metric of one tenant of one mix.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    /// Counts the capture's different mixes, from 1.
    pub mix: usize,
    pub class: Class,
    pub rate: Rate,
    pub beside: Vec<String>,
    pub metric: Metric,
    pub measured: Measured,
    /// `None` without a solo run at its rate.
    pub measured_df: Option<f64>,
    /// These three are `None` when it is predicted to be saturated.
    pub shared_ms: Option<f64>,
    pub upper_ms: Option<f64>,
    pub df: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Under,
    /// Above the bound, by no more than the measurement's noise.
    WithinNoise,
    Over,
    /// It did not keep up, as predicted.
    Overloaded,
    MissedOverload,
}

impl Comparison {
    pub fn finding(&self) -> Finding {
        let upper_ms = self.upper_ms.unwrap_or(f64::INFINITY);
        if self.measured.overloaded {
            let flagged = self.df.is_none_or(|df| df >= OVERLOAD_DF) || self.measured.ms <= upper_ms;
            if flagged { Finding::Overloaded } else { Finding::MissedOverload }
        } else if self.measured.ms <= upper_ms {
            Finding::Under
        } else if self.measured.at_least_ms <= upper_ms {
            Finding::WithinNoise
        } else {
            Finding::Over
        }
    }

    /// The measurement as a multiple of the bound.
    pub fn excess(&self) -> f64 {
        self.upper_ms.map_or(0.0, |upper_ms| self.measured.ms / upper_ms)
    }

    /// The estimate's relative error. `None` when the tenant was overloaded, or was predicted to be.
    pub fn error(&self) -> Option<f64> {
        self.shared_ms
            .filter(|_| !self.measured.overloaded)
            .map(|shared_ms| shared_ms / self.measured.ms - 1.0)
    }
}

/// Compares every latency of every profiled tenant. A neighbour without a profile counts as always busy.
pub fn check(capture: &Capture, catalog: &Catalog, setup: &GpuSetup, percentile: Percentile) -> Vec<Check> {
    let Some(gpu) = catalog.gpu(setup) else { return Vec::new() };
    let (predictor, solos) = (Predictor::default(), repeats(capture, Kind::Solo));
    let modelled = |tenant: &capture::Tenant| match catalog.workload(&tenant.class, setup) {
        Some(workload) => {
            Tenant::profiled(workload.clone(), tenant.rate(), tenant.burst.unwrap_or(Burst::POISSON))
        }
        None => Tenant::busy(),
    };
    let mut checks = Vec::new();
    for (mix, (tenants, runs)) in repeats(capture, Kind::Mix).into_iter().enumerate() {
        for ((index, tenant), metric) in tenants.iter().enumerate().cartesian_product(Metric::ALL) {
            let measure = Measure { metric, percentile };
            let known = catalog.workload(&tenant.class, setup).is_some_and(|workload| workload.has(metric));
            let Some(measured) = Measured::of(&runs, index, measure).filter(|_| known) else { continue };
            let others = tenants[..index].iter().chain(&tenants[index + 1..]);
            let prediction = predictor.predict(
                gpu,
                &modelled(tenant),
                &others.clone().map(modelled).collect_vec(),
                measure,
            );
            let solo = solos.iter().find(|(solo, _)| measured::same(&solo[0], tenant));
            let solo = solo.and_then(|(_, runs)| Baseline::of(runs, measure, prediction.solo));
            let comparison = Comparison {
                mix: mix + 1,
                class: tenant.class.clone(),
                rate: tenant.rate(),
                beside: others.map(ToString::to_string).collect(),
                metric,
                measured_df: solo.map(|solo| measured.ms / solo.measured_ms),
                measured,
                shared_ms: prediction.shared.map(|shared| milliseconds(shared.estimate)),
                upper_ms: prediction.shared.map(|shared| milliseconds(shared.upper)),
                df: prediction.df(),
            };
            checks.push(Check::new(comparison, prediction.upper_df(), solo, percentile));
        }
    }
    checks
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The latencies of tenants that kept up.
    pub compared: usize,
    /// Of the estimates. One that was wrongly predicted to be saturated counts as an error of 100%.
    pub median_error: f64,
    pub p90_error: f64,
    pub under_upper: usize,
    /// Above the bound by more than noise.
    pub over_upper: usize,
    pub overloads: usize,
    pub overloads_missed: usize,
    pub bounds_hold: bool,
}

impl Summary {
    pub fn of(comparisons: &[Comparison]) -> Self {
        let count = |finding| comparisons.iter().filter(|comparison| comparison.finding() == finding).count();
        let kept_up = comparisons.iter().filter(|comparison| !comparison.measured.overloaded);
        let errors: Sorted =
            kept_up.clone().map(|comparison| comparison.error().map_or(1.0, f64::abs)).collect();
        let gross =
            kept_up.into_iter().any(|c| c.upper_ms.is_some_and(|ms| c.measured.at_least_ms > GROSS * ms));
        let (over_upper, overloads_missed) = (count(Finding::Over), count(Finding::MissedOverload));
        Self {
            compared: errors.count(),
            median_error: errors.quantile(0.5),
            p90_error: errors.quantile(0.9),
            under_upper: count(Finding::Under),
            over_upper,
            overloads: count(Finding::Overloaded) + overloads_missed,
            overloads_missed,
            bounds_hold: !gross
                && overloads_missed == 0
                && over_upper as f64 <= TOLERATED * errors.count() as f64,
        }
    }
}
