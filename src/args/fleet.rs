//! The GPUs that advice is about.

use std::path::PathBuf;

use anyhow::Context;
use itertools::Itertools;
use tailgate_advisor::{
    Advisor, Hardware,
    pack::{Alike, NodeShape, Price, Sizing, Supply},
};
use tailgate_api::units::{GpuModel, GpuSetup, MemoryNeed, SharingMode};
use tailgate_cluster::{Cluster, Demand};

use super::{SourceArgs, gpu_profile};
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
pub struct PriceArgs {
    /// The price of one GPU for an hour, to show costs for a month of 730 hours.
    #[arg(long, visible_alias = "price-per-gpu-hour", value_name = "NUMBER")]
    pub price: Option<Price>,
}

/// What `advise pack` and `report` plan for.
#[derive(clap::Args)]
pub struct SizingArgs {
    #[command(flatten)]
    gpu: GpuArgs,
    /// The most pods on one GPU. Nodes whose GPUs are shared already keep their own number [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    replicas: Option<u32>,
    /// By default, as many as the nodes have, or else 1.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    gpus_per_node: Option<u32>,
    /// Node manifests, one for each shape to choose from, with the price of an hour in the label tailgate.dev/price.
    #[arg(long, value_name = "PATH", conflicts_with_all = ["gpu", "gpu_memory", "sharing", "replicas", "gpus_per_node"])]
    shapes: Vec<PathBuf>,
    /// Plan for nodes on which the pods with the label tailgate.dev/yield use the servers' idle time.
    #[arg(long = "yield")]
    lends: bool,
    /// Count each workload that has an autoscaler at its most replicas.
    #[arg(long)]
    at_peak: bool,
    /// Add so many empty nodes of each shape, for failures and drains.
    #[arg(long, value_name = "N", num_args = 0..=1, default_value_t = 0, default_missing_value = "1")]
    spare: u8,
    #[command(flatten)]
    price: PriceArgs,
}

impl SizingArgs {
    pub fn read(&self, source: &SourceArgs) -> anyhow::Result<(Advisor, Sizing)> {
        let advisor = source.advisor(source.read_with(Demand { at_peak: self.at_peak, suspended: true })?);
        let supply = if self.shapes.is_empty() {
            Supply::Alike(Alike {
                hardware: self.gpu.hardware(&advisor)?,
                has_any_model: self.gpu.gpu.is_none() && self.gpu.gpu_memory.is_none(),
                replicas: self.replicas,
                gpus_per_node: self.gpus_per_node,
            })
        } else {
            let manifests = Cluster::read(&self.shapes)?;
            for node in manifests.nodes() {
                node.warnings
                    .iter()
                    .for_each(|text| output::aside(format_args!("warning: shape {}: {text}", node.name)));
            }
            let files = self.shapes.iter().map(|path| path.display()).join(", ");
            Supply::Offered(NodeShape::offered(&manifests).map_err(anyhow::Error::msg).context(files)?)
        };
        Ok((advisor, Sizing { supply, lends: self.lends, spare: self.spare.into(), price: self.price.price }))
    }
}
