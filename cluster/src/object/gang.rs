//! The ways in which a pod says that it belongs to a gang.

use serde::Deserialize;
use tailgate_api::pod::Gang;

use super::PodObject;

/// The labels of Kueue and of the coscheduling plugin.
const LABELS: [&str; 2] = ["kueue.x-k8s.io/pod-group-name", "scheduling.x-k8s.io/pod-group"];
/// The annotations of KAI and of Volcano.
const ANNOTATIONS: [&str; 2] = ["pod-group-name", "scheduling.k8s.io/group-name"];
const KUEUE_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";

/// Kubernetes 1.35 names the gang with this.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct WorkloadRef {
    name: String,
    pod_group: String,
    pod_group_replica_key: String,
}

/// Kubernetes 1.36 and later name it with this.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchedulingGroup {
    pod_group_name: Option<String>,
}

impl PodObject {
    pub(super) fn gang(&self) -> Option<Gang> {
        let (labels, annotations) = (self.metadata.labels(), self.metadata.annotations());
        let of_workload =
            |to: &WorkloadRef| format!("{}/{}/{}", to.name, to.pod_group, to.pod_group_replica_key);
        let name = (self.spec.scheduling_group.as_ref().and_then(|group| group.pod_group_name.clone()))
            .or_else(|| self.spec.workload_ref.as_ref().map(of_workload))
            .or_else(|| LABELS.iter().find_map(|key| labels.get(*key)).cloned())
            .or_else(|| ANNOTATIONS.iter().find_map(|key| annotations.get(*key)).cloned())?;
        let size = annotations.get(KUEUE_SIZE).and_then(|count| count.parse().ok());
        (size != Some(1)).then(|| Gang { name: name.into(), size })
    }
}
