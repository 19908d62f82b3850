//! KAI. A pod asks for a fraction of a GPU by an annotation, and is labelled with the group that stands for its GPU.

use tailgate_api::{
    Name,
    node::Node,
    picker::{Picker, Stack, Steering},
    pod::Holder,
    pod::{NodeRequirement, NodeTerm},
    settings::Settings,
    units::{Memory, MemoryNeed},
};

use super::{GPU, PodRequest, listing::anonymous};
use crate::object::PodObject;

const FRACTION: &str = "gpu-fraction";
/// In MiB.
const MEMORY: &str = "gpu-memory";
const DEVICES: &str = "gpu-fraction-num-devices";
const CONTAINER: &str = "gpu-fraction-container-name";
const QUEUE: &str = "kai.scheduler/queue";
const NODE_POOL: &str = "kai.scheduler/node-pool";
/// KAI turns an amount of memory into a fraction by this label of a node.
const NODE_MEMORY: &str = "nvidia.com/gpu.memory";
/// KAI's optional plugin caps a pod's memory, and adds this variable for that.
const MEMORY_LIMIT: &str = "CUDA_DEVICE_MEMORY_LIMIT";
/// Its value is the group. A pod with several has a label `runai-gpu-group/<group>` for each.
pub(super) const GROUP: &str = "runai-gpu-group";
/// Where reservation pods run unless KAI is told otherwise, now and in its first releases.
const RESERVATIONS: [&str; 2] = ["kai-resource-reservation", "runai-reservation"];
/// A scaling pod names in this label the pod that it stands for.
const STANDS_FOR: &str = "shared-gpu-pod-name";
const SCALING: [&str; 1] = ["kai-scale-adjust"];

/// KAI's picker, for a node whose GPUs nothing else divides.
pub(super) fn picker(node: &Node) -> Option<Picker> {
    let pool = node.pool(GPU).filter(|pool| pool.replicas == 1 && node.stack().is_none())?;
    let stack = Stack {
        name: "KAI",
        resource: FRACTION,
        steering: Steering::None,
        takes_limits: true,
        gives_all_memory: false,
        is_anonymous: true,
    };
    Some(anonymous(stack, pool))
}

/// The chart's match condition has the same test in CEL.
pub(super) fn request(pod: &PodObject) -> Option<PodRequest> {
    let (labels, annotations) = (pod.metadata.labels(), pod.metadata.annotations());
    let (key, text) =
        [FRACTION, MEMORY].into_iter().find_map(|key| Some((key, annotations.get(key)?.trim())))?;
    // To the default scheduler the annotations mean nothing.
    if !(pod.has_other_scheduler() || labels.contains_key(QUEUE) || labels.contains_key(GROUP)) {
        return None;
    }
    let mut request = PodRequest { is_steerable: true, ..PodRequest::default() };
    let memory = match key {
        FRACTION => text.parse::<f64>().ok().and_then(|share| format!("{}%", share * 100.0).parse().ok()),
        _ => text.parse().ok().map(|mib| MemoryNeed::Amount(Memory::from_mib(mib))),
    };
    let count = annotations.get(DEVICES).map_or(Some(1), |text| text.trim().parse().ok().filter(|&n| n > 0));
    let unread = [(key, memory.is_none()), (DEVICES, count.is_none())].into_iter().filter(|(_, bad)| *bad);
    request.doubts.extend(unread.map(|(key, _)| format!("KAI's annotation {key} cannot be read")));
    let count = count.unwrap_or(1);

    let named = |name: &String| pod.containers().find(|container| container.name() == name);
    let container =
        annotations.get(CONTAINER).and_then(named).or(pod.spec.containers.iter().flatten().next());
    request.template.containers = vec![container?.using(GPU, count)];
    request.template.slots = vec![(GPU.into(), 0)];
    (request.gpu_request.memory, request.gpu_request.holder) = (memory, Some(Holder::Reservation));

    request.memory_cap = memory.filter(|_| pod.sets_variable(MEMORY_LIMIT));
    let pool = labels.get(NODE_POOL).map(|pool| NodeRequirement::equal(NODE_POOL, pool));
    let needed: Vec<_> =
        pool.into_iter().chain((key == MEMORY).then(|| NodeRequirement::exists(NODE_MEMORY))).collect();
    request.nodes = (!needed.is_empty()).then(|| vec![NodeTerm::of_labels(needed)]);
    let several = labels.keys().filter_map(|key| key.strip_prefix(GROUP)?.strip_prefix('/'));
    let mut groups: Vec<_> = several.map(Name::from).collect();
    groups.extend(labels.get(GROUP).filter(|_| groups.is_empty()).map(|group| group.as_str().into()));
    if groups.len() == count as usize {
        request.devices = groups;
    }
    Some(request)
}

/// KAI has two kinds of pod that ask for a GPU and do not use it. A reservation pod holds a GPU for its fractions. A
/// scaling pod shows a node autoscaler that a fraction waits; it has a copy of that pod's steering term, which has to
/// stay as it is.
///
/// Anyone can copy such a pod, so it counts only in a namespace that an administrator has to have made.
pub(super) fn is_helper(pod: &PodObject, settings: &Settings) -> bool {
    let (namespace, labels) = (pod.metadata.namespace(), pod.metadata.labels());
    let is_trusted = |usual: &[&str]| {
        usual.contains(&namespace) || settings.exempt.namespaces.iter().any(|exempt| **exempt == *namespace)
    };
    let is_reservation = labels.contains_key(GROUP) && pod.node().is_some() && is_trusted(&RESERVATIONS);
    let is_for_scaling = labels.contains_key(STANDS_FOR) && is_trusted(&SCALING);
    (is_reservation || is_for_scaling) && request(pod).is_none()
}
