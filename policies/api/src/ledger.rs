//! `GpuLedger`: who has a place on one node. Replicas write it by compare-and-swap, so that two of them
//! cannot both give away the last place.
//!
//! It lists a tenant for its whole life. Were an entry dropped once the pod is bound, a replica whose watch
//! of pods lags would see that pod nowhere.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Name,
    offender::Offender,
    pod::{Container, Pod, REPLACES, Template, TemplateSpec},
    settings::Settings,
};

#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tailgate.dev",
    version = "v1alpha1",
    kind = "GpuLedger",
    doc = "The tenants of one GPU node. Only tailgate writes it.",
    status = "LedgerStatus",
    category = "tailgate",
    printcolumn = r#"{"name": "GPUs", "type": "string", "jsonPath": ".status.gpus"}"#,
    printcolumn = r#"{"name": "Tenants", "type": "integer", "jsonPath": ".status.tenants"}"#,
    printcolumn = r#"{"name": "Free replicas", "type": "integer", "jsonPath": ".status.freeReplicas"}"#,
    printcolumn = r#"{"name": "Over budget", "type": "integer", "jsonPath": ".status.overBudget"}"#,
    printcolumn = r#"{"name": "Room for", "type": "string", "jsonPath": ".status.roomFor"}"#
)]
pub struct LedgerSpec {
    /// The pods that are bound to the node, or are being bound.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<Entry>,
    /// Places that are kept for waiting pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
    /// The yielding pods that the node's agent is to keep off their GPU.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<Hold>,
    /// The programs that have lately failed to yield here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offenders: Vec<Offender>,
}

impl LedgerSpec {
    pub fn entry(&self, uid: &str) -> Option<&Entry> {
        self.tenants.iter().find(|entry| *entry.uid == *uid)
    }

    /// Keeps the latest hundred, so that a ledger stays small.
    pub fn record(&mut self, offender: Offender) {
        self.offenders.retain(|known| known.program != offender.program);
        self.offenders.insert(0, offender);
        self.offenders.truncate(100);
    }
}

/// An order to the node's agent. It lapses, so that no job stays stopped while the server is away.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Hold {
    pub uid: Name,
    /// The agent only looks whether this has changed, and counts by its own clock.
    #[schemars(with = "String")]
    pub since: Timestamp,
}

impl Hold {
    pub const LONGEST: Duration = Duration::from_secs(60);
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub uid: Name,
    pub name: Name,
    /// What the pod was judged by.
    #[schemars(schema_with = "any_object")]
    #[serde(rename = "inputs")]
    pub template: Arc<Template>,
    /// When the entry was last written.
    #[schemars(with = "String")]
    pub written: Timestamp,
    /// The entry was written before the API server stored the pod, so a read that finds no pod proves nothing yet.
    #[serde(default, rename = "atCreate", skip_serializing_if = "std::ops::Not::not")]
    pub at_create: bool,
    /// Why the pod may be here although it breaks a budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub exception: Option<Exception>,
    /// Only on a node where the kubelet picks among several GPUs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arrival: Option<Arrival>,
    /// A budget has said what the pod takes, at some time. Other pods may have come beside it on that word.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub described: bool,
}

/// When a pod got its GPU, and how full that may have been. It tells which pods can share a GPU, whoever has left since.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Arrival {
    /// A pod with a higher number came later.
    pub turn: u32,
    /// The most replicas that its GPU can have had, its own included.
    pub level: u32,
}

impl Entry {
    const LOST: &str = "lost";

    /// Stands for the entries of a ledger that could not be read, and closes the node. Like a reservation whose pod
    /// never comes, it is removed once any binding that those entries allowed must have ended.
    pub fn for_lost_entries() -> Self {
        let pod = Pod::new(Self::LOST.into(), "".into(), Arc::new(TemplateSpec::default().into()));
        Self { at_create: true, ..Self::new(&pod, None, Timestamp::UNIX_EPOCH) }
    }

    /// How long the entry holds its place while its pod is not on the node. A pod that is being created is stored within
    /// moments or never, while a binding may wait for volumes and other webhooks.
    pub fn timeout(&self, settings: &Settings) -> Duration {
        const TO_BE_STORED: Duration = Duration::from_secs(4);
        let timeout = settings.reservation_timeout.0;
        if self.at_create && !self.is_for_lost_entries() { timeout.min(TO_BE_STORED) } else { timeout }
    }

    pub fn is_for_lost_entries(&self) -> bool {
        *self.uid == *Self::LOST
    }

    pub fn new(pod: &Pod, exception: Option<Exception>, written: Timestamp) -> Self {
        Self {
            uid: pod.uid.clone(),
            name: pod.name.clone(),
            template: pod.template.clone(),
            written,
            at_create: false,
            exception,
            arrival: None,
            described: false,
        }
    }

    /// Whether the entry has the pod's present labels, declaration and images. An edit can change nothing else.
    pub fn describes(&self, pod: &Pod) -> bool {
        let (then, now) = (&self.template, &pod.template);
        let is_changed =
            |a: &Container| now.containers.iter().any(|b| a.name == b.name && a.image != b.image);
        Arc::ptr_eq(then, now)
            || (then.labels == now.labels
                && then.declared == now.declared
                && !then.containers.iter().any(is_changed))
    }

    /// The pod, as far as the entry tells.
    pub fn pod(&self) -> Pod {
        Pod::new(self.uid.clone(), self.name.clone(), self.template.clone())
    }
}

/// A place that is kept for a waiting pod. Pods of no higher priority are judged as if it were taken.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The pod that the place was worked out for.
    pub pod: Entry,
    /// The UIDs of the pods that may take it: the scheduler cannot tell replicas apart, so it may send any of
    /// those that have a place somewhere. Empty when they are too many to list, and then any replica may.
    pub takers: Vec<Name>,
    /// The UIDs of the residents that are evicted to make the place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<Name>,
}

impl Claim {
    /// A place for whichever replica comes next, since a [replacement](Pod::replacement) has no UID yet.
    pub fn for_replacement(replacement: &Pod, now: Timestamp) -> Self {
        Self { pod: Entry::new(replacement, None, now), takers: Vec::new(), victims: Vec::new() }
    }

    /// The UID of the pod that is moved, if the place is for its replacement.
    pub fn replaced(&self) -> Option<&str> {
        self.pod.uid.strip_prefix(REPLACES)
    }

    pub fn is_for(&self, pod: &Pod) -> bool {
        self.takers.contains(&pod.uid)
            || (self.takers.is_empty() && self.pod.template.steering_key() == pod.template.steering_key())
    }
}

/// Why a pod may run where it breaks a budget.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exception {
    /// A rolling update: it overlaps a pod of an older revision, and fits once that is gone.
    Rollout,
    /// The pod harms only itself, and has waited for `maxWait`.
    Waited,
    /// The pod harms only itself, and no GPU that it could get meets its budget even alone.
    Hopeless,
    /// The pod was created while tailgate was not asked, so a refusal would leave it stuck.
    Unsteered,
    /// Nothing that it breaks is enforced: the action is Annotate, or it is exempt, or this is an audit.
    Recorded,
    /// The pod was bound while tailgate was not asked.
    Unchecked,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LedgerStatus {
    /// The node's GPUs, in words.
    pub gpus: String,
    pub tenants: u32,
    pub free_replicas: u32,
    pub over_budget: u32,
    /// Whether an unprofiled pod would fit: "any pod", "light pods at most" or "none".
    pub room_for: String,
    /// The GPU models between which the node's product label has lately flipped.
    pub models: Option<Vec<String>>,
}

pub(crate) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}
