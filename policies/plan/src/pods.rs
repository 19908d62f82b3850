//! The waiting pods in the order of their turn, sorted into kinds that get one answer.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    Name, digest,
    pod::{Pod, Scheduling},
};
use tailgate_verdict::{
    rules::{Rules, Shape},
    world::{NodeState, WaitingPod},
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

/// Equal for the pods of one namespace and priority that ask for the same nodes. How long a pod waits for company, and
/// for a better plan, depends on its own lane alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Lane(u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct GangId(u64);

impl GangId {
    pub fn of(pod: &Pod) -> Option<Self> {
        Some(Self(digest((pod.namespace(), &pod.gang.as_ref()?.name))))
    }
}

/// A waiting pod, with what one plan has worked out about it.
pub(crate) struct PodView<'w> {
    pub rules: &'w Rules,
    pub waiting: &'w WaitingPod,
    pub pod: &'w Arc<Pod>,
    pub scheduling: &'w Scheduling,
    pub shape: Shape,
    pub kind: Kind,
    /// Equal for the kinds that differ only in their rates.
    pub family: Kind,
    pub lane: Lane,
    pub owner: Option<OwnerId>,
    /// Its gang, if that has to get room whole: none of its members has a node yet.
    pub gang: Option<GangId>,
    /// It gives way to the other pods of its priority.
    pub yields: bool,
    /// It would rather be stacked than take a GPU that is kept empty for servers.
    pub leaves_spare_gpus: bool,
    pub has_budget: bool,
    /// Tailgate picks its node. Otherwise the scheduler does, and the planner can only guess which.
    pub is_packed: bool,
    /// Nodes that were open to it, and that the scheduler would not take it to.
    pub declined: Option<Arc<BTreeSet<Name>>>,
}

impl<'w> PodView<'w> {
    /// By [rank](Self::rank), and then in the order given. The members of a gang follow its first.
    pub fn in_turn(
        rules: &'w Rules,
        packs: bool,
        nodes: &[Arc<NodeState>],
        waiting: impl IntoIterator<Item = &'w WaitingPod>,
    ) -> ByPod<Self> {
        let mut views = waiting.into_iter().map(|pod| Self::new(rules, packs, pod)).enumerate().collect_vec();
        let members = views.iter().filter_map(|(position, view)| Some((view.gang?, *position)));
        let mut gangs = members.into_group_map();
        if !gangs.is_empty() {
            let reserved =
                views.iter().filter(|(_, view)| view.waiting.reserved.is_some()).map(|(_, view)| view.pod);
            let running = nodes.iter().flat_map(|node| &node.site.residents).filter(|pod| !pod.terminating);
            running
                .chain(reserved)
                .filter_map(|pod| GangId::of(pod))
                .for_each(|gang| drop(gangs.remove(&gang)));
        }
        for (position, view) in &mut views {
            let has_size = view.pod.gang.as_ref().is_some_and(|gang| gang.size.is_some());
            match view.gang.and_then(|gang| gangs.get(&gang)).filter(|members| has_size || members.len() > 1)
            {
                Some(members) => *position = members[0],
                None => view.gang = None,
            }
        }
        views.sort_by_key(|(position, view)| (Reverse(view.rank()), *position));
        views.into_iter().map(|(_, view)| view).collect()
    }

    fn new(rules: &'w Rules, packs: bool, waiting: &'w WaitingPod) -> Self {
        let (pod, scheduling) = (&waiting.pod, waiting.pod.template.scheduling());
        let (policy, shape) = (rules.policy(&pod.template), rules.shape(pod));
        let has_one_node = pod.template.owner.as_ref().is_some_and(|owner| &*owner.kind == "DaemonSet");
        let is_packed = packs && !policy.unguarded && !has_one_node && scheduling.can_be_planned(pod);
        let demands = digest((&pod.constraints, scheduling, pod.template.priority, is_packed));
        let nodes = (&pod.constraints.node_selector, &pod.constraints.node_affinity);
        Self {
            rules,
            waiting,
            pod,
            scheduling,
            shape,
            kind: Kind(digest((shape, demands))),
            family: Kind(digest((rules.family(pod), demands))),
            lane: Lane(digest((pod.namespace(), pod.template.priority, nodes))),
            gang: GangId::of(pod),
            yields: policy.yields,
            leaves_spare_gpus: is_packed && rules.leaves_spare_gpus(pod),
            owner: OwnerId::of(pod),
            has_budget: !policy.budgets.is_empty(),
            is_packed,
            declined: None,
        }
    }

    pub fn decline(&mut self, nodes: &Arc<BTreeSet<Name>>) {
        self.kind = Kind(digest((self.kind, Arc::as_ptr(nodes))));
        self.family = self.kind;
        self.declined = Some(nodes.clone());
    }

    /// The same markers steer both, and each could have the other's place. What they only prefer does not matter.
    pub fn can_swap_with(&self, other: &Self) -> bool {
        (self.shape, &self.waiting.key, self.priority())
            == (other.shape, &other.waiting.key, other.priority())
            && (self.namespace(), self.revision()) == (other.namespace(), other.revision())
            && self.pod.gang == other.pod.gang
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

    /// It is batch work, and gets a free GPU before it is stacked.
    pub fn spreads(&self) -> bool {
        self.rules.settings().max_busy_per_gpu.is_none() && self.rules.policy(&self.pod.template).is_batch
    }

    /// The pod of the higher rank gets room first.
    pub fn rank(&self) -> (i32, bool) {
        (self.priority(), !self.yields)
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
        Self(digest((view.kind, &view.waiting.key, view.namespace(), view.revision(), view.gang)))
    }
}
