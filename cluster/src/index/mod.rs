//! The cluster in memory, kept current by watches. Reading it takes no I/O.
//!
//! Each GPU node has a [`Site`], which is replaced whenever anything on that node changes, and a place in a
//! log of changes. Readers keep a [`Cursor`] into the log, so one pod's event costs them work for one node.

mod markers;
mod nodes;
mod offenders;
mod others;
mod pods;
mod reports;
mod rulebook;
mod spared;
mod stacks;
mod tenancy;
mod ties;
mod world;

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::ResourceExt;
pub use markers::Marker;
pub use nodes::{Ledger, Record, site_by_ledger};
pub use pods::{Notes, Tracked, UncoveredPod};
pub use rulebook::{BudgetRecord, Rulebook};
use tailgate_api::Name;
use tailgate_verdict::{rules::Rules, site::Site};

use crate::{Install, stacks::Stacks};

/// A node's place in the index. It is given to another node once this one is gone.
pub type NodeId = usize;

const LOG_LENGTH: usize = 1 << 16;

#[derive(Default)]
pub struct Index {
    /// Tailgate's own namespace, where the markers are.
    namespace: String,
    rules: Arc<Rules>,
    rulebook: Rulebook,
    /// The validating webhook configuration. Without it, tailgate is uninstalled.
    webhooks: Option<Arc<ValidatingWebhookConfiguration>>,

    ids: BTreeMap<Name, NodeId>,
    records: Vec<Record>,
    vacant_ids: Vec<NodeId>,
    gpu_nodes: usize,
    claimed_nodes: usize,
    other_nodes: HashSet<Name>,

    /// The GPU pods that have not finished, by UID.
    pods: HashMap<Name, Tracked>,
    waiting: HashMap<Name, world::Pending>,
    /// By UID, the node of each pod that is in a ledger and is not seen bound.
    reservations: HashMap<Name, Name>,
    /// The UIDs of the GPU pods that are bound and not Ready.
    unready: HashSet<Name>,
    others: others::Others,
    anchors: ties::Anchors,
    /// The unbound pods that ask for no GPU, so that their bindings need no read.
    others_waiting: HashSet<Name>,
    uncovered: HashMap<Name, UncoveredPod>,
    stacks: Stacks,
    claimants: stacks::Claimants,
    /// By node.
    markers: HashMap<Name, Marker>,
    spared: spared::Spared,
    interner: pods::Interner,
    renewals: reports::Renewals,

    log: VecDeque<NodeId>,
    cursor: Cursor,
}

/// A point in the index's history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    rules: u64,
    changes: u64,
}

impl Index {
    pub fn new(namespace: &str) -> Self {
        // The default cursor is before everything.
        Self { namespace: namespace.into(), cursor: Cursor { rules: 1, changes: 0 }, ..Self::default() }
    }

    pub fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    pub fn rulebook(&self) -> &Rulebook {
        &self.rulebook
    }

    /// Changes profiles, budgets or settings. The rules follow at the next [`Index::publish_rules`].
    pub(crate) fn rulebook_mut(&mut self) -> &mut Rulebook {
        &mut self.rulebook
    }

    pub(crate) fn publish_rules(&mut self) {
        let Some(rules) = self.rulebook.take_changed() else { return };
        let described_anew = rules.settings() != self.rules.settings();
        let unprotected = self.past_closed_gpus(&rules);
        self.rules = Arc::new(rules.with_unprotected(unprotected).with_offences(self.offences()));
        self.cursor.rules += 1;
        if described_anew {
            (0..self.records.len()).for_each(|id| self.describe(id));
        }
    }

    pub fn webhooks(&self) -> Option<&Arc<ValidatingWebhookConfiguration>> {
        self.webhooks.as_ref()
    }

    pub(crate) fn set_webhooks(&mut self, webhooks: Option<ValidatingWebhookConfiguration>) {
        self.webhooks = webhooks.map(Arc::new);
    }

    /// Installed, and not paused.
    pub fn is_guarding(&self) -> bool {
        self.webhooks.as_ref().is_some_and(|webhooks| !Install::of(webhooks).paused)
    }

    pub fn cursor(&self) -> Cursor {
        self.cursor
    }

    /// The nodes that changed after `cursor`, some more than once. `None` means all: the rules have changed, or
    /// the log no longer reaches back so far.
    pub fn changed_since(&self, cursor: Cursor) -> Option<impl Iterator<Item = NodeId> + '_> {
        let first =
            self.log.len().checked_sub(usize::try_from(self.cursor.changes - cursor.changes).ok()?)?;
        (cursor.rules == self.cursor.rules).then(|| self.log.range(first..).copied())
    }

    /// The nodes that changed after `cursor`, each once, and moves the cursor past them.
    pub fn take_changed(&self, cursor: &mut Cursor) -> Vec<NodeId> {
        let mut ids: Vec<_> =
            self.changed_since(*cursor).map_or_else(|| (0..self.records.len()).collect(), Iterator::collect);
        ids.sort_unstable();
        ids.dedup();
        *cursor = self.cursor;
        ids
    }

    /// By [`NodeId`].
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn id(&self, node: &str) -> Option<NodeId> {
        self.ids.get(node).copied()
    }

    pub fn record(&self, node: &str) -> Option<&Record> {
        Some(&self.records[self.id(node)?])
    }

    pub fn site(&self, node: &str) -> Option<&Arc<Site>> {
        self.record(node)?.site()
    }

    /// The GPU nodes, by name.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> + Clone {
        self.ids.values().filter_map(|&id| self.records[id].site())
    }

    pub fn gpu_nodes(&self) -> usize {
        self.gpu_nodes
    }

    /// The node is known, and offers no GPU.
    pub fn is_other_node(&self, node: &str) -> bool {
        self.other_nodes.contains(node)
    }

    fn log_change(&mut self, id: NodeId) {
        self.records[id].state.take();
        if self.log.len() == LOG_LENGTH {
            self.log.pop_front();
        }
        self.log.push_back(id);
        self.cursor.changes += 1;
    }
}

/// An object's name, after its namespace if it has one.
pub(crate) fn key_of(object: &impl ResourceExt) -> Name {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name_any()).into(),
        None => object.name_any().into(),
    }
}

#[cfg(test)]
mod tests;
