//! The profiles in force: one for each GPU model, and one for each class on each model.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use kube::ResourceExt;
use tailgate_api::{
    profile::{GpuProfile, GpuProfileSpec, ProfileError, SHIPPED_LABEL, WorkloadProfile, check_mode},
    units::{Class, GpuSetup},
};

use crate::{Gpu, Workload};

/// A user's profile wholly replaces a shipped one. Among equals, the later one wins.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    gpus: BTreeMap<GpuSetup, Entry<Gpu>>,
    workloads: BTreeMap<Class, BTreeMap<GpuSetup, Entry<Workload>>>,
}

#[derive(Debug, Clone)]
struct Entry<T> {
    profile: Arc<T>,
    shipped: bool,
}

impl Catalog {
    pub fn insert_gpu(&mut self, profile: &GpuProfile) -> Result<(), ProfileError> {
        let gpu = Gpu::new(&profile.spec)?;
        insert(&mut self.gpus, &profile.spec.setup, gpu, is_shipped(profile));
        Ok(())
    }

    pub fn insert_workload(&mut self, profile: &WorkloadProfile) -> Result<(), ProfileError> {
        let (spec, setup) = (profile.whole_spec()?, &profile.spec.setup);
        check_mode(&spec)?;
        let workload = Workload::new(&spec)?;
        if spec.contention.is_some() {
            // MPS has no turns, so there is nothing for a `GpuProfile` to say.
            insert(&mut self.gpus, setup, Gpu::new(&GpuProfileSpec::without_turns(setup.clone()))?, false);
        }
        let setups = self.workloads.entry(profile.spec.class.clone()).or_default();
        insert(setups, &profile.spec.setup, workload, is_shipped(profile));
        Ok(())
    }

    pub fn gpu(&self, setup: &GpuSetup) -> Option<&Arc<Gpu>> {
        self.gpus.get(setup).map(|entry| &entry.profile)
    }

    pub fn workload(&self, class: &Class, setup: &GpuSetup) -> Option<&Arc<Workload>> {
        self.workloads.get(class)?.get(setup).map(|entry| &entry.profile)
    }

    /// The profile in force is one that comes with tailgate.
    pub fn is_shipped(&self, class: &Class, setup: &GpuSetup) -> bool {
        self.workloads.get(class).and_then(|setups| setups.get(setup)).is_some_and(|entry| entry.shipped)
    }

    /// The profiles of a class, by model.
    pub fn profiles(&self, class: &Class) -> impl Iterator<Item = (&GpuSetup, &Arc<Workload>)> + use<'_> {
        self.workloads.get(class).into_iter().flatten().map(|(setup, entry)| (setup, &entry.profile))
    }

    /// The classes that have a profile on any model, in order.
    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.workloads.keys()
    }

    /// The models that any profile names, in order.
    pub fn setups(&self) -> impl Iterator<Item = &GpuSetup> {
        self.gpus.keys().chain(self.workloads.values().flat_map(BTreeMap::keys)).sorted().dedup()
    }
}

fn is_shipped(profile: &impl ResourceExt) -> bool {
    profile.labels().get(SHIPPED_LABEL).is_some_and(|value| value == "true")
}

fn insert<T>(entries: &mut BTreeMap<GpuSetup, Entry<T>>, setup: &GpuSetup, profile: T, shipped: bool) {
    if !shipped || entries.get(setup).is_none_or(|entry| entry.shipped) {
        entries.insert(setup.clone(), Entry { profile: Arc::new(profile), shipped });
    }
}
