//! Expands a workload into the pods that its controller would create.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tailgate_api::{
    Name,
    node::Node,
    pod::{Constraints, Dependencies, NodeRequirement, NodeTerm, Owner, Pod, Toleration},
};

use super::{ReadError, document::Document};
use crate::object::{Meta, PodObject};

/// The most GPU pods that manifests may expand to.
pub(super) const MOST_PODS: usize = 100_000;

pub(super) fn too_many(document: &Document) -> ReadError {
    document.error(&["spec"], format!("the input has more than {MOST_PODS} GPU pods"))
}

/// A workload among the manifests that asks for a GPU.
#[derive(Debug, Clone)]
pub struct ManifestWorkload {
    pub kind: Name,
    pub name: Name,
    /// One of its pods, not bound.
    pub pod: Pod,
    /// Its rolling update ends no old pod before a new one runs.
    pub must_surge: bool,
    /// The names of a StatefulSet's `volumeClaimTemplates`.
    claim_templates: Vec<String>,
}

pub(super) fn is_workload(document: &Document) -> bool {
    match (document.group(), document.kind()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") | ("batch", "Job" | "CronJob") => true,
        // A Deployment's ReplicaSets are counted through the Deployment.
        ("apps", "ReplicaSet") => document.value["metadata"]["ownerReferences"].is_null(),
        _ => false,
    }
}

/// The fields of every workload kind at once.
#[derive(Deserialize)]
pub(super) struct WorkloadObject {
    #[serde(default)]
    metadata: Option<Meta>,
    spec: Spec,
    #[serde(default)]
    status: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    template: Option<PodObject>,
    job_template: Option<Box<WorkloadObject>>,
    replicas: Option<usize>,
    parallelism: Option<usize>,
    completions: Option<usize>,
    suspend: Option<bool>,
    volume_claim_templates: Option<Vec<Value>>,
    #[serde(default, alias = "updateStrategy")]
    strategy: Value,
}

impl WorkloadObject {
    /// The pod template, named after the workload, and the path to it.
    pub fn template(&self, kind: &str) -> Option<(&'static [&'static str], PodObject)> {
        let (path, template): (&[&str], _) = match &self.spec.job_template {
            Some(job) if kind == "CronJob" => {
                (&["spec", "jobTemplate", "spec", "template"], &job.spec.template)
            }
            _ => (&["spec", "template"], &self.spec.template),
        };
        let (mut template, meta) = (template.clone()?, self.metadata.as_ref()?);
        template.metadata.0.name = Some(meta.name().trim_end_matches('-').into());
        template.metadata.0.namespace = Some(meta.namespace().into());
        if kind == "Job" {
            let labels = template.metadata.0.labels.get_or_insert_default();
            labels.extend(
                ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key.into(), meta.name().into())),
            );
        }
        Some((path, template))
    }

    /// It is suspended, and would have pods otherwise.
    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true) && self.replicas() > 0
    }

    /// How many pods run at once, unless it is suspended. A CronJob counts as one of its Jobs.
    pub fn replicas(&self) -> usize {
        let Spec { job_template, replicas, parallelism, completions, .. } = &self.spec;
        let has_ended =
            |c: &Value| (c["type"] == "Complete" || c["type"] == "Failed") && c["status"] == "True";
        if self.status["conditions"].as_array().into_iter().flatten().any(has_ended) {
            return 0;
        }
        let own = || replicas.or(*parallelism).unwrap_or(1).min(completions.unwrap_or(usize::MAX));
        job_template.as_ref().map_or_else(own, |job| job.replicas())
    }

    fn must_surge(&self, kind: &str) -> bool {
        let strategy = &self.spec.strategy;
        // A percentage rounds down for `maxUnavailable` of a Deployment, so the default of 25% is 0 up to 3 replicas.
        let is_zero = |field: &str, default: &str, of: usize| {
            let value = &strategy["rollingUpdate"][field];
            let text = if value.is_null() { default.to_owned() } else { value.to_string().replace('"', "") };
            text.strip_suffix('%').map_or(text == "0", |percent| {
                percent.parse().is_ok_and(|p: usize| p.saturating_mul(of) < 100)
            })
        };
        match kind {
            _ if strategy["type"] == "Recreate" || strategy["type"] == "OnDelete" => false,
            "Deployment" => {
                is_zero("maxUnavailable", "25%", self.replicas()) && !is_zero("maxSurge", "25%", 100)
            }
            "DaemonSet" => !is_zero("maxSurge", "0", 100),
            _ => false,
        }
    }
}

impl ManifestWorkload {
    pub(super) fn new(kind: &str, object: &WorkloadObject, pod: Pod) -> Self {
        let templates = object.spec.volume_claim_templates.iter().flatten();
        let claim_templates =
            templates.filter_map(|claim| Some(claim["metadata"]["name"].as_str()?.into())).collect();
        Self { must_surge: object.must_surge(kind), claim_templates, ..Self::of(kind, pod.name.clone(), pod) }
    }

    /// A workload whose replicas are named after `pod`.
    pub(super) fn of(kind: &str, name: Name, pod: Pod) -> Self {
        let owner = Some(Owner { kind: kind.into(), name: name.clone(), revision: Some("manifest".into()) });
        let template = Arc::new(pod.template.edited(|spec| spec.owner = owner));
        Self {
            kind: kind.into(),
            name,
            must_surge: false,
            claim_templates: Vec::new(),
            pod: Pod { template, ..pod },
        }
    }

    /// The pods that `existing` lacks of `count`; `None` if they are more than `most`.
    pub(super) fn replicas(&self, count: usize, existing: &[Pod], most: usize) -> Option<Vec<Pod>> {
        let missing = Some(count.saturating_sub(existing.len())).filter(|&missing| missing <= most)?;
        Some(self.pods(vec![self.pod.constraints.clone(); missing], existing))
    }

    /// The pods that a DaemonSet lacks. It has one on each node that suits it.
    pub(super) fn daemons<'n>(
        &self,
        nodes: impl Iterator<Item = &'n Node>,
        existing: &[Pod],
        most: usize,
    ) -> Option<Vec<Pod>> {
        let has_one = |node: &Node| existing.iter().any(|pod| pod.node.as_ref() == Some(&node.name));
        let pinned: Vec<_> =
            nodes.filter(|node| !has_one(node)).filter_map(|node| self.pinned_to(node)).collect();
        (pinned.len() <= most).then(|| self.pods(pinned, existing))
    }

    fn pods(&self, constraints: Vec<Arc<Constraints>>, existing: &[Pod]) -> Vec<Pod> {
        let names = (0..).map(|ordinal| format!("{}-{ordinal}", self.pod.name));
        let names = names.filter(|name| !existing.iter().any(|pod| *pod.name == **name));
        let replica = |(constraints, name): (_, String)| Pod {
            uid: format!("{}/{}/{name}", self.pod.namespace(), self.kind).into(),
            dependencies: self.dependencies_of(&name),
            name: name.into(),
            constraints,
            ..self.pod.clone()
        };
        constraints.into_iter().zip(names).map(replica).collect()
    }

    /// A StatefulSet gives each of its pods claims that are named after the pod.
    fn dependencies_of(&self, pod: &str) -> Option<Arc<Dependencies>> {
        self.claim_templates.iter().fold(self.pod.dependencies.clone(), |known, template| {
            let mut all = known.unwrap_or_default();
            Arc::make_mut(&mut all)
                .volume_claims
                .push(format!("{}/{template}-{pod}", self.pod.namespace()).into());
            Some(all)
        })
    }

    /// The constraints of the DaemonSet's pod for a node, if the node gets one.
    pub(crate) fn pinned_to(&self, node: &Node) -> Option<Arc<Constraints>> {
        let mut constraints = Constraints::clone(&self.pod.constraints);
        let key = Some("node.kubernetes.io/unschedulable".into());
        constraints.tolerations.push(Toleration {
            key,
            operator: Some("Exists".into()),
            ..Toleration::default()
        });
        constraints.obstacle(node).is_none().then(|| {
            let name = NodeRequirement::equal("metadata.name", &node.name);
            constraints.node_affinity =
                Some(vec![NodeTerm { match_fields: Some(vec![name]), ..NodeTerm::default() }]);
            Arc::new(constraints)
        })
    }
}
