//! One figure of a mix, held against all that was predicted of it.

use std::time::Duration;

use serde::Serialize;
use tailgate_api::units::{Class, Measure, Metric, Percentile, Rate, milliseconds};

use super::Measured;
use crate::capture::Run;

/// An overloaded tenant's latency depends on how long the run was. It only has to be predicted at this DF or more.
const OVERLOAD_DF: f64 = 10.0;
/// A percentile with fewer samples than this beyond it is mostly luck.
const TAIL_SAMPLES: f64 = 3.0;
/// A bound this many times the measured DF turns away mixes that plainly fit.
const LOOSE: f64 = 1.5;
/// A very regular workload has an interval that is narrower than any error that matters.
const SLACK: f64 = 1.05;

/// One metric of one tenant of one mix.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    /// Counts the capture's different mixes, from 1.
    pub mix: usize,
    pub class: Class,
    pub rate: Rate,
    pub beside: Vec<String>,
    pub metric: Metric,
    pub measured: Measured,
    /// These three are `None` without a solo run at its rate.
    pub measured_df: Option<f64>,
    pub measured_df_interval: Option<[f64; 2]>,
    pub baseline: Option<Baseline>,
    /// These four are `None` when it is predicted to be saturated.
    pub shared_ms: Option<f64>,
    pub upper_ms: Option<f64>,
    pub df: Option<f64>,
    pub upper_df: Option<f64>,
    /// The estimate for the arrivals that the mix really had. `None` for a tenant that runs back to back.
    pub replayed_ms: Option<f64>,
    pub standing: Standing,
}

/// How a latency stands to its bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Under,
    /// Above the bound, by no more than the measurement's noise.
    WithinNoise,
    Over,
    /// It did not keep up, as predicted.
    Overloaded,
    MissedOverload,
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

impl Check {
    pub(super) fn judge(&self, percentile: Percentile) -> Standing {
        // Sharing makes nothing faster, so a DF below 1 is noise.
        let loose =
            self.upper_df.is_none_or(|upper| self.measured_df.is_some_and(|df| upper > LOOSE * df.max(1.0)));
        match self.finding() {
            Finding::Overloaded => Standing::Holds,
            Finding::Over | Finding::MissedOverload => Standing::Unsafe,
            _ if self.df_is_over() => Standing::Unsafe,
            _ if self.measured.samples < Self::samples_needed(percentile) => Standing::TooShort,
            _ if loose => Standing::TooLoose,
            _ => Standing::Holds,
        }
    }

    pub fn samples_needed(percentile: Percentile) -> usize {
        (TAIL_SAMPLES / (1.0 - percentile.fraction())).round() as usize
    }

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

    /// The estimate's relative error. `None` when the tenant was overloaded, or was predicted to be.
    pub fn error(&self) -> Option<f64> {
        self.error_of(self.shared_ms)
    }

    /// The same for the replayed estimate, where there is one.
    pub fn replayed_error(&self) -> Option<f64> {
        self.error_of(self.replayed_ms.or(self.shared_ms))
    }

    fn error_of(&self, estimate_ms: Option<f64>) -> Option<f64> {
        estimate_ms.filter(|_| !self.measured.overloaded).map(|ms| ms / self.measured.ms - 1.0)
    }

    /// Whether the DF is over its bound by more than the noise of both runs.
    pub fn df_is_over(&self) -> bool {
        self.least_df_excess() > 1.0
    }

    /// The measured latency as a multiple of its bound.
    pub fn latency_excess(&self) -> f64 {
        self.upper_ms.map_or(0.0, |upper_ms| self.measured.ms / upper_ms)
    }

    /// That, or the same of the DF where it is further over.
    pub fn excess(&self) -> f64 {
        let by_df = self.measured_df.zip(self.upper_df).filter(|_| self.df_is_over());
        self.latency_excess().max(by_df.map_or(0.0, |(df, upper)| df / upper))
    }

    /// The lowest DF that the two runs allow, as a multiple of its bound.
    pub(super) fn least_df_excess(&self) -> f64 {
        let known = self.measured_df_interval.zip(self.upper_df).filter(|_| !self.measured.overloaded);
        known.map_or(0.0, |([least, _], upper)| least / upper)
    }
}

/// A tenant's latency alone, which its DF divides by.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    /// `None` when it is predicted not to keep up.
    pub predicted_ms: Option<f64>,
    pub measured_ms: f64,
    /// The 95% interval.
    pub low_ms: f64,
    pub high_ms: f64,
}

impl Baseline {
    pub(super) fn of(runs: &[&Run], measure: Measure, predicted: Option<Duration>) -> Option<Self> {
        let Measured { ms, at_least_ms, at_most_ms, .. } = Measured::of(runs, 0, measure)?;
        Some(Self {
            predicted_ms: predicted.map(milliseconds),
            measured_ms: ms,
            low_ms: at_least_ms,
            high_ms: at_most_ms,
        })
    }

    pub(super) fn df_interval(&self, shared: &Measured) -> [f64; 2] {
        [shared.at_least_ms / self.high_ms, shared.at_most_ms / self.low_ms.max(1e-3)]
    }

    pub fn is_off(&self) -> bool {
        self.predicted_ms.is_none_or(|ms| !(self.low_ms / SLACK..=self.high_ms * SLACK).contains(&ms))
    }
}

/// The speed of one batch tenant of one mix.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpeedCheck {
    pub mix: usize,
    pub class: Class,
    #[serde(rename = "yield")]
    pub yields: bool,
    pub beside: Vec<String>,
    pub measured_speed: f64,
    pub speed: f64,
}

impl SpeedCheck {
    pub fn error(&self) -> f64 {
        self.speed / self.measured_speed - 1.0
    }
}
