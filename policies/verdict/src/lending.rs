//! Which pods take part in lending a GPU's idle time, and why the others do not.
//!
//! A pod gets its [`Role`] when it is bound, and keeps it for life, because the library is loaded as its containers
//! start. So a verdict reads a resident's role from the ledger, and works one out only for a pod that it places.

use tailgate_api::{
    Name,
    budget::Action,
    node::Node,
    offender::Offence,
    pod::{Gpus, Pod, Role},
    report::{Lapse, LibraryFacts},
    settings::Mode,
};

use crate::{
    judge::{Fault, stated_memory},
    rules::{PodPolicy, Rules},
    site::Site,
};

/// Why a pod neither signals nor yields. It displays as words that follow "because".
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NoRole {
    /// It has no budget, and does not ask to yield.
    NotAsked,
    Audit,
    /// One of its budgets does not lend.
    Never,
    /// It asks to yield, and has a budget.
    Budgeted,
    /// The PodDisruptionBudget of this name could keep it from giving its GPU back.
    DisruptionBudget(Name),
    Gang,
    SeveralGpus,
    Stack(&'static str),
    NodeDoesNotLend,
    Mps,
    Unshared,
    /// A job's memory is enforced, so a guess will not do.
    NoMemory,
    /// It would get a role now, and was bound without one.
    BoundWithout,
    Lapse(Lapse),
    /// A job of the same program was evicted for this fault.
    Offender(Fault),
}

impl Rules {
    /// The role that the pod would get if it were bound to the node now.
    pub fn role(&self, node: &Node, pod: &Pod) -> Result<Role, NoRole> {
        let yields = self.wants_role(pod)?;
        if !node.lends() {
            return Err(node.stack().map_or(NoRole::NodeDoesNotLend, |stack| NoRole::Stack(stack.name)));
        }
        let pool = node.pools.iter().find(|pool| pod.template.slots(&pool.resource) > 0);
        match pool.filter(|pool| pool.replicas > 1).ok_or(NoRole::Unshared)? {
            pool if pool.mps => Err(NoRole::Mps),
            pool if yields => {
                Ok(Role::Job { memory: stated_memory(self, node, pool, pod).ok_or(NoRole::NoMemory)? })
            }
            _ => Ok(Role::Server),
        }
    }

    /// Whether the pod would be a job, and not a server, on a node that lends.
    fn wants_role(&self, pod: &Pod) -> Result<bool, NoRole> {
        let (template, policy) = (&pod.template, self.policy(&pod.template));
        match (policy.budgets.is_empty(), template.asks_to_yield()) {
            (true, false) => Err(NoRole::NotAsked),
            (false, true) => Err(NoRole::Budgeted),
            (true, true) if !policy.yields => {
                Err(NoRole::DisruptionBudget(self.disruption_budget(template).cloned().unwrap_or_default()))
            }
            _ if self.settings().mode == Mode::Audit => Err(NoRole::Audit),
            _ if !policy.lends() => Err(NoRole::Never),
            _ if pod.gang.is_some() => Err(NoRole::Gang),
            _ if !matches!(template.slots[..], [(_, 0 | 1)]) => Err(NoRole::SeveralGpus),
            _ => match policy.offence {
                Some(Offence::Lapse(lapse)) => Err(NoRole::Offender(Fault::Lapse(lapse))),
                Some(Offence::Observed) => Err(NoRole::Offender(Fault::Observed)),
                Some(Offence::TimeToYield(_)) | None => Ok(policy.yields),
            },
        }
    }

    /// The pod once it is bound to the node, on these GPUs and in the role that it gets there.
    pub fn placed(&self, pod: &Pod, node: &Node, gpus: Gpus) -> Pod {
        pod.on(node, gpus, self.role(node, pod).ok())
    }

    /// The role that the pod plays on the node, or would play once it is bound there.
    pub fn role_on(&self, site: &Site, pod: &Pod) -> Result<Role, NoRole> {
        let Some(resident) = site.resident(&pod.uid) else { return self.role(&site.node, pod) };
        match resident.template.role() {
            Some(role) => played(role, &self.policy(&resident.template), site.library(resident)),
            None => self.role(&site.node, resident).and(Err(NoRole::BoundWithout)),
        }
    }

    /// Whether the pod is a server that may have a place back from the pods that have borrowed it. Writing a budget
    /// for batch work, or for more GPUs than the namespace may close, gives no such right.
    pub fn may_reclaim(&self, pod: &Pod) -> bool {
        let policy = self.policy(&pod.template);
        // `closedGpus` does not count a budget that is only recorded.
        let is_unbounded = self.bounds(&pod.template).is_none_or(|bounds| bounds.closed_gpus.is_none());
        policy.budgets.iter().any(|budget| is_unbounded || budget.spec.action != Action::Annotate)
            && !policy.is_batch
            && !policy.unguarded
            && !self.unprotected().contains(&pod.uid)
    }

    /// Whether the resident has agreed to be evicted for a server. A job cannot take that back by an edit.
    pub fn is_reclaimable(&self, pod: &Pod) -> bool {
        let has_agreed =
            || self.settings().lending && pod.gang.is_none() && self.policy(&pod.template).yields;
        self.settings().mode == Mode::Enforce
            && (matches!(pod.template.role(), Some(Role::Job { .. })) || has_agreed())
    }
}

impl Site {
    /// What the agent has seen of tailgate's library in a resident.
    pub fn library(&self, pod: &Pod) -> Option<&LibraryFacts> {
        self.facts.as_ref()?.pods.get(&pod.uid)?.library.as_ref()
    }

    /// Whether the resident was bound as a job, and is not known to fail that role.
    pub fn yields(&self, pod: &Pod) -> bool {
        let role = self.resident(&pod.uid).and_then(|resident| resident.template.role());
        matches!(role, Some(Role::Job { .. })) && self.library(pod).is_none_or(|facts| facts.lapse.is_none())
    }
}

/// A pod plays its role while the agent is away, unless the agent has seen it fail.
pub(crate) fn played(role: Role, policy: &PodPolicy, library: Option<&LibraryFacts>) -> Result<Role, NoRole> {
    match library.and_then(|library| library.lapse) {
        Some(lapse) => Err(NoRole::Lapse(lapse)),
        None if role == Role::Server && !policy.lends() => Err(NoRole::Never),
        None => Ok(role),
    }
}
