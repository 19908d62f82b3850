//! Works out which replicas a container should get, and whether it gets the library with them.
//!
//! The plugin picks when the pod has no annotation, when the GPU is unhealthy, full or on another NUMA node, and when
//! the agent is not sure of the pod within a second. The log says which, and the next report has the GPU that the pod
//! really got. No server is asked, so pods get GPUs while tailgate is paused or down.

use std::{cell::LazyCell, collections::BTreeSet, path::PathBuf, time::Duration};

use tailgate_api::Name;
use tailgate_yield::Handout;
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
    lending::Lender,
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
    lender: Option<Lender>,
    /// The pods that the kubelet listed and the watch never showed, such as a static pod without a mirror. Waiting
    /// for them again would slow every call.
    absent: Mutex<BTreeSet<Name>>,
}

impl Chooser {
    pub fn new(
        pods: Pods,
        socket: PathBuf,
        folder: PathBuf,
        uuids: watch::Receiver<Vec<Name>>,
        lender: Option<Lender>,
    ) -> Self {
        Self { pods, socket, folder, uuids, lender, absent: Mutex::default() }
    }

    pub(super) fn lends(&self) -> bool {
        self.lender.is_some()
    }

    /// `None` if the pod has no chosen GPU, or if anything is in doubt.
    pub(super) async fn choose(&self, resource: &str, request: &ContainerRequest) -> Option<Vec<String>> {
        let started = Instant::now();
        let choose = |pod: &NodePod, held| {
            Ok((pod.name.clone(), selection::replicas(pod, held, &self.uuids.borrow(), request)?))
        };
        match self.decide(resource, request.size, choose).await {
            Ok((pod, Some(ids))) => {
                let micros = started.elapsed().as_micros() as u64;
                tracing::info!(%pod, ids = ids.join(","), micros, "chose replicas");
                return Some(ids);
            }
            Ok((pod, None)) => tracing::debug!(%pod, "no GPU was chosen, so the device plugin picks one"),
            Err(doubt) => tracing::warn!(%doubt, "the device plugin picks the GPU"),
        }
        None
    }

    /// `None` if the pod has no role, or if anything is in doubt.
    pub(super) async fn hand_out(&self, resource: &str, replicas: &[String]) -> Option<Handout> {
        let pod = self.decide(resource, replicas.len() as u32, |pod, _| Ok(pod.clone())).await;
        let pod = pod.inspect_err(|doubt| tracing::warn!(%doubt, "a container gets no library")).ok()?;
        self.lender.as_ref()?.hand_out(&pod, replicas).await
    }

    /// `answer` gets the pod that the kubelet is admitting, and how many replicas that holds so far.
    async fn decide<T>(
        &self,
        resource: &str,
        size: u32,
        answer: impl Fn(&NodePod, usize) -> Result<T, Undecided>,
    ) -> Result<T, Undecided> {
        let deadline = Instant::now() + PATIENCE;
        let mut absent = self.absent.lock().await;
        let mut doubt = Undecided::NoList("no answer".into());
        let decide = async {
            loop {
                match self.identify(resource, size, &absent).await.and_then(|(pod, held)| answer(&pod, held))
                {
                    Err(found) if found.may_pass() => doubt = found,
                    decided => return decided,
                }
                sleep(RETRY_AFTER).await;
            }
        };
        let decided = timeout_at(deadline, decide).await.unwrap_or(Err(doubt));
        if let Err(Undecided::Unknown(pods)) = &decided {
            absent.clone_from(pods);
        }
        decided
    }

    async fn identify(
        &self,
        resource: &str,
        size: u32,
        absent: &BTreeSet<Name>,
    ) -> Result<(NodePod, usize), Undecided> {
        let listed =
            kubelet::listed(&self.socket).await.map_err(|error| Undecided::NoList(error.to_string()))?;
        let pods = self.pods.all().ok_or(Undecided::NoPod)?;
        let checkpoint = LazyCell::new(|| Checkpoint::read(&self.folder));
        let is_served = |pod: &NodePod, init: &ReplicaRequest| {
            checkpoint.as_ref().is_some_and(|file| file.gpus(&pod.uid, &init.container).is_some())
        };
        let (pod, held) = selection::admitted_now(&pods, &listed, is_served, absent, resource, size)?;
        Ok((pod.clone(), held))
    }
}
