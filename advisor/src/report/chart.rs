//! One frontier as a chart.

use itertools::Itertools;
use tailgate_model::Limit;
use tailgate_render::chart::{Axis, Chart, GREY, Mark, RED, Series, colour};

use crate::{Deciding, Unit, frontier::Advice};

type Point = (f64, f64);

/// It draws the figure that stops the count, in the unit of that limit. `None` when no rung has a latency.
pub fn frontier(advice: &Advice) -> Option<String> {
    let rungs = advice.frontier.iter().map_while(|rung| rung.prediction).collect_vec();
    let last = rungs.get(advice.replicas).or(rungs.last())?;
    let Deciding { unit, limit, .. } = Deciding::of(advice.limit, last)?;
    let (title, only) = match unit {
        Unit::Df => (format!("DF of {}", advice.measure), Limit { latency: None, ..advice.limit }),
        Unit::Ms => (format!("{}, ms", advice.measure), Limit { df: None, ..advice.limit }),
    };
    let figures = (1..).map(f64::from).zip(rungs.iter().map_while(|rung| Deciding::of(only, rung)));
    let (estimates, bounds): (Vec<_>, Vec<_>) = figures.map(|(x, y)| ((x, y.estimate), (x, y.upper))).unzip();
    // Past the cliff the figures would flatten all that matters.
    let least = limit.max(estimates.first()?.1);
    let top = bounds.iter().map(|(_, figure)| *figure).fold(least, f64::max).min(least * 3.0) * 1.1;

    let (x, y) = (Axis::whole("tenants", advice.frontier.len()), Axis::linear(title, [top]));
    let series = [
        Series::new(colour(0), Mark::Line, cut_off(&bounds, top)).labelled("upper bound"),
        Series::new(GREY, Mark::ThinLine, cut_off(&estimates, top)).labelled("estimate"),
        Series::new(RED, Mark::ThinLine, [(x.bounds().start, limit), (x.bounds().end, limit)])
            .labelled("budget"),
        Series::new(colour(0), Mark::Dots, bounds.iter().copied().take(advice.replicas)),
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
