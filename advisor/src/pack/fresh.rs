//! Plans a fleet from nothing: the server's planner gets more empty nodes than it can use, and those that it uses count.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    budget::{Action, Budget},
    pod::{Pod, Role},
    settings::{Exempt, Mode, Settings},
};
use tailgate_model::Predictor;
use tailgate_plan::{Fate, Planned, plan_once};
use tailgate_verdict::{
    judge::Judge,
    rules::Rules,
    site::Site,
    world::{NodeState, WaitingPod},
};

use super::{NodeShape, Price};
use crate::{Advisor, shape::width};

/// Nodes on paper, with the pods that a plan has put on them.
#[derive(Clone, Default)]
pub struct Fleet<'s> {
    pub nodes: Vec<(&'s NodeShape, Arc<NodeState>)>,
    /// Not even an empty node takes some of its pods. Each of those has one to itself all the same.
    has_refused: bool,
    /// No layout on these shapes has fewer GPUs.
    pub is_optimal: bool,
}

impl<'s> Fleet<'s> {
    pub fn sites(&self) -> impl Iterator<Item = &Site> + Clone {
        self.nodes.iter().map(|(_, node)| &*node.site)
    }

    pub fn gpus(&self) -> usize {
        self.nodes.iter().map(|(shape, _)| shape.gpus()).sum()
    }

    /// `None` unless each of its nodes has a price.
    pub fn price(&self) -> Option<Price> {
        self.nodes.iter().map(|(shape, _)| shape.price).sum()
    }

    pub fn cost_per_month(&self) -> Option<f64> {
        self.price().map(|price| price.per_month(1))
    }

    /// The sum of the speeds of its batch pods.
    pub fn batch_work(&self, judge: &Judge) -> f64 {
        let speeds =
            self.sites().flat_map(|site| site.residents.iter().filter_map(|pod| judge.speed(site, pod)));
        speeds.fold(0.0, |sum, speed| sum + speed)
    }

    /// Its shapes, each with its number of nodes. That with the most GPUs comes first.
    pub fn shapes(&self) -> Vec<(&'s NodeShape, usize)> {
        let counts = self.nodes.iter().counts_by(|(shape, _)| &shape.name);
        let shapes = self.nodes.iter().map(|(shape, _)| *shape).unique_by(|shape| &shape.name);
        let shapes = shapes.map(|shape| (shape, counts[&shape.name]));
        shapes.sorted_by_key(|(shape, count)| std::cmp::Reverse(shape.gpus() * count)).collect()
    }

    pub fn add_empty(&mut self, shape: &'s NodeShape, count: usize) {
        let first = self.nodes.iter().filter(|(other, _)| other.name == shape.name).count();
        let node = |number| (shape, shape.node_named(format!("{} #{number:06}", shape.name)));
        self.nodes.extend((first..first + count).map(node));
    }

    /// Adds so many empty nodes of each shape that it has.
    pub fn with_spare(&self, count: usize) -> Self {
        let mut fleet = self.clone();
        self.shapes().into_iter().for_each(|(shape, _)| fleet.add_empty(shape, count));
        fleet
    }

    /// Plans the pods onto its nodes. Returns those that got no place.
    fn plan(&mut self, judge: &Judge, pods: &[Arc<Pod>], packs: bool) -> Vec<Arc<Pod>> {
        let nodes = self.nodes.iter().map(|(_, node)| node.clone()).collect_vec();
        let waiting = pods.iter().cloned().map(WaitingPod::new).collect_vec();
        let Planned { pods, nodes, is_optimal } = plan_once(judge, &nodes, &waiting, packs);
        self.nodes.iter_mut().zip(nodes).for_each(|((_, node), planned)| *node = planned);
        self.is_optimal = is_optimal;
        pods.into_iter()
            .filter(|(_, fate)| !matches!(fate, Fate::Placed { .. }))
            .map(|(pod, _)| pod)
            .collect()
    }

    /// Drops the empty nodes, and numbers the others anew.
    fn trim(&mut self) {
        let mut numbers = HashMap::new();
        self.nodes.retain(|(_, node)| !node.site.residents.is_empty());
        for (shape, node) in &mut self.nodes {
            let number = numbers.entry(&shape.name).and_modify(|number| *number += 1).or_insert(0);
            let renamed = shape.node_named(format!("{} #{number:06}", shape.name));
            if renamed.name() != node.name() {
                let moved =
                    |pod: &Arc<Pod>| Arc::new(Pod { node: Some(renamed.name().clone()), ..Pod::clone(pod) });
                let site = Site {
                    residents: node.site.residents.iter().map(moved).collect(),
                    ..renamed.site.vacated()
                };
                *node = Arc::new(NodeState { site: Arc::new(site), ..NodeState::clone(&renamed) });
            }
        }
    }
}

/// The rules under which fleets are planned. They keep every budget, also those that the cluster only records.
pub struct FreshPlanner<'a> {
    rules: Rules,
    /// Under these, a job that yields joins servers before it takes an empty GPU, and shares with no other job.
    lending: Rules,
    predictor: &'a Predictor,
}

impl<'a> FreshPlanner<'a> {
    pub fn new(advisor: &'a Advisor) -> Self {
        let rules = &advisor.world.rules;
        let mut budgets = rules.budgets().map(|budget| Budget::clone(budget)).collect_vec();
        for budget in &mut budgets {
            budget.spec.action = Action::Hold;
            budget.observed_over.clear();
        }
        let settings =
            Settings { mode: Mode::Enforce, exempt: Exempt::default(), ..rules.settings().clone() };
        let one_job =
            Settings { max_busy_per_gpu: settings.max_busy_per_gpu.or(Some(1)), ..settings.clone() };
        let under = |settings| rules.revised(budgets.clone(), settings);
        Self { rules: under(settings), lending: under(one_job), predictor: &advisor.predictor }
    }

    pub fn judge(&self) -> Judge<'_> {
        Judge::thorough(&self.rules, self.predictor)
    }

    /// Whether the pod is within its limits on such a node, and has a GPU for each of its slots.
    pub fn suits(&self, shape: &NodeShape, pod: &Pod) -> bool {
        shape.admits(pod)
            && shape.gpus() >= width(pod) as usize
            && self.judge().alone(&shape.state.site, pod).open
    }

    /// Gives each pod the first of the shapes that suits it, or else the first that admits it. The pods of the last
    /// shape are planned first, so that those with more choice fill the room that they leave.
    pub fn fill<'s>(&self, shapes: &[&'s NodeShape], pods: &[Arc<Pod>]) -> Fleet<'s> {
        let mut homes = HashMap::new();
        let mut by_home = pods.iter().cloned().into_group_map_by(|pod| {
            *homes.entry((Arc::as_ptr(&pod.template), Arc::as_ptr(&pod.constraints))).or_insert_with(|| {
                let suited = shapes.iter().position(|shape| self.suits(shape, pod));
                suited.or_else(|| shapes.iter().position(|shape| shape.admits(pod)))
            })
        });
        let (mut fleet, mut rounds) = (Fleet::default(), 0);
        for (home, &shape) in shapes.iter().enumerate().rev() {
            let pods = by_home.remove(&Some(home)).unwrap_or_default();
            let is_job = |pod: &Arc<Pod>| matches!(self.rules.role(shape.node(), pod), Ok(Role::Job { .. }));
            // Jobs that yield come last, as they do in the server.
            let (jobs, others): (Vec<_>, Vec<_>) = pods.into_iter().partition(is_job);
            for (rules, pods) in [(&self.rules, others), (&self.lending, jobs)] {
                if !pods.is_empty() {
                    self.add(&mut fleet, rules, shape, &pods);
                    rounds += 1;
                }
            }
        }
        Fleet { is_optimal: fleet.is_optimal && rounds == 1, ..fleet }
    }

    fn add<'s>(&self, fleet: &mut Fleet<'s>, rules: &Rules, shape: &'s NodeShape, pods: &[Arc<Pod>]) {
        // The planner keeps a tenth of all GPUs empty before it gives batch work another.
        fleet.add_empty(shape, pods.len() + (pods.len() + fleet.gpus()) / 8 + 2);
        let refused = fleet.plan(&Judge::thorough(rules, self.predictor), pods, true);
        let empty = fleet.nodes.iter_mut().rev().filter(|(_, node)| node.site.residents.is_empty());
        for ((_, node), pod) in empty.zip(&refused) {
            Arc::make_mut(node).site = Arc::new(node.site.with(pod));
        }
        fleet.has_refused |= !refused.is_empty();
        fleet.trim();
    }

    /// Where the server would put the pods if it had only the fleet's nodes, as `check` says. With nothing to spare it
    /// may not find the plan's layout, so nodes are added until it holds no pod.
    pub fn as_served<'s>(&self, plan: &Fleet<'s>, shapes: &[&'s NodeShape], pods: &[Arc<Pod>]) -> Fleet<'s> {
        if plan.has_refused {
            return plan.clone();
        }
        let mut counts = plan.shapes();
        loop {
            let mut fleet = Fleet::default();
            counts.iter().for_each(|&(shape, count)| fleet.add_empty(shape, count));
            fleet.nodes.sort_by(|(_, a), (_, b)| a.name().cmp(b.name()));
            let held = fleet.plan(&self.judge(), pods, self.rules.packs());
            let more = self.fill(shapes, &held).shapes();
            if more.is_empty() || fleet.nodes.len() > 2 * pods.len() {
                return Fleet { is_optimal: false, ..fleet };
            }
            counts.extend(more);
        }
    }
}
