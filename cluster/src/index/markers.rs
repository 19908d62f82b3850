//! The markers that exist, as the watch and the answers to our own writes tell.
//!
//! An answer may come after the watch has shown that marker's end, and the watch then never speaks of it again. A
//! marker that stayed here would leave its node open for good, so an answer counts only until the watch is due.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use itertools::Itertools;
use tailgate_api::{Name, keys};

use super::{Index, pods::intern};
use crate::object::{PodObject, Version};

const ANSWER_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Marker {
    pub uid: Name,
    pub name: Name,
    /// The keys that it closes its node to.
    pub keys: BTreeSet<Name>,
    version: Version,
    /// When a write was answered with this version, until the watch shows it.
    answered: Option<Instant>,
}

impl Marker {
    fn is_overdue(&self, now: Instant) -> bool {
        self.answered.is_some_and(|answered| now - answered >= ANSWER_LIFETIME)
    }
}

impl Index {
    /// By node.
    pub fn markers(&self) -> &HashMap<Name, Marker> {
        &self.markers
    }

    /// Takes the answer to a write of the node's marker. `None` says that it is gone.
    pub fn marker_written(&mut self, node: &str, answer: Option<&PodObject>, now: Instant) {
        match answer.filter(|marker| !marker.is_finished()) {
            Some(marker) => drop(self.apply_marker(marker, Some(now))),
            None => self.remove_marker(node),
        }
    }

    /// Returns whether the pod is a marker.
    pub(super) fn apply_marker(&mut self, object: &PodObject, answered: Option<Instant>) -> bool {
        let meta = &object.metadata;
        let Some(node) = object.node().filter(|_| object.is_marker(&self.namespace)) else { return false };
        let version = Version::of(&meta.0);
        if let Some(known) = self.markers.get_mut(node).filter(|known| known.version >= version) {
            known.answered.take_if(|_| answered.is_none() && known.version == version);
            return true;
        }
        self.spared.set_marker(node, object);
        let keys = meta.labels().keys().filter_map(|label| label.strip_prefix(keys::CLOSED));
        let keys = keys.map(|key| intern(&mut self.interner.keys, key.into())).collect();
        self.markers.insert(
            node.into(),
            Marker { uid: meta.uid(), name: meta.name().into(), keys, version, answered },
        );
        self.id(node).inspect(|&id| self.log_change(id));
        true
    }

    pub(crate) fn has_overdue_markers(&self, now: Instant) -> bool {
        self.markers.values().any(|marker| marker.is_overdue(now))
    }

    pub(crate) fn forget_overdue_markers(&mut self, now: Instant) {
        self.remove_markers(|marker| marker.is_overdue(now));
    }

    pub(super) fn remove_markers(&mut self, is_gone: impl Fn(&Marker) -> bool) {
        let nodes = self.markers.iter().filter(|(_, marker)| is_gone(marker)).map(|(node, _)| node.clone());
        nodes.collect_vec().iter().for_each(|node| self.remove_marker(node));
    }

    fn remove_marker(&mut self, node: &str) {
        self.markers.remove(node);
        self.spared.remove_marker(node);
        self.id(node).inspect(|&id| self.log_change(id));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn marker(version: u32, phase: &str) -> PodObject {
        let labels: HashMap<_, _> =
            keys::MARKERS.split(',').filter_map(|label| label.split_once('=')).collect();
        let metadata = json!({
            "name": "marker-a", "namespace": "tailgate", "uid": "1", "resourceVersion": version.to_string(), "labels": labels,
        });
        from_value(json!({"metadata": metadata, "spec": {"nodeName": "a"}, "status": {"phase": phase}}))
            .unwrap()
    }

    #[test]
    fn the_answer_to_a_write_counts_only_until_the_watch_is_due() {
        let (mut index, now) = (Index::new("tailgate"), Instant::now());
        let left_after = |index: &mut Index, wait| {
            index.forget_overdue_markers(now + wait);
            index.markers().len()
        };
        index.marker_written("a", Some(&marker(2, "Running")), now);
        index.apply_pod(&marker(1, "Running"));
        assert_eq!(left_after(&mut index, ANSWER_LIFETIME / 2), 1);
        assert_eq!(left_after(&mut index, ANSWER_LIFETIME), 0, "the watch never showed that version");

        index.marker_written("a", Some(&marker(3, "Running")), now);
        index.apply_pod(&marker(3, "Running"));
        index.marker_written("a", Some(&marker(3, "Running")), now);
        assert_eq!(left_after(&mut index, ANSWER_LIFETIME), 1);

        index.marker_written("a", Some(&marker(4, "Failed")), now);
        assert_eq!(left_after(&mut index, Duration::ZERO), 0, "a marker that has ended holds nobody");
    }
}
