//! One GPU node with the pods that are on it. With the rules, it is all that a verdict on that node reads.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    Name,
    ledger::{Arrival, Claim, Exception},
    node::{Node, Pool},
    pod::{Gpus, Obstacle, Pod},
    report::Facts,
};

/// A node with its residents.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Site {
    pub node: Arc<Node>,
    /// The pods that are bound here or have a reservation, Terminating ones included.
    pub residents: Vec<Arc<Pod>>,
    /// Residents as the ledger has them, where that differs: an edit was let through, and may yet fail.
    pub edits: Vec<Arc<Pod>>,
    /// Places that are kept for waiting pods.
    pub claims: Vec<Claim>,
    /// By UID, why a resident was let in although it broke a budget.
    pub exceptions: Vec<(Name, Exception)>,
    /// By UID, as far as the ledger has them.
    pub arrivals: Vec<(Name, Arrival)>,
    /// The UIDs of the residents that a budget describes, or once did.
    pub described: Vec<Name>,
    /// What the node agent reports, if that is fresh.
    pub facts: Option<Arc<Facts>>,
    /// Its ledger could not be read, so it may have reservations that are not among the residents.
    pub has_lost_ledger: bool,
}

impl Site {
    pub fn empty(node: Node) -> Self {
        Self { node: Arc::new(node), ..Self::default() }
    }

    /// Why tailgate lets no pod onto the node for the moment. The scheduler cannot see these obstacles.
    pub fn closure(&self) -> Option<Obstacle> {
        (self.node.is_restarting().then_some(Obstacle::Restarting))
            .or(self.has_lost_ledger.then_some(Obstacle::LostLedger))
    }

    pub fn resident(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.residents.iter().find(|resident| *resident.uid == *uid)
    }

    pub fn exception(&self, uid: &str) -> Option<&Exception> {
        self.exceptions.iter().find(|(excused, _)| **excused == *uid).map(|(_, exception)| exception)
    }

    pub fn arrival(&self, uid: &str) -> Option<Arrival> {
        self.arrivals.iter().find(|(resident, _)| **resident == *uid).map(|(_, arrival)| *arrival)
    }

    /// The resident has its GPU, and it is known whom it may have met there. A pod that comes later cannot change that.
    pub(crate) fn is_settled(&self, resident: &Pod) -> bool {
        resident.started && self.arrival(&resident.uid).is_some()
    }

    /// The claim that a pod may take: the one made for it, or else a replica's.
    pub fn claim_of(&self, pod: &Pod) -> Option<&Claim> {
        self.claims.iter().filter(|claim| claim.is_for(pod)).min_by_key(|claim| claim.pod.uid != pod.uid)
    }

    /// The site as one more replica finds it: each claim is for the pod that it was made for, and no other.
    pub fn beyond_claims(&self) -> Self {
        let mut site = self.clone();
        site.claims.iter_mut().for_each(|claim| claim.takers = vec![claim.pod.uid.clone()]);
        site
    }

    /// A resident's GPUs, where tailgate chooses: those that the agent reports, or else those that were chosen.
    pub fn gpus_of(&self, resident: &Pod) -> Option<Gpus> {
        let listed = self.node.gpus()?;
        let facts = self.facts.as_ref().and_then(|facts| facts.pods.get(&resident.uid));
        let containers = resident.template.containers.iter();
        let devices = containers.filter_map(|container| facts?.devices.get(&container.name)).flatten();
        let reported = devices
            .filter_map(|device| u8::try_from(listed.iter().position(|gpu| gpu.uuid == *device)?).ok());
        Gpus::new(reported).or(resident.template.gpus())
    }

    /// The replicas of a resource that residents hold.
    pub fn taken(&self, resource: &str) -> u32 {
        self.residents.iter().fold(0, |sum, resident| sum.saturating_add(resident.template.slots(resource)))
    }

    /// The replicas of a pool that are neither taken nor held for several pods.
    pub fn free_replicas(&self, pool: &Pool) -> u32 {
        let held = self
            .residents
            .iter()
            .filter(|pod| self.is_tenant(pod, pool))
            .filter_map(|pod| Some((pod.template.gpu_request.holder.as_ref()?, self.gpus_of(pod)?)));
        let held =
            held.flat_map(|(holder, gpus)| gpus.indexes().iter().map(|&gpu| (holder, gpu)).collect_vec());
        pool.slots.saturating_sub(self.taken(&pool.resource)).saturating_sub(held.unique().count() as u32)
    }

    /// The pod runs, or would run, on the pool's GPUs. A node may offer some GPUs whole and others as `.shared`,
    /// and then the pods of one name never meet those of the other.
    pub fn is_tenant(&self, pod: &Pod, pool: &Pool) -> bool {
        let whole = self.node.pool(pool.resource.trim_end_matches(".shared"));
        let has_both = self.node.pools.iter().filter(|other| other.serves(&pool.resource)).count() > 1;
        // More pods than whole GPUs means that some came before their GPU was shared.
        let are_apart = has_both
            && whole.is_some_and(|whole| whole.replicas == 1 && self.taken(&whole.resource) <= whole.gpus);
        if are_apart { pod.template.slots(&pool.resource) > 0 } else { pod.template.replicas_in(pool) > 0 }
    }

    /// The node with nobody on it.
    pub fn vacated(&self) -> Self {
        Self { node: self.node.clone(), ..Self::default() }
    }

    /// The site once the pod is bound here. It takes the place, the GPUs and the role of a resident with its UID.
    pub fn with(&self, pod: &Pod) -> Self {
        let node = Some(self.node.name.clone());
        let place = |pod: &Pod| (pod.template.gpus(), pod.template.role());
        let (gpus, role) = match pod.node == node {
            true if pod.template.gpus().is_none() => place(self.resident(&pod.uid).map_or(pod, |own| own)),
            // What was chosen on another node means nothing here.
            false if pod.node.is_some() => (None, None),
            _ => place(pod),
        };
        let template = match (gpus, role) == place(pod) {
            true => pod.template.clone(),
            false => Arc::new(pod.template.on(gpus).with_role(role)),
        };
        let mut site = self.without(|resident| resident.uid == pod.uid);
        site.residents.push(Arc::new(Pod { node, template, ..pod.clone() }));
        site
    }

    pub fn without(&self, gone: impl Fn(&Pod) -> bool) -> Self {
        let mut site = self.clone();
        site.residents.retain(|resident| !gone(resident));
        site.edits.retain(|resident| !gone(resident));
        site
    }

    /// The site as it is if the edits go through.
    pub fn edited(&self) -> Option<Self> {
        (!self.edits.is_empty()).then(|| self.edits.iter().fold(self.clone(), |site, edit| site.with(edit)))
    }
}
