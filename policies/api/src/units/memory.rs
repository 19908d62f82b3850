//! GPU memory, as an amount or as a share of the GPU.

use std::{fmt, str::FromStr};

use super::{ParseError, deserialize_from_str, rounded, schema, serialize_as_text};

const MIB: u64 = 1 << 20;

/// An amount of GPU memory, in the whole MiB that NVIDIA's tools report.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
pub struct Memory(u64);

impl Memory {
    pub const fn from_mib(mib: u64) -> Self {
        Self(mib)
    }

    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes.div_ceil(MIB))
    }

    pub const fn mib(self) -> u64 {
        self.0
    }

    pub const fn bytes(self) -> u64 {
        self.0.saturating_mul(MIB)
    }

    /// Whether it is a tenth and 256 MiB over. What a driver takes for itself differs by less from day to day.
    pub fn is_clearly_over(self, allowed: Self) -> bool {
        self > allowed + Self(allowed.0 / 10 + 256)
    }

    pub const fn times(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl std::ops::Add for Memory {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::iter::Sum for Memory {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), |sum, amount| sum + amount)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            mib @ ..1024 => write!(f, "{mib} MiB"),
            mib => write!(f, "{} GiB", rounded(mib as f64 / 1024.0)),
        }
    }
}

/// What a pod declares that it needs: `20Gi` or `90%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum MemoryNeed {
    Amount(Memory),
    /// Hundredths of a percent of whichever GPU it gets.
    Share(u16),
}

impl MemoryNeed {
    /// The amount on a GPU with `total` memory. Shares round down, so that two halves fit.
    pub fn of(self, total: Memory) -> Memory {
        match self {
            Self::Amount(amount) => amount,
            Self::Share(share) => Memory(total.0.saturating_mul(share.into()) / 10_000),
        }
    }
}

impl FromStr for MemoryNeed {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let need = match text.trim().strip_suffix('%') {
            Some(percent) => (percent.trim().parse::<f64>().ok())
                .filter(|percent| (0.01..=100.0).contains(percent))
                .map(|percent| Self::Share((percent * 100.0).round() as u16)),
            // Less than a MiB is a forgotten unit: `20`, or `500m` for `500Mi`.
            None => parse_quantity(text)
                .and_then(|milli| u64::try_from(milli.div_ceil(1000)).ok())
                .filter(|&bytes| bytes >= MIB && bytes.checked_next_multiple_of(MIB).is_some())
                .map(|bytes| Self::Amount(Memory::from_bytes(bytes))),
        };
        need.ok_or_else(|| {
            ParseError::new(
                text,
                "an amount of GPU memory",
                "a quantity such as 20Gi, or a share such as 90%",
            )
        })
    }
}

impl fmt::Display for MemoryNeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Amount(Memory(mib)) if mib % 1024 == 0 => write!(f, "{}Gi", mib / 1024),
            Self::Amount(Memory(mib)) => write!(f, "{mib}Mi"),
            Self::Share(share) => write!(f, "{}%", f64::from(share) / 100.0),
        }
    }
}

deserialize_from_str!(MemoryNeed);
serialize_as_text!(MemoryNeed);
schema!(MemoryNeed, { "type": "string", "maxLength": 32 });

/// Reads a Kubernetes quantity that is not negative, in thousandths, rounded up as the API server does.
///
/// The arithmetic is in integers, because `f64` cannot hold every amount of bytes.
pub fn parse_quantity(text: &str) -> Option<u128> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|i| i as i32);
    let (twos, tens) = if let Some(step) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (step + 1), 0)
    } else if let Some(step) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (step - 3))
    } else {
        (0, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?))
    };
    let digits = digits.checked_mul(1 << twos)?;
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(tens.unsigned_abs())?;
    if tens >= 0 { digits.checked_mul(scale) } else { Some(digits.div_ceil(scale)) }
}
