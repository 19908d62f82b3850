//! What one tenant measured, pooled over the repeats of its run.

use serde::Serialize;
use tailgate_api::units::Measure;

use crate::{
    capture::{Capture, Kind, Request, Run, Tenant},
    stats::{Sorted, mean, median},
};

/// A worker that is busy for this share of the time has a tail that no short run can measure.
const OVERLOAD: f64 = 0.85;
/// Slow requests come in clusters, so about this many count as one independent sample.
const CLUSTER: f64 = 3.0;

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measured {
    pub ms: f64,
    /// Two standard errors lower.
    pub at_least_ms: f64,
    pub median_ms: f64,
    pub samples: usize,
    /// Its queue grew through the run.
    pub fell_behind: bool,
    /// It fell behind, or was close to it.
    pub overloaded: bool,
}

impl Measured {
    /// `None` when the tenant at this index has no such latency.
    pub(crate) fn of(runs: &[&Run], index: usize, measure: Measure) -> Option<Self> {
        let requests = runs.iter().flat_map(|run| &run.tenants[index].requests);
        let latencies = Sorted::from_iter(Request::latencies(requests, measure.metric));
        let (fraction, samples) =
            (measure.percentile.fraction(), Some(latencies.count()).filter(|&n| n > 0)?);
        let error = (fraction * (1.0 - fraction) * CLUSTER / samples as f64).sqrt();
        let fell_behind = runs.iter().any(|run| fell_behind(&run.tenants[index], run.seconds));
        Some(Self {
            ms: latencies.quantile(fraction).max(1e-3),
            at_least_ms: latencies.quantile(fraction - 2.0 * error),
            median_ms: latencies.quantile(0.5),
            samples,
            fell_behind,
            overloaded: fell_behind
                || mean(runs.iter().map(|run| serial_load(&run.tenants[index]))) >= OVERLOAD,
        })
    }
}

/// The runs of one kind, grouped by their tenants, in the order in which they first occur. A mix in which a tenant
/// yields is left out: the model is of time-slicing and MPS.
pub(crate) fn repeats(capture: &Capture, kind: Kind) -> Vec<(&[Tenant], Vec<&Run>)> {
    let mut groups: Vec<(&[Tenant], Vec<&Run>)> = Vec::new();
    for run in capture.runs_of(kind).filter(|run| kind != Kind::Mix || !run.has_yielding()) {
        let alike = |tenants: &[Tenant]| {
            tenants.len() == run.tenants.len() && tenants.iter().zip(&run.tenants).all(|(a, b)| same(a, b))
        };
        match groups.iter_mut().find(|(tenants, _)| alike(tenants)) {
            Some((_, runs)) => runs.push(run),
            None => groups.push((&run.tenants, vec![run])),
        }
    }
    groups
}

pub(super) fn same(a: &Tenant, b: &Tenant) -> bool {
    (&a.class, a.rate(), a.burst) == (&b.class, b.rate(), b.burst)
}

/// The share of the time that a paced worker was busy. It is 0 for a server, whose requests overlap.
fn serial_load(tenant: &Tenant) -> f64 {
    let per_second = tenant.rate().per_second().filter(|_| !tenant.overlaps()).unwrap_or(0.0);
    per_second * mean(tenant.requests.iter().map(|request| request.end_ms - request.start_ms)) / 1e3
}

/// Whether the last requests waited far longer than the first, and for a real part of the run.
fn fell_behind(tenant: &Tenant, seconds: f64) -> bool {
    let (requests, quarter) = (&tenant.requests, tenant.requests.len() / 4);
    let typical_ms = |requests: &[Request]| median(requests.iter().map(Request::response_ms));
    let (first_ms, last_ms) =
        (typical_ms(&requests[..quarter]), typical_ms(&requests[requests.len() - quarter..]));
    tenant.rate().per_second().is_some()
        && quarter >= 5
        && last_ms > 2.5 * first_ms
        && last_ms - first_ms > 0.03 * seconds * 1e3
}
