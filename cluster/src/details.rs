//! A cluster as it was read once, with all that the planner reads.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use tailgate_api::{
    Name,
    ledger::Claim,
    pod::{Pod, Template},
    resources::Resources,
};
use tailgate_verdict::{
    rules::{BudgetEdits, Rules},
    site::Site,
    world::{Attempt, Capacity, NodeState, WaitingPod, World},
};

use crate::{
    Inventory,
    object::{NodeObject, PodObject},
    stacks::Stacks,
};

#[derive(Clone, Default)]
pub struct Cluster {
    /// What a verdict reads.
    pub inventory: Inventory,
    pub(crate) details: Details,
}

/// What the planner reads besides.
#[derive(Clone, Default)]
pub(crate) struct Details {
    pub stacks: Stacks,
    /// By node.
    capacities: HashMap<Name, Arc<Capacity>>,
    /// By node and UID, the requests of the bound pods that use no GPU.
    others: HashMap<Name, BTreeMap<Name, Resources>>,
    /// By node, for each that has a ledger.
    pub claims: HashMap<Name, Vec<Claim>>,
    /// The UIDs of the pods that are not Ready.
    unready: HashSet<Name>,
    pub budget_edits: BudgetEdits,
    /// By UID.
    pub attempts: HashMap<Name, Attempt>,
    /// By PriorityClass. The default class is also under the empty name.
    pub priorities: HashMap<Name, i32>,
}

impl Details {
    pub fn add_node(&mut self, object: &NodeObject) {
        self.capacities.insert(object.metadata.name().into(), Arc::new(object.capacity()));
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.capacities.contains_key(name)
    }

    pub fn add_pod(&mut self, object: &PodObject) {
        let class = object.spec.priority_class_name.as_deref().map(Name::from);
        self.priorities.extend(class.zip(object.spec.priority));
        self.unready.extend((!object.is_ready()).then(|| object.metadata.uid()));
        let counts =
            !object.is_finished() && !object.asks_for_gpu() && !object.is_marker(object.metadata.namespace());
        if let Some(node) = object.node().filter(|_| counts) {
            self.others
                .entry(node.into())
                .or_default()
                .insert(object.metadata.uid(), object.other_requests());
        }
    }
}

impl From<Inventory> for Cluster {
    fn from(inventory: Inventory) -> Self {
        Self { inventory, details: Details::default() }
    }
}

impl Cluster {
    pub fn world(&self) -> World {
        let (inventory, details) = (&self.inventory, &self.details);
        let rules =
            Rules::new(inventory.catalog.clone(), inventory.budgets.clone(), inventory.settings.clone())
                .with_edits(details.budget_edits.clone());
        let by_name: HashMap<_, _> = inventory.nodes.iter().map(|node| (&*node.name, node)).collect();
        let unprotected = rules.past_closed_gpus(inventory.pods.iter(), |name| by_name.get(name).copied());
        let rules = rules.with_unprotected(unprotected);
        let state = |(name, site)| {
            let mut state = NodeState::new(within_slots(&rules, site));
            if let Some(claims) = details.claims.get(&name).filter(|claims| !claims.is_empty()) {
                Arc::make_mut(&mut state.site).claims = claims.clone();
            }
            state.has_ledger = details.claims.contains_key(&name);
            let residents = state.site.residents.iter().map(|pod| &pod.uid);
            state.unready = residents.filter(|uid| details.unready.contains(*uid)).cloned().collect();
            state.capacity = details.capacities.get(&name).cloned().unwrap_or_default();
            let others = details.others.get(&name).into_iter().flat_map(BTreeMap::values);
            others.for_each(|requests| state.other_requests.add(requests));
            Arc::new(state)
        };
        let nodes = inventory.sites().map(state).collect();
        let waiting = inventory.waiting().map(|pod| self.waiting(pod)).collect();
        World::new(Arc::new(rules), nodes, waiting)
    }

    /// The pod, with the scheduler's last answer to it.
    fn waiting(&self, pod: &Pod) -> WaitingPod {
        let mut waiting = WaitingPod::new(Arc::new(pod.clone()));
        waiting.attempt = self.details.attempts.get(&pod.uid).cloned();
        waiting
    }
}

/// The pod on the GPUs that its entry in a ledger has. Only the ledger is believed about those.
pub(crate) fn placed_as(pod: &Pod, entry: &Template) -> Option<Pod> {
    let is_placed = entry.gpus().is_some() || !entry.devices().is_empty();
    is_placed.then(|| Pod { template: Arc::new(pod.template.placed_as(entry)), ..pod.clone() })
}

/// The site without the new pods that name it after its slots have run out. The server would refuse them.
fn within_slots(rules: &Rules, site: Arc<Site>) -> Arc<Site> {
    if site.node.pools.iter().all(|pool| site.taken(&pool.resource) <= pool.slots) {
        return site;
    }
    let is_new = |pod: &Pod| !pod.started && pod.created.is_none() && !rules.policy(&pod.template).unguarded;
    let new = site.residents.iter().filter(|pod| is_new(pod));
    Arc::new(
        new.fold(site.without(is_new), |site, pod| if site.lacks_slots(pod) { site } else { site.with(pod) }),
    )
}
