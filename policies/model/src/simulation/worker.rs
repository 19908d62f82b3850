//! One tenant, as the GPU sees it: a context that has work queued, or will have at a known time.
//!
//! A worker is always inside a pass, which may lie in the future. Its times are on a clock of its own, so that
//! its whole schedule can be moved at once.

use rand::{RngExt, SeedableRng};

use super::{
    arrivals::{Arrivals, Random},
    demand::Demand,
    float::{greater, lesser},
    queue::{Log, Queue},
};

/// The time from one kernel launch to the next, in code that is bound by launching.
const LAUNCH_INTERVAL_MS: f64 = 0.02;
/// Launches are not really even: by the time that the host has this little left to do, it has queued its kernels.
const LAUNCH_SLACK_MS: f64 = 0.15;
/// The most of its host time that the upper bound shifts a tenant by.
const LOST_PHASE: f64 = 0.5;

#[derive(Debug, Clone)]
pub(super) struct Worker<'a> {
    pub demand: &'a Demand,
    pub queue: Queue,
    /// The GPU work of all passes so far.
    pub worked_ms: f64,
    random: Random,
    /// How far its clock is ahead of the GPU's.
    ahead_ms: f64,
    pass: Pass,
    segment: Segment,
}

#[derive(Debug, Clone, Copy, Default)]
struct Pass {
    start_ms: f64,
    /// Whether it had to wait for its request to arrive.
    after_pause: bool,
    segments_left: u32,
    /// The GPU work of each segment that is left.
    work_ms: f64,
    gap_ms: f64,
    launching_ms: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Segment {
    /// When the context next has work queued.
    ready_ms: f64,
    work_left_ms: f64,
    /// Work is launched at an even pace until this moment.
    launched_ms: f64,
    /// All of its work, and the time over which that is launched.
    work_ms: f64,
    launch_ms: f64,
    /// Its host time, while that is still to come and follows the context's own turn.
    host_ms: f64,
    /// How long the context had nothing queued before it, until its first turn.
    quiet_ms: f64,
}

impl<'a> Worker<'a> {
    pub fn new(demand: &'a Demand, arrivals: Arrivals, seed: u64) -> Self {
        let (queue, random) = (Queue::new(arrivals), Random::seed_from_u64(seed));
        let mut worker = Self {
            demand,
            queue,
            worked_ms: 0.0,
            random,
            ahead_ms: 0.0,
            pass: Pass::default(),
            segment: Segment::default(),
        };
        worker.start_pass(0.0);
        worker
    }

    #[inline]
    pub fn ready_ms(&self) -> f64 {
        self.segment.ready_ms - self.ahead_ms
    }

    /// When its next request arrives, if it has none by `now_ms`.
    #[inline]
    pub fn idle_until(&self, now_ms: f64) -> Option<f64> {
        Some(self.pass.start_ms - self.ahead_ms)
            .filter(|&start_ms| self.pass.after_pause && start_ms > now_ms)
    }

    /// How long its oldest request has waited to be started.
    #[inline]
    pub fn backlog_ms(&self) -> f64 {
        match &self.queue.arrivals {
            Arrivals::Paced(paced) => greater(self.pass.start_ms - paced.peek(), 0.0),
            Arrivals::BackToBack | Arrivals::Flood => 0.0,
        }
    }

    /// How long it had nothing queued before the turn that is about to begin.
    pub fn take_quiet_ms(&mut self) -> f64 {
        std::mem::take(&mut self.segment.quiet_ms)
    }

    /// Makes everything that it will do happen this much sooner.
    pub fn hasten(&mut self, by_ms: f64) {
        self.ahead_ms += by_ms;
    }

    /// Shifts its phase against the other tenants by a random part of the host time that is just ahead.
    /// The caller still waits for all of that time, but less of it is hidden in the wait for a turn.
    pub fn lose_phase(&mut self, round_ms: f64) {
        let host_ms = std::mem::take(&mut self.segment.host_ms);
        self.ahead_ms += LOST_PHASE * self.random.random::<f64>() * lesser(host_ms, round_ms);
    }

    /// Takes a turn, and returns its end. `rival_ms` says when another context wants the GPU; it is slow, and
    /// most turns are too short for it to matter.
    #[inline]
    pub fn run(
        &mut self,
        now_ms: f64,
        quantum_ms: f64,
        rival_ms: impl Fn() -> f64,
        watched: bool,
        log: &mut Log,
    ) -> f64 {
        log.steps += 1;
        let (own_ms, segment) = (now_ms + self.ahead_ms, &mut self.segment);
        let launching_ms = segment.launched_ms - own_ms;
        let turn_ms = if launching_ms > segment.work_left_ms { launching_ms } else { segment.work_left_ms };
        if (turn_ms > quantum_ms || launching_ms > segment.work_left_ms + LAUNCH_SLACK_MS)
            && let Some(cut_ms) = segment.cut_short(own_ms, quantum_ms, rival_ms() - now_ms)
        {
            return now_ms + cut_ms;
        }
        if self.pass.segments_left > 0 {
            self.start_segment(own_ms + turn_ms, self.pass.work_ms, 0.0);
        } else {
            self.queue.end_job(own_ms + turn_ms, self.demand, watched, log);
            self.start_pass(own_ms + turn_ms);
        }
        now_ms + turn_ms
    }

    /// Serves requests with the GPU to itself, where no turn needs playing out, and returns the time at the end.
    /// It is for a plain, paced worker, which can take no turns afterwards.
    pub fn serve_alone(&mut self, requests: u64, log: &mut Log) -> f64 {
        let (demand, mut free_ms) = (self.demand, self.pass.start_ms);
        for _ in 0..requests {
            let start_ms = self.queue.next_job(free_ms, demand, &mut self.random).start_ms;
            let shape = demand.request.shapes.draw(&mut self.random);
            free_ms = start_ms + demand.wake_up.after(start_ms - free_ms) + (shape.work_ms + shape.host_ms);
            self.queue.end_job(free_ms, demand, true, log);
        }
        self.pass.start_ms = free_ms;
        free_ms
    }

    #[inline]
    fn start_pass(&mut self, now_ms: f64) {
        let demand = self.demand;
        let job = self.queue.next_job(now_ms, demand, &mut self.random);
        let passes =
            demand.stream.as_ref().filter(|_| !job.first).map_or(&demand.request, |(_, token)| token);
        let pause_ms =
            if matches!(self.queue.arrivals, Arrivals::Paced(_)) { job.start_ms - now_ms } else { 0.0 };

        let shape = passes.draw(job.requests, &demand.batching, &mut self.random);
        let (work_ms, mut host_ms) = (shape.work_ms, shape.host_ms);
        self.worked_ms += work_ms;
        let (mut segments, mut longest_ms) = (1, work_ms);
        if shape.segments > 1.0 {
            segments = (shape.segments + self.random.random::<f64>()) as u32;
            longest_ms *= greater(passes.longest_share, 1.0 / f64::from(segments));
            host_ms /= f64::from(segments);
            self.pass.work_ms = (work_ms - longest_ms) / f64::from(segments.max(2) - 1);
        }
        self.pass = Pass {
            start_ms: job.start_ms,
            after_pause: pause_ms > 0.0,
            segments_left: segments,
            work_ms: self.pass.work_ms,
            gap_ms: host_ms * (1.0 - passes.launch_share),
            launching_ms: host_ms * passes.launch_share,
        };
        // Segments without work, such as small copies to the GPU, have nothing to launch.
        let one_launch = passes.longest_share == 1.0;
        self.pass.launching_ms *= if one_launch { f64::from(segments) } else { 1.0 };
        self.start_segment(job.start_ms, longest_ms, demand.wake_up.after(pause_ms));
        self.pass.launching_ms *= f64::from(u8::from(!one_launch));
        self.segment.quiet_ms += job.start_ms - now_ms;
        // A Poisson arrival has a random phase already.
        self.segment.host_ms *= f64::from(u8::from(!self.pass.after_pause));
    }

    #[inline]
    fn start_segment(&mut self, now_ms: f64, work_ms: f64, wake_up_ms: f64) {
        let late_ms = wake_up_ms * self.demand.wake_up.launch_share;
        let (gap_ms, launching_ms) =
            (self.pass.gap_ms + wake_up_ms - late_ms, self.pass.launching_ms + late_ms);
        self.pass.segments_left -= 1;
        self.segment = Segment {
            ready_ms: now_ms + gap_ms,
            work_left_ms: work_ms,
            launched_ms: now_ms + gap_ms + launching_ms + work_ms,
            work_ms,
            launch_ms: launching_ms + work_ms + 1e-9,
            host_ms: gap_ms + launching_ms,
            quiet_ms: gap_ms,
        };
    }
}

impl Segment {
    /// The length of a turn that ends before the segment does, when a rival wants the GPU in `rival_ms`.
    fn cut_short(&mut self, now_ms: f64, quantum_ms: f64, rival_ms: f64) -> Option<f64> {
        let allowed_ms =
            if rival_ms <= quantum_ms { quantum_ms } else { (rival_ms / quantum_ms).ceil() * quantum_ms };
        let launching_ms = self.launched_ms - now_ms;
        self.host_ms = 0.0;
        if launching_ms > self.work_left_ms + LAUNCH_SLACK_MS {
            // The GPU will catch up with the host, and then keeps the context only until another wants it.
            let pace = self.work_ms / self.launch_ms;
            let catch_up_ms = (self.work_left_ms - pace * launching_ms).max(0.0) / (1.0 - pace);
            let turn_ms = catch_up_ms.max(rival_ms);
            if catch_up_ms < allowed_ms {
                let left_ms = Some(launching_ms - turn_ms).filter(|&left_ms| left_ms > 0.0)?;
                self.work_left_ms = pace * left_ms;
                self.ready_ms = now_ms + turn_ms + LAUNCH_INTERVAL_MS.min(left_ms);
                return Some(turn_ms);
            }
        }
        (self.work_left_ms > allowed_ms).then(|| {
            self.work_left_ms -= allowed_ms;
            self.ready_ms = now_ms;
            allowed_ms
        })
    }
}
