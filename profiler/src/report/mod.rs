//! A capture as one HTML page.

mod figures;

use figures::Shown;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use tailgate_api::units::{Metric, Millis, rounded};
use tailgate_render::{
    chart::{DrawError, GREY, colour},
    html::{page, table},
};

use crate::{
    capture::{Capture, Kind, Run, Sample},
    stats::mean,
    summary::{Row, Speed, Summary, run_title},
};

/// With more sections than this, all but the first start folded.
const MOST_OPEN: usize = 3;

pub fn html(capture: &Capture, summary: &Summary) -> Result<String, DrawError> {
    let ladders = ladders(summary);
    let mixes = capture.runs.iter().enumerate().filter(|(_, run)| run.kind == Kind::Mix).collect_vec();
    let alone = summary.rows.iter().filter(|row| row.is_alone());
    let classes = alone.clone().map(|row| &row.class).unique().collect_vec();
    let facts = [
        Some(capture.sharing().to_string()),
        capture.gpu.memory.map(|memory| memory.to_string()),
        capture.gpu.driver.as_ref().map(|driver| format!("driver {driver}")),
        capture.date.map(|date| date.strftime("%Y-%m-%d %H:%M UTC").to_string()),
        Some(format!("{} runs", capture.runs.len())),
    ];
    let body = html! {
        h1 { "Sharing one " (capture.gpu.product) }
        p.muted { (facts.into_iter().flatten().join(" · ")) }
        (worst(summary))
        @if !summary.warnings.is_empty() {
            ul.warnings { @for warning in &summary.warnings { li { (warning) } } }
        }
        @for rungs in &ladders {
            h2 { "Ladder of " (rungs[0].label()) }
            div.charts { @for svg in figures::ladder(rungs)? { (PreEscaped(svg)) } }
        }
        h2 { "Results" }
        p.muted {
            "Latency runs from a request's arrival to its answer. DF is p99 shared ÷ p99 alone. Event DF is "
            "the same by CUDA events, which cannot see the wait for a turn. Jitter is p99 ÷ p50."
        }
        div.results { (table(&Row::HEADER, summary.rows.iter().map(Row::cells))) }
        @if !summary.speeds.is_empty() {
            h2 { "Batch work" }
            p.muted {
                "Speed is throughput ÷ throughput alone, and a command's throughput is its launches. Held is the share "
                "of the time in which a job that yields waited for servers."
            }
            div.results { (table(&Speed::HEADER, summary.speeds.iter().map(Speed::cells))) }
        }
        @for command in &summary.batch_commands { p { (command.sentence()) } }
        @if !mixes.is_empty() { h2 { "Shared" } }
        @for (place, (index, run)) in mixes.iter().enumerate() {
            details open[place == 0 || mixes.len() <= MOST_OPEN] {
                summary { (run_title(run)) }
                (mix(*index, run, summary)?)
            }
        }
        @if !classes.is_empty() { h2 { "Alone" } }
        @for class in &classes {
            details open[mixes.is_empty() && classes.len() <= MOST_OPEN] {
                summary { (class) }
                (solo(capture, &alone.clone().filter(|row| row.class == **class).collect_vec())?)
            }
        }
        h2 { "What was measured" }
        (workloads(capture))
        h2 { "The GPU in each run" }
        p.muted { "Means of the samples, taken every 100 ms. Memory is the peak, idle workers included." }
        (runs(capture))
    };
    Ok(page(&format!("tailgate profile: {}", capture.gpu.product), include_str!("style.css"), &body))
}

/// The tenants that were measured with at least two different numbers of copies, and their solo row.
fn ladders(summary: &Summary) -> Vec<Vec<&Row>> {
    let rungs_of = |alone: &Row| {
        let rungs = summary.rows.iter().filter(|row| row.is_like(alone) && row.copies == row.tenants);
        rungs.sorted_by_key(|row| row.tenants).unique_by(|row| row.tenants).collect_vec()
    };
    summary.rows.iter().filter(|row| row.is_alone()).map(rungs_of).filter(|rungs| rungs.len() > 2).collect()
}

fn worst(summary: &Summary) -> Markup {
    let rows =
        summary.rows.iter().filter(|row| !row.saturated).filter_map(|row| Some((row, row.df?, row.p99_ms?)));
    let millis = |ms: f64| Millis(std::time::Duration::from_secs_f64(ms / 1e3));
    html! {
        @if let Some((row, df, p99_ms)) = rows.filter(|row| row.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)) {
            p.lead {
                "The highest DF is " b { (rounded(df)) } ": in " (row.mix) ", the p99 of " (row.label()) " went from "
                (millis(p99_ms / df)) " to " (millis(p99_ms)) "."
            }
        }
    }
}

fn mix(index: usize, run: &Run, summary: &Summary) -> Result<Markup, DrawError> {
    let rows = summary.rows.iter().filter(|row| row.run == index);
    let tenants = rows.clone().map(Row::tenant).unique().collect_vec();
    Ok(html! {
        @for row in rows {
            @let place = tenants.iter().position(|tenant| *tenant == row.tenant()).unwrap_or(0);
            @let alone = summary.rows.iter().find(|other| other.is_alone() && other.is_like(row));
            @let shown = alone.map(|alone| ("alone".into(), GREY, alone)).into_iter();
            h3 { (row.label()) @if let Some(df) = row.df { ": DF " (rounded(df)) } }
            (distributions(&shown.chain([("shared".into(), colour(place), row)]).collect_vec())?)
        }
        (over_time(run)?)
    })
}

/// One class at each of its rates.
fn solo(capture: &Capture, rows: &[&Row]) -> Result<Markup, DrawError> {
    let by_rate = |a: &&&Row, b: &&&Row| a.rate.partial_cmp(&b.rate).unwrap_or(std::cmp::Ordering::Equal);
    let shown = |metric| {
        let rows = rows.iter().filter(|row| row.metric == metric).sorted_by(by_rate).enumerate();
        let paint = |index, row: &Row| row.rate.per_second().map_or(GREY, |_| colour(index));
        rows.map(|(index, &row)| (row.tenant(), paint(index, row), row)).collect_vec()
    };
    let titles = ["Response", "Time to first token", "Time between tokens"];
    let longest =
        rows.iter().map(|row| &capture.runs[row.run]).max_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(html! {
        @for (title, shown) in titles.into_iter().zip(Metric::ALL.map(shown)).filter(|pair| !pair.1.is_empty()) {
            h3 { (title) }
            (distributions(&shown)?)
        }
        @if let Some(run) = longest { (over_time(run)?) }
    })
}

fn distributions(rows: &[Shown<'_>]) -> Result<Markup, DrawError> {
    Ok(html! { div.charts { (PreEscaped(figures::histogram(rows)?)) (PreEscaped(figures::tail(rows)?)) } })
}

fn over_time(run: &Run) -> Result<Markup, DrawError> {
    Ok(html! {
        h3 { "Over time" }
        (PreEscaped(figures::latency_over_time(run)?))
        @if !run.samples.is_empty() { (PreEscaped(figures::activity_over_time(run)?)) }
    })
}

fn workloads(capture: &Capture) -> Markup {
    let tenants = || capture.runs.iter().flat_map(|run| &run.tenants).filter(|tenant| tenant.is_workload());
    let rows = tenants().unique_by(|tenant| &tenant.class).map(|first| {
        let memory =
            tenants().filter(|tenant| tenant.class == first.class).filter_map(|tenant| tenant.memory).max();
        let optional = [first.command.clone(), first.image.clone(), memory.map(|memory| memory.to_string())];
        [first.class.to_string()]
            .into_iter()
            .chain(optional.map(|cell| cell.unwrap_or_else(|| "-".into())))
            .collect()
    });
    table(&["CLASS", "COMMAND", "IMAGE", "PEAK MEMORY"], rows)
}

fn runs(capture: &Capture) -> Markup {
    let header =
        ["RUN", "STOPPED", "SECONDS", "UTILISATION %", "SM %", "DRAM %", "SM MHZ", "WATTS", "MEMORY MIB"];
    let rows = capture.runs.iter().map(|run| {
        let average = |value: fn(&Sample) -> Option<f64>| {
            run.samples.iter().find_map(value).map(|_| mean(run.samples.iter().filter_map(value)))
        };
        let numbers = [
            Some(run.seconds),
            average(|sample| sample.utilisation_percent),
            average(|sample| sample.sm_active_percent),
            average(|sample| sample.dram_active_percent),
            average(|sample| sample.sm_clock_mhz),
            average(|sample| sample.power_watts),
            run.samples.iter().filter_map(|sample| sample.memory_mib).reduce(f64::max),
        ];
        let words = [run_title(run), run.stopped.clone().unwrap_or_else(|| "-".into())];
        words.into_iter().chain(numbers.map(|number| number.map_or("-".into(), rounded))).collect()
    });
    table(&header, rows)
}
