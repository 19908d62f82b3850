//! The model against queueing theory, against its own promises, and on the mixes that are hard to simulate.

mod baseline;
mod catalog;
mod properties;
mod search;
mod serving;
mod speed;
mod theory;
mod yielding;

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{
    profile::{GpuProfile, WorkloadProfile, WorkloadProfileSpec},
    units::{Burst, Measure, Percentile},
};

use super::*;
use crate::Catalog;

static H200: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = Catalog::default();
    for document in
        serde_saphyr::from_multiple::<Value>(include_str!("../../../../profiles/h200.yaml")).unwrap()
    {
        match document["kind"].as_str() {
            Some("GpuProfile") => catalog.insert_gpu(&GpuProfile::deserialize(document).unwrap()).unwrap(),
            _ => catalog.insert_workload(&WorkloadProfile::deserialize(document).unwrap()).unwrap(),
        }
    }
    catalog
});

/// Shared, because many tests ask for the same solo latencies.
static PREDICTOR: LazyLock<Predictor> = LazyLock::new(Predictor::default);

fn gpu() -> &'static Gpu {
    H200.gpu(&"NVIDIA H200".parse().unwrap()).unwrap()
}

/// `class@rate`, from the measured profiles.
fn measured(name: &str) -> Tenant {
    let (class, rate) = name.split_once('@').unwrap();
    at(H200.workload(&class.parse().unwrap(), gpu().setup()).unwrap(), rate)
}

fn mix(names: &str) -> Vec<Tenant> {
    names.split_whitespace().map(measured).collect()
}

fn at(workload: &Arc<Workload>, rate: impl ToString) -> Tenant {
    Tenant::profiled(workload.clone(), rate.to_string().parse().unwrap(), Burst::POISSON)
}

fn busy(count: usize) -> Vec<Tenant> {
    vec![Tenant::busy(); count]
}

/// A pass that is all GPU work, in one segment.
fn pass(service_ms: &str) -> Value {
    let service_ms = if service_ms.contains(':') { service_ms.into() } else { format!("{service_ms}:10000") };
    json!({"serviceMs": service_ms, "workMs": {"base": 0, "slope": 1}, "segments": {"base": 1}})
}

/// A workload of such passes, with other fields as given. It leaves no doubt but the usual drift.
fn invented(service_ms: &str, fields: Value) -> Arc<Workload> {
    let solo = |rate| json!({"rate": rate, "requests": 1, "p50Ms": 1, "p99Ms": 1});
    let mut spec = json!({
        "class": "invented",
        "gpuModel": "NVIDIA H200",
        "request": pass(service_ms),
        "wakeUp": {"extraMs": 0, "halfAfterMs": 1},
        "solo": [solo("max"), solo("1000000")],
    });
    for (field, value) in fields.as_object().unwrap() {
        match field.strip_prefix("request.") {
            Some(field) => spec["request"][field] = value.clone(),
            None => spec[field] = value.clone(),
        }
    }
    Arc::new(Workload::new(&WorkloadProfileSpec::deserialize(spec).unwrap()).unwrap())
}

/// The same workload with more fields in its spec.
fn detailed(workload: &Workload, fields: Value) -> Arc<Workload> {
    let mut spec = json!(workload.spec);
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    Arc::new(Workload::new(&WorkloadProfileSpec::deserialize(spec).unwrap()).unwrap())
}

fn predict(subject: &Tenant, neighbours: &[Tenant], percentile: Percentile) -> Prediction {
    PREDICTOR.predict(gpu(), subject, neighbours, Measure { percentile, ..Measure::default() })
}

fn p99(subject: &Tenant, neighbours: &[Tenant]) -> Prediction {
    predict(subject, neighbours, Percentile::P99)
}

fn estimate_ms(prediction: Prediction) -> f64 {
    prediction.shared.map_or(f64::INFINITY, |shared| shared.estimate.as_secs_f64() * 1e3)
}

fn upper_ms(prediction: Prediction) -> f64 {
    prediction.shared.map_or(f64::INFINITY, |shared| shared.upper.as_secs_f64() * 1e3)
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value / expected - 1.0).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}
