//! Says how far to share, where to put things, and what is wrong.
//!
//! The advisor has no rules of its own. It makes up situations (a lower rate, one more GPU, ten copies of a
//! pod) and asks the server's [`Judge`] and planner about each, so advice and admission cannot disagree.

mod deciding;
pub mod doctor;
pub mod drain;
pub mod explain;
pub mod frontier;
pub mod pack;
pub mod rebalance;
pub mod report;
pub mod saving;
mod shape;
mod single_gpu;
pub mod top;

pub use deciding::{Deciding, Unit};
use itertools::Itertools;
use rayon::prelude::*;
use tailgate_api::{
    pod::Pod,
    units::{GpuModel, GpuSetup, Memory, Millis},
};
use tailgate_cluster::{Cluster, IdleBudget};
use tailgate_model::{Limit, Predictor};
use tailgate_plan::{DryRun, Placement};
use tailgate_verdict::{
    judge::{Judge, Verdict},
    site::Site,
    world::World,
};

/// A cluster, real or on paper, and the predictions that have been made about it so far.
pub struct Advisor {
    cluster: Cluster,
    world: World,
    predictor: Predictor,
    /// Only this namespace's pods are shown and packed. Those of the others still count as neighbours.
    namespace: Option<String>,
}

/// The GPU that advice is about.
#[derive(Debug, Clone)]
pub struct Hardware {
    pub setup: GpuSetup,
    pub memory: Option<Memory>,
}

impl Advisor {
    pub fn new(cluster: Cluster, namespace: Option<String>) -> Self {
        let world = cluster.world();
        Self { world, cluster, predictor: Predictor::default(), namespace }
    }

    /// Where the server would put each waiting pod, or why it would not.
    pub fn placements(&self) -> Vec<Placement> {
        let mut placements = DryRun::of(&self.judge(), &self.world).place_all(&self.world.waiting);
        placements.retain(|placement| self.shows_namespace(&placement.namespace));
        placements
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The model that the nodes have most GPUs of.
    pub fn commonest_model(&self) -> Option<&GpuModel> {
        let pools = self.cluster.nodes().flat_map(|node| &node.pools);
        let gpus = pools.filter_map(|pool| Some((pool.models.first()?, pool.gpus))).into_grouping_map().sum();
        gpus.into_iter().max_by_key(|&(model, gpus)| (gpus, model)).map(|(model, _)| model)
    }

    /// A model, with the least memory that a node reports for it, or else its profile's or its product's.
    pub fn hardware(&self, model: &GpuModel) -> Hardware {
        let pools = self.cluster.nodes().flat_map(|node| &node.pools);
        let reported = pools.filter(|pool| pool.models.contains(model)).filter_map(|pool| pool.memory).min();
        let profiled = self.world.rules.catalog().gpu(&model.time_sliced()).and_then(|gpu| gpu.memory());
        Hardware {
            setup: model.time_sliced(),
            memory: reported.or(profiled).or(tailgate_cluster::products::memory_of(model)),
        }
    }

    pub fn idle_budgets(&self) -> impl Iterator<Item = IdleBudget<'_>> {
        self.cluster.idle_budgets().filter(|idle| self.shows_namespace(&idle.budget.namespace))
    }

    fn judge(&self) -> Judge<'_> {
        Judge::thorough(&self.world.rules, &self.predictor)
    }

    /// The pods of the namespace that was asked about, or all of them.
    fn shown_pods(&self) -> impl Iterator<Item = &Pod> {
        self.cluster.pods().filter(|pod| self.shows(pod))
    }

    fn site_of(&self, pod: &Pod) -> Option<&Site> {
        self.world.site(pod.node.as_ref()?).map(|site| &**site)
    }

    fn shows(&self, pod: &Pod) -> bool {
        self.shows_namespace(pod.namespace())
    }

    fn shows_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|wanted| wanted == namespace)
    }
}

/// Maps on every core, and keeps the order.
fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    // The items differ in cost by far, so each is a job of its own.
    Vec::from_iter(items).into_par_iter().with_max_len(1).map(&work).collect()
}

/// The node is open, and has no breach: not even one that is only recorded.
fn is_clear(verdict: &Verdict) -> bool {
    verdict.is_open() && verdict.breaches.is_empty()
}

/// `DF 3 and 10 ms`.
pub fn allowance(limit: Limit) -> String {
    let df = limit.df.map(|df| format!("DF {df}"));
    df.into_iter().chain(limit.latency.map(|most| Millis(most).to_string())).join(" and ")
}

/// `1 GPU`, `2 GPUs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
