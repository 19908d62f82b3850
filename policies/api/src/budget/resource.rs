//! `DegradationBudget`, as people type it. The CEL rules give the API server's refusals plain words.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Observe, Observed, Selector};
use crate::{
    pod::Declared,
    units::{Df, Metric, Percentile, Span, Wait},
};

/// How much sharing a GPU may slow the selected pods.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tailgate.dev",
    version = "v1alpha1",
    kind = "DegradationBudget",
    doc = "A limit on how much sharing a GPU may slow some pods. No new pod is placed where it would break it.",
    namespaced,
    status = "BudgetStatus",
    shortname = "dfb",
    category = "tailgate",
    printcolumn = r#"{"name": "Max DF", "type": "number", "jsonPath": ".spec.maxDF"}"#,
    printcolumn = r#"{"name": "Max latency", "type": "string", "jsonPath": ".spec.maxLatency"}"#,
    printcolumn = r#"{"name": "Up to", "type": "string", "jsonPath": ".status.upTo"}"#,
    printcolumn = r#"{"name": "Action", "type": "string", "jsonPath": ".spec.action"}"#,
    printcolumn = r#"{"name": "Pods", "type": "integer", "jsonPath": ".status.pods"}"#,
    printcolumn = r#"{"name": "Held", "type": "integer", "jsonPath": ".status.held"}"#,
    printcolumn = r#"{"name": "Worst DF", "type": "string", "jsonPath": ".status.worstDF"}"#,
    printcolumn = r#"{"name": "Predicted", "type": "string", "priority": 1, "jsonPath": ".status.predicted"}"#,
    printcolumn = r#"{"name": "Observed", "type": "string", "priority": 1, "jsonPath": ".status.observed.latency"}"#,
    printcolumn = r#"{"name": "Status", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Met')].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.maxDF) || has(self.maxLatency)",
    "message": "a budget needs a limit: set maxDF (such as 1.5), maxLatency (such as 10ms) or both",
}]))]
pub struct BudgetSpec {
    /// The GPU pods of this namespace that the budget protects. {} selects them all.
    pub selector: Selector,
    /// The most that latency may grow, as a multiple of the latency alone on the GPU.
    #[serde(rename = "maxDF", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self >= 1.0",
        "message": "maxDF must be 1 or more: it is latency shared divided by latency alone",
    }]))]
    pub max_df: Option<Df>,
    /// The highest latency, such as 10ms.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(us|ms|s|m|h))+$') && duration(self) > duration('0s')",
        "message": "maxLatency is a time above zero with its unit, such as 10ms or 1.5s",
    }]))]
    pub max_latency: Option<Span>,
    /// The percentile that the limits apply to.
    #[serde(default)]
    pub percentile: Percentile,
    /// The latency that the limits apply to. The token metrics need the profile of a streaming server.
    #[serde(default)]
    pub metric: Metric,
    /// What happens to a pod that would break the budget. Hold: it goes elsewhere, or waits. Reject: the same,
    /// but it is refused if no node is open when it is created. Annotate: it runs, and the breach is recorded.
    #[serde(default)]
    pub action: Action,
    /// How long a selected pod that would harm only itself waits, before it runs on the least bad node.
    #[serde(default = "five_minutes")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == 'Forever' || self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$')",
        "message": "maxWait is a time with its unit, such as 30s or 5m, or Forever",
    }]))]
    pub max_wait: Wait,
    /// Whether, in a rolling update, a new pod may overlap the pod that it replaces and break the budget meanwhile.
    #[serde(default = "yes")]
    pub rollout_overlap: bool,
    /// Idle, the default: pods that yield may use the selected pods' idle GPU time. Never: nothing is loaded into the
    /// selected pods, and a neighbour that yields counts as always busy.
    // The CRD must not fill in the default, because release 0.2.0 ignores a budget that has this field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lend: Option<Lend>,
    /// Describes the selected pods, with no edit to their template, and wins over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Declared>,
    /// The pods' own latency histogram in Prometheus, to hold the prediction against.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observe: Option<Observe>,
}

fn five_minutes() -> Wait {
    Wait::For(Span(Duration::from_secs(300)))
}

fn yes() -> bool {
    true
}

impl BudgetSpec {
    /// A budget of `max_df` on the selected pods, with every default.
    pub fn new(selector: Selector, max_df: Df) -> Self {
        Self {
            selector,
            max_df: Some(max_df),
            max_latency: None,
            percentile: Percentile::default(),
            metric: Metric::default(),
            action: Action::default(),
            max_wait: five_minutes(),
            rollout_overlap: true,
            lend: None,
            workload: None,
            observe: None,
        }
    }

    /// Whether pods that yield may use the idle time. A `maxDF` of 1 leaves no room for the time that they take to yield.
    pub fn lends(&self) -> bool {
        self.lend != Some(Lend::Never) && self.max_df.is_none_or(|df| df.get() > 1.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Lend {
    Idle,
    Never,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Action {
    #[default]
    Hold,
    Reject,
    Annotate,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetStatus {
    /// The selected GPU pods, bound or waiting.
    pub pods: u32,
    /// The selected pods for which no node is open.
    pub held: u32,
    /// The figures that are held against the limits, in their units: the highest upper bound of a selected pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to: Option<String>,
    /// The selected pods that are predicted to be over the budget.
    pub over_budget: u32,
    /// The highest estimated DF of a selected pod, or "saturated".
    #[serde(rename = "worstDF", skip_serializing_if = "Option::is_none")]
    pub worst_df: Option<String>,
    /// The highest estimated latency of a selected pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
    /// Met says whether the budget holds, and if not, why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}
