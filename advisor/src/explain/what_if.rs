//! A copy of one pod and one node, to make a change on and judge again.

use std::sync::Arc;

use tailgate_api::{
    budget::Budget,
    pod::{Declared, Pod},
    settings::Settings,
};
use tailgate_verdict::{
    judge::{Judge, Verdict},
    site::Site,
};

use crate::{Advisor, is_clear};

/// A pod and the node that it is judged on, with everything that a remedy may change.
#[derive(Clone)]
pub struct WhatIf<'a> {
    pub advisor: &'a Advisor,
    pub budgets: Vec<Budget>,
    pub site: Site,
    pub pod: Pod,
}

impl WhatIf<'_> {
    pub fn verdict(&self) -> Verdict {
        self.verdict_under(self.advisor.world.rules.settings().clone())
    }

    pub(crate) fn passes_with_stale_profiles(&self) -> bool {
        let mut settings = self.advisor.world.rules.settings().clone();
        settings.profiles_must_match.clear();
        is_clear(&self.verdict_under(settings))
    }

    fn verdict_under(&self, settings: Settings) -> Verdict {
        let rules = self.advisor.world.rules.revised(self.budgets.clone(), settings);
        let rules = rules.with_unprotected(self.advisor.world.rules.unprotected().clone());
        Judge::thorough(&rules, &self.advisor.predictor).assess_binding(&self.site, &self.pod)
    }

    pub fn passes(&self) -> bool {
        is_clear(&self.verdict())
    }

    pub fn declared(&self, pod: &Pod) -> Declared {
        self.advisor.world.rules.policy(&pod.template).declared.clone()
    }

    /// Declares something of a pod, and of its replicas here; also in each budget that says otherwise.
    pub fn declaring(mut self, pod: &Pod, said: &Declared) -> Self {
        let edit = |other: &Pod| {
            let is_meant = other.uid == pod.uid || other.template.is_sibling(&pod.template);
            let declared = if is_meant { said.or(&other.template.declared) } else { return other.clone() };
            let template = other.template.edited(|spec| {
                spec.declared = declared;
                // A stack goes by the request, so that has to change too.
                spec.gpu_request.memory = spec.gpu_request.memory.map(|own| said.gpu_memory.unwrap_or(own));
            });
            Pod { template: Arc::new(template), ..other.clone() }
        };
        self.pod = edit(&self.pod);
        self.site.residents.iter_mut().for_each(|resident| *resident = Arc::new(edit(resident)));
        let describing = self.budgets.iter_mut().filter(|budget| budget.selects(&pod.template));
        describing.filter_map(|budget| budget.spec.workload.as_mut()).for_each(|own| *own = said.or(own));
        self
    }

    /// Where the pod's owner has to make the change: in a budget's description if one sets the field, since that wins
    /// over an annotation.
    pub(crate) fn place_of(&self, key: &str, field: &str, is_set: fn(&Declared) -> bool) -> String {
        let mut budgets = self.budgets.iter().filter(|budget| budget.selects(&self.pod.template));
        let describing = budgets.find(|budget| budget.spec.workload.as_ref().is_some_and(is_set));
        describing.map_or_else(|| key.into(), |budget| format!("workload.{field} of budget {budget}"))
    }

    /// The highest of the rising `values` that passes, if the lowest does.
    pub fn highest<T: Copy>(&self, values: &[T], said: impl Fn(T) -> Declared) -> Option<T> {
        let passes = |value: &T| self.clone().declaring(&self.pod, &said(*value)).passes();
        values.first().filter(|lowest| passes(lowest))?;
        values[..values.partition_point(passes)].last().copied().filter(passes)
    }
}
