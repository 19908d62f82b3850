//! Stalls and slow stretches, and how long each affects a run.

use std::fmt;

use itertools::Itertools;
use tailgate_api::units::rounded;

use crate::{
    capture::{Request, Run, Tenant},
    stats::{Sorted, mean, median},
};

/// A stall is a silence of at least this length, and this many times as long as nine in ten others.
const SHORTEST_STALL_MS: f64 = 50.0;
const STALL: f64 = 6.0;
/// Fewer stalls than this say nothing of how often they come.
const RECURRING: usize = 5;
/// Passes are compared in groups of at least this many, and of this long. Two in a row that are `SLOW` times slower
/// than the others make a slow stretch.
const GROUP: usize = 30;
const GROUP_MS: f64 = 500.0;
const SLOW: f64 = 1.5;
/// A paced request also wakes its host, so a whole run has to be slower than the others by more, and by some time.
const SLOW_RUN: f64 = 2.0;
const WAKE_UP_MS: f64 = 5.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unsteady {
    Stalled { longest_ms: f64 },
    Slowed { factor: f64 },
    Starved { late_ms: f64 },
    WarmingUp,
}

impl fmt::Display for Unsteady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Stalled { longest_ms } => write!(f, "it stalled for {} ms", rounded(longest_ms)),
            Self::Slowed { factor } => write!(f, "it ran {factor:.1} times slower than usual"),
            Self::Starved { late_ms } => {
                write!(
                    f,
                    "the host is starved of CPU, and sent a tenth of the requests over {} ms late",
                    rounded(late_ms)
                )
            }
            Self::WarmingUp => f.write_str("it was still getting faster"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Spell {
    pub from_ms: f64,
    pub to_ms: f64,
    pub cause: Unsteady,
}

impl Spell {
    pub fn whole(cause: Unsteady) -> Self {
        Self { from_ms: 0.0, to_ms: f64::INFINITY, cause }
    }
}

/// The times in which a server with requests in flight sent nothing and the GPU did not work, the longest first. Each
/// lasts until the queue that it left has drained.
pub fn stalls(run: &Run) -> Vec<Spell> {
    let Progress { silences, idle_ms } = Progress::of(&run.tenants[0].requests);
    let usual_ms = silences.iter().map(|(from_ms, to_ms)| to_ms - from_ms).collect::<Sorted>().quantile(0.9);
    let stalls = silences.into_iter().filter(|&(from_ms, to_ms)| {
        to_ms - from_ms > SHORTEST_STALL_MS.max(STALL * usual_ms) && !was_at_work(run, from_ms, to_ms)
    });
    let spell = |(from_ms, to_ms): (f64, f64)| {
        let longest_ms = to_ms - from_ms;
        let drained_ms =
            idle_ms.get(idle_ms.partition_point(|&ms| ms < to_ms)).copied().unwrap_or(f64::INFINITY);
        // A server that batches may never be idle. At a load of 75%, its queue is gone after three such stalls' time.
        Spell {
            from_ms,
            to_ms: drained_ms.min(to_ms + 3.0 * longest_ms),
            cause: Unsteady::Stalled { longest_ms },
        }
    };
    stalls.sorted_by(|a, b| (b.1 - b.0).total_cmp(&(a.1 - a.0))).map(spell).collect()
}

/// Compilations die away as a run goes on, and a garbage collector or a dear kind of request does not.
pub fn stalls_recur(run: &Run) -> bool {
    let stalls = stalls(run);
    let late = stalls.iter().filter(|stall| stall.from_ms > run.seconds * 1e3 / 2.0).count();
    stalls.len() >= RECURRING && 4 * late >= stalls.len()
}

/// A dear request is a silence too, but it raises the GPU's utilisation.
fn was_at_work(run: &Run, from_ms: f64, to_ms: f64) -> bool {
    /// A sample tells of about this much time before it.
    const LAG_MS: f64 = 100.0;
    const CLEARLY_PERCENT: f64 = 10.0;
    let percents = |from_ms, to_ms| {
        let within = run.samples.iter().filter(move |sample| (from_ms..to_ms).contains(&sample.at_ms));
        within.filter_map(|sample| sample.utilisation_percent)
    };
    mean(percents(from_ms + LAG_MS / 2.0, to_ms + LAG_MS))
        > median(percents(0.0, f64::INFINITY)) + CLEARLY_PERCENT
}

struct Progress {
    /// From each token or answer to the next, while a request was in flight.
    silences: Vec<(f64, f64)>,
    /// The moments at which the last request in flight ended.
    idle_ms: Vec<f64>,
}

impl Progress {
    fn of(requests: &[Request]) -> Self {
        // Each event has its change to the number of requests in flight.
        let events = requests.iter().flat_map(|request| {
            request.tokens_ms.iter().map(|&ms| (ms, 0)).chain([(request.start_ms, 1), (request.end_ms, -1)])
        });
        let (mut progress, mut in_flight, mut since_ms) =
            (Self { silences: Vec::new(), idle_ms: Vec::new() }, 0, 0.0);
        for (ms, change) in events.sorted_by(|a, b| a.0.total_cmp(&b.0)) {
            // The answers of one batch come together, and count as one.
            if change <= 0 && ms - since_ms > 0.2 {
                progress.silences.push((since_ms, ms));
            }
            if change <= 0 || in_flight == 0 {
                since_ms = ms;
            }
            in_flight += change;
            progress.idle_ms.extend((in_flight == 0).then_some(ms));
        }
        progress
    }
}

/// How long undisturbed passes take. A slow host raises both figures, and a run of dear requests only one.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    quick_ms: f64,
    usual_ms: f64,
}

impl Pace {
    pub fn of(tenant: &Tenant) -> Option<Self> {
        Some(lone_passes(tenant)).filter(|passes| passes.len() >= GROUP).map(|passes| Self::among(&passes))
    }

    fn among(passes: &[(f64, f64)]) -> Self {
        let lengths_ms: Sorted = passes.iter().map(|(from_ms, to_ms)| to_ms - from_ms).collect();
        Self { quick_ms: lengths_ms.quantile(0.1), usual_ms: lengths_ms.quantile(0.5) }
    }

    pub fn quicker(self, other: Self) -> Self {
        Self { quick_ms: self.quick_ms.min(other.quick_ms), usual_ms: self.usual_ms.min(other.usual_ms) }
    }

    fn times(self, other: Self) -> f64 {
        (self.quick_ms / other.quick_ms).min(self.usual_ms / other.usual_ms)
    }
}

/// The stretches of a solo run in which it was slow, against the rest of the run or the class's `usual` pace.
pub fn slow(tenant: &Tenant, usual: Option<Pace>) -> Vec<Spell> {
    let passes = lone_passes(tenant);
    let size = GROUP
        .max((passes.len() as f64 * GROUP_MS / passes.last().map_or(1.0, |last| last.1.max(1.0))) as usize);
    let groups = passes.chunks_exact(size).map(|group| (group, Pace::among(group))).collect_vec();
    let in_order = groups.iter().map(|(_, pace)| *pace).sorted_by(|a, b| a.usual_ms.total_cmp(&b.usual_ms));
    let Some(own) = in_order.into_iter().nth(groups.len() / 4) else { return Vec::new() };
    if let Some(usual) =
        usual.filter(|usual| own.times(*usual) > SLOW_RUN && own.usual_ms > usual.usual_ms + WAKE_UP_MS)
    {
        return vec![Spell::whole(Unsteady::Slowed { factor: own.times(usual) })];
    }
    let spells = groups.iter().tuple_windows().enumerate().filter_map(|(at, ((_, a), (_, b)))| {
        let factor = a.times(own).min(b.times(own));
        // A spell may take up to half of the group on each side without showing in its pace.
        let (first, last) = ((at * size).saturating_sub(size / 2), (at + 2) * size + size / 2);
        (factor > SLOW).then_some(Spell {
            from_ms: passes[first].0,
            to_ms: passes[last.min(passes.len()) - 1].1,
            cause: Unsteady::Slowed { factor },
        })
    });
    spells.collect()
}

/// The start and end of each pass that no other request overlapped: a stream's tokens, or else whole requests.
fn lone_passes(tenant: &Tenant) -> Vec<(f64, f64)> {
    let streams = tenant.requests.iter().any(|request| request.tokens_ms.len() > 1);
    if streams {
        lone_tokens(&tenant.requests)
    } else {
        lone(&tenant.requests, |one| vec![one.start_ms, one.end_ms])
    }
}

/// Each token that came while only one request was under way, with the time of the one before it.
pub fn lone_tokens(requests: &[Request]) -> Vec<(f64, f64)> {
    lone(requests, |request| request.tokens_ms.clone())
}

fn lone(requests: &[Request], moments_ms: fn(&Request) -> Vec<f64>) -> Vec<(f64, f64)> {
    let (mut passes, mut free_ms) = (Vec::new(), f64::NEG_INFINITY);
    for (index, request) in requests.iter().enumerate() {
        let next_ms = requests.get(index + 1).map_or(f64::INFINITY, |next| next.start_ms);
        let pairs = moments_ms(request).into_iter().tuple_windows();
        passes.extend(pairs.filter(|&(from_ms, to_ms)| from_ms >= free_ms && to_ms <= next_ms));
        free_ms = free_ms.max(request.end_ms);
    }
    passes
}
