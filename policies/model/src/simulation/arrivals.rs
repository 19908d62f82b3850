//! When requests arrive. They are drawn only as they are served, so a backlog costs no memory and no time.

use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;

pub(super) type Random = Xoshiro256PlusPlus;

/// Rarer arrivals than this would take the clock to where an `f64` cannot count microseconds.
pub(super) const MIN_PER_MS: f64 = 1e-6;

#[derive(Debug, Clone)]
pub(super) enum Arrivals {
    /// Each request follows the answer to the one before.
    BackToBack,
    /// More requests wait than can ever be served.
    Flood,
    Paced(Paced),
}

/// Poisson arrivals of bursts, whose sizes are geometric.
///
/// The stream is a sum of layers, each with its own seed. Tenants given the same layers get those arrivals at the
/// same moments, and each of them still sees a Poisson stream.
#[derive(Debug, Clone)]
pub(super) struct Paced {
    /// Most streams have one layer, and are copied often, so only further ones are on the heap.
    layer: Option<Layer>,
    further: Vec<Layer>,
    /// The chance that a burst goes on after a request.
    more: f64,
    /// Arrivals that really happened, the latest first, in place of layers.
    recorded_ms: Vec<f64>,
    next_ms: f64,
}

#[derive(Debug, Clone)]
struct Layer {
    next_ms: f64,
    mean_gap_ms: f64,
    random: Random,
}

impl Layer {
    #[inline]
    fn take(&mut self) -> f64 {
        let next_ms = self.next_ms + self.mean_gap_ms * self.random.sample::<f64, _>(Exp1);
        std::mem::replace(&mut self.next_ms, next_ms)
    }
}

impl Paced {
    /// Each layer is a seed and its bursts per millisecond.
    pub fn new(layers: impl IntoIterator<Item = (u64, f64)>, burst: f64) -> Self {
        let layer = |(seed, per_ms): (u64, f64)| {
            let mean_gap_ms = 1.0 / per_ms.max(MIN_PER_MS);
            let mut layer = Layer { next_ms: 0.0, mean_gap_ms, random: Random::seed_from_u64(seed) };
            layer.take();
            layer
        };
        let mut layers = layers.into_iter().map(layer);
        let (layer, further) = (layers.next(), layers.collect());
        let mut paced =
            Self { layer, further, more: 1.0 - 1.0 / burst, recorded_ms: Vec::new(), next_ms: 0.0 };
        paced.start_burst();
        paced
    }

    pub fn recorded(arrivals_ms: &[f64]) -> Self {
        let recorded_ms = arrivals_ms.iter().rev().copied().collect();
        let mut paced = Self { layer: None, further: Vec::new(), more: 0.0, recorded_ms, next_ms: 0.0 };
        paced.start_burst();
        paced
    }

    pub fn bursts_per_ms(&self) -> f64 {
        self.layer.iter().chain(&self.further).map(|layer| 1.0 / layer.mean_gap_ms).sum()
    }

    pub fn burst(&self) -> f64 {
        1.0 / (1.0 - self.more)
    }

    #[inline]
    pub fn peek(&self) -> f64 {
        self.next_ms
    }

    #[inline]
    pub fn take(&mut self, random: &mut Random) -> f64 {
        let arrival_ms = self.next_ms;
        if self.more == 0.0 || random.random::<f64>() >= self.more {
            self.start_burst();
        }
        arrival_ms
    }

    #[inline]
    fn start_burst(&mut self) {
        let first = self.layer.as_mut().map(|layer| {
            self.further
                .iter_mut()
                .fold(layer, |first, other| if other.next_ms < first.next_ms { other } else { first })
        });
        self.next_ms = first.map(Layer::take).or_else(|| self.recorded_ms.pop()).unwrap_or(f64::INFINITY);
    }
}
