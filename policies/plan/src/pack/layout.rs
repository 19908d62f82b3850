//! The nodes with some of the waiting pods put on them. A pod can be taken off again, and a copy is cheap.

use std::{collections::HashMap, sync::Arc};

use tailgate_api::{
    pod::{Dislike, Gpus, Pod, Strength},
    resources::Resources,
};
use tailgate_verdict::{
    judge::{Choice, Fit, Signature},
    site::Site,
    world::NodeState,
};

use super::penalties::Penalties;
use crate::{
    nodes::{ByNode, NodeIndex, NodeView},
    pods::{ByPod, PodIndex, PodView},
};

#[derive(Clone)]
pub struct Layout<'a> {
    pub nodes: &'a ByNode<NodeView>,
    pub pods: &'a ByPod<PodView<'a>>,
    added: ByNode<Option<Arc<Added>>>,
    places: ByPod<Option<Place>>,
    cost: Cost,
}

#[derive(Clone)]
struct Added {
    pods: Vec<PodIndex>,
    signature: Signature,
    free: Resources,
    free_slots: Vec<u32>,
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

    /// The place that a verdict gives, with its GPUs and its further penalties. `None` if the verdict refuses the pod.
    pub fn judged(node: NodeIndex, penalties: Penalties, fit: Fit) -> Option<Self> {
        let Fit::Yes { breaks, crowds, choice } = fit else { return None };
        Some(Self { node, choice, penalties: Penalties { breaks, crowds, ..penalties }, is_hopeless: false })
    }
}

/// The lower of two costs is that of the better layout.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// The sums of the fields of [`Penalties`].
    penalties: [u64; 6],
    /// The GPUs of the nodes that were empty and are not any more.
    gpus: u64,
    /// Of the GPUs that tailgate chooses, those that were empty and are not any more.
    chosen_gpus: u64,
}

impl Cost {
    fn add(&mut self, place: &Place) {
        self.penalties
            .iter_mut()
            .zip(place.penalties.amounts())
            .for_each(|(sum, amount)| *sum += u64::from(amount));
        self.chosen_gpus += u64::from(place.choice.opens);
    }

    fn subtract(&mut self, place: &Place) {
        self.penalties
            .iter_mut()
            .zip(place.penalties.amounts())
            .for_each(|(sum, amount)| *sum -= u64::from(amount));
        self.chosen_gpus -= u64::from(place.choice.opens);
    }
}

/// By revision, how many replicas a budgeted workload has once the plan is carried out.
pub type Replicas = HashMap<u64, u32>;

impl<'a> Layout<'a> {
    pub fn new(nodes: &'a ByNode<NodeView>, pods: &'a ByPod<PodView<'a>>) -> Self {
        Self {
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
        self.cost.add(&place);
        self.cost.gpus += self.gpus_opened(place.node);
        let added = Arc::make_mut(self.added[place.node].get_or_insert_with(|| {
            let (free, free_slots) = (view.free.clone(), view.free_slots.clone());
            Arc::new(Added { pods: Vec::new(), signature: view.signature, free, free_slots })
        }));
        added.pods.push(pod);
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
        places.iter().for_each(|(_, place)| self.cost.subtract(place));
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
        self.cost
    }

    fn free(&self, node: NodeIndex) -> (&Resources, &[u32]) {
        let view = &self.nodes[node];
        self.added[node]
            .as_ref()
            .map_or((&view.free, &view.free_slots), |added| (&added.free, &added.free_slots))
    }
}
