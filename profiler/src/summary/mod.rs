//! The figures of a capture: each tenant of each mix, against the same tenant alone.
//!
//! Copies of one tenant in a mix are alike, so they are pooled in one row. So are repeats of a solo run.

mod short;
mod speed;
mod table;

use std::io;

use itertools::Itertools;
use serde::Serialize;
pub use short::short_runs;
pub use speed::Speed;
use tailgate_api::units::{Burst, Class, Memory, Metric, Rate};

use crate::{
    capture::{Capture, Device, Kind, Label, Request, Run, Tenant},
    stats::{Estimate, median, round},
};

/// One metric of one tenant, alone or in a mix. Times are in milliseconds.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// The run's index in the capture.
    pub run: usize,
    /// `alone`, or the tenants of the mix.
    pub mix: String,
    pub tenants: usize,
    pub class: Class,
    pub rate: Rate,
    pub copies: usize,
    pub metric: Metric,
    pub requests: usize,
    pub failed: u64,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p99_low_ms: Option<f64>,
    pub p99_high_ms: Option<f64>,
    /// p99 ÷ p50.
    pub jitter: Option<f64>,
    /// Requests a second, for each copy.
    pub throughput: f64,
    /// As a fraction of the throughput alone.
    pub throughput_change: Option<f64>,
    pub df: Option<f64>,
    pub event_p99_ms: Option<f64>,
    pub event_df: Option<f64>,
    /// It fell behind its arrivals, so its latency grows with the length of the run.
    pub saturated: bool,
    #[serde(rename = "memoryMiB")]
    pub memory: Option<Memory>,
    pub burst: Option<Burst>,
    #[serde(rename = "yield")]
    pub yields: bool,
    /// The metric's samples, in order of arrival.
    #[serde(skip)]
    pub latencies: Vec<f64>,
}

impl Row {
    pub fn is_alone(&self) -> bool {
        self.tenants == 1
    }

    pub fn tenant(&self) -> String {
        Label { class: &self.class, rate: Some(self.rate), burst: self.burst, yields: self.yields }
            .to_string()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.tenant() == other.tenant() && self.metric == other.metric
    }
}

/// What the probe saw of a class that runs beside it without a break.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchCommand {
    pub class: Class,
    pub turns_per_second: f64,
    /// The share of the time that it kept the probe off the GPU. Always busy is a little over a half.
    pub probe_paused: f64,
    /// The GPU's mean utilisation with it alone, as a share.
    pub duty_cycle: Option<f64>,
    #[serde(rename = "memoryMiB")]
    pub memory: Option<Memory>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub gpu: Device,
    pub rows: Vec<Row>,
    pub batch_commands: Vec<BatchCommand>,
    pub speeds: Vec<Speed>,
    pub warnings: Vec<String>,
}

impl Summary {
    pub fn of(capture: &Capture) -> Self {
        let runs = || capture.runs.iter().enumerate();
        let mut rows = Vec::new();
        let solos = || runs().filter(|(_, run)| run.kind == Kind::Solo);
        for (index, first) in solos().unique_by(|(_, run)| run_title(run)) {
            let repeats = solos().map(|(_, run)| run).filter(|run| run_title(run) == run_title(first));
            rows.extend(pool(index, first, &repeats.map(|run| (&run.tenants[0], run.seconds)).collect_vec()));
        }
        let alone = rows.clone();
        for (index, run) in runs().filter(|(_, run)| run.kind == Kind::Mix) {
            for first in run.tenants.iter().unique_by(|tenant| tenant.to_string()) {
                let copies = run.tenants.iter().filter(|tenant| tenant.is_like(first));
                let shared = pool(index, run, &copies.map(|tenant| (tenant, run.seconds)).collect_vec());
                rows.extend(shared.into_iter().map(|row| against(row, &alone)));
            }
        }
        let warned =
            |run: &Run| run.warnings.iter().map(|text| format!("{}: {text}", run_title(run))).collect_vec();
        Self {
            gpu: capture.gpu.clone(),
            rows,
            batch_commands: capture
                .runs_of(Kind::Turns)
                .filter_map(|run| batch_command(capture, run))
                .collect(),
            speeds: Speed::all(capture),
            warnings: capture.runs.iter().flat_map(warned).collect(),
        }
    }

    /// No cell begins like a formula: classes begin with a letter or a digit, and the rest are numbers.
    pub fn write_csv(&self, output: impl io::Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(output);
        self.rows.iter().try_for_each(|row| writer.serialize(row))?;
        writer.flush()
    }
}

/// Names a mix: `fft@200 + 3 × gemm@max`.
pub fn title(tenants: impl Iterator<Item = String>) -> String {
    let counted = |(count, name)| if count == 1 { name } else { format!("{count} × {name}") };
    tenants.dedup_with_count().map(counted).join(" + ")
}

pub fn run_title(run: &Run) -> String {
    title(run.tenants.iter().map(Tenant::to_string))
}

/// Whether a paced tenant answered what arrived, without a queue that grew through the run.
pub fn keeps_up(tenant: &Tenant, seconds: f64) -> bool {
    let Some(rate) = tenant.rate().per_second() else { return true };
    let (answered, third) = (tenant.requests.len() as f64, tenant.requests.len() / 3);
    let median = |requests: &[Request]| median(requests.iter().map(Request::response_ms));
    let (early_ms, late_ms) = (median(&tenant.requests[..third]), median(&tenant.requests[2 * third..]));
    let growing = third >= 10 && late_ms > 1.5 * early_ms && late_ms - early_ms > 0.03 * seconds * 1e3;
    // Those that arrived in the last moments had no time to be answered, and the count is a Poisson draw, which
    // bursts spread further.
    let due = rate * (seconds - early_ms / 1e3).max(0.0);
    let spread = 2.0 * tenant.burst.unwrap_or(Burst::POISSON).get() - 1.0;
    !growing && answered >= 0.9 * due - 3.0 * (due * spread).sqrt()
}

/// The rows of like tenants, each with the length of its run: one row, or three for a stream.
fn pool(index: usize, run: &Run, copies: &[(&Tenant, f64)]) -> Vec<Row> {
    let first = copies[0].0;
    let mut requests = copies.iter().flat_map(|(tenant, _)| &tenant.requests).collect_vec();
    if run.kind == Kind::Mix {
        requests.sort_by(|a, b| a.arrival_ms.total_cmp(&b.arrival_ms));
    }
    let row = |metric| {
        let latencies = Request::latencies(requests.iter().copied(), metric);
        let (p50_ms, p99) = (percentile(&latencies, 0.5), Estimate::of(&latencies, 0.99));
        let events = requests.iter().filter_map(|request| request.gpu_ms).collect_vec();
        Row {
            run: index,
            mix: if run.kind == Kind::Solo { "alone".into() } else { run_title(run) },
            tenants: run.tenants.len(),
            class: first.class.clone(),
            rate: first.rate(),
            copies: copies.len().min(run.tenants.len()),
            metric,
            requests: requests.len(),
            failed: copies.iter().map(|(tenant, _)| tenant.failed).sum(),
            p50_ms,
            p95_ms: percentile(&latencies, 0.95),
            p99_ms: p99.map(|p99| tidy(p99.value)),
            p99_low_ms: p99.map(|p99| tidy(p99.low)),
            p99_high_ms: p99.and_then(|p99| p99.high).map(tidy),
            jitter: ratio(p99.map(|p99| p99.value), p50_ms),
            throughput: tidy(requests.len() as f64 / copies.iter().map(|(_, seconds)| seconds).sum::<f64>()),
            throughput_change: None,
            df: None,
            event_p99_ms: percentile(&events, 0.99),
            event_df: None,
            saturated: copies.iter().any(|(tenant, seconds)| !keeps_up(tenant, *seconds)),
            memory: copies.iter().filter_map(|(tenant, _)| tenant.memory).max(),
            burst: first.burst,
            yields: first.yields,
            latencies,
        }
    };
    let has_figures =
        |row: &Row| !first.batch && (row.metric == Metric::Response || !row.latencies.is_empty());
    Metric::ALL.into_iter().map(row).filter(has_figures).collect()
}

fn against(row: Row, solos: &[Row]) -> Row {
    let Some(alone) = solos.iter().find(|alone| alone.is_like(&row)) else { return row };
    Row {
        throughput_change: ratio(Some(row.throughput), Some(alone.throughput)).map(|ratio| tidy(ratio - 1.0)),
        df: ratio(row.p99_ms, alone.p99_ms),
        event_df: ratio(row.event_p99_ms, alone.event_p99_ms),
        ..row
    }
}

fn percentile(samples: &[f64], fraction: f64) -> Option<f64> {
    Estimate::of(samples, fraction).map(|estimate| tidy(estimate.value))
}

fn ratio(above: Option<f64>, below: Option<f64>) -> Option<f64> {
    Some(above? / below?).filter(|ratio| ratio.is_finite()).map(tidy)
}

/// Drops the digits that are only noise, since people also read the JSON and the CSV.
fn tidy(value: f64) -> f64 {
    round(value, 4)
}

fn batch_command(capture: &Capture, turns: &Run) -> Option<BatchCommand> {
    let command = turns.tenants.iter().find(|tenant| tenant.batch).filter(|_| turns.tenants.len() == 2)?;
    let pauses = &turns.tenants.iter().find(|tenant| tenant.is_probe())?.pauses;
    let alone = capture.runs_of(Kind::Solo).filter(|run| run.tenants[0].class == command.class);
    let busy =
        alone.flat_map(|run| &run.samples).filter_map(|sample| sample.utilisation_percent).collect_vec();
    Some(BatchCommand {
        class: command.class.clone(),
        turns_per_second: pauses.len() as f64 / turns.seconds,
        probe_paused: pauses.iter().map(|pause| pause.length_ms()).sum::<f64>() / (turns.seconds * 1e3),
        duty_cycle: ratio(Some(busy.iter().sum()), Some(100.0 * busy.len() as f64)),
        memory: command.memory,
    })
}

#[cfg(test)]
mod tests;
