//! What the scheduler has made of a pod's offers.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use tailgate_api::Name;
use tailgate_verdict::world::{Attempt, WaitingPod};

use crate::timings::{
    DECLINED_PAUSE, EARLIER_ATTEMPT, LONGEST_DECLINED_PAUSE, OFFER_TIMEOUT, SECOND_ATTEMPT,
    UNTRIED_OFFER_TIMEOUT, since,
};

/// How the scheduler has dealt with an offer so far.
#[derive(Default)]
pub(crate) struct Trial {
    /// Since when nothing of ours has kept the pod from its place.
    pub began: Option<Timestamp>,
    /// Since when the scheduler's answer has been no.
    pub refused: Option<Timestamp>,
    /// The pod's status from before the scheduler could have tried the offer. A change from this is its answer.
    before: Option<Status>,
}

#[derive(Default)]
struct Status {
    attempt: Option<Attempt>,
    is_nominated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The scheduler has tried every node that is open to the pod.
    EveryNode,
    /// The offer has timed out, which says nothing about the other nodes.
    ThisNode,
}

/// Nodes that had room for a pod, and that the scheduler did not take it to. They stay open to it.
pub(crate) struct Declined {
    pub nodes: Arc<BTreeSet<Name>>,
    pub when: Timestamp,
    /// How many offers had been declined before.
    pub repeats: u32,
}

impl Declined {
    /// What kept the pod away may have passed, so its turn comes again, at longer and longer intervals.
    pub fn is_current(&self, now: Timestamp) -> bool {
        let pause = DECLINED_PAUSE.saturating_mul(2_u32.saturating_pow(self.repeats));
        since(self.when, now) < pause.min(LONGEST_DECLINED_PAUSE)
    }
}

impl Trial {
    /// The scheduler leaves a gated pod alone, so whatever it writes from now on is its answer.
    pub fn note_gate(&mut self) {
        self.before = Some(Status::default());
    }

    /// Returns the scheduler's refusal, once that is final.
    pub fn read(&mut self, pod: &WaitingPod, now: Timestamp) -> Option<Refusal> {
        let waited = since(self.began?, now);
        if waited >= EARLIER_ATTEMPT && self.before.is_none() {
            self.before =
                Some(Status { attempt: pod.attempt.clone(), is_nominated: pod.nominated.is_some() });
        }
        let is_unschedulable = matches!(pod.attempt, Some(Attempt::Unschedulable(_)));
        // The scheduler clears a nomination when it finds no node.
        let has_answered = self.before.as_ref().is_some_and(|before| {
            before.attempt != pod.attempt || (before.is_nominated && pod.nominated.is_none())
        });
        self.refused = (is_unschedulable && has_answered).then(|| self.refused.unwrap_or(now));
        let timeout = if pod.attempt.is_some() { OFFER_TIMEOUT } else { UNTRIED_OFFER_TIMEOUT };
        let is_over =
            waited >= timeout || self.refused.is_some_and(|when| since(when, now) >= SECOND_ATTEMPT);
        is_over.then_some(if is_unschedulable { Refusal::EveryNode } else { Refusal::ThisNode })
    }
}
