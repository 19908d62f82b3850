//! Where a budget's pods report their real latency: a histogram in Prometheus.

use std::{fmt::Write, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Labels, units::Span};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Observe {
    /// The histogram's name, without _bucket. Its series need the labels namespace and pod.
    #[schemars(length(min = 1, max = 200))]
    pub histogram: String,
    /// Only the series that have these labels count.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    #[schemars(extend("maxProperties" = 16))]
    pub labels: Labels,
    /// The unit of its bucket bounds.
    #[serde(default)]
    pub unit: TimeUnit,
    /// How far back to look. It should span four scrapes or more.
    #[serde(default = "five_minutes")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^([0-9]{1,5}(s|m|h))+$') && duration(self) >= duration('5s') && duration(self) <= duration('24h')",
        "message": "window is a time from 5s to 24h, such as 5m",
    }]))]
    pub window: Span,
}

fn five_minutes() -> Span {
    Span(Duration::from_secs(300))
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeUnit {
    #[default]
    Seconds,
    Milliseconds,
    Microseconds,
}

impl Observe {
    /// PromQL for the requests in each bucket of each pod. Whatever the user typed is inside a string, and
    /// further matchers can only narrow the namespace's series.
    pub fn query(&self, namespace: &str) -> Result<String, String> {
        // PromQL's strings take every escape that JSON writes.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let name = format!("{}_bucket", self.histogram.trim().trim_end_matches("_bucket"));
        let mut matchers = format!("__name__={},namespace={}", quoted(&name), quoted(namespace));
        for (label, value) in &self.labels {
            let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_plain || label.chars().next().is_none_or(|c| c.is_ascii_digit()) {
                return Err(format!(
                    "spec.observe.labels: {label:?} is not a label name; write letters, digits and '_'"
                ));
            }
            let _ = write!(matchers, ",{label}={}", quoted(value));
        }
        Ok(format!("sum by (pod, le) (increase({{{matchers}}}[{}s]))", self.window.0.as_secs()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_user_typed_stays_text() -> serde_json::Result<()> {
        let mut observe: Observe =
            serde_json::from_value(json!({"histogram": "a\"} or b_bucket", "labels": {"path": "\\\"\n"}}))?;
        let expected = r#"{__name__="a\"} or b_bucket",namespace="n",path="\\\"\n"}[300s]"#;
        assert_eq!(observe.query("n"), Ok(format!("sum by (pod, le) (increase({expected}))")));
        observe.labels.insert("a=\"\"} or {b".into(), String::new());
        assert!(observe.query("n").is_err_and(|error| error.contains("is not a label name")));
        Ok(())
    }
}
