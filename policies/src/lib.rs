//! Resource types, the latency model and the verdict.
//!
//! Everything here is pure and synchronous: no client, no runtime, no CUDA and no files. A
//! [`verdict::Judge`] reads a [`snapshot::Snapshot`] and a [`pod::Pod`] and answers with data, which
//! [`words`] puts into sentences. The [`plan::Planner`] asks it where each waiting pod should go.

pub mod budget;
pub mod facts;
pub mod keys;
pub mod ledger;
pub mod model;
pub mod node;
pub mod plan;
pub mod pod;
pub mod profile;
pub mod rehearsal;
pub mod resources;
pub mod rules;
pub mod settings;
pub mod snapshot;
pub mod stale;
mod subsets;
pub mod tenancy;
mod text;
pub mod units;
pub mod verdict;
pub mod words;

use std::{
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

use kube::CustomResourceExt;
use sha2::{Digest, Sha256};
pub use text::printable;

/// The name or the UID of a Kubernetes object. Cheap to copy, because every index holds it.
pub type Name = std::sync::Arc<str>;

/// The labels, or the annotations, of a Kubernetes object.
pub type Labels = std::collections::BTreeMap<String, String>;

/// The definition of every custom resource.
pub fn crds()
-> Vec<k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition> {
    vec![
        budget::DegradationBudget::crd(),
        facts::AgentReport::crd(),
        ledger::GpuLedger::crd(),
        profile::GpuProfile::crd(),
        profile::WorkloadProfile::crd(),
    ]
}

/// Stands for a value in a cache, within one process. The key is random, so that nobody can craft a pod that is
/// taken for another.
fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

/// The first `bytes` of the text's SHA-256, in hexadecimal. Unlike `digest`, it is the same in every process.
fn short_sha256(text: &str, bytes: usize) -> String {
    Sha256::digest(text)[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The known name that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distances = known.into_iter().map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= 1 + typed.len() / 4).map(|(_, name)| name)
}
