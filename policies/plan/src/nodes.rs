//! What the planner works out about each node, kept until that node changes.

use std::sync::Arc;

use tailgate_api::{Name, digest, pod::Pod, resources::Resources};
use tailgate_verdict::{
    judge::Signature,
    rules::Rules,
    site::Site,
    world::{NodeState, World},
};

pub(super) struct NodeView {
    pub state: Arc<NodeState>,
    /// Its site, with a resident for each place that is claimed for a move.
    pub occupied: Arc<Site>,
    pub signature: Signature,
    pub free: Resources,
    /// The free replicas of each pool.
    pub free_slots: Vec<u32>,
    pub gpus: u32,
    pub has_claims: bool,
    /// Of each resident that stays and has an owner.
    pub owners: Vec<OwnerId>,
}

impl NodeView {
    pub fn new(rules: &Rules, state: &Arc<NodeState>) -> Self {
        let moves = state.site.claims.iter().filter(|claim| claim.replaced().is_some());
        let site = &moves.fold(state.site.clone(), |site, claim| Arc::new(site.with(&claim.pod.pod())));
        let staying = state.site.residents.iter().filter(|pod| !pod.terminating);
        let pools = &site.node.pools;
        Self {
            state: state.clone(),
            occupied: site.clone(),
            signature: Signature::of(rules, site),
            free: state.free(|_| false),
            free_slots: pools
                .iter()
                .map(|pool| pool.slots.saturating_sub(site.taken(&pool.resource)))
                .collect(),
            gpus: pools.iter().fold(0, |sum, pool| pool.gpus.saturating_add(sum)),
            has_claims: !site.claims.is_empty(),
            owners: staying.filter_map(|pod| OwnerId::of(pod)).collect(),
        }
    }

    pub fn name(&self) -> &Name {
        self.state.name()
    }
}

/// Digests that tell a pod's replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct OwnerId {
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

/// The views of a world's nodes, in the same order.
#[derive(Default)]
pub(super) struct Nodes {
    rules: Arc<Rules>,
    pub views: Vec<NodeView>,
}

impl Nodes {
    /// Catches up with the world. Returns the positions that have changed, or `None` if all may have.
    pub fn follow(&mut self, world: &World) -> Option<Vec<usize>> {
        let view = |state| NodeView::new(&world.rules, state);
        if !Arc::ptr_eq(&self.rules, &world.rules) || self.views.len() != world.nodes.len() {
            *self = Self { rules: world.rules.clone(), views: world.nodes.iter().map(view).collect() };
            return None;
        }
        let mut changed = Vec::new();
        for (position, (known, state)) in self.views.iter_mut().zip(&world.nodes).enumerate() {
            if !Arc::ptr_eq(&known.state, state) {
                *known = view(state);
                changed.push(position);
            }
        }
        Some(changed)
    }

    pub fn get(&self, name: &str) -> Option<&NodeView> {
        Some(&self.views[self.position(name)?])
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.views.binary_search_by(|view| (**view.name()).cmp(name)).ok()
    }
}
