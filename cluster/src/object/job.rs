//! A Job, as far as it tells what an eviction does to it.

use serde::Deserialize;

use super::meta::{Meta, nullable, stands_for};

/// What the API server gives a Job that sets none.
const DEFAULT_BACKOFF_LIMIT: u32 = 6;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct JobObject {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    spec: JobSpec,
    #[serde(deserialize_with = "nullable")]
    status: JobStatus,
}

stands_for!(JobObject, k8s_openapi::api::batch::v1::Job);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobSpec {
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<u32>,
    pod_failure_policy: Option<FailurePolicy>,
    /// A CronJob is read as its Jobs would be.
    job_template: Option<Box<JobObject>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
struct JobStatus {
    failed: Option<u32>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct FailureRule {
    action: String,
    on_pod_conditions: Option<Vec<PodCondition>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct PodCondition {
    r#type: String,
}

impl JobObject {
    /// Whether the Job goes on after one more of its pods is evicted. The chart's admission policy has the same test.
    pub fn survives_eviction(&self) -> bool {
        if let Some(job) = &self.spec.job_template {
            return job.survives_eviction();
        }
        let is_about_evictions = |rule: &&FailureRule| {
            rule.on_pod_conditions.iter().flatten().any(|condition| condition.r#type == "DisruptionTarget")
        };
        let rule =
            self.spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules).find(is_about_evictions);
        match (rule.map(|rule| &*rule.action), self.spec.backoff_limit_per_index) {
            (Some("Ignore"), _) => true,
            (Some("FailJob" | "FailIndex"), _) => false,
            (_, Some(limit)) => limit > 0,
            (_, None) => {
                self.status.failed.unwrap_or(0) < self.spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)
            }
        }
    }
}
