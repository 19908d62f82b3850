//! From a Node object to the node that a verdict reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use tailgate_api::{
    node::{Node, Taint},
    picker::Picker,
    settings::Settings,
};
use tailgate_verdict::world::Capacity;

use super::{
    meta::{Meta, Text, nullable, stands_for},
    offers::{NodeStatus, OfferedResource},
    pools,
    scheduling::other_resources,
};
use crate::stacks::{Listing, Stacks};

/// The effect of a taint that keeps no pod off.
const SOFT: &str = "PreferNoSchedule";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    spec: NodeSpec,
    #[serde(deserialize_with = "nullable")]
    status: NodeStatus,
}

stands_for!(NodeObject, k8s_openapi::api::core::v1::Node);

#[derive(Debug, Clone, Default, Deserialize)]
struct NodeSpec {
    unschedulable: Option<bool>,
    taints: Option<Vec<TaintSpec>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct TaintSpec {
    key: String,
    value: Text,
    effect: String,
}

/// The GPU resources of a node. With its labels and the settings, they tell what its GPUs are.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hardware {
    offers: Vec<OfferedResource>,
    listing: Option<Box<Listing>>,
}

impl Hardware {
    /// The node, with its pools worked out anew.
    pub fn describe(&self, mut node: Node, settings: &Settings) -> Node {
        node.warnings.clear();
        if node.stack().is_some() {
            node.picker = Picker::Kubelet;
        }
        let read = |offer| pools::read(offer, &self.offers, &node.labels, settings, &mut node.warnings);
        node.pools = self.offers.iter().map(read).collect();
        if let Some(listing) = &self.listing {
            listing.apply(&mut node, settings);
        }
        node.warnings.dedup();
        node
    }

    /// Takes what DRA lists now. Returns whether the node still has GPUs.
    pub(crate) fn relist(&mut self, listing: Option<Listing>, is_in_use: bool) -> bool {
        if self.listing.as_ref().is_none_or(|known| !known.has_capacity) {
            let kept = self.listing.as_deref().filter(|_| is_in_use).map(Listing::withdrawn);
            self.listing = listing.or(kept).map(Box::new);
        }
        !self.offers.is_empty() || self.listing.is_some()
    }
}

impl NodeObject {
    /// The node, if it offers GPUs by itself, without DRA.
    pub fn gpu_node(&self, settings: &Settings) -> Option<Node> {
        Some(Stacks::default().gpu_node(self, None, settings)?.0)
    }

    /// See [`Stacks::gpu_node`].
    pub(crate) fn gpu_node_with(
        &self,
        listing: Option<Listing>,
        before: Option<&Hardware>,
        settings: &Settings,
    ) -> Option<(Node, Hardware)> {
        let labels = self.metadata.labels();
        let node_labels = labels.into();
        let renamed = listing.as_ref().filter(|listing| listing.has_capacity).and_then(|listing| {
            self.status
                .renamed(listing.devices.iter().map(|device| device.shares).fold(0, u32::saturating_add))
        });
        let before_offers = before.map_or(&[][..], |hardware| &hardware.offers);
        let offers =
            renamed.map_or_else(|| self.status.offers(&node_labels, before_offers), |offer| vec![offer]);
        let kept = before.and_then(|hardware| hardware.listing.as_deref()).filter(|_| offers.is_empty());
        let listing = listing.or(kept.map(Listing::withdrawn));
        // A registration outlasts the plugin that wrote it.
        let listing =
            listing.filter(|listing| !(listing.has_capacity && offers.is_empty() && self.status.lists_any()));
        if offers.is_empty() && listing.as_ref().is_none_or(|listing| listing.devices.is_empty()) {
            return None;
        }
        let hardware = Hardware { offers, listing: listing.map(Box::new) };

        let mut taints: Vec<_> = self.taints().filter(|taint| taint.effect != SOFT).collect();
        if self.spec.unschedulable == Some(true) && !taints.iter().any(Taint::is_cordon) {
            taints.push(Taint::cordon());
        }
        let node = Node {
            name: self.metadata.name().into(),
            uid: self.metadata.uid(),
            labels: node_labels,
            taints,
            driver: labels.get("nvidia.com/cuda.driver-version.full").map(|version| version.as_str().into()),
            ..Node::default()
        };
        Some((hardware.describe(node, settings), hardware))
    }

    pub(crate) fn capacity(&self) -> Capacity {
        let allocatable = other_resources(self.status.allocatable.iter().flatten());
        Capacity { allocatable, soft_taints: self.taints().filter(|taint| taint.effect == SOFT).collect() }
    }

    fn taints(&self) -> impl Iterator<Item = Taint> {
        let taint =
            |t: &TaintSpec| Taint { key: t.key.clone(), value: t.value.0.clone(), effect: t.effect.clone() };
        self.spec.taints.iter().flatten().map(taint)
    }
}

/// The reference by which the garbage collector removes an object with its node.
pub fn owned_by(node: &Node) -> OwnerReference {
    OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: node.name.to_string(),
        uid: node.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}
