//! What each chart shows. However many requests there were, a chart has a few hundred points.

use itertools::Itertools;
use tailgate_render::chart::{Axis, Chart, Colour, DrawError, GREY, Mark, Series, colour};

use crate::{
    capture::{Run, Sample},
    stats::Sorted,
    summary::Row,
};

const HALF: (u32, u32) = (540, 230);
const WIDE: u32 = 1096;
const BINS: usize = 70;
const MOMENTS: f64 = 150.0;

/// A row, with its name and colour in a chart.
pub type Shown<'a> = (String, Colour, &'a Row);

pub fn histogram(rows: &[Shown<'_>]) -> Result<String, DrawError> {
    let x = Axis::logarithmic("latency, ms", rows.iter().flat_map(|(.., row)| row.latencies.iter().copied()));
    let (start, decades) = (x.bounds().start, (x.bounds().end / x.bounds().start).log10());
    let edge = |bin: usize| start * 10f64.powf(decades * bin as f64 / BINS as f64);
    let series = rows.iter().map(|(label, colour, row)| {
        let counts =
            row.latencies.iter().counts_by(|ms| ((ms / start).log10() / decades * BINS as f64) as usize);
        let percent =
            |bin| 100.0 * counts.get(&bin).map_or(0.0, |&count| count as f64 / row.latencies.len() as f64);
        let points = (0..BINS).flat_map(|bin| [(edge(bin), percent(bin)), (edge(bin + 1), percent(bin))]);
        Series::new(*colour, Mark::Area, points).labelled(label)
    });
    let series = series.collect_vec();
    Chart::new(HALF, x, Axis::linear("% of samples", heights(&series).map(|height| 1.05 * height)))
        .svg(&series)
}

/// Each curve ends where its samples do.
pub fn tail(rows: &[Shown<'_>]) -> Result<String, DrawError> {
    let reach = |row: &Row| (row.latencies.len() as f64).clamp(2.0, 1e4);
    let series = rows.iter().map(|(label, colour, row)| {
        let sorted: Sorted = row.latencies.iter().copied().collect();
        let nines = (0..=100).map(|step| reach(row).powf(f64::from(step) / 100.0));
        let points = nines.map(|nines| (nines, sorted.quantile(1.0 - 1.0 / nines)));
        Series::new(*colour, Mark::Line, points).labelled(label)
    });
    let series = series.collect_vec();
    let x = Axis::nines(rows.iter().map(|(.., row)| reach(row)).fold(2.0, f64::max));
    Chart::new(HALF, x, Axis::logarithmic("latency, ms", heights(&series))).svg(&series)
}

/// The slowest response of each moment, for each of the run's tenants.
pub fn latency_over_time(run: &Run) -> Result<String, DrawError> {
    let moment_s = run.seconds / MOMENTS;
    let names = run.tenants.iter().filter(|tenant| !tenant.batch).map(ToString::to_string).unique();
    let series = names.enumerate().map(|(index, label)| {
        let copies = run.tenants.iter().filter(|tenant| tenant.to_string() == label);
        let moments = copies
            .flat_map(|tenant| &tenant.requests)
            .map(|request| ((request.arrival_ms / 1e3 / moment_s) as i64, request.response_ms()));
        let slowest = moments.into_grouping_map().fold(0.0, |slowest, _, ms| ms.max(slowest));
        let in_order = slowest.into_iter().sorted_by_key(|(moment, _)| *moment);
        let points = in_order.map(|(moment, ms)| ((moment as f64 + 0.5) * moment_s, ms));
        Series::new(colour(index), Mark::Line, points).labelled(label)
    });
    let series = series.collect_vec();
    Chart::new((WIDE, 200), seconds(run), Axis::logarithmic("slowest response, ms", heights(&series)))
        .svg(&series)
}

pub fn activity_over_time(run: &Run) -> Result<String, DrawError> {
    let every = run.samples.len().div_ceil(4 * MOMENTS as usize).max(1);
    let series = |label: &str, colour, mark, value: fn(&Sample) -> Option<f64>| {
        let points =
            run.samples.iter().step_by(every).filter_map(|sample| Some((sample.at_ms / 1e3, value(sample)?)));
        Some(Series::new(colour, mark, points).labelled(label)).filter(|one| !one.points.is_empty())
    };
    let series = [
        series("GPU utilisation", GREY, Mark::Area, |sample| sample.utilisation_percent),
        series("SM activity", Colour(40, 44, 52), Mark::Line, |sample| sample.sm_active_percent),
        series("DRAM activity", Colour(140, 100, 200), Mark::Line, |sample| sample.dram_active_percent),
    ];
    Chart::new((WIDE, 140), seconds(run), Axis::linear("%", [100.0]))
        .svg(&series.into_iter().flatten().collect_vec())
}

/// The latency and the total throughput of each rung.
pub fn ladder(rungs: &[&Row]) -> Result<[String; 2], DrawError> {
    let x = Axis::whole("tenants", rungs.iter().map(|rung| rung.tenants).max().unwrap_or(1));
    let curve = |label: &str, colour, value: fn(&Row) -> Option<f64>| {
        let points = rungs.iter().filter_map(|rung| Some((rung.tenants as f64, value(rung)?))).collect_vec();
        [
            Series::new(colour, Mark::Line, points.clone()).labelled(label),
            Series::new(colour, Mark::Dots, points),
        ]
    };
    let intervals = rungs.iter().filter_map(|rung| {
        let points = [(rung.tenants as f64, rung.p99_low_ms?), (rung.tenants as f64, rung.p99_high_ms?)];
        Some(Series::new(colour(1), Mark::Line, points))
    });
    let latency = [
        curve("p99, with its 95% interval", colour(1), |rung| rung.p99_ms),
        curve("p50", colour(0), |rung| rung.p50_ms),
        curve("p99 by CUDA events", GREY, |rung| rung.event_p99_ms),
    ];
    let latency =
        latency.into_iter().flatten().filter(|one| !one.points.is_empty()).chain(intervals).collect_vec();
    let total = curve("all tenants together", colour(2), |rung| Some(rung.throughput * rung.copies as f64));
    let chart = |title: &str, series: &[Series]| {
        Chart::new(HALF, x.clone(), Axis::linear(title, heights(series).map(|height| 1.05 * height)))
            .svg(series)
    };
    Ok([chart("latency, ms", &latency)?, chart("requests a second", &total)?])
}

fn seconds(run: &Run) -> Axis {
    Axis::linear("seconds", [run.seconds])
}

fn heights(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|one| &one.points).map(|point| point.1)
}
