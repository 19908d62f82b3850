//! `/healthz`, `/readyz` and `/metrics`, over plain HTTP on a port of their own.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header};
use itertools::Itertools;
use tailgate_cluster::watch::Health;
use tokio::net::TcpListener;

use crate::Server;

#[derive(Default)]
pub struct Probes {
    pub ready: AtomicBool,
    server: OnceLock<Arc<Server>>,
}

impl Probes {
    pub fn report_on(&self, server: &Arc<Server>) {
        let _ = self.server.set(server.clone());
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let router = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics));
        let _ = axum::serve(listener, router.with_state(self)).await;
    }
}

/// A stale watch leaves the replica ready: all replicas share that fault, and an old index is better than none.
async fn readiness(State(probes): State<Arc<Probes>>) -> (StatusCode, String) {
    let watches = probes.server.get().map(|server| server.watched.health()).unwrap_or_default();
    let kinds =
        |wanted| watches.iter().filter(|(_, health)| **health == wanted).map(|(kind, _)| kind).join(", ");
    match (probes.ready.load(Ordering::Relaxed), kinds(Health::Listing), kinds(Health::Stale)) {
        (true, _, stale) if stale.is_empty() => (StatusCode::OK, "ok\n".into()),
        (true, _, stale) => (StatusCode::OK, format!("ok, with stale watches: {stale}\n")),
        (false, listing, _) if listing.is_empty() => {
            (StatusCode::SERVICE_UNAVAILABLE, "starting or stopping\n".into())
        }
        (false, listing, _) => (StatusCode::SERVICE_UNAVAILABLE, format!("still listing {listing}\n")),
    }
}

async fn metrics(State(probes): State<Arc<Probes>>) -> impl IntoResponse {
    let text = probes.server.get().map_or("# EOF\n".into(), |server| server.metrics.render(&server.watched));
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
