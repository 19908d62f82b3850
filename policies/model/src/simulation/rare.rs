//! Neighbours that are too rare to be met by chance.
//!
//! A simulation may cover seconds, and a neighbour send one heavy request a minute. So while every rare neighbour
//! is idle, their clocks run faster, and each latency of the subject counts for all the time that was skipped.

use super::{arrivals::Arrivals, queue::Log, scheduler::Scheduler};

/// A neighbour is rare below this many arrivals in a stretch, and the rare ones together are brought up to it.
const ARRIVALS_PER_STRETCH: f64 = 16.0;

#[derive(Debug)]
pub(super) struct Rare {
    workers: Vec<usize>,
    speed: f64,
    /// Since when all have been idle, and when the first of them wakes.
    quiet_ms: Option<(f64, f64)>,
}

impl Rare {
    /// Finds the rare neighbours, given the time that a stretch covers.
    pub fn among(scheduler: &mut Scheduler<'_>, stretch_ms: f64) -> Self {
        let (mut workers, mut arrivals) = (Vec::new(), 0.0);
        for (index, worker) in scheduler.workers.iter_mut().enumerate().skip(1) {
            let Arrivals::Paced(paced) = &worker.queue.arrivals else { continue };
            let expected = paced.bursts_per_ms() * stretch_ms;
            if worker.demand.service_ms * paced.burst() > stretch_ms / 2.0 {
                // One burst of this neighbour outlasts thousands of the subject's requests, so to them it is always
                // there.
                worker.hasten(worker.idle_until(scheduler.now_ms).map_or(0.0, |ms| ms - scheduler.now_ms));
                worker.queue.arrivals = Arrivals::Flood;
            } else if expected < ARRIVALS_PER_STRETCH / 2.0 {
                workers.push(index);
                arrivals += expected;
            }
        }
        scheduler.refresh();
        Self { workers, speed: ARRIVALS_PER_STRETCH / arrivals, quiet_ms: None }
    }

    /// Skips quiet time, and returns the weight of what the subject saw since the last call.
    /// `settled` says that the subject has no backlog that a rare neighbour might have left.
    #[inline]
    pub fn skip(&mut self, scheduler: &mut Scheduler<'_>, now_ms: f64, settled: bool, log: &mut Log) -> f64 {
        if self.workers.is_empty() || self.speed <= 1.0 {
            return 1.0;
        }
        log.steps += 1 + self.workers.len() as u64 / 8;
        if let Some((since_ms, wake_ms)) = self.quiet_ms.filter(|&(_, wake_ms)| wake_ms > now_ms) {
            let skipped_ms = ((self.speed - 1.0) * (now_ms - since_ms)).min(wake_ms - now_ms);
            for &index in &self.workers {
                scheduler.workers[index].hasten(skipped_ms);
            }
            scheduler.refresh();
            self.quiet_ms = Some((now_ms, wake_ms - skipped_ms));
            return self.speed;
        }
        let mut wakes = self.workers.iter().map(|&index| scheduler.workers[index].idle_until(now_ms));
        let wake_ms = wakes.try_fold(f64::INFINITY, |first, wake_ms| Some(first.min(wake_ms?)));
        self.quiet_ms = wake_ms.filter(|_| settled).map(|wake_ms| (now_ms, wake_ms));
        1.0
    }
}
