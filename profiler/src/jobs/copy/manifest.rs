//! The Job that runs a copy of a pod template, with the workers in a sidecar.

use serde_json::{Value, json};
use tailgate_api::keys;
use tailgate_cluster::object::is_gpu_resource;

use super::{CopyOptions, LEASE, Loan, Original};
use crate::{
    jobs::{
        manifests::{DEADLINE_SECONDS, ORDERS_FOLDER, only_on, orders_mount, orders_volume, our_container},
        node::PROFILING,
    },
    worker::GATE_PORT,
};

pub const SIDECAR: &str = "tailgate-workers";
/// The sidecar's resources, in words.
pub const WORKERS_TAKE: &str = "its workers as one GPU slot, 500m to 4 CPUs and 1 to 4 GiB";
/// Long enough to read the log of a workload that has failed.
const KEPT_SECONDS: u32 = 10;
/// The fields that say where a pod runs, that would make the copy one of the workload's pods, or that admission sets.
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

impl Original {
    pub(super) fn job(&self, name: &str, loan: &Loan, options: &CopyOptions) -> Value {
        let mut annotations =
            self.template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        annotations.retain(|key, _| !key.starts_with("tailgate.dev/"));
        for key in [keys::DO_NOT_DISRUPT, "karpenter.sh/do-not-disrupt"] {
            annotations.insert(key.into(), "true".into());
        }
        annotations.insert("cluster-autoscaler.kubernetes.io/safe-to-evict".into(), "false".into());
        // No label is kept, since there is no telling which ones a Service or a controller selects by.
        let labels = json!({PROFILING: self.class});
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": LEASE.as_secs(),
                "ttlSecondsAfterFinished": KEPT_SECONDS,
                "template": {
                    "metadata": {"labels": labels, "annotations": annotations},
                    "spec": self.spec(name, loan, options),
                },
            },
        })
    }

    fn spec(&self, name: &str, loan: &Loan, options: &CopyOptions) -> Value {
        let mut spec = self.template["spec"].clone();
        remove(&mut spec, &DROPPED);
        let mut claims = Vec::new();
        for volume in list(&mut spec, "volumes").iter_mut().filter(|_| !options.writable) {
            if let Some(claim) = volume.get_mut("persistentVolumeClaim") {
                claim["readOnly"] = true.into();
                claims.push(volume["name"].clone());
            }
        }
        list(&mut spec, "volumes").push(orders_volume(name));
        for kind in ["initContainers", "containers"] {
            for container in list(&mut spec, kind) {
                adapt(container, &loan.resource, &claims);
            }
        }

        let mut sidecar = our_container(SIDECAR, &options.image);
        sidecar["args"] = json!(["worker", "--host", "--orders", ORDERS_FOLDER, "--device", loan.device()]);
        sidecar["restartPolicy"] = "Always".into();
        sidecar["startupProbe"] = json!({
            "tcpSocket": {"port": GATE_PORT},
            "periodSeconds": 1,
            "failureThreshold": DEADLINE_SECONDS,
        });
        sidecar["env"] = json!([{"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "compute,utility"}]);
        sidecar["volumeMounts"] = json!([orders_mount()]);
        // A namespace with a quota refuses a container that lacks any of these.
        sidecar["resources"] = json!({
            "requests": {"cpu": "500m", "memory": "1Gi"},
            "limits": {"cpu": "4", "memory": "4Gi", &*loan.resource: "1"},
        });
        if spec["securityContext"]["runAsUser"] == 0 {
            sidecar["securityContext"]["runAsUser"] = 65532.into();
        }
        list(&mut spec, "initContainers").insert(0, sidecar);

        // No scheduler has this name. `Loan::take` binds the pod, once the ledger has it.
        spec["schedulerName"] = "tailgate-profile".into();
        // Without this affinity, the planner would keep a place for it on some other node.
        spec["affinity"] = only_on(&loan.node.name);
        spec["restartPolicy"] = "Never".into();
        spec["terminationGracePeriodSeconds"] = 1.into();
        // Whoever may edit the Job can extend its deadline, but not this one.
        spec["activeDeadlineSeconds"] = DEADLINE_SECONDS.into();
        if let Some(class) = &options.runtime_class {
            spec["runtimeClassName"] = class.as_str().into();
        }
        spec
    }
}

fn adapt(container: &mut Value, resource: &str, read_only: &[Value]) {
    // Health checks would be requests that nobody counts, and would end a server that is run at its limit.
    if container["restartPolicy"] != "Always" {
        remove(container, &["livenessProbe", "readinessProbe", "startupProbe"]);
    }
    list(container, "ports").iter_mut().for_each(|port| remove(port, &["hostPort", "hostIP"]));
    // A container's own NVIDIA_VISIBLE_DEVICES would win over the device plugin's, and expose other pods' GPUs.
    let hides = |variable: &Value| matches!(variable["value"].as_str(), Some("none" | "void"));
    list(container, "env").retain(|variable| variable["name"] != "NVIDIA_VISIBLE_DEVICES" || hides(variable));
    for mount in list(container, "volumeMounts").iter_mut().filter(|mount| read_only.contains(&mount["name"]))
    {
        mount["readOnly"] = true.into();
    }
    for kind in ["/resources/limits", "/resources/requests"] {
        if let Some(Value::Object(amounts)) = container.pointer_mut(kind) {
            let asks = amounts.iter().any(|(name, amount)| is_gpu_resource(name) && amount != "0");
            amounts.retain(|name, _| !is_gpu_resource(name));
            amounts.extend(asks.then(|| (resource.into(), "1".into())));
        }
    }
}

fn remove(object: &mut Value, fields: &[&str]) {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|object| object.retain(|field, _| !fields.contains(&&**field)));
}

/// The list in a field, which is added if it is missing.
fn list<'a>(object: &'a mut Value, field: &str) -> &'a mut Vec<Value> {
    match &mut object[field] {
        Value::Array(list) => list,
        other => {
            *other = json!([]);
            other.as_array_mut().expect("it is a list now")
        }
    }
}
