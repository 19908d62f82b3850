//! The conclusion from all the checks of a capture.

use itertools::Itertools;
use serde::Serialize;

use super::{Check, GROSS, Standing, Summary, TOLERATED};

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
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
    pub budgets: Budgets,
    pub verdict: Verdict,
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
        let kept_up = checks.iter().filter(|check| !check.comparison.measured.overloaded);
        for (check, max_df) in kept_up.cartesian_product(Self::MAX_DFS) {
            let is_admitted = check.upper_df.is_some_and(|upper| upper <= max_df);
            match check.comparison.measured_df {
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
            budgets: Budgets::of(checks),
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
