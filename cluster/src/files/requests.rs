//! Finds what looks like a request for a GPU in an object of any kind.

use serde_json::Value;

use super::{document::Document, field::Field};
use crate::object::is_gpu_resource;

/// Kinds that offer, limit or describe GPUs, and ask for none.
const NO_WORKLOADS: [&str; 24] = [
    "AppliedClusterResourceQuota",
    "ClusterPolicy",
    "ClusterQueue",
    "ClusterResourceQuota",
    "ClusterServingRuntime",
    "Cohort",
    "ConfigMap",
    "ControllerRevision",
    "CustomResourceDefinition",
    "DeviceClass",
    "ElasticQuota",
    "Event",
    "LimitRange",
    "Node",
    "NodeClaim",
    "NodePool",
    "Provisioner",
    "Queue",
    "ReplicaSet",
    "ResourceFlavor",
    "ResourceQuota",
    "ResourceSlice",
    "Secret",
    "ServingRuntime",
];
/// Fields that name GPUs only to choose a node, or to report.
const NO_REQUESTS: [&str; 10] = [
    "affinity",
    "annotations",
    "labels",
    "matchLabels",
    "metadata",
    "metrics",
    "nodeSelector",
    "status",
    "taints",
    "tolerations",
];

/// The fields that seem to ask for a GPU.
pub(super) fn within<'d>(document: &'d Document) -> Vec<Field<'d>> {
    let mut found = Vec::new();
    if !NO_WORKLOADS.contains(&document.kind()) && document.group() != "tailgate.dev" {
        search(Field::root(&document.value), &mut found);
    }
    found
}

fn search<'d>(field: Field<'d>, found: &mut Vec<Field<'d>>) {
    if asks(field.key(), field.value) {
        return found.push(field);
    }
    let children = field.children().into_iter().filter(|child| !NO_REQUESTS.contains(&child.key()));
    children.for_each(|child| search(child, found));
}

fn asks(key: &str, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    let is_amount = value.as_f64().or(text.parse().ok()).is_some_and(|amount| amount > 0.0);
    let name = key.to_ascii_lowercase().replace(['-', '_'], "");
    let counts_gpus =
        ["gpu", "accelerator"].iter().filter_map(|word| name.split_once(word)).any(|(before, after)| {
            let after = after.strip_prefix('s').unwrap_or(after);
            let is_count =
                ["", "count", "num", "limit", "request"].contains(&after) || after.starts_with("per");
            is_count && ["", "n", "num", "min", "max", "request", "nvidia"].contains(&before)
        });
    let has_amount =
        || ["count", "number", "quantity", "limit"].iter().any(|field| asks("gpu", &value[field]));
    // A patch or a chart's values may be held as text.
    let holds_request = text.contains("nvidia.com/gpu: ") || text.contains("nvidia.com/gpu\":");
    ((is_gpu_resource(key) || key.contains("/vgpu")) && (is_amount || text.contains("{{")))
        || (counts_gpus && (is_amount || *value == true || (value.is_object() && has_amount())))
        || (is_gpu_resource(text) && key != "key")
        || (key == "resourceProfile" && text.contains("gpu"))
        || holds_request
}
