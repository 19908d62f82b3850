//! The GPU resources in a node's status.

use std::collections::BTreeMap;

use serde::Deserialize;
use tailgate_api::{Name, node::NodeLabels};

use super::{
    meta::Text,
    requests::{count, is_gpu_resource},
};
use crate::stacks::{GPU, hami};

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct NodeStatus {
    capacity: Option<BTreeMap<String, Text>>,
    pub allocatable: Option<BTreeMap<String, Text>>,
}

/// What a node offers under one resource name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct OfferedResource {
    pub resource: Name,
    pub capacity: u32,
    /// The capacity less the unhealthy replicas. It is 0 while the device plugin is down.
    pub allocatable: u32,
}

impl OfferedResource {
    /// Why some of its capacity cannot be had, in words.
    pub fn health_warning(&self) -> Option<String> {
        let Self { resource, capacity, allocatable } = self;
        (allocatable < capacity).then(|| match allocatable {
            0 => {
                format!("no {resource} is allocatable: its GPUs are unhealthy, or the device plugin is down")
            }
            _ => format!("{} of {capacity} {resource} are unhealthy", capacity - allocatable),
        })
    }
}

impl NodeStatus {
    /// `before` is what the node last offered, where that is known.
    pub fn offers(&self, labels: &NodeLabels, before: &[OfferedResource]) -> Vec<OfferedResource> {
        let mut offers: Vec<_> = self.listed().filter(|offer| offer.capacity > 0).collect();
        // After a renaming the old name lingers, with nothing to allocate.
        if offers.iter().any(|offer| offer.allocatable > 0) {
            offers.retain(|offer| offer.allocatable > 0);
        } else {
            let renamed = offers.iter().filter_map(|offer| offer.resource.strip_suffix(".shared"));
            let renamed: Vec<_> = renamed.map(Name::from).collect();
            offers.retain(|offer| !renamed.contains(&offer.resource));
        }
        // A kubelet that has restarted without its device plugin, or has missed it for five minutes, sets the
        // capacity to 0. The GPUs and their pods are still there.
        if offers.is_empty() {
            offers.extend(before.iter().map(|offer| OfferedResource { allocatable: 0, ..offer.clone() }));
        }
        if offers.is_empty() { self.labelled(labels) } else { offers }
    }

    /// A stack's shares, if the node offers them under another name because NVIDIA's own plugin has the usual one.
    pub fn renamed(&self, shares: u32) -> Option<OfferedResource> {
        let is_it = |(name, amount): &(&String, &Text)| {
            *name == hami::RENAMED
                || (name.ends_with("gpu") && !is_gpu_resource(name) && count(&amount.0) == Some(shares))
        };
        let allocatable =
            count(&self.allocatable.iter().flatten().find(is_it)?.1.0).filter(|&count| count > 0)?;
        Some(OfferedResource { resource: GPU.into(), capacity: shares.max(allocatable), allocatable })
    }

    /// Whether the status names a GPU resource, even with a count of 0.
    pub fn lists_any(&self) -> bool {
        self.listed().next().is_some()
    }

    /// The resources, with the capacity that NVIDIA's labels imply.
    fn labelled(&self, labels: &NodeLabels) -> Vec<OfferedResource> {
        let is_renamed =
            |name: &str| self.listed().any(|other| other.resource.strip_suffix(".shared") == Some(name));
        let with_capacity = |offer: OfferedResource| {
            let resource = offer.resource.trim_end_matches(".shared");
            let number = |suffix: &str| labels.get(&format!("{resource}.{suffix}"))?.parse::<u32>().ok();
            let capacity = number("count")?.checked_mul(number("replicas")?)?;
            (capacity > 0).then_some(OfferedResource { capacity, ..offer })
        };
        self.listed().filter(|offer| !is_renamed(&offer.resource)).filter_map(with_capacity).collect()
    }

    fn listed(&self) -> impl Iterator<Item = OfferedResource> {
        let Self { capacity, allocatable } = self;
        let amount =
            |amounts: &Option<BTreeMap<String, Text>>, name: &str| count(&amounts.as_ref()?.get(name)?.0);
        let names = allocatable.as_ref().or(capacity.as_ref()).into_iter().flat_map(BTreeMap::keys);
        names.filter(|name| is_gpu_resource(name)).filter_map(move |name| {
            let allocatable = amount(allocatable, name).or(amount(capacity, name))?;
            let capacity = amount(capacity, name).unwrap_or(0).max(allocatable);
            Some(OfferedResource { resource: name.as_str().into(), capacity, allocatable })
        })
    }
}
