//! A run's clock, and when its requests arrive.
//!
//! Arrivals are drawn ahead and latency counts from the drawn time, so a slow answer can neither delay the
//! next arrival nor hide the wait that it causes.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_api::units::{Burst, milliseconds};

use super::RunOrder;

/// A sleep can overrun by this much, which would count as latency. The end of a wait is spun instead.
const SPIN_MS: f64 = 0.4;
const LONGEST_NAP_MS: f64 = 20.0;

/// Milliseconds from the run's start. They are negative during the warm-up.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    set_at: Instant,
    set_to_ms: f64,
}

impl Clock {
    pub fn now_ms(self) -> f64 {
        self.set_to_ms + milliseconds(self.set_at.elapsed())
    }
}

pub struct Pace<'a> {
    pub clock: Clock,
    pub end_ms: f64,
    /// Between bursts.
    mean_gap_ms: Option<f64>,
    /// The chance that a burst goes on after a request, as in the model.
    more: f64,
    last_arrival_ms: f64,
    random: Xoshiro256PlusPlus,
    stop: &'a AtomicBool,
}

impl<'a> Pace<'a> {
    pub fn new(order: &RunOrder, stop: &'a AtomicBool) -> Self {
        let set_to_ms = Timestamp::now().duration_since(order.start).as_millis_f64();
        let burst = order.burst.unwrap_or(Burst::POISSON).get();
        Self {
            clock: Clock { set_at: Instant::now(), set_to_ms },
            end_ms: milliseconds(order.length),
            mean_gap_ms: order.rate.per_second().map(|rate| 1e3 * burst / rate),
            more: 1.0 - 1.0 / burst,
            last_arrival_ms: -milliseconds(order.warm_up),
            random: Xoshiro256PlusPlus::seed_from_u64(order.seed),
            stop,
        }
    }

    pub fn is_back_to_back(&self) -> bool {
        self.mean_gap_ms.is_none()
    }

    /// Waits for the next arrival, and returns its time, which is past if the caller has fallen behind.
    /// Back to back, a request arrives when it is asked for. `None` when the run is over.
    pub fn next_arrival(&mut self) -> Option<f64> {
        self.last_arrival_ms = match self.mean_gap_ms {
            Some(_) if self.random.random_bool(self.more) => self.last_arrival_ms,
            Some(mean) => self.last_arrival_ms + mean * self.random.sample::<f64, _>(Exp1),
            None => self.last_arrival_ms.max(self.clock.now_ms()),
        };
        self.wait_until(self.last_arrival_ms).then_some(self.last_arrival_ms)
    }

    /// Returns false if the run ended first.
    pub fn wait_until(&self, at_ms: f64) -> bool {
        loop {
            let now_ms = self.clock.now_ms();
            if now_ms >= self.end_ms || self.stop.load(Ordering::Relaxed) {
                return false;
            }
            match at_ms.min(self.end_ms) - now_ms {
                ..=0.0 => return true,
                ..=SPIN_MS => std::hint::spin_loop(),
                left => thread::sleep(Duration::from_secs_f64((left - SPIN_MS).min(LONGEST_NAP_MS) / 1e3)),
            }
        }
    }

    /// How much of the run has passed.
    pub fn ran_ms(&self) -> f64 {
        self.clock.now_ms().min(self.end_ms)
    }
}
