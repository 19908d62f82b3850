//! Sizes a fleet: the nodes that keep every budget, beside what other ways to run the same work would take.
//!
//! The server's planner makes every layout here. This module only picks the nodes that it is offered.

mod bound;
mod compare;
mod fresh;
mod moves;
mod nodes;
mod notes;
mod price;
mod unbound;
mod view;

use std::{cmp::Ordering, sync::Arc};

pub use compare::Strategy;
pub(crate) use fresh::FreshPlanner;
use itertools::Itertools;
pub use moves::{ManualMove, Relief, Stuck};
pub use nodes::{Alike, NodeShape, Supply};
pub use price::Price;
use tailgate_api::pod::Pod;
pub use view::{Alternative, Feature, Gpu, Need, Nodes, Plan};

use self::{fresh::Fleet, notes::about};
use crate::{Advisor, counted, in_parallel, shape};

/// What to plan for.
#[derive(Clone)]
pub struct Sizing {
    pub supply: Supply,
    /// Pods can yield on every node.
    pub lends: bool,
    /// So many more nodes of each shape stay empty.
    pub spare: usize,
    /// For one GPU of a node that has no price of its own.
    pub price: Option<Price>,
}

impl Sizing {
    /// The orders of preference to try. Each shape on offer comes first in one, and the cheapest GPUs follow it.
    fn orders<'s>(&self, shapes: &'s [NodeShape]) -> Vec<Vec<&'s NodeShape>> {
        if matches!(self.supply, Supply::Alike(_)) {
            return vec![shapes.iter().collect()];
        }
        let by_price = |a: &&NodeShape, b: &&NodeShape| {
            a.price_of(1).partial_cmp(&b.price_of(1)).unwrap_or(Ordering::Equal)
        };
        let order = |first: &'s NodeShape| {
            let others = shapes.iter().filter(|shape| shape.name != first.name).sorted_by(by_price);
            [first].into_iter().chain(others).collect()
        };
        shapes.iter().map(order).collect()
    }
}

impl From<Alike> for Sizing {
    fn from(alike: Alike) -> Self {
        Self { supply: Supply::Alike(alike), lends: false, spare: 0, price: None }
    }
}

impl Advisor {
    pub fn pack(&self, sizing: &Sizing) -> Plan {
        let staying = self.shown_pods().filter(|pod| !pod.terminating);
        let (pods, on_mig): (Vec<_>, Vec<_>) = staying.partition(|pod| !shape::is_on_mig(pod));
        let (shapes, pods) = self.supply(sizing, &pods);
        let (pods, homeless): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| shapes.iter().any(|shape| shape.admits(pod)));
        let mut plan = if pods.is_empty() { Plan::default() } else { self.plan(sizing, &shapes, &pods) };
        if let Supply::Alike(alike) = &sizing.supply {
            plan.gpu.get_or_insert_with(|| alike.hardware.setup.clone());
        }
        let waiting = self.cluster.waiting().filter(|_| plan.strategy(Strategy::TODAY).is_some());
        let waiting =
            about(waiting.filter(|pod| self.shows(pod)), "Not running, so today has no GPU for them");
        plan.notes.extend(waiting);
        plan.unmet.extend(notes::homeless(&shapes, &homeless.iter().map(|pod| &**pod).collect_vec()));
        plan.notes.extend(self.idle_budgets().map(|idle| format!("The {idle}")));
        plan.notes.extend(about(on_mig, "Left out, because they ask for MIG instances"));
        plan
    }

    /// The GPUs that these pods take, with no comparison and no check of the plan.
    pub(crate) fn gpus_for(&self, alike: Alike, pods: &[&Pod]) -> usize {
        let (shapes, pods) = self.supply(&alike.into(), pods);
        FreshPlanner::new(self).fill(&shapes.iter().collect_vec(), &pods).gpus()
    }

    fn plan(&self, sizing: &Sizing, shapes: &[NodeShape], pods: &[Arc<Pod>]) -> Plan {
        let (planner, spare) = (FreshPlanner::new(self), sizing.spare);
        let mut candidates = in_parallel(sizing.orders(shapes), |shapes| {
            let fleet = planner.fill(&shapes, pods);
            Candidate { batch_work: fleet.batch_work(&planner.judge()), shapes, fleet }
        });
        let most_work = candidates.iter().map(|candidate| candidate.batch_work).fold(0.0, f64::max);
        candidates.sort_by(|a, b| a.cost(spare, most_work).total_cmp(&b.cost(spare, most_work)));
        let mut notes = Vec::from_iter(candidates[0].settle(&planner, pods).filter(|_| spare == 0));
        let Candidate { shapes, fleet, .. } = &candidates[0];

        let (judge, whole) = (planner.judge(), fleet.with_spare(spare));
        notes.extend(notes::assumptions(&judge, fleet));
        let lower_bound = bound::lower_bound(self, fleet);
        // Otherwise the bound would seem wrong to one who counts only slots, memory and latency.
        let kinds = shape::group(judge.rules(), pods.iter().map(|pod| &**pod));
        let spread =
            kinds.iter().filter(|pods| lower_bound == whole.gpus() && bound::is_spread(judge.rules(), pods));
        notes.extend(about(spread.flatten().copied(), "Kept on two nodes, as replicas under a budget"));
        let mut plan = Plan {
            gpu: fleet.shapes()[0].0.setup(),
            pods: pods.len(),
            nodes: whole.listed_nodes(),
            gpus: whole.listed_gpus(),
            lower_bound,
            comparison: self.comparison(&planner, (fleet, spare), shapes, pods),
            alternatives: candidates
                .iter()
                .filter(|_| candidates.len() > 1)
                .map(|one| one.listed(spare))
                .collect(),
            needs: Vec::new(),
            unmet: notes::over_alone(&judge, fleet),
            notes,
        };
        candidates[0].add_needs(&mut plan, &planner, spare, pods);
        plan
    }
}

/// A plan with one order of the shapes.
struct Candidate<'s> {
    /// The first choice comes first.
    shapes: Vec<&'s NodeShape>,
    fleet: Fleet<'s>,
    batch_work: f64,
}

impl Candidate<'_> {
    /// In money, or else in GPUs. The batch work that it leaves undone counts as the GPUs which that would take.
    fn cost(&self, spare: usize, most_work: f64) -> f64 {
        let (fleet, undone) = (self.fleet.with_spare(spare), most_work - self.batch_work);
        let (all, one) = (fleet.cost_per_month(), self.shapes[0].price_of(1).map(|price| price.per_month(1)));
        all.zip(one).map_or(fleet.gpus() as f64 + undone, |(all, one)| all + one * undone)
    }

    /// Takes more nodes if the server would hold a pod on these. Returns a note if it would get less work done on them.
    fn settle(&mut self, planner: &FreshPlanner, pods: &[Arc<Pod>]) -> Option<String> {
        let served = planner.as_served(&self.fleet, &self.shapes, pods);
        let work = served.batch_work(&planner.judge());
        if served.gpus() > self.fleet.gpus() {
            (self.fleet, self.batch_work) = (served, work);
        }
        (work < 0.98 * self.batch_work).then(|| {
            format!(
                "With no node to spare, tailgate would place the jobs otherwise, for a batch work of {work:.1}. \
                 Unless maxBusyPerGpu is set, it keeps a tenth of the GPUs empty for servers."
            )
        })
    }

    /// Says what the plan needs, and whether choosing the GPU would make it smaller.
    fn add_needs(&self, plan: &mut Plan, planner: &FreshPlanner, spare: usize, pods: &[Arc<Pod>]) {
        let without = |what, name| {
            let Strategy { gpus, cost_per_month, .. } = *plan.strategy(name)?;
            Some(Need { what, gpus_without: gpus, cost_per_month_without: cost_per_month })
        };
        let with_picker = |what, chooses| {
            let shapes = self.shapes.iter().map(|shape| shape.with_picker(chooses, false)).collect_vec();
            let other = planner.fill(&shapes.iter().collect_vec(), pods).with_spare(spare);
            Need { what, gpus_without: other.gpus(), cost_per_month_without: other.cost_per_month() }
        };
        let mut needs = Vec::from_iter(without(Feature::Sharing, Strategy::UNSHARED));
        let main = self.fleet.shapes()[0].0;
        if self.fleet.sites().any(|site| site.residents.iter().any(|pod| site.yields(pod))) {
            // Two pools fill their last nodes apart, so on big nodes one pool without lending may be smaller.
            let one_pool = with_picker(Feature::Yielding, main.node().gpus().is_some());
            let ways = without(Feature::Yielding, Strategy::TWO_POOLS).into_iter().chain([one_pool]);
            needs.extend(ways.min_by_key(|need| need.gpus_without));
        } else if main.gpus() > 1 && main.node().stack().is_none() {
            let chooses = main.node().gpus().is_some();
            let other = with_picker(Feature::Choosing, !chooses);
            if chooses {
                needs.push(other);
            } else if other.gpus_without < plan.gpus.len() {
                let gpus = counted(other.gpus_without, "GPU");
                plan.notes
                    .push(format!("If tailgate chose each pod's GPU (agent.chooseGpu), {gpus} would do."));
            }
        }
        needs.retain(|need| need.gpus_without > plan.gpus.len());
        plan.needs = needs;
    }

    fn listed(&self, spare: usize) -> Alternative {
        let fleet = self.fleet.with_spare(spare);
        Alternative {
            first_choice: self.shapes[0].name.clone(),
            nodes: fleet.listed_nodes(),
            gpus: fleet.gpus(),
            batch_work: self.batch_work,
            cost_per_month: fleet.cost_per_month(),
        }
    }
}
