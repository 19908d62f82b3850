//! The node's pods. The kubelet knows them by name and NVML by UID, and only the API server has both.

use std::{collections::BTreeMap, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{
    Api, Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use tailgate_api::{Name, keys, units::parse_quantity};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::kubelet::is_gpu;

/// All that the agent keeps of a pod.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodePod {
    pub uid: Name,
    /// As `namespace/name`.
    pub name: Name,
    /// The kubelet has taken it in. Until it has, a pod of that name in its list may be a predecessor.
    pub has_started: bool,
    pub has_finished: bool,
    /// The annotation that names its GPUs.
    pub chosen: Option<String>,
    /// In the order in which the kubelet serves them.
    pub requests: Vec<ReplicaRequest>,
}

/// One container's request for replicas of a GPU.
#[derive(Debug, Clone)]
pub(crate) struct ReplicaRequest {
    pub container: Name,
    pub resource: Name,
    pub replicas: u32,
    /// This init container ends before the next container starts, which then takes over its replicas.
    pub is_plain_init: bool,
}

impl NodePod {
    fn new(pod: &Pod) -> Self {
        let (spec, status) = (pod.spec.as_ref(), pod.status.as_ref());
        let inits = spec.into_iter().flat_map(|spec| spec.init_containers.iter().flatten());
        let inits = inits.flat_map(|init| requests(init, init.restart_policy.as_deref() != Some("Always")));
        let others = spec.into_iter().flat_map(|spec| &spec.containers).flat_map(|app| requests(app, false));
        Self {
            uid: pod.uid().unwrap_or_default().into(),
            name: format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()).into(),
            has_started: status.is_some_and(|status| status.start_time.is_some()),
            has_finished: matches!(status.and_then(|s| s.phase.as_deref()), Some("Succeeded" | "Failed")),
            chosen: pod.annotations().get(keys::CHOSEN_GPUS).cloned(),
            requests: inits.chain(others).collect(),
        }
    }

    pub fn is_running(&self) -> bool {
        self.has_started && !self.has_finished
    }

    /// Whether the pod asks for a GPU, and the kubelet has not been seen to admit or reject it.
    pub fn awaits_admission(&self) -> bool {
        !self.has_started && !self.has_finished && !self.requests.is_empty()
    }
}

fn requests(container: &Container, is_plain_init: bool) -> impl Iterator<Item = ReplicaRequest> {
    let limits = container.resources.iter().flat_map(|resources| resources.limits.iter().flatten());
    limits.filter(|(resource, _)| is_gpu(resource)).filter_map(move |(resource, quantity)| {
        let replicas = u32::try_from(parse_quantity(&quantity.0)? / 1000).ok().filter(|&count| count > 0)?;
        let (container, resource) = (container.name.as_str().into(), resource.as_str().into());
        Some(ReplicaRequest { container, resource, replicas, is_plain_init })
    })
}

#[derive(Clone)]
pub(crate) struct Pods {
    /// By UID. `None` until the first list is complete.
    current: watch::Receiver<Option<BTreeMap<Name, NodePod>>>,
    _watch: Arc<AbortOnDropHandle<()>>,
}

impl Pods {
    /// Finished pods are watched too, because a kubelet before 1.34 still lists them.
    pub fn watch(client: Client, node: &str) -> Self {
        let config = Config::default().fields(&format!("spec.nodeName={node}")).any_semantic().timeout(60);
        let (sender, current) = watch::channel(None);
        let mut listing = BTreeMap::new();
        let watch = watcher(Api::all(client), config).default_backoff().for_each(move |event| {
            match event {
                Ok(event) => sender.send_modify(|current| apply(event, current, &mut listing)),
                Err(error) => tracing::warn!(%error, "the watch of pods is failing; retrying"),
            }
            std::future::ready(())
        });
        Self { current, _watch: Arc::new(AbortOnDropHandle::new(tokio::spawn(watch))) }
    }

    /// `None` until the first list is complete.
    pub fn all(&self) -> Option<Vec<NodePod>> {
        self.current.borrow().as_ref().map(|pods| pods.values().cloned().collect())
    }

    /// Waits until the first list is complete, and `test` holds for every pod.
    pub async fn until_all(&self, test: impl Fn(&NodePod) -> bool) {
        let holds =
            |pods: &Option<BTreeMap<_, _>>| pods.as_ref().is_some_and(|pods| pods.values().all(&test));
        self.current.clone().wait_for(holds).await.ok();
    }
}

fn apply(
    event: Event<Pod>,
    current: &mut Option<BTreeMap<Name, NodePod>>,
    listing: &mut BTreeMap<Name, NodePod>,
) {
    let entry = |pod: &Pod| {
        let pod = NodePod::new(pod);
        [(pod.uid.clone(), pod)]
    };
    match event {
        Event::Init => listing.clear(),
        Event::InitApply(pod) => listing.extend(entry(&pod)),
        Event::InitDone => *current = Some(std::mem::take(listing)),
        Event::Apply(pod) => current.get_or_insert_default().extend(entry(&pod)),
        Event::Delete(pod) => drop(current.get_or_insert_default().remove(&*pod.uid().unwrap_or_default())),
    }
}
