//! What a node can do for a pod.

use super::Pod;
use crate::{
    Name,
    node::{Node, Pool},
    picker::{Picker, Stack, Steering},
};

impl Node {
    /// Whether tailgate chooses the pod's GPUs here.
    pub fn steers(&self, pod: &Pod) -> bool {
        match &self.picker {
            Picker::Kubelet => false,
            Picker::Agent { .. } => true,
            Picker::Stack { stack, .. } => {
                stack.steering != Steering::None && !pod.template.gpu_request.is_fixed
            }
        }
    }

    /// The device plugin would fail the pod, for a container that asks for several replicas. GKE's does so unless the
    /// node has one GPU under MPS, and NVIDIA's does so under MPS.
    pub fn refuses(&self, pod: &Pod) -> bool {
        let is_gkes = || self.labels.get("cloud.google.com/gke-gpu-sharing-strategy").is_some();
        let takes_one =
            |pool: &Pool| pool.replicas > 1 && if is_gkes() { !pool.mps || pool.gpus > 1 } else { pool.mps };
        let mut several = pod.template.containers.iter().filter(|container| container.replicas > 1);
        several
            .any(|container| self.stack().is_none() && self.pool(&container.resource).is_some_and(takes_one))
    }

    /// The resource that the node lacks, because the pod asks for its GPUs in another way than they are offered.
    pub fn lacks(&self, pod: &Pod) -> Option<Name> {
        let gpu_request = &pod.template.gpu_request;
        // A stack that lists its GPUs divides them itself.
        let serves =
            |stack: &Stack| stack.takes_limits && (gpu_request.holder.is_none() || stack.is_anonymous);
        match &gpu_request.needs {
            Some(needs) => self.stack().is_none_or(|stack| *stack.resource != **needs).then(|| needs.clone()),
            None if self.stack().is_some_and(|stack| !serves(stack)) => {
                pod.template.slots.first().map(|(resource, _)| resource.clone())
            }
            None => None,
        }
    }
}

impl Pool {
    /// The pod may have neighbours on these GPUs.
    pub fn may_share(&self, pod: &Pod) -> bool {
        self.replicas > 1 || pod.template.gpu_request.holder.is_some()
    }
}
