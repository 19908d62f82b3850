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
