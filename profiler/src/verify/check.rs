//! One latency of a mix, held against all that was predicted of it: alone, shared, and the DF between the two.

use std::time::Duration;

use serde::Serialize;
use tailgate_api::units::{Measure, Percentile, milliseconds};

use super::{Comparison, Finding};
use crate::{
    capture::{Request, Run},
    summary::Estimate,
};

/// A percentile with fewer samples than this beyond it is mostly luck.
const TAIL_SAMPLES: f64 = 3.0;
/// A bound this many times the measured DF turns away mixes that plainly fit.
const LOOSE: f64 = 1.5;
/// A very regular workload has an interval that is narrower than any error that matters.
const SLACK: f64 = 1.05;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    #[serde(flatten)]
    pub comparison: Comparison,
    /// What `maxDF` is held against. `None` when it is predicted to be saturated.
    pub upper_df: Option<f64>,
    /// `None` without a solo run at its rate.
    pub baseline: Option<Baseline>,
    pub standing: Standing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    Holds,
    /// Its latency or its DF is over the bound by more than noise, or an overload was missed.
    Unsafe,
    TooLoose,
    /// The run had too few requests to show whether the bound holds.
    TooShort,
}

/// A tenant's latency alone, which its DF divides by.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    /// `None` when it is predicted not to keep up.
    pub predicted_ms: Option<f64>,
    pub measured_ms: f64,
    /// The 95% interval. A run too short to close it ends at its slowest request.
    pub low_ms: f64,
    pub high_ms: f64,
}

impl Baseline {
    pub(super) fn of(runs: &[&Run], measure: Measure, predicted: Option<Duration>) -> Option<Self> {
        let latencies =
            Request::latencies(runs.iter().flat_map(|run| &run.tenants[0].requests), measure.metric);
        let measured = Estimate::of(&latencies, measure.percentile.fraction())?;
        Some(Self {
            predicted_ms: predicted.map(milliseconds),
            measured_ms: measured.value.max(1e-3),
            low_ms: measured.low,
            high_ms: measured.high.unwrap_or_else(|| latencies.into_iter().fold(0.0, f64::max)).max(1e-3),
        })
    }

    pub fn is_off(&self) -> bool {
        self.predicted_ms.is_none_or(|ms| !(self.low_ms / SLACK..=self.high_ms * SLACK).contains(&ms))
    }
}

impl Check {
    pub(super) fn new(
        comparison: Comparison,
        upper_df: Option<f64>,
        baseline: Option<Baseline>,
        percentile: Percentile,
    ) -> Self {
        let mut check = Self { comparison, upper_df, baseline, standing: Standing::Holds };
        let Comparison { measured, measured_df, .. } = check.comparison;
        // Sharing makes nothing faster, so a DF below 1 is noise.
        let loose = upper_df.is_none_or(|upper| measured_df.is_some_and(|df| upper > LOOSE * df.max(1.0)));
        check.standing = match check.comparison.finding() {
            Finding::Overloaded => Standing::Holds,
            Finding::Over | Finding::MissedOverload => Standing::Unsafe,
            _ if check.df_is_over() => Standing::Unsafe,
            _ if measured.samples < Self::samples_needed(percentile) => Standing::TooShort,
            _ if loose => Standing::TooLoose,
            _ => Standing::Holds,
        };
        check
    }

    pub fn samples_needed(percentile: Percentile) -> usize {
        (TAIL_SAMPLES / (1.0 - percentile.fraction())).round() as usize
    }

    /// Whether the DF is over its bound by more than the noise of both runs.
    pub fn df_is_over(&self) -> bool {
        self.least_df_excess() > 1.0
    }

    /// The measurement as a multiple of its bound: that of the latency, or that of the DF where it is over.
    pub fn excess(&self) -> f64 {
        let by_df = self.comparison.measured_df.zip(self.upper_df).filter(|_| self.df_is_over());
        self.comparison.excess().max(by_df.map_or(0.0, |(df, upper)| df / upper))
    }

    /// The lowest DF that the two runs allow, as a multiple of its bound.
    pub(super) fn least_df_excess(&self) -> f64 {
        let measured = &self.comparison.measured;
        let known = self.baseline.zip(self.upper_df).filter(|_| !measured.overloaded);
        known.map_or(0.0, |(baseline, upper)| measured.at_least_ms / baseline.high_ms / upper)
    }
}
