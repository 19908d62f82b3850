//! Turns the looks at one pod into what the report says of its library.
//!
//! NVML and the kernel tell which processes use the GPU, what memory they take, and which of them keep a page. How
//! busy a process is, and how fast it yields, are its page's own word.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tailgate_api::{
    pod::Role,
    report::{Lapse, LibraryFacts},
    units::{Memory, Span, USUAL_TIME_TO_YIELD},
};

use crate::Reading;

/// NVML lists a process before its context is whole, and until the driver has freed its memory. It has no page then.
const SETTLING: Duration = Duration::from_secs(15);
/// One that runs kernels is past its start, and needs only this long for its last samples to pass.
const SETTLING_WHILE_BUSY: Duration = Duration::from_millis(1500);
/// A time to yield includes the turns that other jobs took meanwhile. This is one turn with its switches.
const TURN: Duration = Duration::from_micros(2400);
/// Each change of the report has the node judged again, so a time to yield moves in steps, and falls slowly.
const STEP_MICROS: u64 = 250;
const WINDOW: Duration = Duration::from_secs(60);

/// What the pages of one pod say at one moment.
#[derive(Default)]
pub(super) struct Pages {
    pub pids: Vec<u32>,
    pub has_failed: bool,
    /// Since the last look.
    pub busy_share: f64,
    pub time_to_yield: Option<Duration>,
}

pub(super) struct Conduct {
    role: Role,
    pub facts: LibraryFacts,
    /// The processes on the GPU that keep no page, and since when.
    without_page: BTreeMap<u32, Instant>,
    window: Window,
}

struct Window {
    began: Instant,
    looks: u32,
    busy: f64,
    slowest: Option<Duration>,
}

impl Window {
    fn new(began: Instant) -> Self {
        Self { began, looks: 0, busy: 0.0, slowest: None }
    }
}

impl Conduct {
    pub fn new(role: Role, now: Instant) -> Self {
        Self { role, facts: LibraryFacts::default(), without_page: BTreeMap::new(), window: Window::new(now) }
    }

    /// The first one stands.
    pub fn lapse(&mut self, lapse: Lapse) {
        self.facts.lapse.get_or_insert(lapse);
    }

    /// `other_jobs` is how many processes of other jobs are at work on the same GPU.
    pub fn see_pages(&mut self, pages: &Pages, other_jobs: u32, now: Instant) {
        if pages.has_failed {
            self.lapse(Lapse::Unsupported);
        }
        let Self { facts, window, .. } = self;
        let known = facts.time_to_yield.map(|span| span.0);
        // The figure moves only as far as the others' turns cannot explain what was measured.
        let measured = pages.time_to_yield.map(|most| {
            let time =
                known.unwrap_or(USUAL_TIME_TO_YIELD).clamp(most.saturating_sub(TURN * other_jobs), most);
            let micros = u64::try_from(time.as_micros()).unwrap_or(u64::MAX / 2);
            Duration::from_micros(micros.next_multiple_of(STEP_MICROS))
        });
        (window.looks, window.busy) = (window.looks + 1, window.busy + pages.busy_share);
        window.slowest = window.slowest.max(measured);
        facts.time_to_yield = known.max(measured).map(Span);
        if now - window.began >= WINDOW {
            facts.time_to_yield = window.slowest.or(known).map(Span);
            facts.busy_percent = Some((100.0 * window.busy / f64::from(window.looks)).round() as u32);
            *window = Window::new(now);
        }
    }

    /// `processes` are the pod's own, on any GPU. They were read before the pages.
    pub fn see_gpu(&mut self, processes: &[&Reading], pages: &Pages, now: Instant) {
        let before = std::mem::take(&mut self.without_page);
        for process in processes.iter().filter(|process| !pages.pids.contains(&process.pid)) {
            let since = before.get(&process.pid).copied().unwrap_or(now);
            self.without_page.insert(process.pid, since);
            let is_busy = process.busy_percent.is_some_and(|percent| percent > 0);
            if now - since >= if is_busy { SETTLING_WHILE_BUSY } else { SETTLING } {
                self.lapse(Lapse::NotLoaded);
            }
        }
        let taken: Memory = processes.iter().map(|process| process.memory).sum();
        if matches!(self.role, Role::Job { memory } if taken.is_clearly_over(memory)) {
            self.lapse(Lapse::OverMemory);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: Role = Role::Job { memory: Memory::from_mib(10_000) };

    fn process(pid: u32, mib: u64, busy: u32) -> Reading {
        Reading {
            gpu: "GPU-0".into(),
            pid,
            owner: None,
            memory: Memory::from_mib(mib),
            busy_percent: Some(busy),
        }
    }

    /// Only process 1 keeps a page.
    fn lapse_after(role: Role, processes: &[Reading], seconds: u64) -> Option<Lapse> {
        let (start, pages) = (Instant::now(), Pages { pids: vec![1], ..Pages::default() });
        let mut conduct = Conduct::new(role, start);
        for second in 0..=seconds {
            conduct.see_gpu(&Vec::from_iter(processes), &pages, start + Duration::from_secs(second));
        }
        conduct.facts.lapse
    }

    #[test]
    fn a_process_without_a_page_has_time_to_start_or_end_but_not_to_work() {
        let (idle, busy) = ([process(1, 1, 90), process(2, 1, 0)], [process(1, 1, 90), process(2, 1, 5)]);
        assert_eq!(lapse_after(JOB, &idle[..1], 100), None);
        assert_eq!([14, 15].map(|seconds| lapse_after(JOB, &idle, seconds)), [None, Some(Lapse::NotLoaded)]);
        for role in [JOB, Role::Server] {
            assert_eq!(
                [1, 2].map(|seconds| lapse_after(role, &busy, seconds)),
                [None, Some(Lapse::NotLoaded)]
            );
        }
    }

    #[test]
    fn a_job_is_past_its_memory_at_once_by_the_sum_of_its_processes() {
        assert_eq!(lapse_after(JOB, &[process(1, 10_300, 0)], 0), None);
        let both = [process(1, 6_000, 0), process(2, 6_000, 0)];
        assert_eq!(lapse_after(JOB, &both, 0), Some(Lapse::OverMemory));
        assert_eq!(lapse_after(Role::Server, &both, 0), None);
    }

    #[test]
    fn a_time_to_yield_rises_at_once_falls_after_a_minute_and_leaves_out_other_jobs_turns() {
        let start = Instant::now();
        let mut conduct = Conduct::new(JOB, start);
        let mut after = |second, micros, other_jobs| {
            let time_to_yield = Some(Duration::from_micros(micros));
            let pages = Pages { time_to_yield, busy_share: 0.25, ..Pages::default() };
            conduct.see_pages(&pages, other_jobs, start + Duration::from_secs(second));
            (conduct.facts.time_to_yield.map(|span| span.0.as_micros()), conduct.facts.busy_percent)
        };
        assert_eq!(after(0, 600, 0), (Some(750), None));
        assert_eq!(after(1, 3_100, 1), (Some(750), None));
        assert_eq!(after(2, 12_400, 1), (Some(10_000), None));
        assert_eq!(after(60, 600, 0), (Some(10_000), Some(25)));
        assert_eq!(after(120, 600, 0), (Some(750), Some(25)));
    }
}
