//! Reconciles each node that has changed: its ledger, the pods that its marker spares, and the events of pods that take
//! more than they declare.
//!
//! None of this takes a simulation, so a place that a pod has left is free again within a pass.

mod excess;
mod ledger;
pub mod spared;

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures::{StreamExt, stream};
use tailgate_api::Name;
use tailgate_cluster::index::Cursor;

use super::{
    WRITERS,
    pace::{Every, Pace},
};
use crate::Server;

const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// The index does not log all that decides whom a marker spares, so the markers are looked over in this period.
const MARKER_PERIOD: Duration = Duration::from_millis(250);
/// How soon a node is reconciled again while its ledger is not settled.
const RETRY_PERIOD: Duration = Duration::from_secs(1);

/// What is remembered of a node between passes.
#[derive(Default)]
struct Memory {
    unconfirmed: ledger::Unconfirmed,
    announced: excess::Announced,
}

pub async fn run(server: &Server) {
    let (mut pace, mut cursor) = (Pace::new(&server.watched, LEAST_PAUSE, MARKER_PERIOD), Cursor::default());
    let (mut marker_check, mut retry) = (Every::new(MARKER_PERIOD), Every::new(RETRY_PERIOD));
    let (mut memories, mut unsettled) = (HashMap::<Name, Memory>::new(), BTreeSet::new());
    loop {
        let mut due = BTreeSet::new();
        {
            let index = server.watched.read();
            due.extend(
                index.take_changed(&mut cursor).into_iter().map(|id| index.records()[id].name.clone()),
            );
            if marker_check.is_due() {
                due.extend(spared::outdated(&index).cloned());
            }
        }
        if retry.is_due() {
            due.append(&mut unsettled);
        }
        let passes = due.into_iter().map(|node| {
            let mut memory = memories.remove(&node).unwrap_or_default();
            async move { (reconcile(server, &node, &mut memory).await, node, memory) }
        });
        let done: Vec<_> = stream::iter(passes).buffer_unordered(WRITERS).collect().await;
        for (is_settled, node, memory) in done {
            unsettled.extend((!is_settled).then(|| node.clone()));
            if !memory.unconfirmed.is_empty() || !memory.announced.is_empty() {
                memories.insert(node, memory);
            }
        }
        pace.wait().await;
    }
}

/// Returns whether the node needs no further pass until it changes.
async fn reconcile(server: &Server, node: &Name, memory: &mut Memory) -> bool {
    excess::announce(server, node, &mut memory.announced);
    let (is_settled, ()) = tokio::join!(
        ledger::reconcile(server, node, &mut memory.unconfirmed),
        spared::reconcile(server, node)
    );
    is_settled
}
