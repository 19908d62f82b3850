//! What the pods that use no GPU take of each node. They are most of a cluster's pods, so each costs few bytes.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use kube::runtime::watcher::Event;
use tailgate_api::{Name, resources::Resources};

use super::{Index, pods::intern};
use crate::object::PodObject;

#[derive(Default)]
pub(super) struct Others {
    /// By the digest of the UID.
    pods: HashMap<u64, Other>,
    hasher: RandomState,
    /// By node.
    totals: HashMap<Name, Resources>,
    requests: HashSet<Arc<Resources>>,
    /// Counts the lists. A pod that the last list did not have is gone.
    list: u8,
}

struct Other {
    node: Name,
    requests: Arc<Resources>,
    list: u8,
}

impl Others {
    pub fn on(&self, node: &str) -> Resources {
        self.totals.get(node).cloned().unwrap_or_default()
    }

    pub fn sweep(&mut self) {
        self.requests.retain(|requests| Arc::strong_count(requests) > 1);
        self.totals.retain(|node, _| Arc::strong_count(node) > 1);
    }

    /// Returns the node whose total has changed.
    fn set(&mut self, object: &PodObject, counts: bool) -> Option<Name> {
        let key = self.hasher.hash_one(object.metadata.uid());
        let Some(node) = object.node().filter(|_| counts) else { return self.remove(key) };
        let requests = intern(&mut self.requests, Arc::new(object.other_requests()));
        if let Some(known) = self.pods.get_mut(&key).filter(|known| Arc::ptr_eq(&known.requests, &requests)) {
            known.list = self.list;
            return None;
        }
        self.remove(key);
        let total = self.totals.entry(node.into());
        let node = total.key().clone();
        total.or_default().add(&requests);
        self.pods.insert(key, Other { node: node.clone(), requests, list: self.list });
        Some(node)
    }

    fn remove(&mut self, key: u64) -> Option<Name> {
        let Other { node, requests, .. } = self.pods.remove(&key)?;
        self.totals.get_mut(&node)?.subtract(&requests);
        Some(node)
    }
}

impl Index {
    pub(super) fn count_as_other(&mut self, pod: &PodObject, is_other: bool) {
        if let Some(node) = self.others.set(pod, is_other) {
            self.forget_state(&node);
        }
    }

    /// Counts the pod's requests on its node if it runs there and uses no GPU. Its claims have to be looked up first.
    pub(crate) fn count_pod(&mut self, pod: &PodObject) {
        self.count_as_other(
            pod,
            !pod.is_finished() && !pod.asks_for_gpu() && !pod.is_marker(&self.namespace),
        );
    }

    /// Takes every event of the watch of pods.
    pub(crate) fn count_other_pods(&mut self, event: &Event<PodObject>) {
        match event {
            Event::Init => self.others.list = self.others.list.wrapping_add(1),
            // A pod with ResourceClaims is counted again each time that they are looked up, since it may turn out to be
            // a GPU pod.
            Event::InitApply(pod) | Event::Apply(pod) if pod.has_claims() && !pod.is_finished() => {}
            Event::InitApply(pod) | Event::Apply(pod) => self.count_pod(pod),
            Event::Delete(pod) => self.count_as_other(pod, false),
            Event::InitDone => {
                let unlisted = self.others.pods.iter().filter(|(_, pod)| pod.list != self.others.list);
                for key in unlisted.map(|(key, _)| *key).collect::<Vec<_>>() {
                    self.others.remove(key).inspect(|node| self.forget_state(node));
                }
            }
        }
    }
}
