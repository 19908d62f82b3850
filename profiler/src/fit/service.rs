//! How long a pass takes when nothing else is in its way, from solo runs.
//!
//! A request that follows a pause is slower than one that follows another at once, because the host has gone to
//! sleep. Taking that out leaves service times that hold at any rate.

use itertools::Itertools;
use tailgate_api::{profile::WakeUp, units::Rate};

use crate::{
    capture::Tenant,
    stats::{Sorted, best, mean, regression, round},
    steady::lone_tokens,
};

/// Heavier loads of a server are read only until there are this many, since its requests may disturb each other.
const ENOUGH_SAMPLES: usize = 200;
/// A request that took this many times as long as any other met a stall.
const STALL: f64 = 5.0;

#[derive(Debug, Default)]
pub struct Services {
    /// Of paced requests, without their wake-up.
    pub paced_ms: Vec<f64>,
    pub back_to_back_ms: Vec<f64>,
    /// Of the tokens after the first.
    pub tokens_ms: Vec<f64>,
    pub wake_up: Option<WakeUp>,
    /// The mean host time before the first launch and after the last sync, where CUDA events show it.
    pub outside_events_ms: Option<f64>,
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    pause_ms: f64,
    service_ms: f64,
    events_ms: Option<f64>,
    /// The time until the next request started.
    alone_ms: f64,
    /// A later request was answered first, so the two were served side by side.
    was_overtaken: bool,
}

impl Services {
    pub fn of(solos: &[&Tenant], named: &[Rate]) -> Self {
        let mut services = Self::default();
        let (mut paced, mut busier, mut back_to_back) = (Vec::new(), Vec::new(), Vec::new());
        let stall_ms = stall_ms(solos, named);
        for solo in solos
            .iter()
            .sorted_by(|a, b| a.rate().partial_cmp(&b.rate()).unwrap_or(std::cmp::Ordering::Equal))
        {
            if solo.rate() == Rate::MAX {
                back_to_back.extend(samples(solo));
            } else if !solo.overlaps() {
                paced.extend(samples(solo));
            } else if named.contains(&solo.rate()) {
                paced.extend(left_alone(samples(solo)));
            } else if paced.len() < ENOUGH_SAMPLES {
                paced.extend(
                    left_alone(samples(solo)).into_iter().filter(|sample| sample.service_ms < stall_ms),
                );
            } else {
                // These lean towards cheap requests, so they show how the pause matters, and nothing else.
                busier
                    .extend(samples(solo).into_iter().filter(|sample| sample.alone_ms >= sample.service_ms));
            }
            services
                .tokens_ms
                .extend(lone_tokens(&solo.requests).into_iter().map(|(from_ms, to_ms)| to_ms - from_ms));
        }
        if solos.iter().any(|solo| solo.overlaps()) {
            limit_overtaken(&mut paced, &back_to_back);
            drop_lone_stall(&mut paced);
        }
        services.back_to_back_ms = back_to_back.iter().map(|sample| sample.service_ms).collect();
        services.wake_up = (!paced.is_empty()).then(|| wake_up(&[&paced[..], &busier].concat()));
        let outside = |sample: &Sample| {
            let waking_ms =
                services.wake_up.map_or(0.0, |wake| wake.after(sample.pause_ms) * (1.0 - wake.launch_share));
            Some(sample.service_ms - sample.events_ms? - waking_ms)
        };
        let outside_ms: Option<Vec<_>> =
            if paced.is_empty() { &back_to_back } else { &paced }.iter().map(outside).collect();
        services.outside_events_ms = outside_ms.map(mean);
        if let Some(wake_up) = services.wake_up {
            let all =
                paced.iter().map(|sample| sample.service_ms).chain(services.back_to_back_ms.iter().copied());
            let least_ms = all.fold(f64::INFINITY, f64::min);
            let awake = |sample: &Sample| (sample.service_ms - wake_up.after(sample.pause_ms)).max(least_ms);
            services.paced_ms = paced.iter().map(awake).collect();
        }
        services
    }
}

/// The requests that were served as soon as they started.
fn samples(solo: &Tenant) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut free_ms = f64::NEG_INFINITY;
    for (index, request) in solo.requests.iter().enumerate() {
        // The first may have queued behind requests of the warm-up, which are not recorded.
        if request.start_ms >= free_ms - 0.01 && (index > 0 || !solo.overlaps()) {
            let done_ms = request.tokens_ms.first().unwrap_or(&request.end_ms);
            let service_ms = (done_ms - request.arrival_ms.max(free_ms)).max(0.0);
            let pause_ms = (request.arrival_ms - free_ms).max(0.0);
            let next_ms = solo.requests.get(index + 1).map_or(f64::INFINITY, |next| next.start_ms);
            let alone_ms = next_ms - request.arrival_ms.max(free_ms);
            let mut later = solo.requests[index + 1..].iter().take_while(|later| later.start_ms < *done_ms);
            let was_overtaken = later.any(|later| later.end_ms < *done_ms);
            samples.push(Sample { pause_ms, service_ms, events_ms: request.gpu_ms, alone_ms, was_overtaken });
        }
        free_ms = free_ms.max(request.end_ms);
    }
    samples
}

/// Leaves out the requests that a later one may have slowed, as it does in a pool of threads. They are chosen by when
/// the next one came and not by their own length, which would favour the cheap ones.
fn left_alone(samples: Vec<Sample>) -> Vec<Sample> {
    const FEWEST: usize = 10;
    let long_ms = samples.iter().map(|sample| sample.service_ms).collect::<Sorted>().quantile(0.9);
    let kept = samples.iter().filter(|sample| sample.alone_ms >= long_ms).copied().collect_vec();
    if kept.len() < FEWEST { samples } else { kept }
}

/// In a pool of threads, a request that others overtake also waits for their work, and can take many times its own. It
/// is taken to cost no more than a request was ever seen to cost by itself.
fn limit_overtaken(paced: &mut [Sample], back_to_back: &[Sample]) {
    let by_itself_ms = paced.iter().chain(back_to_back).map(|sample| sample.service_ms.min(sample.alone_ms));
    let most_ms = by_itself_ms.fold(0.0, f64::max);
    for sample in paced.iter_mut().filter(|sample| sample.was_overtaken) {
        sample.service_ms = sample.service_ms.min(most_ms);
    }
}

/// A server may stall when it first meets a higher load, as to record a CUDA graph for a new size of batch. That is
/// whatever takes far longer than the slowest first answer at the named rates, queueing included.
fn stall_ms(solos: &[&Tenant], named: &[Rate]) -> f64 {
    const FEWEST: usize = 50;
    let requests = solos.iter().filter(|solo| named.contains(&solo.rate())).flat_map(|solo| &solo.requests);
    let first_ms =
        requests.map(|request| request.tokens_ms.first().unwrap_or(&request.end_ms) - request.arrival_ms);
    let first_ms: Sorted = first_ms.collect();
    if first_ms.count() < FEWEST { f64::INFINITY } else { 2.0 * first_ms.quantile(1.0) }
}

/// A server may stall once, as for its garbage collector. One stall says nothing of how often that happens, and
/// simulated as a kind of request it would decide the whole tail.
fn drop_lone_stall(samples: &mut Vec<Sample>) {
    samples.sort_by(|a, b| a.service_ms.total_cmp(&b.service_ms));
    if let [.., next, slowest] = samples[..]
        && samples.len() >= ENOUGH_SAMPLES
        && slowest.service_ms > STALL * next.service_ms
    {
        samples.pop();
    }
}

/// Fits a curve through groups of like pauses. A low quantile of each is not moved by requests of unequal cost.
fn wake_up(samples: &[Sample]) -> WakeUp {
    const GROUPS: usize = 8;
    const NONE: WakeUp = WakeUp { extra_ms: 0.0, half_after_ms: 1.0, launch_share: 0.0 };
    if samples.len() < 5 * GROUPS {
        return NONE;
    }
    let sorted = samples.iter().sorted_by(|a, b| a.pause_ms.total_cmp(&b.pause_ms)).collect_vec();
    let groups = sorted.chunks(sorted.len().div_ceil(GROUPS)).collect_vec();
    let slope = |half_after_ms, of: fn(&Sample) -> f64| {
        let unit = WakeUp { extra_ms: 1.0, half_after_ms, ..NONE };
        let point = |group: &&[&Sample]| {
            let low = group.iter().map(|sample| of(sample)).collect::<Sorted>().quantile(0.35);
            (mean(group.iter().map(|sample| unit.after(sample.pause_ms))), low)
        };
        regression(&groups.iter().map(point).collect_vec())
    };
    let halves_ms = [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0, 10.0, 15.0, 25.0, 50.0];
    let unexplained = |&half_after_ms: &f64| 1.0 - slope(half_after_ms, |sample| sample.service_ms).1;
    let Some((half_after_ms, ..0.4)) = best(halves_ms, unexplained) else { return NONE };
    let extra_ms = slope(half_after_ms, |sample| sample.service_ms).0;
    if extra_ms <= 0.0 {
        return NONE;
    }
    // CUDA events see only what follows the first launch.
    let late_ms = slope(half_after_ms, |sample| sample.events_ms.unwrap_or(0.0)).0;
    WakeUp {
        extra_ms: round(extra_ms, 4),
        half_after_ms,
        launch_share: round((late_ms / extra_ms).clamp(0.0, 1.0), 2),
    }
}
