//! The smallest changes that would let a pod in. Each is made on a copy of the cluster, and shown only if the
//! verdict then opens a node.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    Name,
    budget::Budget,
    keys, list, nearest,
    node::{Node, Pool, Taint},
    pod::{Constraints, Declared, Pod},
    units::{Class, Df, Memory, MemoryNeed, Metric, Rate, Span},
};
use tailgate_verdict::{
    judge::{Breach, Harm, Judge, Verdict},
    site::Site,
    world::World,
};

use super::{assess, what_if::WhatIf};
use crate::{Advisor, is_clear, shape};

/// Changes are tried on this many of the nodes that are nearest to open.
const NODES_TRIED: usize = 4;

#[derive(Debug, Serialize)]
pub struct Remedy {
    #[serde(flatten)]
    pub change: Change,
    /// The node that then takes the pod. `None` for a new one.
    pub node: Option<Name>,
    pub text: String,
}

#[derive(Debug, Serialize)]
#[serde(tag = "change", rename_all = "camelCase")]
pub enum Change {
    /// The highest rate that fits, to two digits, down to a hundredth of the present one. It is not offered for a
    /// Job that runs back to back.
    Rate { rate: Rate },
    /// The most whole GiB that fit.
    Memory { memory: MemoryNeed },
    /// The lowest maxDF or maxLatency, to two digits, for each budget that closes the node.
    Budgets { budgets: Vec<Raised> },
    /// A stale profile renewed, a misspelt class corrected, or a profiled class that would fit in the pod's place.
    /// The pod's own profile may differ.
    Profile { like: Class },
    /// The label that makes batch work yield.
    Yield,
    /// Move one other pod to a node that takes it.
    Move { pod: String, to: Name },
    /// A cordoned node would take the pod.
    Uncordon,
    /// A node would take it without its `nodeName`, or without its `nodeSelector` and node affinity.
    Unpin,
    /// A new node like an existing one would take it.
    AddGpu,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Raised {
    budget: String,
    #[serde(rename = "maxDF")]
    max_df: Option<Df>,
    max_latency: Option<Span>,
}

/// `judged` has the nodes nearest to open first.
pub fn find<'a>(advisor: &'a Advisor, world: &World, pod: &Pod, judged: &[(&Site, Verdict)]) -> Vec<Remedy> {
    let near = judged.iter().filter(|(_, verdict)| verdict.obstacle.is_none()).take(NODES_TRIED);
    let budgets = world.rules.budgets().map(|budget| Budget::clone(budget)).collect_vec();
    let what_if = |(site, _): &(&Site, _)| WhatIf {
        advisor,
        budgets: budgets.clone(),
        site: Site::clone(site),
        pod: pod.clone(),
    };
    let what_ifs: Vec<WhatIf<'a>> = near.map(what_if).collect();
    let lightest = |remedy: fn(&WhatIf<'a>) -> Option<(f64, Remedy)>| {
        what_ifs.iter().filter_map(remedy).min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, remedy)| remedy)
    };
    let remedies = [
        judged.iter().find_map(|(site, _)| uncordon(&advisor.judge(), world, site, pod)),
        unpin(&advisor.judge(), world, pod),
        what_ifs.iter().find_map(WhatIf::yielding),
        what_ifs.iter().find_map(WhatIf::profile),
        lightest(WhatIf::lower_rate),
        lightest(WhatIf::lower_memory),
        lightest(WhatIf::raise_budgets),
        what_ifs.iter().find_map(|what_if| what_if.move_one(world)),
        one_more_gpu(&advisor.judge(), world, pod).filter(|_| !names_its_node(world, pod)),
    ];
    remedies.into_iter().flatten().collect()
}

impl WhatIf<'_> {
    fn remedy(&self, change: Change, text: String) -> Remedy {
        let node = self.site.node.name.clone();
        Remedy { change, text: format!("{text}: then it fits on {node}."), node: Some(node) }
    }

    fn yielding(&self) -> Option<Remedy> {
        let template =
            self.pod.template.edited(|spec| _ = spec.labels.insert(keys::YIELD.into(), "true".into()));
        let what_if = Self { pod: Pod { template: Arc::new(template), ..self.pod.clone() }, ..self.clone() };
        let is_batch = self.advisor.world.rules.policy(&self.pod.template).is_batch;
        let text = format!(
            "Give it the label {}=true, so that it waits for servers and may be evicted for one",
            keys::YIELD
        );
        (is_batch && self.pod.node.is_none() && self.site.node.lends() && what_if.passes())
            .then(|| self.remedy(Change::Yield, text))
    }

    fn lower_rate(&self) -> Option<(f64, Remedy)> {
        let declared = self.declared(&self.pod);
        let mut setups = self.site.node.pools.iter().flat_map(|pool| pool.setups());
        let profile = setups.find_map(|setup| {
            self.advisor.world.rules.catalog().workload(declared.class.as_ref()?, &setup)
        })?;
        let now = declared.rate.unwrap_or_else(|| profile.default_rate());
        // Nobody sends requests to a Job or a batch command.
        if now == Rate::MAX && (shape::is_job(&self.pod) || !profile.has(Metric::Response)) {
            return None;
        }
        // A rate under a hundredth of the present one is not suggested, since that would be another workload.
        let range = now.per_second().map_or(0.1..1e5, |now| now / 100.0..now);
        let rates =
            two_digit_numbers().filter(|rate| range.contains(rate)).filter_map(Rate::paced).collect_vec();
        let rate = self.highest(&rates, |rate| Declared { rate: Some(rate), ..Declared::default() })?;
        let place = self.place_of(keys::RATE, "rate", |declared| declared.rate.is_some());
        let now = if now == Rate::MAX { "back to back".into() } else { now.to_string() };
        let text = format!("Send it at most {rate} requests a second, not {now}, and say so in {place}");
        Some((-rate.per_second()?, self.remedy(Change::Rate { rate }, text)))
    }

    fn lower_memory(&self) -> Option<(f64, Remedy)> {
        let total = self.verdict().breaches.iter().find_map(|breach| match breach.harm {
            Harm::Memory { total, .. } => Some(total),
            _ => None,
        })?;
        let gibibytes = (1..=total.mib() / 1024).collect_vec();
        let need = |gibibytes| MemoryNeed::Amount(Memory::from_mib(gibibytes * 1024));
        let most =
            self.highest(&gibibytes, |gib| Declared { gpu_memory: Some(need(gib)), ..Declared::default() })?;
        let place = self.place_of(keys::GPU_MEMORY, "gpuMemory", |declared| declared.gpu_memory.is_some());
        let stack = self.site.node.stack().filter(|_| self.pod.template.gpu_request.memory.is_some());
        let place =
            stack.map_or(place, |stack| format!("its request to {} ({})", stack.name, stack.resource));
        // A declaration changes what counts, and not what an engine takes.
        let how = if self.pod.template.engines.is_some() { ", by lowering its engine's share" } else { "" };
        let text = format!("Keep it within {} of GPU memory{how}, and say so in {place}", need(most));
        Some((-(most as f64), self.remedy(Change::Memory { memory: need(most) }, text)))
    }

    fn raise_budgets(&self) -> Option<(f64, Remedy)> {
        let (mut what_if, mut verdict) = (self.clone(), self.verdict());
        let excess = verdict.breaches.iter().map(Breach::excess).fold(0.0, f64::max);
        // A search for the worst group may stop at the first that is over the limit, so one raise may not do.
        for _ in 0..4 {
            for breach in &verdict.breaches {
                let Harm::Latency { budget, forecast } = &breach.harm else { return None };
                let is_it =
                    |known: &&mut Budget| known.namespace == budget.namespace && known.name == budget.name;
                let spec = &mut what_if.budgets.iter_mut().find(is_it)?.spec;
                let (df, upper) = (forecast.prediction.upper_df()?, forecast.prediction.shared?.upper);
                if spec.max_df.is_some_and(|most| most.get() < df) {
                    spec.max_df = Df::new(round_up(df)?);
                }
                if spec.max_latency.is_some_and(|most| most.0 < upper) {
                    let micros = round_up(upper.as_secs_f64() * 1e3)? * 1e3;
                    spec.max_latency = Some(Span(Duration::from_micros(micros.round() as u64)));
                }
            }
            verdict = what_if.verdict();
        }
        let changed = what_if.budgets.iter().zip(&self.budgets).filter(|(new, old)| new != old);
        let raised = |(new, old): (&Budget, &Budget)| Raised {
            budget: new.to_string(),
            max_df: new.spec.max_df.filter(|_| new.spec.max_df != old.spec.max_df),
            max_latency: new.spec.max_latency.filter(|_| new.spec.max_latency != old.spec.max_latency),
        };
        let budgets = changed.map(raised).collect_vec();
        let text = format!("Raise {}", budgets.iter().format(", and "));
        (is_clear(&verdict) && !budgets.is_empty())
            .then(|| (excess, self.remedy(Change::Budgets { budgets }, text)))
    }

    /// Suggests profiling the pod. What its profile would show is unknown, so this asks whether any existing profile
    /// would let it in.
    fn profile(&self) -> Option<Remedy> {
        let catalog = self.advisor.world.rules.catalog();
        let setup = &self.site.node.pools.iter().find_map(|pool| pool.setups().next())?;
        let classes =
            catalog.classes().filter(|class| catalog.workload(class, setup).is_some()).collect_vec();
        let breaches = self.verdict().breaches;
        let involved = breaches.iter().flat_map(|breach| breach.neighbours.iter().chain([&breach.victim]));
        let is_unprofiled =
            |pod: &&Arc<Pod>| self.declared(pod).class.is_none_or(|class| !classes.contains(&&class));
        let unprofiled = involved.filter(is_unprofiled).unique_by(|pod| &pod.uid).collect_vec();
        let as_class = |class: &Class| Declared { class: Some(class.clone()), ..Declared::default() };

        let correction = |pod: &&Arc<Pod>| {
            let typed = self.declared(pod).class?;
            let meant: Class = nearest(typed.as_str(), classes.iter().map(|c| c.as_str()))?.parse().ok()?;
            let text = format!("Correct the class of {pod} from {typed} to {meant}");
            let passes = self.clone().declaring(pod, &as_class(&meant)).passes();
            passes.then(|| self.remedy(Change::Profile { like: meant }, text))
        };
        let supposition = |like: &&Class| {
            let what_if =
                unprofiled.iter().fold(self.clone(), |what_if, pod| what_if.declaring(pod, &as_class(like)));
            let text = format!(
                "Profile {} with `tailgate profile{}`, and name the class in a budget's workload or in {}. \
                 Suppose it proves as light as {like}",
                list(&unprofiled),
                shape::sharing_flag(setup.sharing),
                keys::CLASS
            );
            let passes = !unprofiled.is_empty() && what_if.passes();
            passes.then(|| self.remedy(Change::Profile { like: Class::clone(like) }, text))
        };
        let renewal = || {
            let rules = &self.advisor.world.rules;
            let stale =
                rules.staleness(&self.pod, Some(&self.site.node)).filter(|stale| stale.counts_as_unknown)?;
            let text = format!(
                "Run `{}`. Suppose it proves as light as class {} was",
                shape::profile_command(rules, &self.pod, stale.setup.sharing),
                stale.class
            );
            self.passes_with_stale_profiles()
                .then(|| self.remedy(Change::Profile { like: stale.class }, text))
        };
        renewal()
            .or_else(|| unprofiled.iter().find_map(correction))
            .or_else(|| classes.iter().find_map(supposition))
    }

    fn move_one(&self, world: &World) -> Option<Remedy> {
        let judge = self.advisor.judge();
        self.site.residents.iter().sorted_by_key(|other| other.uid == self.pod.uid).find_map(|other| {
            let is_own = other.uid == self.pod.uid;
            let rest = Self { site: self.site.without(|resident| resident.uid == other.uid), ..self.clone() };
            let to = (is_own || rest.passes()).then(|| destination(&judge, world, other))??;
            let (change, text) =
                (Change::Move { pod: other.to_string(), to: to.clone() }, format!("Move {other} to {to}"));
            Some(match is_own {
                true => Remedy { change, node: Some(to), text: format!("{text}, where it fits.") },
                false => self.remedy(change, text),
            })
        })
    }
}

/// Another node that takes the pod within every limit; the fullest, so that empty GPUs stay empty.
fn destination(judge: &Judge, world: &World, pod: &Pod) -> Option<Name> {
    let newcomer = Pod { node: None, started: false, ..pod.clone() };
    let others = world.sites().filter(|site| site.resident(&pod.uid).is_none() && !site.lacks_slots(pod));
    let mut fullest_first = others.sorted_by_key(|site| std::cmp::Reverse(site.residents.len()));
    fullest_first
        .find(|site| is_clear(&assess(judge, world, site, &newcomer)))
        .map(|site| site.node.name.clone())
}

fn uncordon(judge: &Judge, world: &World, site: &Site, pod: &Pod) -> Option<Remedy> {
    let mut node = Node::clone(Some(&site.node).filter(|node| node.is_cordoned() && pod.node.is_none())?);
    node.taints.retain(|taint| !taint.is_cordon());
    let (name, text) = (node.name.clone(), format!("Uncordon {}: then it fits there.", node.name));
    let is_open = is_clear(&assess(judge, world, &Site { node: Arc::new(node), ..site.clone() }, pod));
    is_open.then_some(Remedy { change: Change::Uncordon, node: Some(name), text })
}

/// Whether the pod has a `nodeName`, and has yet to be created.
fn names_its_node(world: &World, pod: &Pod) -> bool {
    pod.node.as_ref().and_then(|node| world.site(node)).is_some_and(|site| site.resident(&pod.uid).is_none())
}

/// Lets the scheduler choose where the pod's own spec does not.
fn unpin(judge: &Judge, world: &World, pod: &Pod) -> Option<Remedy> {
    let Constraints { tolerations, node_selector, node_affinity, ties } = &*pod.constraints;
    let pins = [
        (names_its_node(world, pod), "nodeName"),
        (pod.node.is_none() && !node_selector.is_empty(), "nodeSelector"),
        (pod.node.is_none() && node_affinity.is_some(), "node affinity"),
    ];
    let pins = Some(pins.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).join(" and "))
        .filter(|pins| !pins.is_empty())?;
    let constraints = match pod.node {
        Some(_) => pod.constraints.clone(),
        None => Arc::new(Constraints {
            tolerations: tolerations.clone(),
            ties: ties.clone(),
            ..Constraints::default()
        }),
    };
    let free = Pod { node: None, constraints, ..pod.clone() };
    let node = &world.sites().find(|site| is_clear(&assess(judge, world, site, &free)))?.node.name;
    let text = format!("Remove its {pins}: then it fits on {node}.");
    Some(Remedy { change: Change::Unpin, node: Some(node.clone()), text })
}

fn one_more_gpu(judge: &Judge, world: &World, pod: &Pod) -> Option<Remedy> {
    let fresh = |node: &Node, gpus: u32| {
        let pool = |pool: &Pool| Pool {
            gpus: gpus.min(pool.gpus),
            slots: gpus.min(pool.gpus) * pool.replicas,
            ..pool.clone()
        };
        let lasting = |taint: &&Taint| !taint.key.starts_with("node.kubernetes.io/");
        let taints = node.taints.iter().filter(lasting).cloned().collect();
        Site::empty(Node {
            name: "new".into(),
            labels: node.labels.without("kubernetes.io/hostname"),
            taints,
            pools: node.pools.iter().map(pool).collect(),
            ..node.clone()
        })
    };
    let newcomer = Pod { node: None, ..pod.clone() };
    // A pod that names its GPUs, or shares a claim, would not go there.
    let gpu_request = &pod.template.gpu_request;
    let nodes =
        world.nodes.iter().filter(|_| gpu_request.resource_claim().is_none() && gpu_request.only.is_empty());
    let requests = &pod.template.scheduling().requests;
    let mut sites =
        nodes.filter(|node| node.capacity.allocatable.lacks(requests).is_none()).map(|node| &node.site);
    let (node, gpus) = sites.find_map(|site| {
        let most = site.node.pools.iter().map(|pool| pool.gpus).max()?;
        Some((
            &site.node,
            (1..=most).find(|&gpus| is_clear(&judge.assess(&fresh(&site.node, gpus), &newcomer)))?,
        ))
    })?;
    let gpus = if gpus == 1 { "one more GPU".into() } else { format!("{gpus} more GPUs") };
    let text = format!("Add {gpus}, on a new node like {}: then it fits there.", node.name);
    Some(Remedy { change: Change::AddGpu, node: None, text })
}

/// 0.001, 0.0011 and so on up to 990,000: the numbers that people type.
fn two_digit_numbers() -> impl Iterator<Item = f64> {
    (-4..=4)
        .cartesian_product(10..100)
        .filter_map(|(exponent, digits)| format!("{digits}e{exponent}").parse().ok())
}

fn round_up(value: f64) -> Option<f64> {
    two_digit_numbers().find(|&number| number >= value)
}

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let df = self.max_df.map(|df| format!("maxDF to {df}"));
        let mut limits = df.into_iter().chain(self.max_latency.map(|most| format!("maxLatency to {most}")));
        write!(f, "budget {}'s {}", self.budget, limits.join(" and "))
    }
}
