//! The few statistics that fitting and reporting need. Those of an empty sample are 0.

mod estimate;

pub use estimate::Estimate;
use itertools::Itertools;

#[derive(Debug, Clone)]
pub struct Sorted(Vec<f64>);

impl FromIterator<f64> for Sorted {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = values.into_iter().collect_vec();
        values.sort_unstable_by(f64::total_cmp);
        Self(values)
    }
}

impl Sorted {
    /// Takes values that are in order already.
    pub fn from_rising(values: Vec<f64>) -> Self {
        Self(values)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn quantile(&self, fraction: f64) -> f64 {
        let Some(last) = self.0.len().checked_sub(1) else { return 0.0 };
        let position = fraction.clamp(0.0, 1.0) * last as f64;
        let (low, high) = (self.0[position.floor() as usize], self.0[position.ceil() as usize]);
        low + (high - low) * position.fract()
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Sorted::from_iter(values).quantile(0.5)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    if count == 0.0 { 0.0 } else { sum / count }
}

/// The least-squares slope through points, and the share of their variance that it explains.
pub fn regression(points: &[(f64, f64)]) -> (f64, f64) {
    let (x0, y0) = (mean(points.iter().map(|point| point.0)), mean(points.iter().map(|point| point.1)));
    let moment = |product: fn(f64, f64) -> f64| mean(points.iter().map(|(x, y)| product(x - x0, y - y0)));
    let (xx, xy, yy) = (moment(|x, _| x * x), moment(|x, y| x * y), moment(|_, y| y * y));
    if xx < 1e-12 || yy < 1e-12 { (0.0, 0.0) } else { (xy / xx, xy * xy / (xx * yy)) }
}

/// The candidate of least cost; the first, among equals.
pub fn best<T>(candidates: impl IntoIterator<Item = T>, mut cost: impl FnMut(&T) -> f64) -> Option<(T, f64)> {
    let costed = candidates.into_iter().map(|candidate| {
        let cost = cost(&candidate);
        (candidate, cost)
    });
    costed.min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Rounds for a profile, which people read.
pub fn round(value: f64, decimals: i32) -> f64 {
    // Adding zero turns a negative zero into a plain one.
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals) + 0.0
}
