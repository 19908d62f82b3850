//! Where the waits go in a context's streams.
//!
//! A wait costs the GPU a few microseconds, so they are spaced by the time that the kernels take. That is learnt by
//! timing a new kernel's first launches with events, and a few of the later ones.

use alloc::{
    collections::{BTreeMap, VecDeque},
    vec::Vec,
};

use super::Gate;
use crate::{
    driver::{self, Error, Event, Function, Stream},
    os::{self, MICROSECOND},
    role::Work,
};

/// A stream waits for the gate once it has run for this long since its last wait.
pub const STRETCH: u64 = 150 * MICROSECOND;
/// What the smallest launch takes.
const LAUNCH: u64 = 3 * MICROSECOND;
/// A copy over PCIe. Those within the GPU are quicker.
const BYTES_PER_NANOSECOND: u64 = 25;
/// One launch in this many is timed. It is a prime, so that it does not keep step with a loop.
const TIME_EVERY: u32 = 127;
/// A kernel that takes this long is always timed, which costs it next to nothing.
const ALWAYS_TIMED: u64 = 1000 * MICROSECOND;
const MOST_TIMERS: usize = 512;
/// A program that keeps making streams or kernels has them learnt anew past this many.
const MOST_KNOWN: usize = 1 << 14;

/// Launches that take about the same time: one function with grids of one magnitude, or one graph.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kernel(usize, u32);

impl Kernel {
    pub fn new(function: Function, grid: [u32; 3]) -> Self {
        let blocks = grid.into_iter().fold(1_u64, |blocks, side| blocks.saturating_mul(side.into()));
        Self(function.0, blocks.checked_ilog2().unwrap_or(0))
    }
}

/// A kernel's latest times. Each may be too long, if the GPU ran another process meanwhile.
#[derive(Default)]
struct Times {
    latest: [Option<u64>; 3],
    requested: usize,
}

impl Times {
    fn known(&self) -> impl Iterator<Item = u64> {
        self.latest.into_iter().flatten()
    }

    /// The median, so that one time that was too long does not count.
    fn usual(&self) -> Option<u64> {
        match self.latest {
            [Some(a), Some(b), Some(c)] => Some(a.min(b).max(a.max(b).min(c))),
            _ => self.known().min(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Timer {
    pub start: Event,
    pub end: Event,
    kernel: Kernel,
}

/// What goes around one launch.
pub struct Step {
    pub waits: bool,
    pub timer: Option<Timer>,
    pub is_new: bool,
}

struct Stretch {
    length: u64,
    /// The closing of the gate during which its wait was put in.
    closing: Option<u64>,
}

#[derive(Default)]
pub struct Stretches {
    /// Each thread has a default stream of its own, under one handle.
    streams: BTreeMap<(Stream, usize), Stretch>,
    kernels: BTreeMap<Kernel, Times>,
    running: VecDeque<Timer>,
    spare: Vec<[Event; 2]>,
    launches: u32,
}

impl Stretches {
    pub fn usual_time(&self, kernel: Kernel) -> Option<u64> {
        self.kernels.get(&kernel)?.usual()
    }

    /// Makes the stream's next launch wait.
    pub fn restart(&mut self, stream: Stream) {
        self.streams.remove(&key(stream));
    }

    pub fn step(&mut self, work: Work, stream: Stream, gate: &Gate) -> Step {
        if self.streams.len().max(self.kernels.len()) > MOST_KNOWN {
            (self.streams, self.kernels) = Default::default();
        }
        let (length, timer, is_new) = match work {
            Work::Kernel(function, grid) => self.learn(Kernel::new(function, grid), gate),
            Work::Graph(executable) => self.learn(Kernel(executable.0, u32::MAX), gate),
            Work::Bytes(bytes) => (LAUNCH + bytes / BYTES_PER_NANOSECOND, None, false),
            Work::Other => (STRETCH, None, false),
        };
        let closing = gate.closed_since();
        let stretch = self.streams.entry(key(stream)).or_insert(Stretch { length: STRETCH, closing });
        // A stream that is fed slowly may have passed its last wait long before the gate closed.
        let waits = stretch.length >= STRETCH || (closing.is_some() && closing != stretch.closing);
        if waits {
            *stretch = Stretch { length: 0, closing };
        }
        stretch.length += length;
        Step { waits, timer, is_new }
    }

    /// Returns how long the kernel should take, a timer if it is to be timed, and whether it is new.
    fn learn(&mut self, kernel: Kernel, gate: &Gate) -> (u64, Option<Timer>, bool) {
        self.launches = self.launches.wrapping_add(1);
        let is_new = !self.kernels.contains_key(&kernel);
        let times = self.kernels.entry(kernel).or_default();
        let length = times.usual().unwrap_or(STRETCH);
        let is_due = times.requested < times.latest.len() || length >= ALWAYS_TIMED;
        let is_due = is_due || self.launches.is_multiple_of(TIME_EVERY);
        if !is_due && times.usual().is_some() {
            return (length, None, is_new);
        }
        let timer = driver::despite_capture(|| {
            self.read_timers(gate);
            is_due.then(|| self.new_timer(kernel))?
        });
        self.kernels.entry(kernel).or_default().requested += usize::from(timer.is_some());
        (length, timer, is_new)
    }

    fn new_timer(&mut self, kernel: Kernel) -> Option<Timer> {
        let create = || driver::get(|event| driver::cuEventCreate(event, 0)).ok();
        let may_create = self.running.len() < MOST_TIMERS;
        let [start, end] =
            self.spare.pop().or_else(|| may_create.then(|| Some([create()?, create()?]))?)?;
        Some(Timer { start, end, kernel })
    }

    pub fn hand_back(&mut self, timer: Timer, is_running: bool) {
        if is_running { self.running.push_back(timer) } else { self.spare.push([timer.start, timer.end]) }
    }

    /// Takes in the times of the launches that have ended.
    pub fn read_timers(&mut self, gate: &Gate) {
        while let Some(&timer) = self.running.front() {
            match driver::get(|time| driver::cuEventElapsedTime(time, timer.start, timer.end)) {
                Err(Error::NOT_READY) => break,
                Err(_) => {}
                Ok(milliseconds) => {
                    let times = self.kernels.entry(timer.kernel).or_default();
                    times.latest.rotate_right(1);
                    times.latest[0] = Some(((milliseconds * 1e6) as u64).max(LAUNCH));
                    // A first time may include loading the kernel.
                    if let (2.., Some(least)) = (times.known().count(), times.known().min()) {
                        gate.longest_kernel.add(least);
                    }
                }
            }
            self.running.pop_front();
            self.hand_back(timer, false);
        }
    }
}

fn key(stream: Stream) -> (Stream, usize) {
    (stream, if stream == Stream::PER_THREAD { os::thread_id() } else { 0 })
}
