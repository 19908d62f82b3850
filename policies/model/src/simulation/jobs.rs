//! Jobs that yield.
//!
//! They run only while no server holds a lease, so their work is not played out. What a server sees of them is the end
//! of it: when it returns after its lease has ended, each job finishes the stretch of work that it is in. A stretch
//! that outlasts a quantum takes turns with the server.

use std::mem;

use rand::{RngExt, SeedableRng};

use super::{Case, arrivals::Random};
use crate::{
    Gpu,
    yielding::{LINGER_MS, LINGER_SPREAD_MS, SHORTEST_STRETCH_MS, WAKE_UP_MS},
};

#[derive(Debug, Clone)]
pub(super) struct Jobs<'a> {
    times_to_yield_ms: &'a [f64],
    /// The work that each job has before it stops.
    left_ms: Vec<f64>,
    /// By seat, whether the jobs yield to it.
    signals: Vec<bool>,
    /// When a seat that signals last had work.
    last_work_ms: f64,
    case: Case,
    random: Random,
}

/// A turn that is about to begin.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub seat: usize,
    pub asked_ms: f64,
    /// How long no seat has used the GPU.
    pub idle_ms: f64,
    /// How long this seat had nothing queued.
    pub quiet_ms: f64,
    pub is_new_round: bool,
}

impl<'a> Jobs<'a> {
    pub fn new(times_to_yield_ms: &'a [f64], signals: Vec<bool>, case: Case) -> Self {
        let (left_ms, random) = (vec![0.0; times_to_yield_ms.len()], Random::seed_from_u64(u64::MAX));
        Self { times_to_yield_ms, left_ms, signals, last_work_ms: f64::NEG_INFINITY, case, random }
    }

    /// Gives a copy draws of its own.
    pub fn reseed(&mut self, random: &mut Random) {
        self.random = Random::from_rng(random);
    }

    pub fn have_stopped(&self) -> bool {
        self.left_ms.iter().all(|&left_ms| left_ms == 0.0)
    }

    /// What a turn costs the simulation, besides the seat's own work.
    pub fn steps(&self) -> u64 {
        self.left_ms.len() as u64 / 8
    }

    /// Gives the jobs their turns before this one, and returns how long those and their switches take.
    pub fn delay_ms(&mut self, gpu: &Gpu, turn: Turn) -> f64 {
        let (quantum_ms, switch_ms) = (gpu.spec.quantum_ms, gpu.spec.switch_ms);
        // How long a job has had the idle GPU. It is negative while the switch to it is still under way.
        let mut running_ms = turn.idle_ms - switch_ms;
        self.left_ms.iter_mut().for_each(|left_ms| *left_ms = (*left_ms - running_ms.max(0.0)).max(0.0));
        let mut ahead = self.left_ms.len();
        if let Some(open_ms) = self.gate_open_ms(turn) {
            self.resume(open_ms);
            if self.case == Case::Likely {
                // The server's place in the round is somewhere after the job that is running.
                ahead = self.random.random_range(1..=ahead);
            }
            running_ms = running_ms.min(open_ms);
        } else if !turn.is_new_round {
            return 0.0;
        }
        if self.case == Case::Worst {
            // A regular host gap may end just before a quantum does, but no bound should rest on that.
            running_ms = running_ms.min(0.0);
        }
        let mut delay_ms = 0.0;
        for left_ms in self.left_ms[..ahead].iter_mut().filter(|left_ms| **left_ms > 0.0) {
            let turn_ms = left_ms.min(quantum_ms - running_ms.max(0.0) % quantum_ms);
            *left_ms -= turn_ms;
            delay_ms += (-running_ms).max(0.0) + turn_ms + switch_ms;
            running_ms = 0.0;
        }
        delay_ms
    }

    /// How long ago the last lease ended, if this turn starts a new one.
    fn gate_open_ms(&mut self, turn: Turn) -> Option<f64> {
        let quiet_ms = match self.case {
            Case::Likely => turn.quiet_ms.min(turn.asked_ms - self.last_work_ms),
            // Another server's lease may keep the jobs stopped, but a bound that counted on it would rise when that
            // server leaves.
            Case::Worst => turn.quiet_ms,
        };
        let open_ms = quiet_ms - LINGER_MS + LINGER_SPREAD_MS * self.random.random_range(-1.0..1.0);
        (self.signals[turn.seat] && open_ms > 0.0).then_some(open_ms)
    }

    /// Puts each job that had stopped somewhere in a stretch.
    fn resume(&mut self, open_ms: f64) {
        // Only the job that is running goes on until the gate has closed.
        let mut waking_ms = WAKE_UP_MS;
        for (left_ms, &longest_ms) in self.left_ms.iter_mut().zip(self.times_to_yield_ms) {
            // The time to yield is that of the longest stretch, and nothing tells how long the others are.
            let stretch_ms = match self.case {
                Case::Likely => self.random.random_range(SHORTEST_STRETCH_MS.min(longest_ms)..=longest_ms),
                Case::Worst => longest_ms,
            };
            // A job that has only just resumed is still at the start of a stretch.
            let rest_ms = (stretch_ms * self.random.random::<f64>()).max(stretch_ms - open_ms);
            if *left_ms == 0.0 {
                *left_ms = mem::take(&mut waking_ms) + rest_ms;
            }
        }
    }

    pub fn turn_ended(&mut self, seat: usize, end_ms: f64) {
        if self.signals[seat] {
            self.last_work_ms = end_ms;
        }
    }
}
