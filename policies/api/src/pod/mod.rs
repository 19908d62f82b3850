//! A GPU pod, reduced to what a verdict reads.
//!
//! Replicas differ in little but their names, so all the rest is one shared [`Template`].

mod constraints;
mod declared;
mod engine;
mod gpu_request;
mod gpus;
mod on_node;
mod role;
mod scheduling;
mod template;
mod ties;

use std::{fmt, sync::Arc};

pub use constraints::{Constraints, NodeRequirement, NodeTerm, Obstacle, Toleration};
pub use declared::{Contexts, Declared, DeclaredError};
pub use engine::Engines;
pub use gpu_request::{GpuRequest, Holder};
pub use gpus::Gpus;
use jiff::Timestamp;
pub use role::Role;
pub use scheduling::{Dislike, Gang, Scheduling, Strength, YIELDING_GRACE};
pub use template::{Container, Owner, Template, TemplateSpec};
pub use ties::{Dependencies, Domains, PodTerm, Tie};

use crate::{Name, node::Node};

/// The replacement of a pod that is moved has no UID yet, so it goes by this prefix and the pod's UID. Ledgers store
/// it.
pub(crate) const REPLACES: &str = "replaces/";

#[derive(Debug, Clone, PartialEq)]
pub struct Pod {
    pub uid: Name,
    pub name: Name,
    pub template: Arc<Template>,
    pub constraints: Arc<Constraints>,
    pub dependencies: Option<Arc<Dependencies>>,
    pub gang: Option<Arc<Gang>>,
    /// The node that it is bound to.
    pub node: Option<Name>,
    /// The kubelet has given it its GPUs.
    pub started: bool,
    /// It is being deleted, and still holds its GPUs.
    pub terminating: bool,
    /// `None` for a pod that does not exist yet: one of a manifest, or one that is being admitted.
    pub created: Option<Timestamp>,
}

impl Pod {
    /// A pod that is not bound, and may go to any node.
    pub fn new(uid: Name, name: Name, template: Arc<Template>) -> Self {
        Self {
            uid,
            name,
            template,
            constraints: Arc::default(),
            dependencies: None,
            gang: None,
            node: None,
            started: false,
            terminating: false,
            created: None,
        }
    }

    /// A pod that is only asked about. Like one in a review of its creation, it has no UID yet, so no resident,
    /// reservation or claim is taken for its own.
    pub fn unnamed(template: Arc<Template>) -> Self {
        Self::new(Name::default(), Name::default(), template)
    }

    /// One more pod like this one, which has no UID yet and no node.
    pub fn another_replica(&self) -> Self {
        Self { uid: Name::default(), node: None, ..self.clone() }
    }

    /// The pod once it is bound to the node, with these GPUs chosen for it, and in this role.
    pub fn on(&self, node: &Node, gpus: Gpus, role: Option<Role>) -> Self {
        let template = Arc::new(self.template.on(Some(gpus)).with_role(role));
        Self { node: Some(node.name.clone()), template, ..self.clone() }
    }

    /// The pod that its controller will make when it is evicted, as far as that is known.
    pub fn replacement(&self) -> Self {
        let template = Arc::new(self.template.on(None).given(&[]).with_role(None));
        let unplaced = Self::new(format!("{REPLACES}{}", self.uid).into(), self.name.clone(), template);
        Self { constraints: self.constraints.clone(), gang: self.gang.clone(), ..unplaced }
    }

    /// Whether this stands for the replacement of a pod that is moved.
    pub fn is_replacement(&self) -> bool {
        self.uid.starts_with(REPLACES)
    }

    /// Whether an eviction cuts its grace period to [`YIELDING_GRACE`].
    pub fn has_capped_grace(&self) -> bool {
        let is_job = self.template.asks_to_yield() || matches!(self.template.role(), Some(Role::Job { .. }));
        is_job && self.template.scheduling().has_long_grace
    }

    /// Both are members of one gang.
    pub fn is_in_gang_with(&self, other: &Self) -> bool {
        let gangs = self.gang.as_ref().zip(other.gang.as_ref());
        gangs.is_some_and(|(ours, theirs)| ours.name == theirs.name) && self.namespace() == other.namespace()
    }

    pub fn namespace(&self) -> &str {
        &self.template.namespace
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace(), self.name)
    }
}
