//! A budget's check against reality: the latency that its pods report to Prometheus.
//!
//! A histogram tells only which bucket a percentile is in. The figure that people read is interpolated, as
//! Prometheus would; but a pod is over its budget only by requests in buckets that lie wholly above the limit.

use std::time::Duration;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::TimeUnit;
use crate::{
    list,
    units::{Measure, Millis, Percentile},
};

/// Fewer slow requests than this close no GPU: among few requests, any one outlier is the p99.
const FEWEST_SLOW: f64 = 3.0;

/// One pod's requests in the window: how many took at most each number of seconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Buckets(Vec<(f64, f64)>);

impl Buckets {
    /// From upper bounds and cumulative counts, in any order. `None` without requests.
    pub fn new(unit: TimeUnit, buckets: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let per_second = match unit {
            TimeUnit::Seconds => 1.0,
            TimeUnit::Milliseconds => 1e3,
            TimeUnit::Microseconds => 1e6,
        };
        let sound = buckets.into_iter().filter(|(bound, count)| *bound >= 0.0 && count.is_finite());
        let mut so_far = 0.0;
        // Buckets are extrapolated one by one, so their counts need not rise.
        let rising = sound.sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(bound, count)| {
            so_far = count.max(so_far);
            (bound / per_second, so_far)
        });
        let buckets = rising.collect_vec();
        buckets
            .last()
            .is_some_and(|&(bound, total)| bound.is_infinite() && total > 0.0)
            .then_some(Self(buckets))
    }

    pub fn sighting(&self, percentile: Percentile, limit: Option<Duration>) -> Sighting {
        let total = self.0.last().map_or(0.0, |(_, count)| *count);
        let rank = total * percentile.fraction();
        let edges = [(0.0, 0.0)].iter().chain(&self.0).copied().tuple_windows();
        let ((from, below), (to, within)) =
            edges.into_iter().find(|(_, (_, n))| *n >= rank).unwrap_or_default();
        let seconds =
            if to.is_finite() { from + (to - from) * (rank - below) / (within - below) } else { from };
        let finding = limit.map_or(Finding::NoLimit, |limit| {
            let limit = limit.as_secs_f64();
            let fast = self.0.iter().find(|(bound, _)| *bound >= limit).map_or(total, |(_, count)| *count);
            match () {
                () if to <= limit => Finding::Within,
                () if from < limit => Finding::Coarse,
                () if total - fast < FEWEST_SLOW => Finding::Few,
                () => Finding::Over,
            }
        });
        let latency = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Sighting { latency, is_floor: to.is_infinite(), finding }
    }
}

/// What one pod's histogram shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    latency: Duration,
    /// The percentile is beyond the last bound, which is `latency`.
    is_floor: bool,
    finding: Finding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Within,
    /// The limit is in the percentile's own bucket.
    Coarse,
    /// Too few requests are slow.
    Few,
    /// The budget has only a DF, and no profile gives the latency alone.
    NoLimit,
    Over,
}

impl Sighting {
    pub fn figure(&self, measure: Measure) -> String {
        format!("{measure} {}{}", if self.is_floor { "over " } else { "" }, Millis(self.latency))
    }
}

/// What Prometheus says of the selected pods.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Observed {
    /// The highest observed latency of a selected pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<String>,
    /// The pods that are observed over the budget. Their GPUs take no new neighbours.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub over_budget: Vec<String>,
    /// WithinBudget, OverBudget, Inconclusive, NoData or Unavailable.
    pub reason: String,
    pub message: String,
}

impl Observed {
    /// `pods` are the selected pods that have a node. One that was over the budget `before` stays so until it is
    /// seen otherwise: lack of data changes no verdict.
    pub fn of(pods: &[(&str, Option<Sighting>)], before: &[String], measure: Measure) -> Self {
        let is_over = |(name, sighting): &&(&str, Option<Sighting>)| match sighting.map(|s| s.finding) {
            Some(Finding::Over) => true,
            Some(Finding::Few) | None => before.iter().any(|over| over == name),
            Some(_) => false,
        };
        let over_budget =
            pods.iter().filter(is_over).map(|(name, _)| name.to_string()).sorted().collect_vec();
        let with = |finding| {
            let pods = pods.iter().filter(|(_, sighting)| sighting.map(|s| s.finding) == finding);
            Some(list(&pods.map(|(name, _)| name).sorted().collect_vec())).filter(|names| !names.is_empty())
        };
        let remarks = [
            (
                Some(Finding::Over),
                "OverBudget",
                "Observed over the budget",
                "Their GPUs take no new neighbours.",
            ),
            (Some(Finding::NoLimit), "Inconclusive", "No profile gives the latency alone", "Set maxLatency."),
            (
                Some(Finding::Coarse),
                "Inconclusive",
                "The buckets are too coarse to tell",
                "Add a bound at the limit.",
            ),
            (Some(Finding::Few), "Inconclusive", "Too few requests to tell", "Lengthen the window."),
            (Some(Finding::Within), "WithinBudget", "Observed within the budget", ""),
            (
                None,
                "NoData",
                "The histogram has no requests in the window",
                "Its series need the labels namespace and pod.",
            ),
        ];
        let remarks = remarks.into_iter().filter_map(|(finding, reason, what, advice)| {
            Some((reason, format!("{what}: {}. {advice}", with(finding)?).trim_end().to_owned()))
        });
        let (reasons, sentences): (Vec<_>, Vec<_>) = remarks.unzip();
        Self {
            latency: pods
                .iter()
                .filter_map(|(_, sighting)| *sighting)
                .max()
                .map(|worst| worst.figure(measure)),
            over_budget,
            reason: reasons.first().unwrap_or(&"NoData").to_string(),
            message: if pods.is_empty() { "No selected pod has a node.".into() } else { sentences.join(" ") },
        }
    }

    /// Prometheus gave no answer.
    pub fn unavailable(why: &str, still_over: Vec<String>) -> Self {
        let message = format!("{why}. Verdicts stay as they were.");
        Self { latency: None, over_budget: still_over, reason: "Unavailable".into(), message }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INF: f64 = f64::INFINITY;

    /// With bounds of 1, 10 and 100 ms.
    fn sighting(counts: [f64; 4], limit_ms: Option<u64>) -> Option<Sighting> {
        let buckets =
            Buckets::new(TimeUnit::Milliseconds, [1.0, 10.0, 100.0, INF].into_iter().zip(counts).rev())?;
        Some(buckets.sighting(Percentile::P99, limit_ms.map(Duration::from_millis)))
    }

    #[test]
    fn a_pod_is_over_only_where_its_buckets_prove_it() {
        for (counts, limit, figure, reason) in [
            ([0.0, 1e3, 1e3, 1e3], Some(10), Some("p99 9.91 ms"), "WithinBudget"),
            ([0.0, 995.0, 1e3, 1e3], Some(10), Some("p99 9.95 ms"), "WithinBudget"),
            ([0.0, 980.0, 1e3, 1e3], Some(10), Some("p99 55 ms"), "OverBudget"),
            ([0.0, 980.0, 1e3, 1e3], Some(20), Some("p99 55 ms"), "Inconclusive"),
            ([0.0, 0.0, 0.0, 1e3], Some(20), Some("p99 over 100 ms"), "OverBudget"),
            ([0.0, 0.0, 0.0, 1e3], Some(200), Some("p99 over 100 ms"), "Inconclusive"),
            ([9.0, 9.0, 10.0, 10.0], Some(10), Some("p99 91 ms"), "Inconclusive"),
            ([0.0, 980.0, 1e3, 1e3], None, Some("p99 55 ms"), "Inconclusive"),
            ([1e3, 999.0, f64::NAN, 998.0], Some(10), Some("p99 0.99 ms"), "WithinBudget"),
            ([0.0; 4], Some(10), None, "NoData"),
        ] {
            let observed = Observed::of(&[("a", sighting(counts, limit))], &[], Measure::default());
            assert_eq!(
                (observed.latency.as_deref(), &*observed.reason),
                (figure, reason),
                "{counts:?} {limit:?}"
            );
            assert_eq!(observed.over_budget.len(), usize::from(reason == "OverBudget"));
        }
    }

    #[test]
    fn a_pod_stays_over_until_it_is_seen_within_or_is_gone() {
        let before = ["gone", "recovered", "silent"].map(String::from);
        let pods = [("silent", None), ("recovered", sighting([1e3; 4], Some(10))), ("new", None)];
        assert_eq!(Observed::of(&pods, &before, Measure::default()).over_budget, ["silent"]);
    }
}
