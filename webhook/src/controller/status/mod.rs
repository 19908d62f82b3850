//! Keeps the annotations of bound pods current, and the status of budgets and ledgers.

pub mod budgets;
mod node;
pub mod notes;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use itertools::Itertools;
use tailgate_api::{Name, ledger::LedgerStatus, units::Class};
use tailgate_cluster::index::{Cursor, NodeId};
use tailgate_verdict::{judge::Judge, rules::Rules};

use self::{
    budgets::Budgets,
    node::{Assessment, NodeToAssess, Written, uncovered_notes},
};
use super::pace::Pace;
use crate::{Server, blocking};

const PERIOD: Duration = Duration::from_millis(300);
/// How long statuses give way to pods that wait at their gates.
const MOST_DELAY: Duration = Duration::from_secs(10);
/// The nodes that are assessed between two rounds of writes.
const BATCH: usize = 32;

/// The backoff counts the failures of each namespace, and this stands in for one. Writing a status takes another right
/// than writing the entries, so the failures of one must not hold back the other.
const STATUS: &str = "/status";

#[derive(Default)]
struct Known {
    budgets: Budgets,
    /// By node, the UIDs of the pods that are marked over budget.
    over_budget: HashMap<NodeId, Vec<Name>>,
    /// By node, how many pods need more memory than their GPU has left.
    short_of_memory: HashMap<NodeId, usize>,
    /// By node, the class of each pod whose profile is stale.
    stale: HashMap<NodeId, Vec<Class>>,

    written: HashMap<NodeId, Written>,
    /// The rules under which `written` was worked out.
    rules: Arc<Rules>,
}

pub async fn run(server: &Arc<Server>) {
    let (mut pace, mut cursor) = (Pace::new(&server.watched, PERIOD, PERIOD * 10), Cursor::default());
    let (mut due, mut known, mut worked) = (BTreeSet::<NodeId>::new(), Known::default(), Instant::now());
    loop {
        pace.wait().await;
        let is_busy = {
            let index = server.watched.read();
            if !Arc::ptr_eq(&known.rules, index.rules()) {
                known.rules = index.rules().clone();
                known.written.clear();
            }
            let is_due =
                |&id: &NodeId| !known.written.get(&id).is_some_and(|written| written.is_current(&index, id));
            due.extend(index.take_changed(&mut cursor).into_iter().filter(is_due));
            index.waiting().filter(|pod| pod.gated_by_us).count() > BATCH
        };
        if is_busy && worked.elapsed() < MOST_DELAY {
            continue;
        }
        let most = if is_busy { BATCH } else { usize::MAX };
        let ids: Vec<_> = std::iter::from_fn(|| due.pop_first()).take(most).collect();
        for batch in ids.chunks(BATCH) {
            due.extend(refresh(server, batch, &mut known).await);
        }
        worked = Instant::now();
        server.metrics.pods_over_budget.set(known.over_budget.values().map(|pods| pods.len() as i64).sum());
        server.metrics.pods_short_of_memory.set(known.short_of_memory.values().sum::<usize>() as i64);
        if !ids.is_empty() {
            let stale =
                known.stale.values().flatten().counts().into_iter().map(|(class, pods)| (class, pods as i64));
            server.metrics.replace(&server.metrics.pods_stale, "class", stale);
        }
        known.budgets.write(server).await;
    }
}

/// Assesses some nodes and writes what has changed. Returns those on which a write failed.
async fn refresh(server: &Arc<Server>, ids: &[NodeId], known: &mut Known) -> Vec<NodeId> {
    let (rules, nodes, mut all_notes) = {
        let index = server.watched.read();
        let to_assess = |&id: &NodeId| {
            known.budgets.set_node(id, Vec::new());
            known.stale.remove(&id);
            known.short_of_memory.remove(&id);
            NodeToAssess::of(&index, id, known.over_budget.remove(&id).unwrap_or_default())
        };
        let uncovered: Vec<_> = ids.iter().flat_map(|&id| uncovered_notes(&index, id)).collect();
        (index.rules().clone(), ids.iter().filter_map(to_assess).collect::<Vec<_>>(), uncovered)
    };
    let assessor = server.clone();
    let assessments: Vec<Assessment> = blocking(move || {
        let judge = Judge::thorough(&rules, &assessor.predictor);
        nodes.into_iter().map(|node| node.assess(&judge)).collect()
    })
    .await;

    let mut statuses = Vec::new();
    for Assessment { id, node, notes, ledger, covered, over_budget, short_of_memory, stale, written } in
        assessments
    {
        known.short_of_memory.extend((short_of_memory > 0).then_some((id, short_of_memory)));
        known.stale.extend((!stale.is_empty()).then_some((id, stale)));
        known.written.insert(id, written);
        known.budgets.set_node(id, covered);
        known.over_budget.extend((!over_budget.is_empty()).then_some((id, over_budget)));
        all_notes.extend(notes);
        statuses.extend(ledger.map(|status| (node, status)));
    }
    let mut failed: Vec<Name> =
        notes::write(server, all_notes).await.iter().filter_map(|note| note.about.pod.node.clone()).collect();
    let written =
        stream::iter(statuses).map(|(node, status)| write_ledger(server, node, status)).buffer_unordered(2);
    failed.extend(written.collect::<Vec<_>>().await.into_iter().flatten());
    let index = server.watched.read();
    failed.iter().filter_map(|node| index.id(node)).collect()
}

/// Returns the node if the write failed.
async fn write_ledger(server: &Server, node: Name, status: LedgerStatus) -> Option<Name> {
    let written = server.attempt("ledger", (STATUS, &node), server.ledgers.set_status(&node, &status)).await;
    written.is_none().then_some(node)
}
