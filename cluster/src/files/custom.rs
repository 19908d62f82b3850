//! Expands a custom workload into the pods that its controller would create.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use tailgate_api::{Name, pod::Pod};

use super::{
    ReadError,
    document::Document,
    kinds::{Kind, RolePods},
    scalers::Scalers,
    warnings,
    workload::{self, too_many},
};
use crate::{
    Cluster, ManifestWorkload,
    object::{Meta, PodObject},
};

#[derive(Deserialize)]
struct Named {
    metadata: Meta,
}

/// What a dump of a cluster has beside a custom workload: the workloads and pods that were made for it.
pub(super) struct Children {
    /// The marks by which a workload shows what it was made for: its namespace with each of its labels, and with the
    /// kind and name of each owner.
    of_workloads: HashSet<(String, String, String)>,
    /// By namespace. A pod is taken out once it stands for a replica.
    pods: HashMap<Name, Vec<Pod>>,
}

impl Children {
    pub fn new<'a>(workloads: &[&Document], pods: impl Iterator<Item = &'a Pod>) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut of_workloads = HashSet::new();
        for document in workloads.iter().filter(|document| !document.is("", "Pod")) {
            let metadata = &document.value["metadata"];
            let Some(owners) = metadata["ownerReferences"].as_array() else { continue };
            let owners = owners.iter().map(|owner| (text(&owner["kind"]), text(&owner["name"])));
            // A workload that a controller made has its label too. The owner is asked for as well, since a user may
            // have copied the label.
            let labels = metadata["labels"].as_object().into_iter().flatten();
            let marks = owners
                .chain(labels.filter(|_| workload::is_workload(document)).map(|(k, v)| (k.clone(), text(v))));
            of_workloads.extend(marks.map(|(key, value)| (document.identity().1, key, value)));
        }
        Self {
            of_workloads,
            pods: pods.map(|pod| (pod.template.namespace.clone(), pod.clone())).into_group_map(),
        }
    }

    fn has_workload(&self, document: &Document, kind: &Kind) -> bool {
        let (own_kind, namespace, name) = document.identity();
        let mut keys = kind.name_label.iter().cloned().chain([own_kind]);
        keys.any(|key| self.of_workloads.contains(&(namespace.clone(), key, name.clone())))
    }

    /// Takes out up to `most` of the pods that were made for the object, and are like `model`.
    fn take(&mut self, document: &Document, kind: &Kind, model: &Pod, most: usize) -> Vec<Pod> {
        let is_made = |pod: &mut Pod| {
            let template = &pod.template;
            let labelled = kind.name_label.as_ref().and_then(|label| template.labels.get(label));
            let owner = template.owner.as_ref().filter(|owner| *owner.kind == *document.kind());
            let is_its = labelled.is_some_and(|name| name == document.name())
                || owner.is_some_and(|owner| *owner.name == *document.name());
            is_its && template.slots == model.template.slots
        };
        let pods = self.pods.get_mut(model.namespace());
        pods.map(|pods| pods.extract_if(.., is_made).take(most).collect()).unwrap_or_default()
    }
}

impl Cluster {
    /// The pods that a custom workload lacks. More than `room` are an error.
    pub(super) fn expand_custom(
        &mut self,
        document: &Document,
        kind: &Kind,
        scalers: &Scalers,
        children: &mut Children,
        room: usize,
    ) -> Result<Vec<Pod>, ReadError> {
        if children.has_workload(document, kind) || has_ended(&document.value) {
            return Ok(Vec::new());
        }
        let Named { metadata } = document.read()?;
        let groups = kind.groups(document, metadata.name().trim_end_matches('-'))?;
        let read = groups.iter().flat_map(|group| &group.read).collect_vec();
        self.warnings.extend(warnings::unread_request(document, &read));
        // An autoscaler sets `spec.replicas`, which is one factor of each count.
        let own = document.value["spec"]["replicas"].as_u64().map_or(1, |replicas| replicas as usize);
        let (mut scaled, mut pods) = (None, Vec::new());
        for group in &groups {
            let Some(pod) = self.pod_of(document, group, &metadata)? else { continue };
            if is_suspended(&document.value) && !scalers.counts_suspended(document, &mut self.warnings) {
                break;
            }
            self.warnings.extend(scalers.underrated(document, &pod, self.index.rules()));
            let replicas = *scaled.get_or_insert_with(|| scalers.replicas(document, own, &mut self.warnings));
            let count = match (replicas == own, group.count.checked_div(own)) {
                (true, _) => scalers.within(&pod, group.count, group.peak, &mut self.warnings),
                (false, each) => each.unwrap_or(1).saturating_mul(replicas),
            };
            let existing = children.take(document, kind, &pod, count);
            let workload =
                ManifestWorkload::of(document.kind(), metadata.name().trim_end_matches('-').into(), pod);
            let replicas = workload.replicas(count, &existing, room - pods.len());
            pods.extend(replicas.ok_or_else(|| too_many(document))?);
            self.workloads.push(workload);
        }
        Ok(pods)
    }

    fn pod_of(&mut self, document: &Document, group: &RolePods, of: &Meta) -> Result<Option<Pod>, ReadError> {
        // The pod was put together, so a mistake in it is traced back to the part that it came from.
        let source = |inner: &[String]| {
            let container = match inner {
                [spec, list, position, rest @ ..] if spec == "spec" && list == "containers" => position
                    .parse()
                    .ok()
                    .and_then(|at: usize| group.containers.get(at))
                    .map(|path| (path, rest)),
                _ => None,
            };
            let (path, rest) = container.unwrap_or((&group.path, inner));
            [&path[..], rest].concat()
        };
        let mut object: PodObject = document.read_part(&group.pod, source)?;
        if let Some((inner, text)) = object.unreadable_request() {
            let path = source(&inner);
            let path = path.iter().map(String::as_str).collect_vec();
            return Err(document.error(&path, format!("{text:?} is not a whole number of GPUs")));
        }
        object.metadata.0.name = Some(group.name.clone());
        object.metadata.0.namespace = Some(of.namespace().into());
        let pod =
            self.gpu_pod(document, &group.path.iter().map(String::as_str).collect_vec(), &mut object)?;
        self.warnings.extend(warnings::outside_template(document, &object).filter(|_| pod.is_some()));
        Ok(pod)
    }
}

fn is_suspended(object: &Value) -> bool {
    object["spec"]["suspend"] == true || object["spec"]["runPolicy"]["suspend"] == true
}

fn has_ended(object: &Value) -> bool {
    let status = &object["status"];
    let is_end =
        |state: &Value| matches!(state.as_str(), Some("Succeeded" | "Complete" | "Completed" | "Failed"));
    // A Rollout is `Completed` whenever it is not in the middle of an update.
    let can_end = object["kind"].as_str().is_some_and(|kind| kind.contains("Job") || kind == "Workflow");
    let conditions = status["conditions"].as_array().into_iter().flatten().filter(|c| c["status"] == "True");
    let mut states = conditions.map(|c| &c["type"]).chain([&status["phase"], &status["jobDeploymentStatus"]]);
    can_end && states.any(is_end)
}
