//! Lines on two axes, as SVG. Every chart of the report is one of these.

use std::ops::Range;

use itertools::Itertools;
use plotters::{
    coord::ranged1d::{DefaultFormatting, KeyPointHint},
    prelude::*,
};
use tailgate_api::units::rounded;

pub type DrawError = DrawingAreaErrorKind<std::io::Error>;

pub const GREY: RGBColor = RGBColor(130, 138, 148);
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];
const FONT: (&str, u32) = ("sans-serif", 15);

pub fn colour(index: usize) -> RGBColor {
    COLOURS[index % COLOURS.len()]
}

#[derive(Clone)]
pub struct Axis {
    title: &'static str,
    range: Range<f64>,
    logarithmic: bool,
    ticks: Vec<f64>,
    label: fn(f64) -> String,
}

impl Axis {
    /// From zero to the highest of `values`, with round ticks.
    pub fn linear(title: &'static str, values: impl IntoIterator<Item = f64>) -> Self {
        let most = values.into_iter().filter(|value| value.is_finite()).fold(1e-3, f64::max);
        let step = round_numbers(most / 6.0..most).next().unwrap_or(most);
        let ticks = (0..).map(|index| f64::from(index) * step).take_while(|&tick| tick <= most).collect();
        Self { title, range: 0.0..most, logarithmic: false, ticks, label: rounded }
    }

    /// The whole numbers from 1 to `most`.
    pub fn whole(title: &'static str, most: usize) -> Self {
        let ticks = (1..=most).map(|tick| tick as f64).collect();
        Self { title, range: 0.5..most as f64 + 0.5, logarithmic: false, ticks, label: rounded }
    }

    /// Around `values`, for latencies, which span decades.
    pub fn logarithmic(title: &'static str, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) =
            values.into_iter().map(|value| value.max(1e-3)).minmax().into_option().unwrap_or((1.0, 1.0));
        let range = least / 1.15..most * 1.15;
        let ticks = match range.end / range.start {
            // Too narrow to hold two round numbers.
            ..6.0 => Self::linear(title, [range.end])
                .ticks
                .into_iter()
                .filter(|tick| range.contains(tick))
                .collect(),
            ..1e3 => round_numbers(range.clone()).collect(),
            _ => round_numbers(range.clone())
                .filter(|tick| (tick.log10() - tick.log10().round()).abs() < 1e-9)
                .collect(),
        };
        Self { title, range, logarithmic: true, ticks, label: rounded }
    }

    /// Percentiles, where each further nine takes as much room as the last. A value is 1 ÷ (1 − fraction).
    pub fn nines(most: f64) -> Self {
        let ticks = [2.0, 10.0, 100.0, 1e3, 1e4].into_iter().filter(|&tick| tick <= most).collect();
        let label = |value: f64| format!("p{}", (1e4 - 1e4 / value).round() / 100.0);
        Self { title: "percentile", range: 1.0..most.max(2.0), logarithmic: true, ticks, label }
    }

    pub fn bounds(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// The numbers 1, 2 and 5 times a power of ten.
fn round_numbers(range: Range<f64>) -> impl Iterator<Item = f64> {
    let all = (-4..14).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    all.filter(move |number| range.contains(number))
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let scaled = |value: f64| if self.logarithmic { value.ln() } else { value };
        let (start, end) = (scaled(self.range.start), scaled(self.range.end));
        let share = (scaled(value.clamp(self.range.start, self.range.end)) - start) / (end - start);
        from + (share * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        self.bounds()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    Area,
    Dots,
}

pub struct Series {
    /// Without one, it stays out of the legend.
    pub label: String,
    pub colour: RGBColor,
    pub mark: Mark,
    pub points: Vec<(f64, f64)>,
}

/// The legend has a strip of its own above the plot, where it hides nothing.
pub fn draw((width, height): (u32, u32), x: Axis, y: Axis, series: &[Series]) -> Result<String, DrawError> {
    let (mut legend, mut at) = (Vec::new(), (58, 12));
    for one in series.iter().filter(|one| !one.label.is_empty()) {
        let room = 34 + 13 * one.label.chars().count() as i32 / 2;
        if at.0 > 58 && at.0 + room > width as i32 {
            at = (58, at.1 + 18);
        }
        legend.push((at, one));
        at.0 += room;
    }
    let top = at.1 as u32 + 16;

    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (width, top + height)).into_drawing_area();
    area.fill(&WHITE)?;
    for ((left, middle), one) in legend {
        area.draw(&Rectangle::new([(left, middle - 3), (left + 14, middle + 3)], one.colour.filled()))?;
        area.draw(&Text::new(one.label.as_str(), (left + 19, middle - 5), FONT))?;
    }
    let mut chart = ChartBuilder::on(&area)
        .margin_top(top)
        .margin_right(20)
        .x_label_area_size(42)
        .y_label_area_size(58)
        .build_cartesian_2d(x.clone(), y.clone())?;
    chart
        .configure_mesh()
        .bold_line_style(RGBColor(234, 236, 239))
        .axis_style(GREY)
        .label_style(FONT)
        .x_label_formatter(&|value| (x.label)(*value))
        .y_label_formatter(&|value| (y.label)(*value))
        .x_desc(x.title)
        .y_desc(y.title)
        .draw()?;
    for Series { colour, mark, points, .. } in series {
        let points = points.iter().copied();
        match mark {
            Mark::Line => chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?,
            Mark::Area => {
                chart.draw_series(AreaSeries::new(points, 0.0, colour.mix(0.3)).border_style(colour))?
            }
            Mark::Dots => chart.draw_series(points.map(|point| Circle::new(point, 3, colour.filled())))?,
        };
    }
    area.present()?;
    drop(chart);
    drop(area);
    Ok(svg)
}
