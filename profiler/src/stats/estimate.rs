//! A percentile with its 95% confidence interval.
//!
//! Requests that queue behind one another are slow together, so the usual interval, which takes them to be
//! independent, is too narrow. Here the uncertainty of the share of requests above the percentile is measured
//! from consecutive batches, and mapped back to latencies (Woodruff's method, with batch means).

use super::Sorted;

const BATCHES: usize = 20;
/// Student's t at 95%, for that many batches.
const T: f64 = 2.093;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    /// `None` when there are too few samples to bound it: under 368 for a p99. Tables then show `too few`.
    pub high: Option<f64>,
    /// `high`, or else the largest sample.
    pub high_so_far: f64,
}

impl Estimate {
    /// `samples` are in the order that they were taken.
    pub fn of(samples: &[f64], fraction: f64) -> Option<Self> {
        let count = Some(samples.len()).filter(|&count| count > 0)?;
        let sorted: Sorted = samples.iter().copied().collect();
        let value = sorted.quantile(fraction);
        let mut variance = fraction * (1.0 - fraction) / count as f64;
        if count >= BATCHES {
            let share = |batch: &[f64]| {
                batch.iter().filter(|&&sample| sample > value).count() as f64 / batch.len() as f64
            };
            let batch = |index| &samples[index * count / BATCHES..(index + 1) * count / BATCHES];
            let squares: f64 = (0..BATCHES).map(|index| (share(batch(index)) - share(samples)).powi(2)).sum();
            variance = variance.max(squares / (BATCHES * (BATCHES - 1)) as f64);
        }
        let reach = T * variance.sqrt();
        // With a tail that falls in few batches, the interval reaches past the slowest sample. That sample is
        // then the bound, provided that there are enough to have met the tail at all.
        let met_the_tail = fraction.powf(count as f64) < 0.025;
        let high = met_the_tail.then(|| sorted.quantile(fraction + reach));
        Some(Self {
            value,
            low: sorted.quantile(fraction - reach),
            high,
            high_so_far: high.unwrap_or(sorted.quantile(1.0)),
        })
    }

    pub fn is_within(&self, tolerance: f64) -> bool {
        self.high.is_some_and(|high| (high - self.low) / 2.0 < tolerance * self.value)
    }
}
