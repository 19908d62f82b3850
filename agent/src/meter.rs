//! Smooths NVML's readings into figures that seldom change.
//!
//! Every change to a report has its node judged again. So each figure is taken over a window, and the published
//! one moves only when it has become clearly wrong.

use std::collections::{BTreeMap, VecDeque};

use itertools::Itertools;
use tailgate_api::{Name, report::Usage, units::Memory};

use crate::{Owner, Reading};

/// The number of readings in a window. Use is reported only over a full one, so that loading a model is not taken for
/// traffic.
const WINDOW: usize = 12;
/// A peak is held for this many readings, because a pod that a busy neighbour starves shows little use meanwhile.
const HOLD: usize = 720;
const MEMORY_STEP_MIB: u64 = 64;

#[derive(Default)]
pub struct Meter {
    /// By container and GPU.
    gauges: BTreeMap<(Owner, Name), Gauge>,
}

#[derive(Default)]
struct Gauge {
    window: VecDeque<Sum>,
    published: Usage,
    /// For how many readings the use has been clearly below the published one.
    lower_for: usize,
}

/// One container's processes on one GPU, at one reading.
struct Sum {
    memory: Memory,
    /// An idle context costs memory, but no time.
    working: u32,
    busy_percent: Option<u32>,
}

impl Meter {
    /// Takes all the readings of one moment.
    pub fn add(&mut self, readings: &[Reading]) {
        let owned = readings.iter().filter_map(|r| Some(((r.owner.clone()?, r.gpu.clone()), r)));
        let containers = owned.into_group_map();
        self.gauges.retain(|key, _| containers.contains_key(key));
        for (key, processes) in containers {
            self.gauges.entry(key).or_default().add(Sum {
                memory: processes.iter().map(|process| process.memory).sum(),
                working: processes.iter().filter(|process| process.busy_percent != Some(0)).count() as u32,
                busy_percent: processes.iter().map(|process| process.busy_percent).sum(),
            });
        }
    }

    /// By pod UID.
    pub fn usage(&self) -> BTreeMap<Name, Vec<Usage>> {
        let mut pods = BTreeMap::<Name, Vec<Usage>>::new();
        for ((owner, gpu), gauge) in &self.gauges {
            pods.entry(owner.pod.clone())
                .or_default()
                .push(Usage { gpu: gpu.clone(), ..gauge.published.clone() });
        }
        pods
    }
}

impl Gauge {
    fn add(&mut self, sum: Sum) {
        if self.window.len() == WINDOW {
            self.window.pop_front();
        }
        self.window.push_back(sum);
        let Self { window, published, lower_for } = self;

        let peak =
            window.iter().map(|sum| sum.memory.mib()).max().unwrap_or(0).next_multiple_of(MEMORY_STEP_MIB);
        if peak > published.memory.mib() || peak < published.memory.mib() / 10 * 9 {
            published.memory = Memory::from_mib(peak);
        }
        if window.len() < WINDOW {
            return;
        }
        // The count of processes rises when three quarters of the window say so, and falls likewise.
        let working = window.iter().map(|sum| sum.working.max(1)).sorted().collect_vec();
        let (low, high) = (working[WINDOW / 4], working[WINDOW - 1 - WINDOW / 4]);
        published.processes = Some(published.processes.unwrap_or(low).clamp(low, high));

        let total: Option<u32> = window.iter().map(|sum| sum.busy_percent).sum();
        let Some(mean) = total.map(|total| total.div_ceil(WINDOW as u32).min(100)) else { return };
        let old = *published.busy_percent.get_or_insert(mean);
        let is_off = old.abs_diff(mean) > (old / 5).max(3);
        *lower_for = if is_off && mean < old { *lower_for + 1 } else { 0 };
        if is_off && (mean > old || *lower_for > HOLD) {
            (published.busy_percent, *lower_for) = (Some(mean), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(container: &str, mib: u64, busy: u32) -> Reading {
        let owner = Some(Owner { pod: "pod".into(), container: container.into() });
        Reading {
            gpu: "GPU-0".into(),
            pid: 1,
            owner,
            memory: Memory::from_mib(mib),
            busy_percent: Some(busy),
        }
    }

    fn figures(meter: &Meter) -> Vec<(u64, Option<u32>, Option<u32>)> {
        meter.usage().values().flatten().map(|u| (u.memory.mib(), u.processes, u.busy_percent)).collect()
    }

    #[test]
    fn memory_counts_at_once_and_use_after_a_full_window() {
        let mut meter = Meter::default();
        let readings =
            [process("a", 500, 10), process("a", 500, 20), process("a", 500, 0), process("b", 1, 0)];
        (1..WINDOW).for_each(|_| meter.add(&readings));
        assert_eq!(figures(&meter), [(1536, None, None), (64, None, None)]);
        meter.add(&readings);
        assert_eq!(figures(&meter), [(1536, Some(2), Some(30)), (64, Some(1), Some(0))]);
        meter.add(&[]);
        assert_eq!(figures(&meter), []);
    }

    #[test]
    fn noise_moves_no_figure_and_a_lasting_change_does() {
        let mut meter = Meter::default();
        (0..WINDOW).for_each(|_| meter.add(&[process("a", 2048, 40)]));
        for turn in 0..50 {
            let helper = (turn % 9 == 0).then(|| process("a", 10, 1));
            meter.add(
                &helper.into_iter().chain([process("a", 1900 + turn, 32 + turn as u32 % 17)]).collect_vec(),
            );
            assert_eq!(figures(&meter), [(2048, Some(1), Some(40))]);
        }
        (0..WINDOW).for_each(|_| meter.add(&[process("a", 1000, 4)]));
        assert_eq!(figures(&meter), [(1024, Some(1), Some(40))]);
        (0..HOLD).for_each(|_| meter.add(&[process("a", 1000, 4)]));
        assert_eq!(figures(&meter), [(1024, Some(1), Some(4))]);
    }
}
