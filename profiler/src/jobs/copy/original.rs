//! A workload of the cluster, and what can be read from its pod template.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Container;
use kube::{Api, Client, api::DynamicObject};
use serde_json::{Value, from_value, json};
use tailgate_api::{Labels, budget::Selector, is_object_name, pod::Pod, units::Class};
use tailgate_cluster::object::{Controller, PodObject};

use super::{CopyError, Target};
use crate::jobs::failed;

/// Parts of the labels that have a new value for each pod, revision or run.
const GENERATED: [&str; 6] =
    ["-hash", "-index", "controller-uid", "job-name", "pod-name", "topology.kubernetes.io"];

/// The workload that is copied.
#[derive(Debug, Clone)]
pub struct Original {
    pub target: Target,
    pub class: Class,
    /// One of its pods, as a verdict reads it.
    pub pod: Pod,
    /// What a budget selects its pods by. `None` if they have no labels of their own.
    pub selector: Option<Selector>,
    /// As the API server has it, so that fields which are newer than tailgate survive.
    pub(super) template: Value,
    /// The one that uses the GPU.
    pub(super) container: Container,
}

impl Original {
    pub async fn find(client: &Client, target: Target, namespace: &str) -> Result<Self, CopyError> {
        if !is_object_name(namespace) {
            return Err(CopyError::Unfit(target, format!("{namespace:?} is not the name of a namespace")));
        }
        let resource = target.kind.resource();
        let object = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        let object = object.get(&target.name).await;
        Self::read(object.map_err(failed(format!("read {target} in namespace {namespace}")))?, target)
    }

    /// `object` is as the API server has it.
    pub fn read(object: DynamicObject, target: Target) -> Result<Self, CopyError> {
        let spec = &object.data["spec"];
        let mut template = match target.kind.name {
            "Pod" => json!({"metadata": object.metadata, "spec": spec}),
            "CronJob" => spec["jobTemplate"]["spec"]["template"].clone(),
            _ => spec["template"].clone(),
        };
        template["metadata"]["namespace"] = json!(object.metadata.namespace);
        // A StatefulSet's copy gets the claims of its first pod.
        for claim in items(&spec["volumeClaimTemplates"]) {
            let (name, first) = (&claim["metadata"]["name"], spec["ordinals"]["start"].as_u64().unwrap_or(0));
            let claim = format!("{}-{}-{first}", name.as_str().unwrap_or_default(), target.name);
            let others =
                items(&template["spec"]["volumes"]).filter(|volume| volume["name"] != *name).cloned();
            let own = json!({"name": name, "persistentVolumeClaim": {"claimName": claim}});
            template["spec"]["volumes"] = others.chain([own]).collect();
        }

        let unfit = |problem: &str| CopyError::Unfit(target.clone(), problem.into());
        let pod = from_value::<PodObject>(template.clone())?.gpu_pod();
        let (pod, _) = pod.ok_or_else(|| unfit("it asks the device plugin for no GPU"))?;
        let tenant = pod.template.containers.iter().exactly_one().ok();
        let container = items(&template["spec"]["containers"])
            .find(|container| tenant.is_some_and(|tenant| container["name"] == *tenant.name))
            .ok_or_else(|| unfit("exactly one of its containers must ask for a GPU, and no sidecar"))?;

        let mut labels: Labels = pod.template.labels.clone();
        labels.retain(|key, _| !GENERATED.iter().any(|part| key.contains(part)));
        let selector = match target.kind.group {
            "apps" => Some(from_value(spec["selector"].clone())?),
            _ => (!labels.is_empty()).then(|| Selector { match_labels: Some(labels), ..Selector::default() }),
        };
        // The next pod or run of the same workload has another name.
        let of_pod = pod.template.owner.as_ref().map(|owner| match owner.cron_job() {
            Some(name) => ("CronJob".into(), name.into()),
            None => (owner.kind.to_string(), owner.name.to_string()),
        });
        let of_job = Controller::of(&object.metadata).filter(|owner| owner.kind == "CronJob");
        let (kind, name) = of_pod
            .or(of_job.map(|owner| (owner.kind, owner.name)))
            .unwrap_or((target.kind.name.into(), target.name.clone()));
        let class = Class::of_workload(pod.namespace(), &kind, &name)?;
        Ok(Self { class, selector, container: from_value(container.clone())?, pod, template, target })
    }

    /// The pod is one of this workload's.
    pub fn owns(&self, pod: &Pod) -> bool {
        let (kind, name) = (self.target.kind.name, &*self.target.name);
        let owner = pod.template.owner.as_ref();
        let is_named = match kind {
            "Pod" => *pod.name == *name,
            "CronJob" => owner.is_some_and(|owner| owner.cron_job() == Some(name)),
            _ => owner.is_some_and(|owner| *owner.kind == *kind && *owner.name == *name),
        };
        pod.namespace() == self.pod.namespace()
            && self.selector.as_ref().map_or(is_named, |selector| selector.selects(&pod.template.labels))
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
