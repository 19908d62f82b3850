//! What one tenant measured, pooled over the repeats of its run.

use serde::Serialize;
use tailgate_api::units::Measure;

use crate::{
    capture::{Capture, Kind, Request, Run, Tenant},
    stats::{Estimate, mean, median},
    summary::keeps_up,
};

/// A worker that is busy for this share of the time has a tail that no short run can measure.
const OVERLOAD: f64 = 0.85;

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    pub ms: f64,
    /// The 95% interval. A run too short to close it ends at its slowest request.
    pub at_least_ms: f64,
    pub at_most_ms: f64,
    pub median_ms: f64,
    pub samples: usize,
    /// It did not keep up with its arrivals.
    pub fell_behind: bool,
    /// It fell behind, or was close to it.
    pub overloaded: bool,
}

impl Measured {
    /// `None` when the tenant at this index has no such latency.
    pub(crate) fn of(runs: &[&Run], index: usize, measure: Measure) -> Option<Self> {
        let latencies =
            Request::latencies(runs.iter().flat_map(|run| &run.tenants[index].requests), measure.metric);
        let estimate = Estimate::of(&latencies, measure.percentile.fraction())?;
        let fell_behind = !runs.iter().all(|run| keeps_up(&run.tenants[index], run.seconds));
        Some(Self {
            ms: estimate.value.max(1e-3),
            at_least_ms: estimate.low,
            at_most_ms: estimate.high_so_far.max(1e-3),
            samples: latencies.len(),
            median_ms: median(latencies),
            fell_behind,
            overloaded: fell_behind
                || mean(runs.iter().map(|run| serial_load(&run.tenants[index]))) >= OVERLOAD,
        })
    }
}

/// The runs of one kind, grouped by their tenants, in the order in which they first occur.
pub(crate) fn repeats(capture: &Capture, kind: Kind) -> Vec<Vec<&Run>> {
    let mut groups: Vec<Vec<&Run>> = Vec::new();
    for run in capture.runs_of(kind) {
        let is_alike = |other: &Run| {
            other.tenants.len() == run.tenants.len()
                && other.tenants.iter().zip(&run.tenants).all(|(a, b)| a.is_like(b))
        };
        match groups.iter_mut().find(|runs| is_alike(runs[0])) {
            Some(runs) => runs.push(run),
            None => groups.push(vec![run]),
        }
    }
    groups
}

/// The share of the time that a paced worker was busy. It is 0 for a server, whose requests overlap.
fn serial_load(tenant: &Tenant) -> f64 {
    let per_second = tenant.rate().per_second().filter(|_| !tenant.overlaps()).unwrap_or(0.0);
    per_second * mean(tenant.requests.iter().map(|request| request.end_ms - request.start_ms)) / 1e3
}
