//! The profiles that typed tenants and GPU models stand for.

use std::sync::Arc;

use anyhow::{Context, bail};
use itertools::Itertools;
use tailgate_api::{nearest, units::GpuSetup};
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
        setup: &GpuSetup,
    ) -> anyhow::Result<Option<&'c Arc<Workload>>> {
        let (class, profile) = (&self.class, catalog.workload(&self.class, setup));
        if let Some(note) = shipped::profiles().mistakable(catalog, class, setup) {
            output::aside(format_args!("note: {note}"));
        }
        if profile.is_some() || class.as_str() == UNKNOWN {
            return Ok(profile);
        }
        let mut others = catalog.profiles(class).map(|(other, _)| other);
        if let Some(GpuSetup { sharing: mode, .. }) = others.find(|other| other.model == setup.model) {
            bail!("class {class} has no profile for {setup}, but one for --sharing {mode}");
        }
        let known = catalog.classes().filter(|class| catalog.workload(class, setup).is_some()).collect_vec();
        let hint = match nearest(class.as_str(), known.iter().map(|class| class.as_str())) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("there are: {}.", known.iter().join(", ")),
        };
        bail!(
            "class {class} has no profile for {setup}; {hint} Write `{UNKNOWN}` for a tenant that is always busy"
        )
    }
}

pub fn gpu_profile<'c>(catalog: &'c Catalog, setup: &GpuSetup) -> anyhow::Result<&'c Gpu> {
    catalog.gpu(setup).map(AsRef::as_ref).with_context(|| {
        let (product, sharing) = (&setup.model, setup.sharing);
let modes = catalog.setups().filter(|other| other.model == *product).map(|other| other.sharing);
let modes = modes.filter(|mode| *mode != sharing).join(", ");
        if !sharing.is_time_slicing() || !modes.is_empty() {
            let others = if modes.is_empty() { modes } else { format!(", only for {modes}") };
            return format!(
                "{product} has no profile for {sharing}{others}; measure one with `tailgate profile --sharing \
                 {sharing}`, and give it with -f"
            );
        }
        let is_sliced = |known: &&GpuSetup| known.sharing.is_time_slicing() && catalog.gpu(known).is_some();
        let known = catalog.setups().filter(is_sliced).collect_vec();
        let has_words = |known: &&&GpuSetup| {
            product.as_str().split('-').all(|word| known.model.as_str().split('-').contains(&word))
        };
        match known.iter().filter(has_words).exactly_one() {
            Ok(meant) => format!("there is no GpuProfile for {setup}; did you mean {meant}?"),
            Err(_) => {
                format!(
                    "there is no GpuProfile for {setup}, only for {}; run `tailgate profile` on such a GPU, and give its \
                     profiles.yaml with -f",
                    known.iter().join(", ")
                )
            }
        }
    })
}
