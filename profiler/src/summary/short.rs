//! Says how long a trustworthy p99 takes, where a run at a named rate was too short for one.

use crate::capture::{Capture, Kind};

/// With fewer, the chance that none lay beyond the p99 is too high to give it an interval.
const REQUESTS: f64 = 368.0;
/// Two standard errors more, since the number that arrive is a Poisson draw.
const POISSON_MARGIN: f64 = 1.11;

pub fn short_runs(capture: &Capture) -> Vec<String> {
    let solos = capture.runs_of(Kind::Solo).flat_map(|run| &run.tenants);
    let short = solos.filter(|solo| solo.named && (solo.requests.len() as f64) < REQUESTS);
    let sentences = short.filter_map(|solo| {
        let seconds = (POISSON_MARGIN * REQUESTS / solo.rate().per_second()?).ceil();
        Some(format!(
            "{solo} answered {} requests alone, and a trustworthy p99 takes {REQUESTS}: that is --max-time {seconds}s",
            solo.requests.len()
        ))
    });
    sentences.collect()
}
