//! Which pods may be moved to end a breach. Writing a budget must give no right to evict another namespace's pods.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;

use tailgate_api::{
    ledger::Exception,
    pod::{Owner, Pod},
};
use tailgate_verdict::{
    judge::{Breach, Judge},
    world::NodeState,
};

/// The pods that may be moved to end one of a node's breaches, in the order in which they are tried.
pub(super) fn candidates(judge: &Judge, node: &NodeState, breaches: &[Breach]) -> Vec<Arc<Pod>> {
    let ranked = breaches.iter().flat_map(|breach| {
        let group = breach.group().collect_vec();
        // A budget sets the limit, and may also say what its pods take.
        let policies = group.iter().map(|pod| judge.rules().policy(&pod.template)).collect_vec();
        let describing =
            policies.iter().flat_map(|policy| &policy.budgets).filter(|b| b.spec.workload.is_some());
        let newest = describing.chain(breach.budget()).max_by_key(|budget| judge.rules().edited(budget));
        let edited = newest.and_then(|budget| judge.rules().edited(budget));

        let came_unchecked = |pod: &Pod| {
            let exception = node.site.exception(&pod.uid);
            matches!(exception, Some(Exception::Unchecked | Exception::Unsteered | Exception::Recorded))
        };
        let came_later = |pod: &Pod| edited.is_none() || pod.created > edited;
        let is_by_arrival =
            group.iter().any(|pod| came_later(pod) && (came_unchecked(pod) || !node.has_ledger));
        // A budget that has described one of the pods is gone, and no other has changed since they met.
        let is_bare = |pod: &&&Arc<Pod>| {
            node.site.described.contains(&pod.uid) && !judge.rules().policy(&pod.template).is_described()
        };
        let laid_bare = group.iter().filter(is_bare).filter(|_| group.iter().any(|pod| came_later(pod)));
        let mut responsible = laid_bare.map(|pod| &pod.template.namespace).collect_vec();
        if responsible.is_empty() {
            responsible.extend(newest.map(|budget| &budget.namespace));
        }
        let rank = |pod: &Arc<Pod>| {
            let exceeds = judge.corrected(&node.site, pod).is_some();
            let is_own = responsible.is_empty() || responsible.contains(&&pod.template.namespace);
            let is_culprit = exceeds || (came_later(pod) && came_unchecked(pod));
            let has_budget = !judge.rules().policy(&pod.template).budgets.is_empty();
            // A job loses its work when it is moved.
            let is_job = pod.template.owner.as_ref().is_some_and(Owner::is_job);
            let rank =
                (!is_culprit, pod.template.priority, is_job, Reverse(pod.created), !is_own, has_budget);
            (is_own || exceeds || is_by_arrival).then(|| (rank, pod.clone()))
        };
        group.iter().copied().filter_map(rank).collect_vec()
    });
    ranked.sorted_by_key(|(rank, _)| *rank).map(|(_, pod)| pod).unique_by(|pod| pod.uid.clone()).collect()
}
