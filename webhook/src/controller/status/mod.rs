//! Keeps the annotations of bound pods current, and the status of budgets and ledgers.

mod budgets;
mod node;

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
    node::{Assessment, Subject, Written, uncovered_notes},
};
use super::{notes, pace};
use crate::{Server, blocking};

const PERIOD: Duration = Duration::from_millis(300);
/// How long statuses give way to pods that wait at their gates.
const MOST_DELAY: Duration = Duration::from_secs(10);
/// The nodes that are assessed between two rounds of writes.
const BATCH: usize = 32;

/// Stands in for a namespace in the backoff. Writing a status takes another right than writing the entries, so the
/// two fail apart.
const STATUS: &str = "/status";

#[derive(Default)]
struct Known {
    budgets: Budgets,
    /// By node, the UIDs of the pods that are marked over budget.
    over_budget: HashMap<NodeId, Vec<Name>>,
    /// By node, the class of each pod whose profile is stale.
    stale: HashMap<NodeId, Vec<Class>>,
    /// The classes that have a series in the metric `pods_stale`.
    counted: BTreeSet<Class>,
    written: HashMap<NodeId, Written>,
    /// The rules under which `written` was worked out.
    rules: Arc<Rules>,
}

pub async fn run(server: &Arc<Server>) {
    let (mut changes, mut cursor) = (server.watched.changes(), Cursor::default());
    let (mut due, mut known, mut worked) = (BTreeSet::<NodeId>::new(), Known::default(), Instant::now());
    loop {
        pace(&mut changes, PERIOD, PERIOD * 10).await;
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
        if !ids.is_empty() {
            count_stale(server, &mut known);
        }
        known.budgets.write(server).await;
    }
}

fn count_stale(server: &Server, known: &mut Known) {
    let (metric, counts) = (&server.metrics.pods_stale, known.stale.values().flatten().counts());
    let label = |class: &Class| [("class", class.to_string())];
    known
        .counted
        .iter()
        .filter(|class| !counts.contains_key(class))
        .for_each(|gone| _ = metric.remove(&label(gone)));
    counts.iter().for_each(|(class, &pods)| _ = metric.get_or_create(&label(class)).set(pods as i64));
    known.counted = counts.into_keys().cloned().collect();
}

/// Assesses some nodes and writes what has changed. Returns those on which a write failed.
async fn refresh(server: &Arc<Server>, ids: &[NodeId], known: &mut Known) -> Vec<NodeId> {
    let (rules, subjects, mut all_notes) = {
        let index = server.watched.read();
        let subject = |&id: &NodeId| {
            known.budgets.set_node(id, Vec::new());
            known.stale.remove(&id);
            Subject::of(&index, id, known.over_budget.remove(&id).unwrap_or_default())
        };
        let uncovered: Vec<_> = ids.iter().flat_map(|&id| uncovered_notes(&index, id)).collect();
        (index.rules().clone(), ids.iter().filter_map(subject).collect::<Vec<_>>(), uncovered)
    };
    let assessor = server.clone();
    let assessments: Vec<Assessment> = blocking(move || {
        let judge = Judge::thorough(&rules, &assessor.predictor);
        subjects.into_iter().map(|subject| subject.assess(&judge)).collect()
    })
    .await;

    let mut statuses = Vec::new();
    for Assessment { id, node, notes, ledger, covered, over_budget, stale, written } in assessments {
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
