//! The model's answer, and the limit that it is held against.

use std::time::Duration;

use tailgate_api::{
    budget::Budget,
    units::{Df, milliseconds},
};

use super::doubt::DRIFT;

/// One measure of one tenant's latency, alone and in a mix.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Prediction {
    /// `None` when it cannot keep up even alone, or has no such latency.
    pub solo: Option<Duration>,
    /// `None` when it is saturated: its queue may grow without end.
    pub shared: Option<Latency>,
    /// Requests answered each second in the mix. It is 0 for a tenant that has no such latency.
    pub throughput: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Latency {
    pub estimate: Duration,
    /// What `maxLatency` is held against. It is never below the estimate, nor that below the solo latency.
    pub upper: Duration,
}

impl Prediction {
    pub fn df(&self) -> Option<f64> {
        Some(self.shared?.estimate.div_duration_f64(self.solo?))
    }

    /// What `maxDF` is held against. It is less than `upper` ÷ `solo`, because `upper` allows for a tenant that is
    /// slower than its profile, and such a tenant is slower alone too.
    pub fn upper_df(&self) -> Option<f64> {
        let upper = self.shared?.upper.div_duration_f64(self.solo?);
        Some((upper / DRIFT).max(self.df()?))
    }
}

/// The most that a budget allows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Limit {
    pub df: Option<Df>,
    pub latency: Option<Duration>,
}

impl Limit {
    pub fn of(budget: &Budget) -> Self {
        Self { df: budget.spec.max_df, latency: budget.spec.max_latency.map(|span| span.0) }
    }

    /// The highest latency that it allows to a tenant with this solo latency.
    pub(super) fn ms(&self, solo: Duration) -> f64 {
        let by_df = self.df.map_or(f64::INFINITY, |df| df.get() * DRIFT * milliseconds(solo));
        self.latency.map_or(by_df, |latency| by_df.min(milliseconds(latency)))
    }

    /// Judges by the upper bound. A saturated tenant is within no limit.
    pub fn allows(&self, prediction: &Prediction) -> bool {
        prediction.shared.zip(prediction.upper_df()).is_some_and(|(shared, df)| {
            self.df.is_none_or(|limit| df <= limit.get())
                && self.latency.is_none_or(|limit| shared.upper <= limit)
        })
    }
}
