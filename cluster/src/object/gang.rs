//! The ways in which a pod says that it belongs to a gang.

use serde::Deserialize;
use tailgate_api::pod::Gang;

use super::PodObject;

pub(crate) const KUEUE_LABEL: &str = "kueue.x-k8s.io/pod-group-name";
/// KAI gives it to every pod, also to one that is alone in its group.
const KAI_ANNOTATION: &str = "pod-group-name";
pub(crate) const KUEUE_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";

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
            .or_else(|| labels.get(KUEUE_LABEL).or(annotations.get(KAI_ANNOTATION)).cloned())?;
        let size = annotations.get(KUEUE_SIZE).and_then(|count| count.parse().ok());
        (size != Some(1)).then(|| Gang { name: name.into(), size })
    }
}
