//! The figure that a budget is held against, in the unit of its limit.

use std::fmt;

use serde::Serialize;
use tailgate_api::units::{milliseconds, rounded, rounded_up};
use tailgate_model::{Limit, Prediction};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Deciding {
    pub unit: Unit,
    pub estimate: f64,
    /// The budget holds while this is within `limit`.
    pub upper: f64,
    pub limit: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Df,
    Ms,
}

impl Deciding {
    /// Of two limits, it takes the one that the bound is nearer to, or further past. `None` for a saturated pod.
    pub fn of(limit: Limit, prediction: &Prediction) -> Option<Self> {
        let (shared, estimate, upper) = (prediction.shared?, prediction.df()?, prediction.upper_df()?);
        let by_df = limit.df.map(|most| Self { unit: Unit::Df, estimate, upper, limit: most.get() });
        let by_latency = limit.latency.map(|most| {
            let [estimate, upper, limit] = [shared.estimate, shared.upper, most].map(milliseconds);
            Self { unit: Unit::Ms, estimate, upper, limit }
        });
        by_df.into_iter().chain(by_latency).max_by(|a, b| a.share().total_cmp(&b.share()))
    }

    /// The share of the limit that the bound takes.
    pub fn share(self) -> f64 {
        self.upper / self.limit
    }
}

/// `DF 1.4 (up to 1.6)`, or `12 ms (up to 15)`.
impl fmt::Display for Deciding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Unit::Df => write!(f, "DF {}", rounded(self.estimate))?,
            Unit::Ms => write!(f, "{} ms", rounded(self.estimate))?,
        }
        if self.upper > self.estimate { write!(f, " (up to {})", rounded_up(self.upper)) } else { Ok(()) }
    }
}
