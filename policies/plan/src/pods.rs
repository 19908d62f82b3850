//! The waiting pods in the order of their turn, sorted into kinds that get one answer.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use tailgate_api::{
    Name, digest,
    pod::{Pod, Scheduling},
};
use tailgate_verdict::{
    rules::{Rules, Shape},
    world::WaitingPod,
};
use typed_index_collections::TiVec;

use crate::nodes::OwnerId;

/// A pod's position in the order of their turn. It holds for one plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PodIndex(usize);

pub(crate) type ByPod<T> = TiVec<PodIndex, T>;

impl From<usize> for PodIndex {
    fn from(position: usize) -> Self {
        Self(position)
    }
}

impl From<PodIndex> for usize {
    fn from(index: PodIndex) -> Self {
        index.0
    }
}

/// Equal for pods that can take each other's place on any node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Kind(u64);

/// A waiting pod, with what one plan has worked out about it.
pub(crate) struct PodView<'w> {
    pub rules: &'w Rules,
    pub waiting: &'w WaitingPod,
    pub pod: &'w Arc<Pod>,
    pub scheduling: &'w Scheduling,
    pub shape: Shape,
    pub kind: Kind,
    pub owner: Option<OwnerId>,
    pub has_budget: bool,
    /// Tailgate picks its node. Otherwise the scheduler does, and the planner can only guess which.
    pub is_packed: bool,
    /// Nodes that were open to it, and that the scheduler would not take it to.
    pub declined: Option<Arc<BTreeSet<Name>>>,
}

impl<'w> PodView<'w> {
    /// By priority, and then in the order given.
    pub fn in_turn(
        rules: &'w Rules,
        packs: bool,
        waiting: impl IntoIterator<Item = &'w WaitingPod>,
    ) -> ByPod<Self> {
        let mut views: ByPod<_> = waiting.into_iter().map(|pod| Self::new(rules, packs, pod)).collect();
        views.sort_by_key(|view| Reverse(view.priority()));
        views
    }

    fn new(rules: &'w Rules, packs: bool, waiting: &'w WaitingPod) -> Self {
        let (pod, scheduling) = (&waiting.pod, waiting.pod.template.scheduling());
        let (policy, shape) = (rules.policy(&pod.template), rules.shape(pod));
        let has_one_node = pod.template.owner.as_ref().is_some_and(|owner| &*owner.kind == "DaemonSet");
        let is_packed = packs && !policy.unguarded && !has_one_node && scheduling.can_be_planned(pod);
        Self {
            rules,
            waiting,
            pod,
            scheduling,
            shape,
            kind: Kind(digest((shape, &pod.constraints, scheduling, pod.template.priority, is_packed))),
            owner: OwnerId::of(pod),
            has_budget: !policy.budgets.is_empty(),
            is_packed,
            declined: None,
        }
    }

    pub fn decline(&mut self, nodes: &Arc<BTreeSet<Name>>) {
        self.kind = Kind(digest((self.kind, Arc::as_ptr(nodes))));
        self.declined = Some(nodes.clone());
    }

    /// The same markers steer both, and each could have the other's place. What they only prefer does not matter.
    pub fn can_swap_with(&self, other: &Self) -> bool {
        (self.shape, &self.waiting.key, self.priority())
            == (other.shape, &other.waiting.key, other.priority())
            && (self.namespace(), self.revision()) == (other.namespace(), other.revision())
            && self.pod.constraints == other.pod.constraints
            && self.scheduling.requests == other.scheduling.requests
    }

    /// Its owner, if that has revisions. Only such a workload can overlap itself.
    pub fn revision(&self) -> Option<OwnerId> {
        self.owner.filter(|_| self.pod.template.revision().is_some())
    }

    pub fn has_declined(&self, node: &str) -> bool {
        self.declined.as_ref().is_some_and(|nodes| nodes.contains(node))
    }

    /// The key that markers close nodes to. Every pod that the server steers has one.
    pub fn key(&self) -> &'w str {
        self.waiting.key.as_deref().unwrap_or_default()
    }

    pub fn priority(&self) -> i32 {
        self.pod.template.priority
    }

    pub fn namespace(&self) -> &'w Name {
        &self.pod.template.namespace
    }
}

/// Equal for the pods of one [queue](crate::queue).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(u64);

impl QueueId {
    pub fn of(view: &PodView) -> Self {
        // The pods of like Jobs have no revision, and so share a queue.
        Self(digest((view.kind, &view.waiting.key, view.namespace(), view.revision())))
    }
}
