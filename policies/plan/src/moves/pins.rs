//! Which pods must stay where they are.

use std::collections::HashMap;

use itertools::Itertools;
use tailgate_api::pod::{Owner, Pod};
use tailgate_verdict::{rules::Rules, world::World};

use super::goal::Goal;
use crate::{nodes::OwnerId, pods::GangId};

pub(crate) struct Pins<'a> {
    rules: &'a Rules,
    goal: &'a Goal,
    /// By workload, the replicas that are Ready and stay.
    ready: HashMap<u64, u32>,
    /// How many members each gang has.
    gangs: HashMap<GangId, usize>,
}

impl<'a> Pins<'a> {
    pub fn new(rules: &'a Rules, world: &World, goal: &'a Goal) -> Self {
        let mut ready = HashMap::new();
        for node in &world.nodes {
            let serving =
                node.site.residents.iter().filter(|pod| !pod.terminating && !node.unready.contains(&pod.uid));
            serving
                .filter_map(|pod| OwnerId::of(pod))
                .for_each(|owner| *ready.entry(owner.workload).or_default() += 1);
        }
        let running = world.sites().flat_map(|site| &site.residents);
        let pods =
            running.chain(world.waiting.iter().map(|waiting| &waiting.pod)).filter(|pod| !pod.terminating);
        Self { rules, goal, ready, gangs: pods.filter_map(|pod| GangId::of(pod)).counts() }
    }

    /// Why the pod is never moved, as words that follow its name.
    pub fn always(&self, pod: &Pod) -> Option<&'static str> {
        let (template, kind) = (&pod.template, kind(pod));
        let has_size = pod.gang.as_ref().is_some_and(|gang| gang.size.is_some());
        let is_in_gang = has_size || GangId::of(pod).is_some_and(|gang| self.gangs.get(&gang) > Some(&1));
        let has_failed = OwnerId::of(pod).is_some_and(|owner| self.goal.failed.contains(&owner.revision));
        let reasons = [
            (pod.is_replacement(), "is being moved already"),
            (
                self.goal.namespace.as_ref().is_some_and(|only| *only != template.namespace),
                "is in another namespace",
            ),
            (self.goal.protected.contains(&pod.uid), "is protected by a disruption budget"),
            (has_failed, "belongs to a workload whose last move failed"),
            (template.gpu_request.resource_claim().is_some(), "would get the GPU of its ResourceClaim again"),
        ];
        // A static pod's owner is its node.
        let unless_by_hand = [
            (matches!(kind, None | Some("Node")), "has no controller to recreate it"),
            (template.scheduling().is_pinned, "has its node in its controller's template"),
            (is_in_gang, "is a member of a gang"),
            (self.goal.fragile.contains(&pod.uid), "belongs to a Job that an eviction would fail"),
            (kind == Some("DaemonSet"), "belongs to a DaemonSet"),
            (self.rules.settings().exempt.covers(template), "is exempt"),
            (template.scheduling().do_not_disrupt, "is marked not to be disrupted"),
        ];
        let unless_by_hand = unless_by_hand.into_iter().filter(|_| !self.goal.is_by_hand);
        reasons.into_iter().chain(unless_by_hand).find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// Whether a Ready pod may be moved for no other reason than to save a GPU.
    pub fn may_pack(&self, pod: &Pod) -> bool {
        let scheduling = pod.template.scheduling();
        let has_ready_sibling = |owner: OwnerId| self.ready.get(&owner.workload).is_some_and(|&all| all > 1);
        self.always(pod).is_none()
            && !pod.template.owner.as_ref().is_some_and(Owner::is_job)
            && !scheduling.has_local_storage
            && scheduling.can_be_planned(pod)
            && !pod.template.gpu_request.is_fixed
            && OwnerId::of(pod).is_some_and(has_ready_sibling)
            && self.goal.created_before.is_none_or(|latest| pod.created <= Some(latest))
    }
}

fn kind(pod: &Pod) -> Option<&str> {
    pod.template.owner.as_ref().map(|owner| &*owner.kind)
}
