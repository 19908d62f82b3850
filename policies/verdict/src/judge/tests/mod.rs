//! Nodes and pods in a few words each, on the measured H200 profiles.

mod allocator;
mod choice;
mod lending;
mod rules;
mod stale;

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicUsize, Ordering},
};

use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{
    budget::{Budget, DegradationBudget},
    node::{Node, Pool},
    pod::{Container, Pod, TemplateSpec},
    settings::Settings,
};
use tailgate_model::{Catalog, Predictor};

use crate::{rules::Rules, site::Site};

static PREDICTOR: LazyLock<Predictor> = LazyLock::new(Predictor::default);

fn measured() -> Vec<Value> {
    serde_saphyr::from_multiple(include_str!("../../../../../profiles/h200.yaml")).unwrap()
}

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    for profile in measured() {
        match profile["kind"].as_str() {
            Some("GpuProfile") => catalog.insert_gpu(&Deserialize::deserialize(profile).unwrap()).unwrap(),
            _ => catalog.insert_workload(&Deserialize::deserialize(profile).unwrap()).unwrap(),
        }
    }
    catalog
});

/// One budget, on the pods that are labelled `agent`.
fn rules(mut spec: Value) -> Rules {
    spec["selector"] = json!({ "matchLabels": { "app": "agent" } });
    let budget =
        DegradationBudget::deserialize(json!({ "metadata": { "name": "agent" }, "spec": spec })).unwrap();
    Rules::new(CATALOG.clone(), [Budget::try_from(&budget).unwrap()], Settings::default())
}

/// A pod with this `app` label, which declares this.
fn pod(app: &str, declared: Value) -> Pod {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    let resource = "nvidia.com/gpu";
    let spec = TemplateSpec {
        namespace: "default".into(),
        labels: [("app".into(), app.into())].into(),
        declared: Deserialize::deserialize(declared).unwrap(),
        containers: vec![Container {
            name: "main".into(),
            image: "".into(),
            resource: resource.into(),
            replicas: 1,
        }],
        slots: vec![(resource.into(), 1)],
        ..TemplateSpec::default()
    };
    Pod::new(SERIAL.fetch_add(1, Ordering::Relaxed).to_string().into(), app.into(), Arc::new(spec.into()))
}

fn changed(pod: Pod, change: impl FnOnce(&mut TemplateSpec)) -> Pod {
    let mut spec = TemplateSpec::clone(&pod.template);
    change(&mut spec);
    Pod { template: Arc::new(spec.into()), ..pod }
}

fn agent() -> Pod {
    pod("agent", json!({ "class": "fft", "rate": 200 }))
}

fn light() -> Pod {
    pod("light", json!({ "class": "fft", "rate": 10 }))
}

fn batch() -> Pod {
    pod("batch", json!({ "class": "gemm8k", "rate": "max" }))
}

fn h200(gpus: u32, replicas: u32) -> Pool {
    Pool::time_sliced("NVIDIA H200".parse().unwrap(), gpus, replicas)
}

fn site(pool: Pool, residents: &[Pod]) -> Site {
    let empty = Site::empty(Node { name: "gpu".into(), pools: vec![pool], ..Node::default() });
    residents.iter().fold(empty, |site, resident| site.with(resident))
}
