//! Units and names. Each is parsed once, at the edge, and is valid from then on.

mod df;
mod measure;
mod memory;
mod names;
mod rate;
mod sharing;
mod time;

pub use df::Df;
pub use measure::{Measure, Metric, Percentile};
pub use memory::{Memory, MemoryNeed, parse_quantity};
pub use names::{Class, GpuModel};
pub use rate::{Burst, Rate};
pub use sharing::{GpuSetup, SharingMode};
pub use time::{Millis, Span, USUAL_TIME_TO_YIELD, Wait, milliseconds};

/// Text that is not a value of the unit it was read as.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {unit}; write {forms}")]
pub struct ParseError {
    text: String,
    unit: &'static str,
    forms: &'static str,
}

impl ParseError {
    pub fn new(text: &str, unit: &'static str, forms: &'static str) -> Self {
        Self { text: text.chars().take(64).collect(), unit, forms }
    }
}

/// Implements `Deserialize` through `FromStr`, taking a bare YAML number as the text it was typed as.
macro_rules! deserialize_from_str {
    ($($unit:ty),+) => {$(
        impl<'de> serde::Deserialize<'de> for $unit {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = match <serde_json::Value as serde::Deserialize>::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text,
                    other => other.to_string(),
                };
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

/// Implements `Serialize` through `Display`.
macro_rules! serialize_as_text {
    ($($unit:ty),+) => {$(
        impl serde::Serialize for $unit {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )+};
}

/// Implements `JsonSchema` as the given inline schema.
macro_rules! schema {
    ($unit:ty, $schema:tt) => {
        impl schemars::JsonSchema for $unit {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($unit).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

/// Implements equality and hashing by bit pattern, for a newtype whose `f64` is never NaN or negative zero.
macro_rules! exact_float {
    ($($unit:ty),+) => {$(
        impl Eq for $unit {}

        impl std::hash::Hash for $unit {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.0.to_bits().hash(state);
            }
        }
    )+};
}

use {deserialize_from_str, exact_float, schema, serialize_as_text};

/// A number with the digits that people read: 0.25, 1.4, 12.7, 109.
pub fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// Rounds an upper bound up, so that it never looks as if it were within a limit that it is over.
pub fn rounded_up(value: f64) -> String {
    let scale = if value >= 100.0 {
        1.0
    } else if value >= 10.0 {
        10.0
    } else {
        100.0
    };
    rounded((value * scale).ceil() / scale)
}

#[cfg(test)]
mod tests;
