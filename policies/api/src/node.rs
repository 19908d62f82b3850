//! A GPU node, reduced to what a verdict reads.

use serde::{Deserialize, Serialize};

use crate::{
    Labels, Name,
    picker::{ListedGpu, Picker, Stack},
    units::{GpuModel, GpuSetup, Memory, SharingMode},
};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: Name,
    pub uid: Name,
    pub labels: NodeLabels,
    /// The taints that keep pods off. A cordon is one of them.
    pub taints: Vec<Taint>,
    pub pools: Vec<Pool>,
    pub picker: Picker,
    /// The version of the NVIDIA driver, where the labels tell.
    pub driver: Option<Name>,
    pub warnings: Vec<NodeWarning>,
}

/// What is odd about a node, and what was assumed for it. Each kind has a remedy of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum NodeWarning {
    /// Its labels are missing, or contradict its capacity.
    #[error("{0}")]
    Labels(String),
    /// Some of its GPUs are unhealthy.
    #[error("{0}")]
    Health(String),
    /// What DRA or HAMi lists cannot be used as it is.
    #[error("{0}")]
    Stack(String),
}

impl Node {
    pub fn pool(&self, resource: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| *pool.resource == *resource)
    }

    /// The value of a topology key. A Node in a file often lacks the label that the kubelet gives it for its name.
    pub fn domain(&self, key: &str) -> Option<&str> {
        self.labels.get(key).or((key == HOSTNAME).then_some(&self.name))
    }

    /// Under MPS, a container that asks for several replicas gets as many caps. Only GKE's device plugin does that.
    pub fn multiplies_mps_caps(&self) -> bool {
        self.pools.iter().any(|pool| pool.mps)
            && self.labels.has_prefix("cloud.google.com/gke-gpu-sharing-strategy")
    }

    /// Its GPUs by index, where they can be told apart.
    pub fn gpus(&self) -> Option<&[ListedGpu]> {
        match &self.picker {
            Picker::Kubelet => None,
            Picker::Agent { gpus, .. } | Picker::Stack { gpus, .. } => Some(gpus),
        }
    }

    pub fn stack(&self) -> Option<&Stack> {
        match &self.picker {
            Picker::Stack { stack, .. } => Some(stack),
            Picker::Kubelet | Picker::Agent { .. } => None,
        }
    }

    pub fn is_restarting(&self) -> bool {
        matches!(self.picker, Picker::Agent { is_restarting: true, .. })
    }

    /// Whether a pod that is bound here now can be given a role.
    pub fn lends(&self) -> bool {
        matches!(self.picker, Picker::Agent { lends: true, .. })
    }

    pub fn is_cordoned(&self) -> bool {
        self.taints.iter().any(Taint::is_cordon)
    }

    /// Whether the node is cordoned, or an autoscaler is emptying it. It then gets no marker, which would be evicted
    /// and put back for ever.
    pub fn may_be_drained(&self) -> bool {
        self.taints.iter().any(Taint::is_drain)
    }
}

/// A node's labels in one allocation. With feature discovery there are a hundred on each of 5,000 nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeLabels(Box<str>);

impl NodeLabels {
    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.0.split('\n').any(|label| label.starts_with(prefix))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let values = self.0.match_indices(key).filter(|(at, _)| self.0[..*at].ends_with('\n'));
        values.filter_map(|(at, _)| self.0[at + key.len()..].strip_prefix('=')?.split('\n').next()).next()
    }

    pub fn without(&self, key: &str) -> Self {
        let stays = |label: &&str| label.split_once('=').is_some_and(|(other, _)| other != key);
        Self(self.0.split('\n').filter(stays).flat_map(|label| ["\n", label]).collect())
    }
}

impl From<&Labels> for NodeLabels {
    fn from(labels: &Labels) -> Self {
        Self(labels.iter().flat_map(|(key, value)| ["\n", key, "=", value]).collect())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    const CORDON: &str = "node.kubernetes.io/unschedulable";

    pub fn cordon() -> Self {
        Self { key: Self::CORDON.into(), value: String::new(), effect: "NoSchedule".into() }
    }

    pub fn is_cordon(&self) -> bool {
        self.key == Self::CORDON
    }

    /// Whether it is a cordon, or the mark of an autoscaler that is emptying the node.
    pub fn is_drain(&self) -> bool {
        matches!(&*self.key, Self::CORDON | "ToBeDeletedByClusterAutoscaler" | "karpenter.sh/disrupted")
    }
}

/// The GPUs, or MIG instances, that a node offers under one resource name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pool {
    pub resource: Name,
    /// There is usually one model. The list is empty when it is unknown. It has several when the label has flipped
    /// between them, and then the worst decides.
    pub models: Vec<GpuModel>,
    /// The number of GPUs, at least 1. An unhealthy GPU still counts if it is shared, since a fault marks only one of
    /// its replicas.
    pub gpus: u32,
    /// Replicas of each GPU; 1 when it is not shared.
    pub replicas: u32,
    /// Replicas that the scheduler may hand out.
    pub slots: u32,
    /// The memory of each GPU, where the node tells it.
    pub memory: Option<Memory>,
    /// Shared through MPS, and not by time-slicing.
    pub mps: bool,
    pub allocation: Allocation,
}

impl Pool {
    /// A resource names these GPUs with or without `.shared`: pods from before the renaming still run on them.
    pub fn serves(&self, resource: &str) -> bool {
        self.resource.trim_end_matches(".shared") == resource.trim_end_matches(".shared")
    }

    pub fn sharing(&self) -> SharingMode {
        if self.mps && self.replicas > 1 { SharingMode::Mps(self.replicas) } else { SharingMode::TimeSlicing }
    }

    /// The keys under which the profiles for these GPUs are found, one for each model.
    pub fn setups(&self) -> impl Iterator<Item = GpuSetup> + use<'_> {
        self.models.iter().map(|model| model.under(self.sharing()))
    }

    /// How the next container gets its GPU. The plugin counts an unhealthy replica as one in use, and so no longer
    /// spreads the pods evenly.
    pub fn next_allocation(&self) -> Allocation {
        if self.is_degraded() { Allocation::Packed } else { self.allocation }
    }

    /// Some of its replicas are unhealthy.
    pub fn is_degraded(&self) -> bool {
        self.slots < self.replicas_in_all()
    }

    /// One replica's share of a GPU with `total` memory. A container counts for this when nothing tells its memory.
    pub fn share_of(&self, total: Memory) -> Memory {
        Memory::from_mib(total.mib() / u64::from(self.replicas.max(1)))
    }

    /// Its replicas, healthy or not.
    pub fn replicas_in_all(&self) -> u32 {
        self.gpus.saturating_mul(self.replicas)
    }

    /// Time-sliced GPUs under the stock device plugin.
    pub fn time_sliced(model: GpuModel, gpus: u32, replicas: u32) -> Self {
        Self {
            resource: "nvidia.com/gpu".into(),
            models: vec![model],
            gpus,
            replicas,
            slots: gpus.saturating_mul(replicas),
            memory: None,
            mps: false,
            allocation: Allocation::Distributed,
        }
    }
}

/// How a node picks the GPU for a container.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Allocation {
    /// A least-loaded GPU.
    #[default]
    Distributed,
    /// Any GPU with a free replica: the plugin's `packed` policy, GKE, or NUMA alignment.
    Packed,
}
