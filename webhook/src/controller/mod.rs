//! What the leader does. Each loop compares the index with what should be, and writes the difference.
//!
//! | Loop | Writes |
//! |---|---|
//! | `executor` | The planner's actions, each as a task of its own |
//! | `ledgers` | Entries for pods that were bound unchecked; removes those of pods that are gone or never came |
//! | `allocations` | Frees the DRA claims of pods that were not bound after all |
//! | `status` | The annotations of bound pods, and the status of budgets and ledgers |
//! | `scope` | The list of GPU nodes in a binding webhook that fails closed |
//! | `spared` | On each marker, the tokens of the pods that run on its node |
//! | `ended` | Deletes the markers that have ended |
//! | `definitions` | A CRD that was deleted |
//! | `observed` | On each budget, the latency that Prometheus has seen |
//! | `usage` | An event on each pod that the node agent has seen take more than it declares |
//! | `room`, `namespaces`, `packing` | The metrics of room left, of what each namespace takes, and of GPUs in use |

mod allocations;
mod definitions;
mod ended;
pub(crate) mod executor;
mod lease;
mod ledgers;
mod namespaces;
mod notes;
mod observed;
mod packing;
mod room;
mod scope;
mod spared;
mod status;
mod usage;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tailgate_cluster::index::NodeId;
use tailgate_verdict::{judge::Judge, site::Site};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::lease::Lease;
use crate::{Server, blocking, startup};

/// How many writes one loop has in flight.
const WRITERS: usize = 8;

/// Waits for the Lease, and runs the loops for as long as it holds that, until `stop`.
pub async fn run(server: Arc<Server>, stop: CancellationToken) {
    let mut lease = Lease::new(&server);
    let lead_when_elected = async {
        loop {
            lease.acquire().await;
            tracing::info!("leading");
            server.metrics.leader.set(1);
            // In a task of its own, so that a panic costs the lead and not the process.
            let mut leading = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(lead(server.clone())));
            tokio::select! {
                () = lease.keep() => tracing::warn!("lost the lease"),
                ended = &mut leading => {
                    tracing::error!(?ended, "the controller ended; starting it again");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
            server.metrics.step_down();
        }
    };
    stop.run_until_cancelled(lead_when_elected).await;
    server.metrics.step_down();
    lease.release().await;
}

async fn lead(server: Arc<Server>) {
    tokio::join!(
        executor::run(&server),
        ledgers::run(&server),
        allocations::run(&server),
        status::run(&server),
        observed::run(&server),
        usage::run(&server),
        room::run(&server),
        packing::run(&server),
        scope::run(&server),
        spared::run(&server),
        ended::run(&server),
        namespaces::run(&server),
        definitions::run(&server),
        startup::apply_shipped_profiles(&server.client),
    );
}

/// Waits `least`, and then until the index changes or `most` has passed.
async fn pace(changes: &mut watch::Receiver<()>, least: Duration, most: Duration) {
    tokio::time::sleep(least).await;
    let _ = tokio::time::timeout(most.saturating_sub(least), changes.changed()).await;
}

/// Counts something on each of these nodes, a few at a time and off the async runtime. After each batch it waits `rest`
/// times as long as that took. A node without GPUs gets the default.
async fn count_nodes<T: Default + Send + 'static>(
    server: &Arc<Server>,
    ids: &[NodeId],
    rest: u32,
    count: impl Fn(&Judge, &Site) -> T + Clone + Send + 'static,
) -> Vec<(NodeId, T)> {
    const BATCH: usize = 16;
    let mut counts = Vec::new();
    for batch in ids.chunks(BATCH) {
        let (rules, sites): (_, Vec<_>) = {
            let index = server.watched.read();
            (index.rules().clone(), batch.iter().map(|&id| index.records()[id].site().cloned()).collect())
        };
        let (started, server, count) = (Instant::now(), server.clone(), count.clone());
        let counted: Vec<T> = blocking(move || {
            let judge = Judge::quick(&rules, &server.predictor);
            sites.into_iter().map(|site| site.map(|site| count(&judge, &site)).unwrap_or_default()).collect()
        })
        .await;
        counts.extend(batch.iter().copied().zip(counted));
        tokio::time::sleep(started.elapsed() * rest).await;
    }
    counts
}
