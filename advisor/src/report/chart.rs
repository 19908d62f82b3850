//! One frontier as a chart.

use itertools::Itertools;
use tailgate_api::units::milliseconds;
use tailgate_render::chart::{Axis, Chart, Mark, RED, Series, colour};

use crate::frontier::{Advice, Rung};

type Point = (f64, f64);

/// `None` when no rung has a latency.
pub fn frontier(advice: &Advice) -> Option<String> {
    let points = |of: fn(&Rung) -> Option<f64>| {
        advice.frontier.iter().map_while(|rung| Some((rung.tenants as f64, of(rung)?))).collect_vec()
    };
    let (estimates, bounds) = (points(|rung| rung.shared_ms), points(|rung| rung.upper_ms));
    let solo = estimates.first()?.1;
    let by_df = advice.limit.df.map(|df| df.get() * solo);
    let limit = by_df.into_iter().chain(advice.limit.latency.map(milliseconds)).reduce(f64::min)?;
    // Past the cliff the latencies would flatten all that matters.
    let highest = bounds.iter().map(|(_, ms)| *ms).fold(limit.max(solo), f64::max);
    let top = highest.min(limit.max(solo) * 3.0) * 1.1;

    let (x, y) = (
        Axis::whole("tenants", advice.frontier.len()),
        Axis::linear(format!("{}, ms", advice.measure), [top]),
    );
    let series = [
        Series::new(RED, Mark::ThinLine, [(x.bounds().start, limit), (x.bounds().end, limit)]),
        Series::new(colour(0), Mark::ThinLine, cut_off(&bounds, top)),
        Series::new(colour(0), Mark::Line, cut_off(&estimates, top)),
        Series::new(colour(0), Mark::Dots, estimates.iter().copied().take(advice.replicas)),
    ];
    Chart::new((440, 220), x, y).svg(&series).ok()
}

/// The line up to where it first crosses `top`.
fn cut_off(points: &[Point], top: f64) -> Vec<Point> {
    let mut line = points.iter().copied().take_while(|(_, ms)| *ms <= top).collect_vec();
    if let (Some(&(tenants, below)), Some(&(_, above))) = (line.last(), points.get(line.len())) {
        line.push((tenants + (top - below) / (above - below), top));
    }
    line
}
