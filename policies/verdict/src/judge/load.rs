//! The load that a pod puts on one GPU model. Whatever is not known about it is assumed to be the worst.

use std::sync::Arc;

use tailgate_api::{
    Name,
    ledger::Arrival,
    node::{Node, Pool},
    picker::ListedGpu,
    pod::{Container, Declared, Engines, Gpus, Pod, Role},
    report::PodFacts,
    units::{Class, GpuSetup, Memory, MemoryNeed, Rate},
};
use tailgate_model::{Tenant, Workload};

use super::Unpredictable;
use crate::{
    excess::corrected,
    lending::{NoRole, played},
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
    /// Nothing tells the pod's memory, and the node's stack books all of a GPU's for it.
    BooksAll,
    /// The pod reaches a GPU without having asked for one.
    Stowaway,
    /// The node agent saw it take more than it declares, and it counts as what was seen.
    Corrected,
    /// The pod asks to yield or was bound to, and counts as if it did not.
    NotYielding(NoRole),
}

pub(super) struct PodLoad<'a> {
    pub pod: &'a Pod,
    pub policy: Arc<PodPolicy>,
    pub facts: Option<&'a PodFacts>,
    /// The GPU that was chosen for each replica of each of its containers. Empty where none was.
    pub chosen: Vec<Vec<Name>>,
    pub arrival: Option<Arrival>,
    pub declared: Declared,
    pub profile: Option<&'a Arc<Workload>>,
    /// The memory that it books with its stack.
    booked: Option<MemoryNeed>,
    /// Its engines, unless a declaration or the node agent's correction takes their place.
    engines: Option<&'a Engines>,
    /// The memory of one context, as the profile has it.
    memory: Option<Memory>,
    /// The memory that the library keeps a job to, unless the agent has seen it take more.
    enforced_memory: Option<Memory>,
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

    /// The amount for a pod with so many containers, on a GPU with `total` memory. `None` if it would be a guess.
    pub fn amount(self, containers: usize, total: Option<Memory>) -> Option<Memory> {
        match self {
            Self::Declared(MemoryNeed::Amount(amount)) => Some(amount),
            Self::Declared(share) => Some(share.of(total?)),
            Self::Engines(engines) => Some(engines.need().of(total?)),
            Self::Profiled(each) => Some(each.times(containers as u64)),
            Self::Guessed => None,
        }
    }
}

/// The memory that a pod declares, or that its profile has, on one of the pool's GPUs.
pub(crate) fn stated_memory(rules: &Rules, node: &Node, pool: &Pool, pod: &Pod) -> Option<Memory> {
    let setups = pool.setups().map(Some).chain(pool.models.is_empty().then_some(None));
    let amounts = setups.map(|setup| {
        let load = PodLoad::new(rules, node, pool, setup.as_ref(), pod, None);
        load.stated_footprint().amount(load.containers(pool).count(), rules.gpu_memory(pool, setup.as_ref()))
    });
    amounts.collect::<Option<Vec<_>>>()?.into_iter().max()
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
        let total = || rules.gpu_memory(pool, setup);
        // Where a stack gives all of a GPU's memory, it may have been set to count more than there is.
        let gives_all = node.stack().is_some_and(|stack| stack.gives_all_memory);
        let booked = pod.template.gpu_request.memory.map(|need| match total().filter(|_| gives_all) {
            Some(total) if need.of(total) > total => MemoryNeed::Amount(total),
            _ => need,
        });
        // The memory of a profile that does not count is still used, where a guess would be less.
        let guess = || total().map(|total| booked.map_or(pool.share_of(total), |need| need.of(total)));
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
            // A job has no rate to keep to, also where it fails to yield.
            let is_job = pod.template.asks_to_yield() && policy.budgets.is_empty();
            let rate =
                if is_job { Rate::MAX } else { declared.rate.unwrap_or_else(|| profile.default_rate()) };
            Tenant::profiled(profile.clone(), rate, declared.burst.unwrap_or_else(|| profile.default_burst()))
        });
        let library = facts.and_then(|facts| facts.library.as_ref());
        let tenant = match pod.template.role().and_then(|role| played(role, &policy, library).ok()) {
            Some(Role::Job { .. }) => {
                let measured = library.and_then(|seen| seen.time_to_yield).or(policy.known_time_to_yield());
                tenant.yielding(measured.map(|time| time.0))
            }
            Some(Role::Server) => tenant.signalling(),
            None => tenant,
        };
        let enforced_memory = match pod.template.role() {
            Some(Role::Job { memory }) if is_memory_corrected => Some(memory).filter(
                |&most| matches!(declared.gpu_memory, Some(MemoryNeed::Amount(seen)) if seen <= most),
            ),
            Some(Role::Job { memory }) => Some(memory),
            Some(Role::Server) | None => None,
        };
        let contexts = vec![tenant; declared.contexts.map_or(1, |contexts| contexts.get() as usize)];
        let chosen = Vec::new();
        Self {
            pod,
            policy,
            facts,
            chosen,
            arrival: None,
            declared,
            profile,
            booked,
            engines,
            memory,
            enforced_memory,
            contexts,
        }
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
        self.contexts.iter().any(Tenant::is_always_busy)
    }

    /// The pod was bound as a job. A budget that selects it later gives it no right to keep servers away.
    pub fn is_job(&self) -> bool {
        matches!(self.pod.template.role(), Some(Role::Job { .. }))
    }

    /// It has no profile, and its memory is a guess. Under a budget such a pod fits only alone in any case.
    pub fn is_wholly_unknown(&self) -> bool {
        self.profile.is_none()
            && self.policy.budgets.is_empty()
            && matches!(self.footprint(), Footprint::Guessed)
    }

    pub fn footprint(&self) -> Footprint<'a> {
        let enforced = self.enforced_memory.map(MemoryNeed::Amount);
        enforced.map_or_else(|| self.stated_footprint(), Footprint::Declared)
    }

    fn stated_footprint(&self) -> Footprint<'a> {
        match (self.declared.gpu_memory, self.memory) {
            // A loan counts as all the memory, because no exception lets another pod past that limit.
            _ if self.pod.template.gpu_request.is_loan => Footprint::Declared(MemoryNeed::Share(10_000)),
            (Some(need), _) => self.engines.map_or(Footprint::Declared(need), Footprint::Engines),
            (None, Some(memory)) => Footprint::Profiled(memory.times(self.contexts.len() as u64)),
            (None, None) => self.booked.map_or(Footprint::Guessed, Footprint::Declared),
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
        node: &Node,
    ) -> impl Iterator<Item = Assumption> + use<> {
        let busy = self.profile.is_none().then(|| match self.policy.declared.class.clone() {
            Some(class) => Assumption::NoProfile { class, setup: setup.cloned() },
            None => Assumption::NoClass,
        });
        let corrected = self.declared != self.policy.declared;
        let guessed = share.filter(|_| matches!(self.footprint(), Footprint::Guessed));
        let busy = if corrected { Some(Assumption::Corrected) } else { busy };
        let books_all = node.stack().is_some_and(|stack| stack.gives_all_memory);
        let guessed = guessed
            .map(|share| if books_all { Assumption::BooksAll } else { Assumption::MemoryGuessed(share) });
        let stowaway = self.pod.template.gpu_request.is_stowaway().then_some(Assumption::Stowaway);
        [stowaway, busy, guessed].into_iter().flatten()
    }
}
