//! The webhooks.
//!
//! `/mutate` steers a new pod, `/validate` may refuse it or an edit to it, and `/bind` is the guarantee.
//! `/allocate` steers a ResourceClaim to its GPU.

mod allocate;
mod bind;
mod body;
mod devices;
mod mutate;
mod node_answers;
mod patch;
mod pinned;
mod preview;
mod reserve;
mod review;
mod validate;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Request as HttpRequest, State},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::post,
};
use http::{HeaderValue, header};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use tailgate_api::{Name, settings::Mode};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    body::Unread,
    review::{Answer, Request},
};
use crate::{Server, ledger::Locks, owners::Owners};

struct Admission {
    server: Arc<Server>,
    reader: body::Reader,
    previews: preview::Previews,
    /// Lets one pod with a `nodeName` at a time be judged for each node and namespace.
    pinned: Locks,
    owners: Owners,
    /// When this replica last steered a pod.
    last_steered: Mutex<Option<Instant>>,
    /// Waiting pods that the index may not have right, by UID.
    remarks: Cache<Name, Remark>,
    /// Lets one provisional refusal at a time be judged thoroughly, off the request path.
    refiner: Arc<Semaphore>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Remark {
    /// An edit to it was let through, which the watch may not have delivered.
    Edited,
    /// It has no steering term, but `/validate` saw it created. So its binding is checked like any other.
    ValidatedUnsteered,
}

/// Once `draining`, each answer asks the caller to close the connection. The API server keeps its connections
/// after the Service has forgotten us, and does not retry a request that meets one being closed.
pub fn router(server: &Arc<Server>, draining: CancellationToken) -> Router {
    let close_if_draining = move |mut response: Response| {
        if draining.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        std::future::ready(response)
    };
    let admission = Arc::new(Admission {
        server: server.clone(),
        reader: body::Reader::default(),
        previews: preview::Previews::default(),
        pinned: Locks::default(),
        owners: Owners::start(server),
        last_steered: Mutex::new(None),
        remarks: Cache::new(4096),
        refiner: Arc::new(Semaphore::new(1)),
    });
    Router::new()
        .route("/mutate", post(|State(a), http| handle("mutate", a, http, Admission::mutate)))
        .route("/validate", post(|State(a), http| handle("validate", a, http, Admission::validate)))
        .route("/bind", post(|State(a), http| handle("bind", a, http, Admission::bind)))
        .route("/allocate", post(|State(a), http| handle("allocate", a, http, Admission::allocate)))
        .layer(map_response(close_if_draining))
        .with_state(admission)
}

async fn handle<T: DeserializeOwned, F: Future<Output = Answer>>(
    webhook: &'static str,
    admission: Arc<Admission>,
    http: HttpRequest,
    decide: fn(Arc<Admission>, Request<T>) -> F,
) -> Response {
    let (started, time_limit) = (Instant::now(), time_limit(http.uri().query()));
    let server = &admission.server;
    let reply = |answer: Answer, uid: &str| {
        server.metrics.reviewed(webhook, answer.outcome(), started.elapsed());
        ([(header::CONTENT_TYPE, "application/json")], answer.encode(uid)).into_response()
    };
    let (request, _memory) = match admission.reader.read::<T>(http.into_body()).await {
        Ok(read) => read,
        Err(Unread::TooComplex { uid, reason }) => {
            let is_audit = server.watched.read().rules().settings().mode == Mode::Audit;
            return reply(if is_audit { Answer::unjudged() } else { Answer::refuse(reason) }, &uid);
        }
        Err(Unread::Malformed(status, reason)) => {
            server.metrics.reviewed(webhook, "malformed", started.elapsed());
            return (status, reason + "\n").into_response();
        }
    };
    let uid = request.uid.clone();
    let span =
        tracing::info_span!("review", uid, webhook, namespace = request.namespace, name = request.name);
    let decided = tokio::time::timeout_at((started + time_limit).into(), decide(admission.clone(), request));
    let decided = decided.instrument(span.clone()).await;
    // Were the API server left to time out, a failure policy of Ignore would admit with no warning.
    let answer = decided.unwrap_or_else(|_| Answer::failed("it ran out of time"));
    span.in_scope(|| answer.log());
    reply(answer, &uid)
}

/// Most of the time that the API server will wait, which it sends as `timeout=10s`.
fn time_limit(query: Option<&str>) -> Duration {
    let seconds = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(10).clamp(1, 30)) * 4 / 5
}
