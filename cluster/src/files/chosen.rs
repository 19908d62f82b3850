//! Chosen GPUs in files, where no agent reports and there is no ledger.

use std::sync::Arc;

use tailgate_api::{
    keys,
    node::Node,
    picker::Picker,
    pod::{Gpus, Pod},
};
use tailgate_verdict::rules::Rules;

use super::{ReadError, document::Document};
use crate::object::PodObject;

/// A label says that tailgate chooses the GPU, or that pods can yield there, which implies it. With `agent.yield`
/// among the settings, they can yield wherever tailgate chooses.
pub(super) fn by_label(node: &Node, rules: &Rules) -> Picker {
    let chooses =
        node.labels.get(keys::NODE_ALLOCATION).is_some_and(|policy| policy.eq_ignore_ascii_case("chosen"));
    let lends = node.labels.get(keys::YIELD) == Some("true") || (chooses && rules.settings().lending);
    if lends || chooses { Picker::by_index(&node.pools, lends) } else { Picker::Kubelet }
}

/// A pod that has its node plays the role that it would get there now.
pub(super) fn with_role(rules: &Rules, node: &Node, pod: &Pod) -> Option<Pod> {
    let role = rules.role(node, pod).ok()?;
    let only_gpu = Gpus::new([0]).filter(|_| node.gpus().is_some_and(|gpus| gpus.len() == 1));
    let template = pod.template.on(pod.template.gpus().or(only_gpu)).with_role(Some(role));
    Some(Pod { template: Arc::new(template), ..pod.clone() })
}

/// A pod that has its node is on the GPUs that its annotation names. What a waiting pod brings there is ignored.
pub(super) fn by_annotation(document: &Document, object: &PodObject, pod: Pod) -> Result<Pod, ReadError> {
    let text = object.metadata.annotations().get(keys::CHOSEN_GPUS).filter(|_| pod.node.is_some());
    let gpus = text.map(|text| text.parse()).transpose();
    let gpus =
        gpus.map_err(|cause| document.error(&["metadata", "annotations", keys::CHOSEN_GPUS], cause))?;
    Ok(if gpus.is_some() { Pod { template: Arc::new(pod.template.on(gpus)), ..pod } } else { pod })
}
