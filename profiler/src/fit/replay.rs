//! Holds a draft of a profile against a server's paced runs.
//!
//! Each run's own arrivals are replayed, so that the luck of a short run, which is the same for the real server and
//! the draft, cancels out.

use itertools::Itertools;
use tailgate_api::units::{Class, Metric, Rate};
use tailgate_model::calibration::Draft;

use crate::{
    capture::{Capture, Kind, Request, Tenant},
    stats::{Sorted, mean},
};

const REPLAYED_REQUESTS: usize = 1000;
const FRACTIONS: [f64; 5] = [0.25, 0.5, 0.75, 0.9, 0.97];
/// Errors far beyond this count little more than it does, so that a stall or a run near overload cannot decide.
const USUAL_ERROR: f64 = 0.1;
/// What a run at a rate that the user named counts for.
const NAMED_WEIGHT: f64 = 2.0;

pub struct Replay {
    pub probes: usize,
    pub most_in_flight: u32,
    rate: Rate,
    weight: f64,
    arrivals_ms: Vec<f64>,
    measured: Vec<(Metric, Sorted)>,
}

impl Replay {
    /// The paced runs of a class, alone and beside probes.
    pub fn all(capture: &Capture, class: &Class, named: &[Rate]) -> Vec<Self> {
        let runs = capture.runs_of(Kind::Solo).chain(capture.runs_of(Kind::Turns));
        let tenants = runs.flat_map(|run| run.tenants.iter().map(|tenant| (tenant, run.tenants.len() - 1)));
        let paced =
            tenants.filter(|(t, _)| t.class == *class && t.rate() != Rate::MAX && !t.requests.is_empty());
        paced.map(|(tenant, probes)| Self::of(tenant, probes, named.contains(&tenant.rate()))).collect()
    }

    fn of(tenant: &Tenant, probes: usize, named: bool) -> Self {
        let tokens = mean(tenant.requests.iter().map(|request| request.tokens_ms.len() as f64));
        let count = (REPLAYED_REQUESTS / (tokens as usize / 4 + 1)).max(400);
        let requests = &tenant.requests[..tenant.requests.len().min(count)];
        let metrics = Metric::ALL.into_iter().filter(|&metric| metric == Metric::Response || tokens > 0.0);
        let latencies = |metric| Sorted::from_iter(Request::latencies(requests, metric));
        let first_ms = requests.first().map_or(0.0, |request| request.arrival_ms);
        Self {
            probes,
            most_in_flight: most_in_flight(&tenant.requests),
            rate: tenant.rate(),
            weight: if named { NAMED_WEIGHT } else { 1.0 },
            arrivals_ms: requests.iter().map(|request| request.arrival_ms - first_ms).collect(),
            measured: metrics.map(|metric| (metric, latencies(metric))).collect(),
        }
    }

    pub fn streams(&self) -> bool {
        self.measured.len() > 1
    }

    fn loss(&self, draft: &Draft<'_>) -> f64 {
        mean(self.measured.iter().map(|(metric, measured)| {
            let replayed = draft.replay_beside_probes_ms(self.probes, self.rate, &self.arrivals_ms, *metric);
            let replayed = Sorted::from_rising(replayed);
            let error = |at| (replayed.quantile(at).max(1e-3) / measured.quantile(at).max(1e-3)).ln();
            mean(FRACTIONS.map(|at| (error(at) / USUAL_ERROR).powi(2).ln_1p()))
        }))
    }
}

/// A draft's typical relative error over the runs.
pub fn misfit(runs: &[Replay], draft: &Draft<'_>) -> f64 {
    let loss: f64 = runs.iter().map(|run| run.weight * run.loss(draft)).sum();
    let weight: f64 = runs.iter().map(|run| run.weight).sum();
    USUAL_ERROR * (loss / weight.max(1.0)).exp_m1().sqrt()
}

fn most_in_flight(requests: &[Request]) -> u32 {
    let ends = requests.iter().map(|request| request.end_ms).sorted_by(f64::total_cmp).collect_vec();
    let in_flight = |(sent, request): (usize, &Request)| {
        (sent + 1).saturating_sub(ends.partition_point(|&end| end <= request.start_ms))
    };
    requests.iter().enumerate().map(in_flight).max().unwrap_or(0) as u32
}
