//! The GPU's round-robin.
//!
//! A context keeps the GPU until it has nothing queued, or until its quantum ends while another waits. Quanta
//! follow each other whether or not anyone waits, so a newcomer waits for the rest of one, and not a whole one.

use std::{hint::select_unpredictable, ops::Range};

use super::{
    float::{greater, lesser},
    jobs::{Jobs, Turn},
    queue::Log,
    worker::Worker,
};
use crate::Gpu;

/// The seats that [`Scheduler::next_seat`] looks at together.
const LANES: usize = 4;

/// The subject has the first seat, and is the first worker.
///
/// A seat is one context. When it stands for a choice among tenants, all of them work in each of its turns, which
/// lasts as long as the longest of theirs. So it costs the others at least what any one of them would.
#[derive(Debug, Clone)]
pub(super) struct Scheduler<'a> {
    gpu: &'a Gpu,
    pub workers: Vec<Worker<'a>>,
    seats: &'a [Range<usize>],
    /// When each seat next has work. Seats that never do fill up the last lanes.
    ready_ms: Vec<f64>,
    /// The places in a round, over and over. Each holder's order is a window into it.
    places: Vec<u64>,
    holder: usize,
    pub now_ms: f64,
    /// Keeps the subject from settling into a lucky phase with its neighbours.
    pub unlucky: bool,
    pub jobs: Option<Jobs<'a>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(gpu: &'a Gpu, workers: Vec<Worker<'a>>, seats: &'a [Range<usize>]) -> Self {
        let ready_ms = vec![f64::INFINITY; seats.len().next_multiple_of(LANES)];
        let places = (0..seats.len() as u64).cycle().take(seats.len() + ready_ms.len()).collect();
        let mut scheduler = Self {
            gpu,
            workers,
            seats,
            ready_ms,
            places,
            holder: 0,
            now_ms: 0.0,
            unlucky: false,
            jobs: None,
        };
        scheduler.refresh();
        scheduler
    }

    #[inline]
    pub fn subject(&self) -> &Worker<'a> {
        &self.workers[0]
    }

    /// To be called after workers were changed from outside.
    pub fn refresh(&mut self) {
        for (ready_ms, seat) in self.ready_ms.iter_mut().zip(self.seats) {
            *ready_ms = earliest(self.workers[seat.clone()].iter().map(Worker::ready_ms));
        }
    }

    /// Becomes `other`, but for the subject, whose next request is ready for the GPU at `ready_ms`.
    pub fn rejoin(&mut self, other: &Self, ready_ms: f64) {
        self.workers[1..].clone_from_slice(&other.workers[1..]);
        self.ready_ms.copy_from_slice(&other.ready_ms);
        (self.holder, self.now_ms) = (other.holder, other.now_ms);
        self.jobs.clone_from(&other.jobs);
        let subject = &mut self.workers[0];
        subject.hasten(subject.ready_ms() - ready_ms);
        self.ready_ms[0] = subject.ready_ms();
    }

    /// Runs the neighbours alone, up to the first moment at which a subject ready at `ready_ms` could get a turn.
    pub fn run_without_subject(&mut self, ready_ms: f64, max_steps: u64, log: &mut Log) {
        self.ready_ms[0] = ready_ms;
        while log.steps < max_steps
            && self.now_ms.max(earliest(self.ready_ms[1..].iter().copied())) < ready_ms
        {
            self.step(log);
        }
    }

    /// Gives the next context its turn.
    pub fn step(&mut self, log: &mut Log) {
        let (seat, ready_ms) = (self.next_seat(), self.ready_ms.as_mut_slice());
        let asked_ms = greater(ready_ms[seat], self.now_ms);
        let mut start_ms = asked_ms + select_unpredictable(seat == self.holder, 0.0, self.gpu.spec.switch_ms);
        let mut job_ms = f64::INFINITY;
        if let Some(jobs) = &mut self.jobs {
            let workers = self.workers[self.seats[seat].clone()].iter_mut();
            let quiet_ms =
                workers.filter(|w| w.ready_ms() <= start_ms).map(Worker::take_quiet_ms).fold(0.0, greater);
            let turn = Turn {
                seat,
                asked_ms,
                idle_ms: asked_ms - self.now_ms,
                quiet_ms,
                is_new_round: seat <= self.holder,
            };
            start_ms = greater(start_ms, asked_ms + jobs.delay_ms(self.gpu, turn));
            job_ms = if jobs.have_stopped() { f64::INFINITY } else { start_ms };
            log.steps += jobs.steps();
        }
        let rival_ms =
            || lesser(job_ms, earliest(ready_ms[..seat].iter().chain(&ready_ms[seat + 1..]).copied()));

        let (mut end_ms, mut next_ms) = (start_ms, f64::INFINITY);
        for worker in &mut self.workers[self.seats[seat].clone()] {
            if worker.ready_ms() <= start_ms {
                end_ms =
                    greater(end_ms, worker.run(start_ms, self.gpu.spec.quantum_ms, rival_ms, seat == 0, log));
                if seat == 0 && self.unlucky && rival_ms() <= end_ms {
                    worker.lose_phase(self.gpu.round_ms(self.seats.len() - 1));
                }
            }
            next_ms = lesser(next_ms, worker.ready_ms());
        }
        if let Some(jobs) = &mut self.jobs {
            jobs.turn_ended(seat, end_ms);
        }
        ready_ms[seat] = next_ms;
        (self.holder, self.now_ms) = (seat, end_ms);
        log.steps += (self.seats.len() / 16 + self.seats[seat].len() / 8) as u64;
    }

    /// The next in the round among those that are ready, or else the first to become so.
    ///
    /// With the place in the round in a time's last bits, which hold less than a nanosecond, this is one minimum.
    /// The CPU takes it over several seats at once, and has no branch to guess wrong.
    #[inline]
    fn next_seat(&self) -> usize {
        let count = self.seats.len();
        let mask = count.next_power_of_two() as u64 - 1;
        let places = self.places[count - 1 - self.holder..].as_chunks::<LANES>().0;
        let mut first = [f64::MAX; LANES];
        for (ready_ms, places) in self.ready_ms.as_chunks::<LANES>().0.iter().zip(places) {
            for lane in 0..LANES {
                let ms = lesser(greater(ready_ms[lane], self.now_ms), f64::MAX);
                first[lane] = lesser(first[lane], f64::from_bits(ms.to_bits() & !mask | places[lane]));
            }
        }
        let first = lesser(lesser(first[0], first[2]), lesser(first[1], first[3]));
        let seat = self.holder + 1 + (first.to_bits() & mask) as usize;
        seat.min(seat.wrapping_sub(count))
    }
}

fn earliest(times_ms: impl Iterator<Item = f64>) -> f64 {
    times_ms.fold(f64::INFINITY, lesser)
}
