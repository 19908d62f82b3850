//! Lends the servers' idle GPU time: gives tailgate's library to the pods that have a role, and watches them play it.
//!
//! Roles and holds come from the node's ledger, which only the server writes. Once a container has started, it needs
//! neither the agent nor the server.

mod conduct;
mod ledger;
mod watchdog;

use std::{io, path::PathBuf};

use itertools::Itertools;
use kube::Client;
use tailgate_api::pod::Role;
use tailgate_yield::{GpuUuid, Handout, NodeFolders, Part};

use self::ledger::Ledger;
pub(crate) use self::watchdog::Libraries;
use crate::{
    Sensor,
    kubelet::gpu_of,
    pods::{NodePod, Pods},
};

/// The agent must see both folders at the paths that they have on the host, since the kubelet mounts them.
pub struct Lending<S> {
    /// On a disk, where programs may be loaded from.
    pub library_folder: PathBuf,
    /// In memory.
    pub pages_folder: PathBuf,
    /// It is read more often than the report's.
    pub sensor: S,
}

#[derive(Clone)]
pub(crate) struct Lender {
    folders: NodeFolders,
    ledger: Ledger,
}

impl Lender {
    /// The watching ends when the [`Libraries`] are dropped.
    pub fn start(
        client: Client,
        node: &str,
        pods: Pods,
        Lending { library_folder, pages_folder, sensor }: Lending<impl Sensor>,
    ) -> io::Result<(Self, Libraries)> {
        let folders = NodeFolders::open(library_folder, pages_folder)?;
        let lender = Self { folders, ledger: Ledger::watch(client, node) };
        Ok((lender.clone(), watchdog::start(lender, pods, sensor)))
    }

    /// What a container of the pod gets beside these replicas. It starts without that if anything goes wrong, and the
    /// report then says so.
    pub async fn hand_out(&self, pod: &NodePod, replicas: &[String]) -> Option<Handout> {
        let handed = self.try_to_hand_out(pod, replicas).await;
        handed.inspect_err(|error| tracing::warn!(pod = %pod.name, %error, "it gets no library")).ok()?
    }

    async fn try_to_hand_out(&self, pod: &NodePod, replicas: &[String]) -> io::Result<Option<Handout>> {
        let Some(role) = self.ledger.role_at_start(&pod.uid).await? else { return Ok(None) };
        let gpu = replicas.iter().map(|id| gpu_of(id)).all_equal_value().ok().and_then(GpuUuid::parse);
        let gpu = gpu.ok_or_else(|| io::Error::other("its replicas are not of one whole GPU"))?;
        let (folders, uid) = (self.folders.clone(), pod.uid.clone());
        let handout = tokio::task::spawn_blocking(move || folders.hand_out(&uid, part(role), gpu)).await??;
        tracing::info!(pod = %pod.name, ?role, "gave the library");
        Ok(Some(handout))
    }
}

fn part(role: Role) -> Part {
    match role {
        Role::Server => Part::Server,
        Role::Job { memory } => Part::Job { gpu_memory: Some(memory.bytes()) },
    }
}
