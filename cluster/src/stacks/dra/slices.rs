//! A node's GPUs, from its ResourceSlices, and what claims have taken of them.

use itertools::Itertools;
use tailgate_api::{
    Name,
    picker::{Stack, Steering},
    pod::Pod,
    units::Memory,
};
use tailgate_verdict::site::Site;

use super::{
    ClaimObject, DRIVER, DeviceResult, Dra,
    objects::{Attribute, DeviceCapacity, SliceDevice, SliceSpec, amount, capacity, device_name},
};
use crate::stacks::{GPU, Listing, listing::Device};

/// How many claims a GPU is taken to hold if the driver sets no number.
const UNLIMITED: u32 = 64;

impl Dra {
    pub(crate) fn has_slices(&self, node: &str) -> bool {
        self.slices_of(node).next().is_some()
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.slices.keys().map(|(node, _)| node).dedup()
    }

    pub(crate) fn listing(&self, node: &str) -> Option<Listing> {
        let (devices, listed): (Vec<_>, Vec<_>) =
            self.gpus(node).map(|(name, gpu)| (gpu.read(self.is_drained(&name), name), gpu)).unzip();
        let first = listed.first()?;
        let pool = |device: &Device| device.name.rsplit_once('/').map(|(pool, _)| pool.to_owned());
        let are_alike = devices.iter().map(|d| (pool(d), &d.model, d.memory, d.shares)).all_equal();
        let can_steer =
            are_alike && listed.iter().all(|gpu| gpu.is_shared() && gpu.consumes_counters.is_none());
        let stack = Stack {
            name: "DRA",
            resource: DRIVER,
            steering: if can_steer { Steering::ByRewriting } else { Steering::None },
            takes_limits: self.classes.values().any(|c| c.extended_resource_name.as_deref() == Some(GPU)),
            gives_all_memory: first.gives_all_memory(),
            is_anonymous: false,
        };
        Some(Listing { stack, devices, has_capacity: false, warnings: Vec::new() })
    }

    /// The most GPUs that any one node has.
    pub(super) fn most_gpus(&self) -> u32 {
        self.nodes().map(|node| self.gpus(node).count() as u32).max().unwrap_or(1)
    }

    pub(super) fn name_of_uuid(&self, uuid: &str) -> Option<Name> {
        let mut gpus = self.nodes().flat_map(|node| self.gpus(node));
        gpus.find(|(_, gpu)| text(&gpu.attributes.uuid) == Some(uuid)).map(|(name, _)| name)
    }

    /// The node's GPUs that have no room for what the claim is being given.
    ///
    /// A claim keeps its share for a moment after its pod is gone, and the ledger has a pod before the watch shows
    /// its allocation. So both count.
    pub fn full_gpus(&self, site: &Site, claim: &ClaimObject) -> Vec<Name> {
        let others = self.claims.values().filter(|other| {
            other.node() == Some(&site.node.name) && other.metadata.0.uid != claim.metadata.0.uid
        });
        let others = others.collect_vec();
        let is_counted = |pod: &Pod| {
            others.iter().chain([&claim]).flat_map(|claim| claim.consumers()).any(|(_, uid)| *uid == pod.uid)
        };
        let unseen = site.residents.iter().filter(|pod| !is_counted(pod)).collect_vec();
        let is_full = |name: &Name, gpu: &SliceDevice, what: &str| {
            let taken = |result: &DeviceResult| amount(capacity(result.consumed_capacity.as_ref()?, what)?);
            let all = gpu.capacity(what)?;
            let requested = |pod: &Pod| match (what, &pod.template.gpu_request) {
                ("shares", gpu_request) => gpu_request.shares.unwrap_or(1).into(),
                (_, gpu_request) => {
                    gpu_request.memory.map_or(0, |need| need.of(Memory::from_bytes(all)).mib() << 20)
                }
            };
            let seen =
                others.iter().flat_map(|other| other.results()).filter(|result| result.name() == *name);
            let unseen =
                unseen.iter().filter(|pod| pod.template.devices().contains(name)).map(|pod| requested(pod));
            // The results of one request are different GPUs, and those of several may be the same.
            let wanted = claim.results().iter().unique_by(|result| &result.request);
            Some(seen.chain(wanted).filter_map(taken).chain(unseen).fold(0, u64::saturating_add) > all)
        };
        let full = self.gpus(&site.node.name).filter(|(name, gpu)| {
            ["shares", "memory"].iter().any(|what| is_full(name, gpu, what) == Some(true))
        });
        full.map(|(name, _)| name).collect()
    }

    fn slices_of(&self, node: &str) -> impl Iterator<Item = &SliceSpec> + Clone {
        let from = self.slices.range((Name::from(node), Name::from(""))..);
        from.take_while(move |((of, _), _)| **of == *node).map(|(_, slice)| slice)
    }

    /// The whole GPUs in the newest slices of each pool, by name.
    fn gpus(&self, node: &str) -> impl Iterator<Item = (Name, &SliceDevice)> {
        let slices = self.slices_of(node);
        let is_newest = |SliceSpec { pool, .. }: &&SliceSpec| {
            slices
                .clone()
                .all(|other| other.pool.name != pool.name || other.pool.generation <= pool.generation)
        };
        let devices = slices.clone().filter(is_newest).flat_map(|slice| {
            slice.devices.iter().map(|device| (device_name(&slice.pool.name, &device.name), device))
        });
        devices
            .filter(|(_, device)| text(&device.attributes.kind).is_none_or(|kind| kind == "gpu"))
            .sorted_by_key(|(name, _)| (name.len(), name.clone()))
            .dedup_by(|a, b| a.0 == b.0)
    }
}

impl SliceDevice {
    fn read(&self, is_drained: bool, name: Name) -> Device {
        let shares =
            self.capacity("shares").map_or(UNLIMITED, |shares| shares.try_into().unwrap_or(u32::MAX));
        Device {
            name,
            model: text(&self.attributes.product_name).and_then(|product| product.parse().ok()),
            memory: self.capacity("memory").filter(|&bytes| bytes > 0).map(Memory::from_bytes),
            shares: if self.is_shared() { shares } else { 1 },
            product: None,
            is_offered: !is_drained && self.taints.iter().flatten().all(|taint| taint.effect == "None"),
        }
    }

    fn is_shared(&self) -> bool {
        self.allow_multiple_allocations == Some(true)
    }

    /// Whether the GPU is shared by memory alone, and a ResourceClaim that names no amount takes all of it.
    fn gives_all_memory(&self) -> bool {
        let default = |memory: &DeviceCapacity| amount(memory.request_policy.as_ref()?.default.as_ref()?);
        self.is_shared()
            && self.capacity("shares").is_none()
            && capacity(&self.capacity, "memory").is_some_and(|memory| default(memory) != Some(0))
    }

    fn capacity(&self, name: &str) -> Option<u64> {
        amount(&capacity(&self.capacity, name)?.value)
    }
}

fn text(attribute: &Option<Attribute>) -> Option<&str> {
    attribute.as_ref()?.string.as_deref()
}
