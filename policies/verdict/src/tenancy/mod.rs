//! What an administrator lets each namespace declare and close, and what each takes.

mod usage;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use tailgate_api::{
    Name,
    budget::Action,
    node::Node,
    pod::{Declared, Pod},
    settings::Bounds,
    units::{Class, Rate},
};
use tailgate_model::Catalog;
pub use usage::Usage;

use crate::rules::Rules;

/// A bound that a pod is past. It displays as what its owner is told.
#[derive(Debug, Clone, PartialEq)]
pub enum PastBound {
    Class { allowed: Vec<Class> },
    Rate { least: Rate },
    ClosedGpus { most: u32 },
}

/// Changes a declaration to what is believed of it, and returns the bound that it is past.
pub fn apply(bounds: &Bounds, declared: &mut Declared, catalog: &Catalog) -> Option<PastBound> {
    let class = declared.class.as_ref()?;
    if let Some(allowed) = bounds.classes.as_ref().filter(|allowed| !allowed.contains(class)) {
        declared.class = None;
        return Some(PastBound::Class { allowed: allowed.clone() });
    }
    let least = bounds.least_rate?;
    // A pod that declares no rate has that of its profile, which may differ between GPU models.
    let profiles = catalog.profiles(class).map(|(_, profile)| profile);
    let rates = profiles.map(|profile| declared.rate.unwrap_or_else(|| profile.default_rate())).collect_vec();
    rates.iter().any(|rate| *rate < least).then(|| {
        declared.rate = Some(rates.iter().fold(least, |most, &rate| if rate > most { rate } else { most }));
        PastBound::Rate { least }
    })
}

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
