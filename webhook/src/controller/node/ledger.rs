//! Keeps each ledger in line with the pods: adds those that were bound unchecked, and removes those that are gone
//! or will not come.
//!
//! Nobody tells us when another webhook refuses a binding that we allowed. So a reservation whose pod is still
//! unbound after the API server must have given up is removed, but only once a live read confirms that.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;
use kube::Api;
use tailgate_api::{
    Name,
    ledger::{Entry, Exception},
    pod::Pod,
};
use tailgate_cluster::object::{NodeObject, PodObject};
use tailgate_verdict::judge::Judge;

use crate::{Server, ledger::Commit};

/// The entries that the watch of pods does not confirm, and since when by our own clock.
pub type Unconfirmed = Vec<(Entry, Instant)>;

enum Treatment {
    Keep,
    /// It is kept, and looked at again later.
    Recheck,
    Remove,
    Rewrite(Arc<Pod>),
}

/// Returns whether the ledger is settled.
pub async fn reconcile(server: &Server, node: &Name, unconfirmed: &mut Unconfirmed) -> bool {
    let known = std::mem::take(unconfirmed);
    // The ledger is read before any pod, so that a reservation that is renewed meanwhile fails the write.
    let Some(mut edit) = server.edit_ledger(node) else {
        return delete(server, node).await;
    };
    let mut kept = Vec::new();
    for entry in std::mem::take(&mut edit.spec.tenants) {
        let since =
            known.iter().find(|(known, _)| *known == entry).map_or_else(Instant::now, |(_, since)| *since);
        let is_overdue = since.elapsed() >= entry.timeout(edit.rules.settings());
        match treatment(server, node, &entry, is_overdue).await {
            Treatment::Keep => kept.push(entry),
            Treatment::Recheck => {
                unconfirmed.push((entry.clone(), since));
                kept.push(entry);
            }
            Treatment::Remove => unconfirmed.push((entry, since)),
            Treatment::Rewrite(pod) => {
                let pod =
                    Pod { template: Arc::new(pod.template.placed_as(&entry.template)), ..Pod::clone(&pod) };
                kept.push(Entry::new(&pod, entry.exception.clone(), Timestamp::now()));
                unconfirmed.push((entry, since));
            }
        }
    }
    let bound = server.watched.read().record(node).map(|record| record.bound().to_vec()).unwrap_or_default();
    let unchecked: Vec<_> =
        bound.iter().filter(|pod| !kept.iter().any(|entry| entry.uid == pod.uid)).collect();
    kept.extend(
        unchecked.into_iter().map(|pod| Entry::new(pod, Some(Exception::Unchecked), Timestamp::now())),
    );
    edit.spec.tenants = kept;
    edit.note_history(&Judge::quick(&edit.rules.clone(), &server.predictor), None);

    let is_written = !edit.is_changed()
        || server.attempt("ledger", ("", node), server.commit(edit)).await == Some(Commit::Done);
    is_written && unconfirmed.is_empty()
}

async fn treatment(server: &Server, node: &Name, entry: &Entry, is_overdue: bool) -> Treatment {
    let (watched, rules) = {
        let index = server.watched.read();
        (index.pod(&entry.uid).map(|tracked| tracked.pod.clone()), index.rules().clone())
    };
    match watched {
        // A pod is bound once, so the watch cannot be wrong about where.
        Some(pod) if pod.node.as_ref().is_some_and(|bound| bound != node) => return Treatment::Remove,
        Some(pod) if pod.node.is_some() && entry.describes(&pod) => return Treatment::Keep,
        Some(pod) if pod.node.is_some() && rules.judges_alike(&pod.template, &entry.template) => {
            return Treatment::Rewrite(pod);
        }
        Some(_) if !is_overdue => return Treatment::Recheck,
        None if entry.at_create && !is_overdue => return Treatment::Recheck,
        _ => {}
    }
    if !crate::is_object_name(&entry.name) || !crate::is_object_name(&entry.template.namespace) {
        return Treatment::Remove;
    }
    let pods = Api::<PodObject>::namespaced(server.client.clone(), &entry.template.namespace);
    let read = server.attempt("ledger", (&entry.template.namespace, &entry.name), pods.get_opt(&entry.name));
    let Some(read) = read.await else { return Treatment::Recheck };
    let live = read.filter(|object| object.metadata.uid() == entry.uid && !object.is_finished());
    let Some(mut object) = live else { return Treatment::Remove };
    server.watched.resolve(&mut object, &[]);
    match object.gpu_pod().map(|(pod, _)| pod) {
        None if object.awaits_claims() && (object.node() == Some(node) || !is_overdue) => Treatment::Recheck,
        None => Treatment::Remove,
        Some(pod) if pod.node.as_ref().is_some_and(|bound| bound != node) => Treatment::Remove,
        Some(_) if !is_overdue => Treatment::Recheck,
        Some(pod) if pod.node.is_none() => Treatment::Remove,
        Some(pod) if entry.describes(&pod) => Treatment::Recheck,
        Some(pod) => Treatment::Rewrite(Arc::new(pod)),
    }
}

/// Deletes the ledger of a node that is gone. One that has only lost its GPUs may get them back.
/// Returns whether nothing is left to do.
async fn delete(server: &Server, node: &Name) -> bool {
    let client = &server.client;
    let has_ledger = server.watched.read().record(node).is_some_and(|record| record.ledger().is_some());
    let delete = async {
        if Api::<NodeObject>::all(client.clone()).get_metadata_opt(node).await?.is_none() {
            server.ledgers.delete(node).await?;
        }
        Ok(())
    };
    !has_ledger || server.attempt("ledger", ("", node), delete).await.is_some()
}
