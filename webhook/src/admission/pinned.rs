//! A pod that comes with a `nodeName` gets its place before the API server has stored it. A quota or another webhook may
//! yet refuse the pod, and its controller then tries again at once, under a new UID. So a workload gets no second place
//! on a node until the pod of its first exists.

use std::time::Duration;

use jiff::Timestamp;
use kube::Api;
use tailgate_api::{ledger::Entry, pod::Pod};
use tailgate_cluster::object::PodObject;

use super::{Admission, reserve::Occasion, review::Answer};
use crate::is_object_name;

/// How long after its review a pod is waited for. The replicas of a workload are created side by side.
const STORED_WITHIN: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

impl Admission {
    /// `prefix` is the pod's `generateName`.
    pub(super) async fn create_pinned(
        &self,
        node: &str,
        pod: &Pod,
        prefix: Option<&str>,
        dry_run: bool,
    ) -> Answer {
        let is_sibling = |entry: &Entry| {
            let has_prefix = prefix.is_some_and(|prefix| entry.name.starts_with(prefix));
            entry.template.is_sibling(&pod.template)
                || (has_prefix && entry.template.namespace == pod.template.namespace)
        };
        let workload = format!("{node}/{}", pod.namespace());
        let _turn = self.pinned.lock(&workload).await;
        // An entry of the pod's own name is replaced, because only one of the two can ever exist.
        let earlier =
            self.unstored(node).into_iter().find(|entry| entry.name != pod.name && is_sibling(entry));
        match earlier {
            Some(earlier) if !dry_run && !self.gets_stored(node, &earlier).await => {
                match self.is_unguarded(pod) {
                    true => Answer::unjudged(),
                    false => Answer::refuse(format!(
                        "rejected for now: {} has a place on {node}, and does not exist yet. A quota or another webhook \
                     may have refused it. Try again in a few seconds.",
                        earlier.name
                    )),
                }
            }
            _ => self.reserve(node, pod, Occasion::Create, dry_run).await,
        }
    }

    /// The node's entries whose pods were reviewed, and have not been seen since.
    pub(super) fn unstored(&self, node: &str) -> Vec<Entry> {
        let mut entries = self.server.edit_ledger(node).map(|edit| edit.spec.tenants).unwrap_or_default();
        let index = self.server.watched.read();
        entries.retain(|entry| entry.at_create && index.pod(&entry.uid).is_none());
        entries
    }

    /// Waits until the entry's pod exists, or the entry has gone.
    async fn gets_stored(&self, node: &str, entry: &Entry) -> bool {
        let age = Duration::try_from(Timestamp::now().duration_since(entry.written)).unwrap_or_default();
        let seen = async {
            while self.unstored(node).contains(entry) {
                tokio::time::sleep(POLL).await;
            }
        };
        if tokio::time::timeout(STORED_WITHIN.saturating_sub(age), seen).await.is_ok() {
            return true;
        }
        // The watch may lag.
        let pods = Api::<PodObject>::namespaced(self.server.client.clone(), &entry.template.namespace);
        is_object_name(&entry.name)
            && is_object_name(&entry.template.namespace)
            && pods.get_metadata_opt(&entry.name).await.is_ok_and(|found| found.is_some())
    }
}
