//! Kubernetes' own kinds of workload, as people type them in `KIND/NAME`.

use kube::api::{ApiResource, GroupVersionKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkloadKind {
    pub name: &'static str,
    pub group: &'static str,
    short: &'static str,
}

impl WorkloadKind {
    pub const ALL: [Self; 7] = [
        Self { name: "Pod", group: "", short: "po" },
        Self { name: "Deployment", group: "apps", short: "deploy" },
        Self { name: "StatefulSet", group: "apps", short: "sts" },
        Self { name: "DaemonSet", group: "apps", short: "ds" },
        Self { name: "ReplicaSet", group: "apps", short: "rs" },
        Self { name: "Job", group: "batch", short: "job" },
        Self { name: "CronJob", group: "batch", short: "cj" },
    ];

    pub fn find(typed: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| word(typed) == kind.short || Self::spells(typed, kind.name))
    }

    /// Whether `typed` is this kind, which may be a custom one, in the singular or the plural.
    pub fn spells(typed: &str, kind: &str) -> bool {
        let (word, kind) = (word(typed), kind.to_lowercase());
        word == kind || word == kind + "s"
    }

    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, "v1", self.name))
    }
}

/// Kubectl takes a kind in any case, and with its group.
fn word(typed: &str) -> String {
    typed.split('.').next().unwrap_or_default().to_lowercase()
}
