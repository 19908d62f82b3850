//! What the index knows of each node, and how that becomes a [`Site`].

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::{ResourceExt, core::DeserializeGuard};
use tailgate_api::{
    Name,
    ledger::{Entry, GpuLedger, LedgerSpec, LedgerStatus},
    node::{Node, NodeWarning},
    picker::Picker,
    pod::{Pod, Template},
    report::Facts,
    units::GpuModel,
};
use tailgate_verdict::{
    site::Site,
    world::{Capacity, NodeState},
};

use super::{Index, NodeId};
use crate::{
    object::{Hardware, NodeObject, Version},
    stacks::locate_residents,
};

/// How long a model still counts after the product label has left it. A label that flips comes back sooner.
const FORMER_MODEL: Duration = Duration::from_secs(600);

/// A node's name can reach the index by its pods or its ledger before the node itself does.
#[derive(Default)]
pub struct Record {
    pub name: Name,
    node: Option<(Arc<Node>, Hardware)>,
    /// The models that the labels named earlier, each with its resource and the time when the labels changed.
    former_models: Vec<(Name, GpuModel, Instant)>,
    pub(super) bound: Vec<Arc<Pod>>,
    /// The UIDs in the ledger whose pods the watch has shown to be gone.
    pub(super) departed: Vec<Name>,
    ledger: Option<Arc<Ledger>>,
    facts: Option<Arc<Facts>>,
    /// What a fresh report of its agent says.
    picker: Picker,
    site: Option<Arc<Site>>,
    pub(super) capacity: Arc<Capacity>,
    /// Made when the planner first reads the node after a change.
    pub(super) state: OnceLock<Arc<NodeState>>,
}

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    pub uid: Name,
    pub version: Version,
    pub spec: LedgerSpec,
    pub status: Option<LedgerStatus>,
}

impl Record {
    /// `None` unless it is a GPU node.
    pub fn site(&self) -> Option<&Arc<Site>> {
        self.site.as_ref()
    }

    pub fn ledger(&self) -> Option<&Arc<Ledger>> {
        self.ledger.as_ref()
    }

    /// The GPU pods that the watch shows bound here.
    pub fn bound(&self) -> &[Arc<Pod>] {
        &self.bound
    }

    pub fn has_departed(&self, uid: &Name) -> bool {
        self.departed.contains(uid)
    }

    /// The hardware of the node with this UID, as long as GPU pods are bound to it.
    fn hardware_in_use(&self, uid: &Name) -> Option<&Hardware> {
        let (node, hardware) = self.node.as_ref()?;
        (node.uid == *uid && !self.bound.is_empty()).then_some(hardware)
    }

    /// The watch and the ledger together: either may be ahead of the other.
    fn build_site(&self, node: &Arc<Node>) -> Site {
        let mut site = Site {
            node: node.clone(),
            residents: self.bound.clone(),
            facts: self.facts.clone(),
            ..Site::default()
        };
        let entries = self.ledger.iter().flat_map(|ledger| &ledger.spec.tenants);
        for entry in entries.filter(|entry| !self.has_departed(&entry.uid)) {
            match self.bound.iter().find(|pod| pod.uid == entry.uid) {
                None if entry.is_for_lost_entries() => site.has_lost_ledger = true,
                None => site.residents.push(Arc::new(Pod { node: Some(self.name.clone()), ..entry.pod() })),
                Some(pod) if !entry.describes(pod) => {
                    site.edits.push(Arc::new(Pod { template: entry.template.clone(), ..Pod::clone(pod) }));
                }
                Some(_) => {}
            }
            if let Some(position) = self.bound.iter().position(|pod| pod.uid == entry.uid)
                && let Some(placed) = placed_as(&self.bound[position], &entry.template)
            {
                site.residents[position] = Arc::new(placed);
            }
            site.arrivals.extend(entry.arrival.map(|arrival| (entry.uid.clone(), arrival)));
            site.described.extend(entry.described.then(|| entry.uid.clone()));
            site.exceptions.extend(entry.exception.clone().map(|exception| (entry.uid.clone(), exception)));
        }
        site.claims = self.ledger.as_ref().map(|ledger| ledger.spec.claims.clone()).unwrap_or_default();
        locate_residents(&mut site);
        site
    }
}

/// The pod on the GPUs that its entry in a ledger has. Only the ledger is believed about those.
fn placed_as(pod: &Pod, entry: &Template) -> Option<Pod> {
    let is_placed = entry.gpus().is_some() || !entry.devices().is_empty();
    is_placed.then(|| Pod { template: Arc::new(pod.template.placed_as(entry)), ..pod.clone() })
}

/// One node as its ledger and its agent's report describe it, for a caller that follows no pods.
pub fn site_by_ledger(node: &Arc<Node>, spec: LedgerSpec, facts: Option<Facts>) -> Site {
    let ledger = Some(Arc::new(Ledger { spec, ..Ledger::default() }));
    Record { name: node.name.clone(), ledger, facts: facts.map(Arc::new), ..Record::default() }
        .build_site(node)
}

impl Index {
    pub fn apply_node(&mut self, object: &NodeObject) {
        let name = object.metadata.name();
        let before = self.id(name).and_then(|id| self.records[id].hardware_in_use(&object.metadata.uid()));
        let Some((node, hardware)) = self.stacks.gpu_node(object, before, self.rules.settings()) else {
            self.remove_node(name);
            self.other_nodes.insert(name.into());
            self.anchors.set_node(name, Some(object.metadata.labels()));
            return;
        };
        self.other_nodes.remove(name);
        let id = self.id_for(name);
        let record = &mut self.records[id];
        if let Some((old, old_hardware)) = &record.node {
            let old = old_hardware.describe(Node::clone(old), self.rules.settings());
            for pool in old.pools.iter().filter(|_| old.uid == node.uid) {
                let left = pool
                    .models
                    .iter()
                    .filter(|m| node.pool(&pool.resource).is_some_and(|p| !p.models.contains(m)));
                for model in left {
                    record
                        .former_models
                        .retain(|(resource, former, _)| (resource, former) != (&pool.resource, model));
                    record.former_models.push((pool.resource.clone(), model.clone(), Instant::now()));
                }
            }
        }
        self.gpu_nodes += usize::from(record.node.is_none());
        record.node = Some((Arc::new(node), hardware));
        let capacity = object.capacity();
        if *record.capacity != capacity {
            (record.capacity, record.state) = (Arc::new(capacity), OnceLock::new());
        }
        self.describe(id);
    }

    /// Reads the node's GPUs again after its ResourceSlices have changed. A node that has lost them all keeps its GPUs
    /// while pods use them.
    pub(super) fn list_anew(&mut self, name: &str) {
        let Some(id) = self.id(name) else { return };
        let record = &mut self.records[id];
        let Some((_, hardware)) = &mut record.node else { return };
        if hardware.relist(self.stacks.dra.listing(name), !record.bound.is_empty()) {
            return self.describe(id);
        }
        self.remove_node(name);
        self.other_nodes.insert(name.into());
    }

    /// Works out the node's pools from its labels, the settings and the models that it has had.
    pub(super) fn describe(&mut self, id: NodeId) {
        let record = &mut self.records[id];
        let Some((known, hardware)) = &mut record.node else { return };
        let mut node = hardware.describe(Node::clone(known), self.rules.settings());
        // A stack's list of models does not flip.
        let is_labelled = node.stack().is_none();
        for pool in node.pools.iter_mut().filter(|pool| is_labelled && !pool.models.is_empty()) {
            let former = record.former_models.iter().filter(|(resource, ..)| *resource == pool.resource);
            pool.models.extend(former.map(|(_, model, _)| model.clone()));
            pool.models.sort();
            pool.models.dedup();
            if let [first, second, ..] = &pool.models[..] {
                let sizes = pool.models.iter().filter_map(crate::products::memory_of);
                pool.memory = pool.memory.map(|labelled| sizes.fold(labelled, Ord::min));
                node.warnings.push(NodeWarning::Labels(format!(
                    "the product label flips between {first} and {second}, and the worse decides"
                )));
            }
        }
        if is_labelled {
            node.picker = record.picker.clone();
            self.stacks.divide(&mut node);
        }
        *known = Arc::new(node);
        self.rebuild(id);
    }

    pub(crate) fn remove_node(&mut self, name: &str) {
        self.other_nodes.remove(name);
        self.anchors.set_node(name, None);
        let Some(id) = self.id(name) else { return };
        self.gpu_nodes -= usize::from(self.records[id].node.take().is_some());
        self.records[id].former_models.clear();
        self.rebuild(id);
    }

    /// Takes a ledger from the watch, or from the answer to a read or a write, whichever is newer.
    /// One that cannot be read closes its node; see [`Entry::for_lost_entries`].
    pub fn apply_ledger(&mut self, ledger: DeserializeGuard<GpuLedger>) {
        let id = self.id_for(&ledger.name_any());
        let GpuLedger { metadata, mut spec, status } = ledger.0.unwrap_or_else(|bad| {
            tracing::warn!(node = bad.metadata.name, problem = bad.error, "a ledger cannot be read");
            let mut spec =
                self.records[id].ledger.as_ref().map(|known| known.spec.clone()).unwrap_or_default();
            spec.tenants.retain(|entry| !entry.is_for_lost_entries());
            spec.tenants.push(Entry::for_lost_entries());
            GpuLedger { metadata: bad.metadata, spec, status: None }
        });
        let version = Version::of(&metadata);
        if self.records[id].ledger.as_ref().is_some_and(|known| known.version >= version) {
            return;
        }
        for entry in &mut spec.tenants {
            entry.template = self.interner.stored_template(&entry.template);
        }
        let uid = metadata.uid.unwrap_or_default().into();
        let known = self.records[id].ledger.as_ref().map_or(&[][..], |known| &known.spec.offenders);
        let has_other_offenders = known != spec.offenders;
        self.records[id].ledger = Some(Arc::new(Ledger { uid, version, spec, status }));
        if has_other_offenders {
            self.renew_rules();
        }
        self.rebuild(id);
        // The site may be the same, but the controller's loop for ledgers has to look again.
        self.log_change(id);
    }

    /// For a list of pods that is complete, and newer than the ledgers: drops the reservations of the pods that no
    /// longer wait. A ledger that no server tends may have many. A pod that is being created may not be listed yet.
    pub(crate) fn drop_ended_reservations(&mut self, now: Timestamp) {
        for id in 0..self.records.len() {
            let has_ended = |entry: &&Entry| match self.pods.get(&entry.uid) {
                Some(tracked) => tracked.pod.node.as_ref().is_some_and(|node| *node != self.records[id].name),
                None if entry.is_for_lost_entries() => false,
                None => {
                    !entry.at_create
                        || now.duration_since(entry.written).unsigned_abs()
                            > entry.timeout(self.rules.settings())
                }
            };
            let entries = self.records[id].ledger.iter().flat_map(|ledger| &ledger.spec.tenants);
            self.records[id].departed = entries.filter(has_ended).map(|entry| entry.uid.clone()).collect();
            self.rebuild(id);
        }
    }

    pub fn remove_ledger(&mut self, node: &str) {
        if let Some(id) = self.id(node) {
            if self.records[id].ledger.take().is_some_and(|ledger| !ledger.spec.offenders.is_empty()) {
                self.renew_rules();
            }
            self.rebuild(id);
            self.log_change(id);
        }
    }

    /// Sets what the node agent reports, or takes it away when the report is stale.
    pub(crate) fn set_facts(&mut self, node: &str, facts: Option<Facts>) {
        let id = self.id_for(node);
        self.records[id].facts = facts.map(Arc::new);
        self.rebuild(id);
    }

    /// Call [`Self::set_facts`] next. That keeps the record of a node that is not known yet, or frees it.
    pub(crate) fn set_picker(&mut self, node: &str, picker: Picker) {
        let id = self.id_for(node);
        if self.records[id].picker != picker {
            self.records[id].picker = picker;
            self.describe(id);
        }
    }

    /// For a cluster that is read once: takes the flips of product labels that the server has seen from the ledgers.
    pub(crate) fn recall_former_models(&mut self) {
        for id in 0..self.records.len() {
            let record = &mut self.records[id];
            let Some(models) =
                record.ledger.as_ref().and_then(|ledger| ledger.status.as_ref()?.models.as_ref())
            else {
                continue;
            };
            let pools = record.node.iter().flat_map(|(node, _)| &node.pools);
            let former = pools.flat_map(|pool| {
                models
                    .iter()
                    .filter_map(|model| Some((pool.resource.clone(), model.parse().ok()?, Instant::now())))
            });
            record.former_models = former.collect();
            self.describe(id);
        }
    }

    /// Forgets what has aged out.
    pub(crate) fn sweep(&mut self) {
        for id in 0..self.records.len() {
            let former = &mut self.records[id].former_models;
            if former.extract_if(.., |(.., left)| left.elapsed() > FORMER_MODEL).count() > 0 {
                self.describe(id);
            }
        }
        self.interner.sweep();
        self.others.sweep();
    }

    pub(super) fn id_for(&mut self, node: &str) -> NodeId {
        self.id(node).unwrap_or_else(|| {
            let id = self.vacant_ids.pop().unwrap_or(self.records.len());
            self.records.resize_with(self.records.len().max(id + 1), Record::default);
            self.records[id] = Record { name: node.into(), ..Record::default() };
            self.ids.insert(self.records[id].name.clone(), id);
            id
        })
    }

    pub(super) fn rebuild(&mut self, id: NodeId) {
        let record = &mut self.records[id];
        let listed =
            |uid: &Name| record.ledger.iter().flat_map(|l| &l.spec.tenants).any(|entry| entry.uid == *uid);
        record.departed.retain(listed);
        let site = record.node.as_ref().map(|(node, _)| record.build_site(node));
        let is_vacant =
            site.is_none() && record.bound.is_empty() && record.ledger.is_none() && record.facts.is_none();
        if is_vacant && self.ids.remove(&record.name).is_some() {
            self.vacant_ids.push(id);
        }
        // A pod that is bound can look just as its reservation did, so this does not wait for a changed site.
        for resident in record.site.iter().flat_map(|site| &site.residents) {
            if self.reservations.get(&resident.uid) == Some(&record.name) {
                self.reservations.remove(&resident.uid);
            }
        }
        let reserved = site.iter().flat_map(|site| &site.residents[record.bound.len()..]);
        self.reservations.extend(reserved.map(|resident| (resident.uid.clone(), record.name.clone())));
        if site.as_ref() != record.site.as_deref() {
            let has_claims =
                |site: Option<&Site>| usize::from(site.is_some_and(|site| !site.claims.is_empty()));
            self.claimed_nodes =
                self.claimed_nodes + has_claims(site.as_ref()) - has_claims(record.site.as_deref());
            record.site = site.map(Arc::new);
            self.log_change(id);
        }
    }
}
