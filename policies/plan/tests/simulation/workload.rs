//! Workloads and rules in a few words each, on the measured H200 profiles.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{
    Name,
    budget::{Budget, DegradationBudget},
    keys,
    node::HOSTNAME,
    pod::{
        Constraints, Domains, Gang, NodeRequirement, NodeTerm, Owner, Pod, Scheduling, Template,
        TemplateSpec, Tie,
    },
    resources::Resources,
};
use tailgate_model::Catalog;
use tailgate_verdict::rules::Rules;

pub const DEVICE: &str = "rdma/hca";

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
    /// The only nodes that have its volume. Tailgate does not know of this, as it does not of a spread constraint.
    pub volume_on: Option<Vec<&'static str>>,
    pub constraints: Constraints,
    pub gang: Option<Gang>,
    /// It asks for one of a device that only some nodes have.
    pub needs_device: bool,
    pub needs_port: bool,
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
            constraints: Constraints::default(),
            gang: None,
            needs_device: false,
            needs_port: false,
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

    /// A job with no profile, which asks to yield.
    pub fn yielding(name: &str) -> Self {
        let mut job = Self::new(name, "job", json!({ "gpuMemory": "45%" }));
        job.inputs.labels.insert(keys::YIELD.into(), "true".into());
        job
    }

    /// A server whose budget lends, if the cluster has one for the label `server`.
    pub fn server(name: &str) -> Self {
        Self::new(name, "server", json!({ "class": "fft", "rate": 50, "gpuMemory": "40%" }))
    }

    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.inputs.namespace = namespace.into();
        self
    }

    /// Its volume is bound, and only this node can reach it.
    pub fn with_volume_on(mut self, node: &str) -> Self {
        self.constraints.ties.push(Tie::Volume([only(node)].into()));
        self
    }

    /// It has a required affinity for a pod on this node.
    pub fn near_a_pod_on(mut self, node: &str) -> Self {
        let domains = Domains { key: HOSTNAME.into(), values: Arc::new([node.into()].into()) };
        self.constraints.ties.push(Tie::Within(domains));
        self
    }

    pub fn ganged(self) -> Self {
        Self { gang: Some(Gang { name: self.name.clone(), size: Some(self.replicas as u32) }), ..self }
    }

    /// It asks a node for nothing but a GPU and one CPU.
    pub fn is_plain(&self) -> bool {
        self.cpus == 1 && !self.needs_device && !self.needs_port
    }

    pub fn pod(&self, name: Name) -> Pod {
        let (constraints, gang) = (Arc::new(self.constraints.clone()), self.gang.clone().map(Arc::new));
        Pod { constraints, gang, ..Pod::new(name.clone(), name, self.template()) }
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
        scheduling.requests.add(&Resources::parse(self.needs_device.then_some((DEVICE, "1"))));
        if self.needs_port {
            scheduling.requests.add(&Resources::host_port("80/TCP"));
        }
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
