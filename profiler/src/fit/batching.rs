//! Finds out how a server handles several requests at once, by replaying its paced runs through candidate servers.
//!
//! A pool of threads is a batch whose growth is near 1: its requests save no work, but wait for their turns together.

use itertools::Itertools;
use tailgate_api::profile::{Batching, Histogram, WorkloadProfileSpec};
use tailgate_model::{Gpu, calibration::Draft};

use super::replay::{self, Replay};
use crate::stats::{best, round};

const GROWTHS: [f64; 16] =
    [0.0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0];
const HOST_SHARES: [f64; 10] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
/// On a shared GPU, requests that are served together save whole rounds. So each kind of batching must bring the
/// misfit down to this share to be believed.
const CLEARLY_BETTER: f64 = 0.5;
/// The same where a paced run beside a probe shows those rounds, and for a timer, which saves none.
const BETTER: f64 = 0.85;
/// A load that a server kept up with is at most this share of its capacity.
const PROVEN_LOAD: f64 = 0.97;

/// How a server takes its requests.
#[derive(Debug, Clone, Copy, Default)]
pub struct Intake {
    batching: Option<Batching>,
    pub overhead_ms: f64,
    pub timer_ms: f64,
    prefill_with_decode: bool,
}

impl Intake {
    /// The spec with this intake.
    pub fn apply(self, spec: WorkloadProfileSpec) -> WorkloadProfileSpec {
        WorkloadProfileSpec {
            batching: self.batching,
            overhead_ms: Some(self.overhead_ms).filter(|&ms| ms > 0.0),
            batch_timer_ms: Some(self.timer_ms).filter(|&ms| ms > 0.0),
            prefill_with_decode: self.prefill_with_decode,
            ..spec
        }
    }
}

/// `draft` makes a profile with a given intake, whose overhead and timer may together be at most `host_ms`.
pub fn fit(
    gpu: &Gpu,
    runs: &[Replay],
    host_ms: f64,
    draft: impl Fn(Intake) -> Option<WorkloadProfileSpec>,
) -> Intake {
    let misfit = |intake: &Intake| {
        let draft = draft(*intake).and_then(|spec| Draft::new(gpu, &spec).ok());
        draft.map_or(f64::INFINITY, |draft| replay::misfit(runs, &draft))
    };
    let overheads = |intake: Intake| {
        HOST_SHARES
            .map(|share| Intake { overhead_ms: round(share * (host_ms - intake.timer_ms), 3), ..intake })
    };
    let Some(serial) = best(overheads(Intake::default()), misfit) else { return Intake::default() };

    // Beyond the most that were ever in flight, a width is a guess.
    let widest = runs.iter().map(|run| run.most_in_flight).max().unwrap_or(1).clamp(2, 1024);
    let powers = (0..10).flat_map(|power| [2 << power, 3 << power]).filter(|&width| width < widest);
    let widths = powers.chain([widest]).sorted().rev().collect_vec();
    // Width and growth trade off against each other, so they are searched together.
    let search = |widths: &[u32], join_singly, from: Intake| {
        let grid = widths.iter().cartesian_product(GROWTHS);
        let grid = grid.map(|(&width, growth)| Intake {
            batching: Some(Batching { width, growth, join_singly }),
            ..from
        });
        best(grid, misfit).and_then(|(intake, _)| best(overheads(intake), misfit))
    };
    let batcher = |join_singly, from: Intake| {
        let (first, _) =
            search(&[widest], join_singly, Intake { overhead_ms: (host_ms - from.timer_ms) / 2.0, ..from })?;
        search(&widths, join_singly, first)
    };
    let better = |known: (Intake, f64), other: Option<(Intake, f64)>, margin: f64| {
        other.filter(|other| other.1 < margin * known.1).unwrap_or(known)
    };
    let margin = if runs.iter().any(|run| run.probes > 0) { BETTER } else { CLEARLY_BETTER };
    let none = (Intake::default(), f64::INFINITY);
    let found = if runs.iter().any(Replay::streams) {
        let singly = batcher(true, Intake::default()).unwrap_or(none);
        let apart = better(singly, batcher(false, Intake::default()), margin);
        better(apart, batcher(false, Intake { prefill_with_decode: true, ..Intake::default() }), BETTER)
    } else {
        let at_once = batcher(false, Intake::default()).unwrap_or(none);
        let timers =
            HOST_SHARES[1..].iter().map(|share| Intake { timer_ms: round(share * host_ms, 3), ..at_once.0 });
        let timed = best(timers.flat_map(overheads), misfit);
        better(at_once, timed.and_then(|(timed, _)| search(&widths, false, timed)), BETTER)
    };
    better(serial, Some(found), margin).0
}

/// Makes sure that the profile keeps up with every load that the workload did.
pub fn keep_up(gpu: &Gpu, spec: &mut WorkloadProfileSpec) {
    let rates = spec.solo.iter().filter_map(|solo| Some((solo.rate, solo.rate.per_second()?))).collect_vec();
    let widest = spec.batching.map_or(1, |batching| (2 * batching.width).min(1024));
    for _ in 0..1000 {
        let Ok(draft) = Draft::new(gpu, spec) else { return };
        if rates.iter().all(|&(rate, per_second)| per_second <= PROVEN_LOAD * draft.capacity(rate)) {
            return;
        }
        match &mut spec.batching {
            Some(batching) if batching.growth * f64::from(batching.width) > 1.0 => {
                batching.growth = round(batching.growth * 0.95 - 0.0005, 4).max(0.0);
            }
            Some(batching) if batching.width < widest => batching.width += 1,
            // It is quicker under load than its lighter runs showed.
            _ => {
                let token = spec.stream.iter_mut().map(|stream| &mut stream.token);
                for service in token.chain([&mut spec.request]).map(|pass| &mut pass.service_ms) {
                    let quicker =
                        Histogram::of_bins(service.bins().iter().map(|&(ms, count)| (ms * 0.98, count)));
                    *service = quicker.unwrap_or_else(|| service.clone());
                }
            }
        }
    }
}
