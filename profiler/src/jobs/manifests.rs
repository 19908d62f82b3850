//! The objects of one worker: a Secret with its workload, whose headers may hold keys, and a Job.
//!
//! The user's image runs as it is. An init container puts tailgate beside it, and the worker becomes the
//! container's command, from where it starts the user's, exactly as on a GPU machine.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{Container, Namespace, PodSpec, Secret},
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::api::ObjectMeta;
use serde_json::{Value, from_value, json};
use tailgate_cluster::object::is_gpu_resource;

use super::{Jobs, node::PROFILING};
use crate::{
    worker::orders::{ORDER_FILE, WORKLOAD_FILE},
    workload::Definition,
};

/// The annotation that carries a worker's latest order.
pub const ORDER: &str = "tailgate.dev/order";
pub const CONTAINER: &str = "worker";
pub const ORDERS_FOLDER: &str = "/tailgate/orders";
const ORDERS_VOLUME: &str = "tailgate-orders";
const PROGRAM_FOLDER: &str = "/tailgate/bin";
/// Ends the workers of an experiment that was killed and never cleaned up.
pub const DEADLINE_SECONDS: u32 = 24 * 3600;

impl Jobs {
    fn labels(&self) -> BTreeMap<String, String> {
        [(PROFILING.into(), self.node_uid.clone())].into()
    }

    pub(super) fn own_namespace(&self) -> Namespace {
        let (name, labels) = (Some(self.namespace.clone()), Some(self.labels()));
        Namespace { metadata: ObjectMeta { name, labels, ..ObjectMeta::default() }, ..Namespace::default() }
    }

    pub(super) fn secret(&self, definition: &Definition) -> serde_json::Result<Secret> {
        let mut workload = definition.workload.clone();
        if let Some(program) = workload.program_mut() {
            // The folder of the user's file is not in the image.
            program.folder = None;
        }
        let class = definition.class.as_str().to_ascii_lowercase().replace(['_', '.'], "-");
        from_value(json!({
            "metadata": {"generateName": format!("profile-{class:.32}-"), "labels": self.labels()},
            "stringData": {WORKLOAD_FILE: serde_json::to_string(&workload)?},
        }))
    }

    pub(super) fn job(&self, name: &str, definition: &Definition) -> serde_json::Result<Job> {
        // The template's labels are dropped, or a Service or a budget would select the worker by them.
        let metadata = definition.template.as_ref().and_then(|template| template.metadata.clone());
        let mut annotations = metadata.and_then(|metadata| metadata.annotations).unwrap_or_default();
        annotations.retain(|key, _| !key.starts_with("tailgate.dev/"));
        from_value(json!({
            "metadata": {"name": name, "labels": self.labels()},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": DEADLINE_SECONDS,
                "template": {
                    "metadata": {"labels": self.labels(), "annotations": annotations},
                    "spec": self.pod(name, definition)?,
                },
            },
        }))
    }

    fn pod(&self, name: &str, definition: &Definition) -> serde_json::Result<PodSpec> {
        let mut pod = match definition.template.as_ref().and_then(|template| template.spec.clone()) {
            Some(pod) => pod,
            None => {
                let container = match &definition.image {
                    Some(image) => json!({"name": CONTAINER, "image": image}),
                    None => our_container(CONTAINER, &self.options.image),
                };
                from_value(json!({"automountServiceAccountToken": false, "containers": [container]}))?
            }
        };
        // One replica in all, or another container could become a tenant.
        let containers = pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
        for resources in containers.filter_map(|container| container.resources.as_mut()) {
            for amounts in [&mut resources.limits, &mut resources.requests].into_iter().flatten() {
                amounts.retain(|resource, _| !is_gpu_resource(resource));
            }
        }
        let is_ours = definition.image.is_none();
        if let Some(container) = pod.containers.first_mut() {
            self.make_worker(container, is_ours)?;
        }

        let volumes = pod.volumes.get_or_insert_default();
        volumes.push(from_value(orders_volume(name))?);
        if !is_ours {
            volumes.push(from_value(json!({"name": "tailgate-bin", "emptyDir": {}}))?);
            let mut copier = our_container("tailgate", &self.options.image);
            copier["command"] =
                json!(["tailgate", "worker", "--copy-to", format!("{PROGRAM_FOLDER}/tailgate")]);
            copier["volumeMounts"] = json!([{"name": "tailgate-bin", "mountPath": PROGRAM_FOLDER}]);
            pod.init_containers.get_or_insert_default().push(from_value(copier)?);
        }

        pod.tolerations
            .get_or_insert_default()
            .push(from_value(json!({"operator": "Exists", "effect": "NoSchedule"}))?);
        Ok(PodSpec {
            // It goes through the scheduler, which waits for a slot where the kubelet would fail the pod.
            affinity: Some(from_value(only_on(&self.options.node))?),
            node_name: None,
            node_selector: None,
            topology_spread_constraints: None,
            restart_policy: Some("Never".into()),
            runtime_class_name: self.options.runtime_class.clone().or(pod.runtime_class_name),
            // A worker has nothing to save.
            termination_grace_period_seconds: Some(1),
            ..pod
        })
    }

    fn make_worker(&self, container: &mut Container, is_ours: bool) -> serde_json::Result<()> {
        let program = if is_ours { "tailgate".into() } else { format!("{PROGRAM_FOLDER}/tailgate") };
        container.name = CONTAINER.into();
        container.command = Some(vec![program, "worker".into(), "--orders".into(), ORDERS_FOLDER.into()]);
        container.args = None;
        // Health checks would be requests that nobody counts, and a paused batch command would fail them.
        (container.liveness_probe, container.readiness_probe, container.startup_probe) = (None, None, None);
        let limits = container.resources.get_or_insert_default().limits.get_or_insert_default();
        limits.insert(self.pool.resource.to_string(), Quantity("1".into()));
        let mounts = container.volume_mounts.get_or_insert_default();
        mounts.push(from_value(orders_mount())?);
        if !is_ours {
            mounts.push(from_value(json!({"name": "tailgate-bin", "mountPath": PROGRAM_FOLDER}))?);
        }
        Ok(())
    }
}

/// The affinity of a pod that may run only on this node.
pub fn only_on(node: &str) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}

pub fn orders_volume(secret: &str) -> Value {
    let order =
        json!({"path": ORDER_FILE, "fieldRef": {"fieldPath": format!("metadata.annotations['{ORDER}']")}});
    let sources = json!([{"secret": {"name": secret}}, {"downwardAPI": {"items": [order]}}]);
    json!({"name": ORDERS_VOLUME, "projected": {"sources": sources}})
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
