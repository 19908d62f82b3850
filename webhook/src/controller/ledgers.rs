//! Keeps each ledger in line with the pods: enters those that slipped in, and strikes those that are not coming.
//!
//! Nobody tells us when another webhook refuses a binding that we allowed. So a reservation whose pod is still
//! unbound after the API server must have given up is struck, but only on the word of a live read.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{Api, api::DeleteParams};
use parking_lot::Mutex;
use tailgate_cluster::{
    index::Cursor,
    object::{NodeObject, PodObject},
};
use tailgate_policies::{
    Name,
    ledger::{Entry, Exception, GpuLedger},
    pod::Pod,
};

use super::{WRITERS, pace};
use crate::{Server, ledger::Commit};

const RECHECK: Duration = Duration::from_secs(1);

pub async fn run(server: &Arc<Server>) {
    let keeper = Keeper { server, doubted: Mutex::default() };
    let (mut changes, mut cursor) = (server.watched.changes(), Cursor::default());
    let (mut unsettled, mut rechecked) = (BTreeSet::<Name>::new(), Instant::now());
    loop {
        let mut due: BTreeSet<Name> = {
            let index = server.watched.read();
            index.take_changed(&mut cursor).into_iter().map(|id| index.records()[id].name.clone()).collect()
        };
        if rechecked.elapsed() >= RECHECK {
            due.append(&mut unsettled);
            rechecked = Instant::now();
        }
        let tended = stream::iter(due).map(|node| keeper.tend_or_defer(node)).buffer_unordered(WRITERS);
        unsettled.extend(tended.collect::<Vec<_>>().await.into_iter().flatten());
        pace(&mut changes, Duration::from_millis(50), RECHECK).await;
    }
}

struct Keeper<'r> {
    server: &'r Server,
    /// By node: the entries that the watch of pods does not bear out, and since when by our own clock.
    doubted: Mutex<HashMap<Name, Vec<(Entry, Instant)>>>,
}

enum Fate {
    Keep,
    /// Keep it, and look again later.
    Doubt,
    Strike,
    Rewrite(Arc<Pod>),
}

impl Keeper<'_> {
    /// Returns the node if it needs another look.
    async fn tend_or_defer(&self, node: Name) -> Option<Name> {
        (self.tend(&node).await != Some(true)).then_some(node)
    }

    /// Whether the ledger is settled. `None` if a call failed.
    async fn tend(&self, node: &Name) -> Option<bool> {
        let server = self.server;
        // The ledger is read before any pod, so that a reservation that is renewed meanwhile fails the write.
        let Some(mut edit) = server.edit_ledger(node) else { return self.retire(node).await.map(|()| true) };
        let known = self.doubted.lock().remove(node).unwrap_or_default();
        let (mut kept, mut doubted) = (Vec::new(), Vec::new());
        for entry in std::mem::take(&mut edit.spec.tenants) {
            let since = known
                .iter()
                .find(|(known, _)| *known == entry)
                .map_or_else(Instant::now, |(_, since)| *since);
            let is_overdue = since.elapsed() >= edit.rules.settings().reservation_timeout.0;
            match self.fate(node, &entry, is_overdue).await {
                Fate::Keep => kept.push(entry),
                Fate::Doubt => {
                    doubted.push((entry.clone(), since));
                    kept.push(entry);
                }
                Fate::Strike => doubted.push((entry, since)),
                Fate::Rewrite(pod) => {
                    let pod =
                        Pod { template: Arc::new(pod.template.placed_as(&entry.inputs)), ..Pod::clone(&pod) };
                    kept.push(Entry::new(&pod, entry.exception.clone(), Timestamp::now()));
                    doubted.push((entry, since));
                }
            }
        }
        let bound =
            server.watched.read().record(node).map(|record| record.bound().to_vec()).unwrap_or_default();
        let slipped_in: Vec<_> =
            bound.iter().filter(|pod| !kept.iter().any(|entry| entry.uid == pod.uid)).collect();
        kept.extend(
            slipped_in.into_iter().map(|pod| Entry::new(pod, Some(Exception::Unchecked), Timestamp::now())),
        );
        edit.spec.tenants = kept;

        let is_settled = doubted.is_empty();
        self.doubted.lock().extend((!is_settled).then(|| (node.clone(), doubted)));
        let is_written = !edit.is_changed()
            || server.attempt("ledger", ("", node), server.commit(edit)).await? == Commit::Done;
        Some(is_written && is_settled)
    }

    async fn fate(&self, node: &Name, entry: &Entry, is_overdue: bool) -> Fate {
        let (watched, rules) = {
            let index = self.server.watched.read();
            (index.pod(&entry.uid).map(|tracked| tracked.pod.clone()), index.rules().clone())
        };
        match watched {
            // A pod is bound once, so the watch cannot be wrong about where.
            Some(pod) if pod.node.as_ref().is_some_and(|bound| bound != node) => return Fate::Strike,
            Some(pod) if pod.node.is_some() && entry.describes(&pod) => return Fate::Keep,
            Some(pod) if pod.node.is_some() && rules.judges_alike(&pod.template, &entry.inputs) => {
                return Fate::Rewrite(pod);
            }
            Some(_) if !is_overdue => return Fate::Doubt,
            None if entry.at_create && !is_overdue => return Fate::Doubt,
            _ => {}
        }
        if !crate::is_object_name(&entry.name) || !crate::is_object_name(&entry.inputs.namespace) {
            return Fate::Strike;
        }
        let pods = Api::<PodObject>::namespaced(self.server.client.clone(), &entry.inputs.namespace);
        let read =
            self.server.attempt("ledger", (&entry.inputs.namespace, &entry.name), pods.get_opt(&entry.name));
        let Some(read) = read.await else { return Fate::Doubt };
        let live = read.filter(|object| object.metadata.uid() == entry.uid && !object.is_finished());
        let Some(mut object) = live else { return Fate::Strike };
        self.server.watched.resolve(&mut object, &[]);
        match object.gpu_pod().map(|(pod, _)| pod) {
            None if object.awaits_claims() && (object.node() == Some(node) || !is_overdue) => Fate::Doubt,
            None => Fate::Strike,
            Some(pod) if pod.node.as_ref().is_some_and(|bound| bound != node) => Fate::Strike,
            Some(_) if !is_overdue => Fate::Doubt,
            Some(pod) if pod.node.is_none() => Fate::Strike,
            Some(pod) if entry.describes(&pod) => Fate::Doubt,
            Some(pod) => Fate::Rewrite(Arc::new(pod)),
        }
    }

    /// Deletes the ledger of a node that is gone. One that has only lost its GPUs may get them back.
    async fn retire(&self, node: &Name) -> Option<()> {
        self.doubted.lock().remove(node);
        let client = &self.server.client;
        let has_ledger =
            self.server.watched.read().record(node).is_some_and(|record| record.ledger().is_some());
        let delete = async {
            if Api::<NodeObject>::all(client.clone()).get_metadata_opt(node).await?.is_none() {
                Api::<GpuLedger>::all(client.clone()).delete(node, &DeleteParams::default()).await?;
            }
            Ok(())
        };
        if has_ledger { self.server.attempt("ledger", ("", node), delete).await } else { Some(()) }
    }
}
