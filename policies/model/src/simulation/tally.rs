//! A percentile of weighted samples, with its sampling error.
//!
//! Latencies that follow each other are far from independent, so the error comes from how much the percentile
//! differs between long stretches of the simulation, and not from the number of samples.

use std::ops::Range;

use super::float::greater;

/// Buckets are the leading bits of a float: 128 to a doubling, from a microsecond to twelve days.
const SHIFT: u32 = 52 - 7;
const LEAST_MS: f64 = 1.0 / 1024.0;
const BUCKETS: usize = 40 << 7;

#[derive(Debug)]
pub(super) struct LatencyCounts {
    fraction: f64,
    stretch: Buckets,
    all: Buckets,
    percentiles_ms: Vec<f64>,
}

#[derive(Debug)]
struct Buckets {
    weights: Vec<f64>,
    /// The buckets outside this are empty, and they are most.
    used: Range<usize>,
    samples: u64,
}

impl LatencyCounts {
    pub fn new(fraction: f64) -> Self {
        let buckets = || Buckets { weights: vec![0.0; BUCKETS], used: 0..0, samples: 0 };
        Self { fraction, stretch: buckets(), all: buckets(), percentiles_ms: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, latency_ms: f64, weight: f64) {
        let bucket = (greater(latency_ms, LEAST_MS).to_bits() - LEAST_MS.to_bits()) >> SHIFT;
        self.stretch.weights[(bucket as usize).min(BUCKETS - 1)] += weight;
        self.stretch.samples += 1;
    }

    pub fn end_stretch(&mut self) {
        let Self { stretch, all, .. } = self;
        stretch.used = used(&stretch.weights);
        self.percentiles_ms.extend(stretch.percentile_ms(self.fraction));
        all.samples += std::mem::take(&mut stretch.samples);
        for bucket in stretch.used.clone() {
            all.weights[bucket] += std::mem::take(&mut stretch.weights[bucket]);
        }
        all.used = used(&all.weights);
    }

    /// How many samples lie beyond the percentile.
    pub fn tail_samples(&self) -> f64 {
        self.all.samples as f64 * (1.0 - self.fraction)
    }

    /// The percentile and its standard error. `None` until two stretches have had samples.
    pub fn result_ms(&self) -> Option<(f64, f64)> {
        let count = Some(self.percentiles_ms.len() as f64).filter(|&count| count >= 2.0)?;
        let percentile_ms = self.all.percentile_ms(self.fraction)?;
        // Measured from the overall percentile, this also counts stretches that are too short to reach the tail.
        let squares: f64 = self.percentiles_ms.iter().map(|ms| (ms - percentile_ms).powi(2)).sum();
        Some((percentile_ms, (squares / (count - 1.0) / count).sqrt()))
    }
}

impl Buckets {
    fn percentile_ms(&self, fraction: f64) -> Option<f64> {
        let mut beyond = self.weights[self.used.clone()].iter().sum::<f64>() * (1.0 - fraction);
        let edge = |bucket: usize| f64::from_bits(LEAST_MS.to_bits() + ((bucket as u64) << SHIFT));
        for (bucket, &weight) in self.weights[..self.used.end].iter().enumerate().rev() {
            if weight > beyond {
                return Some(edge(bucket + 1) - (edge(bucket + 1) - edge(bucket)) * beyond / weight);
            }
            beyond -= weight;
        }
        None
    }
}

/// A range that has every weight in it. Looking at whole blocks is several times faster than looking at each.
fn used(weights: &[f64]) -> Range<usize> {
    let (blocks, _) = weights.as_chunks::<64>();
    let is_used = |block: &[f64; 64]| block.iter().fold(0, |any, weight| any | weight.to_bits()) != 0;
    let first = blocks.iter().position(is_used).unwrap_or(0);
    first * 64..blocks.iter().rposition(is_used).map_or(0, |last| (last + 1) * 64)
}
