//! Edits a ledger as the index has it. A write names the version that it was judged on, and fails if another came between.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use kube::{Api, Resource, core::DeserializeGuard};
use tailgate_api::{
    ledger::{GpuLedger, LedgerSpec},
    pod::Pod,
};
use tailgate_cluster::{
    index::Ledger,
    ledgers::Swap,
    object::{NodeObject, Version, owned_by},
};
use tailgate_verdict::{judge::Judge, rules::Rules, site::Site};
use tokio::sync::{Mutex, MutexGuard};

use crate::Server;

/// Lets one task of a replica at a time write a node's ledger. It only saves conflicts.
pub struct Locks {
    hasher: RandomState,
    stripes: Vec<Mutex<()>>,
}

impl Default for Locks {
    fn default() -> Self {
        Self { hasher: RandomState::new(), stripes: (0..1024).map(|_| Mutex::new(())).collect() }
    }
}

impl Locks {
    pub async fn lock(&self, node: &str) -> MutexGuard<'_, ()> {
        self.stripes[self.hasher.hash_one(node) as usize % self.stripes.len()].lock().await
    }
}

/// A node at one moment: its site, and the version of the ledger that went into it.
pub struct LedgerEdit {
    pub rules: Arc<Rules>,
    pub site: Arc<Site>,
    /// The ledger, less the pods that are known to be gone. Change it, and commit the edit.
    pub spec: LedgerSpec,
    read: Option<Arc<Ledger>>,
}

impl LedgerEdit {
    /// Takes an entry out, and judges as if it had never been.
    pub fn remove(&mut self, uid: &str) {
        self.spec.tenants.retain(|entry| *entry.uid != *uid);
        self.site = Arc::new(self.site.without(|resident| *resident.uid == *uid));
    }

    /// Completes the entries with what later verdicts need to know of this moment. `arriving` is a pod that is being
    /// bound; a resident whose arrival is not known counts as arriving too.
    pub fn note_history(&mut self, judge: &Judge, arriving: Option<&Pod>) {
        let mut site = Site::clone(&self.site);
        let unknown =
            self.site.residents.iter().filter(|resident| self.site.arrival(&resident.uid).is_none());
        for pod in unknown.map(|resident| &**resident).chain(arriving) {
            site.arrivals = judge.arrivals(&site, pod);
        }
        for entry in &mut self.spec.tenants {
            entry.arrival = site.arrival(&entry.uid);
            entry.described =
                site.described.contains(&entry.uid) || self.rules.policy(&entry.template).is_described();
        }
    }

    pub fn is_changed(&self) -> bool {
        self.read.as_ref().is_none_or(|read| read.spec != self.spec)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    Done,
    /// Another write came first. The index has it now: edit the ledger anew.
    Conflict,
}

impl Server {
    /// `None` unless the index has it as a GPU node.
    pub(crate) fn edit_ledger(&self, node: &str) -> Option<LedgerEdit> {
        let index = self.watched.read();
        let record = index.record(node)?;
        let mut spec = record.ledger().map(|ledger| ledger.spec.clone()).unwrap_or_default();
        spec.tenants.retain(|entry| !record.has_departed(&entry.uid));
        Some(LedgerEdit {
            rules: index.rules().clone(),
            site: record.site()?.clone(),
            spec,
            read: record.ledger().cloned(),
        })
    }

    /// Reads a node that the watch may not have delivered yet.
    pub(crate) async fn fetch_node(&self, node: &str) -> kube::Result<()> {
        if let Some(object) = Api::<NodeObject>::all(self.client.clone()).get_opt(node).await? {
            self.watched.write(|index| index.site(node).is_none().then(|| index.apply_node(&object)));
        }
        Ok(())
    }

    pub(crate) async fn commit(&self, edit: LedgerEdit) -> kube::Result<Commit> {
        let node = &edit.site.node;
        let mut ledger = GpuLedger::new(&node.name, edit.spec);
        ledger.metadata.owner_references = Some(vec![owned_by(node)]);
        ledger.metadata.resource_version = edit.read.as_ref().map(|read| read.version.to_string());
        let (current, commit) = match self.ledgers.swap(&ledger).await? {
            Swap::Done(ledger) => (Some(DeserializeGuard(Ok(*ledger))), Commit::Done),
            Swap::Conflict => {
                self.metrics.ledger_conflicts.inc();
                // The index has to learn of the newer ledger even if that cannot be read.
                (Api::all(self.client.clone()).get_opt(&node.name).await?, Commit::Conflict)
            }
        };
        // Versions only go back when etcd was restored from a backup.
        let is_gone = |ledger: &DeserializeGuard<_>| {
            edit.read.as_ref().is_some_and(|read| Version::of(ledger.meta()) < read.version)
        };
        self.watched.write(|index| {
            if current.as_ref().is_none_or(is_gone) {
                index.remove_ledger(&node.name);
            }
            current.into_iter().for_each(|ledger| index.apply_ledger(ledger));
        });
        Ok(commit)
    }
}
