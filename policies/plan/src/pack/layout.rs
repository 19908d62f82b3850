//! The nodes with some of the waiting pods put on them. It is cheap to copy, so a search can try many.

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

use super::super::{applicant::Applicant, nodes::NodeView};

/// Nodes and pods are named by their positions.
#[derive(Clone)]
pub struct Layout<'a> {
    pub nodes: &'a [NodeView],
    pub pods: &'a [Applicant<'a>],
    /// By node.
    added: Vec<Option<Arc<Added>>>,
    /// By pod.
    places: Vec<Option<Place>>,
    cost: Cost,
}

#[derive(Clone)]
struct Added {
    pods: Vec<usize>,
    signature: Signature,
    free: Resources,
    free_slots: Vec<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub node: usize,
    pub choice: Choice,
    pub flaws: Flaws,
    /// No GPU meets its budget even alone, and this node is the least bad.
    pub is_hopeless: bool,
}

impl Place {
    pub fn on(node: usize, gpus: Option<Gpus>) -> Self {
        Self { node, choice: Choice { gpus, opens: 0 }, flaws: Flaws::default(), is_hopeless: false }
    }

    /// With the GPUs and the further flaws that the verdict tells. `None` if it refuses the pod.
    pub fn judged(node: usize, flaws: Flaws, fit: Fit) -> Option<Self> {
        let Fit::Yes { breaks, crowds, choice } = fit else { return None };
        Some(Self { node, choice, flaws: Flaws { breaks, crowds, ..flaws }, is_hopeless: false })
    }
}

/// What is wrong with a place that is open to a pod. The fields are in the order of their weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flaws {
    pub dislike: Dislike,
    /// The replicas on the node, for a pod that prefers to be apart from them.
    pub siblings: u32,
    /// It breaks a limit that is not enforced.
    pub breaks: bool,
    /// It puts all the replicas of a budgeted workload on one node.
    pub together: bool,
    /// It puts more always-busy pods on a GPU than the settings ask for.
    pub crowds: bool,
}

impl Flaws {
    pub const ALL: Self = Self {
        dislike: (u32::MAX, u32::MAX),
        siblings: u32::MAX,
        breaks: true,
        together: true,
        crowds: true,
    };

    /// The worse of the two in each respect.
    pub fn or(self, other: Self) -> Self {
        Self {
            dislike: self.dislike.max(other.dislike),
            siblings: self.siblings.max(other.siblings),
            breaks: self.breaks || other.breaks,
            together: self.together || other.together,
            crowds: self.crowds || other.crowds,
        }
    }

    pub fn is_within(self, most: Self) -> bool {
        self.or(most) == most
    }
}

/// The lower of two costs is that of the better layout.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// The sums of the fields of [`Flaws`].
    flaws: [u64; 6],
    /// The GPUs of the nodes that were empty and are not any more.
    gpus: u64,
    /// Of the GPUs that tailgate chooses, those that were empty and are not any more.
    chosen_gpus: u64,
}

impl Cost {
    fn add(&mut self, Flaws { dislike, siblings, breaks, together, crowds }: Flaws, gpus: u32) {
        let each = [dislike.0, dislike.1, siblings, breaks.into(), together.into(), crowds.into()];
        self.flaws.iter_mut().zip(each).for_each(|(sum, flaw)| *sum += u64::from(flaw));
        self.gpus += u64::from(gpus);
    }
}

/// By revision, how many replicas a budgeted workload has once the plan is carried out.
pub type Replicas = HashMap<u64, u32>;

impl<'a> Layout<'a> {
    pub fn new(nodes: &'a [NodeView], pods: &'a [Applicant<'a>]) -> Self {
        Self {
            nodes,
            pods,
            added: vec![None; nodes.len()],
            places: vec![None; pods.len()],
            cost: Cost::default(),
        }
    }

    pub fn place(&self, pod: usize) -> Option<Place> {
        self.places[pod]
    }

    /// In the order in which they were put there.
    pub fn added(&self, node: usize) -> &[usize] {
        self.added[node].as_ref().map_or(&[], |added| &added.pods)
    }

    pub fn tenants(&self, node: usize) -> usize {
        self.nodes[node].occupied.residents.len() + self.added(node).len()
    }

    pub fn signature(&self, node: usize) -> Signature {
        self.added[node].as_ref().map_or(self.nodes[node].signature, |added| added.signature)
    }

    /// The node once its added pods are bound. They stand for its claims, so it has none.
    pub fn site(&self, node: usize) -> Site {
        let mut site = Site { claims: Vec::new(), ..Site::clone(&self.nodes[node].occupied) };
        let bound = |&pod: &usize| match self.places[pod].and_then(|place| place.choice.gpus) {
            Some(gpus) => self.pods[pod].pod.on(&site.node, gpus),
            None => Pod { node: Some(site.node.name.clone()), ..Pod::clone(self.pods[pod].pod) },
        };
        let added: Vec<_> = self.added(node).iter().map(bound).map(Arc::new).collect();
        site.residents.extend(added);
        site
    }

    pub fn put(&mut self, pod: usize, place: Place) {
        let (view, applicant) = (&self.nodes[place.node], &self.pods[pod]);
        self.cost.chosen_gpus += u64::from(place.choice.opens);
        self.cost.add(place.flaws, if self.tenants(place.node) == 0 { view.gpus } else { 0 });
        let added = Arc::make_mut(self.added[place.node].get_or_insert_with(|| {
            let (free, free_slots) = (view.free.clone(), view.free_slots.clone());
            Arc::new(Added { pods: Vec::new(), signature: view.signature, free, free_slots })
        }));
        added.pods.push(pod);
        added.signature = added.signature.with(applicant.shape, place.choice.gpus);
        added.free = std::mem::take(&mut added.free).less(&applicant.scheduling.requests);
        for (free, pool) in added.free_slots.iter_mut().zip(&view.state.site.node.pools) {
            *free = free.saturating_sub(applicant.pod.template.slots(&pool.resource));
        }
        self.places[pod] = Some(place);
    }

    /// Looks at the layout with some pods put on one node, and then takes them off again.
    pub fn with<T>(&mut self, pods: &[(usize, Place)], look: impl FnOnce(&mut Self) -> T) -> T {
        let Some(&(_, Place { node, .. })) = pods.first() else { return look(self) };
        let before = (self.added[node].clone(), self.cost);
        pods.iter().for_each(|&(pod, place)| self.put(pod, place));
        let seen = look(self);
        pods.iter().for_each(|&(pod, _)| self.places[pod] = None);
        (self.added[node], self.cost) = before;
        seen
    }

    /// The node as the next plan finds it.
    pub fn state(&self, node: usize) -> Arc<NodeState> {
        let state = &self.nodes[node].state;
        if self.added(node).is_empty() && state.site.claims.is_empty() {
            return state.clone();
        }
        Arc::new(NodeState { site: Arc::new(self.site(node)), ..NodeState::clone(state) })
    }

    pub fn has_free_slot(&self, node: usize) -> bool {
        self.free(node).1.iter().any(|&free| free > 0)
    }

    /// Whether the scheduler would let the pod onto the node, as far as the planner can tell.
    pub fn has_space(&self, node: usize, pod: usize) -> bool {
        let (applicant, site) = (&self.pods[pod], &self.nodes[node].state.site);
        let (free, free_slots) = self.free(node);
        let has_slots = |(resource, wanted): &(_, u32)| {
            site.node
                .pools
                .iter()
                .zip(free_slots)
                .any(|(pool, free)| pool.resource == *resource && wanted <= free)
        };
        applicant.pod.template.slots.iter().all(has_slots)
            && site.node.lacks(applicant.pod).is_none()
            && self.node_of_claim(pod).is_none_or(|tied_to| tied_to == node)
            && applicant.pod.constraints.obstacle(&site.node).is_none()
            && free.lacks(&applicant.scheduling.requests).is_none()
            && !site.node.is_restarting()
            && !applicant.has_declined(&site.node.name)
    }

    /// Where another pod has been put that has the same ResourceClaim.
    pub fn node_of_claim(&self, pod: usize) -> Option<usize> {
        let claim = self.pods[pod].pod.template.gpu_request.claim()?;
        let mut tied =
            self.pods.iter().positions(|other| other.pod.template.gpu_request.claim() == Some(claim));
        tied.find_map(|other| Some(self.places[other].filter(|_| other != pod)?.node))
    }

    /// The flaws that come from the pod's replicas. `None` if it may not be on a node with them.
    pub fn flaws(&self, node: usize, pod: usize, replicas: &Replicas) -> Option<Flaws> {
        let Applicant { scheduling, owner, .. } = &self.pods[pod];
        let mut flaws = Flaws { dislike: self.dislike(node, pod), ..Flaws::default() };
        let Some(owner) = owner else { return Some(flaws) };
        let added = self.added(node).iter().filter_map(|&other| self.pods[other].owner);
        let owners = self.nodes[node].owners.iter().copied().chain(added);
        if let Some(strength) = scheduling.apart {
            flaws.siblings = owners.clone().filter(|other| other.workload == owner.workload).count() as u32;
            if strength == Strength::Required && flaws.siblings > 0 {
                return None;
            }
        }
        if let Some(&all) = replicas.get(&owner.revision).filter(|&&all| all > 1) {
            flaws.together = owners.filter(|other| other == owner).count() as u32 + 1 >= all;
        }
        Some(flaws)
    }

    pub fn dislike(&self, node: usize, pod: usize) -> Dislike {
        let (applicant, state) = (&self.pods[pod], &self.nodes[node].state);
        applicant.scheduling.dislike(applicant.pod, &state.site.node, &state.capacity.soft_taints)
    }

    /// Counts the replicas of the workloads of `coming`: those in the layout, and `coming`, which have no place yet.
    pub fn replicas(&self, coming: &[usize]) -> Replicas {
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

    fn free(&self, node: usize) -> (&Resources, &[u32]) {
        let view = &self.nodes[node];
        self.added[node]
            .as_ref()
            .map_or((&view.free, &view.free_slots), |added| (&added.free, &added.free_slots))
    }
}
