//! The conclusion from all the checks of a capture.

use itertools::Itertools;
use serde::Serialize;

use super::{Check, GROSS, Standing, Summary, TOLERATED};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Review {
    /// Its `bounds_hold` covers the DFs as well.
    #[serde(flatten)]
    pub summary: Summary,
    /// Above the bound on DF by more than noise.
    pub over_upper_df: usize,
    pub too_loose: usize,
    pub too_short: usize,
    /// The latencies alone that were predicted outside their measured interval.
    pub baselines_off: usize,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    Holds,
    /// A few bounds were exceeded, and none by much.
    MostlyHolds,
    Unsafe,
    TooLoose,
    TooShort,
}

impl Review {
    pub fn of(checks: &[Check]) -> Self {
        let mut summary = Summary::of(&checks.iter().map(|check| check.comparison.clone()).collect_vec());
        let count = |standing| checks.iter().filter(|check| check.standing == standing).count();
        let [over, too_loose, too_short] =
            [Standing::Unsafe, Standing::TooLoose, Standing::TooShort].map(count);
        summary.bounds_hold &= over as f64 <= TOLERATED * summary.compared as f64
            && checks.iter().all(|check| check.least_df_excess() <= GROSS);
        let verdict = if !summary.bounds_hold {
            Verdict::Unsafe
        } else if over > 0 {
            Verdict::MostlyHolds
        } else if too_short > 0 && 2 * too_short >= summary.compared {
            Verdict::TooShort
        } else if 2 * too_loose > summary.compared - too_short {
            Verdict::TooLoose
        } else {
            Verdict::Holds
        };
        Self {
            summary,
            over_upper_df: checks.iter().filter(|check| check.df_is_over()).count(),
            too_loose,
            too_short,
            baselines_off: Self::wrong_baselines(checks).count(),
            verdict,
        }
    }

    /// One check for each latency alone that was predicted outside its measured interval.
    pub fn wrong_baselines(checks: &[Check]) -> impl Iterator<Item = &Check> {
        let off = checks.iter().filter(|check| check.baseline.is_some_and(|baseline| baseline.is_off()));
        off.unique_by(|Check { comparison, .. }| {
            (&comparison.class, comparison.rate.to_string(), comparison.metric)
        })
    }
}
