//! What is remembered of a job that did not keep its side of a loan, so that its like is not placed so again.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, pod::TemplateSpec, report::Lapse, units::Span};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offender {
    /// A digest of the job's namespace, images, commands and declaration. A change to any of them gets a new chance.
    pub program: Name,
    #[schemars(schema_with = "crate::ledger::any_object")]
    pub offence: Offence,
    #[schemars(with = "String")]
    pub until: Timestamp,
}

/// The worst is last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "kind", content = "seen")]
pub enum Offence {
    /// Its pods count at this time until their own is measured.
    TimeToYield(Span),
    /// A server was observed over its budget until the job was held. Its pods count as always busy.
    Observed,
    /// Its pods count as always busy.
    Lapse(Lapse),
}

impl Offender {
    pub fn new(job: &TemplateSpec, offence: Offence, now: Timestamp) -> Self {
        // A server may have recovered by chance, so that finding is the weaker one.
        let hours = if offence == Offence::Observed { 1 } else { 24 };
        Self { program: job.program(), offence, until: now + SignedDuration::from_hours(hours) }
    }
}

impl TemplateSpec {
    /// Equal for the pods of a Job, of its retries, and of every run of a CronJob.
    pub fn program(&self) -> Name {
        let images: Vec<_> = self.containers.iter().map(|container| &container.image).collect();
        let program = serde_json::json!([self.namespace, images, self.commands, self.declared]);
        crate::short_sha256(&program.to_string(), 16).into()
    }
}
