//! What the planner remembers of a waiting pod from one step to the next.
//!
//! None of it is needed for safety. A new leader rebuilds the offers from the claims and the nominations.

use jiff::Timestamp;
use tailgate_api::Name;
use tailgate_verdict::world::WaitingPod;

use crate::{
    context::Context,
    note::Cause,
    offer::Offer,
    pods::{ByPod, PodIndex, QueueId},
    timings::{WATCH_LAG, since},
    trial::Declined,
};

pub(crate) struct Progress {
    pub stage: Stage,
    pub queue: QueueId,
    pub declined: Option<Declined>,
    pub written: Written,
}

/// How far a pod has come on its way to a node.
pub(crate) enum Stage {
    /// It waits for the rest of its burst.
    Gathering {
        since: Timestamp,
    },
    /// It is in plans that need more simulations before they are final.
    Planning {
        since: Timestamp,
    },
    /// Every plan has left it without a place. While a newer plan is not final, `replanning` is when that began.
    Unplaced {
        since: Timestamp,
        replanning: Option<Timestamp>,
    },
    Offered(Offer),
    /// A ledger has it. Its binding is under way, or has failed after tailgate allowed it.
    Reserved,
}

/// What the planner has written on a pod. The watch may not show it yet.
#[derive(Default)]
pub(crate) struct Written {
    pub nomination: Option<Nomination>,
    /// The nomination that was last withdrawn. If the pod still has it, it is the scheduler's.
    pub withdrawn: Option<Name>,
    pub ungated: Option<Timestamp>,
    /// The digest of the last note, and when that was written.
    pub note: Option<(u64, Timestamp)>,
    pub held_event: Option<Cause>,
}

pub(crate) struct Nomination {
    /// `None` for a withdrawal.
    pub node: Option<Name>,
    pub when: Timestamp,
}

impl Progress {
    pub fn new(stage: Stage) -> Self {
        Self { stage, queue: QueueId::default(), declined: None, written: Written::default() }
    }

    pub fn follow_reservation(&mut self, pod: &WaitingPod, now: Timestamp) {
        if pod.reserved.is_some() {
            self.stage = Stage::Reserved;
        } else if let Stage::Reserved = self.stage {
            self.stage = Stage::Planning { since: now };
        }
    }

    /// Notes that a plan has the pod, and returns when the first of these plans was made.
    pub fn join_plan(&mut self, now: Timestamp) -> Timestamp {
        match &mut self.stage {
            Stage::Planning { since } => *since,
            Stage::Unplaced { replanning, .. } => *replanning.get_or_insert(now),
            Stage::Gathering { .. } | Stage::Offered(_) | Stage::Reserved => now,
        }
    }

    pub fn leave_unplaced(&mut self, now: Timestamp) {
        self.stage = Stage::Unplaced { since: self.unplaced_since().unwrap_or(now), replanning: None };
    }

    /// Sends the pod back to be planned, if it has an offer for which `is_over` holds.
    pub fn end_offer_if(&mut self, now: Timestamp, is_over: impl FnOnce(&Offer) -> bool) {
        if self.offer().is_some_and(is_over) {
            self.stage = Stage::Planning { since: now };
        }
    }

    pub fn end_offer(&mut self, now: Timestamp) {
        self.end_offer_if(now, |_| true);
    }

    pub fn offer(&self) -> Option<&Offer> {
        if let Stage::Offered(offer) = &self.stage { Some(offer) } else { None }
    }

    pub fn offer_mut(&mut self) -> Option<&mut Offer> {
        if let Stage::Offered(offer) = &mut self.stage { Some(offer) } else { None }
    }

    pub fn usable_offer(&self) -> Option<&Offer> {
        self.offer().filter(|offer| offer.is_usable())
    }

    pub fn unplaced_since(&self) -> Option<Timestamp> {
        if let Stage::Unplaced { since, .. } = self.stage { Some(since) } else { None }
    }

    /// It is in a plan that is not final.
    pub fn is_being_planned(&self) -> bool {
        matches!(self.stage, Stage::Planning { .. } | Stage::Unplaced { replanning: Some(_), .. })
    }

    pub fn is_gated(&self, pod: &WaitingPod) -> bool {
        pod.gated && self.written.ungated.is_none()
    }

    pub fn nominated<'a>(&'a self, pod: &'a WaitingPod, now: Timestamp) -> Option<&'a Name> {
        // The scheduler leaves a gated pod alone, so until the watch shows the gate gone, the last write stands.
        let stands = |written: &&Nomination| pod.gated || since(written.when, now) < WATCH_LAG;
        self.written
            .nomination
            .as_ref()
            .filter(stands)
            .map_or(&pod.nominated, |written| &written.node)
            .as_ref()
    }

    pub fn has_ever_declined(&self, node: &str) -> bool {
        self.declined.as_ref().is_some_and(|declined| declined.nodes.contains(node))
    }
}

/// The pods that no plan has found room for, and that could use some, in the order of their turn.
pub(crate) fn unplaced(cx: Context, progress: &ByPod<Progress>) -> Vec<PodIndex> {
    let is_unplaced =
        |&pod: &PodIndex| progress[pod].unplaced_since().is_some() && !cx.pods[pod].waiting.has_other_cause();
    cx.pods.keys().filter(is_unplaced).collect()
}
