//! Puts one class's profile together.

use itertools::Itertools;
use tailgate_api::{
    profile::{GpuProfileSpec, Histogram, Pass, Source, Stream, WorkloadProfileSpec, command_outline},
    units::{Class, Rate},
};
use tailgate_model::{Gpu, Workload};

use super::{
    ClassError, batch,
    batching::{self, Intake},
    contention::Scales,
    corrections, evidence, mps, named, pass,
    replay::Replay,
    service::Services,
    syncs,
    turns::{ObservedPass, TurnsRun},
};
use crate::{
    capture::{Capture, Kind, Tenant},
    stats::{Sorted, mean},
    workload::Builtin,
};

pub const MIN_REQUESTS: usize = 3;

pub fn fit(
    capture: &Capture,
    class: &Class,
    scheduler: &GpuProfileSpec,
    gpu: &Gpu,
    notes: &mut Vec<String>,
) -> Result<WorkloadProfileSpec, ClassError> {
    let named = named::rates(capture, class);
    let mut spec = match capture.sharing().mps_replicas() {
        None => time_sliced(capture, class, scheduler, gpu, &named)?,
        Some(replicas) => {
            let contention = Scales::of(capture, replicas)?.fit(capture, class)?;
            WorkloadProfileSpec { contention: Some(contention), ..mps::fit(capture, class, gpu, &named)? }
        }
    };
    let mut tenants =
        capture.runs.iter().flat_map(|run| &run.tenants).filter(|tenant| tenant.class == *class);
    spec.source.command_digest = tenants.find_map(|tenant| tenant.command_digest);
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

pub fn answering_solos<'c>(capture: &'c Capture, class: &Class) -> Result<Vec<&'c Tenant>, ClassError> {
    let solos = capture.runs_of(Kind::Solo).flat_map(|run| &run.tenants);
    let solos =
        solos.filter(|solo| solo.class == *class && solo.requests.len() >= MIN_REQUESTS).collect_vec();
    if solos.is_empty() { Err(ClassError::NoSolo(MIN_REQUESTS)) } else { Ok(solos) }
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

pub fn token_counts(solos: &[&Tenant]) -> Option<Histogram> {
    Histogram::of(
        solos.iter().flat_map(|solo| &solo.requests).map(|request| request.tokens_ms.len().max(1) as f64),
    )
}

/// The spec of a server that takes one request at a time, with no evidence yet.
pub fn base_spec(capture: &Capture, class: &Class, gpu: &Gpu, request: Pass) -> WorkloadProfileSpec {
    let runs = capture.runs.iter().filter(|run| run.kind != Kind::Mix);
    let tenants = runs.flat_map(|run| &run.tenants).filter(|tenant| tenant.class == *class).collect_vec();
    WorkloadProfileSpec {
        class: class.clone(),
        setup: gpu.setup().clone(),
        memory: tenants.iter().filter_map(|tenant| tenant.memory).max(),
        burst: tenants.iter().filter_map(|tenant| tenant.burst).max_by(|a, b| a.get().total_cmp(&b.get())),
        source: Source {
            command: tenants.iter().find_map(|tenant| Some(cut(&outline(tenant.command.as_deref()?), 4096))),
            command_digest: None,
            image: tenants.iter().find_map(|tenant| Some(cut(tenant.image.as_deref()?, 512))),
            driver: gpu.driver().map(str::to_owned),
            date: capture.date.map(|date| date.to_string()),
        },
        batch: false,
        request,
        stream: None,
        batching: None,
        overhead_ms: None,
        wake_up: None,
        batch_timer_ms: None,
        prefill_with_decode: false,
        busy_share: None,
        time_to_yield_ms: capture
            .runs_of(Kind::Solo)
            .flat_map(|run| &run.tenants)
            .filter(|tenant| tenant.class == *class)
            .filter_map(|tenant| tenant.activity?.time_to_yield_ms)
            .reduce(f64::max)
            .map(|time| time.min(3_600_000.0)),
        contention: None,
        corrections: Vec::new(),
        widening: None,
        default_rate: None,
        solo: Vec::new(),
        measured_df: None,
        mixes: Vec::new(),
    }
}

/// An older capture has the whole command line.
fn outline(command: &str) -> String {
    let is_builtin = command.strip_prefix("built-in ").is_some_and(|rest| rest.parse::<Builtin>().is_ok());
    if is_builtin { command.into() } else { command_outline(command) }
}

/// Text within a field's limit.
pub fn cut(text: &str, characters: usize) -> String {
    text.chars().take(characters).collect()
}
