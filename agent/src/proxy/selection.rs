//! Which pod is the kubelet asking about, and which replicas should it get?
//!
//! The call names no pod. But the kubelet admits one pod at a time, its containers in order, and lists the pod from
//! just before. So it is the one listed pod that has not started and still lacks replicas.
//!
//! The pod's annotation `tailgate.dev/gpu` has a GPU's NVML index for each replica that its sidecars and containers
//! hold, in the order of the spec: `3`, or `0,1`. Replicas past the end of the list get its last index, so `3` puts
//! them all on GPU 3. An init container borrows the replicas of the containers after it. If it asks for more than the
//! next one, the kubelet decides who inherits which.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use tailgate_api::{Name, keys};

use super::api::ContainerRequest;
use crate::{
    kubelet::{Listed, gpu_of},
    pods::{NodePod, ReplicaRequest},
};

/// Why the pick is left to the plugin.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Undecided {
    #[error("{0}")]
    NoList(String),
    #[error("the API server has not shown these pods of the kubelet: {}", .0.iter().join(", "))]
    Unknown(BTreeSet<Name>),
    #[error("no pod is known to wait for these replicas")]
    NoPod,
    #[error("several pods seem to wait for these replicas: {}", .0.iter().join(", "))]
    Several(Vec<Name>),
    #[error("NVML lists no GPUs")]
    NoGpus,
    #[error("{pod}: the annotation {} is {value:?}, but must be indices below {gpus}", keys::CHOSEN_GPUS)]
    BadAnnotation { pod: Name, value: String, gpus: usize },
    #[error("{pod}: {gpu} is unhealthy, full or not on the pod's NUMA node")]
    NotAvailable { pod: Name, gpu: Name },
}

impl Undecided {
    /// Whether asking again in a moment may settle it.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Self::BadAnnotation { .. } | Self::NotAvailable { .. })
    }
}

/// The pod, and how many replicas its sidecars and containers hold so far.
///
/// `is_served` tells whether a plain init container is known to have its replicas. Without that, a pod whose only
/// GPU is an init container's seems to wait until its status arrives, which in a burst takes seconds.
pub(super) fn admitted_now<'a>(
    pods: &'a [NodePod],
    listed: &Listed,
    is_served: impl Fn(&NodePod, &ReplicaRequest) -> bool,
    absent: &BTreeSet<Name>,
    resource: &str,
    size: u32,
) -> Result<(&'a NodePod, usize), Undecided> {
    let known: BTreeMap<_, _> = pods.iter().map(|pod| (&pod.name, pod)).collect();
    let unknown: BTreeSet<_> = listed.keys().filter(|name| !known.contains_key(name)).cloned().collect();
    if !unknown.is_subset(absent) {
        return Err(Undecided::Unknown(unknown));
    }
    let waiting = pods.iter().filter(|pod| pod.awaits_admission()).filter_map(|pod| {
        let served = listed.get(&pod.name)?;
        let has_replicas = |ask: &ReplicaRequest| match ask.is_plain_init {
            true => is_served(pod, ask),
            false => served.contains(&(ask.container.clone(), resource.into())),
        };
        let asks = pod.requests.iter().filter(|request| *request.resource == *resource).collect_vec();
        // The call is for the next container, or one after plain init containers that are not known to be served.
        let done = asks.iter().rposition(|ask| has_replicas(ask)).map_or(0, |last| last + 1);
        let mut next = asks[done..].iter().take_while_inclusive(|ask| ask.is_plain_init);
        let held =
            asks[..done].iter().filter(|ask| !ask.is_plain_init).map(|ask| ask.replicas as usize).sum();
        next.any(|ask| ask.replicas == size).then_some((pod, held))
    });
    match &waiting.collect_vec()[..] {
        [] => Err(Undecided::NoPod),
        [only] => Ok(*only),
        several => Err(Undecided::Several(several.iter().map(|(pod, _)| pod.name.clone()).collect())),
    }
}

/// The replicas for the container that follows `held` others of the pod. `None` if no GPU was chosen for it.
pub(super) fn replicas(
    pod: &NodePod,
    held: usize,
    uuids: &[Name],
    request: &ContainerRequest,
) -> Result<Option<Vec<String>>, Undecided> {
    let Some(value) = &pod.chosen else { return Ok(None) };
    if uuids.is_empty() {
        return Err(Undecided::NoGpus);
    }
    let chosen: Option<Vec<_>> =
        value.split(',').map(|index| uuids.get(index.parse::<usize>().ok()?)).collect();
    let bad = || Undecided::BadAnnotation { pod: pod.name.clone(), value: value.clone(), gpus: uuids.len() };
    let chosen = chosen.ok_or_else(bad)?;
    let positions = held..held + request.size as usize;
    let mut wanted = positions.map(|position| chosen[position.min(chosen.len() - 1)]).collect_vec();

    let mut ids = request.must_include.clone();
    for id in &ids {
        if !wanted.is_empty() {
            wanted.remove(wanted.iter().position(|&gpu| **gpu == *gpu_of(id)).unwrap_or(0));
        }
    }
    for gpu in wanted {
        let free = request.available.iter().find(|id| *gpu_of(id) == **gpu && !ids.contains(id));
        // The kubelet would fill a short answer from any GPU. The plugin at least takes the least loaded.
        ids.push(
            free.ok_or_else(|| Undecided::NotAvailable { pod: pod.name.clone(), gpu: gpu.clone() })?.clone(),
        );
    }
    Ok(Some(ids))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GPU: &str = "nvidia.com/gpu";

    /// Containers whose names begin with `init` are plain init containers.
    fn pod(name: &str, chosen: &str, containers: &[(&str, u32)]) -> NodePod {
        let request = |&(container, replicas): &(&str, u32)| ReplicaRequest {
            container: container.into(),
            resource: GPU.into(),
            replicas,
            is_plain_init: container.starts_with("init"),
        };
        NodePod {
            name: name.into(),
            chosen: Some(chosen.into()),
            requests: containers.iter().map(request).collect(),
            ..NodePod::default()
        }
    }

    /// Each pod with its containers that have replicas.
    fn find(pods: &[NodePod], listed: &[(&str, &[&str])], size: u32) -> Result<(String, usize), Undecided> {
        let served = |containers: &[&str]| containers.iter().map(|&name| (name.into(), GPU.into())).collect();
        let listed = listed.iter().map(|&(name, containers)| (name.into(), served(containers))).collect();
        let (pod, held) = admitted_now(
            pods,
            &listed,
            |pod, _| &*pod.name == "init-served",
            &["static".into()].into(),
            GPU,
            size,
        )?;
        Ok((pod.name.to_string(), held))
    }

    #[test]
    fn the_call_is_for_the_listed_pod_that_has_not_started_and_lacks_replicas() {
        let one = [("main", 1)];
        let pods = [
            NodePod { has_started: true, ..pod("running", "0", &[("init", 1)]) },
            NodePod { has_finished: true, ..pod("rejected", "0", &one) },
            pod("just-admitted", "0", &one),
            pod("not-listed", "0", &one),
            pod("cpu", "0", &[]),
            pod("init-served", "0", &[("init", 1)]),
            pod("new", "0", &one),
        ];
        let old: [(_, &[_]); 5] = [
            ("running", &[]),
            ("rejected", &[]),
            ("just-admitted", &["main"]),
            ("cpu", &[]),
            ("static", &[]),
        ];
        let with =
            |more: &[&'static str]| Vec::from_iter(old.into_iter().chain(more.iter().map(|&n| (n, &[][..]))));
        assert_eq!(find(&pods, &with(&["new"]), 1), Ok(("new".into(), 0)));
        assert_eq!(find(&pods, &with(&["new", "init-served"]), 1), Ok(("new".into(), 0)));
        assert_eq!(find(&pods, &with(&["new"]), 2), Err(Undecided::NoPod));
        assert_eq!(find(&pods, &old, 1), Err(Undecided::NoPod));
        assert!(matches!(find(&pods, &with(&["new", "not-listed"]), 1), Err(Undecided::Several(_))));
        assert!(matches!(find(&pods, &with(&["new", "newer"]), 1), Err(Undecided::Unknown(_))));
    }

    #[test]
    fn only_sidecars_and_containers_move_on_in_the_annotation() {
        let pods = [pod("a", "0", &[("init-1", 4), ("sidecar", 1), ("init-2", 3), ("main", 2), ("last", 1)])];
        let held = |served: &[&str], size| find(&pods, &[("a", served)], size).ok().map(|(_, held)| held);
        assert_eq!([held(&[], 4), held(&[], 1), held(&[], 2)], [Some(0), Some(0), None]);
        assert_eq!(
            [held(&["sidecar"], 3), held(&["sidecar"], 2), held(&["sidecar"], 1)],
            [Some(1), Some(1), None]
        );
        assert_eq!([held(&["sidecar", "main"], 1), held(&["sidecar", "main", "last"], 1)], [Some(3), None]);
    }

    #[test]
    fn replicas_come_from_the_chosen_gpus_or_not_at_all() {
        let uuids = ["a".into(), "b".into(), "c".into()];
        let ids = |text: &str| text.split_whitespace().map(String::from).collect();
        let answer = |chosen, held, must_include, size| {
            let request = ContainerRequest {
                available: ids("a::0 a::1 b::0 b::1"),
                must_include: ids(must_include),
                size,
            };
            replicas(&pod("p", chosen, &[]), held, &uuids, &request)
                .map(|ids| ids.unwrap_or_default().join(" "))
        };
        assert_eq!(answer("1", 0, "", 2), Ok("b::0 b::1".into()));
        assert_eq!(answer("1,0", 0, "", 2), Ok("b::0 a::0".into()));
        assert_eq!(answer("1,0", 1, "", 1), Ok("a::0".into()));
        assert_eq!(answer("0,1", 0, "b::1", 2), Ok("b::1 a::0".into()));
        assert_eq!(answer("0", 0, "a::0", 2), Ok("a::0 a::1".into()));
        for (chosen, size) in [("2", 1), ("0", 3)] {
            assert!(matches!(answer(chosen, 0, "", size), Err(Undecided::NotAvailable { .. })), "{chosen}");
        }
        for chosen in ["", "3", "-1", "0,", "a"] {
            assert!(matches!(answer(chosen, 0, "", 1), Err(Undecided::BadAnnotation { .. })), "{chosen}");
        }
    }
}
