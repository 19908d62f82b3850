//! The slow-moving half of a world: profiles, budgets and settings.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use quick_cache::sync::Cache;
use tailgate_api::{
    Name,
    budget::{Action, Budget, Selector},
    node::Pool,
    offender::Offence,
    pod::{Owner, Pod, Template},
    settings::{Aspect, Bounds, Mode, Settings},
    units::{Class, GpuSetup, Memory},
};
use tailgate_model::{Catalog, Workload};

use crate::{
    difference::difference,
    key::Signature,
    memo::Memo,
    policy::{apply_bounds, declaration, is_declared_busy},
    site::Site,
};
pub use crate::{
    key::Shape,
    policy::{PastBound, PodPolicy},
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
    disruption_budgets: Vec<DisruptionBudget>,
    /// By program.
    offences: HashMap<Name, Offence>,
    policy: Cache<u64, Read>,
    pub memo: Memo,
}

/// What is worked out once for a template.
#[derive(Clone)]
struct Read {
    policy: Arc<PodPolicy>,
    shape: Shape,
    family: Shape,
}

/// By `namespace/name`, when each budget was created or last edited.
pub type BudgetEdits = HashMap<Name, Timestamp>;

/// A PodDisruptionBudget, as far as it tells which pods it protects.
#[derive(Debug, Clone, PartialEq)]
pub struct DisruptionBudget {
    pub namespace: Name,
    pub name: Name,
    pub selector: Selector,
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
        let ((unprotected, edits, disruption_budgets, offences, memo), policy) =
            (Default::default(), Cache::new(50_000));
        Self {
            catalog,
            settings,
            budgets,
            rejects,
            unprotected,
            edits,
            disruption_budgets,
            offences,
            policy,
            memo,
        }
    }

    /// The same rules, under which the budgets of the pods with these UIDs keep no other pod away.
    pub fn with_unprotected(self, unprotected: HashSet<Name>) -> Self {
        Self { unprotected, ..self }
    }

    /// These rules with other budgets and settings, for a question about what would be.
    pub fn revised(&self, budgets: impl IntoIterator<Item = Budget>, settings: Settings) -> Self {
        Self::new(self.catalog.clone(), budgets, settings)
            .with_disruption_budgets(self.disruption_budgets.clone())
    }

    pub fn with_edits(self, edits: BudgetEdits) -> Self {
        Self { edits, ..self }
    }

    pub fn with_disruption_budgets(self, disruption_budgets: Vec<DisruptionBudget>) -> Self {
        Self { disruption_budgets, ..self }
    }

    pub fn with_offences(self, offences: HashMap<Name, Offence>) -> Self {
        Self { offences, ..self }
    }

    /// The name of a PodDisruptionBudget that selects the pod.
    pub(crate) fn disruption_budget(&self, template: &Template) -> Option<&Name> {
        let mut in_namespace = self.disruption_budgets.iter().filter(|b| b.namespace == template.namespace);
        in_namespace.find(|budget| budget.selector.selects(&template.labels)).map(|budget| &budget.name)
    }

    /// When the budget was last edited, if that is known.
    pub fn edited(&self, budget: &Budget) -> Option<Timestamp> {
        self.edits.get(&*budget.to_string()).copied()
    }

    pub fn unprotected(&self) -> &HashSet<Name> {
        &self.unprotected
    }

    /// The bounds of its namespace that the pod is past.
    pub fn past_bounds(&self, pod: &Pod) -> Vec<PastBound> {
        let Some(bounds) = self.bounds(&pod.template) else { return Vec::new() };
        let mut declared = declaration(&pod.template, &self.policy(&pod.template).budgets);
        let most = bounds.closed_gpus.filter(|_| self.unprotected.contains(&pod.uid));
        let of_declaration = apply_bounds(bounds, &mut declared, &self.catalog);
        of_declaration.into_iter().chain(most.map(|most| PastBound::ClosedGpus { most })).collect()
    }

    pub fn bounds(&self, template: &Template) -> Option<&Bounds> {
        self.settings.bounds(&template.namespace).filter(|_| !self.settings.exempt.covers(template))
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The memory of each of the pool's GPUs: as the node tells it, or else as the model's `GpuProfile` does.
    pub fn gpu_memory(&self, pool: &Pool, setup: Option<&GpuSetup>) -> Option<Memory> {
        pool.memory.or_else(|| self.catalog.gpu(&setup?.model.time_sliced())?.memory())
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

    /// How many of a cluster's GPUs stay empty for servers, while batch work takes the others before it is stacked.
    pub fn spare_gpus(&self, gpus: u64) -> u64 {
        if self.packs() && self.settings.max_busy_per_gpu.is_none() { (gpus / 10).max(1) } else { 0 }
    }

    /// Whether the pod would rather be stacked than take one of the [spare GPUs](Self::spare_gpus).
    pub fn leaves_spare_gpus(&self, pod: &Pod) -> bool {
        let policy = self.policy(&pod.template);
        self.spare_gpus(1) > 0 && (policy.is_batch || policy.budgets.is_empty())
    }

    /// Equal for pods whose shapes differ at most in their rates.
    pub fn family(&self, pod: &Pod) -> Shape {
        self.read(&pod.template).family
    }

    pub fn policy(&self, template: &Template) -> Arc<PodPolicy> {
        self.read(template).policy
    }

    /// The rules make the same of both, so an edit from one to the other needs no verdict.
    pub fn judges_alike(&self, a: &Template, b: &Template) -> bool {
        self.policy(a) == self.policy(b)
    }

    pub fn shape(&self, pod: &Pod) -> Shape {
        let Read { policy, shape, .. } = self.read(&pod.template);
        let shape = if self.unprotected.contains(&pod.uid) { shape.and("unprotected") } else { shape };
        let shape = if pod.gang.is_some() { shape.and("gang") } else { shape };
        let mut observed_over = policy.budgets.iter().flat_map(|budget| &budget.observed_over);
        // A pod that is seen to be over its budget is judged unlike its replicas.
        if observed_over.any(|name| **name == *pod.name) { shape.and(&pod.name) } else { shape }
    }

    /// See [`PodPolicy::unmatched`].
    fn unmatched(&self, class: Option<&Class>, template: &Template) -> Vec<GpuSetup> {
        let profiles = class.into_iter().flat_map(|class| self.catalog().profiles(class));
        profiles
            .filter(|(_, profile)| !self.matches(profile, template, None))
            .map(|(setup, _)| setup.clone())
            .collect()
    }

    /// Every container counts as the class, so every one has to match.
    pub(crate) fn matches(&self, profile: &Workload, template: &Template, driver: Option<&str>) -> bool {
        let differs = |aspect: Aspect| {
            template.containers.iter().any(|c| difference(aspect, profile, template, c, driver).is_some())
        };
        !self.must_match(profile).any(differs)
    }

    /// The aspects in which a pod has to be like the profile. Another repository is another program, so a profile that
    /// records an image always asks for that.
    pub(crate) fn must_match(&self, profile: &Workload) -> impl Iterator<Item = Aspect> {
        let recorded = profile.image().map(|_| Aspect::Repository);
        self.settings.profiles_must_match.iter().copied().chain(recorded)
    }

    fn read(&self, template: &Template) -> Read {
        self.policy.get(&template.digest()).unwrap_or_else(|| {
            let in_namespace = self.budgets.get(&template.namespace).into_iter().flatten();
            let budgets: Vec<_> = in_namespace.filter(|budget| budget.selects(template)).cloned().collect();
            let mut declared = declaration(template, &budgets);
            if let Some(bounds) = self.bounds(template) {
                apply_bounds(bounds, &mut declared, &self.catalog);
            }
            let unguarded = self.settings.mode == Mode::Audit || self.settings.exempt.covers(template);
            let unmatched = self.unmatched(declared.class.as_ref(), template);
            let yields =
                template.asks_to_yield() && budgets.is_empty() && self.disruption_budget(template).is_none();
            let is_batch = (template.asks_to_yield() && budgets.is_empty())
                || template.owner.as_ref().is_some_and(Owner::is_job)
                || is_declared_busy(&declared, &self.catalog);
            let offence = yields.then(|| self.offences.get(&template.program()).copied()).flatten();
            let policy = PodPolicy { budgets, declared, unguarded, unmatched, yields, is_batch, offence };
            let family = Shape::without_rate(template, &policy);
            let read = Read { shape: family.and(policy.declared.rate), family, policy: Arc::new(policy) };
            self.policy.insert(template.digest(), read.clone());
            read
        })
    }
}

impl Signature {
    pub fn of(rules: &Rules, site: &Site) -> Self {
        Self::of_shapes(site, |pod| rules.shape(pod), |pod| rules.role(&site.node, pod).ok())
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self::new(Catalog::default(), [], Settings::default())
    }
}
