//! What a pod's spec asks of its node, beyond the GPUs and the nodes that it rules out.
//!
//! The scheduler scores no node for a pod that has a nomination. So the planner has to follow the pod's
//! preferences itself, or else leave the choice to the scheduler.

use std::time::Duration;

use super::{NodeTerm, Pod};
use crate::{
    Name,
    node::{Node, Taint},
    resources::Resources,
};

/// The longest grace period that an evicted pod gets if it yields, since a server may be waiting for its place.
pub const YIELDING_GRACE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Scheduling {
    pub requests: Resources,
    /// Preferred node affinity: each term with its weight.
    pub preferred_nodes: Vec<(u32, NodeTerm)>,
    /// The pod has an anti-affinity against the nodes of its own replicas.
    pub apart: Option<Strength>,
    /// The pod has a spread constraint, or an affinity or anti-affinity for pods that no [`Tie`](super::Tie) stands for.
    pub depends_on_other_pods: bool,
    /// The pod names another scheduler than the default one, which may know nothing of gates and nominations.
    pub other_scheduler: bool,
    pub never_preempts: bool,
    /// The pod has tailgate's annotation against being moved, or an autoscaler's.
    pub do_not_disrupt: bool,
    /// The pod keeps data on its node's disk, which a move would lose.
    pub has_local_storage: bool,
    /// Its controller's template has a `nodeName`, so its replacement would come to the same node.
    pub is_pinned: bool,
    /// Its grace period is longer than [`YIELDING_GRACE`].
    pub has_long_grace: bool,
    /// The PriorityClass of a pod that the API server has not given its priority yet. Empty for the default.
    pub unresolved_priority_class: Option<Name>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strength {
    Preferred,
    Required,
}

/// Pods of one namespace that are of use only if all of them run.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Gang {
    pub name: Name,
    /// How many pods it has, where they tell.
    pub size: Option<u32>,
}

/// How much a pod would rather be elsewhere: the `PreferNoSchedule` taints that it does not tolerate, and then
/// the weight of the preferred terms that the node does not match.
pub type Dislike = (u32, u32);

impl Scheduling {
    /// Whether the planner knows enough to pick the node as the pod wants it picked.
    pub fn can_be_planned(&self, pod: &Pod) -> bool {
        let replicas_are_known = self.apart.is_none() || pod.template.owner.is_some();
        !self.depends_on_other_pods && !self.other_scheduler && replicas_are_known
    }

    pub fn dislike(&self, pod: &Pod, node: &Node, soft_taints: &[Taint]) -> Dislike {
        let tolerations = &pod.constraints.tolerations;
        let taints = soft_taints.iter().filter(|taint| !tolerations.iter().any(|t| t.tolerates(taint)));
        let unmatched = self.preferred_nodes.iter().filter(|(_, term)| !term.matches(node));
        (taints.count() as u32, unmatched.fold(0, |sum, (weight, _)| weight.saturating_add(sum)))
    }
}
