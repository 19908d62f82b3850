//! Holds what a pod takes against what it declares.
//!
//! NVML samples, and a profile is of another day. So a pod is corrected only when it takes clearly more, and
//! never downwards: a declaration is a peak, which it may yet reach.

use itertools::Itertools;
use tailgate_api::{
    node::Pool,
    pod::{Contexts, Declared},
    report::{PodFacts, Usage},
    units::{Memory, MemoryNeed, Metric, Rate},
};
use tailgate_model::Workload;

/// Time is clearly more when it is twice as much, and this many points besides.
const TIME_SLACK: f64 = 5.0;
/// On a shared GPU, NVML also charges a process for being switched in: this much on an H100 or an H200.
const SWITCH_MS: f64 = 0.15;

/// One way in which a pod takes clearly more than it counts for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Excess {
    Processes {
        seen: Contexts,
        declared: u32,
    },
    Memory {
        seen: Memory,
        allowed: Memory,
    },
    /// The pod takes more of the GPU's time, in percent. `rate` is the rate of its class that would explain this, if
    /// there is one.
    Time {
        seen: u32,
        expected: f64,
        rate: Option<Rate>,
    },
}

/// What the pod counts as, if it takes clearly more than it declares.
pub fn corrected(
    facts: &PodFacts,
    declared: &Declared,
    profile: Option<&Workload>,
    pool: &Pool,
) -> Option<Declared> {
    let excesses = excesses(facts, declared, profile, pool);
    let mut corrected = excesses.first().map(|_| declared.clone())?;
    for excess in excesses {
        match excess {
            Excess::Processes { seen, .. } => corrected.contexts = Some(seen),
            Excess::Memory { seen, .. } => corrected.gpu_memory = Some(MemoryNeed::Amount(seen)),
            Excess::Time { rate: Some(rate), .. } => corrected.rate = Some(rate),
            Excess::Time { rate: None, .. } => {
                // Losing its class must not lose it the memory that the class stood for.
                let copies = u64::from(contexts(&corrected)) * facts.usage.len() as u64;
                let profiled = profile.and_then(Workload::memory).map(|memory| memory.times(copies));
                corrected.gpu_memory = corrected.gpu_memory.or(profiled.map(MemoryNeed::Amount));
                corrected.class = None;
            }
        }
    }
    Some(corrected)
}

pub fn excesses(
    facts: &PodFacts,
    declared: &Declared,
    profile: Option<&Workload>,
    pool: &Pool,
) -> Vec<Excess> {
    let seen = facts.usage.iter().filter_map(|usage| usage.processes).max().unwrap_or(0);
    let seen = Contexts::try_from(seen.min(Contexts::MOST.get())).ok();
    let more = seen.filter(|seen| seen.get() > contexts(declared));
    // Each further process is counted with its own memory and time, so only what is beyond that is an excess.
    let processes = more.map_or(contexts(declared), Contexts::get);
    [
        more.map(|seen| Excess::Processes { seen, declared: contexts(declared) }),
        excess_memory(facts, declared, profile, pool, processes),
        profile.and_then(|profile| excess_time(facts, declared, profile, processes)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn excess_memory(
    facts: &PodFacts,
    declared: &Declared,
    profile: Option<&Workload>,
    pool: &Pool,
    processes: u32,
) -> Option<Excess> {
    let allowed = |containers: u64| match (declared.gpu_memory, profile.and_then(Workload::memory)) {
        (Some(MemoryNeed::Amount(amount)), _) => Some(amount),
        (Some(share), _) => Some(share.of(pool.memory?)),
        (None, Some(each)) => Some(each.times(containers * u64::from(processes))),
        (None, None) => Some(pool.share_of(pool.memory?).times(containers)),
    };
    let on_gpu = |usage: Vec<&Usage>| {
        let (seen, allowed): (Memory, _) =
            (usage.iter().map(|u| u.memory).sum(), allowed(usage.len() as u64)?);
        seen.is_clearly_over(allowed).then_some((seen, allowed))
    };
    let gpus = facts.usage.iter().into_group_map_by(|usage| &usage.gpu).into_values();
    gpus.filter_map(on_gpu).max().map(|(seen, allowed)| Excess::Memory { seen, allowed })
}

fn excess_time(facts: &PodFacts, declared: &Declared, profile: &Workload, processes: u32) -> Option<Excess> {
    let seen = facts.usage.iter().filter_map(|usage| usage.busy_percent).max()?;
    let percent = |rate: f64, ms_each: f64| rate * ms_each / 10.0 * f64::from(processes);
    let charged_ms = profile.work_ms() + profile.segments() * SWITCH_MS;
    let is_clearly_over = |rate| f64::from(seen) > 2.0 * percent(rate, charged_ms) + TIME_SLACK;
    let highest_rate = 1e3 / profile.service_ms();
    // A batch command has no requests to pace.
    let paced = declared.rate.unwrap_or_else(|| profile.default_rate()).per_second();
    let declared = paced.filter(|_| profile.has(Metric::Response)).unwrap_or(highest_rate);
    if !is_clearly_over(declared) {
        return None;
    }
    // All the time that is seen is taken for work, which errs towards a higher rate.
    let needed = two_digits(f64::from(seen) / percent(1.0, profile.work_ms()));
    let rate = Rate::paced(needed).filter(|_| needed < highest_rate).unwrap_or(Rate::MAX);
    let rate = (!is_clearly_over(highest_rate)).then_some(rate);
    Some(Excess::Time { seen, expected: percent(declared, profile.work_ms()), rate })
}

fn contexts(declared: &Declared) -> u32 {
    declared.contexts.map_or(1, Contexts::get)
}

/// Rounds up to two significant digits, so that pods which are alike share their predictions.
fn two_digits(value: f64) -> f64 {
    let unit = 10f64.powf(value.log10().floor() - 1.0);
    if unit >= 1.0 { (value / unit).ceil() * unit } else { (value / unit).ceil() / unit.recip().round() }
}
