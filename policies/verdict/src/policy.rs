//! What the rules make of one pod, and the bounds of a namespace on what its pods declare.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    budget::Budget,
    offender::Offence,
    pod::{Declared, Engines, Template},
    settings::Bounds,
    units::{Class, GpuSetup, Metric, Rate, Span},
};
use tailgate_model::Catalog;

/// What the rules make of one pod template.
#[derive(Debug, PartialEq)]
pub struct PodPolicy {
    /// The budgets that select it, by name.
    pub budgets: Vec<Arc<Budget>>,
    /// The declaration that counts. What a budget says of the pod wins over the pod's own word, and the first budget to
    /// give a field wins. The namespace's bounds apply last.
    pub declared: Declared,
    /// The pod is never held, because it is exempt or the cluster is in audit mode.
    pub unguarded: bool,
    /// The setups for which its class has a profile that does not count for it, whatever the driver.
    pub unmatched: Vec<GpuSetup>,
    /// The pod asks to yield, and neither a budget nor a PodDisruptionBudget selects it.
    pub yields: bool,
    /// The pod is batch work: it belongs to a Job, yields, or always has work by its class or its rate.
    pub is_batch: bool,
    /// How a job of the same program has lately failed to yield.
    pub offence: Option<Offence>,
}

impl PodPolicy {
    /// The time to yield for which a job of the same program was evicted.
    pub(crate) fn known_time_to_yield(&self) -> Option<Span> {
        match self.offence? {
            Offence::TimeToYield(time) => Some(time),
            Offence::Observed | Offence::Lapse(_) => None,
        }
    }

    /// None of its budgets forbids lending its idle time.
    pub fn lends(&self) -> bool {
        self.budgets.iter().all(|budget| budget.spec.lends())
    }

    /// The pod's engines, if no declaration takes their place.
    pub fn engines<'t>(&self, template: &'t Template) -> Option<&'t Engines> {
        template.engines.as_ref().filter(|engines| !engines.overruled && !self.has_memory_from_budget())
    }

    /// One of its budgets says what it takes.
    pub fn is_described(&self) -> bool {
        self.budgets.iter().any(|budget| budget.spec.workload.is_some())
    }

    /// One of its budgets says how much GPU memory it takes.
    pub(crate) fn has_memory_from_budget(&self) -> bool {
        self.budgets.iter().filter_map(|budget| budget.spec.workload.as_ref()).any(|w| w.gpu_memory.is_some())
    }
}

/// A bound that a pod is past. It displays as what its owner is told.
#[derive(Debug, Clone, PartialEq)]
pub enum PastBound {
    Class { allowed: Vec<Class> },
    Rate { least: Rate },
    ClosedGpus { most: u32 },
}

/// Changes a declaration to what is believed of it, and returns the bound that it is past.
pub(crate) fn apply_bounds(bounds: &Bounds, declared: &mut Declared, catalog: &Catalog) -> Option<PastBound> {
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

/// Whether the declaration is that of a pod which always has work for the GPU.
pub(crate) fn is_declared_busy(declared: &Declared, catalog: &Catalog) -> bool {
    let mut profiles = declared.class.iter().flat_map(|class| catalog.profiles(class));
    declared.rate == Some(Rate::MAX)
        || profiles.any(|(_, profile)| {
            !profile.has(Metric::Response) || (declared.rate.is_none() && profile.default_rate() == Rate::MAX)
        })
}

/// What a pod and its budgets say of it.
pub(crate) fn declaration(template: &Template, budgets: &[Arc<Budget>]) -> Declared {
    let described = budgets.iter().filter_map(|budget| budget.spec.workload.as_ref());
    described.rfold(template.declared.clone(), |below, above| above.or(&below))
}
