//! Kubernetes events, for `kubectl describe`.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use parking_lot::Mutex;
use tailgate_api::{keys, pod::Pod};

use crate::Server;

/// An event that could not be sent for this long is dropped.
const STALE: Duration = Duration::from_secs(300);
const MOST_UNSENT: usize = 1024;

#[derive(Default)]
pub struct Unsent(Mutex<Vec<Announcement>>);

impl Unsent {
    fn push(&self, event: Announcement) {
        let mut unsent = self.0.lock();
        if unsent.len() < MOST_UNSENT {
            unsent.push(event);
        }
    }
}

struct Announcement {
    about: ObjectReference,
    reason: Reason,
    message: String,
    since: Instant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Held,
    Rejected,
    OverBudget,
    WithinBudget,
    Preempting,
    Preempted,
    Moved,
    WouldMove,
    MoveFailed,
    ObservedOverBudget,
    ExceedsDeclaration,
    FailedToYield,
    Released,
    Starved,
    NoPods,
}

pub fn reference(pod: &Pod) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some("Pod".into()),
        namespace: Some(pod.namespace().into()),
        name: Some(pod.name.to_string()),
        uid: Some(pod.uid.to_string()),
        ..ObjectReference::default()
    }
}

impl Server {
    pub(crate) async fn announce(&self, about: ObjectReference, reason: Reason, message: &str) {
        self.deliver(Announcement { about, reason, message: message.into(), since: Instant::now() }).await;
    }

    /// Leaves the event to [`resend`], for a caller that should not wait for the API server.
    pub(crate) fn announce_soon(&self, about: ObjectReference, reason: Reason, message: String) {
        self.unsent.push(Announcement { about, reason, message, since: Instant::now() });
    }

    async fn deliver(&self, event: Announcement) {
        let Announcement { about, reason, message, .. } = &event;
        let object =
            (about.namespace.as_deref().unwrap_or_default(), about.name.as_deref().unwrap_or_default());
        if self.attempt("event", object, send(&self.client, about.clone(), *reason, message)).await.is_none()
        {
            self.unsent.push(event);
        }
    }
}

/// A core event, because those of `events.k8s.io` cut a message at 1 KiB.
pub async fn send(
    client: &Client,
    about: ObjectReference,
    reason: Reason,
    message: &str,
) -> kube::Result<()> {
    let now = Some(Time(Timestamp::now()));
    let events = Api::<Event>::namespaced(client.clone(), about.namespace.as_deref().unwrap_or("default"));
    let is_normal = matches!(
        reason,
        Reason::WithinBudget | Reason::Preempting | Reason::Moved | Reason::WouldMove | Reason::Released
    );
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{}.", keys::NAME)), ..ObjectMeta::default() },
        involved_object: about,
        type_: Some(if is_normal { "Normal" } else { "Warning" }.into()),
        reason: Some(format!("{reason:?}")),
        message: Some(message.into()),
        source: Some(EventSource { component: Some(keys::NAME.into()), host: None }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    events.create(&PostParams::default(), &event).await.map(drop)
}

/// Sends the unsent events, for ever.
pub async fn resend(server: Arc<Server>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let unsent = std::mem::take(&mut *server.unsent.0.lock());
        for event in unsent.into_iter().filter(|event| event.since.elapsed() < STALE) {
            server.deliver(event).await;
        }
    }
}
