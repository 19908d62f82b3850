//! The objects that the rules are made of. One that cannot be read is reported, and its last good version stays.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use serde::{Deserialize, de::DeserializeOwned};
use tailgate_api::{
    Name,
    budget::{Budget, BudgetStatus, DegradationBudget, Selector},
    profile::{DETAILS_ANNOTATION, GpuProfile, WorkloadProfile},
    settings::Settings,
};
use tailgate_model::Catalog;
use tailgate_verdict::rules::{DisruptionBudget, Rules};

use crate::{install, object::last_edit, shipped};

#[derive(Default)]
pub struct Rulebook {
    /// By `namespace/name`.
    budgets: BTreeMap<Name, BudgetRecord>,
    gpus: BTreeMap<Name, GpuProfile>,
    workloads: BTreeMap<Name, WorkloadProfile>,
    disruption_budgets: BTreeMap<Name, DisruptionBudget>,
    settings: Settings,
    /// By kind and name, why an object is ignored.
    problems: BTreeMap<(&'static str, Name), String>,
    /// `None` after a profile has changed.
    catalog: Option<Catalog>,
    published: bool,
}

#[derive(Debug, Clone)]
pub struct BudgetRecord {
    /// Its namespace, name, UID and generation.
    pub metadata: kube::api::ObjectMeta,
    pub status: BudgetStatus,
    /// Why its latest version is ignored.
    pub problem: Option<String>,
    budget: Option<Budget>,
    edited: Option<Timestamp>,
}

/// Takes an object under its key, or with `None` its deletion.
pub(crate) type Setter = fn(&mut Rulebook, Name, Option<DynamicObject>);

impl Rulebook {
    /// The custom resources that the rules are made of.
    pub(crate) fn kinds() -> [(ApiResource, Setter); 3] {
        [
            (ApiResource::erase::<GpuProfile>(&()), Self::set_gpu),
            (ApiResource::erase::<WorkloadProfile>(&()), Self::set_workload),
            (ApiResource::erase::<DegradationBudget>(&()), Self::set_budget),
        ]
    }

    pub fn budgets(&self) -> impl Iterator<Item = &BudgetRecord> {
        self.budgets.values()
    }

    pub fn budget(&self, namespace: &str, name: &str) -> Option<&BudgetRecord> {
        self.budgets.get(&*format!("{namespace}/{name}"))
    }

    /// How many objects are ignored.
    pub fn malformed(&self) -> usize {
        self.problems.len()
    }

    pub(crate) fn set_budget(&mut self, key: Name, object: Option<DynamicObject>) {
        let known = self.budgets.remove(&key).and_then(|record| record.budget);
        let read = object.as_ref().map(|object| {
            Budget::try_from(&parse::<DegradationBudget>(object)?).map_err(|error| error.to_string())
        });
        let problem = read.clone().and_then(Result::err);
        self.report("DegradationBudget", &key, problem.clone());
        let budget = read.and_then(|read| read.ok().or(known.clone()));
        // Most events are our own writes to the status.
        self.published &= budget == known;
        if let Some(DynamicObject { mut metadata, data, .. }) = object {
            let edited = last_edit(&metadata);
            (metadata.managed_fields, metadata.annotations) = (None, None);
            let status = BudgetStatus::deserialize(&data["status"]).unwrap_or_default();
            self.budgets.insert(key, BudgetRecord { metadata, status, problem, budget, edited });
        }
    }

    pub(crate) fn set_gpu(&mut self, key: Name, object: Option<DynamicObject>) {
        let problem = set_profile(&mut self.gpus, &key, object, |p| {
            Catalog::default().insert_gpu(p).map_err(|e| e.to_string())
        });
        self.report("GpuProfile", &key, problem);
        (self.catalog, self.published) = (None, false);
    }

    pub(crate) fn set_workload(&mut self, key: Name, object: Option<DynamicObject>) {
        let check =
            |profile: &_| Catalog::default().insert_workload(profile).map_err(|error| error.to_string());
        let problem = set_profile(&mut self.workloads, &key, object, check);
        self.report("WorkloadProfile", &key, problem);
        (self.catalog, self.published) = (None, false);
    }

    pub(crate) fn set_disruption_budget(&mut self, key: Name, object: Option<DynamicObject>) {
        // A budget without a selector selects no pod.
        let budget = object.and_then(|object| {
            let selector = Selector::deserialize(&object.data["spec"]["selector"]).ok()?;
            let namespace = object.metadata.namespace.as_deref().unwrap_or("default").into();
            Some(DisruptionBudget { namespace, name: object.name_any().into(), selector })
        });
        // Most events are changes of the status.
        self.published &= self.disruption_budgets.remove(&key) == budget;
        self.disruption_budgets.extend(budget.map(|budget| (key, budget)));
    }

    /// A ConfigMap that goes leaves the settings as they were: a reinstall must not end an audit.
    pub(crate) fn set_settings(&mut self, map: &ConfigMap) {
        let read = install::read_settings(map);
        self.report("ConfigMap", &map.name_any().into(), read.as_ref().err().cloned());
        read.into_iter().for_each(|settings| self.put_settings(settings));
    }

    pub(crate) fn put_settings(&mut self, settings: Settings) {
        self.published &= settings == self.settings;
        self.settings = settings;
    }

    /// Takes a budget that the caller has read and checked.
    pub(crate) fn put_budget(&mut self, budget: Budget, edited: Option<Timestamp>) {
        let key = budget.to_string().into();
        let (metadata, status) = Default::default();
        self.budgets
            .insert(key, BudgetRecord { metadata, status, problem: None, budget: Some(budget), edited });
        self.published = false;
    }

    /// The profiles in force. What is added here lasts until a profile of the API server changes.
    pub(crate) fn catalog_mut(&mut self) -> &mut Catalog {
        self.published = false;
        self.catalog.get_or_insert_with(|| {
            let mut catalog = shipped::profiles().for_pods.clone();
            // Each was checked when it came.
            oldest_first(&self.gpus).for_each(|profile| drop(catalog.insert_gpu(profile)));
            let workloads = oldest_first(&self.workloads).filter(|profile| shipped::is_for_pods(profile));
            workloads.for_each(|profile| drop(catalog.insert_workload(profile)));
            catalog
        })
    }

    /// The objects that are ignored, and why, in words.
    pub(crate) fn problems(&self) -> impl Iterator<Item = String> {
        self.problems.iter().map(|((kind, name), problem)| format!("{kind} {name} is ignored: {problem}"))
    }

    fn report(&mut self, kind: &'static str, name: &Name, problem: Option<String>) {
        let Some(problem) = problem else {
            self.problems.remove(&(kind, name.clone()));
            return;
        };
        if self.problems.insert((kind, name.clone()), problem.clone()).as_ref() != Some(&problem) {
            tracing::warn!(kind, %name, problem, "ignoring an object that cannot be read");
        }
    }

    pub(super) fn outdate(&mut self) {
        self.published = false;
    }

    /// The rules, if they have changed since they were last taken.
    pub(super) fn take_changed(&mut self) -> Option<Rules> {
        if self.published {
            return None;
        }
        let catalog = self.catalog_mut().clone();
        self.published = true;
        let budgets = self.budgets.values().filter_map(|record| record.budget.clone());
        let rules = Rules::new(catalog, budgets, self.settings.clone());
        let edits =
            self.budgets.iter().filter_map(|(key, record)| Some((key.clone(), record.edited?))).collect();
        Some(
            rules
                .with_edits(edits)
                .with_disruption_budgets(self.disruption_budgets.values().cloned().collect()),
        )
    }
}

fn parse<K: DeserializeOwned>(object: &DynamicObject) -> Result<K, String> {
    let value = serde_json::to_value(object).map_err(|error| error.to_string())?;
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Returns the problem, if there is one.
fn set_profile<K: Resource + DeserializeOwned>(
    profiles: &mut BTreeMap<Name, K>,
    key: &Name,
    object: Option<DynamicObject>,
    check: impl Fn(&K) -> Result<(), String>,
) -> Option<String> {
    let Some(mut object) = object else {
        profiles.remove(key);
        return None;
    };
    object.metadata.managed_fields = None;
    object.annotations_mut().retain(|name, _| name == DETAILS_ANNOTATION);
    let checked = parse(&object).and_then(|profile| check(&profile).map(|()| profile));
    checked.map(|profile| profiles.insert(key.clone(), profile)).err()
}

fn oldest_first<K: Resource>(profiles: &BTreeMap<Name, K>) -> impl Iterator<Item = &K> {
    itertools::Itertools::sorted_by_key(profiles.values(), |profile| {
        profile.meta().creation_timestamp.clone()
    })
}
