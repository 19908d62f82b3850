//! What every profile has, however its passes are fitted.

use itertools::Itertools;
use tailgate_api::{
    profile::{Histogram, Pass, Source, WorkloadProfileSpec, command_outline},
    units::Class,
};
use tailgate_model::Gpu;

use super::ClassError;
use crate::{
    capture::{Capture, Kind, Run, Sample, Tenant},
    stats::{mean, round},
    workload::Builtin,
};

pub const MIN_REQUESTS: usize = 3;

pub fn answering_solos<'c>(capture: &'c Capture, class: &Class) -> Result<Vec<&'c Tenant>, ClassError> {
    let solos = capture
        .solos(class)
        .map(|(solo, _)| solo)
        .filter(|solo| solo.requests.len() >= MIN_REQUESTS)
        .collect_vec();
    if solos.is_empty() { Err(ClassError::NoSolo(MIN_REQUESTS)) } else { Ok(solos) }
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
            command_digest: tenants.iter().find_map(|tenant| tenant.command_digest),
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
        time_to_yield_ms: capture.time_to_yield_ms(class),
        throttling: None,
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

/// How many times slower the clock was held in the run that was throttled most, if that is enough to matter.
pub fn throttling<'a>(capture: &Capture, runs: impl Iterator<Item = &'a Run>) -> Option<f64> {
    const NEGLIGIBLE: f64 = 1.02;
    let clocks_mhz =
        capture.runs.iter().flat_map(|run| &run.samples).filter_map(|sample| sample.sm_clock_mhz);
    let highest_mhz = clocks_mhz.reduce(f64::max)?;
    let slowdown = |sample: &Sample| {
        let held_mhz = sample.sm_clock_mhz.filter(|&mhz| mhz > 0.0 && !sample.throttling.is_empty());
        held_mhz.map_or(1.0, |mhz| highest_mhz / mhz)
    };
    let most = runs.map(|run| mean(run.samples.iter().map(slowdown))).reduce(f64::max)?;
    (most > NEGLIGIBLE).then(|| round(most.min(10.0), 2))
}
