//! Draws predicted against measured.

use itertools::Itertools;
use plotters::prelude::*;
use tailgate_api::units::rounded;

use super::{Comparison, Finding};

/// Columns for each doubling, and on each side of the estimate.
const PER_DOUBLING: f64 = 10.0;
const SIDE: usize = 12;

/// One line on a logarithmic scale about the estimate: `|` is the estimate, `]` the bound and `*` the measurement.
pub fn text_plot(comparison: &Comparison) -> String {
    let Some((shared_ms, upper_ms)) = comparison.shared_ms.zip(comparison.upper_ms) else {
        return String::new();
    };
    let column = |ms: f64| {
        (SIDE as f64 + (ms / shared_ms).log2() * PER_DOUBLING).round().clamp(0.0, 2.0 * SIDE as f64) as usize
    };
    let mut line = ['.'; 2 * SIDE + 1];
    line[SIDE..column(upper_ms)].fill('=');
    line[SIDE] = '|';
    line[column(upper_ms)] = ']';
    line[column(comparison.measured.ms)] = '*';
    line.iter().collect()
}

/// Each estimate against its measurement, with a whisker up to its bound. A bound holds where it crosses the diagonal.
pub fn svg(comparisons: &[Comparison], title: &str) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
    let points = comparisons.iter().filter(|comparison| !comparison.measured.overloaded);
    let points =
        points.filter_map(|c| Some((c.measured.ms, c.shared_ms?, c.upper_ms?, c.finding()))).collect_vec();
    let all_ms = points.iter().flat_map(|&(measured, shared, upper, _)| [measured, shared, upper]);
    let (least, most) =
        all_ms.minmax().into_option().map_or((0.1, 100.0), |(least, most)| (least / 1.5, most * 1.5));

    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, (640, 640)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(title, ("sans-serif", 20))
        .margin(16)
        .set_left_and_bottom_label_area_size(52)
        .build_cartesian_2d((least..most).log_scale(), (least..most).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(RGBColor(242, 242, 242))
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|ms| rounded(*ms))
        .y_label_formatter(&|ms| rounded(*ms))
        .x_desc("measured, ms")
        .y_desc("estimate and upper bound, ms")
        .draw()?;
    chart.draw_series(LineSeries::new([(least, least), (most, most)], BLACK))?;
    let kinds = [
        (Finding::Under, "under the bound", RGBColor(0, 114, 178)),
        (Finding::WithinNoise, "over it, within noise", RGBColor(230, 159, 0)),
        (Finding::Over, "over it", RGBColor(200, 30, 30)),
    ];
    for (finding, label, colour) in kinds {
        let points = points.iter().filter(|point| point.3 == finding);
        chart.draw_series(
            points.clone().map(|&(x, low, high, _)| PathElement::new([(x, low), (x, high)], colour)),
        )?;
        let dots = chart.draw_series(points.map(|&(x, y, ..)| Circle::new((x, y), 3, colour.filled())))?;
        dots.label(label).legend(move |at| Circle::new(at, 3, colour.filled()));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .label_font(("sans-serif", 15))
        .draw()?;
    area.present()?;
    drop(chart);
    drop(area);
    Ok(text)
}
