//! Pods that are judged alike. A fleet has thousands of pods and few shapes, and questions are asked by shape.

use std::collections::HashMap;

use tailgate_api::{
    pod::Pod,
    units::{Rate, SharingMode},
};
use tailgate_verdict::rules::Rules;

use crate::single_gpu::SingleGpu;

/// The pods by shape, in the order in which each shape first occurs. Where they may run is not looked at.
pub fn group<'p>(rules: &Rules, pods: impl IntoIterator<Item = &'p Pod>) -> Vec<Vec<&'p Pod>> {
    let (mut positions, mut groups) = (HashMap::new(), Vec::new());
    for pod in pods {
        let position = *positions.entry(rules.shape(pod)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(pod);
    }
    groups
}

/// `fft@200`, `fft` at its profile's rate, or `no class`.
pub fn label(rules: &Rules, pod: &Pod) -> String {
    let declared = &rules.policy(&pod.template).declared;
    match (&declared.class, declared.rate) {
        (Some(class), Some(rate)) => format!("{class}@{rate}"),
        (Some(class), None) => class.to_string(),
        (None, _) => "no class".into(),
    }
}

/// `namespace/workload`, or the pod's own name if it has no owner.
pub fn workload(pod: &Pod) -> String {
    let name = pod.template.owner.as_ref().map_or(&pod.name, |owner| &owner.name);
    format!("{}/{name}", pod.namespace())
}

/// Whether the pod's owner runs work to an end, and serves nobody.
pub fn is_job(pod: &Pod) -> bool {
    let kind = pod.template.owner.as_ref().map_or("", |owner| &owner.kind);
    kind.contains("Job") || kind == "Workflow" || kind == "TaskRun"
}

/// The command that profiles the pod's workload. `RATE` stands for a rate that it does not declare.
pub(crate) fn profile_command(rules: &Rules, pod: &Pod, sharing: SharingMode) -> String {
    let owner = pod.template.owner.as_ref();
    let target = match owner.filter(|owner| ["Deployment", "StatefulSet", "Job"].contains(&&*owner.kind)) {
        Some(owner) => match owner.cron_job() {
            Some(name) => format!("cronjob/{name}"),
            None => format!("{}/{}", owner.kind.to_lowercase(), owner.name),
        },
        None => format!("pod/{}", pod.name),
    };
    let rate = match rules.policy(&pod.template).declared.rate {
        Some(Rate::MAX) => String::new(),
        None if is_job(pod) => String::new(),
        rate => format!("@{}", rate.map_or("RATE".into(), |rate| rate.to_string())),
    };
    // A file can give a workload any name.
    let quoted = |word| shlex::try_quote(word).unwrap_or_default();
    let (target, namespace) = (quoted(&target), quoted(pod.namespace()));
    format!("tailgate profile {target}{rate} -n {namespace}{} --apply", sharing_flag(sharing))
}

/// What `tailgate profile` needs to measure in this mode, with a space before it. Time-slicing is its default.
pub(crate) fn sharing_flag(sharing: SharingMode) -> String {
    if sharing.is_time_slicing() { String::new() } else { format!(" --sharing {sharing}") }
}

/// The GPUs that the pod asks for.
pub fn width(pod: &Pod) -> u32 {
    pod.template.slots.iter().map(|(_, slots)| *slots).max().unwrap_or(0)
}

pub fn is_on_mig(pod: &Pod) -> bool {
    pod.template.slots.iter().all(|(resource, _)| !resource.starts_with(SingleGpu::RESOURCE))
}
