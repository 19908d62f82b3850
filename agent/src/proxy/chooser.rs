//! Answers the kubelet's question which replicas a container should get, or leaves it to the plugin.
//!
//! The plugin picks when the pod has no annotation, when the GPU is unhealthy, full or on another NUMA node, and when
//! the agent is not sure of the pod within a second. The log says which, and the next report has the GPU that the pod
//! really got. No server is asked, so pods get GPUs while tailgate is paused or down.

use std::{cell::LazyCell, collections::BTreeSet, path::PathBuf, time::Duration};

use tailgate_api::Name;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, timeout_at},
};

use super::{
    api::ContainerRequest,
    selection::{self, Undecided},
};
use crate::{
    checkpoint::Checkpoint,
    kubelet,
    pods::{NodePod, Pods, ReplicaRequest},
};

/// The kubelet admits no other pod meanwhile, and has no deadline of its own.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(15);

pub(crate) struct Chooser {
    pods: Pods,
    /// The kubelet's pod-resources socket.
    socket: PathBuf,
    /// The kubelet's `device-plugins`.
    folder: PathBuf,
    /// By NVML's index.
    uuids: watch::Receiver<Vec<Name>>,
    /// The pods that the kubelet listed and the watch never showed, such as a static pod without a mirror. Waiting
    /// for them again would slow every call.
    absent: Mutex<BTreeSet<Name>>,
}

impl Chooser {
    pub fn new(pods: Pods, socket: PathBuf, folder: PathBuf, uuids: watch::Receiver<Vec<Name>>) -> Self {
        Self { pods, socket, folder, uuids, absent: Mutex::default() }
    }

    /// `None` if the pod has no chosen GPU, or if anything is in doubt.
    pub(super) async fn choose(&self, resource: &str, request: &ContainerRequest) -> Option<Vec<String>> {
        let started = Instant::now();
        let mut absent = self.absent.lock().await;
        let mut doubt = Undecided::NoList("no answer".into());
        let decide = async {
            loop {
                match self.attempt(resource, request, &absent).await {
                    Err(found) if found.may_pass() => doubt = found,
                    decided => return decided,
                }
                sleep(RETRY_AFTER).await;
            }
        };
        let decided = timeout_at(started + PATIENCE, decide).await.unwrap_or(Err(doubt));
        let took = started.elapsed();
        match decided {
            Ok((pod, Some(ids))) => {
                tracing::info!(%pod, ids = ids.join(","), micros = took.as_micros() as u64, "chose replicas");
                return Some(ids);
            }
            Ok((pod, None)) => tracing::debug!(%pod, "no GPU was chosen, so the device plugin picks one"),
            Err(doubt) => {
                tracing::warn!(%doubt, "the device plugin picks the GPU");
                if let Undecided::Unknown(pods) = doubt {
                    *absent = pods;
                }
            }
        }
        None
    }

    async fn attempt(
        &self,
        resource: &str,
        request: &ContainerRequest,
        absent: &BTreeSet<Name>,
    ) -> Result<(Name, Option<Vec<String>>), Undecided> {
        let listed =
            kubelet::listed(&self.socket).await.map_err(|error| Undecided::NoList(error.to_string()))?;
        let pods = self.pods.all().ok_or(Undecided::NoPod)?;
        let checkpoint = LazyCell::new(|| Checkpoint::read(&self.folder));
        let is_served = |pod: &NodePod, init: &ReplicaRequest| {
            checkpoint.as_ref().is_some_and(|file| file.gpus(&pod.uid, &init.container).is_some())
        };
        let (pod, held) = selection::admitted_now(&pods, &listed, is_served, absent, resource, request.size)?;
        let ids = selection::replicas(pod, held, &self.uuids.borrow(), request)?;
        Ok((pod.name.clone(), ids))
    }
}
