//! Reads the requests a second to each pod at which an autoscaler adds another.
//!
//! Only Knative and KServe name that unit. For the others, the metric's name or its query has to show it.

use serde_json::Value;
use tailgate_api::units::parse_quantity;

use super::field::Field;

/// The target of a HorizontalPodAutoscaler, a KEDA ScaledObject, a Knative Service or an InferenceService. Of several,
/// the lowest is reached first.
pub(super) fn rate(object: &Value) -> Option<f64> {
    // Each has the path to its rules, and within a rule those to the metric and to the target.
    const PLACES: [(&str, &str, &str); 5] = [
        ("spec.metrics.*.*", "metric.name", "target.averageValue"),
        ("spec.triggers.*", "metadata.query", "metadata.threshold"),
        ("spec.triggers.*", "metadata.metricName", "metadata.targetValue"),
        ("spec.predictor", "scaleMetric", "scaleTarget"),
        (
            "spec.template.metadata.annotations",
            "[autoscaling.knative.dev/metric]",
            "[autoscaling.knative.dev/target]",
        ),
    ];
    let targets = PLACES.into_iter().flat_map(|(rules, metric, target)| {
        Field::root(object).find(rules).into_iter().filter_map(move |rule| {
            // KEDA holds such a threshold against the sum over all pods.
            let is_total = rule.value["metricType"] == "Value";
            rule.find(metric).pop()?.value.as_str().filter(|metric| is_request_rate(metric) && !is_total)?;
            let target = rule.find(target).pop()?.value;
            target.as_f64().or_else(|| Some(parse_quantity(target.as_str()?)? as f64 / 1000.0))
        })
    });
    targets.reduce(f64::min)
}

fn is_request_rate(metric: &str) -> bool {
    let metric = metric.to_ascii_lowercase();
    let words: Vec<_> = metric.split(|c: char| !c.is_ascii_alphabetic()).collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    has(&["rps", "qps"])
        || (has(&["request", "requests", "queries"])
            && has(&["second", "rate", "irate"])
            && !has(&["bucket", "tokens", "bytes", "errors"]))
}
