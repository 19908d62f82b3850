//! Holds a draft of a profile against a server's paced runs.
//!
//! Each run's own arrivals are replayed, so that the luck of a short run, which is the same for the real server and
//! the draft, cancels out.

use itertools::Itertools;
use tailgate_api::units::{Class, Metric, Rate};
use tailgate_model::calibration::Draft;

use crate::{
    capture::{Capture, Kind, Request, Run, Tenant},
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
    /// From each answer to the next, where that one was already awaited.
    gaps_ms: Vec<f64>,
    /// The GPU's busy time for each request, as a share of that of requests sent one by one.
    work_left: Option<f64>,
}

impl Replay {
    /// The paced runs of a class, alone and beside probes.
    pub fn all(capture: &Capture, class: &Class, named: &[Rate]) -> Vec<Self> {
        let runs = capture.runs_of(Kind::Solo).chain(capture.runs_of(Kind::Turns));
        let tenants = runs.flat_map(|run| run.tenants.iter().map(move |tenant| (run, tenant)));
        let own = tenants.filter(|(_, tenant)| tenant.class == *class && !tenant.requests.is_empty());
        let (singly, paced): (Vec<_>, Vec<_>) = own.partition(|(_, tenant)| tenant.rate() == Rate::MAX);
        let single_ms = singly.iter().find_map(|(run, _)| busy_per_request_ms(run));
        let replay = |(run, tenant): (&Run, &Tenant)| Self {
            work_left: busy_per_request_ms(run).zip(single_ms).map(|(ms, single_ms)| ms / single_ms),
            ..Self::of(tenant, run.tenants.len() - 1, named.contains(&tenant.rate()))
        };
        paced.into_iter().map(replay).collect()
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
            gaps_ms: (requests.iter().sorted_by(|a, b| a.end_ms.total_cmp(&b.end_ms)).tuple_windows())
                .filter(|(one, next)| next.start_ms < one.end_ms)
                .map(|(one, next)| next.end_ms - one.end_ms)
                .collect(),
            work_left: None,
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

/// Whether many answers of a run followed each other sooner than one worker could give them, behind this overhead.
///
/// Alone, a pool of threads is no quicker than such a worker, and only this tells the two apart.
pub fn refute_serial(runs: &[Replay], overhead_ms: f64) -> bool {
    const FEWEST: usize = 10;
    let quickest_ms = runs.iter().map(|run| run.measured[0].1.quantile(0.02)).fold(f64::INFINITY, f64::min);
    runs.iter().any(|run| {
        let sooner = run.gaps_ms.iter().filter(|&&gap_ms| gap_ms < (quickest_ms - overhead_ms) / 2.0).count();
        sooner >= FEWEST && 5 * sooner >= run.gaps_ms.len()
    })
}

/// How far the GPU work of a draft is from the utilisation in the solo runs.
pub fn work_misfit(runs: &[Replay], draft: &Draft<'_>) -> f64 {
    let error = |run: &Replay| {
        Some((run.work_left? / draft.work_left_by_batching(run.rate, &run.arrivals_ms)).ln().abs())
    };
    mean(runs.iter().filter_map(error))
}

/// By the GPU's utilisation in a solo run, where that is high enough for whole percents to tell.
fn busy_per_request_ms(run: &Run) -> Option<f64> {
    const LEAST_PERCENT: f64 = 5.0;
    /// A sample tells of the time before it.
    const LAG_MS: f64 = 200.0;
    let [solo] = &run.tenants[..] else { return None };
    let (from_ms, to_ms) = (solo.requests.first()?.arrival_ms, solo.requests.last()?.end_ms);
    let within = run.samples.iter().filter(|sample| (from_ms + LAG_MS..to_ms).contains(&sample.at_ms));
    let percent = mean(within.filter_map(|sample| sample.utilisation_percent));
    (percent >= LEAST_PERCENT).then(|| percent / 100.0 * (to_ms - from_ms) / solo.requests.len() as f64)
}

fn most_in_flight(requests: &[Request]) -> u32 {
    let ends = requests.iter().map(|request| request.end_ms).sorted_by(f64::total_cmp).collect_vec();
    let in_flight = |(sent, request): (usize, &Request)| {
        (sent + 1).saturating_sub(ends.partition_point(|&end| end <= request.start_ms))
    };
    requests.iter().enumerate().map(in_flight).max().unwrap_or(0) as u32
}
