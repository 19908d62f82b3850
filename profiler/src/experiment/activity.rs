//! What the tenants of a run report through the library of `tailgate run`.

use std::time::Duration;

use itertools::Itertools;
use tailgate_api::units::milliseconds;
use tailgate_yield::{Pages, Process, RunId};

use crate::{
    capture::Activity,
    stats::{median, round},
};

const READ_EVERY: Duration = Duration::from_millis(250);

/// Readings of this machine's pages, from the run's start to its end.
#[derive(Default)]
pub(super) struct Readings(Vec<Vec<Process>>);

impl Readings {
    pub fn take_if_due(&mut self, elapsed: Duration) {
        if elapsed > READ_EVERY * self.0.len() as u32 {
            self.0.push(Pages::of_this_machine().processes().unwrap_or_default());
        }
    }

    /// `None` if none of its processes has reported twice, or if the library has failed in one.
    pub fn of(&self, run: RunId) -> Option<Activity> {
        let all = self.0.iter().flatten().filter(|process| process.run == run).collect_vec();
        let lasts =
            all.iter().enumerate().filter(|(at, one)| !all[at + 1..].iter().any(|later| later.is(one)));
        let spans = lasts.filter_map(|(_, last)| Some((*all.iter().find(|first| first.is(last))?, *last)));
        let (launches, shares): (Vec<_>, Vec<_>) = spans
            .filter_map(|(first, last)| last.launches_per_second(first).zip(last.busy_share(first)))
            .unzip();
        // Each reading has the longest of a few seconds, so the median leaves out what happened only once.
        let longest = |reading: &Vec<Process>| {
            reading.iter().filter(|process| process.run == run).filter_map(Process::time_to_yield).max()
        };
        let times = self.0.iter().filter_map(longest).map(milliseconds).collect_vec();
        let activity = Activity {
            launches_per_second: round(launches.iter().sum(), 3),
            busy_share: round(shares.into_iter().reduce(f64::max)?, 4),
            time_to_yield_ms: (!times.is_empty()).then(|| round(median(times), 3)),
        };
        (!all.iter().any(|process| process.has_failed())).then_some(activity)
    }
}
