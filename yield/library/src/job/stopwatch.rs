//! Measures a job's time to yield: the longest that it runs without coming to a wait.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::gate::Mark;
use crate::os::{MICROSECOND, MILLISECOND, Mutex, SECOND};

/// A figure is forgotten after one to two of these, so that a job's start does not count for ever.
const WINDOW: u64 = 2 * SECOND;
/// A graph is watched this closely, for this long, this often.
const LOOK_EVERY: u64 = 50 * MICROSECOND;
const WATCH_FOR: u64 = 100 * MILLISECOND;
const WATCH_EVERY: u64 = SECOND;

/// The longest of the recent times. While there are no new ones, it keeps the last.
#[derive(Default)]
pub struct Longest {
    current: AtomicU64,
    /// When the current window began, and the longest of the one before.
    earlier: Mutex<(u64, u64)>,
}

impl Longest {
    pub fn add(&self, time: u64) {
        self.current.fetch_max(time, Relaxed);
    }

    pub fn lately(&self, now: u64) -> Option<u64> {
        let (mut earlier, current) = (self.earlier.lock(), self.current.load(Relaxed));
        if now - earlier.0 >= WINDOW && current > 0 {
            *earlier = (now, self.current.swap(0, Relaxed));
        }
        Some(current.max(earlier.1)).filter(|&longest| longest > 0)
    }
}

/// Times the stretches inside a graph, where there are no events, by watching its [`Mark`] from the host.
#[derive(Default)]
pub struct Stopwatch {
    watched: Option<Mark>,
    began: u64,
    /// The stretch that the graph was last seen in, and when it was first seen there.
    stretch: Option<(u32, u64)>,
}

impl Stopwatch {
    /// Returns when it wants to look again.
    pub fn look(
        &mut self,
        now: u64,
        is_open: bool,
        latest_graph: impl FnOnce() -> Option<Mark>,
        longest: &Longest,
    ) -> Option<u64> {
        if self.watched.is_none() && now - self.began >= WATCH_EVERY {
            (self.watched, self.began) = (Some(latest_graph()?), now);
        }
        // Behind a closed gate, it may be waiting.
        let seen = Some(self.watched?.host.load(Relaxed)).filter(|&stretch| stretch != 0 && is_open);
        match self.stretch {
            Some((stretch, since)) if seen == Some(stretch) => longest.add(now - since + LOOK_EVERY),
            _ if now - self.began >= WATCH_FOR => (self.watched, self.stretch) = (None, None),
            _ => self.stretch = seen.map(|stretch| (stretch, now)),
        }
        // A long stretch needs no close look.
        let pause = self.stretch.map_or(0, |(_, since)| (now - since) / 20).max(LOOK_EVERY);
        self.watched.filter(|_| is_open).map(|_| now + pause)
    }
}
