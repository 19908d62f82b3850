//! The webhooks.
//!
//! `/mutate` steers a new pod, `/validate` may refuse it or an edit to it, and `/bind` is the guarantee.
//! `/allocate` steers a ResourceClaim to its GPU.

mod allocate;
mod bind;
mod devices;
mod mutate;
mod node_answers;
mod patch;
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
    body::{Body, to_bytes},
    extract::{Request as HttpRequest, State},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::post,
};
use http::{HeaderValue, StatusCode, header};
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::de::DeserializeOwned;
use tailgate_api::Name;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::review::{Answer, Request, Review};
use crate::{Server, owners::Owners};

/// An update carries two objects, each of at most 3 MiB.
const MOST_BYTES: usize = 7 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

struct Admission {
    server: Arc<Server>,
    previews: preview::Previews,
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
        previews: preview::Previews::default(),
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
    let server = admission.server.clone();
    let request = match read::<T>(http.into_body()).await {
        Ok(request) => request,
        Err(refusal) => {
            server.metrics.reviewed(webhook, "malformed", started.elapsed());
            return refusal.into_response();
        }
    };
    let uid = request.uid.clone();
    let span =
        tracing::info_span!("review", uid, webhook, namespace = request.namespace, name = request.name);
    let decided = tokio::time::timeout(time_limit, decide(admission, request)).instrument(span.clone()).await;
    // Were the API server left to time out, a failure policy of Ignore would admit with no warning.
    let answer = decided.unwrap_or_else(|_| Answer::failed("it ran out of time"));
    span.in_scope(|| answer.log());
    server.metrics.reviewed(webhook, answer.outcome(), started.elapsed());
    ([(header::CONTENT_TYPE, "application/json")], answer.encode(&uid)).into_response()
}

/// Most of the time that the API server will wait, which it sends as `timeout=10s`.
fn time_limit(query: Option<&str>) -> Duration {
    let seconds = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(10).clamp(1, 30)) * 4 / 5
}

async fn read<T: DeserializeOwned>(body: Body) -> Result<Request<T>, (StatusCode, String)> {
    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("a review has at most {} MiB\n", MOST_BYTES >> 20));
    if hyper::body::Body::size_hint(&body).lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    let bytes = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MOST_BYTES)).await;
    let bytes = bytes.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the review came too slowly\n".into()))?;
    let review = serde_json::from_slice::<Review<T>>(&bytes.map_err(|_| too_large())?);
    review
        .map(|review| review.request)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}\n")))
}
