//! A workload of the cluster, and what can be read from its pod template.

use std::{fmt, str::FromStr};

use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{Container, Probe},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{Value, from_value, json};
use tailgate_cluster::object::{Controller, PodObject};
use tailgate_policies::{
    Labels,
    budget::Selector,
    pod::Pod,
    units::{Class, Rate},
};

use super::CopyError;
use crate::{
    jobs::failed,
    workload::{CommandLine, Definition, Description, PORT, Prompts},
};

/// Each kind with its API group and its short name.
const KINDS: [(&str, &str, &str); 4] = [
    ("Deployment", "apps", "deploy"),
    ("StatefulSet", "apps", "sts"),
    ("Job", "batch", "job"),
    ("Pod", "", "po"),
];
/// Parts of the labels that have a new value for each pod, revision or run.
const GENERATED: [&str; 6] =
    ["-hash", "-index", "controller-uid", "job-name", "pod-name", "topology.kubernetes.io"];

/// `KIND/NAME[@RATE]`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Target {
    kind: (&'static str, &'static str),
    name: String,
    pub rate: Rate,
}

impl Target {
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl FromStr for Target {
    type Err = CopyError;

    fn from_str(text: &str) -> Result<Self, CopyError> {
        let unread = || CopyError::Target(text.into());
        let (workload, rate) = text.split_once('@').unwrap_or((text, "max"));
        let (kind, name) = workload.split_once('/').ok_or_else(unread)?;
        // Kubectl takes a kind in any case, in the plural, and with its group.
        let word = kind.split('.').next().unwrap_or_default().to_lowercase();
        let is_meant = |(kind, _, short): &&(&str, _, &str)| {
            word == *short || word.trim_end_matches('s') == kind.to_lowercase()
        };
        let &(kind, group, _) = KINDS.iter().find(is_meant).filter(|_| is_name(name)).ok_or_else(unread)?;
        Ok(Self { kind: (kind, group), name: name.into(), rate: rate.parse()? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.0.to_lowercase(), self.name)
    }
}

/// It can go into the path of a request.
fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

#[derive(Debug, Clone)]
#[non_exhaustive]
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
        if !is_name(namespace) {
            return Err(CopyError::Unfit(target, format!("{namespace:?} is not the name of a namespace")));
        }
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(target.kind.1, "v1", target.kind.0));
        let object = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
        let object = object.get(&target.name).await;
        Self::read(object.map_err(failed(format!("read {target} in namespace {namespace}")))?, target)
    }

    /// `object` is as the API server has it.
    pub fn read(object: DynamicObject, target: Target) -> Result<Self, CopyError> {
        let spec = &object.data["spec"];
        let mut template = match target.kind.0 {
            "Pod" => json!({"metadata": object.metadata, "spec": spec}),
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
        let selector = match target.kind.1 {
            "apps" => Some(from_value(spec["selector"].clone())?),
            _ => (!labels.is_empty()).then(|| Selector { match_labels: Some(labels), ..Selector::default() }),
        };
        // The next pod or run of the same workload has another name.
        let of_pod =
            pod.template.owner.as_ref().map(|owner| (owner.kind.to_string(), owner.name.to_string()));
        let of_job = Controller::of(&object.metadata).filter(|owner| owner.kind == "CronJob");
        let (kind, name) = of_pod
            .or(of_job.map(|owner| (owner.kind, owner.name)))
            .unwrap_or((target.kind.0.into(), target.name.clone()));
        let class = Class::of_workload(pod.namespace(), &kind, &name)?;
        Ok(Self { class, selector, container: from_value(container.clone())?, pod, template, target })
    }

    /// Adds what the template tells to what the user has said.
    pub fn define(&self, said: Description, prompts: &Prompts) -> Result<Definition, CopyError> {
        let Container { command, args, image, readiness_probe, startup_probe, .. } = &self.container;
        let check =
            [readiness_probe, startup_probe].into_iter().flatten().find_map(|probe| probe.http_get.as_ref());
        let scheme = check.and_then(|check| check.scheme.as_deref()).unwrap_or("http").to_lowercase();
        let base = |port| format!("{scheme}://127.0.0.1:{port}");
        let own_port = || {
            let problem = "it declares no port; give one with --url http://127.0.0.1:PORT/PATH";
            self.port().ok_or_else(|| CopyError::Unfit(self.target.clone(), problem.into()))
        };
        // A worker would fill in a free port, on which nothing listens.
        let with_own_port = |url: String| match url.contains(PORT) {
            true => own_port().map(|port| url.replace(PORT, &port.to_string())),
            false => Ok(url),
        };

        let has_body = said.body.is_some() || said.bodies.is_some();
        let may_be_batch = self.target.rate == Rate::MAX && !has_body;
        let url = match said.url {
            None if may_be_batch && (self.target.kind.0 == "Job" || self.port().is_none()) => None,
            None => Some(base(own_port()?) + if has_body { "/" } else { "/v1" }),
            Some(path) if path.starts_with('/') => Some(base(own_port()?) + &path),
            Some(url) => Some(with_own_port(url)?),
        };
        // A probe with headers of its own may fail without them. A real request has to succeed anyway.
        let ready = check.filter(|check| url.is_some() && check.http_headers.is_none()).and_then(|check| {
            let path = check.path.as_deref().unwrap_or_default().trim_start_matches('/');
            Some(format!("{}/{path}", base(self.number(&check.port)?)))
        });
        let (class, ready) = (Some(self.class.clone()), said.ready.map(with_own_port).transpose()?.or(ready));
        let description =
            Description { class, command: Some(CommandLine::Shell(String::new())), ready, url, ..said };
        let mut definition = description.define_with(prompts, None, &self.target.to_string())?;
        // These are only recorded, for pods to be compared with. There are no words where the image has them all.
        if let Some(program) = definition.workload.program_mut() {
            program.command = command.iter().chain(args).flatten().cloned().collect();
        }
        let template = from_value(json!({"spec": {"containers": [self.container]}}))?;
        Ok(Definition { image: image.clone(), template, ..definition })
    }

    /// The port named `http`, else one that a probe asks, else the first that is not for metrics.
    fn port(&self) -> Option<i32> {
        let Container { ports, readiness_probe, startup_probe, liveness_probe, .. } = &self.container;
        let of_probe = |probe: &Probe| {
            let http = probe.http_get.as_ref().map(|get| &get.port);
            self.number(http.or(probe.tcp_socket.as_ref().map(|socket| &socket.port))?)
        };
        let mut others = ports
            .iter()
            .flatten()
            .filter(|port| port.name.as_ref().is_none_or(|name| !name.contains("metrics")));
        self.number(&IntOrString::String("http".into()))
            .or_else(|| {
                [readiness_probe, startup_probe, liveness_probe].into_iter().flatten().find_map(of_probe)
            })
            .or_else(|| Some(others.next()?.container_port))
    }

    fn number(&self, port: &IntOrString) -> Option<i32> {
        let mut ports = self.container.ports.iter().flatten();
        match port {
            IntOrString::Int(number) => Some(*number),
            IntOrString::String(name) => {
                Some(ports.find(|port| port.name.as_ref() == Some(name))?.container_port)
            }
        }
    }

    /// The pod is one of this workload's.
    pub fn owns(&self, pod: &Pod) -> bool {
        let (kind, name) = (self.target.kind.0, &*self.target.name);
        let is_named = match kind {
            "Pod" => *pod.name == *name,
            _ => {
                pod.template.owner.as_ref().is_some_and(|owner| *owner.kind == *kind && *owner.name == *name)
            }
        };
        pod.namespace() == self.pod.namespace()
            && self.selector.as_ref().map_or(is_named, |selector| selector.selects(&pod.template.labels))
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
