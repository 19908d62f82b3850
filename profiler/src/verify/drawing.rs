//! Draws predicted against measured.

use itertools::Itertools;
use tailgate_render::chart::{Axis, Chart, DrawError, GREY, Mark, RED, Series, colour};

use super::{Check, Finding};

/// Columns for each doubling, and on each side of the estimate.
const PER_DOUBLING: f64 = 10.0;
const SIDE: usize = 12;

/// One line on a logarithmic scale about the estimate: `|` is the estimate, `]` the bound and `*` the measurement.
pub fn text_plot(check: &Check) -> String {
    let Some((shared_ms, upper_ms)) = check.shared_ms.zip(check.upper_ms) else {
        return String::new();
    };
    let column = |ms: f64| {
        (SIDE as f64 + (ms / shared_ms).log2() * PER_DOUBLING).round().clamp(0.0, 2.0 * SIDE as f64) as usize
    };
    let mut line = ['.'; 2 * SIDE + 1];
    line[SIDE..column(upper_ms)].fill('=');
    line[SIDE] = '|';
    line[column(upper_ms)] = ']';
    line[column(check.measured.ms)] = '*';
    line.iter().collect()
}

/// Each estimate against its measurement, with a whisker up to its bound. A bound holds where it crosses the diagonal.
pub fn svg(checks: &[Check], title: &str) -> Result<String, DrawError> {
    let points = checks.iter().filter(|check| !check.measured.overloaded);
    let points =
        points.filter_map(|c| Some((c.measured.ms, c.shared_ms?, c.upper_ms?, c.finding()))).collect_vec();
    let all_ms = points.iter().flat_map(|&(measured, shared, upper, _)| [measured, shared, upper]);
    let x = Axis::logarithmic("measured, ms", all_ms.clone());
    let y = Axis::logarithmic("estimate and upper bound, ms", all_ms);

    let diagonal = [x.bounds().start, x.bounds().end].map(|ms| (ms, ms));
    let mut series = vec![Series::new(GREY, Mark::ThinLine, diagonal)];
    let kinds = [
        (Finding::Under, "under the bound", colour(0)),
        (Finding::WithinNoise, "over it, within noise", colour(4)),
        (Finding::Over, "over it", RED),
    ];
    for (finding, label, colour) in kinds {
        let points = points.iter().filter(|point| point.3 == finding);
        let whiskers =
            points.clone().map(|&(measured, shared, upper, _)| [(measured, shared), (measured, upper)]);
        series.extend(whiskers.map(|whisker| Series::new(colour, Mark::ThinLine, whisker)));
        let estimates = points.map(|&(measured, shared, ..)| (measured, shared));
        series.push(Series::new(colour, Mark::Dots, estimates).labelled(label));
    }
    Chart::new((640, 600), x, y).titled(title).svg(&series)
}
