//! Workloads and rules in a few words each, on the measured H200 profiles.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{
    Name,
    budget::{Budget, DegradationBudget},
    pod::{NodeRequirement, NodeTerm, Owner, Scheduling, Template, TemplateSpec},
    resources::Resources,
};
use tailgate_model::Catalog;
use tailgate_verdict::rules::Rules;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    let profiles: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../../profiles/h200.yaml")).expect("it is YAML");
    for profile in profiles {
        match profile["kind"].as_str() {
            Some("GpuProfile") => catalog.insert_gpu(&read(profile)),
            _ => catalog.insert_workload(&read(profile)),
        }
        .expect("a shipped profile is valid");
    }
    catalog
});

fn read<T: for<'a> Deserialize<'a>>(value: Value) -> T {
    T::deserialize(value).expect("the test's input is valid")
}

/// Each budget is for the pods with that `app` label. `settings` are chart values.
pub fn rules(budgets: &[(&str, Value)], settings: &Value) -> Arc<Rules> {
    let budget = |(app, spec): &(&str, Value)| {
        let mut spec = spec.clone();
        spec["selector"] = json!({ "matchLabels": { "app": app } });
        let resource: DegradationBudget = read(json!({ "metadata": { "name": app }, "spec": spec }));
        Budget::try_from(&resource).expect("the budget is valid")
    };
    let rules = Rules::new(CATALOG.clone(), budgets.iter().map(budget), read(settings.clone()));
    Arc::new(rules)
}

/// A controller that keeps so many pods.
#[derive(Clone)]
pub struct Workload {
    pub name: Name,
    pub replicas: usize,
    pub inputs: TemplateSpec,
    pub scheduling: Scheduling,
    /// The only nodes that have its volume. Tailgate does not know of this.
    pub volume_on: Option<Vec<&'static str>>,
    pub prefers: Option<&'static str>,
    pub cpus: u32,
}

impl Workload {
    pub fn new(name: &str, app: &str, declared: Value) -> Self {
        let inputs = TemplateSpec {
            namespace: "default".into(),
            labels: [("app".into(), app.into()), ("workload".into(), name.into())].into(),
            declared: read(declared),
            owner: Some(Owner { kind: "ReplicaSet".into(), name: name.into(), revision: None }),
            ..TemplateSpec::one_replica("nvidia.com/gpu".into())
        };
        Self {
            name: name.into(),
            replicas: 1,
            inputs,
            scheduling: Scheduling::default(),
            volume_on: None,
            prefers: None,
            cpus: 1,
        }
    }

    /// A small server, which one batch job takes over a budget of DF 3.
    pub fn agent(name: &str) -> Self {
        Self::new(name, "agent", json!({ "class": "fft", "rate": 200, "gpuMemory": "2Gi" }))
    }

    pub fn batch(name: &str) -> Self {
        Self::new(name, "batch", json!({ "class": "gemm8k", "rate": "max", "gpuMemory": "8Gi" }))
    }

    /// It barely uses the GPU, and takes most of its memory.
    pub fn large(name: &str) -> Self {
        Self::new(name, "large", json!({ "class": "fft", "rate": 10, "gpuMemory": "60%" }))
    }

    pub fn times(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    pub fn priority(mut self, priority: i32) -> Self {
        self.inputs.priority = priority;
        self
    }

    pub fn template(&self) -> Arc<Template> {
        let mut scheduling = self.scheduling.clone();
        scheduling.requests = Resources::parse([("cpu", &*self.cpus.to_string()), ("pods", "1")]);
        scheduling.preferred_nodes.extend(self.prefers.map(|node| (100, only(node))));
        Arc::new(Template::from(self.inputs.clone()).with_scheduling(Arc::new(scheduling)))
    }
}

fn only(node: &str) -> NodeTerm {
    let name = NodeRequirement {
        key: "metadata.name".into(),
        operator: "In".into(),
        values: Some(vec![node.into()]),
    };
    NodeTerm { match_fields: Some(vec![name]), ..NodeTerm::default() }
}
