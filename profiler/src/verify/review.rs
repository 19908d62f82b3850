//! The conclusion from all the checks of a capture.

use itertools::Itertools;
use serde::Serialize;

use super::{Check, Finding, SpeedCheck, Standing};
use crate::stats::{Estimate, Sorted};

/// The bounds hold if at most this share is broken, and none by more than `GROSS` times.
const TOLERATED: f64 = 0.1;
const GROSS: f64 = 1.5;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    /// Of the estimates for the tenants that kept up.
    #[serde(flatten)]
    pub errors: Errors,
    /// Of the same with the mixes' real arrivals. This is the model's own share of `errors`.
    pub replayed: Errors,
    pub speeds: Errors,
    pub under_upper: usize,
    /// Above the bound on latency by more than noise.
    pub over_upper: usize,
    /// The DFs that were measured, and those of them that lie under their bound.
    pub dfs: usize,
    pub under_upper_df: usize,
    /// Above the bound on DF by more than noise.
    pub over_upper_df: usize,
    pub overloads: usize,
    pub overloads_missed: usize,
    pub bounds_hold: bool,
    pub too_loose: usize,
    pub too_short: usize,
    /// The latencies alone that were predicted outside their measured interval.
    pub baselines_off: usize,
    pub budgets: Budgets,
    pub verdict: Verdict,
}

/// Relative errors, whatever their sign.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Errors {
    pub compared: usize,
    pub median_error: f64,
    /// At 95%.
    pub median_error_interval: [f64; 2],
    pub p90_error: f64,
}

impl Errors {
    /// A tenant that was wrongly predicted to be saturated has no estimate, and counts as an error of 100%.
    fn of(errors: impl Iterator<Item = Option<f64>>) -> Self {
        let errors = errors.map(|error| error.map_or(1.0, f64::abs)).collect_vec();
        let median = Estimate::of(&errors, 0.5);
        Self {
            compared: errors.len(),
            median_error: median.map_or(0.0, |median| median.value),
            median_error_interval: median.map_or([0.0; 2], |median| [median.low, median.high_so_far]),
            p90_error: Sorted::from_iter(errors).quantile(0.9),
        }
    }
}

/// What the upper DFs would have decided, had each measurement had each of [`Self::MAX_DFS`] as its budget.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Budgets {
    /// A run that is too short to tell proves no breach.
    pub breaches: usize,
    pub breaches_admitted: usize,
    pub fits: usize,
    pub fits_refused: usize,
}

impl Budgets {
    pub const MAX_DFS: [f64; 5] = [1.25, 1.5, 2.0, 3.0, 5.0];

    fn of(checks: &[Check]) -> Self {
        let mut counts = Self::default();
        let kept_up = checks.iter().filter(|check| !check.measured.overloaded);
        for (check, max_df) in kept_up.cartesian_product(Self::MAX_DFS) {
            let is_admitted = check.upper_df.is_some_and(|upper| upper <= max_df);
            match check.measured_df {
                Some(df) if df <= max_df => {
                    counts.fits += 1;
                    counts.fits_refused += usize::from(!is_admitted);
                }
                Some(_) if check.standing != Standing::TooShort => {
                    counts.breaches += 1;
                    counts.breaches_admitted += usize::from(is_admitted);
                }
                _ => {}
            }
        }
        counts
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Holds,
    /// A few bounds were exceeded, and none by much.
    MostlyHolds,
    Unsafe,
    TooLoose,
    TooShort,
}

impl Review {
    pub fn of(checks: &[Check], speeds: &[SpeedCheck]) -> Self {
        let kept_up = || checks.iter().filter(|check| !check.measured.overloaded);
        let found = |finding| checks.iter().filter(|check| check.finding() == finding).count();
        let [over, too_loose, too_short] = [Standing::Unsafe, Standing::TooLoose, Standing::TooShort]
            .map(|standing| checks.iter().filter(|check| check.standing == standing).count());
        let (compared, overloads_missed) = (kept_up().count(), found(Finding::MissedOverload));
        let dfs = || kept_up().filter_map(|check| Some((check.measured_df?, check.upper_df)));
        let is_gross = |check: &Check| {
            check.least_df_excess() > GROSS
                || check.upper_ms.is_some_and(|ms| check.measured.at_least_ms > GROSS * ms)
        };
        let bounds_hold =
            overloads_missed == 0 && over as f64 <= TOLERATED * compared as f64 && !kept_up().any(is_gross);
        let verdict = if !bounds_hold {
            Verdict::Unsafe
        } else if over > 0 {
            Verdict::MostlyHolds
        } else if too_short > 0 && 2 * too_short >= compared {
            Verdict::TooShort
        } else if 2 * too_loose > compared - too_short {
            Verdict::TooLoose
        } else {
            Verdict::Holds
        };
        Self {
            errors: Errors::of(kept_up().map(Check::error)),
            replayed: Errors::of(kept_up().map(Check::replayed_error)),
            speeds: Errors::of(speeds.iter().map(|speed| Some(speed.error()))),
            under_upper: found(Finding::Under),
            over_upper: found(Finding::Over),
            dfs: dfs().count(),
            under_upper_df: dfs().filter(|&(df, upper)| upper.is_none_or(|upper| df <= upper)).count(),
            over_upper_df: checks.iter().filter(|check| check.df_is_over()).count(),
            overloads: found(Finding::Overloaded) + overloads_missed,
            overloads_missed,
            bounds_hold,
            too_loose,
            too_short,
            baselines_off: Self::wrong_baselines(checks).count(),
            budgets: Budgets::of(checks),
            verdict,
        }
    }

    /// One check for each latency alone that was predicted outside its measured interval.
    pub fn wrong_baselines(checks: &[Check]) -> impl Iterator<Item = &Check> {
        let off = checks.iter().filter(|check| check.baseline.is_some_and(|baseline| baseline.is_off()));
        off.unique_by(|check| (&check.class, check.rate.to_string(), check.metric))
    }
}
