//! Stands between the kubelet and a device plugin whose `KUBELET_SOCKET` points here.
//!
//! The plugin registers with the proxy, and the proxy registers a [`Relay`] with the kubelet in its name. A plugin
//! registers again whenever that socket is made anew, so the proxy keeps nothing over a restart.

mod api;
mod chooser;
mod registration;
mod relay;
mod selection;
mod status;

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tailgate_api::keys;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use self::relay::Relay;
pub(crate) use self::{chooser::Chooser, status::ProxyStatus};
use crate::grpc;

const KUBELET_SOCKET: &str = "kubelet.sock";
/// How often to look for a new kubelet. Pods that it admits before the plugin is back fail.
const POLL_PERIOD: Duration = Duration::from_millis(50);

pub(crate) struct Proxy {
    /// The kubelet's `device-plugins`.
    folder: PathBuf,
    _lock: File,
}

impl Proxy {
    /// Waits until no other agent works in the folder. After a forced deletion, two overlap.
    pub async fn lock(folder: &Path) -> io::Result<Self> {
        // A restarting kubelet deletes the files in its folder, but spares subfolders.
        let own = folder.join(keys::PLUGIN_FOLDER);
        let lock = std::fs::create_dir_all(&own)
            .and_then(|()| File::create(own.join("lock")))
            .map_err(|error| io::Error::other(format!("cannot write in {}: {error}", own.display())))?;
        let lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;
        Ok(Self { folder: folder.into(), _lock: lock })
    }

    /// Ends only if it cannot listen.
    pub async fn run(&self, chooser: Arc<Chooser>, status: &watch::Sender<ProxyStatus>) -> io::Error {
        let kubelet = self.folder.join(KUBELET_SOCKET);
        loop {
            let first = grpc::identity(&kubelet);
            let restarted = async {
                while grpc::identity(&kubelet).is_none_or(|now| Some(now) == first) {
                    tokio::time::sleep(POLL_PERIOD).await;
                }
            };
            tokio::select! {
                Err(error) = self.relay_plugins(&chooser, status) => return error,
                () = restarted => tracing::info!("the kubelet has restarted; asking the device plugin to register"),
            }
        }
    }

    async fn relay_plugins(
        &self,
        chooser: &Arc<Chooser>,
        status: &watch::Sender<ProxyStatus>,
    ) -> io::Result<()> {
        let (sender, mut registrations) = mpsc::unbounded_channel();
        let socket = self.folder.join(keys::PLUGIN_FOLDER).join(KUBELET_SOCKET);
        let _server = registration::serve(&socket, sender)?;
        let mut relays = BTreeMap::new();
        while let Some(registration) = registrations.recv().await {
            tracing::info!(resource = registration.resource, "a device plugin has registered");
            let resource = registration.resource.clone();
            let relay = Relay::new(&self.folder, registration, chooser.clone(), status.clone());
            relays.insert(resource, AbortOnDropHandle::new(tokio::spawn(relay.run())));
        }
        Err(io::Error::other(format!("{} takes no more connections", socket.display())))
    }
}
