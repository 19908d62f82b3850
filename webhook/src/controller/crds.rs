//! Restores a CRD of ours that was deleted. Without that of the ledgers, no GPU pod can be bound.

use std::time::Duration;

use tailgate_cluster::watch::Health;

use crate::{Server, startup};

const PERIOD: Duration = Duration::from_secs(2);

pub async fn run(server: &Server) {
    let definitions = tailgate_api::crds();
    loop {
        tokio::time::sleep(PERIOD).await;
        // An uninstall pauses tailgate first, so a CRD that is deleted during a pause is meant to go.
        if !server.watched.read().is_guarding() {
            continue;
        }
        let health = server.watched.health();
        for definition in &definitions {
            let plural = &*definition.spec.names.plural;
            if health.get(plural) == Some(&Health::Stale) {
                server.attempt("definition", ("", plural), startup::apply(&server.client, definition)).await;
            }
        }
    }
}
