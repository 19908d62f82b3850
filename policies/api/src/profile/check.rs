//! The ranges within which the model is sound. The CRDs state them too, but files reach us unchecked.

use std::ops::RangeInclusive;

use super::{DETAILS_ANNOTATION, GpuProfileSpec, MAX_EVIDENCE, Pass, WorkloadProfileSpec};

const HOUR_MS: f64 = 3.6e6;

/// A field of a profile that the model cannot work with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct ProfileError {
    field: String,
    problem: String,
}

impl ProfileError {
    fn in_spec(field: &str, problem: String) -> Self {
        Self { field: format!("spec.{field}"), problem }
    }

    pub(super) fn in_annotation(problem: impl ToString) -> Self {
        Self { field: format!("metadata.annotations[{DETAILS_ANNOTATION}]"), problem: problem.to_string() }
    }

    /// The same problem, with a value that the annotation gave.
    pub(super) fn moved_to_annotation(self) -> Self {
        Self::in_annotation(self.to_string().trim_start_matches("spec."))
    }
}

pub fn check_gpu(spec: &GpuProfileSpec) -> Result<(), ProfileError> {
    within("quantumMs", Some(spec.quantum_ms), 0.01..=1000.0)?;
    within("switchMs", Some(spec.switch_ms), 0.0..=100.0)?;
    at_most("driver", spec.driver.as_deref().map(characters), 64)
}

pub fn check_workload(spec: &WorkloadProfileSpec) -> Result<(), ProfileError> {
    check_pass("request", &spec.request)?;
    check_details(spec)?;
    if let Some(stream) = &spec.stream {
        check_pass("stream.token", &stream.token)?;
        for &(tokens, _) in stream.tokens.bins() {
            within("stream.tokens", Some(tokens), 1.0..=100_000.0)?;
        }
    }
    within("batching.width", spec.batching.map(|batching| batching.width.into()), 1.0..=1024.0)?;
    within("batching.growth", spec.batching.map(|batching| batching.growth), 0.0..=1.0)?;
    within("batching.workGrowth", spec.batching.and_then(|batching| batching.work_growth), 0.0..=1.0)?;
    within("batching.threadSlowdown", spec.batching.and_then(|own| own.thread_slowdown), 0.1..=4.0)?;
    within("overheadMs", spec.overhead_ms, 0.0..=HOUR_MS)?;
    within("wakeUp.extraMs", spec.wake_up.map(|wake| wake.extra_ms), 0.0..=HOUR_MS)?;
    within("wakeUp.halfAfterMs", spec.wake_up.map(|wake| wake.half_after_ms), 0.001..=HOUR_MS)?;
    within("wakeUp.launchShare", spec.wake_up.map(|wake| wake.launch_share), 0.0..=1.0)?;
    within("timeToYieldMs", spec.time_to_yield_ms, 0.0..=HOUR_MS)?;
    within("throttling", spec.throttling, 1.0..=10.0)?;
    within("widening", spec.widening, 1.0..=1000.0)?;
    at_most("solo", Some(spec.solo.len()), MAX_EVIDENCE)?;
    at_most("mixes", Some(spec.mixes.len()), MAX_EVIDENCE)?;
    at_most("source.command", spec.source.command.as_deref().map(characters), 4096)?;
    at_most("source.image", spec.source.image.as_deref().map(characters), 512)?;
    at_most("source.driver", spec.source.driver.as_deref().map(characters), 64)
}

pub(super) fn check_details(spec: &WorkloadProfileSpec) -> Result<(), ProfileError> {
    for (index, correction) in spec.corrections.iter().enumerate() {
        within(&format!("corrections[{index}].factor"), Some(correction.factor), 0.01..=100.0)?;
    }
    within("batchTimerMs", spec.batch_timer_ms, 0.0..=HOUR_MS)?;
    within("busyShare", spec.busy_share, 0.01..=1.0)?;
    for (name, one) in
        spec.contention.iter().flat_map(|all| ["memory", "arithmetic"].into_iter().zip(all.both()))
    {
        within(&format!("contention.{name}.slowdown"), Some(one.slowdown), 1.0..=1000.0)?;
        within(&format!("contention.{name}.pressure"), Some(one.pressure), 0.0..=10.0)?;
    }
    Ok(())
}

/// Renaming a profile's GPU model must not turn one mode's measurements into the other's.
pub fn check_mode(
    WorkloadProfileSpec { setup, contention, .. }: &WorkloadProfileSpec,
) -> Result<(), ProfileError> {
    match (setup.sharing.is_time_slicing(), contention) {
        (true, Some(_)) => Err(ProfileError::in_spec(
            "gpuModel",
            format!("it was measured under MPS, and {setup} names no MPS"),
        )),
        (false, None) => Err(ProfileError::in_spec("contention", format!("a profile for {setup} needs it"))),
        _ => Ok(()),
    }
}

fn check_pass(name: &str, pass: &Pass) -> Result<(), ProfileError> {
    let within = |field: &str, value, range| within(&format!("{name}.{field}"), Some(value), range);
    within("workMs.base", pass.work_ms.base, -HOUR_MS..=HOUR_MS)?;
    within("workMs.slope", pass.work_ms.slope, 0.0..=1.0)?;
    within("segments.base", pass.segments.base, -1e6..=1e6)?;
    within("segments.slope", pass.segments.slope, 0.0..=1000.0)?;
    within("segmentsDoubt", pass.segments_doubt.unwrap_or(1.0), 1.0..=1000.0)?;
    within("longestShare", pass.longest_share, 0.0..=1.0)?;
    within("launchShare", pass.launch_share, 0.0..=1.0)
}

fn within(field: &str, value: Option<f64>, range: RangeInclusive<f64>) -> Result<(), ProfileError> {
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    Err(ProfileError::in_spec(
        field,
        format!("{value:?} is not between {} and {}", range.start(), range.end()),
    ))
}

fn at_most(field: &str, length: Option<usize>, limit: usize) -> Result<(), ProfileError> {
    length.filter(|&length| length > limit).map_or(Ok(()), |length| {
        Err(ProfileError::in_spec(field, format!("its length is {length}; the limit is {limit}")))
    })
}

fn characters(text: &str) -> usize {
    text.chars().count()
}
