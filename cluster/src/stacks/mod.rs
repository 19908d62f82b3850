//! DRA, HAMi and KAI, which hand out GPUs in place of the stock device plugin.
//!
//! Each adapter reads a node into a [`Listing`] and a pod into a [`PodRequest`]. Past those two, nothing depends on
//! which stack it was.

pub mod dra;
pub mod hami;
mod kai;
mod listing;
mod locate;

pub(crate) use listing::Listing;
pub(crate) use locate::locate_residents;
pub use locate::located;
use tailgate_api::{
    Name,
    node::Node,
    pod::{GpuRequest, NodeTerm, TemplateSpec},
    settings::Settings,
    units::MemoryNeed,
};

use self::dra::Dra;
use crate::object::{Hardware, NodeObject, PodObject};

/// The resource under which a stack's GPUs are counted, whatever a pod calls them.
pub(crate) const GPU: &str = "nvidia.com/gpu";

/// What a cluster tells of its stacks outside the pod or the node in question.
#[derive(Debug, Clone, Default)]
pub struct Stacks {
    pub(crate) dra: Dra,
    /// A node does not tell that KAI may divide its GPUs. Only the pods do.
    has_fractions: bool,
}

/// What a pod asks of a stack, and what it has been given.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct PodRequest {
    /// Only the containers and the slots are set.
    pub template: TemplateSpec,
    pub gpu_request: GpuRequest,
    /// The most that the stack lets it take of a GPU.
    pub memory_cap: Option<MemoryNeed>,
    /// The GPU of each replica. It means nothing until the pod is bound, or about to be.
    pub devices: Vec<Name>,
    /// The nodes to which an earlier pod's allocation ties it.
    pub nodes: Option<Vec<NodeTerm>>,
    /// Its scheduler heeds gates, markers and nominations, as the default one does.
    pub is_steerable: bool,
    /// In words, what could not be read.
    pub doubts: Vec<String>,
}

impl Stacks {
    pub fn dra(&self) -> &Dra {
        &self.dra
    }

    /// The pod is the first to show a stack, so [`Self::notice`] would change the nodes.
    pub(crate) fn is_new_stack(&self, object: &PodObject) -> bool {
        !self.has_fractions && kai::request(object).is_some()
    }

    /// Returns whether the nodes have to be described anew.
    pub(crate) fn notice(&mut self, object: &PodObject) -> bool {
        let is_new = self.is_new_stack(object);
        self.has_fractions |= is_new;
        is_new
    }

    /// The node, if it offers GPUs in any way. `before` is the hardware that it keeps while it shows no capacity.
    pub(crate) fn gpu_node(
        &self,
        object: &NodeObject,
        before: Option<&Hardware>,
        settings: &Settings,
    ) -> Option<(Node, Hardware)> {
        let listing = hami::listing(&object.metadata).or_else(|| self.dra.listing(object.metadata.name()));
        object.gpu_node_with(listing, before, settings)
    }

    /// Lets KAI divide the node's GPUs, if it runs here and nothing else does.
    pub(crate) fn divide(&self, node: &mut Node) {
        if let Some(picker) = self.has_fractions.then(|| kai::picker(node)).flatten() {
            node.picker = picker;
        }
    }
}

impl PodObject {
    pub(crate) fn stack_request(&self) -> Option<PodRequest> {
        dra::request(self).or_else(|| hami::request(self)).or_else(|| kai::request(self))
    }

    /// Whether the pod gets a device, or may get one, in another way than from the stock plugin.
    pub fn uses_a_stack(&self) -> bool {
        self.has_claims() || self.stack_request().is_some()
    }

    /// Whether the pod holds a GPU only to test it, or on behalf of other pods.
    pub fn is_no_tenant(&self, settings: &Settings) -> bool {
        self.is_operators_validator(settings) || kai::is_helper(self, settings)
    }
}

/// A scheduler writes it while it binds the pod. It says where the pod is, and not what.
pub(crate) fn is_placement_label(key: &str) -> bool {
    key == hami::NODE || key.split('/').next() == Some(kai::GROUP)
}
