//! Every change to every test pod, in the order in which etcd took them, and the roles that the pods were bound in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tailgate_sandbox::{Process, Sandbox, node_of};
use tokio::task::JoinHandle;

use super::workload::{KINDS, Kind, RECKLESS_SCHEDULER};

/// A pod that waits for a GPU or holds one. A Terminating pod still does.
#[derive(Clone, Debug)]
pub struct Seen {
    pub uid: String,
    pub name: String,
    pub kind: &'static Kind,
    pub node: Option<String>,
    /// The only node that it may go to.
    pub tied_to: Option<String>,
    pub has_scheduler: bool,
    pub terminating: bool,
    /// It is bound with tailgate's library. A replica that has no fresh report of the node binds it without.
    pub has_role: bool,
    /// What its conditions say of why it waits.
    pub waits_for: String,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The time is the API server's, to the second.
    Bound(Seen, Timestamp),
    Left(Seen),
}

#[derive(Default)]
struct Record {
    pods: BTreeMap<String, Seen>,
    events: Vec<Event>,
    bindings: usize,
    preempted: usize,
    /// By node and UID, whether any entry in the ledger had a role.
    roles: HashMap<(String, String), bool>,
}

pub struct History {
    record: Arc<Mutex<Record>>,
    watch: JoinHandle<()>,
    ledger_watch: JoinHandle<()>,
    _witness: Process,
}

impl History {
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let (witness, client) = sandbox.add_witness().await?;
        let pods = Api::<Pod>::namespaced(client.clone(), "default");
        let version = pods.list(&Default::default()).await?.metadata.resource_version.unwrap_or_default();
        let record = Arc::<Mutex<Record>>::default();
        let following = follow(pods, version, record.clone());
        let watch = tokio::spawn(async { eprintln!("the history ended: {:?}", following.await) });
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("tailgate.dev", "v1alpha1", "GpuLedger"));
        let ledgers = Api::all_with(client, &kind);
        let ledger_watch = tokio::spawn(follow_roles(ledgers, record.clone()));
        Ok(Self { record, watch, ledger_watch, _witness: witness })
    }

    pub fn pods(&self) -> Vec<Seen> {
        self.record.lock().pods.values().cloned().collect()
    }

    pub fn bindings(&self) -> usize {
        self.record.lock().bindings
    }

    /// The pods that tailgate or a scheduler has evicted.
    pub fn preempted(&self) -> usize {
        self.record.lock().preempted
    }

    pub fn events(&self) -> Result<Vec<Event>> {
        if self.watch.is_finished() {
            bail!("the history has a gap");
        }
        let record = self.record.lock();
        let mut events = record.events.clone();
        for Event::Bound(pod, _) | Event::Left(pod) in &mut events {
            let entry = (pod.node.clone().unwrap_or_default(), pod.uid.clone());
            // Without an entry to tell, the checker asks the most of the pod.
            pod.has_role = record.roles.get(&entry) != Some(&false);
        }
        Ok(events)
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.watch.abort();
        self.ledger_watch.abort();
    }
}

/// Never lists again, since a list would hide what happened meanwhile.
async fn follow(pods: Api<Pod>, mut version: String, record: Arc<Mutex<Record>>) -> Result<()> {
    loop {
        let mut events = pods.watch(&WatchParams::default(), &version).await?.boxed();
        while let Some(event) = events.try_next().await? {
            let (pod, deleted) = match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, false),
                WatchEvent::Deleted(pod) => (pod, true),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) => bail!("{status}"),
            };
            version = pod.resource_version().unwrap_or_default();
            record.lock().note(&pod, deleted);
        }
    }
}

async fn follow_roles(ledgers: Api<DynamicObject>, record: Arc<Mutex<Record>>) {
    let mut ledgers = watcher(ledgers, Default::default()).default_backoff().applied_objects().boxed();
    while let Some(ledger) = ledgers.next().await {
        let Ok(ledger) = ledger else { continue };
        for entry in ledger.data["spec"]["tenants"].as_array().into_iter().flatten() {
            let key = (ledger.name_any(), entry["uid"].as_str().unwrap_or_default().into());
            *record.lock().roles.entry(key).or_default() |= !entry["inputs"]["role"].is_null();
        }
    }
}

impl Record {
    fn note(&mut self, pod: &Pod, deleted: bool) {
        let app = pod.labels().get("app").map(String::as_str);
        let Some(kind) = KINDS.iter().find(|kind| Some(kind.app) == app) else { return };
        let status = pod.status.clone().unwrap_or_default();
        let seen = Seen {
            uid: pod.uid().unwrap_or_default(),
            name: pod.name_any(),
            kind,
            node: node_of(pod).map(str::to_owned),
            tied_to: pod.spec.as_ref().and_then(|spec| spec.node_selector.clone()?.into_values().next()),
            has_scheduler: pod
                .spec
                .as_ref()
                .is_some_and(|spec| spec.scheduler_name.as_deref() != Some(RECKLESS_SCHEDULER)),
            terminating: pod.metadata.deletion_timestamp.is_some(),
            has_role: false,
            waits_for: status.conditions.iter().flatten().filter_map(|own| own.message.as_ref()).join(" "),
        };
        let condition =
            |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        if deleted || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            if self.pods.remove(&seen.uid).is_some_and(|last| last.node.is_some()) {
                self.preempted += usize::from(condition("DisruptionTarget").is_some());
                self.events.push(Event::Left(seen));
            }
            return;
        }
        let was_bound =
            self.pods.insert(seen.uid.clone(), seen.clone()).is_some_and(|last| last.node.is_some());
        if seen.node.is_some() && !was_bound {
            let at = condition("PodScheduled").and_then(|scheduled| scheduled.last_transition_time.as_ref());
            self.events.push(Event::Bound(seen, at.map_or_else(Timestamp::now, |time| time.0)));
            self.bindings += 1;
        }
    }
}
