//! Finds out how a server handles several requests at once, by replaying its paced runs through candidate servers.
//!
//! A pool of threads is a batch whose growth is 1: its requests save no work, but wait for their turns together. Under
//! one interpreter lock they also slow each other.

use itertools::Itertools;
use tailgate_api::profile::{Batching, Histogram, WorkloadProfileSpec};
use tailgate_model::{Gpu, calibration::Draft};

use super::replay::{self, Replay};
use crate::stats::{best, round};

const GROWTHS: [f64; 16] =
    [0.0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 1.0];
const THREAD_SLOWDOWNS: [f64; 8] = [0.8, 1.0, 1.1, 1.2, 1.3, 1.4, 1.55, 1.7];
/// A server whose batches grow by less than this is no pool of threads.
const POOL_GROWTH: f64 = 0.7;
const HOST_SHARES: [f64; 10] = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];
/// On a shared GPU, requests that are served together save whole rounds. So each kind of batching must bring the
/// misfit down to this share to be believed.
const CLEARLY_BETTER: f64 = 0.5;
/// This share is enough for a choice that saves no rounds, such as a timer.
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
    let search = Search { gpu, runs, host_ms, draft: &draft };
    let Some(serial) = search.closest(search.overheads(Intake::default())) else { return Intake::default() };
    let found = if runs.iter().any(Replay::streams) { search.streamer() } else { search.batcher() };
    let Some(found) = found else { return serial.0 };
    let found = search.or_pool(search.with_work_growth(found.0).unwrap_or(found));
    let is_refuted = replay::refute_serial(runs, serial.0.overhead_ms);
    if is_refuted { found.0 } else { better(serial, Some(found), CLEARLY_BETTER).0 }
}

/// An intake, and its misfit.
type Found = (Intake, f64);

fn better(known: Found, other: Option<Found>, margin: f64) -> Found {
    other.filter(|other| other.1 < margin * known.1).unwrap_or(known)
}

struct Search<'a> {
    gpu: &'a Gpu,
    runs: &'a [Replay],
    host_ms: f64,
    draft: &'a dyn Fn(Intake) -> Option<WorkloadProfileSpec>,
}

impl Search<'_> {
    fn streamer(&self) -> Option<Found> {
        // A paced run beside a probe shows the rounds that requests save by joining together.
        let margin = if self.runs.iter().any(|run| run.probes > 0) { BETTER } else { CLEARLY_BETTER };
        let singly = self.batches(true, Intake::default())?;
        let apart = better(singly, self.batches(false, Intake::default()), margin);
        Some(better(
            apart,
            self.batches(false, Intake { prefill_with_decode: true, ..Intake::default() }),
            BETTER,
        ))
    }

    fn batcher(&self) -> Option<Found> {
        let at_once = self.batches(false, Intake::default())?;
        let timed = |share: &f64| Intake { timer_ms: round(share * self.host_ms, 3), ..at_once.0 };
        let timed = self.closest(HOST_SHARES[1..].iter().map(timed).flat_map(|own| self.overheads(own)));
        Some(better(at_once, timed.and_then(|(timed, _)| self.sized(&self.widths(), timed)), BETTER))
    }

    fn batches(&self, join_singly: bool, from: Intake) -> Option<Found> {
        let (batching, widths) = (Some(Batching { join_singly, ..Batching::SERIAL }), self.widths());
        let (first, _) =
            self.sized(&widths[..1], Intake { batching, overhead_ms: self.host_ms / 2.0, ..from })?;
        self.sized(&widths, first)
    }

    /// The latency alone does not show how the GPU work grows, for as long as launching hides it. The utilisation does.
    fn with_work_growth(&self, from: Intake) -> Option<Found> {
        let batching = from.batching?;
        let more = GROWTHS.into_iter().filter(|&growth| growth > batching.growth).map(Some);
        let with = |work_growth| Intake { batching: Some(Batching { work_growth, ..batching }), ..from };
        let misfit = |intake: &Intake| self.draft(intake).map(|draft| replay::work_misfit(self.runs, &draft));
        let (intake, _) =
            best([None].into_iter().chain(more).map(with), |own| misfit(own).unwrap_or(f64::INFINITY))?;
        intake.batching?.work_growth.and_then(|_| self.sized(&self.widths(), intake))
    }

    /// Width and growth trade off against each other, so they are searched together.
    fn sized(&self, widths: &[u32], from: Intake) -> Option<Found> {
        let known = from.batching?;
        let sized = |(&width, growth)| Batching { width, growth, ..known };
        self.among(from, widths.iter().cartesian_product(GROWTHS).map(sized))
    }

    /// A pool of threads in place of a batch that saves little, if that is closer.
    fn or_pool(&self, batch: Found) -> Found {
        let pool = |from: Intake| {
            let known = from.batching.filter(|known| known.growth >= POOL_GROWTH)?;
            let sized = |(width, own)| Batching { width, growth: 1.0, thread_slowdown: Some(own), ..known };
            self.among(from, self.widths().into_iter().cartesian_product(THREAD_SLOWDOWNS).map(sized))
        };
        // The second search starts from the overhead that the first has found.
        let first = pool(Intake { timer_ms: 0.0, overhead_ms: 0.0, ..batch.0 });
        better(batch, first.and_then(|(first, _)| pool(first)), BETTER)
    }

    fn among(&self, from: Intake, grid: impl Iterator<Item = Batching>) -> Option<Found> {
        let (closest, _) = self.closest(grid.map(|batching| Intake { batching: Some(batching), ..from }))?;
        self.closest(self.overheads(closest))
    }

    /// The widest comes first. Beyond the most that were ever in flight, a width is a guess.
    fn widths(&self) -> Vec<u32> {
        let widest = self.runs.iter().map(|run| run.most_in_flight).max().unwrap_or(1).clamp(2, 1024);
        let powers = (0..10).flat_map(|power| [2 << power, 3 << power]).filter(|&width| width < widest);
        powers.chain([widest]).sorted().rev().collect()
    }

    fn overheads(&self, intake: Intake) -> [Intake; HOST_SHARES.len()] {
        let most_ms = self.host_ms - intake.timer_ms;
        HOST_SHARES.map(|share| Intake { overhead_ms: round(share * most_ms, 3), ..intake })
    }

    fn closest(&self, intakes: impl IntoIterator<Item = Intake>) -> Option<Found> {
        best(intakes, |own| self.draft(own).map_or(f64::INFINITY, |draft| replay::misfit(self.runs, &draft)))
    }

    fn draft(&self, intake: &Intake) -> Option<Draft<'_>> {
        Draft::new(self.gpu, &(self.draft)(*intake)?).ok()
    }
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
            Some(Batching { thread_slowdown: Some(slowdown), .. }) if *slowdown > THREAD_SLOWDOWNS[0] => {
                *slowdown = round(*slowdown * 0.97, 2);
            }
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
