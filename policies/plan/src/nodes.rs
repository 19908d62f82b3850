//! What the planner works out about each node, kept until that node changes.

use std::{ops::Deref, sync::Arc};

use tailgate_api::{
    Name, digest,
    ledger::Claim,
    pod::{Gpus, Pod},
    resources::Resources,
};
use tailgate_verdict::{
    judge::Signature,
    rules::Rules,
    site::Site,
    world::{NodeState, World},
};
use typed_index_collections::TiVec;

/// A node's position in the world, which has them by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeIndex(usize);

pub(crate) type ByNode<T> = TiVec<NodeIndex, T>;

impl From<usize> for NodeIndex {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<NodeIndex> for usize {
    fn from(index: NodeIndex) -> Self {
        index.0
    }
}

pub(crate) struct NodeView {
    pub state: Arc<NodeState>,
    /// Its site, with a resident for each place that is claimed for a move.
    pub occupied: Arc<Site>,
    pub signature: Signature,
    pub free: Resources,
    /// The free replicas of each pool.
    pub free_slots: Vec<u32>,
    pub gpus: u32,
    pub occupancy: Occupancy,
    /// The owners of the residents that stay.
    pub owners: Vec<OwnerId>,
}

impl NodeView {
    pub fn new(rules: &Rules, state: &Arc<NodeState>) -> Self {
        let moves = state.site.claims.iter().filter(|claim| claim.replaced().is_some());
        let site = &moves.fold(state.site.clone(), |site, claim| Arc::new(site.with(&claim.pod.pod())));
        let staying = state.site.residents.iter().filter(|pod| !pod.terminating);
        let pools = &site.node.pools;
        let gpus = pools.iter().fold(0, |sum, pool| pool.gpus.saturating_add(sum));
        let empty =
            Occupancy { gpus: if site.node.may_be_drained() { 0 } else { gpus }, chosen: 0, elsewhere: 0 };
        let holding = site.residents.iter().filter(|pod| !site.yields(pod));
        Self {
            occupancy: holding.fold(empty, |occupancy, pod| occupancy.with(pod, site.gpus_of(pod))),
            state: state.clone(),
            occupied: site.clone(),
            signature: Signature::of(rules, site),
            free: state.free(|_| false),
            free_slots: pools
                .iter()
                .map(|pool| pool.slots.saturating_sub(site.taken(&pool.resource)))
                .collect(),
            gpus,
            owners: staying.filter_map(|pod| OwnerId::of(pod)).collect(),
        }
    }

    pub fn name(&self) -> &Name {
        self.state.name()
    }
}

/// Which of a node's GPUs a server would find empty. A job that yields gives its GPU back, and so does not count.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Occupancy {
    /// None while the node is being drained.
    pub gpus: u32,
    /// A bit for each GPU that tailgate has chosen for a pod.
    chosen: u128,
    /// The slots of the other pods. The plugin spreads them over the GPUs.
    elsewhere: u32,
}

impl Occupancy {
    pub fn empty(self) -> u32 {
        self.gpus.saturating_sub(self.chosen.count_ones()).saturating_sub(self.elsewhere)
    }

    pub fn with(mut self, pod: &Pod, gpus: Option<Gpus>) -> Self {
        match gpus {
            Some(gpus) => {
                gpus.indexes().iter().for_each(|&gpu| self.chosen |= 1u128.wrapping_shl(gpu.into()))
            }
            None => pod
                .template
                .slots
                .iter()
                .for_each(|(_, slots)| self.elsewhere = self.elsewhere.saturating_add(*slots)),
        }
        self
    }
}

/// Digests that tell a pod's replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct OwnerId {
    /// Equal across the revisions of a workload.
    pub workload: u64,
    pub revision: u64,
}

impl OwnerId {
    pub fn of(pod: &Pod) -> Option<Self> {
        let workload = digest(pod.template.workload()?);
        Some(Self { workload, revision: digest((workload, pod.template.revision())) })
    }
}

/// The views of a world's nodes.
#[derive(Default)]
pub(crate) struct Nodes {
    rules: Arc<Rules>,
    views: ByNode<NodeView>,
}

/// Which nodes have changed since the last step.
pub(crate) enum Changes {
    Only(Vec<NodeIndex>),
    /// The rules or the number of nodes have changed.
    All {
        nodes: usize,
    },
}

impl Nodes {
    pub fn follow(&mut self, world: &World) -> Changes {
        let view = |state| NodeView::new(&world.rules, state);
        if !Arc::ptr_eq(&self.rules, &world.rules) || self.views.len() != world.nodes.len() {
            *self = Self { rules: world.rules.clone(), views: world.nodes.iter().map(view).collect() };
            return Changes::All { nodes: world.nodes.len() };
        }
        let mut changed = Vec::new();
        for ((node, known), state) in self.views.iter_mut_enumerated().zip(&world.nodes) {
            if !Arc::ptr_eq(&known.state, state) {
                *known = view(state);
                changed.push(node);
            }
        }
        Changes::Only(changed)
    }

    pub fn named(&self, name: &str) -> Option<&NodeView> {
        Some(&self.views[self.index_of(name)?])
    }

    pub fn index_of(&self, name: &str) -> Option<NodeIndex> {
        self.views.binary_search_by(|view| (**view.name()).cmp(name)).ok()
    }

    pub fn claims(&self) -> impl Iterator<Item = (NodeIndex, &Claim)> {
        let by_node = self.views.iter_enumerated();
        by_node.flat_map(|(node, view)| view.state.site.claims.iter().map(move |claim| (node, claim)))
    }
}

impl Deref for Nodes {
    type Target = ByNode<NodeView>;

    fn deref(&self) -> &Self::Target {
        &self.views
    }
}
