//! What the replicas of a workload have in common.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Declared, Engines, GpuRequest, Gpus, Role, Scheduling};
use crate::{Labels, Name, keys, node::Pool, profile::CommandDigest};

/// What a verdict reads of a pod's spec. Ledgers store it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TemplateSpec {
    pub namespace: Name,
    pub labels: Labels,
    pub declared: Declared,
    /// The containers that use a GPU now or will later. Each is a tenant.
    pub containers: Vec<Container>,
    /// The replicas that the scheduler counts for the pod, by resource name.
    pub slots: Vec<(Name, u32)>,
    /// An app container takes over an init container's device, and the plugin is not asked.
    pub reuses_device: bool,
    pub priority: i32,
    pub owner: Option<Owner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engines: Option<Engines>,
    #[serde(rename = "booking", skip_serializing_if = "GpuRequest::is_plain")]
    pub gpu_request: GpuRequest,
    /// The digest of each container's command and arguments, for the containers that have any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<(Name, CommandDigest)>,
}

impl TemplateSpec {
    /// One container with one replica, of which nothing else is known.
    pub fn one_replica(resource: Name) -> Self {
        let container =
            Container { name: "".into(), image: "".into(), resource: resource.clone(), replicas: 1 };
        Self { containers: vec![container], slots: vec![(resource, 1)], ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Container {
    pub name: Name,
    pub image: Name,
    pub resource: Name,
    pub replicas: u32,
}

/// The workload that a pod belongs to, as far as the pod itself tells.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    /// The controller's kind; `Deployment` for the pods of a Deployment's ReplicaSet.
    pub kind: Name,
    pub name: Name,
    /// The hash of the pod template, which a rolling update changes.
    pub revision: Option<Name>,
}

impl Owner {
    /// Whether its pods run to an end. The kinds of Kubeflow, Ray and Volcano are named like Kubernetes' own.
    pub fn is_job(&self) -> bool {
        self.kind.ends_with("Job") || matches!(&*self.kind, "JobSet" | "Workflow" | "TaskRun")
    }

    /// The CronJob that made this Job. It names each after itself and the minute that it was due.
    pub fn cron_job(&self) -> Option<&str> {
        let (name, minute) = self.name.rsplit_once('-').filter(|_| &*self.kind == "Job")?;
        (minute.len() >= 8 && minute.parse::<u64>().is_ok()).then_some(name)
    }
}

/// A [`TemplateSpec`], and the GPUs that a pod with it has on its node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template {
    #[serde(flatten)]
    spec: Digested,
    /// The chosen GPUs come from the ledger, never from the pod, whose owner could forge them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gpus: Option<Gpus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    devices: Option<Arc<[Name]>>,
    /// Like the GPUs, it comes from the ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<Role>,
    /// No verdict reads it, so the ledger does not store it.
    #[serde(skip)]
    scheduling: Arc<Scheduling>,
}

/// A spec with the digest that stands for it in caches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "TemplateSpec")]
struct Digested {
    #[serde(skip)]
    digest: u64,
    #[serde(flatten)]
    spec: Arc<TemplateSpec>,
}

impl Template {
    pub fn command(&self, container: &str) -> CommandDigest {
        let found = self.commands.iter().find(|(name, _)| **name == *container);
        found.map_or_else(|| CommandDigest::of([""]), |(_, command)| *command)
    }

    /// The GPUs that tailgate has chosen for the pod on its node.
    pub fn gpus(&self) -> Option<Gpus> {
        self.gpus
    }

    pub fn on(&self, gpus: Option<Gpus>) -> Self {
        Self { gpus, ..self.clone() }
    }

    /// The role that the pod was bound with.
    pub fn role(&self) -> Option<Role> {
        self.role
    }

    pub fn asks_to_yield(&self) -> bool {
        self.labels.get(keys::YIELD).is_some_and(|value| value == "true")
    }

    pub fn with_role(self, role: Option<Role>) -> Self {
        Self { role, ..self }
    }

    /// The GPU of each replica, by the name under which a stack has given it. Empty where none has.
    pub fn devices(&self) -> &[Name] {
        self.devices.as_deref().unwrap_or_default()
    }

    pub fn given(self, devices: &[Name]) -> Self {
        Self { devices: (!devices.is_empty()).then(|| devices.into()), ..self }
    }

    /// The same, on the GPUs that `other` has.
    pub fn placed_as(&self, other: &Self) -> Self {
        let placed =
            Self { gpus: other.gpus, devices: other.devices.clone(), role: other.role, ..self.clone() };
        if other.gpu_request.is_loan { placed.borrowing() } else { placed }
    }

    /// The same, with its GPU lent to it alone.
    pub fn borrowing(&self) -> Self {
        self.edited(|spec| spec.gpu_request.is_loan = true)
    }

    pub fn with_scheduling(self, scheduling: Arc<Scheduling>) -> Self {
        Self { scheduling, ..self }
    }

    pub fn scheduling(&self) -> &Arc<Scheduling> {
        &self.scheduling
    }

    /// The same, with an edit to its spec.
    pub fn edited(&self, edit: impl FnOnce(&mut TemplateSpec)) -> Self {
        let mut spec = TemplateSpec::clone(self);
        edit(&mut spec);
        Self { spec: spec.into(), ..self.clone() }
    }

    /// Equal for equal specs, within one process.
    pub fn digest(&self) -> u64 {
        self.spec.digest
    }

    pub fn slots(&self, resource: &str) -> u32 {
        self.slots.iter().find(|(name, _)| **name == *resource).map_or(0, |(_, count)| *count)
    }

    /// The replicas that it takes of a pool's GPUs. Under a stack, containers may use more than the pod's slots.
    pub fn replicas_in(&self, pool: &Pool) -> u32 {
        let slots = self.slots.iter().filter(|(name, _)| pool.serves(name)).map(|(_, slots)| *slots);
        let used =
            self.containers.iter().filter(|c| !self.gpu_request.is_plain() && pool.serves(&c.resource));
        slots.fold(0, u32::saturating_add).max(used.map(|c| c.replicas).fold(0, u32::saturating_add))
    }

    /// Both belong to one workload.
    pub fn is_sibling(&self, other: &Self) -> bool {
        self.workload().is_some_and(|ours| other.workload() == Some(ours))
    }

    /// Both belong to one workload, on different sides of a rolling update.
    pub fn is_other_revision(&self, other: &Self) -> bool {
        self.is_sibling(other) && self.revision().zip(other.revision()).is_some_and(|(a, b)| a != b)
    }

    /// The namespace, kind and name of the workload that the pod belongs to. They are the same for all revisions.
    pub fn workload(&self) -> Option<(&str, &str, &str)> {
        let owner = self.owner.as_ref()?;
        let configuration = self.labels.get(KNATIVE_CONFIGURATION).filter(|_| self.generation().is_some());
        Some(match configuration {
            Some(name) => (&self.namespace, "Configuration", name),
            None => (&self.namespace, &owner.kind, &owner.name),
        })
    }

    pub fn revision(&self) -> Option<&str> {
        let of_owner = self.owner.as_ref()?.revision.as_deref();
        self.labels.get(KNATIVE_GENERATION).map(String::as_str).or(of_owner)
    }

    /// The number of its revision, for a pod of Knative or KServe. They make a new Deployment for each.
    pub fn generation(&self) -> Option<u64> {
        self.labels.get(KNATIVE_GENERATION)?.parse().ok()
    }

    /// The key that markers close nodes to. Replicas share it, and so do the pods of like Jobs.
    pub fn steering_key(&self) -> String {
        let labels: Vec<_> = self.labels.iter().filter(|(key, _)| !PER_POD.contains(&key.as_str())).collect();
        let requests: Vec<_> = self.containers.iter().map(|c| (&c.resource, c.replicas)).collect();
        let shared = serde_json::json!([self.namespace, labels, self.declared, requests, self.priority]);
        crate::short_sha256(&shared.to_string(), 10)
    }
}

const KNATIVE_CONFIGURATION: &str = "serving.knative.dev/configuration";
const KNATIVE_GENERATION: &str = "serving.knative.dev/configurationGeneration";

/// Labels that controllers give each of their pods, or each Job, a different value of.
const PER_POD: [&str; 10] = [
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "ray.io/identifier",
    "statefulset.kubernetes.io/pod-name",
    "training.kubeflow.org/replica-index",
];

impl std::ops::Deref for Template {
    type Target = TemplateSpec;

    fn deref(&self) -> &TemplateSpec {
        &self.spec.spec
    }
}

impl From<TemplateSpec> for Template {
    fn from(spec: TemplateSpec) -> Self {
        Self { spec: spec.into(), gpus: None, devices: None, role: None, scheduling: Arc::default() }
    }
}

impl From<TemplateSpec> for Digested {
    fn from(spec: TemplateSpec) -> Self {
        Self { digest: crate::digest(&spec), spec: Arc::new(spec) }
    }
}
