//! Who picks the GPU of a pod, once the pod has a node.

use std::sync::Arc;

use crate::{
    Name,
    node::Pool,
    report::{Choosing, ChoosingState},
    units::Memory,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Picker {
    /// The stock device plugin does, after the binding. Tailgate cannot tell the node's GPUs apart.
    #[default]
    Kubelet,
    /// Tailgate does, through its agent on the node.
    Agent {
        gpus: Arc<[ListedGpu]>,
        /// The agent or the device plugin is away for a moment, and a GPU pod that reached the node now would fail.
        is_restarting: bool,
        /// The agent gives tailgate's library to the pods that have a role.
        lends: bool,
    },
    /// DRA, HAMi or KAI does, and tailgate may be able to steer it.
    Stack { gpus: Arc<[ListedGpu]>, stack: Stack },
}

impl Picker {
    /// What a fresh report of the node's agent amounts to.
    pub fn reported(choosing: &Choosing) -> Self {
        let gpus = choosing.gpus.iter();
        let gpus = gpus.map(|gpu| ListedGpu {
            uuid: gpu.uuid.clone(),
            resource: gpu.resource.clone(),
            memory: None,
            product: None,
        });
        let is_restarting = match choosing.state {
            ChoosingState::Working => false,
            ChoosingState::Restarting => true,
            ChoosingState::Unavailable => return Self::Kubelet,
        };
        Self::Agent { gpus: gpus.collect(), is_restarting, lends: choosing.lends }
    }

    /// What an agent would report of these pools, for a node on paper. The GPUs are named by their indexes.
    pub fn by_index(pools: &[Pool], lends: bool) -> Self {
        let whole = pools.iter().filter(|pool| !pool.resource.starts_with("nvidia.com/mig-"));
        let resources = whole.flat_map(|pool| (0..pool.gpus).map(move |_| &pool.resource));
        let gpu = |(index, resource): (u8, &Name)| ListedGpu {
            uuid: index.to_string().into(),
            resource: Some(resource.clone()),
            memory: None,
            product: None,
        };
        Self::Agent { gpus: (0..=u8::MAX).zip(resources).map(gpu).collect(), is_restarting: false, lends }
    }
}

/// One GPU of a node whose GPUs can be told apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ListedGpu {
    /// Its UUID, or the name that a stack has for it.
    pub uuid: Name,
    /// The resource under which a pod can get it. `None` while it is unhealthy, split by MIG or not offered.
    pub resource: Option<Name>,
    /// What a stack lets pods request of it, which may be more than it has.
    pub memory: Option<Memory>,
    /// The product's name in capitals, where a stack lets pods choose by it.
    pub product: Option<Name>,
}

/// What hands out a node's GPUs in place of the stock device plugin, as far as a verdict has to know it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Stack {
    /// The name that messages use.
    pub name: &'static str,
    /// What a pod asks for that only this stack can serve.
    pub resource: &'static str,
    pub steering: Steering,
    /// The stack also serves a pod that has nothing but a limit of `nvidia.com/gpu`.
    pub takes_limits: bool,
    /// A pod that requests no memory gets all of it.
    pub gives_all_memory: bool,
    /// The node does not list its GPUs. They are known only by the names under which pods have them.
    pub is_anonymous: bool,
}

/// How a stack is made to give a pod the GPU that tailgate chose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Steering {
    /// The stack cannot be steered. A node is open to a pod only if every GPU that has room for the pod is.
    None,
    /// Its scheduler is told beforehand which GPUs to avoid.
    ByAvoidance,
    /// Its scheduler's pick is replaced while it is written.
    ByRewriting,
}
