//! The node's ledger, where the server writes each pod's role, and which jobs to hold.

use std::{io, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use tailgate_api::{
    ledger::{GpuLedger, LedgerSpec},
    pod::Role,
};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

/// The kubelet admits no other pod meanwhile.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Ledger {
    api: Api<GpuLedger>,
    node: String,
    latest: watch::Receiver<Arc<LedgerSpec>>,
    _watch: Arc<AbortOnDropHandle<()>>,
}

impl Ledger {
    pub fn watch(client: Client, node: &str) -> Self {
        let (api, (sender, latest)) = (Api::<GpuLedger>::all(client), watch::channel(Arc::default()));
        let watch = watch_object(api.clone(), node).default_backoff().for_each(move |event| {
            match event {
                Ok(ledger) => _ = sender.send_replace(ledger.map(|it| it.spec).unwrap_or_default().into()),
                Err(error) => tracing::warn!(%error, "the watch of the ledger is failing; retrying"),
            }
            std::future::ready(())
        });
        let _watch = Arc::new(AbortOnDropHandle::new(tokio::spawn(watch)));
        Self { api, node: node.into(), latest, _watch }
    }

    pub fn latest(&self) -> Arc<LedgerSpec> {
        self.latest.borrow().clone()
    }

    /// A pod enters the ledger before it is bound, so a fresh read has it where the watch lags.
    pub async fn role_at_start(&self, uid: &str) -> io::Result<Option<Role>> {
        if let Some(entry) = self.latest().entry(uid) {
            return Ok(entry.template.role());
        }
        let read = timeout(PATIENCE, self.api.get_opt(&self.node)).await?.map_err(io::Error::other)?;
        Ok(read.and_then(|ledger| ledger.spec.entry(uid)?.template.role()))
    }
}
