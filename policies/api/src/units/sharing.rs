//! How a GPU is shared.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use super::{GpuModel, ParseError, deserialize_from_str, serialize_as_text};

/// An MPS server takes at most 48 clients.
const MPS_REPLICAS: RangeInclusive<u32> = 2..=48;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SharingMode {
    /// Contexts take turns, and each has the whole GPU in its turn.
    #[default]
    TimeSlicing,
    /// Clients run side by side. The device plugin caps each at one of this many parts of the threads and memory.
    Mps(u32),
}

impl SharingMode {
    /// `None` for a number that the device plugin refuses.
    pub fn mps(replicas: u32) -> Option<Self> {
        MPS_REPLICAS.contains(&replicas).then_some(Self::Mps(replicas))
    }

    pub fn mps_replicas(self) -> Option<u32> {
        match self {
            Self::TimeSlicing => None,
            Self::Mps(replicas) => Some(replicas),
        }
    }

    pub fn is_time_slicing(&self) -> bool {
        *self == Self::TimeSlicing
    }

    /// The name that profiles of this mode go by. Like a MIG instance, an MPS client's part of a GPU is a model of
    /// its own, so that no reader of any version can take one mode's profile for another's.
    /// A mode that `model` already names is replaced.
    pub fn of(self, model: &GpuModel) -> GpuModel {
        let product = model.split_mode().0;
        match self {
            Self::TimeSlicing => product,
            Self::Mps(replicas) => GpuModel(format!("{product}-MPS-{replicas}").into()),
        }
    }
}

impl GpuModel {
    /// The product and the mode that [`SharingMode::of`] made this name from.
    pub fn split_mode(&self) -> (Self, SharingMode) {
        let split = self.as_str().rsplit_once("-MPS-").and_then(|(product, replicas)| {
            Some((Self(product.into()), SharingMode::mps(replicas.parse().ok()?)?))
        });
        split.unwrap_or_else(|| (self.clone(), SharingMode::TimeSlicing))
    }
}

impl FromStr for SharingMode {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mode = match text.trim().to_ascii_lowercase().as_str() {
            "time-slicing" | "timeslicing" => Some(Self::TimeSlicing),
            other => other.strip_prefix("mps:").and_then(|replicas| Self::mps(replicas.parse().ok()?)),
        };
        let forms = "time-slicing, or mps:N with the device plugin's replicas, from 2 to 48";
        mode.ok_or_else(|| ParseError::new(text, "a sharing mode that tailgate measures", forms))
    }
}

impl fmt::Display for SharingMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimeSlicing => f.write_str("time-slicing"),
            Self::Mps(replicas) => write!(f, "mps:{replicas}"),
        }
    }
}

deserialize_from_str!(SharingMode);
serialize_as_text!(SharingMode);
