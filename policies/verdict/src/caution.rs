//! What a pod's author should hear about it, whichever node it gets.

use itertools::Itertools;
use tailgate_api::{
    Name, nearest,
    node::Node,
    pod::{Engines, Pod},
    units::{Class, Memory, MemoryNeed, Rate},
};

use crate::{lending::NoRole, rules::Rules, stale::Staleness};

/// A declaration may be this many percent of the GPU under the engines' share, for rounding.
const MAY_BE_UNDER: u64 = 2;
/// A declaration may be this many percent of a GPU over its engines' share, for the context and whatever else lies
/// outside that share.
const MAY_BE_OVER: u64 = 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caution {
    UnknownClass {
        class: Class,
        nearest: Option<String>,
    },
    SeveralReplicas {
        container: Name,
        replicas: u32,
    },
    BudgetedAtMaxRate,
    /// The pod asks to yield, and will not on any node.
    NotYielding(NoRole),
    /// The pod's class was profiled with another image.
    Stale(Staleness),
    /// The pod declares other memory than its engines take. Where it declares an amount, `gpu` is the size of GPU on
    /// which the two differ.
    MemoryUnlikeEngines {
        declared: MemoryNeed,
        engines: Engines,
        gpu: Option<Memory>,
    },
}

pub fn cautions<'n>(rules: &Rules, pod: &Pod, nodes: impl Iterator<Item = &'n Node> + Clone) -> Vec<Caution> {
    let mut cautions = several_replicas(pod, nodes.clone());
    cautions.extend(about_class(rules, pod));
    cautions.extend(not_yielding(rules, pod, nodes.clone()).map(Caution::NotYielding));
    cautions.extend(rules.staleness(pod, None).filter(Staleness::has_other_image).map(Caution::Stale));
    cautions.extend(memory_unlike_engines(rules, pod, nodes));
    cautions
}

fn not_yielding<'n>(rules: &Rules, pod: &Pod, nodes: impl Iterator<Item = &'n Node>) -> Option<NoRole> {
    if !pod.template.asks_to_yield() || pod.template.role().is_some() {
        return None;
    }
    let roles = nodes.map(|node| rules.role(node, pod).err());
    let reasons = roles.collect::<Option<Vec<_>>>()?;
    // What keeps it from yielding on a node that lends tells more than that the others do not lend.
    reasons.into_iter().min_by_key(|why| *why == NoRole::NodeDoesNotLend)
}

fn several_replicas<'n>(pod: &Pod, nodes: impl Iterator<Item = &'n Node> + Clone) -> Vec<Caution> {
    // A stack gives a container as many GPUs as it asks for.
    if pod.template.gpu_request.needs.is_some() || pod.template.gpu_request.is_shared() {
        return Vec::new();
    }
    let is_shared =
        |resource: &str| nodes.clone().any(|node| node.pool(resource).is_some_and(|pool| pool.replicas > 1));
    let containers = pod.template.containers.iter().filter(|c| c.replicas > 1 && is_shared(&c.resource));
    containers.map(|c| Caution::SeveralReplicas { container: c.name.clone(), replicas: c.replicas }).collect()
}

fn about_class(rules: &Rules, pod: &Pod) -> Vec<Caution> {
    let (policy, catalog, mut cautions) = (rules.policy(&pod.template), rules.catalog(), Vec::new());
    let Some(class) = &policy.declared.class else { return cautions };
    let profiles = catalog.profiles(class).map(|(_, profile)| profile).collect_vec();
    if profiles.is_empty() {
        let nearest = nearest(class.as_str(), catalog.classes().map(Class::as_str)).map(str::to_owned);
        cautions.push(Caution::UnknownClass { class: class.clone(), nearest });
    }
    let rates = profiles.iter().map(|profile| policy.declared.rate.unwrap_or_else(|| profile.default_rate()));
    if !policy.budgets.is_empty() && rates.chain(policy.declared.rate).contains(&Rate::MAX) {
        cautions.push(Caution::BudgetedAtMaxRate);
    }
    cautions
}

fn memory_unlike_engines<'n>(
    rules: &Rules,
    pod: &Pod,
    nodes: impl Iterator<Item = &'n Node>,
) -> Option<Caution> {
    let policy = rules.policy(&pod.template);
    let engines = pod.template.engines.as_ref().filter(|_| policy.engines(&pod.template).is_none())?;
    let declared = policy.declared.gpu_memory?;
    let differs_on = |total: &Memory| {
        let (declared, taken) = (declared.of(*total).mib(), engines.need().of(*total).mib());
        let percent = total.mib() / 100;
        declared.saturating_add(MAY_BE_UNDER * percent) < taken
            || declared > taken.saturating_add(MAY_BE_OVER * percent)
    };
    let gpu = match declared {
        MemoryNeed::Share(_) if differs_on(&Memory::from_mib(Engines::WHOLE.into())) => None,
        MemoryNeed::Share(_) => return None,
        MemoryNeed::Amount(_) => {
            let pools =
                nodes.filter(|node| pod.constraints.obstacle(node).is_none()).flat_map(|node| &node.pools);
            let mut sizes =
                pools.filter(|pool| pod.template.replicas_in(pool) > 0).filter_map(|pool| pool.memory);
            Some(sizes.find(differs_on)?)
        }
    };
    Some(Caution::MemoryUnlikeEngines { declared, engines: engines.clone(), gpu })
}
