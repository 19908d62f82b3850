//! Puts one class's profile together.

use itertools::Itertools;
use tailgate_api::{
    profile::{GpuProfileSpec, Histogram, Pass, Stream, WorkloadProfileSpec},
    units::{Class, Rate},
};
use tailgate_model::{Gpu, Workload};

use super::{
    ClassError,
    base::{MIN_REQUESTS, answering_solos, base_spec, throttling, token_counts},
    batch,
    batching::{self, Intake},
    contention::Scales,
    corrections, evidence, pass,
    replay::Replay,
    service::Services,
    syncs,
    turns::{ObservedPass, TurnsRun},
    unprobed::{self, Shares},
};
use crate::{
    capture::{Capture, Kind},
    stats::{Sorted, mean},
};

/// Where a profile's passes come from.
#[derive(Clone, Copy)]
pub enum Passes<'a> {
    Probes(&'a GpuProfileSpec),
    /// Under MPS, with this many replicas.
    Antagonists(u32),
    /// How long the library saw work in flight. That is enough to predict yielding, and not time-slicing.
    Leases,
}

pub fn fit(
    capture: &Capture,
    class: &Class,
    named: &[Rate],
    passes: Passes<'_>,
    gpu: &Gpu,
    notes: &mut Vec<String>,
) -> Result<WorkloadProfileSpec, ClassError> {
    let mut spec = match passes {
        Passes::Probes(scheduler) => time_sliced(capture, class, scheduler, gpu, named)?,
        Passes::Antagonists(replicas) => {
            let contention = Some(Scales::of(capture, replicas)?.fit(capture, class)?);
            WorkloadProfileSpec { contention, ..unprobed::fit(capture, class, gpu, named, Shares::ALL_WORK)? }
        }
        Passes::Leases => unprobed::fit(capture, class, gpu, named, Shares::of(capture, class))?,
    };
    // Under MPS, the runs beside antagonists have the power limit in them.
    if spec.contention.is_none() {
        spec.throttling =
            throttling(capture, capture.runs_of(Kind::Solo).filter(|run| run.tenants[0].class == *class));
    }
    if spec.batch {
        Workload::new(&spec)?;
        return Ok(spec);
    }
    spec.solo = evidence::solos(capture, class, notes);
    // The first is the default, and the one that kubectl shows.
    if let Some(index @ 1..) = spec.solo.iter().position(|solo| named.contains(&solo.rate)) {
        spec.default_rate = Some(spec.solo[index].rate);
        spec.solo[..=index].rotate_right(1);
    }
    // A named rate still counts where its run was unsteady, and so is not in the capture.
    let is_missing = |rate: &Rate| capture.solos(class).all(|(solo, _)| solo.rate() != *rate);
    if !named.is_empty() && named.iter().all(is_missing) {
        spec.default_rate = named.iter().copied().reduce(|a, b| if b > a { b } else { a });
    }
    batching::keep_up(gpu, &mut spec);
    spec.corrections = corrections::fit(capture, gpu, Workload::new(&spec)?);
    Ok(spec)
}

fn time_sliced(
    capture: &Capture,
    class: &Class,
    scheduler: &GpuProfileSpec,
    gpu: &Gpu,
    named: &[Rate],
) -> Result<WorkloadProfileSpec, ClassError> {
    let turns =
        capture.runs_of(Kind::Turns).filter(|run| run.tenants.iter().any(|tenant| tenant.class == *class));
    let turns = turns.filter(|run| run.tenants.iter().all(|tenant| tenant.rate() == Rate::MAX));
    let turns = turns.filter_map(|run| TurnsRun::read(run, scheduler)).collect_vec();
    if !turns.iter().any(|run| run.workload.batch) {
        return serving(capture, class, gpu, &turns, named);
    }
    let alone = capture.runs_of(Kind::Solo).filter(|run| run.tenants.iter().any(|t| t.class == *class));
    let samples = alone.flat_map(|run| &run.samples).collect_vec();
    let pass = batch::fit(scheduler, &turns, &samples).ok_or(ClassError::NoTurns)?;
    let busy_share = batch::busy_share(&pass, &samples);
    Ok(WorkloadProfileSpec { batch: true, busy_share, ..base_spec(capture, class, gpu, pass) })
}

fn serving(
    capture: &Capture,
    class: &Class,
    gpu: &Gpu,
    turns: &[TurnsRun<'_>],
    named: &[Rate],
) -> Result<WorkloadProfileSpec, ClassError> {
    let solos = answering_solos(capture, class)?;
    let services = Services::of(&solos, named);
    let (mut requests, mut tokens) = (Beside::default(), Beside::default());
    for run in turns {
        let passes = run.passes();
        requests.add(run.probes, passes.0);
        tokens.add(run.probes, passes.1);
    }

    let template = pass::even(&[1.0], &requests.seen).ok_or(ClassError::NoTurns)?;
    let template =
        WorkloadProfileSpec { wake_up: services.wake_up, ..base_spec(capture, class, gpu, template) };
    let stream = pass::even(&services.tokens_ms, &tokens.seen).and_then(|token| {
        let draft = WorkloadProfileSpec { request: token, ..template.clone() };
        let token = syncs::refine(gpu, &draft, &tokens.seen, &tokens.lengths_ms);
        Some(Stream { tokens: token_counts(&solos)?, token })
    });
    let whole = request_pass(&services, &requests.seen, 0.0).ok_or(ClassError::NoSolo(MIN_REQUESTS))?;
    let with = |request, intake: Intake| {
        intake.apply(WorkloadProfileSpec { request, stream: stream.clone(), ..template.clone() })
    };
    let refined = |intake: Intake| {
        let request = request_pass(&services, &requests.seen, intake.overhead_ms).unwrap_or(whole.clone());
        let draft = WorkloadProfileSpec { stream: None, ..with(request, intake) };
        syncs::refine(gpu, &draft, &requests.seen, &requests.lengths_ms)
    };
    let intake = if solos.iter().any(|solo| solo.overlaps()) {
        let usual_ms =
            if services.paced_ms.is_empty() { &services.back_to_back_ms } else { &services.paced_ms };
        let host_ms = usual_ms.iter().map(|&ms| ms - whole.work_in(ms)).collect::<Sorted>().quantile(0.25);
        let (runs, pass) = (Replay::all(capture, class, named), refined(Intake::default()));
        batching::fit(gpu, &runs, host_ms, |intake| {
            Some(with(without_overhead(&pass, intake.overhead_ms)?, intake))
        })
    } else {
        Intake::default()
    };
    Ok(with(refined(intake), intake))
}

/// One kind of pass, beside probes.
#[derive(Default)]
struct Beside<'a> {
    /// Beside one.
    seen: Vec<ObservedPass<'a>>,
    /// Its mean length beside each number of them.
    lengths_ms: Vec<(usize, f64)>,
}

impl<'a> Beside<'a> {
    fn add(&mut self, probes: usize, seen: Vec<ObservedPass<'a>>) {
        if !seen.is_empty() {
            self.lengths_ms.push((probes, mean(seen.iter().map(|seen| seen.length_ms))));
        }
        if probes == 1 {
            self.seen.extend(seen);
        }
    }
}

fn request_pass(services: &Services, seen: &[ObservedPass<'_>], overhead_ms: f64) -> Option<Pass> {
    let [paced_ms, back_to_back_ms] = [&services.paced_ms, &services.back_to_back_ms]
        .map(|all| all.iter().map(|ms| ms - overhead_ms).collect_vec());
    let (usual_ms, other_ms) =
        if paced_ms.is_empty() { (back_to_back_ms, paced_ms) } else { (paced_ms, back_to_back_ms) };
    let mut pass = pass::even(&usual_ms, seen)?;
    // The turns were taken back to back, so those service times match them best.
    pass::allow_unequal_cost(&mut pass, if other_ms.is_empty() { &usual_ms } else { &other_ms }, seen);
    if let Some(outside_ms) = services.outside_events_ms {
        pass::overlap_launching(&mut pass, outside_ms);
    }
    Some(Pass { back_to_back_ms: Histogram::of(other_ms), ..pass })
}

/// A quick draft of a pass, with the overhead taken out of its host time.
fn without_overhead(pass: &Pass, overhead_ms: f64) -> Option<Pass> {
    let bins = pass.service_ms.bins().iter().map(|&(ms, count)| (ms - overhead_ms, count));
    let work_ms = pass::line(pass.work_ms.at(overhead_ms), pass.work_ms.slope);
    Some(Pass { service_ms: Histogram::of_bins(bins)?, work_ms, ..pass.clone() })
}
