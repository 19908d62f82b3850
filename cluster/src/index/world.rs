//! The index as the planner reads it.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::Name;
use tailgate_verdict::world::{Attempt, NodeState, WaitingPod, World};

use super::{Index, Record, Tracked};

/// What the scheduler has written on a pod that has no node.
pub(super) struct Pending {
    pub nominated: Option<Name>,
    pub avoided: Vec<Name>,
    pub attempt: Option<Attempt>,
}

impl Index {
    /// A node that has not changed is the same `Arc` as in the last world.
    pub fn world(&self) -> World {
        let nodes = self.ids.values().filter_map(|&id| self.state(&self.records[id])).collect();
        let by_age =
            self.waiting().sorted_by_key(|tracked| (tracked.pod.created, tracked.arrival, &tracked.pod.uid));
        let mut world =
            World::new(self.rules.clone(), nodes, by_age.map(|tracked| self.waiting_pod(tracked)).collect());
        world.guarding = self.is_guarding();
        if world.nodes.iter().filter(|node| node.marker.is_some()).count() < self.markers.len() {
            world.stray_markers =
                self.markers.keys().filter(|node| self.site(node).is_none()).cloned().collect();
        }
        world
    }

    /// No pod waits, and no marker or claim is left. The planner then has nothing to do.
    pub fn is_at_rest(&self) -> bool {
        self.waiting.is_empty() && self.markers.is_empty() && self.claimed_nodes == 0
    }

    /// For a change that the planner reads, and a verdict does not.
    pub(super) fn forget_state(&mut self, node: &str) {
        if let Some(id) = self.id(node) {
            self.records[id].state.take();
        }
    }

    fn state(&self, record: &Record) -> Option<Arc<NodeState>> {
        let site = record.site()?;
        let state = record.state.get_or_init(|| {
            let mut state = NodeState::new(site.clone());
            state.capacity = record.capacity.clone();
            state.other_requests = self.others.on(&record.name);
            state.marker = self.markers.get(&record.name).map(|marker| marker.keys.clone());
            let (bound, reserved) = site.residents.split_at(record.bound().len());
            let unready = bound.iter().filter(|pod| self.unready.contains(&pod.uid)).chain(reserved);
            state.unready = unready.map(|pod| pod.uid.clone()).collect();
            state.has_ledger = true;
            Arc::new(state)
        });
        Some(state.clone())
    }

    fn waiting_pod(&self, tracked: &Tracked) -> WaitingPod {
        let (uid, mut pod) = (&tracked.pod.uid, WaitingPod::new(tracked.pod.clone()));
        (pod.key, pod.reserved) = (tracked.key.clone(), self.reservations.get(uid).cloned());
        (pod.gated, pod.gated_by_others) = (tracked.gated_by_us, tracked.gated_by_others);
        (pod.verdict, pod.notes) = (tracked.verdict.0, tracked.notes.0);
        if let Some(Pending { nominated, avoided, attempt }) = self.waiting.get(uid) {
            (pod.nominated, pod.avoided, pod.attempt) = (nominated.clone(), avoided.clone(), attempt.clone());
        }
        pod
    }
}
