//! How requests arrive.

use std::{fmt, str::FromStr};

use super::{ParseError, deserialize_from_str, exact_float, schema};

/// Requests a second, or back to back. Back to back compares as the highest rate.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Rate(f64);

impl Rate {
    /// Each request follows the answer to the one before.
    pub const MAX: Self = Self(f64::INFINITY);

    /// A paced rate, from one request in eleven days to a billion a second.
    pub fn paced(per_second: f64) -> Option<Self> {
        (1e-6..=1e9).contains(&per_second).then_some(Self(per_second))
    }

    /// `None` when back to back.
    pub fn per_second(self) -> Option<f64> {
        self.0.is_finite().then_some(self.0)
    }
}

impl FromStr for Rate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.trim().eq_ignore_ascii_case("max") {
            return Ok(Self::MAX);
        }
        let forms = "requests a second as a plain number, such as 200 or 0.5, or max for back to back";
        text.trim().parse().ok().and_then(Self::paced).ok_or_else(|| ParseError::new(text, "a rate", forms))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.per_second() {
            Some(rate) => rate.fmt(f),
            None => f.pad("max"),
        }
    }
}

impl serde::Serialize for Rate {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.per_second() {
            Some(rate) if rate.fract() == 0.0 => serializer.serialize_u64(rate as u64),
            Some(rate) => serializer.serialize_f64(rate),
            None => serializer.serialize_str("max"),
        }
    }
}

/// How bursty arrivals are: the mean number of requests that arrive together. Poisson traffic has 1.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, serde::Serialize)]
pub struct Burst(f64);

impl Burst {
    pub const POISSON: Self = Self(1.0);

    pub fn new(mean: f64) -> Option<Self> {
        (1.0..=1000.0).contains(&mean).then_some(Self(mean))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl FromStr for Burst {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let forms = "the mean number of requests that arrive together, from 1 to 1000";
        text.trim()
            .parse()
            .ok()
            .and_then(Self::new)
            .ok_or_else(|| ParseError::new(text, "a burst size", forms))
    }
}

impl fmt::Display for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

exact_float!(Rate, Burst);
deserialize_from_str!(Rate, Burst);
// A CRD has no type for "a fraction or a word". Without a type, the bounds check numbers and the pattern text.
schema!(Rate, {
    "x-kubernetes-preserve-unknown-fields": true,
    "minimum": 1e-6,
    "maximum": 1e9,
    "pattern": "^(max|[1-9][0-9]*(\\.[0-9]+)?|0\\.0*[1-9][0-9]*)$",
});
schema!(Burst, { "type": "number", "minimum": 1, "maximum": 1000 });
