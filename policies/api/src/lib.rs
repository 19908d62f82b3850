//! The types that the rest of tailgate shares: its resources, units, keys and settings, and pods and nodes as it reads
//! them. Whatever is stored in a cluster is defined here.

pub mod backoff;
pub mod budget;
pub mod keys;
pub mod ledger;
pub mod node;
pub mod offender;
pub mod picker;
pub mod pod;
pub mod profile;
pub mod report;
pub mod resources;
pub mod settings;
mod text;
pub mod units;

use std::{
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

use kube::CustomResourceExt;
use sha2::{Digest, Sha256};
pub use text::{is_object_name, list, nearest, printable};

/// The name or the UID of a Kubernetes object. Cheap to copy, because every index holds it.
pub type Name = std::sync::Arc<str>;

/// The labels, or the annotations, of a Kubernetes object.
pub type Labels = std::collections::BTreeMap<String, String>;

/// The definition of every custom resource.
pub fn crds()
-> Vec<k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition> {
    /// Deleting a CRD deletes its objects, so no tool may do that by the way.
    const KEPT: [(&str, &str); 4] = [
        ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
        ("argocd.argoproj.io/sync-options", "Prune=false,Delete=false"),
        ("helm.sh/resource-policy", "keep"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ];
    let mut crds = vec![
        budget::DegradationBudget::crd(),
        report::GpuReport::crd(),
        ledger::GpuLedger::crd(),
        profile::GpuProfile::crd(),
        profile::WorkloadProfile::crd(),
    ];
    for crd in &mut crds {
        crd.metadata.annotations = Some(KEPT.map(|(key, value)| (key.into(), value.into())).into());
    }
    crds
}

/// Stands for a value in a cache, within one process. The key is random, so that nobody can craft a pod that is
/// taken for another.
pub fn digest(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}

/// The first `bytes` of the text's SHA-256, in hexadecimal. Unlike `digest`, it is the same in every process.
pub fn short_sha256(text: &str, bytes: usize) -> String {
    Sha256::digest(text)[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}
