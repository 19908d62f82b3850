//! The slow-moving half of a world: profiles, budgets and settings.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use quick_cache::sync::Cache;
use tailgate_api::{
    Name,
    budget::{Action, Budget},
    digest,
    node::Pool,
    pod::{Declared, Pod, Template},
    settings::{Bounds, Mode, Settings},
    units::{GpuModel, Memory},
};
use tailgate_model::{Catalog, Limit};

use crate::{
    judge::Memo,
    tenancy::{self, PastBound},
};

/// Never changed, only replaced; so whatever was worked out from one `Rules` stays true of it.
pub struct Rules {
    catalog: Catalog,
    settings: Settings,
    budgets: BTreeMap<Name, Vec<Arc<Budget>>>,
    rejects: bool,
    /// By UID; see [`Rules::past_closed_gpus`].
    unprotected: HashSet<Name>,
    edits: BudgetEdits,
    policy: Cache<u64, (Arc<PodPolicy>, Shape)>,
    pub memo: Memo,
}

/// By `namespace/name`, when each budget was created or last edited.
pub type BudgetEdits = HashMap<Name, Timestamp>;

/// Equal for pods that take the same from a GPU and have the same limits, whatever their names and labels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape(pub u64);

/// What the rules make of one pod template.
#[derive(Debug)]
pub struct PodPolicy {
    /// The budgets that select it, by name.
    pub budgets: Vec<Arc<Budget>>,
    /// Its declaration, under what those budgets say of it, and within its namespace's bounds.
    /// The first budget to give a field wins.
    pub declared: Declared,
    /// It is never held: it is exempt, or the cluster is in audit mode.
    pub unguarded: bool,
}

impl PodPolicy {
    /// Both are judged alike.
    pub fn is_like(&self, other: &Self) -> bool {
        self.declared == other.declared && self.unguarded == other.unguarded && self.budgets == other.budgets
    }

    /// One of its budgets says how much GPU memory it takes.
    pub(crate) fn has_memory_from_budget(&self) -> bool {
        self.budgets.iter().filter_map(|budget| budget.spec.workload.as_ref()).any(|w| w.gpu_memory.is_some())
    }

    fn shape(&self, template: &Template, unmatched: &[&GpuModel]) -> Shape {
        let limits = |b: &Arc<Budget>| (b.measure(), Limit::of(b), b.spec.action as u8, b.spec.max_wait);
        let limits: Vec<_> = self.budgets.iter().map(limits).collect();
        let containers: Vec<_> = template.containers.iter().map(|c| (&c.resource, c.replicas)).collect();
        let requests = (containers, &template.slots, template.reuses_device, &template.gpu_request);
        let engines = template.engines.as_ref().map(|engines| (engines, self.has_memory_from_budget()));
        Shape(digest((&self.declared, self.unguarded, limits, requests, engines, unmatched)))
    }
}

impl Rules {
    pub fn new(catalog: Catalog, budgets: impl IntoIterator<Item = Budget>, settings: Settings) -> Self {
        // Of two with one name the later wins, as with `kubectl apply`.
        let named: BTreeMap<_, _> =
            budgets.into_iter().map(|b| ((b.namespace.clone(), b.name.clone()), b)).collect();
        let mut budgets: BTreeMap<Name, Vec<_>> = BTreeMap::new();
        for ((namespace, _), budget) in named {
            budgets.entry(namespace).or_default().push(Arc::new(budget.bounded(&settings)));
        }
        let rejects =
            budgets.values().flatten().any(|budget: &Arc<Budget>| budget.spec.action == Action::Reject);
        let (unprotected, edits, memo) = Default::default();
        Self { catalog, settings, budgets, rejects, unprotected, edits, policy: Cache::new(50_000), memo }
    }

    /// The same rules, under which the budgets of the pods with these UIDs keep no other pod away.
    pub fn with_unprotected(self, unprotected: HashSet<Name>) -> Self {
        Self { unprotected, ..self }
    }

    pub fn with_edits(self, edits: BudgetEdits) -> Self {
        Self { edits, ..self }
    }

    /// The start of the epoch where it is not known.
    pub fn edited(&self, budget: &Budget) -> Timestamp {
        self.edits.get(&*budget.to_string()).copied().unwrap_or_default()
    }

    pub fn unprotected(&self) -> &HashSet<Name> {
        &self.unprotected
    }

    /// The bounds of its namespace that the pod is past.
    pub fn past_bounds(&self, pod: &Pod) -> Vec<PastBound> {
        let Some(bounds) = self.bounds(&pod.template) else { return Vec::new() };
        let mut declared = declaration(&pod.template, &self.policy(&pod.template).budgets);
        let most = bounds.closed_gpus.filter(|_| self.unprotected.contains(&pod.uid));
        let of_declaration = tenancy::apply(bounds, &mut declared, &self.catalog);
        of_declaration.into_iter().chain(most.map(|most| PastBound::ClosedGpus { most })).collect()
    }

    pub fn bounds(&self, template: &Template) -> Option<&Bounds> {
        self.settings.bounds(&template.namespace).filter(|_| !self.settings.exempt.covers(template))
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The memory of each of the pool's GPUs: as the node tells it, or else as the model's `GpuProfile` does.
    pub fn gpu_memory(&self, pool: &Pool, model: Option<&GpuModel>) -> Option<Memory> {
        pool.memory.or_else(|| self.catalog.gpu(&model?.split_mode().0)?.memory())
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn budgets(&self) -> impl Iterator<Item = &Arc<Budget>> {
        self.budgets.values().flatten()
    }

    pub fn budget(&self, namespace: &str, name: &str) -> Option<&Arc<Budget>> {
        self.budgets.get(namespace)?.iter().find(|budget| *budget.name == *name)
    }

    pub fn has_reject_budget(&self) -> bool {
        self.rejects
    }

    /// Whether tailgate proposes nodes. With no budget it has no reason to prefer its choice to the scheduler's.
    pub fn packs(&self) -> bool {
        self.settings.packs() && !self.budgets.is_empty()
    }

    pub fn policy(&self, template: &Template) -> Arc<PodPolicy> {
        self.read(template).0
    }

    /// Both have the same terms, and the same profiles count for them.
    pub fn judges_alike(&self, a: &Template, b: &Template) -> bool {
        self.policy(a).is_like(&self.policy(b)) && self.unmatched_models(a) == self.unmatched_models(b)
    }

    pub fn shape(&self, pod: &Pod) -> Shape {
        let (policy, shape) = self.read(&pod.template);
        let shape = if self.unprotected.contains(&pod.uid) { Shape(digest(shape)) } else { shape };
        let mut observed_over = policy.budgets.iter().flat_map(|budget| &budget.observed_over);
        // A pod that is seen to be over its budget is judged unlike its replicas.
        if observed_over.any(|name| **name == *pod.name) { Shape(digest((shape, &pod.name))) } else { shape }
    }

    fn read(&self, template: &Template) -> (Arc<PodPolicy>, Shape) {
        self.policy.get(&template.digest()).unwrap_or_else(|| {
            let in_namespace = self.budgets.get(&template.namespace).into_iter().flatten();
            let budgets: Vec<_> = in_namespace.filter(|budget| budget.selects(template)).cloned().collect();
            let mut declared = declaration(template, &budgets);
            if let Some(bounds) = self.bounds(template) {
                tenancy::apply(bounds, &mut declared, &self.catalog);
            }
            let unguarded = self.settings.mode == Mode::Audit || self.settings.exempt.covers(template);
            let policy = PodPolicy { budgets, declared, unguarded };
            let shape = policy.shape(template, &self.unmatched(policy.declared.class.as_ref(), template));
            let read = (Arc::new(policy), shape);
            self.policy.insert(template.digest(), read.clone());
            read
        })
    }
}

/// What a pod and its budgets say of it.
fn declaration(template: &Template, budgets: &[Arc<Budget>]) -> Declared {
    let described = budgets.iter().filter_map(|budget| budget.spec.workload.as_ref());
    described.rfold(template.declared.clone(), |below, above| above.or(&below))
}

impl Default for Rules {
    fn default() -> Self {
        Self::new(Catalog::default(), [], Settings::default())
    }
}
