//! Budgets: the resource that people write, and the checked form that verdicts read.

mod observe;
mod observed;
mod resource;
mod selector;

use std::fmt;

pub use observe::{Observe, TimeUnit};
pub use observed::{Buckets, Observed, Sighting};
pub use resource::{Action, BudgetSpec, BudgetStatus, DegradationBudget, Lend};
pub use selector::{Operator, Requirement, Selector};

use crate::{Name, pod::Template, settings::Settings, units::Measure};

#[derive(Debug, Clone, PartialEq)]
pub struct Budget {
    pub namespace: Name,
    pub name: Name,
    pub spec: BudgetSpec,
    /// The administrator's bound has loosened the limits in `spec`.
    pub loosened: bool,
    /// The names of the pods whose observed latency is over the budget.
    pub observed_over: Vec<String>,
}

/// A budget that the CRD would refuse. Files reach us without passing it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct BudgetError {
    pub field: String,
    pub cause: &'static str,
}

impl TryFrom<&DegradationBudget> for Budget {
    type Error = BudgetError;

    fn try_from(resource: &DegradationBudget) -> Result<Self, BudgetError> {
        let spec = &resource.spec;
        let refuse = |field: &str, cause| Err(BudgetError { field: field.into(), cause });
        if spec.max_df.is_none() && spec.max_latency.is_none() {
            return refuse(
                "spec",
                "a budget needs a limit: set maxDF (such as 1.5), maxLatency (such as 10ms) or both",
            );
        }
        if spec.max_latency.is_some_and(|latency| latency.0.is_zero()) {
            return refuse("spec.maxLatency", "must be above zero");
        }
        if let Some(position) = spec.selector.malformed() {
            let field = format!("spec.selector.matchExpressions[{position}]");
            return refuse(&field, "In and NotIn need values; Exists and DoesNotExist take none");
        }
        let observed = resource.status.as_ref().and_then(|status| status.observed.as_ref());
        Ok(Self {
            namespace: resource.metadata.namespace.as_deref().unwrap_or("default").into(),
            name: resource.metadata.name.as_deref().unwrap_or_default().into(),
            spec: spec.clone(),
            loosened: false,
            observed_over: observed
                .filter(|_| spec.observe.is_some())
                .map(|o| o.over_budget.clone())
                .unwrap_or_default(),
        })
    }
}

impl Budget {
    pub fn selects(&self, template: &Template) -> bool {
        self.namespace == template.namespace && self.spec.selector.selects(&template.labels)
    }

    pub fn measure(&self) -> Measure {
        Measure { metric: self.spec.metric, percentile: self.spec.percentile }
    }

    /// The budget, no stricter than the administrator lets its namespace be.
    pub fn bounded(mut self, settings: &Settings) -> Self {
        let bounds = &settings.strictest_budget;
        let Some(bound) = bounds.get(&*self.namespace).or(bounds.get("*")) else { return self };
        if self.spec.max_df.is_some() && self.spec.max_df < bound.max_df {
            (self.spec.max_df, self.loosened) = (bound.max_df, true);
        }
        if self.spec.max_latency.is_some() && self.spec.max_latency < bound.max_latency {
            (self.spec.max_latency, self.loosened) = (bound.max_latency, true);
        }
        self
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
