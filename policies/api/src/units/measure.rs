//! Which latency is meant: of what, and how far into its tail.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ParseError, deserialize_from_str};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Percentile {
    P50,
    P95,
    #[default]
    P99,
    #[serde(rename = "p99.9")]
    P999,
}

impl Percentile {
    pub const ALL: [Self; 4] = [Self::P50, Self::P95, Self::P99, Self::P999];

    pub fn fraction(self) -> f64 {
        match self {
            Self::P50 => 0.5,
            Self::P95 => 0.95,
            Self::P99 => 0.99,
            Self::P999 => 0.999,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::P50 => "p50",
            Self::P95 => "p95",
            Self::P99 => "p99",
            Self::P999 => "p99.9",
        }
    }
}

impl FromStr for Percentile {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::ALL
            .into_iter()
            .find(|percentile| percentile.name() == text.trim())
            .ok_or_else(|| ParseError::new(text, "a percentile", "p50, p95, p99 or p99.9"))
    }
}

deserialize_from_str!(Percentile);

impl fmt::Display for Percentile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

// The variants have plain comments: doc comments would turn the CRD's enum into a `oneOf`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Metric {
    // From a request's arrival to the end of its answer.
    #[default]
    Response,
    // From a request's arrival to the first token of a streamed answer.
    TimeToFirstToken,
    // From one token of a streamed answer to the next.
    TimeBetweenTokens,
}

impl Metric {
    pub const ALL: [Self; 3] = [Self::Response, Self::TimeToFirstToken, Self::TimeBetweenTokens];
}

impl FromStr for Metric {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "response" => Ok(Self::Response),
            "timetofirsttoken" | "ttft" => Ok(Self::TimeToFirstToken),
            "timebetweentokens" | "tbt" => Ok(Self::TimeBetweenTokens),
            _ => Err(ParseError::new(text, "a metric", "Response, TimeToFirstToken or TimeBetweenTokens")),
        }
    }
}

/// One percentile of one metric. The default is the p99 of the response time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Measure {
    pub metric: Metric,
    pub percentile: Percentile,
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.metric {
            Metric::Response => write!(f, "{}", self.percentile),
            Metric::TimeToFirstToken => write!(f, "{} time to first token", self.percentile),
            Metric::TimeBetweenTokens => write!(f, "{} time between tokens", self.percentile),
        }
    }
}
