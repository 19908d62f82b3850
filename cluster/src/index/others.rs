//! What the pods that use no GPU take of each node. They are most of a cluster's pods, so each costs few bytes.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use kube::runtime::watcher::Event;
use tailgate_api::{Name, node::NodeLabels, pod::PodTerm, resources::Resources};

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
    labels: HashSet<Arc<Labelled>>,
    /// Counts the lists. A pod that the last list did not have is gone.
    list: u8,
}

struct Other {
    node: Name,
    requests: Arc<Resources>,
    labels: Arc<Labelled>,
    list: u8,
}

/// What a GPU pod's affinity can select a pod by, and which pods it keeps away itself.
#[derive(PartialEq, Eq, Hash)]
struct Labelled {
    namespace: Box<str>,
    labels: NodeLabels,
    anti_affinity: Box<[PodTerm]>,
}

impl Others {
    pub fn on(&self, node: &str) -> Resources {
        self.totals.get(node).cloned().unwrap_or_default()
    }

    /// The node of each pod that is `selected` by its namespace and its labels.
    pub fn nodes_of(&self, selected: impl Fn(&str, &NodeLabels) -> bool) -> impl Iterator<Item = &Name> {
        let matching = self.labels.iter().filter(|of| selected(&of.namespace, &of.labels));
        let matching: HashSet<_> = matching.map(Arc::as_ptr).collect();
        let pods = self.pods.values().take(if matching.is_empty() { 0 } else { usize::MAX });
        pods.filter(move |pod| matching.contains(&Arc::as_ptr(&pod.labels))).map(|pod| &pod.node)
    }

    /// Each required anti-affinity term against other pods, with the namespace and the node of the pod that has it.
    pub fn anti_affinities(&self) -> impl Iterator<Item = (&str, &PodTerm, &Name)> {
        let is_any = self.labels.iter().any(|of| !of.anti_affinity.is_empty());
        let pods = self.pods.values().take(if is_any { usize::MAX } else { 0 });
        pods.flat_map(|Other { node, labels, .. }| {
            labels.anti_affinity.iter().map(move |term| (&*labels.namespace, term, node))
        })
    }

    pub fn sweep(&mut self) {
        self.labels.retain(|labels| Arc::strong_count(labels) > 1);
        self.requests.retain(|requests| Arc::strong_count(requests) > 1);
        self.totals.retain(|node, _| Arc::strong_count(node) > 1);
    }

    /// Returns the node whose total has changed.
    fn set(&mut self, object: &PodObject, counts: bool) -> Option<Name> {
        let key = self.hasher.hash_one(object.metadata.uid());
        let Some(node) = object.node().filter(|_| counts) else { return self.remove(key) };
        let requests = intern(&mut self.requests, Arc::new(object.other_requests()));
        let labels = Labelled {
            namespace: object.metadata.namespace().into(),
            labels: object.metadata.labels().into(),
            anti_affinity: object.dependencies().unwrap_or_default().anti_affinity.into(),
        };
        let labels = intern(&mut self.labels, Arc::new(labels));
        if let Some(known) = self.pods.get_mut(&key).filter(|known| Arc::ptr_eq(&known.requests, &requests)) {
            (known.labels, known.list) = (labels, self.list);
            return None;
        }
        self.remove(key);
        let total = self.totals.entry(node.into());
        let node = total.key().clone();
        total.or_default().add(&requests);
        self.pods.insert(key, Other { node: node.clone(), requests, labels, list: self.list });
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
