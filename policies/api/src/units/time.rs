//! Lengths of time, as people type and read them.

use std::{fmt, str::FromStr, time::Duration};

use super::{ParseError, deserialize_from_str, rounded, schema, serialize_as_text};

/// What a job counts at until its time to yield has been measured.
pub const USUAL_TIME_TO_YIELD: Duration = Duration::from_millis(2);

/// A length of time with its unit: `10ms`, `1.5s`, `1h30m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        // To humantime, `5M` is five months.
        let parsed = humantime::parse_duration(text.trim()).ok().filter(|_| !text.contains('M'));
        let forms = "a number with its unit, such as 10ms, 1.5s or 5m";
        parsed.map(Self).ok_or_else(|| ParseError::new(text, "a length of time", forms))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.0.as_nanos();
        let units = [("h", 3_600_000_000_000), ("m", 60_000_000_000), ("s", 1_000_000_000)];
        match units.into_iter().find(|(_, size)| nanos >= *size && nanos.is_multiple_of(*size)) {
            Some((unit, size)) => write!(f, "{}{unit}", nanos / size),
            None if nanos < 10u128.pow(15) => write!(f, "{}ms", nanos as f64 / 1e6),
            // An `f64` would lose digits, and a stored budget has to read back the same.
            None => write!(f, "{}s{}ns", self.0.as_secs(), self.0.subsec_nanos()),
        }
    }
}

/// How long a pod waits. `Forever` compares as the longest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Wait {
    For(Span),
    Forever,
}

impl FromStr for Wait {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text.trim().eq_ignore_ascii_case("forever") {
            return Ok(Self::Forever);
        }
        let forms = "a number with its unit, such as 30s or 5m, or Forever";
        text.parse().map(Self::For).map_err(|_| ParseError::new(text, "a waiting time", forms))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::For(span) => span.fmt(f),
            Self::Forever => f.write_str("Forever"),
        }
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

/// Shows a latency in milliseconds, rounded for people.
#[derive(Debug, Clone, Copy)]
pub struct Millis(pub Duration);

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ms", rounded(milliseconds(self.0)))
    }
}

deserialize_from_str!(Span, Wait);
serialize_as_text!(Span, Wait);
schema!(Span, { "type": "string", "maxLength": 32 });
schema!(Wait, { "type": "string", "maxLength": 32 });
