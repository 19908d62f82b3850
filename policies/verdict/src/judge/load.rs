//! The load that a pod puts on one GPU model. Whatever is not known about it is assumed to be the worst.

use std::sync::Arc;

use tailgate_api::{
    Name,
    node::{Node, Pool},
    picker::ListedGpu,
    pod::{Container, Declared, Engines, Gpus, Pod},
    report::PodFacts,
    units::{Class, GpuSetup, Measure, Memory, MemoryNeed, Rate},
};
use tailgate_model::{Tenant, Workload};

use super::Unpredictable;
use crate::{
    excess::corrected,
    rules::{PodPolicy, Rules},
};

/// Something that a verdict assumed because nothing told it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Assumption {
    /// The pod has no class, and counts as always busy.
    NoClass,
    /// The pod's class has no profile, and it counts as always busy. `setup` is `None` where the node does not tell its
    /// model.
    NoProfile { class: Class, setup: Option<GpuSetup> },
    /// Nothing tells the pod's memory, and it counts as taking its share of the GPU's.
    MemoryGuessed(Memory),
    /// The node agent saw it take more than it declares, and it counts as what was seen.
    Corrected,
}

pub(super) struct PodLoad<'a> {
    pub pod: &'a Pod,
    pub policy: Arc<PodPolicy>,
    pub facts: Option<&'a PodFacts>,
    /// The GPU that was chosen for each replica of each of its containers. Empty where none was.
    pub chosen: Vec<Vec<Name>>,
    pub declared: Declared,
    pub profile: Option<&'a Arc<Workload>>,
    /// Its engines, unless a declaration or the node agent's correction takes their place.
    engines: Option<&'a Engines>,
    /// The memory of one context, as the profile has it.
    memory: Option<Memory>,
    /// The CUDA contexts of each one of its containers.
    pub contexts: Vec<Tenant>,
}

/// The GPU memory that is counted for a pod.
#[derive(Clone, Copy)]
pub(super) enum Footprint<'a> {
    /// Once, however many of its containers are on the GPU.
    Declared(MemoryNeed),
    /// Likewise once: the share that its engines take.
    Engines(&'a Engines),
    /// Each container takes this much, as its profile says.
    Profiled(Memory),
    /// Each container counts for the GPU's memory divided by its replicas.
    Guessed,
}

impl Footprint<'_> {
    /// Whether the amount is for the whole pod, and not for each container.
    pub fn counts_once(self) -> bool {
        matches!(self, Self::Declared(_) | Self::Engines(_))
    }
}

impl<'a> PodLoad<'a> {
    pub fn new(
        rules: &'a Rules,
        node: &Node,
        pool: &Pool,
        setup: Option<&GpuSetup>,
        pod: &'a Pod,
        facts: Option<&'a PodFacts>,
    ) -> Self {
        let policy = rules.policy(&pod.template);
        let on = |setup: Option<&GpuSetup>| rules.catalog().workload(policy.declared.class.as_ref()?, setup?);
        // Under MPS, a class with no profile for that mode still has the memory of its time-slicing profile.
        let measured = on(setup).or_else(|| on(setup.map(|setup| setup.model.time_sliced()).as_ref()));
        let (profile, memory) = (on(setup), measured.and_then(|profile| profile.memory()));
        let counts = |profile: &&Arc<Workload>| rules.matches(profile, &pod.template, node.driver.as_deref());
        let profile = profile.filter(counts);
        // The memory of a profile that does not count is still used, where a guess would be less.
        let guess = || {
            let total = rules.gpu_memory(pool, setup)?;
            Some(pod.template.gpu_request.memory.map_or(pool.share_of(total), |need| need.of(total)))
        };
        let memory = memory.filter(|&memory| measured.filter(counts).is_some() || Some(memory) > guess());
        let corrected =
            facts.and_then(|facts| corrected(facts, &policy.declared, profile.map(|p| &**p), pool));
        let mut declared = corrected.unwrap_or_else(|| policy.declared.clone());
        // A correction does not know the memory of a profile that does not count, and must not lower it.
        let kept = memory.filter(|_| profile.is_none() && policy.declared.gpu_memory.is_none());
        let kept = kept.map(|each| each.times(declared.contexts.map_or(1, |contexts| contexts.get().into())));
        if matches!(declared.gpu_memory, Some(MemoryNeed::Amount(seen)) if Some(seen) <= kept) {
            declared.gpu_memory = None;
        }
        let is_memory_corrected = declared.gpu_memory != policy.declared.gpu_memory;
        let engines = policy.engines(&pod.template).filter(|_| !is_memory_corrected);
        let profile = profile.filter(|_| declared.class.is_some());
        // A request may pass through every process of a pod, so each counts at the pod's whole rate.
        let tenant = profile.map_or_else(Tenant::busy, |profile| {
            let rate = declared.rate.unwrap_or_else(|| profile.default_rate());
            Tenant::profiled(profile.clone(), rate, declared.burst.unwrap_or_else(|| profile.default_burst()))
        });
        let contexts = vec![tenant; declared.contexts.map_or(1, |contexts| contexts.get() as usize)];
        Self { pod, policy, facts, chosen: Vec::new(), declared, profile, engines, memory, contexts }
    }

    pub fn with_chosen(mut self, pool: &'a Pool, listed: Option<&[ListedGpu]>) -> Self {
        if let Some((listed, gpus)) = listed.zip(self.pod.template.gpus()) {
            let mut devices = gpus.for_each_replica().map_while(|index| listed.get(usize::from(index)));
            let of = |container: &Container| {
                devices
                    .by_ref()
                    .take((container.replicas as usize).min(Gpus::MOST))
                    .map(|gpu| gpu.uuid.clone())
                    .collect()
            };
            self.chosen = self.containers(pool).map(of).collect();
        }
        self
    }

    pub fn containers(&self, pool: &'a Pool) -> impl Iterator<Item = &'a Container> + use<'a> {
        self.pod.template.containers.iter().filter(|container| pool.serves(&container.resource))
    }

    /// Whether the pod always has work for the GPU, as a batch job does. A pod with no profile is assumed to.
    pub fn is_always_busy(&self) -> bool {
        self.profile.is_none_or(|profile| {
            let serves_requests = profile.has(Measure::default().metric);
            !serves_requests || self.declared.rate.unwrap_or_else(|| profile.default_rate()) == Rate::MAX
        })
    }

    pub fn footprint(&self) -> Footprint<'a> {
        match (self.declared.gpu_memory, self.memory) {
            // A loan counts as all the memory, because no exception lets another pod past that limit.
            _ if self.pod.template.gpu_request.is_loan => Footprint::Declared(MemoryNeed::Share(10_000)),
            (Some(need), _) => self.engines.map_or(Footprint::Declared(need), Footprint::Engines),
            (None, Some(memory)) => Footprint::Profiled(memory.times(self.contexts.len() as u64)),
            (None, None) => {
                self.pod.template.gpu_request.memory.map_or(Footprint::Guessed, Footprint::Declared)
            }
        }
    }

    /// Why it has no profile, if it has none.
    pub fn unprofiled(&self, setup: Option<&GpuSetup>) -> Unpredictable {
        match (&self.declared.class, setup) {
            (None, _) => Unpredictable::NoClass,
            (_, None) => Unpredictable::UnknownModel,
            (_, Some(setup)) => Unpredictable::NoProfile(setup.clone()),
        }
    }

    pub fn assumptions(
        &self,
        setup: Option<&GpuSetup>,
        share: Option<Memory>,
    ) -> impl Iterator<Item = Assumption> {
        let busy = self.profile.is_none().then(|| match self.policy.declared.class.clone() {
            Some(class) => Assumption::NoProfile { class, setup: setup.cloned() },
            None => Assumption::NoClass,
        });
        let corrected = self.declared != self.policy.declared;
        let guessed = share.filter(|_| matches!(self.footprint(), Footprint::Guessed));
        let busy = if corrected { Some(Assumption::Corrected) } else { busy };
        busy.into_iter().chain(guessed.map(Assumption::MemoryGuessed))
    }
}
