//! `GpuReport`: what one node's agent has seen. It is named after the node.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Choosing, PodFacts};
use crate::{Name, units::Span};

#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tailgate.dev",
    version = "v1alpha1",
    kind = "GpuReport",
    doc = "Which GPU each pod of one node got, and what it takes of it. Only that node's agent writes it.",
    category = "tailgate",
    printcolumn = r#"{"name": "Renewed", "type": "date", "jsonPath": ".spec.renewed"}"#,
    printcolumn = r#"{"name": "Problem", "type": "string", "jsonPath": ".spec.problems[0]"}"#,
    printcolumn = r#"{"name": "Choosing", "type": "string", "jsonPath": ".spec.choosing.state"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ReportSpec {
    /// When it was written, by the node's clock. Readers only look whether this has changed.
    #[schemars(with = "String")]
    pub renewed: Timestamp,
    /// How long after a renewal it becomes stale.
    pub valid_for: Span,
    /// By pod UID.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pods: BTreeMap<Name, PodFacts>,
    /// What the agent cannot see, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
    /// Absent unless the agent was told to choose GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choosing: Option<Choosing>,
}

impl ReportSpec {
    /// No report is believed for longer, whatever it says.
    const LONGEST: Duration = Duration::from_secs(600);

    pub fn lifetime(&self) -> Duration {
        self.valid_for.0.min(Self::LONGEST)
    }
}
