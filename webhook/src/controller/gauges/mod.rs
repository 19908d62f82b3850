//! The gauges that take a look at every node. One pass counts the nodes that have changed, and adds up all of them.

pub mod held;
pub mod packing;
mod room;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use itertools::Itertools;
use tailgate_api::Name;
use tailgate_cluster::index::{Cursor, Index, NodeId};
use tailgate_verdict::{judge::Judge, rules::Rules, site::Site, tenancy::Usage};

use self::room::Samples;
use crate::{Server, blocking, is_object_name, metrics::Metrics};

const PERIOD: Duration = Duration::from_secs(2);
/// So many nodes are counted at a time, off the async runtime.
const BATCH: usize = 16;
/// After a batch, counting rests this many times as long as it worked, to leave the CPU to reviews.
const REST: u32 = 4;

/// What one node adds to the gauges.
struct Counts {
    /// The node as it was counted.
    site: Weak<Site>,
    /// How many more pods it would take of each sample, in their order.
    room: Vec<u32>,
    by_namespace: BTreeMap<Name, Usage>,
}

#[derive(Default)]
struct Census {
    cursor: Cursor,
    rules: Arc<Rules>,
    samples: Samples,
    nodes: HashMap<NodeId, Counts>,
}

pub async fn run(server: &Arc<Server>) {
    let mut census = Census::default();
    loop {
        tokio::time::sleep(PERIOD).await;
        show_budgets(&server.watched.read(), &server.metrics);
        let changed = census.follow(&server.watched.read());
        for batch in changed.chunks(BATCH) {
            let (started, server, batch) = (Instant::now(), server.clone(), batch.to_vec());
            let (rules, samples) = (census.rules.clone(), census.samples.clone());
            let count_batch = move || {
                let judge = Judge::quick(&rules, &server.predictor);
                batch.into_iter().map(|(id, site)| (id, count(&judge, &site, &samples))).collect_vec()
            };
            census.nodes.extend(blocking(count_batch).await);
            tokio::time::sleep(started.elapsed() * REST).await;
        }
        census.show(&server.metrics);
    }
}

fn count(judge: &Judge, site: &Arc<Site>, samples: &Samples) -> Counts {
    Counts {
        site: Arc::downgrade(site),
        room: samples.values().map(|pod| judge.room(site, pod)).collect(),
        by_namespace: judge.usage(site),
    }
}

impl Census {
    /// Forgets the counts that are outdated, and returns the nodes that have to be counted.
    fn follow(&mut self, index: &Index) -> Vec<(NodeId, Arc<Site>)> {
        let samples = room::resample(index, &self.samples);
        if samples != self.samples || !Arc::ptr_eq(&self.rules, index.rules()) {
            *self = Self { rules: index.rules().clone(), samples, ..Self::default() };
        }
        let mut changed = Vec::new();
        for id in index.take_changed(&mut self.cursor) {
            // A node is also logged when only its annotations or its ledger's status have changed.
            let is_counted =
                |site| self.nodes.get(&id).is_some_and(|counts| counts.site.as_ptr() == Arc::as_ptr(site));
            match index.records()[id].site() {
                Some(site) if is_counted(site) => {}
                Some(site) => changed.push((id, site.clone())),
                None => _ = self.nodes.remove(&id),
            }
        }
        changed
    }

    fn show(&self, metrics: &Metrics) {
        let room = |position: usize| self.nodes.values().map(|counts| i64::from(counts.room[position])).sum();
        metrics.replace(&metrics.room_pods, "class", self.samples.keys().zip((0..).map(room)));

        let mut totals = BTreeMap::<&Name, Usage>::new();
        let usages = self.nodes.values().flat_map(|counts| &counts.by_namespace);
        // A reservation's namespace comes from a review, and anyone may have sent that.
        for (namespace, usage) in usages.filter(|(namespace, _)| is_object_name(namespace)) {
            *totals.entry(namespace).or_default() += *usage;
        }
        let each =
            |value: fn(&Usage) -> f64| totals.iter().map(move |(namespace, usage)| (namespace, value(usage)));
        metrics.replace(&metrics.tenant_slots, "tenant", each(|usage| usage.slots));
        metrics.replace(&metrics.tenant_closed_slots, "tenant", each(|usage| usage.closed_slots));
        metrics.replace(&metrics.tenant_gpus, "tenant", each(|usage| usage.gpus));
        metrics.replace(&metrics.tenant_lent_gpus, "tenant", each(|usage| usage.lent_gpus));
        metrics.replace(&metrics.tenant_borrowed_gpus, "tenant", each(|usage| usage.borrowed_gpus));
    }
}

/// Each budget as its status has it. One that has no status yet has no series.
fn show_budgets(index: &Index, metrics: &Metrics) {
    let statuses = index.rules().budgets().filter_map(|budget| {
        let status = &index.rulebook().budget(&budget.namespace, &budget.name)?.status;
        (!status.conditions.is_empty()).then_some((&**budget, status))
    });
    let statuses = statuses.collect_vec();
    metrics.replace_budgets(
        &metrics.budget_pods,
        statuses.iter().map(|&(budget, status)| (budget, status.pods as usize)),
    );
    let over = statuses
        .iter()
        .map(|&(budget, status)| (budget, budget.observed_over.len().max(status.over_budget as usize)));
    metrics.replace_budgets(&metrics.budget_pods_over, over);
}
