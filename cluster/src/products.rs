//! What is known of NVIDIA's GPU products. The facts are in `products.yaml`.

use std::{cmp::Reverse, collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use tailgate_api::units::{GpuModel, Memory};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Product {
    model: GpuModel,
    #[serde(rename = "memoryMiB")]
    memory: Memory,
    #[serde(default)]
    names: Vec<GpuModel>,
    #[serde(default)]
    machines: BTreeMap<u32, Vec<String>>,
    #[serde(default)]
    mig: Vec<(String, u32)>,
}

static PRODUCTS: LazyLock<Vec<Product>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct Table {
        products: Vec<Product>,
    }
    serde_saphyr::from_str::<Table>(include_str!("products.yaml")).expect("a test reads the table").products
});

impl Product {
    /// The products of exactly this name, smallest first. `A100` has two; a virtual GPU's `A10-4Q` has none.
    pub(crate) fn named(name: &GpuModel) -> impl Iterator<Item = &'static Self> {
        PRODUCTS.iter().filter(move |product| product.spellings().any(|known| known == without_brand(name)))
    }

    /// The product that a model is a variant of: the one with the longest name whose words the model all has.
    pub fn family_of(model: &GpuModel) -> Option<&'static Self> {
        let has = |word: &str| model.as_str().split('-').any(|part| part == word);
        let names = PRODUCTS.iter().flat_map(|product| product.spellings().map(move |name| (name, product)));
        let matching = names.filter(|(name, _)| !has("MIG") && name.split('-').all(has));
        matching.min_by_key(|(name, _)| Reverse(name.split('-').count())).map(|(_, product)| product)
    }

    /// The product in a cloud's machine type, and how many of it.
    pub(crate) fn in_machine(machine: &str) -> Option<(&'static Self, u32)> {
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => machine.starts_with(prefix),
            None => pattern.eq_ignore_ascii_case(machine),
        };
        let entries = PRODUCTS.iter().flat_map(|product| {
            let by_count = product.machines.iter();
            by_count.flat_map(move |(gpus, types)| types.iter().map(move |pattern| (pattern, product, *gpus)))
        });
        let best = entries.filter(|(pattern, ..)| matches(pattern)).max_by_key(|(pattern, ..)| pattern.len());
        best.map(|(_, product, gpus)| (product, gpus))
    }

    pub(crate) fn model(&self) -> &GpuModel {
        &self.model
    }

    pub(crate) fn memory(&self) -> Memory {
        self.memory
    }

    /// The MIG profiles of which one GPU holds several, smallest first: the name, how many, and the memory of each.
    pub fn mig_profiles(&self) -> impl Iterator<Item = (&str, u32, Memory)> {
        (self.mig.iter()).filter_map(|(name, count)| Some((&**name, *count, mig_memory(name, Some(self))?)))
    }

    fn spellings(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain([&self.model]).map(without_brand)
    }
}

/// The memory of a GPU or a MIG instance, where its model tells.
pub fn memory_of(model: &GpuModel) -> Option<Memory> {
    if let Some((gpu, profile)) = model.as_str().split_once("-MIG-") {
        return mig_memory(profile, Product::family_of(&gpu.parse().ok()?));
    }
    let mut products = Product::named(model);
    products.next().filter(|_| products.next().is_none()).map(Product::memory)
}

/// The memory of an instance such as `1g.10gb`, `1g.24gb-me` or `1c.3g.40gb`, which is less than its name says.
/// Where the GPU is not known, it is the least that an instance of that name has.
pub(crate) fn mig_memory(profile: &str, gpu: Option<&Product>) -> Option<Memory> {
    /// The memory of MIG instances as `nvidia-smi mig -lgip` lists it, by the gigabytes in the profile's name.
    const LISTED: [(u64, u64); 13] = [
        (5, 4864),
        (6, 5952),
        (10, 9728),
        (12, 11_008),
        (18, 16_384),
        (20, 19_968),
        (23, 20_992),
        (24, 22_144),
        (35, 33_024),
        (40, 40_192),
        (45, 45_312),
        (47, 46_592),
        (80, 80_640),
    ];
    let profile = profile.to_ascii_lowercase();
    let gigabytes = profile.split('.').find_map(|part| part.split_once("gb")?.0.parse::<u32>().ok())?;
    let gigabytes = u64::from(gigabytes);
    // A GPU that is cut in quarters keeps next to nothing back.
    let in_quarters = gpu.is_some_and(|gpu| gpu.mig.first().is_some_and(|(name, _)| name == "1g.24gb"));
    let listed = LISTED.iter().find(|(name, _)| *name == gigabytes).map(|(_, mib)| *mib);
    // Small instances fall up to a tenth short of their name, and large ones hardly at all.
    let estimate = gigabytes * if gigabytes < 48 { 900 } else { 980 };
    Some(Memory::from_mib(if in_quarters { gigabytes * 1008 } else { listed.unwrap_or(estimate) }))
}

/// Clouds and people leave the brand out, or give another.
fn without_brand(model: &GpuModel) -> &str {
    ["NVIDIA-", "TESLA-", "GEFORCE-"]
        .iter()
        .fold(model.as_str(), |name, brand| name.trim_start_matches(brand))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_tells_its_memory_only_where_it_is_unambiguous() {
        for (model, mib) in [
            ("NVIDIA-L4-SHARED", Some(23_034)),
            ("nvidia-tesla-t4", Some(15_360)),
            ("RTX 4090", Some(24_564)),
            ("NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", Some(9728)),
            ("NVIDIA-H200-MIG-1g.18gb+me", Some(16_384)),
            ("NVIDIA-H100-NVL-MIG-1g.24gb", Some(22_144)),
            ("NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition-MIG-1g.24gb-me", Some(24_192)),
            ("NVIDIA-A100-SXM4-40GB-MIG-1c.3g.20gb", Some(19_968)),
            ("A100", None),
            ("NVIDIA-A10-4Q", None),
            ("NVIDIA-GeForce-RTX-4090-Laptop-GPU", None),
        ] {
            assert_eq!(memory_of(&model.parse().unwrap()).map(Memory::mib), mib, "{model}");
        }
    }

    #[test]
    fn every_variant_gets_the_mig_profiles_of_its_family() {
        for (model, smallest) in [
            ("A100", Some("1g.5gb")),
            ("NVIDIA A100-PCIE-80GB", Some("1g.10gb")),
            ("NVIDIA H100 NVL", Some("1g.12gb")),
            ("NVIDIA H800", Some("1g.10gb")),
            ("NVIDIA GH200 144G HBM3e", Some("1g.18gb")),
            ("NVIDIA GB300", Some("1g.35gb")),
            ("NVIDIA RTX PRO 6000 Blackwell", Some("1g.24gb")),
            ("NVIDIA L4", None),
            ("NVIDIA H200 MIG 1g.18gb", None),
        ] {
            let family = Product::family_of(&model.parse().unwrap());
            assert_eq!(family.and_then(|gpu| gpu.mig_profiles().next()).map(|p| p.0), smallest, "{model}");
        }
    }

    #[test]
    fn the_instances_of_each_profile_fit_their_gpu() {
        for product in PRODUCTS.iter() {
            assert_eq!(product.mig_profiles().count(), product.mig.len(), "{}", product.model);
            for (name, count, memory) in product.mig_profiles() {
                assert!(memory.times(count.into()) <= product.memory, "{} {name}", product.model);
            }
        }
    }
}
