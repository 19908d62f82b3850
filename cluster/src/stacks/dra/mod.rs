//! Dynamic Resource Allocation with NVIDIA's driver. ResourceSlices list the GPUs, and pods get them by claims.

mod claims;
mod objects;
mod slices;
mod taints;

use std::collections::{BTreeMap, HashMap};

pub(crate) use claims::Claimed;
pub(super) use claims::request;
pub use objects::{ClaimObject, DeviceResult};
pub(crate) use objects::{ClassObject, SliceObject, TemplateObject};
use tailgate_api::Name;
pub(crate) use taints::{RuleSpec, TaintRule};

use self::objects::{ClaimSpec, ClassSpec, SliceSpec};
use crate::object::Meta;

/// The driver, and the DeviceClass that it installs for whole GPUs.
pub const DRIVER: &str = "gpu.nvidia.com";
pub const GROUP: &str = "resource.k8s.io";

/// The cluster's DRA objects.
#[derive(Debug, Clone, Default)]
pub struct Dra {
    classes: HashMap<Name, ClassSpec>,
    /// Those of the driver, by node and name.
    slices: BTreeMap<(Name, Name), SliceSpec>,
    /// By [`key`].
    claims: HashMap<Name, ClaimObject>,
    templates: HashMap<Name, ClaimSpec>,
    taint_rules: HashMap<Name, RuleSpec>,
    /// No more objects will come. So a claim that is missing counts as a GPU, where there are any.
    pub(crate) is_complete: bool,
}

pub(crate) fn key(namespace: &str, name: &str) -> Name {
    format!("{namespace}/{name}").into()
}

fn key_of(meta: &Meta) -> Name {
    key(meta.namespace(), meta.name())
}

impl Dra {
    pub(crate) fn add_class(&mut self, class: ClassObject) {
        self.classes.insert(class.metadata.name().into(), class.spec);
    }

    pub(crate) fn remove_class(&mut self, name: &str) {
        self.classes.remove(name);
    }

    /// Returns its node, if it is a slice of the driver.
    pub(crate) fn add_slice(&mut self, SliceObject { metadata, spec }: SliceObject) -> Option<Name> {
        let node = spec.node_name.clone().filter(|_| spec.driver == DRIVER)?;
        self.slices.insert((node.clone(), metadata.name().into()), spec);
        Some(node)
    }

    /// Returns its node.
    pub(crate) fn remove_slice(&mut self, name: &str) -> Option<Name> {
        self.slices.extract_if(.., |(_, known), _| **known == *name).next().map(|((node, _), _)| node)
    }

    pub(crate) fn add_claim(&mut self, mut claim: ClaimObject) {
        let (is_of_a_group, meta) = (claim.is_of_a_group(), &mut claim.metadata.0);
        (meta.labels, meta.annotations) = Default::default();
        meta.owner_references.take_if(|_| !is_of_a_group);
        self.claims.insert(key_of(&claim.metadata), claim);
    }

    pub(crate) fn remove_claim(&mut self, key: &str) {
        self.claims.remove(key);
    }

    pub(crate) fn add_template(&mut self, template: TemplateObject) {
        self.templates.insert(key_of(&template.metadata), template.spec.spec);
    }

    pub(crate) fn remove_template(&mut self, key: &str) {
        self.templates.remove(key);
    }

    pub fn claim(&self, namespace: &str, name: &str) -> Option<&ClaimObject> {
        self.claims.get(&key(namespace, name))
    }
}
