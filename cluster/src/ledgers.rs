//! Reads and writes ledgers. The server, `advise rebalance --apply` and the profiler all write them through this.

use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tailgate_api::ledger::{GpuLedger, LedgerStatus};

pub struct LedgerClient(Api<GpuLedger>);

/// What came of a compare-and-swap.
#[must_use]
pub enum Swap {
    /// It has the ledger as it is stored now.
    Done(Box<GpuLedger>),
    /// Another write came first. Whatever was judged on the old ledger has to be judged again.
    Conflict,
}

impl LedgerClient {
    pub fn new(client: Client) -> Self {
        Self(Api::all(client))
    }

    /// Fails for a ledger that cannot be read, so that nobody takes it for empty.
    pub async fn read(&self, node: &str) -> kube::Result<Option<GpuLedger>> {
        self.0.get_opt(node).await
    }

    /// Stores the ledger if the stored one still has its `resourceVersion`. One that has none is created.
    pub async fn swap(&self, ledger: &GpuLedger) -> kube::Result<Swap> {
        let exists = ledger.metadata.resource_version.is_some();
        let written = match exists {
            true => self.0.replace(&ledger.name_any(), &PostParams::default(), ledger).await,
            false => self.0.create(&PostParams::default(), ledger).await,
        };
        match written {
            // A ledger that was read may have been deleted since. On creation, 404 means that the CRD is gone.
            Err(kube::Error::Api(status)) if status.code == 409 || (status.code == 404 && exists) => {
                Ok(Swap::Conflict)
            }
            written => Ok(Swap::Done(written?.into())),
        }
    }

    /// No verdict reads the status, so this needs no version.
    pub async fn set_status(&self, node: &str, status: &LedgerStatus) -> kube::Result<()> {
        let patch = Patch::Merge(json!({ "status": status }));
        self.0.patch_status(node, &PatchParams::default(), &patch).await.map(drop)
    }

    pub async fn delete(&self, node: &str) -> kube::Result<()> {
        self.0.delete(node, &DeleteParams::default()).await.map(drop)
    }
}
