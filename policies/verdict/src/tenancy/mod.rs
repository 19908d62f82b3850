//! What an administrator lets each namespace declare and close, and what each takes.

mod usage;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use tailgate_api::{Name, budget::Action, node::Node, pod::Pod};
pub use usage::Usage;

use crate::rules::Rules;

impl Rules {
    /// The UIDs of the pods whose budgets would close more GPUs than their namespace may. `nodes` finds a node by name.
    ///
    /// A GPU counts once a pod on it has a budget that is enforced. The pods that run come first, the oldest first.
    /// A pod that waits counts as taking GPUs of its own, since it may.
    pub fn past_closed_gpus<'a>(
        &self,
        pods: impl Iterator<Item = &'a Pod>,
        nodes: impl Fn(&str) -> Option<&'a Node>,
    ) -> HashSet<Name> {
        let mut past = HashSet::new();
        if self.settings().namespace_bounds.values().all(|bounds| bounds.closed_gpus.is_none()) {
            return past;
        }
        let closing = pods.filter_map(|pod| {
            let most = self.bounds(&pod.template)?.closed_gpus?;
            let closes = self.policy(&pod.template).budgets.iter().any(|b| b.spec.action != Action::Annotate);
            closes.then_some((pod, most))
        });
        let (mut in_all, mut on_node) = (HashMap::<&str, u32>::new(), HashMap::<_, u32>::new());
        for (pod, most) in closing.sorted_by_key(|(pod, _)| (pod.node.is_none(), pod.created, &pod.name)) {
            let slots = pod.template.slots.iter().fold(0, |sum: u32, (_, slots)| sum.saturating_add(*slots));
            let here = on_node.entry((pod.namespace(), pod.node.as_deref())).or_default();
            let gpus = pod
                .node
                .as_deref()
                .and_then(&nodes)
                .map(|node| node.pools.iter().map(|p| p.gpus).sum::<u32>());
            let more = gpus.map_or(slots, |gpus| slots.min(gpus.saturating_sub(*here)));
            let closed = in_all.entry(pod.namespace()).or_default();
            if closed.saturating_add(more) > most {
                past.insert(pod.uid.clone());
            } else {
                *closed += more;
                *here += more;
            }
        }
        past
    }
}
