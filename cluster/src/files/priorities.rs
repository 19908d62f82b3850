//! Gives the pods of manifests the priorities that the API server would.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use tailgate_api::pod::Pod;

use super::{ReadError, document::Document};
use crate::Cluster;

const BUILT_IN: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PriorityClass {
    value: Option<i32>,
    global_default: Option<bool>,
}

impl Cluster {
    /// A class that is neither among the documents nor named by a pod of the cluster counts as 0.
    pub(super) fn resolve_priorities(
        &mut self,
        documents: &[Document],
        pods: &mut [Pod],
    ) -> Result<(), ReadError> {
        let classes = &mut self.priorities;
        classes.extend(BUILT_IN.map(|(name, value)| (name.into(), value)));
        for document in documents.iter().filter(|document| document.is("scheduling.k8s.io", "PriorityClass"))
        {
            let PriorityClass { value, global_default } = document.read()?;
            let names = [document.name()].into_iter().chain((global_default == Some(true)).then_some(""));
            classes.extend(names.map(|name| (name.into(), value.unwrap_or(0))));
        }
        // Replicas go on sharing one template.
        let mut resolved = HashMap::new();
        let resolve = |pod: &mut Pod| {
            let class = pod.template.scheduling().unresolved_priority_class.as_ref();
            let Some(&priority) = class.and_then(|class| classes.get(class)) else { return };
            let (_, template) = resolved.entry(Arc::as_ptr(&pod.template)).or_insert_with(|| {
                (pod.template.clone(), Arc::new(pod.template.edited(|spec| spec.priority = priority)))
            });
            pod.template = template.clone();
        };
        let of_workloads = self.workloads.iter_mut().map(|workload| &mut workload.pod);
        pods.iter_mut().chain(of_workloads).for_each(resolve);
        Ok(())
    }
}
