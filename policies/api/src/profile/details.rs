//! What a profile says beyond its spec.
//!
//! It is an annotation, because Helm upgrades no CRD and a reader refuses a spec with a field that it does not know.
//! The model reads both, so whoever copies a spec has to keep the annotation with it.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{CommandDigest, Contention, ProfileError, WorkloadProfile};
use crate::units::{Metric, Percentile, Rate};

/// The annotation of a `WorkloadProfile` that holds its [`Details`], as JSON.
pub const DETAILS_ANNOTATION: &str = "tailgate.dev/details";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Details {
    /// The rate of pods that declare none: the one that was named, where a higher one was measured too. Without it,
    /// they get the highest paced rate in `solo`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_rate: Option<Rate>,
    /// The part of a request's host time in which its batch stays open for others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_timer_ms: Option<f64>,
    /// The pass for new requests also makes a token for those under way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prefill_with_decode: bool,
    /// The share of the time that a batch command keeps the GPU busy alone, where its host is the limit. It is
    /// seen only briefly, so the upper bound does not count on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub busy_share: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
    /// An MPS profile has this, and no other does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contention: Option<Contention>,
    /// Of the container that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command_digest: Option<CommandDigest>,
}

/// Brings a simulated latency alone into the interval that was measured at one of the rates in `solo`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub rate: Rate,
    pub metric: Metric,
    pub percentile: Percentile,
    pub factor: f64,
    /// The run was too short to rule the simulated latency out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub short: bool,
}

impl Correction {
    pub fn new(rate: Rate, metric: Metric, percentile: Percentile, factor: f64) -> Self {
        Self { rate, metric, percentile, factor, short: false }
    }
}

impl Details {
    pub fn of(profile: &WorkloadProfile) -> Result<Self, ProfileError> {
        let Some(text) = profile.annotations().get(DETAILS_ANNOTATION) else { return Ok(Self::default()) };
        serde_json::from_str(text).map_err(|error| ProfileError::in_details(error.to_string()))
    }

    pub fn write_to(&self, profile: &mut WorkloadProfile) {
        // Numbers and names always serialise.
        let text = serde_json::to_string(self).unwrap_or_default();
        if *self != Self::default() {
            profile.annotations_mut().insert(DETAILS_ANNOTATION.into(), text);
        } else if let Some(annotations) = &mut profile.metadata.annotations {
            annotations.remove(DETAILS_ANNOTATION);
        }
    }
}
