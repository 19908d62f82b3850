//! Plays a mix on the GPU's round-robin, turn by turn, and watches one tenant: the subject.
//!
//! | Part | In the model | Fitted from |
//! |---|---|---|
//! | GPU (`scheduler`) | Round-robin. Each change of context costs a switch | Two and three probes together |
//! | Arrivals (`arrivals`) | Poisson at the declared rate, in bursts of a declared mean size, or back to back | The pod, or the profile's defaults |
//! | Request (`worker`) | GPU work and host time, in segments that each end in a host sync | Solo service times; the turns that a probe saw |
//! | Unequal cost (`demand`) | Work and syncs grow with the service time. Spread that the probe did not see is host time | The two spreads compared |
//! | Launch-bound code (`worker`) | The host goes on launching while it waits, so only its syncs pay a round | Runs beside one and three probes; CUDA events |
//! | Wake-up (`worker`) | A request after a pause takes more host time than one that follows another | Paced solo runs |
//! | Small syncs (`worker`) | Syncs with no work, as for inputs, pay a round each | The empty turns that a probe saw |
//! | Server (`queue`) | Serial, or batches up to a width, with an overhead outside its worker. A pool of threads is a batch that saves no work, and that a newcomer slows | Each paced run's arrivals, alone and beside a probe, replayed through candidate servers |
//! | Stream (`queue`) | One pass for each token. A prefill holds up the other requests' tokens, or shares a pass with them | The same |
//! | Batch command (`demand`) | Repeats the turns and idle time of its heaviest phase. If another run shows a heavier phase, it is always busy | The probe, in windows of 200 ms; the GPU's utilisation alone |
//! | Unknown tenant (`demand`) | Takes every quantum in full | |
//! | Yielding job (`jobs`) | Has no seat in the round. It finishes a stretch of work when a server returns | Its time to yield |
//! | Power limit (`clock`) | Work takes longer, as far as the neighbours fill the GPU | The GPU's clock in the solo runs |
//! | MPS (`contention`) | No turns: neighbours make each pass longer | Runs beside antagonists |
//!
//! A seldom subject is sampled (`watch`), and the quiet time of rare neighbours is skipped (`rare`). So the cost of a
//! simulation does not depend on the rates.

mod arrivals;
mod clock;
pub(super) mod contention;
mod demand;
mod float;
mod jobs;
mod queue;
mod rare;
mod scheduler;
mod table;
mod tally;
mod watch;
mod worker;

use std::{cell::Cell, ops::Range, ptr, sync::LazyLock};

use arrivals::{Arrivals, Paced};
use contention::Slowdown;
pub(super) use demand::Case;
use demand::{Demand, Scale};
use itertools::Itertools;
use jobs::Jobs;
use queue::Log;
use scheduler::Scheduler;
use tailgate_api::units::{Measure, Metric, milliseconds};
use tally::LatencyCounts;
use watch::Watch;
use worker::Worker;

use super::{
    Gpu, Tenant,
    doubt::{near_saturation, upper_fraction, upper_ms},
    tenant::Role,
};

/// A simulation runs in stretches of this many steps, until its error is small or the usual number is spent.
const STRETCH_STEPS: u64 = 10_000;
const MIN_STRETCHES: u32 = 6;
const ESTIMATE_STRETCHES: u32 = 10;
/// The bound gets more, because its sampling error refuses pods.
const BOUND_STRETCHES: u32 = 16;
/// The most stretches, for requests so long that the usual number does not reach their tail.
const MAX_STRETCHES: u32 = 120;
const SMALL_ERROR: f64 = 0.005;
/// A latency is plainly under a limit once it is so by 20% and four standard errors. A verdict stops simulating then.
const PLAIN_FACTOR: f64 = 1.2;
const PLAIN_ERRORS: f64 = 4.0;
/// Beyond this share of its capacity, no simulation is long enough to tell whether a tenant keeps up.
const MAX_LOAD: f64 = 0.99;

/// The tenants that may be in one context. With several, it stands for the worst of them.
pub(super) type Seat<'a> = &'a [Tenant];

thread_local! {
    static STEPS: Cell<u64> = const { Cell::new(0) };
}

/// The steps that this thread has simulated so far. Unlike a clock, it counts the same on every machine.
pub fn steps_simulated() -> u64 {
    STEPS.get()
}

impl Drop for Simulation<'_> {
    fn drop(&mut self) {
        STEPS.set(STEPS.get() + self.steps);
    }
}

pub(super) struct Simulation<'a> {
    gpu: &'a Gpu,
    case: Case,
    /// The subject, then the neighbours of each seat.
    tenants: Vec<(&'a Tenant, Demand)>,
    seats: Vec<Range<usize>>,
    /// Of each neighbour that yields to the subject.
    times_to_yield_ms: Vec<f64>,
    shrink: f64,
    /// False where MPS clients may wait for each other's kernels. The subject then counts as answering nothing.
    is_bounded: bool,
    /// The work done so far.
    pub steps: u64,
    /// The lowest limit that the latency was plainly under, at any point of its simulation.
    pub ceiling_ms: Option<f64>,
}

/// A simulated percentile.
#[derive(Debug, Clone, Copy)]
pub(super) struct Estimate {
    pub ms: f64,
    pub standard_error_ms: f64,
    /// It was cut short, so it only tells on which side of a limit the latency lies.
    pub is_rough: bool,
}

impl Estimate {
    pub fn upper_ms(self) -> f64 {
        upper_ms(self.ms, self.standard_error_ms)
    }
}

/// What the subject saw and did in a replay.
pub(super) struct Replayed {
    pub latencies_ms: Vec<f64>,
    pub work_ms: f64,
}

/// A simulation stops as soon as it is plain that the latency is under the one, or over the other.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Enough {
    pub under_ms: Option<f64>,
    pub over_ms: Option<f64>,
}

impl<'a> Simulation<'a> {
    pub fn new(gpu: &'a Gpu, subject: &'a Tenant, neighbours: &[Seat<'a>], case: Case) -> Self {
        let shrink = subject.workload.as_ref().map_or(1.0, |workload| Demand::shrink_for(workload, gpu));
        let clock = clock::slowdown(subject, neighbours, case);
        let (neighbours, times_to_yield_ms) = seats_and_jobs(gpu, subject, neighbours);
        let (slowdown, neighbours) = match gpu.spec.setup.sharing.mps_replicas() {
            Some(replicas) => (contention::slowdown(replicas, subject, &neighbours, case), Vec::new()),
            None => (Some(Slowdown::NONE), neighbours),
        };
        let scale = Scale { shrink, clock, slowdown: slowdown.unwrap_or(Slowdown::NONE) };
        let mut tenants = vec![(subject, Demand::of(subject, case, scale))];
        let mut seats = Vec::from([Range { start: 0, end: 1 }]);
        for seat in neighbours {
            seats.push(tenants.len()..tenants.len() + seat.len());
            tenants.extend(
                seat.into_iter()
                    .map(|tenant| (tenant, Demand::of(tenant, case, Scale { clock, ..Scale::NONE }))),
            );
        }
        let is_bounded = slowdown.is_some();
        Self { gpu, case, tenants, seats, times_to_yield_ms, shrink, is_bounded, steps: 0, ceiling_ms: None }
    }

    /// The most requests a second that the subject can answer, or answers back to back if that is its rate.
    pub fn capacity(&mut self) -> f64 {
        self.capacity_within(4 * STRETCH_STEPS)
    }

    /// The same, but only roughly where that is enough to show that the subject keeps up.
    pub fn rough_capacity(&mut self) -> f64 {
        match self.tenants[0].0.rate.per_second() {
            Some(rate) => Some(self.capacity_within(STRETCH_STEPS / 4)).filter(|&rough| rate < rough / 2.0),
            None => Some(self.capacity_within(STRETCH_STEPS)),
        }
        .unwrap_or_else(|| self.capacity_within(2 * STRETCH_STEPS))
    }

    fn capacity_within(&mut self, steps: u64) -> f64 {
        if !self.is_bounded {
            return 0.0;
        }
        let mut log = Log::default();
        let mut scheduler = self.scheduler();
        if let Arrivals::Paced(_) = scheduler.subject().queue.arrivals {
            scheduler.workers[0] = Worker::new(&self.tenants[0].1, Arrivals::Flood, 0);
            scheduler.refresh();
        }
        // The rate is taken between two answers, and not over the whole time, because a batch's answers come together.
        let (mut first, mut last) = (None, (0, 0.0));
        while log.steps < steps || (first.is_none() && log.steps < 100 * STRETCH_STEPS) {
            scheduler.step(&mut log);
            log.latencies_ms.clear();
            if scheduler.subject().queue.answered > last.0 {
                last = (scheduler.subject().queue.answered, scheduler.now_ms);
                first.get_or_insert(last);
            }
        }
        let first = first.filter(|first| first.0 < last.0).unwrap_or((0, 0.0));
        self.steps += log.steps;
        (last.0 - first.0) as f64 * 1e3 / (last.1 - first.1).max(1e-9) / self.shrink
    }

    /// The subject's latency. `None` when it does not keep up, or is too slow to be simulated.
    pub fn latency(&mut self, measure: Measure, capacity: f64, enough: Enough) -> Option<Estimate> {
        let load = self.tenants[0].0.rate.per_second().map(|rate| rate / capacity);
        if capacity == 0.0 || load.is_some_and(|load| load >= MAX_LOAD) {
            return None;
        }
        let scale = match load {
            Some(load) if self.case == Case::Worst => self.shrink * near_saturation(load)?,
            _ => self.shrink,
        };
        let log = Log { metric: measure.metric, ..Log::default() };
        let mut watch = Watch::new(self.scheduler(), load.unwrap_or(1.0), STRETCH_STEPS, log);
        let fraction = measure.percentile.fraction();
        let (mut tally, usual_stretches) = match self.case {
            Case::Likely => (LatencyCounts::new(fraction), ESTIMATE_STRETCHES),
            Case::Worst => (LatencyCounts::new(upper_fraction(fraction)), BOUND_STRETCHES),
        };
        // A turn of an envelope takes a step for each tenant at work in it.
        let usual_stretches = usual_stretches * (self.tenants.len() / self.seats.len()).min(3) as u32;
        let (mut latest, mut ceiling_ms) = (None, None);
        for stretch in 1..=MAX_STRETCHES {
            watch.add_stretch(STRETCH_STEPS, &mut tally);
            let Some((ms, error_ms)) = tally.result_ms() else { continue };
            let trusted = stretch >= MIN_STRETCHES && tally.tail_samples() >= 30.0;
            let precise = trusted && error_ms <= SMALL_ERROR * ms;
            let (ms, error_ms) = (ms * scale, error_ms * scale);
            let estimate = latest.insert(Estimate { ms, standard_error_ms: error_ms, is_rough: false });
            if trusted && !watch.fell_behind() {
                let plain_ms = estimate.upper_ms().max(PLAIN_FACTOR * ms + PLAIN_ERRORS * error_ms);
                ceiling_ms = Some(plain_ms.min(ceiling_ms.unwrap_or(f64::INFINITY)));
            }
            let over = enough.over_ms.is_some_and(|limit_ms| ms - error_ms > limit_ms);
            let under = enough.under_ms.zip(ceiling_ms).is_some_and(|(limit_ms, ms)| ms < limit_ms);
            let is_complete = precise || (stretch >= usual_stretches && tally.tail_samples() >= 1.0);
            estimate.is_rough = !is_complete && (over || under);
            if is_complete || estimate.is_rough {
                break;
            }
        }
        let latest = latest.filter(|_| !watch.fell_behind());
        (self.steps, self.ceiling_ms) = (self.steps + watch.log.steps, ceiling_ms);
        latest
    }

    /// Plays these tenants' requests at the times at which they arrived. The subject is the first of them.
    pub fn replay(&self, recorded: &[(&Tenant, &[f64])], seed: u64, metric: Metric) -> Replayed {
        let mut log = Log { metric, ..Log::default() };
        let mut scheduler = self.scheduler();
        // A subject that was shrunk runs on another clock, and sees only the average of its neighbours.
        let count = if self.shrink > 1.0 { 1 } else { self.tenants.len() };
        for (index, (tenant, demand)) in self.tenants[..count].iter().enumerate() {
            if let Some((_, arrivals_ms)) = recorded.iter().find(|(own, _)| ptr::eq(*own, *tenant)) {
                let arrivals = Paced::recorded(&arrivals_ms.iter().map(|ms| ms / self.shrink).collect_vec());
                scheduler.workers[index] =
                    Worker::new(demand, Arrivals::Paced(arrivals), seed + ((index as u64) << 32));
            }
        }
        scheduler.refresh();
        let requests = recorded.first().map_or(0, |(_, arrivals_ms)| arrivals_ms.len() as u64);
        while scheduler.subject().queue.answered < requests && log.steps < 100 * STRETCH_STEPS {
            scheduler.step(&mut log);
        }
        Replayed {
            latencies_ms: log.latencies_ms.iter().map(|ms| ms * self.shrink).collect(),
            work_ms: scheduler.subject().worked_ms * self.shrink,
        }
    }

    fn scheduler(&self) -> Scheduler<'_> {
        let mut workers = Vec::with_capacity(self.tenants.len());
        for (seat, members) in self.seats.iter().enumerate() {
            let tenants = &self.tenants[members.clone()];
            let speed = if seat == 0 { self.shrink } else { 1.0 };
            let bursts_per_ms =
                |tenant: &Tenant| Some(tenant.rate.per_second()? * speed / tenant.burst.get() / 1e3);
            // Tenants of one seat share their arrivals as far as their rates allow, or it would be busy for their sum.
            let levels = tenants.iter().filter_map(|(tenant, _)| bursts_per_ms(tenant));
            let levels = [0.0].into_iter().chain(levels).sorted_by(f64::total_cmp).dedup().collect_vec();
            let seed = |part: usize| ((seat as u64) << 32) + part as u64;
            for (tenant, demand) in tenants {
                let arrivals = bursts_per_ms(tenant).map_or(Arrivals::BackToBack, |level| {
                    let layers = levels.windows(2).take_while(|pair| pair[1] <= level).enumerate();
                    let layers = layers.map(|(layer, pair)| (seed(layer + 1), pair[1] - pair[0]));
                    Arrivals::Paced(Paced::new(layers, tenant.burst.get()))
                });
                workers.push(Worker::new(demand, arrivals, seed(0)));
            }
        }
        let mut scheduler = Scheduler::new(self.gpu, workers, &self.seats);
        scheduler.unlucky = self.case == Case::Worst;
        let signals =
            |seat: &Range<usize>| self.tenants[seat.clone()].iter().any(|t| t.0.role == Role::Signals);
        scheduler.jobs = (!self.times_to_yield_ms.is_empty())
            .then(|| Jobs::new(&self.times_to_yield_ms, self.seats.iter().map(signals).collect(), self.case));
        scheduler
    }
}

/// Parts the neighbours that take turns with the subject from the times to yield of those that stop for it. Both are
/// sorted, so that the caller's order does not change the result.
///
/// A seat that may hold either kind counts as both. Where a job does not stop for the subject, it counts as unknown: it
/// may stop for others, but that is not relied on.
fn seats_and_jobs<'a>(gpu: &Gpu, subject: &Tenant, seats: &[Seat<'a>]) -> (Vec<Vec<&'a Tenant>>, Vec<f64>) {
    static UNKNOWN: LazyLock<Tenant> = LazyLock::new(Tenant::busy);
    let jobs_stop = subject.role == Role::Signals && gpu.spec.setup.sharing.is_time_slicing();
    let taking_turns = |tenant: &'a Tenant| match tenant.role {
        Role::Yields(_) => (!jobs_stop).then_some(&*UNKNOWN),
        Role::Plain | Role::Signals => Some(tenant),
    };
    let turns = seats.iter().map(|seat| seat.iter().filter_map(taking_turns).collect_vec());
    let order = |seat: &Vec<&Tenant>| seat.iter().map(|tenant| (tenant.load, tenant.digest)).collect_vec();
    let times = seats.iter().filter_map(|seat| seat.iter().filter_map(Tenant::time_to_yield).max());
    (
        turns.filter(|seat| !seat.is_empty()).sorted_by_key(order).collect(),
        times.filter(|_| jobs_stop).sorted().rev().map(milliseconds).collect(),
    )
}
