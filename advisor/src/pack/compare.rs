//! The plan beside other ways to run the same pods. Each row has its batch work, since stacked jobs do less of it.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::pod::Pod;
use tailgate_model::Limit;
use tailgate_verdict::{
    judge::{Breach, Signature},
    site::Site,
};

use super::{
    NodeShape, Price,
    fresh::{Fleet, FreshPlanner},
    unbound::plain,
    view::cost,
};
use crate::{Advisor, in_parallel, shape, single_gpu::SingleGpu};

/// Less batch work than this does not call for one more GPU.
const NEGLIGIBLE: f64 = 0.05;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    pub name: &'static str,
    pub gpus: usize,
    /// The sum of the batch pods' speeds. A pod with a GPU to itself counts as 1.
    pub batch_work: f64,
    pub pods_over_budget: usize,
    pub pods_out_of_memory: usize,
    pub budgets_broken: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_month: Option<f64>,
}

impl Strategy {
    pub const UNSHARED: &str = "one GPU per pod";
    pub const PLAN: &str = "tailgate";
    pub const TWO_POOLS: &str = "two pools";
    pub const TODAY: &str = "today";
    pub const HEADER: [&str; 7] =
        ["STRATEGY", "GPUS", "BATCH WORK", "COST/MONTH", "OVER BUDGET", "OUT OF MEMORY", "BUDGETS BROKEN"];

    pub fn cells(&self) -> Vec<String> {
        let broken = tailgate_api::list(&self.budgets_broken.iter().collect_vec());
        vec![
            self.name.into(),
            self.gpus.to_string(),
            format!("{:.1}", self.batch_work),
            cost(self.cost_per_month),
            self.pods_over_budget.to_string(),
            self.pods_out_of_memory.to_string(),
            if broken.is_empty() { "-".into() } else { broken },
        ]
    }
}

impl Advisor {
    /// `plan` has no spare nodes yet. The two pools get as many as it does.
    pub(super) fn comparison<'s>(
        &self,
        planner: &FreshPlanner,
        (plan, spare): (&Fleet<'s>, usize),
        shapes: &[&'s NodeShape],
        pods: &[Arc<Pod>],
    ) -> Vec<Strategy> {
        let main = plan.shapes()[0].0;
        let (gpu, plain) = (SingleGpu::like(main.pool()), pods.iter().map(|pod| plain(pod)).collect_vec());
        let by_the_gpu = |gpus: usize| (gpus, main.price_of(gpus));
        let alone = plain.iter().map(|pod| gpu.with([pod])).collect_vec();
        let unshared = by_the_gpu(plain.iter().map(|pod| shape::width(pod).max(1) as usize).sum());
        let counted = by_slots(&gpu, main.pool().replicas, &shape::group(&self.world.rules, &plain));
        let of_fleet = |name, fleet: Fleet| self.strategy(name, fleet.sites(), (fleet.gpus(), fleet.price()));
        let planned = of_fleet(Strategy::PLAN, plan.with_spare(spare));
        let pools = of_fleet(Strategy::TWO_POOLS, two_pools(planner, plan, shapes, pods).with_spare(spare));
        let pools = Strategy { batch_work: planned.batch_work, ..pools };
        let rows = [
            self.strategy(Strategy::UNSHARED, &alone, unshared),
            self.strategy("slot counting", &counted, by_the_gpu(counted.len())),
            planned,
            pools,
        ];
        rows.into_iter().chain(self.today(main)).collect()
    }

    /// How the pods fare on these nodes, which have so many GPUs and cost so much.
    fn strategy<'s>(
        &self,
        name: &'static str,
        sites: impl IntoIterator<Item = &'s Site>,
        (gpus, price): (usize, Option<Price>),
    ) -> Strategy {
        let rules = &self.world.rules;
        // Nodes that have the same pods in the same order are judged once.
        let likeness = |site: &&Site| {
            let pods = site.residents.iter().map(|pod| (rules.shape(pod), pod.template.gpus()));
            (Signature::of(rules, site), pods.collect_vec())
        };
        let alike = sites.into_iter().into_group_map_by(likeness).into_values();
        let judged = in_parallel(alike, |sites| {
            let (judge, site) = (self.judge(), sites[0]);
            let mut breaches =
                judge.broken(site).into_iter().into_group_map_by(|breach| breach.victim.uid.clone());
            let fate =
                |pod: &Arc<Pod>| (breaches.remove(&pod.uid).unwrap_or_default(), judge.speed(site, pod));
            (site.residents.iter().map(fate).collect_vec(), sites)
        });
        let (batch_work, pods_over_budget, pods_out_of_memory, budgets_broken) = Default::default();
        let cost_per_month = price.map(|price| price.per_month(1));
        let mut strategy = Strategy {
            name,
            gpus,
            batch_work,
            pods_over_budget,
            pods_out_of_memory,
            budgets_broken,
            cost_per_month,
        };
        let pods = judged
            .iter()
            .flat_map(|(fates, sites)| sites.iter().flat_map(move |site| site.residents.iter().zip(fates)));
        for (pod, (breaches, speed)) in pods.filter(|(pod, _)| self.shows(pod)) {
            // The breaches name the budgets of a like pod.
            let broken =
                breaches.iter().filter_map(Breach::budget).map(|b| (b.measure(), Limit::of(b))).collect_vec();
            let policy = rules.policy(&pod.template);
            let own = policy.budgets.iter().filter(|b| broken.contains(&(b.measure(), Limit::of(b))));
            strategy.budgets_broken.extend(own.map(ToString::to_string));
            strategy.pods_over_budget += usize::from(!broken.is_empty());
            strategy.pods_out_of_memory += usize::from(breaches.iter().any(Breach::is_memory));
            strategy.batch_work += speed.unwrap_or(0.0);
        }
        Strategy { batch_work: (strategy.batch_work * 1e3).round() / 1e3, ..strategy }
    }

    /// The nodes that have a pod now. A node without a price of its own has that of the plan's `main` shape, by the GPU.
    fn today(&self, main: &NodeShape) -> Option<Strategy> {
        let sites = self.world.sites().filter(|site| site.residents.iter().any(|pod| self.shows(pod)));
        let sites = sites.map(|site| &**site).collect_vec();
        let gpus = |site: &&Site| site.node.pools.iter().map(|pool| pool.gpus as usize).sum::<usize>();
        let price = sites.iter().map(|site| Price::of_node(&site.node).or(main.price_of(gpus(site)))).sum();
        (!sites.is_empty()).then(|| {
            self.strategy(Strategy::TODAY, sites.iter().copied(), (sites.iter().map(gpus).sum(), price))
        })
    }
}

impl NodeShape {
    pub(super) fn price_of(&self, gpus: usize) -> Option<Price> {
        Some(self.price?.times(gpus as f64 / self.gpus() as f64))
    }
}

/// A pool for the servers, packed by the planner, and one that does as much batch work as the plan. The nodes of the
/// second are left empty, since its jobs wait their turn in a queue.
///
/// A GPU that has only batch work in the plan has the same in the pool, so stacking saves nothing. The work that is
/// done beside servers takes one GPU for each job's worth.
fn two_pools<'s>(
    planner: &FreshPlanner,
    plan: &Fleet<'s>,
    shapes: &[&'s NodeShape],
    pods: &[Arc<Pod>],
) -> Fleet<'s> {
    let judge = planner.judge();
    let is_batch = |pod: &Arc<Pod>| judge.rules().policy(&pod.template).is_batch;
    let (apart, mixed): (Vec<_>, Vec<_>) =
        plan.nodes.iter().partition(|(_, node)| node.site.residents.iter().map(is_batch).all_equal());
    if mixed.is_empty() {
        return plan.clone();
    }
    let mut pools = planner.fill(shapes, &pods.iter().filter(|pod| !is_batch(pod)).cloned().collect_vec());
    let mut needed = HashMap::<_, f64>::new();
    for (shape, node) in &plan.nodes {
        for pods in node.site.node.pools.iter().flat_map(|pool| node.site.occupancy(pool)) {
            let work = pods.iter().filter_map(|pod| judge.speed(&node.site, pod)).sum::<f64>().min(1.0);
            let is_all_batch = !pods.is_empty() && pods.into_iter().all(is_batch);
            *needed.entry(&shape.name).or_default() += if is_all_batch { 1.0 } else { work };
        }
    }
    for (shape, _) in plan.shapes() {
        let own = apart
            .iter()
            .filter(|(other, node)| other.name == shape.name && node.site.residents.iter().any(is_batch));
        let gpus = (needed[&shape.name] - NEGLIGIBLE).ceil() as usize;
        pools.add_empty(shape, gpus.div_ceil(shape.gpus()).max(own.count()));
    }
    pools
}

/// What a scheduler that counts only slots does: it spreads each workload over as few GPUs as have the slots.
fn by_slots(gpu: &SingleGpu, replicas: u32, shapes: &[Vec<&Pod>]) -> Vec<Site> {
    let slots = |pod: &&Pod| shape::width(pod).clamp(1, replicas);
    let mut gpus =
        vec![Vec::new(); shapes.iter().flatten().map(slots).sum::<u32>().div_ceil(replicas) as usize];
    let mut turn = 0;
    for pod in shapes.iter().flatten().sorted_by_key(|pod| Reverse(slots(pod))) {
        let has_slots = |gpu: &usize| gpus[*gpu].iter().chain([pod]).map(slots).sum::<u32>() <= replicas;
        let gpu = (turn..gpus.len()).chain(0..turn).find(has_slots).unwrap_or(gpus.len());
        gpus.resize(gpus.len().max(gpu + 1), Vec::new());
        gpus[gpu].push(*pod);
        turn = gpu + 1;
    }
    gpus.into_iter().map(|pods| gpu.with(pods)).collect()
}
