//! What GPUs and nodes cost.

use std::{iter::Sum, str::FromStr};

use tailgate_api::{keys, node::Node};

/// The hours in a mean month.
const MONTH: f64 = 730.0;

/// A price for an hour, in any currency.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Price(f64);

impl Price {
    pub(super) fn of_node(node: &Node) -> Option<Self> {
        node.labels.get(keys::NODE_PRICE)?.parse().ok()
    }

    pub(super) fn times(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }

    /// What so many cost in a month.
    pub fn per_month(self, count: usize) -> f64 {
        (self.0 * count as f64 * MONTH * 100.0).round() / 100.0
    }
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        Self(prices.fold(0.0, |sum, price| sum + price.0))
    }
}

impl FromStr for Price {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let price = text.trim().parse().ok().filter(|price| (0.0..=1e9).contains(price));
        price.map(Self).ok_or("a price is a plain number for one hour, such as 3.50")
    }
}
