//! What the planner remembers of a waiting pod from one step to the next.
//!
//! None of it is needed for safety. A new leader rebuilds the offers from the claims and the nominations.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::Exception,
    pod::{Gpus, Pod},
};
use tailgate_verdict::world::{Attempt, WaitingPod};

use super::{queue::QueueId, since};

/// How long a write of ours is believed before the watch has to show it.
pub(super) const WATCH_LAG: Duration = Duration::from_secs(1);

/// How long a node that the scheduler has declined is not offered again. It doubles each time, up to 2 minutes.
const DECLINED_FOR: Duration = Duration::from_secs(15);

pub(super) struct Progress {
    pub first_seen: Timestamp,
    /// This step is the first to see it.
    pub is_new: bool,
    pub queue: QueueId,
    /// Since when it has been in plans that are not final yet.
    pub planning_since: Option<Timestamp>,
    /// It no longer waits for the rest of its burst.
    pub is_gathered: bool,
    pub offer: Option<Offer>,
    /// Since when every plan has left it without a place.
    pub unplaced_since: Option<Timestamp>,
    pub declined: Option<Declined>,
    /// The last nomination that was written, or its withdrawal, and when.
    pub nomination: Option<(Option<Name>, Timestamp)>,
    /// The nomination that was last withdrawn. If the pod still has it, it is the scheduler's.
    pub withdrawn: Option<Name>,
    pub ungated: Option<Timestamp>,
    /// The digest of the last note that was written, and when.
    pub noted: Option<(u64, Timestamp)>,
    /// The event `Held` has been sent for it.
    pub is_announced: bool,
}

/// A place that the planner has chosen for a pod. Later plans count it as taken.
pub(super) struct Offer {
    pub node: Name,
    /// Where tailgate chooses them.
    pub gpus: Option<Gpus>,
    pub kind: OfferKind,
    pub made: Timestamp,
    /// The scheduler is told of it.
    pub nominates: bool,
    /// It is kept in the ledger, because it takes an exception, an eviction or certain GPUs, or because another pod
    /// wants it.
    pub claims: bool,
    /// Pods were evicted for it.
    pub has_cost_evictions: bool,
    /// Since when nothing of ours has kept the pod from it.
    pub ready: Option<Timestamp>,
    /// The pod's attempt and nomination from before the scheduler could have tried the offer.
    pub before: Option<(Option<Attempt>, Option<Name>)>,
    /// Since when the scheduler's answer has been no.
    pub refused: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum OfferKind {
    /// The pod fits as things are.
    Room,
    Exception(Exception),
    /// It replaces a pod that was moved, and takes the place that is claimed for that.
    Replacement,
    /// It may overlap these pods if its controller confirms that it replaces them.
    Overlap(Vec<Arc<Pod>>),
    /// There is room once the victims are gone.
    Eviction {
        victims: Vec<Name>,
        /// A dry run has shown that they may be evicted.
        is_checked: bool,
    },
}

/// Nodes that had room for a pod, and that the scheduler did not take it to. They stay open to it.
pub(super) struct Declined {
    pub nodes: Arc<BTreeSet<Name>>,
    pub when: Timestamp,
    pub times: u32,
}

impl Declined {
    /// What kept the pod away may have passed, so its turn comes again, at longer and longer intervals.
    pub fn is_current(&self, now: Timestamp) -> bool {
        since(self.when, now) < DECLINED_FOR * (1 << self.times.min(3))
    }
}

impl Offer {
    pub fn new(node: &Name, kind: OfferKind, nominates: bool, now: Timestamp) -> Self {
        let (has_cost_evictions, ready, before, refused) = Default::default();
        let claims = matches!(kind, OfferKind::Exception(_));
        Self {
            node: node.clone(),
            gpus: None,
            kind,
            made: now,
            nominates,
            claims,
            has_cost_evictions,
            ready,
            before,
            refused,
        }
    }

    /// The pod could be bound there once the claim is written.
    pub fn is_usable(&self) -> bool {
        matches!(self.kind, OfferKind::Room | OfferKind::Exception(_) | OfferKind::Replacement)
    }

    pub fn victims(&self) -> &[Name] {
        self.kind.victims()
    }
}

impl OfferKind {
    pub fn victims(&self) -> &[Name] {
        if let Self::Eviction { victims, .. } = self { victims } else { &[] }
    }
}

impl Progress {
    pub fn new(now: Timestamp) -> Self {
        Self {
            first_seen: now,
            is_new: true,
            queue: QueueId::default(),
            planning_since: None,
            is_gathered: false,
            offer: None,
            unplaced_since: None,
            declined: None,
            nomination: None,
            withdrawn: None,
            ungated: None,
            noted: None,
            is_announced: false,
        }
    }

    pub fn is_gated(&self, pod: &WaitingPod) -> bool {
        pod.gated && self.ungated.is_none()
    }

    pub fn nominated<'a>(&'a self, pod: &'a WaitingPod, now: Timestamp) -> Option<&'a Name> {
        // The scheduler leaves a gated pod alone, so until the watch shows the gate gone, the last write stands.
        let recent = self.nomination.as_ref().filter(|(_, when)| pod.gated || since(*when, now) < WATCH_LAG);
        recent.map_or(&pod.nominated, |(node, _)| node).as_ref()
    }

    pub fn usable_offer(&self) -> Option<&Offer> {
        self.offer.as_ref().filter(|offer| offer.is_usable())
    }

    pub fn has_ever_declined(&self, node: &str) -> bool {
        self.declined.as_ref().is_some_and(|declined| declined.nodes.contains(node))
    }
}
