//! What the replicas of a workload have in common.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::{Booking, Declared, Engines, Gpus, Wishes};
use crate::{Labels, Name, node::Pool, profile::CommandDigest};

/// What replicas have in common, and all that the ledger has to know of a pod.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inputs {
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
}

impl Inputs {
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
    /// The CronJob that made this Job. It names each after itself and the minute that it was due.
    pub fn cron_job(&self) -> Option<&str> {
        let (name, minute) = self.name.rsplit_once('-').filter(|_| &*self.kind == "Job")?;
        (minute.len() >= 8 && minute.parse::<u64>().is_ok()).then_some(name)
    }
}

/// [`Inputs`] with their digest, which stands for them in caches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Template {
    inputs: Inputs,
    engines: Option<Engines>,
    booking: Option<Arc<Booking>>,
    commands: Vec<(Name, CommandDigest)>,
    digest: u64,
    /// From the ledger, never from the pod. The digest leaves them out, since the terms do not depend on them.
    gpus: Option<Gpus>,
    /// Likewise left out.
    devices: Option<Arc<[Name]>>,
    /// No verdict reads them, so they are neither in the digest nor in the ledger.
    wishes: Option<Arc<Wishes>>,
}

/// A template as the ledger has it.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    inputs: Inputs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    engines: Option<Engines>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    booking: Option<Arc<Booking>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    commands: Vec<(Name, CommandDigest)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gpus: Option<Gpus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    devices: Option<Arc<[Name]>>,
}

impl Template {
    /// The template of a pod with these engines. Their share stands for its memory, unless it declares that.
    pub fn running(self, engines: Option<Engines>) -> Self {
        let Some(engines) = engines else { return self };
        let (wishes, mut stored) = (self.wishes.clone(), Stored::from(self));
        let declared = &mut stored.inputs.declared.gpu_memory;
        let overruled = declared.is_some();
        declared.get_or_insert(engines.need());
        stored.engines = Some(Engines { overruled, ..engines });
        Self { wishes, ..stored.into() }
    }

    /// The same, with the commands of those containers that have a command or arguments.
    pub fn with_commands(self, commands: Vec<(Name, CommandDigest)>) -> Self {
        if commands == self.commands {
            return self;
        }
        Self { wishes: self.wishes.clone(), ..Stored { commands, ..self.into() }.into() }
    }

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

    /// The GPU of each replica, by the name under which a stack has given it. Empty where none has.
    pub fn devices(&self) -> &[Name] {
        self.devices.as_deref().unwrap_or_default()
    }

    pub fn given(self, devices: &[Name]) -> Self {
        Self { devices: (!devices.is_empty()).then(|| devices.into()), ..self }
    }

    /// The same, on the GPUs that `other` has.
    pub fn placed_as(&self, other: &Self) -> Self {
        let placed = Self { gpus: other.gpus, devices: other.devices.clone(), ..self.clone() };
        if other.booking().is_loan { placed.borrowing() } else { placed }
    }

    /// The same, with its GPU lent to it alone.
    pub fn borrowing(self) -> Self {
        let booking = Booking { is_loan: true, ..self.booking().clone() };
        self.booked(booking)
    }

    pub fn booking(&self) -> &Booking {
        static NONE: Booking = Booking::NONE;
        self.booking.as_deref().unwrap_or(&NONE)
    }

    pub fn booked(self, booking: Booking) -> Self {
        let booking = (booking != Booking::NONE).then(|| Arc::new(booking));
        if booking == self.booking {
            return self;
        }
        Self { wishes: self.wishes.clone(), ..Stored { booking, ..self.into() }.into() }
    }

    pub fn wishing(self, wishes: Arc<Wishes>) -> Self {
        Self { wishes: Some(wishes), ..self }
    }

    pub fn wishes(&self) -> &Arc<Wishes> {
        static NONE: LazyLock<Arc<Wishes>> = LazyLock::new(Arc::default);
        self.wishes.as_ref().unwrap_or(&NONE)
    }

    pub fn engines(&self) -> Option<&Engines> {
        self.engines.as_ref()
    }

    /// The same, with other inputs.
    pub fn edited(&self, edit: impl FnOnce(&mut Inputs)) -> Self {
        let mut stored = Stored::from(self.clone());
        edit(&mut stored.inputs);
        Self { wishes: self.wishes.clone(), ..stored.into() }
    }

    /// Equal for equal inputs, within one process.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    pub fn slots(&self, resource: &str) -> u32 {
        self.slots.iter().find(|(name, _)| **name == *resource).map_or(0, |(_, count)| *count)
    }

    /// The replicas that it takes of a pool's GPUs. Under a booking, containers may use more than the pod's slots.
    pub fn replicas_in(&self, pool: &Pool) -> u32 {
        let slots = self.slots.iter().filter(|(name, _)| pool.serves(name)).map(|(_, slots)| *slots);
        let used = self.containers.iter().filter(|c| self.booking.is_some() && pool.serves(&c.resource));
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

    /// Its namespace, and the kind and name of what it belongs to across revisions.
    pub(crate) fn workload(&self) -> Option<(&str, &str, &str)> {
        let owner = self.owner.as_ref()?;
        let configuration = self.labels.get(KNATIVE_CONFIGURATION).filter(|_| self.generation().is_some());
        Some(match configuration {
            Some(name) => (&self.namespace, "Configuration", name),
            None => (&self.namespace, &owner.kind, &owner.name),
        })
    }

    pub(crate) fn revision(&self) -> Option<&str> {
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
    type Target = Inputs;

    fn deref(&self) -> &Inputs {
        &self.inputs
    }
}

impl From<Inputs> for Template {
    fn from(inputs: Inputs) -> Self {
        Stored { inputs, ..Stored::default() }.into()
    }
}

impl From<Template> for Stored {
    fn from(Template { inputs, engines, booking, commands, gpus, devices, .. }: Template) -> Self {
        Self { inputs, engines, booking, commands, gpus, devices }
    }
}

impl From<Stored> for Template {
    fn from(Stored { inputs, engines, booking, commands, gpus, devices }: Stored) -> Self {
        let digest = crate::digest((&inputs, &engines, &booking, &commands));
        Self { inputs, engines, booking, commands, digest, gpus, devices, wishes: None }
    }
}

impl From<Template> for Inputs {
    fn from(template: Template) -> Self {
        template.inputs
    }
}
