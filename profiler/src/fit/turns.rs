//! A workload's turns on the GPU, as a probe saw them.
//!
//! Each pause of the probe, less the other probes' turns and the switches, is one turn of the workload. A turn
//! shorter than a quantum is one that it gave up, because it had nothing more queued.

use itertools::Itertools;
use tailgate_api::profile::GpuProfileSpec;

use crate::{
    capture::{Request, Run, Tenant},
    stats::{best, mean},
};

/// How far apart the probe's clock and the host's may have started.
const MAX_OFFSET_MS: f64 = 60.0;
const OFFSET_STEP_MS: f64 = 0.25;
/// A kernel takes up to this share of a quantum to stop. That time is no work.
const STOPPING: f64 = 0.05;
const EMPTY_MS: f64 = 0.05;

#[derive(Debug, Clone, Copy)]
pub struct Turn {
    pub end_ms: f64,
    pub work_ms: f64,
    /// Whether it ended before its quantum did.
    pub given_up: bool,
    /// How long the workload had nothing queued before this turn.
    pub idle_ms: f64,
}

#[derive(Debug)]
pub struct TurnsRun<'a> {
    pub workload: &'a Tenant,
    pub probes: usize,
    pub turns: Vec<Turn>,
}

/// One pass of a workload beside the probes.
#[derive(Debug)]
pub struct ObservedPass<'a> {
    /// From the end of the pass before.
    pub length_ms: f64,
    pub turns: &'a [Turn],
}

impl<'a> TurnsRun<'a> {
    pub fn read(run: &'a Run, gpu: &GpuProfileSpec) -> Option<Self> {
        let (probes, workloads): (Vec<_>, Vec<_>) = run.tenants.iter().partition(|tenant| tenant.is_probe());
        let (quantum_ms, switch_ms) = (gpu.quantum_ms, gpu.switch_ms);
        let others_ms = (probes.len().checked_sub(1)? as f64) * (quantum_ms + switch_ms);
        let (mut turns, mut idle_ms) = (Vec::new(), 0.0);
        for (before, pause) in probes[0].pauses.iter().tuple_windows() {
            idle_ms += (pause.paused_ms - before.resumed_ms - quantum_ms).max(0.0);
            let turn_ms = pause.length_ms() - others_ms - 2.0 * switch_ms;
            if turn_ms < -switch_ms / 2.0 {
                idle_ms += pause.length_ms() + quantum_ms;
                continue;
            }
            let given_up = turn_ms < 0.99 * quantum_ms;
            let work_ms =
                if given_up { turn_ms.max(0.0) } else { quantum_ms.max(turn_ms - STOPPING * quantum_ms) };
            turns.push(Turn {
                end_ms: pause.resumed_ms,
                work_ms,
                given_up,
                idle_ms: std::mem::take(&mut idle_ms),
            });
        }
        Some(Self { workload: workloads.first()?, probes: probes.len(), turns })
    }

    /// The passes for requests, and those for later tokens.
    ///
    /// A pass ends just after a turn that was given up. The offset between the two clocks is the one that brings
    /// the most of those together.
    pub fn passes(&self) -> (Vec<ObservedPass<'_>>, Vec<ObservedPass<'_>>) {
        let ends = self.workload.requests.iter().flat_map(pass_ends).collect_vec();
        let mut anchors = self.turns.iter().positions(|turn| turn.given_up).collect_vec();
        if anchors.len() * 10 < ends.len() * 9 {
            anchors = (0..self.turns.len()).collect();
        }
        let times_ms = anchors.iter().map(|&turn| self.turns[turn].end_ms).collect_vec();
        let (Some(&first_ms), Some(&last_ms)) = (times_ms.first(), times_ms.last()) else {
            return Default::default();
        };
        let inside = |&&(ms, _): &&(f64, bool)| ms > first_ms + MAX_OFFSET_MS && ms < last_ms - MAX_OFFSET_MS;
        let sample = ends.iter().filter(inside).step_by(ends.len() / 100 + 1).collect_vec();
        let steps = (MAX_OFFSET_MS / OFFSET_STEP_MS) as i32;
        let misfit = |offset_ms: &f64| {
            let distances = sample
                .iter()
                .map(|(ms, _)| (times_ms[nearest(&times_ms, ms + offset_ms)] - ms - offset_ms).abs());
            // Regular requests fit equally well a whole request later.
            mean(distances) + offset_ms.abs() * 0.002
        };
        let offsets = (-steps..=steps).map(|step| f64::from(step) * OFFSET_STEP_MS);
        let offset_ms = best(offsets, misfit).map_or(0.0, |(offset_ms, _)| offset_ms);

        let (mut requests, mut tokens) = (Vec::new(), Vec::new());
        let covered =
            ends.iter().filter(|(ms, _)| (first_ms - 1.0..last_ms + 1.0).contains(&(ms + offset_ms)));
        let after = |ms: f64| anchors[nearest(&times_ms, ms + offset_ms)] + 1;
        for (&(from_ms, _), &(to_ms, first)) in covered.tuple_windows().filter(|(from, to)| from.0 <= to.0) {
            let seen =
                ObservedPass { length_ms: to_ms - from_ms, turns: &self.turns[after(from_ms)..after(to_ms)] };
            if first { requests.push(seen) } else { tokens.push(seen) }
        }
        (requests, tokens)
    }
}

impl ObservedPass<'_> {
    pub fn work_ms(&self) -> f64 {
        self.turns.iter().map(|turn| turn.work_ms).sum()
    }

    pub fn given_up(&self) -> f64 {
        self.turns.iter().filter(|turn| turn.given_up).count() as f64
    }

    /// The turns in which it only copied or synced.
    pub fn empty_turns(&self) -> f64 {
        self.turns.iter().filter(|turn| turn.work_ms < EMPTY_MS).count() as f64
    }

    pub fn longest_segment_ms(&self) -> f64 {
        segments(self.turns).map(|(work_ms, _)| work_ms).fold(0.0, f64::max)
    }
}

/// The work from each turn given up to the next, and the idle time before it.
pub fn segments(turns: &[Turn]) -> impl Iterator<Item = (f64, f64)> {
    let sums =
        |turns: &[Turn]| turns.iter().fold((0.0, 0.0), |sums, t| (sums.0 + t.work_ms, sums.1 + t.idle_ms));
    turns.split_inclusive(|turn| turn.given_up).map(sums)
}

/// When each of a request's passes ended, and whether it was the first.
fn pass_ends(request: &Request) -> Vec<(f64, bool)> {
    match request.tokens_ms.as_slice() {
        [] => vec![(request.end_ms, true)],
        tokens => tokens.iter().enumerate().map(|(index, &ms)| (ms, index == 0)).collect(),
    }
}

fn nearest(times_ms: &[f64], ms: f64) -> usize {
    let after = times_ms.partition_point(|&time_ms| time_ms < ms).min(times_ms.len() - 1);
    if after > 0 && ms - times_ms[after - 1] < times_ms[after] - ms { after - 1 } else { after }
}
