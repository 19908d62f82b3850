//! The degradation factor.

use std::{fmt, str::FromStr};

use super::{ParseError, deserialize_from_str, exact_float, schema};

/// A limit on latency shared ÷ latency alone: a finite number, 1 or more.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, serde::Serialize)]
pub struct Df(f64);

impl Df {
    pub fn new(value: f64) -> Option<Self> {
        (value.is_finite() && value >= 1.0).then_some(Self(value))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl FromStr for Df {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.trim().parse().ok().and_then(Self::new).ok_or_else(|| {
            ParseError::new(text, "a degradation factor", "a plain number, 1 or more, such as 1.5")
        })
    }
}

impl fmt::Display for Df {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

exact_float!(Df);
deserialize_from_str!(Df);
schema!(Df, { "type": "number" });
