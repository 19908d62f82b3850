//! A measured distribution, small enough for a resource.
//!
//! Close samples are merged into their mean. Unlike a list of quantiles this keeps the mean exact, keeps one slow
//! request in ten thousand, and invents no requests between a cheap kind and a dear one.

use std::{borrow::Cow, fmt, str::FromStr};

use itertools::Itertools;

const MAX_BINS: usize = 96;
const MIN_VALUE: f64 = 1e-4;
const MAX_VALUE: f64 = 3.6e6;

/// Values with how often each was seen, written `0.245:120 0.252:300`. It is never empty.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Histogram(Vec<(f64, u32)>);

impl Histogram {
    /// `None` without samples.
    pub fn of(samples: impl IntoIterator<Item = f64>) -> Option<Self> {
        Self::of_bins(samples.into_iter().map(|sample| (sample, 1)))
    }

    /// Makes a histogram from values, each with the number of samples that it stands for.
    pub fn of_bins(bins: impl IntoIterator<Item = (f64, u32)>) -> Option<Self> {
        let bins = bins.into_iter().map(|(value, count)| (value.clamp(MIN_VALUE, MAX_VALUE), count));
        let sorted = bins.filter(|&(_, count)| count > 0).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let merge = |bins: &[(f64, u32)]| {
            let bins = Self(bins.to_vec());
            ((bins.mean() * 1e4).round() / 1e4, bins.count() as u32)
        };
        let merged = |width: f64| {
            let close = sorted.chunk_by(|a, b| (a.0.ln() / width).floor() == (b.0.ln() / width).floor());
            Some(close.map(merge).collect_vec()).filter(|bins| (1..=MAX_BINS).contains(&bins.len()))
        };
        std::iter::successors(Some(0.02), |width| Some(width * 1.5)).take(16).find_map(merged).map(Self)
    }

    pub fn bins(&self) -> &[(f64, u32)] {
        &self.0
    }

    pub fn count(&self) -> f64 {
        self.0.iter().map(|&(_, count)| f64::from(count)).sum()
    }

    /// The mean of a function of the values.
    pub fn mean_of(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.0.iter().map(|&(value, count)| function(value) * f64::from(count)).sum::<f64>() / self.count()
    }

    pub fn mean(&self) -> f64 {
        self.mean_of(|value| value)
    }
}

impl FromStr for Histogram {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bin = |pair: &str| {
            let (value, count) = pair.split_once(':').unwrap_or((pair, "1"));
            let value = value.parse().ok().filter(|value| (MIN_VALUE..=MAX_VALUE).contains(value));
            value.zip(count.parse().ok().filter(|&count| count > 0)).ok_or_else(|| {
                let forms = "value:count, with a value from 0.0001 to 3600000 and a count of 1 or more";
                format!("{:?} is not a bin; write {forms}", format!("{pair:.32}"))
            })
        };
        let bins: Vec<_> = text.split_whitespace().take(MAX_BINS + 1).map(bin).try_collect()?;
        if !(1..=MAX_BINS).contains(&bins.len()) {
            return Err(format!("a histogram has 1 to {MAX_BINS} bins"));
        }
        Ok(Self(bins))
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().format_with(" ", |(value, count), f| f(&format_args!("{value}:{count}"))).fmt(f)
    }
}

impl TryFrom<String> for Histogram {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Histogram> for String {
    fn from(histogram: Histogram) -> Self {
        histogram.to_string()
    }
}

impl schemars::JsonSchema for Histogram {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Histogram".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "type": "string",
            "maxLength": 4096,
            "pattern": r"^\s*([0-9]+(\.[0-9]+)?(:[1-9][0-9]*)?(\s+|$)){1,96}$",
        })
    }
}
