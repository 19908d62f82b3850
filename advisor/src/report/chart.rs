//! One frontier as SVG. The chart has only numbers and words of our own, so nothing in it needs escaping.

use plotters::prelude::*;
use tailgate_api::units::{milliseconds, rounded};

use crate::frontier::{Advice, Rung};

const INK: RGBColor = RGBColor(0x25, 0x63, 0xa8);
const LIMIT: RGBColor = RGBColor(0xc6, 0x28, 0x28);

/// `None` when no rung has a latency.
pub fn frontier(advice: &Advice) -> Option<String> {
    let points = |of: fn(&Rung) -> Option<f64>| -> Vec<(usize, f64)> {
        advice.frontier.iter().map_while(|rung| Some((rung.tenants, of(rung)?))).collect()
    };
    let (estimates, bounds) = (points(|rung| rung.shared_ms), points(|rung| rung.upper_ms));
    let solo = estimates.first()?.1;
    let by_df = advice.limit.df.map(|df| df.get() * solo);
    let limit = by_df.into_iter().chain(advice.limit.latency.map(milliseconds)).reduce(f64::min)?;
    // Past the cliff the latencies would flatten all that matters.
    let highest = bounds.iter().map(|(_, ms)| *ms).fold(limit.max(solo), f64::max);
    let (top, last) = (highest.min(limit.max(solo) * 3.0) * 1.1, advice.frontier.len());
    let visible = |points: &[(usize, f64)]| -> Vec<(f64, f64)> {
        let mut line: Vec<_> =
            points.iter().map(|&(n, ms)| (n as f64, ms)).take_while(|(_, ms)| *ms <= top).collect();
        if let (Some(&(n, below)), Some(&(_, above))) = (line.last(), points.get(line.len())) {
            line.push((n + (top - below) / (above - below), top));
        }
        line
    };

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (440, 240)).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin(8).x_label_area_size(38).y_label_area_size(52);
        let mut chart = builder.build_cartesian_2d(0.7..last as f64 + 0.3, 0.0..top).ok()?;
        (chart.configure_mesh())
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 15))
            .y_labels(6)
            .x_label_formatter(&|tenants| rounded(*tenants))
            .y_label_formatter(&|ms| rounded(*ms))
            .x_desc("tenants")
            .y_desc(format!("{}, ms", advice.measure))
            .draw()
            .ok()?;
        chart.draw_series(LineSeries::new([(0.7, limit), (last as f64 + 0.3, limit)], LIMIT)).ok()?;
        chart.draw_series(LineSeries::new(visible(&bounds), INK.mix(0.5))).ok()?;
        chart.draw_series(LineSeries::new(visible(&estimates), INK.stroke_width(2))).ok()?;
        let within = estimates.iter().take(advice.replicas);
        chart.draw_series(within.map(|&(n, ms)| Circle::new((n as f64, ms), 4, INK.filled()))).ok()?;
        area.present().ok()?;
    }
    Some(svg)
}
