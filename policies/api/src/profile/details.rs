//! The annotation that repeats some fields of a `WorkloadProfile`'s spec.
//!
//! The CRD of release 0.2.0 lacks these fields. The profiles of that release have them only in the annotation, and
//! while its CRD is installed, as it is after a rollback, the API server drops them from any spec.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{
    CommandDigest, Contention, Correction, ProfileError, WorkloadProfile, WorkloadProfileSpec,
    check::check_details,
};
use crate::units::Rate;

/// It holds [`Details`] as JSON.
pub const DETAILS_ANNOTATION: &str = "tailgate.dev/details";

/// [`WorkloadProfileSpec`] says what each field means. Release 0.2.0 refuses any other field, so none may be added.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_rate: Option<Rate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_timer_ms: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prefill_with_decode: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy_share: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contention: Option<Contention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_digest: Option<CommandDigest>,
}

impl Details {
    pub fn of(spec: &WorkloadProfileSpec) -> Self {
        Self {
            default_rate: spec.default_rate,
            batch_timer_ms: spec.batch_timer_ms,
            prefill_with_decode: spec.prefill_with_decode,
            busy_share: spec.busy_share,
            corrections: spec.corrections.clone(),
            contention: spec.contention,
            command_digest: spec.source.command_digest,
        }
    }

    fn put_into(self, spec: &mut WorkloadProfileSpec) {
        Self {
            default_rate: spec.default_rate,
            batch_timer_ms: spec.batch_timer_ms,
            prefill_with_decode: spec.prefill_with_decode,
            busy_share: spec.busy_share,
            corrections: spec.corrections,
            contention: spec.contention,
            command_digest: spec.source.command_digest,
        } = self;
    }
}

impl WorkloadProfile {
    /// The spec. If it has none of the [`Details`], those of the annotation are filled in.
    pub fn whole_spec(&self) -> Result<WorkloadProfileSpec, ProfileError> {
        let mut spec = self.spec.clone();
        if let Some(text) = self.annotations().get(DETAILS_ANNOTATION)
            && Details::of(&spec) == Details::default()
        {
            let details: Details = serde_json::from_str(text).map_err(ProfileError::in_annotation)?;
            details.put_into(&mut spec);
            check_details(&spec).map_err(ProfileError::moved_to_annotation)?;
        }
        Ok(spec)
    }

    /// Has the details in the annotation alone, so that a replica of 0.2.0 can read the profile at once.
    pub fn move_details_to_annotation(&mut self) {
        self.annotate_details();
        Details::default().put_into(&mut self.spec);
    }

    /// Repeats the spec's details in the annotation, for a profile that is going to be stored in a cluster.
    pub fn annotate_details(&mut self) {
        let details = Details::of(&self.spec);
        if details != Details::default() {
            let text = serde_json::to_string(&details).expect("numbers and names always serialise");
            self.annotations_mut().insert(DETAILS_ANNOTATION.into(), text);
        }
    }
}
