//! The anti-affinity term that lets markers keep a pod off a node.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};
use tailgate_api::keys;

/// The term for one key. It names our namespace, so that a tenant's pod cannot pose as a marker.
pub fn steering_term(key: &str, namespace: &str) -> Value {
    json!({
        "labelSelector": { "matchExpressions": [{ "key": format!("{}{key}", keys::CLOSED), "operator": "Exists" }] },
        "namespaces": [namespace],
        "topologyKey": "kubernetes.io/hostname",
    })
}

/// The key in a term that is ours, or is made to look so.
pub fn steering_key(term: &Value) -> Option<&str> {
    let expressions = term["labelSelector"]["matchExpressions"].as_array()?;
    expressions.iter().find_map(|expression| expression["key"].as_str()?.strip_prefix(keys::CLOSED))
}

/// Tells one pod's term from those of its replicas.
///
/// A descheduler evicts a running pod whose required anti-affinity matches another pod on its node
/// (`CheckPodsWithAntiAffinityExist`). Replicas share a key, so the marker for a held replica would match a running
/// one. Each pod's term therefore also demands that a marker lacks the label `spared.tailgate.dev/<token>`. A marker
/// has that label for each pod of its keys that is bound on its node. For a pod whose binding races with the marker,
/// the label follows a moment later.
///
/// The token makes the specs of replicas differ. Autoscalers decide as they would without it, with more work. This is
/// from their source, at other commits than the versions in [`crate::marker`], and was not measured:
///
/// - Cluster Autoscaler groups a controller's waiting pods that have equal specs (`groupPodsBySchedulingProperties`).
///   With tokens each waiting GPU pod is a group, as a pod with no controller is.
/// - Karpenter gives pods with equal selectors one topology group (`TopologyGroup.Hash`, `getMatchingTopologies`).
///   With tokens each GPU pod has its own, running pods too. Markers are listed once for each pod to place, and every
///   group is looked at for each pod and node that is tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(u64);

impl Token {
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(()))
    }

    pub(crate) fn from_label(label: &str) -> Option<Self> {
        u64::from_str_radix(label.strip_prefix(keys::SPARED)?, 16).ok().map(Self)
    }

    pub(crate) fn of(term: &Value) -> Option<Self> {
        let expressions = term["labelSelector"]["matchExpressions"].as_array()?;
        expressions.iter().find_map(|expression| Self::from_label(expression["key"].as_str()?))
    }

    /// The label with which a marker spares it.
    pub fn label(self) -> String {
        format!("{}{:016x}", keys::SPARED, self.0)
    }

    /// The [`steering_term`] of the pod with this token.
    pub fn term(self, key: &str, namespace: &str) -> Value {
        // The pods of 0.1.0 have no token and cannot be spared, so a new pod must not share their key. They then
        // match a marker only while a replica that 0.1.0 also created still waits.
        let mut term = steering_term(&format!("{key}-t"), namespace);
        if let Value::Array(expressions) = &mut term["labelSelector"]["matchExpressions"] {
            expressions.push(json!({ "key": self.label(), "operator": "DoesNotExist" }));
        }
        term
    }
}
