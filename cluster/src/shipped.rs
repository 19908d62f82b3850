//! The measured profiles that are built into the binary.

use std::{collections::BTreeMap, sync::LazyLock};

use include_dir::{Dir, include_dir};
use itertools::Itertools;
use kube::ResourceExt;
use serde::Deserialize;
use tailgate_api::{
    profile::{GpuProfile, SHIPPED_LABEL, WorkloadProfile},
    units::{Class, GpuSetup},
};
use tailgate_model::Catalog;

/// The prefix of the classes that are a built-in workload on every GPU model, as in `builtin-fft`. On some models the
/// plain `fft` was measured with a PyTorch program.
pub const BUILTIN: &str = "builtin-";

/// People give these names to workloads of their own, which are nothing like the test workloads that were measured.
const EVERYDAY_NAMES: [&str; 4] = ["decode", "encoder", "search", "train"];

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../profiles");

#[derive(Default)]
pub struct Shipped {
    pub gpus: Vec<GpuProfile>,
    pub workloads: Vec<WorkloadProfile>,
    pub catalog: Catalog,
    /// The catalog without the profiles that are not [for pods](is_for_pods).
    pub(crate) for_pods: Catalog,
}

pub fn profiles() -> &'static Shipped {
    static SHIPPED: LazyLock<Shipped> = LazyLock::new(|| read().expect("a test reads the shipped profiles"));
    &SHIPPED
}

/// Whether the profile may describe a pod. The others serve only tenants that are typed on a command line. This goes by
/// the label, because a cluster may still hold the shipped profiles of an earlier release.
pub fn is_for_pods(profile: &WorkloadProfile) -> bool {
    let is_shipped = profile.labels().get(SHIPPED_LABEL).is_some_and(|value| value == "true");
    !(is_shipped && EVERYDAY_NAMES.contains(&profile.spec.class.as_str()))
}

impl Shipped {
    /// A warning, if a user's profile takes the place of a shipped one.
    pub fn replaced_by(&self, profile: &WorkloadProfile) -> Option<String> {
        let (class, setup) = (&profile.spec.class, &profile.spec.setup);
        self.for_pods.workload(class, setup)?;
        let other = if self.is_misnamed(class, setup) { ", which is of a PyTorch program" } else { "" };
        Some(format!(
            "once applied, the profile of {class} replaces the shipped one for {setup}{other}. That changes the \
             verdicts of every pod of that class; to keep both, profile it under another name"
        ))
    }

    /// A note, if `catalog` has a shipped profile under this name that is not of the built-in workload of that name.
    pub fn mistakable(&self, catalog: &Catalog, class: &Class, setup: &GpuSetup) -> Option<String> {
        (catalog.is_shipped(class, setup) && self.is_misnamed(class, setup)).then(|| {
            format!("on {setup} the shipped {class} is a PyTorch program; the built-in workload is {BUILTIN}{class}")
        })
    }

    fn is_misnamed(&self, class: &Class, setup: &GpuSetup) -> bool {
        let find = |class: &str| {
            self.workloads.iter().find(|one| one.spec.class.as_str() == class && one.spec.setup == *setup)
        };
        find(&format!("{BUILTIN}{class}")).is_some()
            && find(class.as_str()).is_some_and(|one| !is_builtin(one))
    }
}

fn is_builtin(profile: &WorkloadProfile) -> bool {
    profile.spec.source.command.as_ref().is_some_and(|command| command.starts_with("built-in "))
}

fn read() -> Result<Shipped, Box<dyn std::error::Error>> {
    let (mut gpus, mut workloads) = (BTreeMap::new(), BTreeMap::new());
    let files =
        FILES.files().filter(|file| file.path().extension().is_some_and(|extension| extension == "yaml"));
    // Of two profiles with one name, that of the later file stays.
    for file in files.sorted_by_key(|file| file.path()) {
        for document in serde_saphyr::from_slice_multiple::<serde_json::Value>(file.contents())? {
            if document["kind"] == "GpuProfile" {
                let profile = GpuProfile::deserialize(document)?;
                gpus.insert(profile.metadata.name.clone(), profile);
                continue;
            }
            let mut profile = WorkloadProfile::deserialize(document)?;
            // Each replica stores these when it starts, and so during an upgrade too.
            profile.move_details_to_annotation();
            if is_builtin(&profile) && !profile.spec.class.as_str().starts_with(BUILTIN) {
                let mut alias = profile.clone();
                alias.spec.class = format!("{BUILTIN}{}", profile.spec.class).parse()?;
                alias.metadata.name = profile.metadata.name.as_ref().map(|name| format!("{BUILTIN}{name}"));
                workloads.insert(alias.metadata.name.clone(), alias);
            }
            workloads.insert(profile.metadata.name.clone(), profile);
        }
    }
    let mut catalog = Catalog::default();
    gpus.values().try_for_each(|profile| catalog.insert_gpu(profile))?;
    let mut for_pods = catalog.clone();
    for profile in workloads.values() {
        catalog.insert_workload(profile)?;
        if is_for_pods(profile) {
            for_pods.insert_workload(profile)?;
        }
    }
    Ok(Shipped {
        gpus: gpus.into_values().collect(),
        workloads: workloads.into_values().collect(),
        catalog,
        for_pods,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_shipped_workload_has_its_gpu() {
        let catalog = super::read().unwrap().catalog;
        assert!(catalog.classes().next().is_some());
        assert!(catalog.setups().all(|setup| catalog.gpu(setup).is_some()));
    }
}
