//! The index as the planner reads it.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::Name;
use tailgate_verdict::world::{Attempt, NodeState, WaitingPod, World};

use super::{Index, Record, Tracked};

/// What the scheduler has written on a pod that has no node.
#[derive(Default)]
pub(super) struct Pending {
    pub nominated: Option<Name>,
    pub avoided: Vec<Name>,
    pub attempt: Option<Attempt>,
}

impl Index {
    /// A node that has not changed is the same `Arc` as in the last world.
    pub fn world(&self) -> World {
        let nodes: Vec<_> = self.ids.values().filter_map(|&id| self.state(&self.records[id])).collect();
        let by_age = self.waiting().sorted_by_key(|tracked| (tracked.turn, &tracked.pod.uid));
        let waiting = by_age.map(|tracked| self.waiting_pod(tracked)).collect();
        let has_strays = nodes.iter().filter(|node| node.marker.is_some()).count() < self.markers.len();
        let strays = self.markers.keys().filter(|node| has_strays && self.site(node).is_none());
        World {
            rules: self.rules.clone(),
            guarding: self.is_guarding(),
            stray_markers: strays.cloned().collect(),
            nodes,
            waiting,
        }
    }

    /// No pod waits, and no marker or claim is left. The planner then has nothing to do.
    pub fn is_at_rest(&self) -> bool {
        self.waiting.is_empty() && self.markers.is_empty() && self.claimed_nodes == 0
    }

    /// The scheduler's last answers no longer hold, because files have changed the cluster.
    pub(crate) fn forget_attempts(&mut self) {
        self.waiting.values_mut().for_each(|pod| pod.attempt = None);
    }

    /// Drops the node's cached state, after a change that the planner reads and a verdict does not.
    pub(super) fn forget_state(&mut self, node: &str) {
        if let Some(id) = self.id(node) {
            self.records[id].state.take();
        }
    }

    fn state(&self, record: &Record) -> Option<Arc<NodeState>> {
        let site = record.site()?;
        let state = record.state.get_or_init(|| {
            let (bound, reserved) = site.residents.split_at(record.bound().len());
            let unready = bound.iter().filter(|pod| self.unready.contains(&pod.uid)).chain(reserved);
            Arc::new(NodeState {
                site: site.clone(),
                capacity: record.capacity.clone(),
                other_requests: self.others.on(&record.name),
                marker: self.markers.get(&record.name).map(|marker| marker.keys.clone()),
                unready: unready.map(|pod| pod.uid.clone()).collect(),
                has_ledger: record.ledger().is_some(),
            })
        });
        Some(state.clone())
    }

    fn waiting_pod(&self, tracked: &Tracked) -> WaitingPod {
        let Pending { nominated, avoided, attempt } = &self.waiting[&tracked.pod.uid];
        WaitingPod {
            pod: tracked.pod.clone(),
            key: tracked.key.clone(),
            gated: tracked.gated_by_us,
            gated_by_others: tracked.gated_by_others,
            reserved: self.reservations.get(&tracked.pod.uid).cloned(),
            nominated: nominated.clone(),
            avoided: avoided.clone(),
            attempt: attempt.clone(),
            verdict: tracked.verdict.0,
            notes: tracked.notes.0,
        }
    }
}
