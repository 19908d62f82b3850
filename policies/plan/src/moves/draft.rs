//! The nodes on paper, on which moves are tried and taken back.

use std::{cmp::Reverse, collections::HashSet, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    Name,
    pod::{Gpus, Pod},
};
use tailgate_verdict::{
    judge::Judge,
    site::Site,
    world::{NodeState, WaitingPod, World},
};

use super::{goal::Goal, pins::Pins, step::Move};
use crate::{
    allowance::Allowance,
    nodes::{ByNode, NodeIndex, NodeView, OwnerId},
    pack::{FirstFit, Layout, NodeOrder, Payer, Penalties, Place, Replicas, Verdicts},
    pods::PodView,
};

/// The verdicts that may be simulated for the nodes in use: once to end breaches, and once to free GPUs.
const SIMULATIONS: usize = 600;

pub(crate) struct Draft<'a> {
    pub judge: &'a Judge<'a>,
    pub goal: &'a Goal,
    pub pins: Pins<'a>,
    pub views: ByNode<NodeView>,
    pub moves: Vec<Move>,
    pub allowance: Allowance<'a>,
    replicas: Replicas,
    /// Each node that was changed, as it was before.
    undo: Vec<(NodeIndex, NodeView)>,
}

/// Which places a pod may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Any place that keeps every limit.
    Anywhere,
    /// A place on a node that is in use, and no worse for the pod than where it is.
    UsedNodes,
    /// Such a place whose GPU is in use too.
    UsedGpus,
}

impl<'a> Draft<'a> {
    pub fn new(judge: &'a Judge<'a>, world: &World, goal: &'a Goal) -> Self {
        let rules = judge.rules();
        let claims = world.nodes.iter().flat_map(|node| &node.site.claims);
        let replaced: HashSet<&str> = claims.filter_map(|claim| claim.replaced()).collect();
        // What is under way counts as done.
        let settled = |node: &Arc<NodeState>| {
            let is_leaving = |pod: &Pod| pod.terminating || replaced.contains(&*pod.uid);
            let staying = Site { claims: Vec::new(), ..node.site.without(is_leaving) };
            let claimed = node
                .site
                .claims
                .iter()
                .map(|claim| Pod { template: claim.pod.template.clone(), ..claim.pod.pod().replacement() });
            let site = Arc::new(claimed.fold(staying, |site, pod| site.with(&pod)));
            NodeView::new(rules, &Arc::new(NodeState { site, ..NodeState::clone(node) }))
        };
        let views = world.nodes.iter().map(settled).collect::<ByNode<_>>();
        let residents = views.iter().flat_map(|view| &view.state.site.residents);
        let budgeted = residents.filter(|pod| !rules.policy(&pod.template).budgets.is_empty());
        let mut replicas = Replicas::new();
        budgeted
            .filter_map(|pod| OwnerId::of(pod))
            .for_each(|owner| *replicas.entry(owner.revision).or_default() += 1);
        Self {
            judge,
            goal,
            pins: Pins::new(rules, world, goal),
            views,
            moves: Vec::new(),
            allowance: Allowance::of(rules, judge.predictor(), SIMULATIONS),
            replicas,
            undo: Vec::new(),
        }
    }

    pub fn site(&self, node: NodeIndex) -> Arc<Site> {
        self.views[node].state.site.clone()
    }

    pub fn is_complete(&self) -> bool {
        !self.allowance.is_spent()
    }

    /// How many GPUs and how many nodes are in use.
    pub fn in_use(&self) -> (usize, usize) {
        let gpus = |view: &NodeView| {
            let site = &view.state.site;
            let chosen: Option<Vec<Gpus>> = site.residents.iter().map(|pod| site.gpus_of(pod)).collect();
            chosen.map_or(view.gpus as usize, |chosen| chosen.iter().flat_map(Gpus::indexes).unique().count())
        };
        let used = self.views.iter().filter(|view| !view.state.site.residents.is_empty());
        (used.clone().map(gpus).sum(), used.count())
    }

    /// Keeps what `change` does only if it returns true.
    pub fn attempt(&mut self, change: impl FnOnce(&mut Self) -> bool) -> bool {
        let (undo, moves) = (self.undo.len(), self.moves.len());
        let is_kept = change(self);
        if !is_kept {
            self.undo.drain(undo..).rev().for_each(|(node, view)| self.views[node] = view);
            self.moves.truncate(moves);
        }
        is_kept
    }

    /// Moves the pod to the best of `nodes`, or does nothing. Returns the penalties of its new place.
    pub fn relocate(
        &mut self,
        from: NodeIndex,
        pod: &Arc<Pod>,
        reach: Reach,
        nodes: &[NodeIndex],
    ) -> Option<Penalties> {
        let (source, mut penalties) = (self.site(from), None);
        // Its replacement will take as much as it does, whatever it declares.
        let corrected = self.judge.corrected(&source, pod);
        let seen = corrected.map(|declared| Arc::new(pod.template.edited(|spec| spec.declared = declared)));
        let replacement =
            Pod { template: seen.unwrap_or(pod.template.clone()), ..Pod::clone(pod) }.replacement();
        self.attempt(|draft| {
            draft.set(from, source.without(|resident| resident.uid == pod.uid));
            let origin = draft.goal.origins.get(&pod.uid);
            let left = (from, source.gpus_of(pod).filter(|_| source.node.steers(pod)));
            let Some(place) = draft.best_place(&replacement, left, origin, reach, nodes) else {
                return false;
            };
            let (target, gpus) = (draft.site(place.node), place.choice.gpus);
            draft.set(
                place.node,
                target.with(&gpus.map_or(replacement.clone(), |gpus| {
                    draft.judge.rules().placed(&replacement, &target.node, gpus)
                })),
            );
            let (from, to) = (source.node.name.clone(), target.node.name.clone());
            draft.moves.push(Move {
                pod: pod.clone(),
                from,
                to,
                gpus,
                reason: String::new(),
                relieves: Vec::new(),
            });
            penalties = Some(place.penalties);
            true
        });
        penalties
    }

    /// The nodes that a pod may be moved to, the fullest first.
    pub fn destinations(&self) -> Vec<NodeIndex> {
        let nodes = self.views.keys().filter(|&node| !self.views[node].state.site.node.may_be_drained());
        nodes.sorted_by_key(|&node| Reverse(self.views[node].state.site.residents.len())).collect()
    }

    /// Places the replacement of a pod that has left the node `from`. Where tailgate chooses GPUs, it has left `gpus`.
    fn best_place(
        &mut self,
        pod: &Pod,
        (from, gpus): (NodeIndex, Option<Gpus>),
        origin: Option<&Name>,
        reach: Reach,
        nodes: &[NodeIndex],
    ) -> Option<Place> {
        let waiting = WaitingPod::new(Arc::new(pod.clone()));
        let pods = PodView::in_turn(self.judge.rules(), true, &[], [&waiting]);
        let (layout, pod) = (Layout::new(&self.views, &pods), pods.first_key()?);
        let as_now = Penalties { dislike: layout.dislike(from, pod), ..Penalties::default() };
        let is_no_worse = |penalties: Penalties| reach == Reach::Anywhere || penalties.is_within(as_now);
        let is_in_reach = |&node: &NodeIndex| {
            (reach == Reach::Anywhere || layout.pod_count(node) > 0)
                && (node != from || (gpus.is_some() && reach != Reach::UsedNodes))
                && origin != Some(self.views[node].name())
                && layout.penalties(node, pod, &self.replicas).is_some_and(is_no_worse)
        };
        let nodes = nodes.iter().copied().filter(is_in_reach).collect_vec();
        let is_useless = |place: &Place| {
            place.penalties.breaks
                || !is_no_worse(place.penalties)
                || (place.node == from && place.choice.gpus == gpus)
                || (reach == Reach::UsedGpus && place.choice.opens > 0)
        };
        let mut first_fit = FirstFit::new(&layout, &nodes, &[pod], &self.replicas);
        (first_fit.order, first_fit.tolerated, first_fit.is_useless) =
            (NodeOrder::Fullest, as_now, &is_useless);
        let mut verdicts = Verdicts::new(&mut self.allowance);
        verdicts.payer = Payer::Moves;
        first_fit.find(&layout, &mut verdicts, pod)
    }

    fn set(&mut self, node: NodeIndex, site: Site) {
        let state = NodeState { site: Arc::new(site), ..NodeState::clone(&self.views[node].state) };
        let view = NodeView::new(self.judge.rules(), &Arc::new(state));
        self.undo.push((node, std::mem::replace(&mut self.views[node], view)));
    }
}
