//! What the leader does. Each loop compares the index with what should be, and writes the difference.
//!
//! | Loop | Writes |
//! |---|---|
//! | `executor` | The planner's actions, each as a task of its own |
//! | `node` | Each ledger's entries, the pods that each marker spares, and events on pods that exceed their declaration |
//! | `lending` | Holds on the yielding pods that do not keep their side, and their evictions |
//! | `status` | The annotations of bound pods, and the status of budgets and ledgers |
//! | `observed` | On each budget, the latency that Prometheus has seen |
//! | `gauges` | The metrics of the room that is left, of what each namespace takes, and of the GPUs in use |
//! | `allocations` | Frees the ResourceClaims of pods that were not bound after all |
//! | `scope` | The lists of waiting pods and of GPU nodes in the binding webhooks that fail closed |
//! | `ended_markers` | Deletes the markers that have ended |
//! | `crds` | A CRD that was deleted |

mod allocations;
mod crds;
mod ended_markers;
mod executor;
mod gauges;
mod lease;
mod lending;
mod node;
mod observed;
mod pace;
mod scope;
mod status;

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use self::lease::Lease;
pub use self::{scope::Scope, status::budgets::mark_unguarded};
use crate::{Server, startup};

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
        node::run(&server),
        lending::run(&server),
        status::run(&server),
        observed::run(&server),
        gauges::run(&server),
        gauges::packing::run(&server),
        allocations::run(&server),
        scope::run(&server),
        ended_markers::run(&server),
        crds::run(&server),
        startup::apply_shipped_profiles(&server.client),
    );
}
