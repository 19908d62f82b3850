//! The nodes with some of the waiting pods put on them. A pod can be taken off again, and a copy is cheap.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    pod::{Dislike, Gpus, Pod, Strength},
    resources::Resources,
};
use tailgate_verdict::{
    judge::{Choice, Fit, Signature},
    site::Site,
    world::NodeState,
};

use super::penalties::{Cost, Penalties};
use crate::{
    nodes::{ByNode, NodeIndex, NodeView, Occupancy},
    pods::{ByPod, PodIndex, PodView},
};

#[derive(Clone)]
pub struct Layout<'a> {
    pub nodes: &'a ByNode<NodeView>,
    pub pods: &'a ByPod<PodView<'a>>,
    added: ByNode<Option<Arc<Added>>>,
    places: ByPod<Option<Place>>,
    cost: Cost,
    /// The GPUs that a server would find empty, and how many of those should stay so.
    empty_gpus: u64,
    spare_gpus: u64,
}

#[derive(Clone)]
struct Added {
    pods: Vec<PodIndex>,
    signature: Signature,
    free: Resources,
    free_slots: Vec<u32>,
    occupancy: Occupancy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub node: NodeIndex,
    pub choice: Choice,
    pub penalties: Penalties,
    /// No GPU meets its budget even alone, and this node is the least bad.
    pub is_hopeless: bool,
}

impl Place {
    pub fn on(node: NodeIndex, gpus: Option<Gpus>) -> Self {
        Self { node, choice: Choice { gpus, opens: 0 }, penalties: Penalties::default(), is_hopeless: false }
    }
}

/// By revision, how many replicas a budgeted workload has once the plan is carried out.
pub type Replicas = HashMap<u64, u32>;

impl<'a> Layout<'a> {
    pub fn new(nodes: &'a ByNode<NodeView>, pods: &'a ByPod<PodView<'a>>) -> Self {
        let gpus = nodes.iter().map(|node| u64::from(node.occupancy.gpus)).sum();
        Self {
            empty_gpus: nodes.iter().map(|node| u64::from(node.occupancy.empty())).sum(),
            spare_gpus: pods.first().map_or(0, |pod| pod.rules.spare_gpus(gpus)),
            nodes,
            pods,
            added: vec![None; nodes.len()].into(),
            places: vec![None; pods.len()].into(),
            cost: Cost::default(),
        }
    }

    pub fn place(&self, pod: PodIndex) -> Option<Place> {
        self.places[pod]
    }

    /// The place that a verdict gives, with its GPUs and its further penalties. `None` if the verdict refuses the pod.
    pub fn judged(&self, node: NodeIndex, pod: PodIndex, penalties: Penalties, fit: Fit) -> Option<Place> {
        let Fit::Yes { breaks, crowds, choice, stacked } = fit else { return None };
        let place = |breaks, crowds, choice: Choice| {
            let before = self.occupancy(node);
            let taken = u64::from(before.empty() - self.occupancy_with(node, pod, choice.gpus).empty());
            let takes_spare =
                self.pods[pod].leaves_spare_gpus && taken > 0 && self.empty_gpus - taken < self.spare_gpus;
            let missing_gpus = self.missing_gpus(node, pod, choice.gpus);
            let penalties = Penalties { missing_gpus, breaks, takes_spare, crowds, ..penalties };
            Place { node, choice, penalties, is_hopeless: false }
        };
        let stacked =
            stacked.map(|(crowds, gpus)| place(false, crowds, Choice { gpus: Some(gpus), opens: 0 }));
        [place(breaks, crowds, choice)].into_iter().chain(stacked).min_by_key(|place| place.penalties)
    }

    /// How many fewer GPUs than slots the pod's widest container may get.
    pub fn missing_gpus(&self, node: NodeIndex, pod: PodIndex, chosen: Option<Gpus>) -> u32 {
        let containers =
            self.pods[pod].pod.template.containers.iter().filter(|container| container.replicas > 1);
        let Some(widest) = containers.max_by_key(|container| container.replicas) else { return 0 };
        let pools = self.nodes[node].state.site.node.pools.iter().zip(self.free(node).1);
        let of_pool = pools.filter(|(pool, _)| pool.replicas > 1 && pool.serves(&widest.resource)).map(
            |(pool, free)| {
                // The plugin takes the least-loaded GPUs first. Once they are used up, it may take any GPU a second time.
                let by_plugin = || pool.gpus - (pool.slots - free) % pool.gpus.max(1);
                widest.replicas.saturating_sub(
                    chosen.map_or_else(by_plugin, |gpus| gpus.indexes().iter().unique().count() as u32),
                )
            },
        );
        of_pool.max().unwrap_or(0)
    }

    fn occupancy(&self, node: NodeIndex) -> Occupancy {
        self.added[node].as_ref().map_or(self.nodes[node].occupancy, |added| added.occupancy)
    }

    fn occupancy_with(&self, node: NodeIndex, pod: PodIndex, gpus: Option<Gpus>) -> Occupancy {
        let (view, occupancy) = (&self.pods[pod], self.occupancy(node));
        let is_job = view.yields && view.rules.role(&self.nodes[node].state.site.node, view.pod).is_ok();
        if is_job { occupancy } else { occupancy.with(view.pod, gpus) }
    }

    /// The pods that have been put on the node, in that order.
    pub fn added(&self, node: NodeIndex) -> &[PodIndex] {
        self.added[node].as_ref().map_or(&[], |added| &added.pods)
    }

    pub fn pod_count(&self, node: NodeIndex) -> usize {
        self.nodes[node].occupied.residents.len() + self.added(node).len()
    }

    pub fn signature(&self, node: NodeIndex) -> Signature {
        self.added[node].as_ref().map_or(self.nodes[node].signature, |added| added.signature)
    }

    /// The node once its added pods are bound. Each claimed place has its pod then, so no claim is left.
    pub fn site(&self, node: NodeIndex) -> Site {
        let mut site = Site { claims: Vec::new(), ..Site::clone(&self.nodes[node].occupied) };
        let bound = |&pod: &PodIndex| match self.places[pod].and_then(|place| place.choice.gpus) {
            Some(gpus) => self.pods[pod].rules.placed(self.pods[pod].pod, &site.node, gpus),
            None => Pod { node: Some(site.node.name.clone()), ..Pod::clone(self.pods[pod].pod) },
        };
        let added: Vec<_> = self.added(node).iter().map(bound).map(Arc::new).collect();
        site.residents.extend(added);
        site
    }

    pub fn put(&mut self, pod: PodIndex, place: Place) {
        let (view, waiting) = (&self.nodes[place.node], &self.pods[pod]);
        let occupancy = self.occupancy_with(place.node, pod, place.choice.gpus);
        self.empty_gpus -= u64::from(self.occupancy(place.node).empty() - occupancy.empty());
        self.cost.count(place.penalties, place.choice.opens, 1);
        self.cost.gpus += self.gpus_opened(place.node);
        let added = Arc::make_mut(self.added[place.node].get_or_insert_with(|| {
            let (free, free_slots) = (view.free.clone(), view.free_slots.clone());
            Arc::new(Added { pods: Vec::new(), signature: view.signature, free, free_slots, occupancy })
        }));
        added.pods.push(pod);
        added.occupancy = occupancy;
        added.signature = added.signature.with(waiting.shape, place.choice.gpus);
        added.free = std::mem::take(&mut added.free).less(&waiting.scheduling.requests);
        for (free, pool) in added.free_slots.iter_mut().zip(&view.state.site.node.pools) {
            *free = free.saturating_sub(waiting.pod.template.slots(&pool.resource));
        }
        self.places[pod] = Some(place);
    }

    /// Takes the pod off its node. The other pods there keep their places.
    pub fn remove(&mut self, pod: PodIndex) {
        let Some(Place { node, .. }) = self.places[pod] else { return };
        self.clear(node)
            .into_iter()
            .filter(|(other, _)| *other != pod)
            .for_each(|(other, place)| self.put(other, place));
    }

    /// Takes every added pod off the node, and returns them with the places that they had.
    pub fn clear(&mut self, node: NodeIndex) -> Vec<(PodIndex, Place)> {
        let Some(added) = self.added[node].take() else { return Vec::new() };
        let places: Vec<_> =
            added.pods.iter().filter_map(|&pod| Some((pod, self.places[pod].take()?))).collect();
        places.iter().for_each(|(_, place)| self.cost.count(place.penalties, place.choice.opens, -1));
        self.empty_gpus += u64::from(self.nodes[node].occupancy.empty() - added.occupancy.empty());
        self.cost.gpus -= self.gpus_opened(node);
        places
    }

    /// The GPUs that one more pod on the node would bring into use.
    fn gpus_opened(&self, node: NodeIndex) -> u64 {
        if self.pod_count(node) == 0 { self.nodes[node].gpus.into() } else { 0 }
    }

    /// The node as the next plan finds it.
    pub fn state(&self, node: NodeIndex) -> Arc<NodeState> {
        let state = &self.nodes[node].state;
        if self.added(node).is_empty() && state.site.claims.is_empty() {
            return state.clone();
        }
        Arc::new(NodeState { site: Arc::new(self.site(node)), ..NodeState::clone(state) })
    }

    pub fn has_free_slot(&self, node: NodeIndex) -> bool {
        self.free(node).1.iter().any(|&free| free > 0)
    }

    /// Whether the scheduler would let the pod onto the node, as far as the planner can tell.
    pub fn has_space(&self, node: NodeIndex, pod: PodIndex) -> bool {
        let (waiting, site) = (&self.pods[pod], &self.nodes[node].state.site);
        let (free, free_slots) = self.free(node);
        let has_slots = |(resource, wanted): &(_, u32)| {
            site.node
                .pools
                .iter()
                .zip(free_slots)
                .any(|(pool, free)| pool.resource == *resource && wanted <= free)
        };
        waiting.pod.template.slots.iter().all(has_slots)
            && site.node.lacks(waiting.pod).is_none()
            && !site.node.refuses(waiting.pod)
            && self.node_of_resource_claim(pod).is_none_or(|tied_to| tied_to == node)
            && waiting.pod.constraints.obstacle(&site.node).is_none()
            && free.lacks(&waiting.scheduling.requests).is_none()
            && site.closure().is_none()
            && !waiting.has_declined(&site.node.name)
    }

    /// The node has space for the pod, and no replica keeps it away. Only the verdict is left to ask for.
    pub fn admits(&self, node: NodeIndex, pod: PodIndex) -> bool {
        self.has_space(node, pod) && !self.is_kept_apart(node, pod)
    }

    /// The pod may not share a node with its replicas, and one is there.
    pub fn is_kept_apart(&self, node: NodeIndex, pod: PodIndex) -> bool {
        self.penalties(node, pod, &Replicas::new()).is_none()
    }

    /// The node of another pod that has the same ResourceClaim, and so ties this one to it.
    pub fn node_of_resource_claim(&self, pod: PodIndex) -> Option<NodeIndex> {
        let claim = self.pods[pod].pod.template.gpu_request.resource_claim()?;
        let mut tied = self
            .pods
            .keys()
            .filter(|&other| self.pods[other].pod.template.gpu_request.resource_claim() == Some(claim));
        tied.find_map(|other| Some(self.places[other].filter(|_| other != pod)?.node))
    }

    /// The penalties that come from the pod's replicas. `None` if it may not be on a node with them.
    pub fn penalties(&self, node: NodeIndex, pod: PodIndex, replicas: &Replicas) -> Option<Penalties> {
        let PodView { scheduling, owner, .. } = &self.pods[pod];
        let mut penalties = Penalties { dislike: self.dislike(node, pod), ..Penalties::default() };
        let Some(owner) = owner else { return Some(penalties) };
        let added = self.added(node).iter().filter_map(|&other| self.pods[other].owner);
        let owners = self.nodes[node].owners.iter().copied().chain(added);
        if let Some(strength) = scheduling.apart {
            penalties.siblings =
                owners.clone().filter(|other| other.workload == owner.workload).count() as u32;
            if strength == Strength::Required && penalties.siblings > 0 {
                return None;
            }
        }
        if let Some(&all) = replicas.get(&owner.revision).filter(|&&all| all > 1) {
            penalties.together = owners.filter(|other| other == owner).count() as u32 + 1 >= all;
        }
        Some(penalties)
    }

    pub fn dislike(&self, node: NodeIndex, pod: PodIndex) -> Dislike {
        let (waiting, state) = (&self.pods[pod], &self.nodes[node].state);
        waiting.scheduling.dislike(waiting.pod, &state.site.node, &state.capacity.soft_taints)
    }

    /// Counts the replicas of the workloads of `coming`: those in the layout, and `coming`, which have no place yet.
    pub fn replicas(&self, coming: &[PodIndex]) -> Replicas {
        let mut replicas = Replicas::new();
        let budgeted = coming.iter().map(|&pod| &self.pods[pod]).filter(|pod| pod.has_budget);
        budgeted
            .filter_map(|pod| pod.owner)
            .for_each(|owner| *replicas.entry(owner.revision).or_default() += 1);
        if !replicas.is_empty() {
            let placed = self.pods.iter().zip(&self.places).filter_map(|(pod, place)| place.and(pod.owner));
            for owner in self.nodes.iter().flat_map(|node| &node.owners).copied().chain(placed) {
                replicas.entry(owner.revision).and_modify(|count| *count += 1);
            }
        }
        replicas
    }

    pub fn cost(&self) -> Cost {
        let mut cost = self.cost;
        cost.spares_taken = self.spare_gpus.saturating_sub(self.empty_gpus);
        cost
    }

    fn free(&self, node: NodeIndex) -> (&Resources, &[u32]) {
        let view = &self.nodes[node];
        self.added[node]
            .as_ref()
            .map_or((&view.free, &view.free_slots), |added| (&added.free, &added.free_slots))
    }
}
