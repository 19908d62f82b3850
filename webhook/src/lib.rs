//! Admission handlers, the ledger, and the controller.
//!
//! Every replica answers reviews from its own index. The guarantee rests on the node's ledger, which every binding
//! of a GPU pod writes to, as does the allocation of a DRA share. A prediction that is not cached is simulated off
//! the async runtime.
//!
//! One replica, the holder of a Lease, also runs the controller. It steers waiting pods and writes statuses, and the
//! guarantee does not depend on it.

mod admission;
mod attempt;

mod controller;
mod events;

mod evictions;
mod ledger;
mod metrics;
pub mod moves;
mod owners;
mod probes;
mod reach;
mod resource_claims;
mod serve;
mod startup;
mod steering;
pub mod switch;
pub mod tls;

use std::sync::Arc;

use kube::Client;
pub use serve::{Options, ServeError, serve};
use tailgate_api::{backoff::Backoff, is_object_name};
use tailgate_cluster::{eviction::EvictionClient, ledgers::LedgerClient, watch::Watched};
use tailgate_model::Predictor;
use tailgate_verdict::{judge::Judge, rules::Rules};
use tokio::sync::Semaphore;

use crate::metrics::Metrics;

/// What the handlers and the controller of one replica share.
struct Server {
    client: Client,
    /// A client that never retries, for the planner's actions. The planner backs off by itself.
    direct: Client,
    ledgers: LedgerClient,
    evictions: EvictionClient,
    /// Tailgate's own namespace.
    namespace: String,
    /// This process, among the replicas.
    identity: String,
    watched: Arc<Watched>,
    predictor: Predictor,
    metrics: Metrics,
    backoff: parking_lot::Mutex<Backoff<&'static str>>,
    unsent: events::Unsent,
    ledger_locks: ledger::Locks,
    scope: tokio::sync::Mutex<controller::Scope>,
    /// Bounds the simulations that reviews run at once.
    simulators: Arc<Semaphore>,
}

impl Server {
    /// Asks a judge: at once if the predictions are cached, or else off the async runtime.
    async fn ask<T: Send + 'static>(
        self: &Arc<Self>,
        rules: Arc<Rules>,
        question: impl Fn(&Judge) -> T + Send + 'static,
    ) -> T {
        if let Some(answer) = Judge::cached(&rules, &self.predictor, |judge| question(judge)) {
            return answer;
        }
        self.simulate(move |server| question(&Judge::quick(&rules, &server.predictor))).await
    }

    /// Runs a review's simulations. Once begun they finish, also if the review gives up, and so fill the cache.
    async fn simulate<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let (permit, server) = (self.simulators.clone().acquire_owned().await, self.clone());
        blocking(move || {
            let _permit = permit;
            work(&server)
        })
        .await
    }
}

/// Runs work that may take long on a thread of its own.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The HTTP status of a refusal by the API server.
fn status_of(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}
