//! What a cloud's node labels tell of the GPUs. They stand in where NVIDIA's feature discovery does not run.

use tailgate_api::{
    node::NodeLabels,
    units::{GpuModel, Memory},
};

use crate::products::{self, Product};

/// Karpenter on AWS, EKS Auto Mode, Karpenter on Azure, and AKS. Each is followed by `name`, `count` or `memory`.
const PREFIXES: [&str; 4] = [
    "karpenter.k8s.aws/instance-gpu-",
    "eks.amazonaws.com/instance-gpu-",
    "karpenter.azure.com/sku-gpu-",
    "kubernetes.azure.com/sku-gpu-",
];

#[derive(Default)]
pub(super) struct Cloud {
    pub model: Option<GpuModel>,
    pub memory: Option<Memory>,
    pub count: Option<u32>,
    /// Only GKE tells how its GPUs are shared.
    pub replicas: Option<u32>,
    pub mps: bool,
    /// The GPUs are cut into MIG instances, which the other fields describe.
    pub partitioned: bool,
    /// GKE has a device plugin of its own, which takes any GPU with a free replica.
    pub packs: bool,
}

impl Cloud {
    pub fn read(labels: &NodeLabels) -> Self {
        Self::gke(labels).unwrap_or_else(|| Self::by_machine(labels))
    }

    fn gke(labels: &NodeLabels) -> Option<Self> {
        let label = |name: &str| labels.get(&format!("cloud.google.com/gke-{name}"));
        let (accelerator, strategy) = (label("accelerator"), label("gpu-sharing-strategy"));
        accelerator.or(strategy)?;
        let name = accelerator.and_then(|name| name.parse().ok());
        // GKE names the larger variants apart, so a name that several products share means the smallest.
        let product = name.as_ref().and_then(|name| Product::named(name).next());
        let gpu = product.map(|product| product.model().clone()).or(name);
        let partition = label("gpu-partition-size");
        let clients = label("max-shared-clients-per-gpu").and_then(|clients| clients.parse().ok());
        Some(Self {
            model: match partition {
                Some(size) => gpu.and_then(|gpu| format!("{gpu}-MIG-{size}").parse().ok()),
                None => gpu,
            },
            memory: partition
                .map_or(product.map(Product::memory), |size| products::mig_memory(size, product)),
            count: None,
            replicas: clients.or(strategy.is_none().then_some(1)),
            mps: strategy.is_some_and(|strategy| strategy.eq_ignore_ascii_case("mps")),
            partitioned: partition.is_some(),
            packs: true,
        })
    }

    fn by_machine(labels: &NodeLabels) -> Self {
        let label = |name: &str| PREFIXES.iter().find_map(|prefix| labels.get(&format!("{prefix}{name}")));
        let machine = labels.get("node.kubernetes.io/instance-type");
        let name: Option<GpuModel> = label("name").and_then(|name| name.parse().ok());
        let count = label("count").and_then(|count| count.parse::<u32>().ok());
        let memory = label("memory").and_then(memory_label);
        // Such a machine has a part of one GPU, for which neither the product's size nor its profiles hold.
        let is_azure_part = |machine: &str| {
            let machine = machine.to_ascii_lowercase();
            machine.contains("_a10_") || machine.contains("rtxpro6000")
        };
        if count == Some(0) || machine.is_some_and(is_azure_part) {
            return Self { memory, count: count.map(|count| count.max(1)), ..Self::default() };
        }
        let known = machine.and_then(Product::in_machine);
        let named = name.iter().flat_map(Product::named).collect::<Vec<_>>();
        let product = known.map(|(product, _)| product).or(match (memory, &named[..]) {
            (Some(memory), _) => {
                named.iter().copied().min_by_key(|p| p.memory().mib().abs_diff(memory.mib()))
            }
            (None, [only]) => Some(*only),
            (None, _) => None,
        });
        Self {
            model: product.map(|product| product.model().clone()).or(name),
            // The label is the size that the GPU is sold as, of which the driver may report less.
            memory: product.map(Product::memory).into_iter().chain(memory).min(),
            count: count.or(known.map(|(_, gpus)| gpus)),
            ..Self::default()
        }
    }
}

/// Reads MiB, or the bytes that some versions of feature discovery wrote. No GPU has 16 TiB, or only 16 MiB.
pub(super) fn memory_label(text: &str) -> Option<Memory> {
    match text.parse().ok()? {
        0 => None,
        bytes @ 0x100_0000.. => Some(Memory::from_bytes(bytes)),
        mib => Some(Memory::from_mib(mib)),
    }
}
