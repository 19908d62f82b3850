//! Chosen GPUs in files, where no agent reports and there is no ledger.

use std::sync::Arc;

use tailgate_api::{
    keys,
    node::{Node, Pool},
    picker::{ListedGpu, Picker},
    pod::Pod,
};

use super::{ReadError, document::Document};
use crate::object::PodObject;

/// A label says that tailgate chooses the GPU. The GPUs are named by their indexes.
pub(super) fn by_label(node: &Node) -> Picker {
    if !node.labels.get(keys::NODE_ALLOCATION).is_some_and(|policy| policy.eq_ignore_ascii_case("chosen")) {
        return Picker::Kubelet;
    }
    let is_whole = |pool: &&Pool| !pool.resource.starts_with("nvidia.com/mig-");
    let pools = node.pools.iter().filter(is_whole).flat_map(|pool| (0..pool.gpus).map(move |_| pool));
    let gpu = |(index, pool): (u8, &Pool)| ListedGpu {
        uuid: index.to_string().into(),
        resource: Some(pool.resource.clone()),
        memory: None,
    };
    Picker::Agent { gpus: (0..=u8::MAX).zip(pools).map(gpu).collect(), is_restarting: false }
}

/// A pod that has its node is on the GPUs that its annotation names. What a waiting pod brings there is ignored.
pub(super) fn by_annotation(document: &Document, object: &PodObject, pod: Pod) -> Result<Pod, ReadError> {
    let text = object.metadata.annotations().get(keys::CHOSEN_GPUS).filter(|_| pod.node.is_some());
    let gpus = text.map(|text| text.parse()).transpose();
    let gpus =
        gpus.map_err(|cause| document.error(&["metadata", "annotations", keys::CHOSEN_GPUS], cause))?;
    Ok(if gpus.is_some() { Pod { template: Arc::new(pod.template.on(gpus)), ..pod } } else { pod })
}
