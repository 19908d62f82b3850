//! What the Job of a worker has, whether it is one of several on a tainted node or the copy of a workload.

use serde_json::{Value, json};
use tailgate_cluster::object::is_gpu_resource;

use crate::worker::orders::ORDER_FILE;

/// As a taint, its value is the workers' namespace. As a label, it marks what an experiment has created.
pub const PROFILING: &str = "tailgate.dev/profiling";
/// The annotation that carries a worker's latest order.
pub const ORDER: &str = "tailgate.dev/order";
pub const ORDERS_FOLDER: &str = "/tailgate/orders";
const ORDERS_VOLUME: &str = "tailgate-orders";
/// Ends the workers of an experiment that was killed and never cleaned up.
pub const DEADLINE_SECONDS: u32 = 24 * 3600;
/// The fields that say where a pod runs, that would make it one of the workload's pods, or that admission sets.
const DROPPED: [&str; 16] = [
    "nodeName",
    "nodeSelector",
    "schedulingGates",
    "topologySpreadConstraints",
    "hostNetwork",
    "hostname",
    "readinessGates",
    "setHostnameAsFQDN",
    "subdomain",
    "ephemeralContainers",
    "overhead",
    "preemptionPolicy",
    "priority",
    // A critical pod makes a full kubelet evict others.
    "priorityClassName",
    // A gang's field before and since Kubernetes 1.36.
    "workloadRef",
    "schedulingGroup",
];

/// Where a Job runs, and what it goes by.
pub struct Placement<'a> {
    /// Of the Job and of its Secret.
    pub name: &'a str,
    /// The value of the label [`PROFILING`].
    pub label: &'a str,
    pub node: &'a str,
    pub runtime_class: Option<&'a str>,
}

/// A Job that runs a pod template once on one node, as none of its workload's replicas, with a volume for its orders.
pub fn job(template: &Value, placement: &Placement<'_>) -> Value {
    let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with("tailgate.dev/"));
    // No label is kept, since there is no telling which ones a Service or a controller selects by.
    let labels = json!({PROFILING: placement.label});

    let mut spec = template["spec"].clone();
    remove(&mut spec, &DROPPED);
    for_each_container(&mut spec, isolate);
    let order =
        json!({"path": ORDER_FILE, "fieldRef": {"fieldPath": format!("metadata.annotations['{ORDER}']")}});
    let sources = json!([{"secret": {"name": placement.name}}, {"downwardAPI": {"items": [order]}}]);
    list(&mut spec, "volumes").push(json!({"name": ORDERS_VOLUME, "projected": {"sources": sources}}));
    // With a `nodeName` the kubelet would fail a pod that has no slot yet, where the scheduler waits for one.
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [placement.node]}]});
    spec["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    spec["restartPolicy"] = "Never".into();
    // A worker has nothing to save.
    spec["terminationGracePeriodSeconds"] = 1.into();
    // Whoever may edit the Job can extend its deadline, but not the pod's.
    spec["activeDeadlineSeconds"] = DEADLINE_SECONDS.into();
    if let Some(class) = placement.runtime_class {
        spec["runtimeClassName"] = class.into();
    }
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": placement.name, "labels": labels},
        "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}},
    })
}

fn isolate(container: &mut Value) {
    // Health checks would be requests that nobody counts, and would end a server that is run at its limit.
    if container["restartPolicy"] != "Always" {
        remove(container, &["livenessProbe", "readinessProbe", "startupProbe"]);
    }
    list(container, "ports").iter_mut().for_each(|port| remove(port, &["hostPort", "hostIP"]));
    // A container's own NVIDIA_VISIBLE_DEVICES would win over the device plugin's, and expose other pods' GPUs.
    let hides = |variable: &Value| matches!(variable["value"].as_str(), Some("none" | "void"));
    list(container, "env").retain(|variable| variable["name"] != "NVIDIA_VISIBLE_DEVICES" || hides(variable));
}

/// Has a container that asks for GPUs ask for one replica of `resource`, or with no resource for none.
pub fn replace_gpus(container: &mut Value, resource: Option<&str>) {
    for kind in ["/resources/limits", "/resources/requests"] {
        if let Some(Value::Object(amounts)) = container.pointer_mut(kind) {
            let asks = amounts.iter().any(|(name, amount)| is_gpu_resource(name) && amount != "0");
            amounts.retain(|name, _| !is_gpu_resource(name));
            amounts.extend(resource.filter(|_| asks).map(|resource| (resource.into(), "1".into())));
        }
    }
}

pub fn for_each_container(spec: &mut Value, mut edit: impl FnMut(&mut Value)) {
    for kind in ["initContainers", "containers"] {
        list(spec, kind).iter_mut().for_each(&mut edit);
    }
}

pub fn orders_mount() -> Value {
    json!({"name": ORDERS_VOLUME, "mountPath": ORDERS_FOLDER})
}

/// It meets the `restricted` Pod Security Standard.
pub fn our_container(name: &str, image: &str) -> Value {
    json!({
        "name": name,
        "image": image,
        "securityContext": {
            "runAsNonRoot": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    })
}

pub fn remove(object: &mut Value, fields: &[&str]) {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|object| object.retain(|field, _| !fields.contains(&&**field)));
}

/// The list in a field, which is added if it is missing.
pub fn list<'a>(object: &'a mut Value, field: &str) -> &'a mut Vec<Value> {
    match &mut object[field] {
        Value::Array(list) => list,
        other => {
            *other = json!([]);
            other.as_array_mut().expect("it is a list now")
        }
    }
}
