//! The pod that closes a node, as it is sent to the API server.
//!
//! Markers suit Cluster Autoscaler 1.36.1 and Karpenter 1.14.1 for the reasons below. These come from reading the
//! source, whose functions are named. Neither autoscaler was run.
//!
//! | | Cluster Autoscaler | Karpenter |
//! |---|---|---|
//! | A held pod gets a new node, since markers make it `Unschedulable` | Only that reason counts (`utils/kubernetes/listers.go`) | The same (`IsProvisionable`, `FailedToSchedule`) |
//! | A gated pod or a refused binding gets none | Their reasons are `SchedulingGated` and `SchedulerError` | The same |
//! | A held pod has no nomination, and one that is turned down is withdrawn | It adds no node for a nominated pod | The same |
//! | A closed node is not taken for room | It simulates the scheduler's anti-affinity | `countDomains` counts the markers in the term's namespace |
//! | A new node is not taken for closed | Templates get only mirror and DaemonSet pods (`podsExpectedOnFreshNode`) | A new hostname has no pods (`nextDomainAntiAffinity`) |
//! | A marker does not block a node's removal | `safe-to-evict` ends the drain rules before any that would (`rules.Default`) | A Node's own pod is neither moved nor drained (`IsReschedulable`, `IsDrainable`) |
//! | A marker does not make a node look used | It requests nothing (`utilization.Calculate`). But the node is drained as a non-empty one, and another needs a free pod slot for the marker (`GetPodsToMove`, `findPlaceFor`) | The node counts as empty (`Candidate.IsEmpty`) |
//!
//! The planner puts no marker on a node that is cordoned or has either autoscaler's removal taint. Cluster Autoscaler
//! waits for an evicted pod's name to vanish (`waitPodsToDisappear`), so a marker that came back would fail the drain.
//!
//! For deschedulers, see [`Token`](crate::object::Token).

use serde_json::{Map, Value, json};
use tailgate_api::{keys, node::Node, settings, short_sha256};

use crate::object::owned_by;

/// Every leader works out the same name, so that two of them cannot put two markers on a node.
pub fn name(node: &Node) -> String {
    match node.name.len() {
        ..=200 => format!("marker-{}", node.name),
        _ => format!("marker-{}", short_sha256(&node.name, 8)),
    }
}

/// `closed` are the labels that pods have an anti-affinity against.
pub fn manifest(node: &Node, closed: impl Iterator<Item = String>, settings: &settings::Markers) -> Value {
    let fixed = keys::MARKERS.split(',').filter_map(|label| label.split_once('='));
    let labels: Map<_, _> = fixed
        .map(|(key, value)| (key.into(), value.into()))
        .chain(closed.map(|key| (key, "".into())))
        .collect();
    let nothing = json!({ "cpu": "0", "memory": "0" });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name(node),
            "labels": labels,
            "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" },
            // `kubectl drain` wants a controller, and Karpenter leaves a Node's own pods out of its plans.
            "ownerReferences": [owned_by(node)],
        },
        "spec": {
            "nodeName": node.name,
            // Below the highest priority, the scheduler evicts the marker to make room.
            "priorityClassName": settings.priority_class_name,
            "tolerations": [{ "operator": "Exists" }],
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "imagePullSecrets": settings.image_pull_secrets,
            // No UID is named, because OpenShift allows only those of the namespace.
            "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
            "containers": [{
                "name": "marker",
                "image": settings.image,
                "args": settings.args,
                // A quota refuses a pod that leaves these out.
                "resources": { "requests": nothing, "limits": nothing },
                "securityContext": { "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": { "drop": ["ALL"] } },
            }],
        },
    })
}
