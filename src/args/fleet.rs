//! The GPUs that advice is about.

use anyhow::Context;
use itertools::Itertools;
use tailgate_advisor::{Advisor, Hardware, pack::Price};
use tailgate_api::units::{GpuModel, GpuSetup, MemoryNeed, SharingMode};

use super::gpu_profile;
use crate::output;

#[derive(clap::Args)]
pub struct GpuArgs {
    /// The GPU's product name. By default, the model that the nodes have most of.
    #[arg(long, value_name = "PRODUCT")]
    gpu: Option<GpuSetup>,
    /// The GPU's memory, such as 24Gi. By default, what its nodes, its profile or its model say.
    #[arg(long, value_name = "QUANTITY")]
    gpu_memory: Option<MemoryNeed>,
    /// time-slicing (the default), or mps:N for the device plugin's MPS with N replicas.
    #[arg(long, value_name = "MODE")]
    pub sharing: Option<SharingMode>,
}

impl GpuArgs {
    pub fn hardware(&self, advisor: &Advisor) -> anyhow::Result<Hardware> {
        let (catalog, nodes) = (advisor.cluster().rules().catalog(), advisor.cluster().nodes());
        let commonest = || advisor.commonest_model().map(GpuModel::time_sliced);
        let GpuSetup { model: product, sharing: named } =
            self.gpu.clone().or_else(commonest).with_context(|| {
                let known = catalog.setups().map(|setup| &setup.model).unique().join(", ");
                format!("no node tells its GPU model, so give --gpu; there are profiles for {known}")
            })?;
        let shared = product.under(self.sharing.unwrap_or(named));
        let pools = nodes.flat_map(|node| &node.pools).filter(|pool| pool.models.contains(&product));
        let modes = pools.map(|pool| pool.sharing()).unique().collect_vec();
        if modes.is_empty() {
            gpu_profile(catalog, &shared)?;
        }
        let mut others = modes.iter().filter(|mode| **mode != named);
        if let Some(mode) = others.next().filter(|_| self.sharing.is_none()) {
            output::aside(format_args!(
                "note: this is for {named}. For the nodes that use {mode}, give --sharing {mode}"
            ));
        }
        let mut hardware = Hardware { setup: shared, ..advisor.hardware(&product) };
        match self.gpu_memory {
            Some(MemoryNeed::Amount(memory)) => hardware.memory = Some(memory),
            Some(MemoryNeed::Share(_)) => {
                anyhow::bail!("--gpu-memory is an amount, such as 24Gi, and not a share")
            }
            None => {}
        }
        Ok(hardware)
    }
}

#[derive(clap::Args)]
pub struct FleetArgs {
    /// The most pods on one GPU.
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=64))]
    pub replicas: u32,
    /// The price of one GPU for an hour, to show costs for a month of 730 hours.
    #[arg(long, visible_alias = "price-per-gpu-hour", value_name = "NUMBER")]
    pub price: Option<Price>,
}
