//! A chart's axis: its range, its scale and its ticks.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};

/// An axis of whole numbers has at most this many ticks.
const MOST_TICKS: usize = 16;

#[derive(Clone)]
pub struct Axis {
    pub(crate) title: String,
    range: Range<f64>,
    logarithmic: bool,
    ticks: Vec<f64>,
    pub(crate) label: fn(f64) -> String,
}

impl Axis {
    /// From zero to the highest of `values`, with round ticks.
    pub fn linear(title: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let most = values.into_iter().filter(|value| value.is_finite()).fold(1e-3, f64::max);
        let step = round_numbers(most / 6.0..most).next().unwrap_or(most);
        let ticks = (0..).map(|index| f64::from(index) * step).take_while(|&tick| tick <= most).collect();
        Self { title: title.into(), range: 0.0..most, logarithmic: false, ticks, label: plain }
    }

    /// The whole numbers from 1 to `most`.
    pub fn whole(title: impl Into<String>, most: usize) -> Self {
        let ticks = (1..=most).step_by(most.div_ceil(MOST_TICKS).max(1)).map(|tick| tick as f64).collect();
        Self { title: title.into(), range: 0.5..most as f64 + 0.5, logarithmic: false, ticks, label: plain }
    }

    /// Around `values`, which may span decades.
    pub fn logarithmic(title: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        let (least, most) =
            values.into_iter().map(|value| value.max(1e-3)).minmax().into_option().unwrap_or((1.0, 1.0));
        let range = least / 1.15..most * 1.15;
        let ticks = match range.end / range.start {
            // Too narrow to hold two round numbers.
            ..6.0 => {
                Self::linear("", [range.end]).ticks.into_iter().filter(|tick| range.contains(tick)).collect()
            }
            ..1e3 => round_numbers(range.clone()).collect(),
            _ => round_numbers(range.clone())
                .filter(|tick| (tick.log10() - tick.log10().round()).abs() < 1e-9)
                .collect(),
        };
        Self { title: title.into(), range, logarithmic: true, ticks, label: plain }
    }

    /// Percentiles, where each further nine takes as much room as the last. A value is 1 ÷ (1 − fraction).
    pub fn nines(most: f64) -> Self {
        let ticks = [2.0, 10.0, 100.0, 1e3, 1e4].into_iter().filter(|&tick| tick <= most).collect();
        let label = |value: f64| format!("p{}", (1e4 - 1e4 / value).round() / 100.0);
        Self { title: "percentile".into(), range: 1.0..most.max(2.0), logarithmic: true, ticks, label }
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

/// A tick is a round number, but for the error of the arithmetic that made it.
fn plain(tick: f64) -> String {
    ((tick * 1e6).round() / 1e6).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|&tick| (axis.label)(tick)).join(" ")
    }

    #[test]
    fn ticks_are_round_and_few() {
        assert_eq!(labels(&Axis::linear("", [0.35, f64::INFINITY])), "0 0.1 0.2 0.3");
        assert_eq!(labels(&Axis::logarithmic("", [0.4, 30.0])), "0.5 1 2 5 10 20");
        assert_eq!(labels(&Axis::logarithmic("", [0.05, 3e3])), "0.1 1 10 100 1000");
        assert_eq!(labels(&Axis::nines(1e3)), "p50 p90 p99 p99.9");
        assert_eq!(labels(&Axis::whole("", 3)), "1 2 3");
        assert_eq!(Axis::whole("", 100).ticks.len(), 15);
    }
}
