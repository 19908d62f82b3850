//! Pods that reach a GPU without asking for one. No scheduler counts them, and no webhook holds them.

use std::fmt;

use tailgate_api::pod::{GpuRequest, TemplateSpec};

use super::{ContainerSpec, PodObject};
use crate::stacks::{GPU, PodRequest};

const VISIBLE: &str = "NVIDIA_VISIBLE_DEVICES";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Variable,
    HostPath,
    Privileged,
    RuntimeClass,
}

impl Access {
    /// Its author meant the pod to use a GPU. The other two ways are often taken for other reasons.
    pub fn is_meant(self) -> bool {
        matches!(self, Self::Variable | Self::HostPath)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Variable => VISIBLE,
            Self::HostPath => "a hostPath under /dev/nvidia",
            Self::Privileged => "a privileged container",
            Self::RuntimeClass => "the nvidia runtime class",
        })
    }
}

impl PodObject {
    /// How the pod reaches a GPU that it has not asked for.
    pub fn unrequested_access(&self) -> Option<Access> {
        self.unrequested().map(|(_, access)| access).min()
    }

    /// A bound pod that uses a GPU unasked takes no slot, and may be on any GPU of its node.
    pub(super) fn stowaway(&self) -> Option<PodRequest> {
        self.node()?;
        let meant = self.unrequested().filter(|(_, access)| access.is_meant());
        let containers: Vec<_> = meant.map(|(container, _)| container.using(GPU, 1)).collect();
        (!containers.is_empty()).then(|| PodRequest {
            template: TemplateSpec { containers, slots: vec![(GPU.into(), 0)], ..TemplateSpec::default() },
            gpu_request: GpuRequest { shares: Some(0), is_fixed: true, ..GpuRequest::default() },
            ..PodRequest::default()
        })
    }

    fn unrequested(&self) -> impl Iterator<Item = (&ContainerSpec, Access)> {
        let containers = self.spec.containers.iter().flatten().filter(|spec| !spec.asks_for_gpu());
        containers.filter_map(|spec| Some((spec, self.access_of(spec)?))).filter(|_| !self.uses_a_stack())
    }

    fn access_of(&self, container: &ContainerSpec) -> Option<Access> {
        let is_daemon =
            self.metadata.controller().is_some_and(|owner| matches!(&*owner.kind, "DaemonSet" | "Node"));
        // The device plugin, the exporter and our own agent look at every GPU, and run no work on one.
        if is_daemon && ["nvidia", "dcgm", "tailgate"].iter().any(|maker| container.image().contains(maker)) {
            return None;
        }
        let mut devices =
            self.spec.volumes.iter().flatten().filter_map(|volume| volume.name_if_under("/dev/nvidia"));
        match container.variable(VISIBLE) {
            _ if devices.any(|volume| container.mounts(volume)) => Some(Access::HostPath),
            Some(variable) if !matches!(variable.text(), Some("" | "void" | "none")) => {
                Some(Access::Variable)
            }
            // Network and storage plugins are privileged on every node.
            _ if container.is_privileged() && !is_daemon => Some(Access::Privileged),
            // CUDA images set the variable themselves.
            None if self.spec.runtime_class_name.as_deref() == Some("nvidia") && !self.asks_for_gpu() => {
                Some(Access::RuntimeClass)
            }
            _ => None,
        }
    }
}
