//! How a GPU is shared.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use super::{GpuModel, ParseError, deserialize_from_str, schema, serialize_as_text};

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

/// A GPU model and how it is shared. A profile holds for one setup, and says nothing of another.
///
/// It is written as the model, and under MPS with the replicas after it: `NVIDIA-H200-MPS-4`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GpuSetup {
    pub model: GpuModel,
    pub sharing: SharingMode,
}

impl GpuModel {
    pub fn under(&self, sharing: SharingMode) -> GpuSetup {
        GpuSetup { model: self.clone(), sharing }
    }

    pub fn time_sliced(&self) -> GpuSetup {
        self.under(SharingMode::TimeSlicing)
    }
}

impl FromStr for GpuSetup {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = GpuModel::spelling(text)?;
        let under_mps = name
            .rsplit_once("-MPS-")
            .and_then(|(model, replicas)| Some((model, SharingMode::mps(replicas.parse().ok()?)?)));
        let (model, sharing) = under_mps.unwrap_or((&name, SharingMode::TimeSlicing));
        Ok(Self { model: GpuModel(model.into()), sharing })
    }
}

impl fmt::Display for GpuSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sharing {
            SharingMode::TimeSlicing => self.model.fmt(f),
            SharingMode::Mps(replicas) => write!(f, "{}-MPS-{replicas}", self.model),
        }
    }
}

deserialize_from_str!(SharingMode, GpuSetup);
serialize_as_text!(SharingMode, GpuSetup);
schema!(GpuSetup, { "type": "string", "maxLength": 128 });
