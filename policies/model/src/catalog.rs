//! The profiles in force: one for each GPU model, and one for each class on each model.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use kube::ResourceExt;
use tailgate_api::{
    profile::{
        Details, GpuProfile, GpuProfileSpec, ProfileError, SHIPPED_LABEL, WorkloadProfile, check_mode,
    },
    units::{Class, GpuModel},
};

use crate::{Gpu, Workload};

/// A user's profile wholly replaces a shipped one. Among equals, the later one wins.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    gpus: BTreeMap<GpuModel, Entry<Gpu>>,
    workloads: BTreeMap<Class, BTreeMap<GpuModel, Entry<Workload>>>,
}

#[derive(Debug, Clone)]
struct Entry<T> {
    profile: Arc<T>,
    shipped: bool,
}

impl Catalog {
    pub fn insert_gpu(&mut self, profile: &GpuProfile) -> Result<(), ProfileError> {
        let gpu = Gpu::new(&profile.spec)?;
        insert(&mut self.gpus, &profile.spec.gpu_model, gpu, is_shipped(profile));
        Ok(())
    }

    pub fn insert_workload(&mut self, profile: &WorkloadProfile) -> Result<(), ProfileError> {
        let (details, model) = (Details::of(profile)?, &profile.spec.gpu_model);
        check_mode(model, &details)?;
        let workload = Workload::with_details(&profile.spec, &details)?;
        if details.contention.is_some() {
            // MPS has no turns, so there is nothing for a `GpuProfile` to say.
            insert(&mut self.gpus, model, Gpu::new(&GpuProfileSpec::without_turns(model.clone()))?, false);
        }
        let models = self.workloads.entry(profile.spec.class.clone()).or_default();
        insert(models, &profile.spec.gpu_model, workload, is_shipped(profile));
        Ok(())
    }

    pub fn gpu(&self, model: &GpuModel) -> Option<&Arc<Gpu>> {
        self.gpus.get(model).map(|entry| &entry.profile)
    }

    pub fn workload(&self, class: &Class, model: &GpuModel) -> Option<&Arc<Workload>> {
        self.workloads.get(class)?.get(model).map(|entry| &entry.profile)
    }

    /// The profile in force is one that comes with tailgate.
    pub fn is_shipped(&self, class: &Class, model: &GpuModel) -> bool {
        self.workloads.get(class).and_then(|models| models.get(model)).is_some_and(|entry| entry.shipped)
    }

    /// The profiles of a class, by model.
    pub fn profiles(&self, class: &Class) -> impl Iterator<Item = (&GpuModel, &Arc<Workload>)> + use<'_> {
        self.workloads.get(class).into_iter().flatten().map(|(model, entry)| (model, &entry.profile))
    }

    /// The classes that have a profile on any model, in order.
    pub fn classes(&self) -> impl Iterator<Item = &Class> {
        self.workloads.keys()
    }

    /// The models that any profile names, in order.
    pub fn models(&self) -> impl Iterator<Item = &GpuModel> {
        self.gpus.keys().chain(self.workloads.values().flat_map(BTreeMap::keys)).sorted().dedup()
    }
}

fn is_shipped(profile: &impl ResourceExt) -> bool {
    profile.labels().get(SHIPPED_LABEL).is_some_and(|value| value == "true")
}

fn insert<T>(entries: &mut BTreeMap<GpuModel, Entry<T>>, model: &GpuModel, profile: T, shipped: bool) {
    if !shipped || entries.get(model).is_none_or(|entry| entry.shipped) {
        entries.insert(model.clone(), Entry { profile: Arc::new(profile), shipped });
    }
}
