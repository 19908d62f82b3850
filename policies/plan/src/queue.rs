//! Waiting pods that share a key and a verdict on every node, and what is remembered for all of them.

use std::collections::HashMap;

use jiff::Timestamp;
use tailgate_api::{Name, digest};

use super::{Round, applicant::Applicant, notes::Notes, openings::Openings};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct QueueId(u64);

impl QueueId {
    pub fn of(applicant: &Applicant) -> Self {
        // The pods of like Jobs have no revision, and so share a queue.
        Self(digest((applicant.kind, &applicant.waiting.key, applicant.namespace(), applicant.revision())))
    }
}

pub(super) struct Queue {
    pub key: Name,
    pub openings: Openings,
    pub notes: Notes,
    /// Nodes on which an overlap was no step of a rolling update, and when that was found.
    pub no_overlap: HashMap<Name, Timestamp>,
    /// When victims were last looked for without success.
    pub searched_in_vain: Option<Timestamp>,
    /// Why nothing is evicted for these pods, in words.
    pub no_eviction: Option<String>,
    /// The scheduler did not take a pod to the place that was evicted for it.
    pub has_evicted_in_vain: bool,
}

impl Round<'_, '_> {
    /// A pod that has just been nominated goes straight to its node, and needs no verdict on the others.
    pub fn needs_queue(&self, pod: usize) -> bool {
        let (waiting, progress) = (self.pods[pod].waiting, &self.progress[pod]);
        match &progress.offer {
            _ if waiting.attempt.is_some() => true,
            _ if waiting.reserved.is_some() => false,
            Some(offer) => !offer.nominates || !offer.is_usable(),
            None => progress.unplaced_since.is_some() || !progress.is_gated(waiting),
        }
    }

    /// Makes the queues that are needed, and judges the nodes that they do not know.
    pub fn refresh_queues(&mut self) {
        self.allowance.renew();
        for pod in 0..self.pods.len() {
            if !self.needs_queue(pod) {
                continue;
            }
            let applicant = &self.pods[pod];
            let queue = self.queues.entry(self.progress[pod].queue).or_insert_with(|| Queue {
                key: applicant.waiting.key.clone().unwrap_or_default(),
                openings: Openings::new(applicant, self.nodes.views.len()),
                notes: Notes::default(),
                no_overlap: HashMap::new(),
                searched_in_vain: None,
                no_eviction: None,
                has_evicted_in_vain: false,
            });
            if self.refreshed.insert(self.progress[pod].queue) {
                for node in queue.openings.refresh(&self.nodes.views, &mut self.allowance) {
                    self.markers.look_again(node);
                    queue.notes.is_stale = true;
                }
            }
        }
    }

    /// The pod's queue, once it knows every node.
    pub fn queue(&self, pod: usize) -> Option<&Queue> {
        self.queues.get(&self.progress[pod].queue).filter(|queue| queue.openings.is_complete())
    }
}
