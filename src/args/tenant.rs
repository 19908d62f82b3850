//! The profiles that typed tenants and GPU models stand for.

use std::sync::Arc;

use anyhow::{Context, bail};
use itertools::Itertools;
use tailgate_api::{nearest, units::GpuModel};
use tailgate_cluster::shipped;
use tailgate_model::{Catalog, Gpu, Workload};

use super::Named;
use crate::output;

const UNKNOWN: &str = "unknown";

impl Named {
    pub fn contexts(&self) -> usize {
        self.contexts.map_or(1, |contexts| contexts.get() as usize)
    }

    /// `None` for the tenant `unknown`.
    pub fn profile<'c>(
        &self,
        catalog: &'c Catalog,
        model: &GpuModel,
    ) -> anyhow::Result<Option<&'c Arc<Workload>>> {
        let (class, profile) = (&self.class, catalog.workload(&self.class, model));
        if let Some(note) = shipped::profiles().mistakable(catalog, class, model) {
            output::aside(format_args!("note: {note}"));
        }
        if profile.is_some() || class.as_str() == UNKNOWN {
            return Ok(profile);
        }
        let product = model.split_mode().0;
        let mut others = catalog.profiles(class).map(|(other, _)| other.split_mode());
        if let Some((_, mode)) = others.find(|(other, _)| *other == product) {
            bail!("class {class} has no profile for {model}, but one for --sharing {mode}");
        }
        let known = catalog.classes().filter(|class| catalog.workload(class, model).is_some()).collect_vec();
        let hint = match nearest(class.as_str(), known.iter().map(|class| class.as_str())) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("there are: {}.", known.iter().join(", ")),
        };
        bail!(
            "class {class} has no profile for {model}; {hint} Write `{UNKNOWN}` for a tenant that is always busy"
        )
    }
}

pub fn gpu_profile<'c>(catalog: &'c Catalog, model: &GpuModel) -> anyhow::Result<&'c Gpu> {
    catalog.gpu(model).map(AsRef::as_ref).with_context(|| {
        let (product, sharing) = model.split_mode();
        let modes = catalog.models().map(GpuModel::split_mode).filter(|(other, _)| *other == product);
        let modes = modes.map(|(_, mode)| mode).filter(|mode| *mode != sharing).join(", ");
        if !sharing.is_time_slicing() || !modes.is_empty() {
            let others = if modes.is_empty() { modes } else { format!(", only for {modes}") };
            return format!(
                "{product} has no profile for {sharing}{others}; measure one with `tailgate profile --sharing \
                 {sharing}`, and give it with -f"
            );
        }
        let is_sliced = |known: &&GpuModel| known.split_mode().1.is_time_slicing() && catalog.gpu(known).is_some();
        let known = catalog.models().filter(is_sliced).collect_vec();
        let has_words = |known: &&&GpuModel| {
            model.as_str().split('-').all(|word| known.as_str().split('-').contains(&word))
        };
        match known.iter().filter(has_words).exactly_one() {
            Ok(meant) => format!("there is no GpuProfile for {model}; did you mean {meant}?"),
            Err(_) => {
                format!(
                    "there is no GpuProfile for {model}, only for {}; give one with -f",
                    known.iter().join(", ")
                )
            }
        }
    })
}
