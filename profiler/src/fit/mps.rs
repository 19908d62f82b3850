//! One class's profile under MPS.
//!
//! Nothing waits for a turn there, so a pass need not be divided into GPU work and host time. It stretches as a whole.

use itertools::Itertools;
use tailgate_api::{
    profile::{Histogram, Pass, Stream, WorkloadProfileSpec},
    units::{Class, Rate},
};
use tailgate_model::Gpu;

use super::{
    ClassError,
    batch::ENDLESS_MS,
    batching::{self, Intake},
    pass::line,
    replay::Replay,
    service::Services,
    workload::{MIN_REQUESTS, answering_solos, base_spec, token_counts},
};
use crate::{capture::Capture, stats::Sorted};

/// The most of a quick request that may lie outside the worker, or in a batch's timer.
const MOST_WAITING: f64 = 0.9;

pub fn fit(
    capture: &Capture,
    class: &Class,
    gpu: &Gpu,
    named: &[Rate],
) -> Result<WorkloadProfileSpec, ClassError> {
    let is_batch = capture.runs.iter().flat_map(|run| &run.tenants).any(|t| t.class == *class && t.batch);
    // Of a batch command, only the pressure matters.
    if let Some(endless) = whole(&[ENDLESS_MS], 0.0, 0.0).filter(|_| is_batch) {
        return Ok(WorkloadProfileSpec { batch: true, ..base_spec(capture, class, gpu, endless) });
    }
    let solos = answering_solos(capture, class)?;
    let services = Services::of(&solos, named);
    let (usual_ms, other_ms) = match &services.paced_ms[..] {
        [] => (&services.back_to_back_ms[..], &[][..]),
        paced_ms => (paced_ms, &services.back_to_back_ms[..]),
    };
    let token = whole(&services.tokens_ms, 0.0, 0.0);
    let stream = token.zip(token_counts(&solos)).map(|(token, tokens)| Stream { tokens, token });
    let with = |intake: Intake| {
        let pass = |all_ms| whole(all_ms, intake.overhead_ms, intake.timer_ms);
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

/// A pass that is all work, but for the time in which its batch stays open.
fn whole(service_ms: &[f64], overhead_ms: f64, timer_ms: f64) -> Option<Pass> {
    Some(Pass {
        service_ms: Histogram::of(service_ms.iter().map(|ms| ms - overhead_ms).collect_vec())?,
        back_to_back_ms: None,
        work_ms: line(-timer_ms, 1.0),
        segments: line(1.0, 0.0),
        segments_doubt: None,
        longest_share: 1.0,
        launch_share: 0.0,
    })
}
