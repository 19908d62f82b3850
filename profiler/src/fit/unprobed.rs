//! A profile from solo runs alone, whose passes are one segment each.
//!
//! Under MPS nothing waits for a turn, so a pass stretches as a whole. Beside jobs that yield, only its lease matters.

use itertools::Itertools;
use tailgate_api::{
    profile::{Histogram, Pass, Stream, WorkloadProfileSpec},
    units::{Class, Rate},
};
use tailgate_model::{Gpu, yielding::LINGER_MS};

use super::{
    ClassError,
    base::{MIN_REQUESTS, answering_solos, base_spec, token_counts},
    batch::ENDLESS_MS,
    batching::{self, Intake},
    pass::line,
    replay::Replay,
    service::Services,
};
use crate::{
    capture::{Capture, Kind},
    stats::{Sorted, mean, median, round},
};

/// The most of a quick request that may lie outside the worker, or in a batch's timer.
const MOST_WAITING: f64 = 0.9;

/// How a request's time is spent.
#[derive(Clone, Copy)]
pub struct Shares {
    /// The GPU runs its kernels.
    work: f64,
    /// It has a lease: the GPU runs its kernels, or the host is launching them.
    leased: f64,
}

impl Shares {
    pub const ALL_WORK: Self = Self { work: 1.0, leased: 1.0 };

    /// As the library and the GPU's utilisation showed them in the class's paced solo runs.
    pub fn of(capture: &Capture, class: &Class) -> Self {
        let [mut work_ms, mut leased_ms, mut in_flight_ms] = [0.0; 3];
        for run in capture.runs_of(Kind::Solo) {
            let solo = &run.tenants[0];
            let Some(activity) = solo.activity.filter(|_| solo.class == *class && solo.rate() != Rate::MAX)
            else {
                continue;
            };
            let mut free_ms = f64::NEG_INFINITY;
            for request in &solo.requests {
                leased_ms -= if request.start_ms > free_ms { LINGER_MS } else { 0.0 };
                in_flight_ms += (request.end_ms - request.start_ms.max(free_ms)).max(0.0);
                free_ms = free_ms.max(request.end_ms);
            }
            leased_ms += activity.busy_share * run.seconds * 1e3;
            work_ms +=
                mean(run.samples.iter().filter_map(|sample| sample.utilisation_percent)) * run.seconds * 10.0;
        }
        if in_flight_ms == 0.0 {
            return Self::ALL_WORK;
        }
        let leased = (leased_ms / in_flight_ms).clamp(0.0, 1.0);
        Self { work: if work_ms > 0.0 { leased.min(work_ms / in_flight_ms) } else { leased }, leased }
    }
}

pub fn fit(
    capture: &Capture,
    class: &Class,
    gpu: &Gpu,
    named: &[Rate],
    shares: Shares,
) -> Result<WorkloadProfileSpec, ClassError> {
    let is_batch = capture.runs.iter().flat_map(|run| &run.tenants).any(|t| t.class == *class && t.batch);
    // Of a batch command, only the pressure matters.
    if let Some(endless) = whole(&[ENDLESS_MS], Intake::default(), Shares::ALL_WORK).filter(|_| is_batch) {
        return Ok(WorkloadProfileSpec { batch: true, ..base_spec(capture, class, gpu, endless) });
    }
    let solos = answering_solos(capture, class)?;
    let services = Services::of(&solos, named);
    let (usual_ms, other_ms) = match &services.paced_ms[..] {
        [] => (&services.back_to_back_ms[..], &[][..]),
        paced_ms => (paced_ms, &services.back_to_back_ms[..]),
    };
    let token = whole(&services.tokens_ms, Intake::default(), shares);
    let stream = token.zip(token_counts(&solos)).map(|(token, tokens)| Stream { tokens, token });
    let with = |intake: Intake| {
        let pass = |all_ms| whole(all_ms, intake, shares);
        let request =
            Pass { back_to_back_ms: pass(other_ms).map(|other| other.service_ms), ..pass(usual_ms)? };
        Some(intake.apply(WorkloadProfileSpec {
            stream: stream.clone(),
            wake_up: services.wake_up,
            ..base_spec(capture, class, gpu, request)
        }))
    };
    let intake = if solos.iter().any(|solo| solo.overlaps()) {
        let quick_ms = usual_ms.iter().copied().collect::<Sorted>().quantile(0.05);
        batching::fit(gpu, &Replay::all(capture, class, named), MOST_WAITING * quick_ms, with)
    } else {
        Intake::default()
    };
    with(intake).ok_or(ClassError::NoSolo(MIN_REQUESTS))
}

/// A pass with these shares, as far as the overhead and the timer leave room for them.
pub fn whole(
    service_ms: &[f64],
    Intake { overhead_ms, timer_ms, .. }: Intake,
    shares: Shares,
) -> Option<Pass> {
    let usual_ms = median(service_ms.iter().copied());
    let host_ms = (1.0 - shares.work) * usual_ms - overhead_ms - timer_ms;
    let launching_ms = (shares.leased - shares.work) * usual_ms;
    Some(Pass {
        service_ms: Histogram::of(service_ms.iter().map(|ms| ms - overhead_ms).collect_vec())?,
        back_to_back_ms: None,
        work_ms: line(shares.work * overhead_ms + host_ms.min(0.0), shares.work),
        segments: line(1.0, 0.0),
        segments_doubt: None,
        longest_share: 1.0,
        launch_share: if launching_ms > 0.0 {
            round(launching_ms / host_ms.max(launching_ms), 2)
        } else {
            0.0
        },
    })
}
