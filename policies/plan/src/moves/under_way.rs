//! Follows one move from its dry run until its replacement is Ready. The controller and the command both drive this.
//!
//! Nobody resumes a move that was interrupted. The claim for a pod that was not evicted times out, and a move that has
//! evicted its pod needs no further call.

use std::{fmt, sync::Arc, time::Duration};

use jiff::Timestamp;
use tailgate_api::{Name, pod::Pod};

use super::step::Move;
use crate::{
    action::{EvictionCall, Outcome},
    disruption::{Disruption, Stage},
    timings::{MOVE_RATE_PERIOD, MOVE_STAGE_TIMEOUT, READY_TIMEOUT, since},
};

pub struct MoveUnderWay {
    pub step: Arc<Move>,
    disruption: Disruption,
    /// The UIDs of the pods that the new node had before.
    earlier: Vec<Name>,
    is_protected: bool,
}

/// What the cluster shows of a move.
pub struct MoveSigns {
    /// The pod is ending or gone.
    pub has_left: bool,
    /// The new node's ledger has the move's claim.
    pub is_claimed: bool,
    /// The replacement on the new node, once there is one.
    pub replacement: Option<Readiness>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Starting,
    Ready,
}

/// What has to happen next.
pub enum MoveNeed {
    /// A dry run or an eviction, whose outcome is to be reported.
    Call(EvictionCall),
    /// The claim of [`Move::claim`] is to be written.
    Claim,
    Wait,
    End(MoveEnd),
}

#[derive(Debug)]
pub enum MoveEnd {
    Done,
    /// Its pod has gone by itself, or another pod has taken its claim. It has evicted nobody.
    Overtaken,
    /// A disruption budget or a webhook has refused the eviction.
    Protected,
    Failed(MoveFailure),
}

#[derive(Debug)]
pub enum MoveFailure {
    NotClaimed,
    /// With the cause of the last call's failure, if there was an answer.
    NotEvicted(Option<String>),
    NoReplacement,
    NotReady,
}

impl MoveUnderWay {
    /// `residents` are the UIDs of the pods on the new node.
    pub fn new(step: Move, residents: Vec<Name>, now: Timestamp) -> Self {
        let step = Arc::new(step);
        let disruption = Disruption::new(vec![step.pod.uid.clone()], now);
        Self { step, disruption, earlier: residents, is_protected: false }
    }

    pub fn advance(&mut self, signs: &MoveSigns, now: Timestamp) -> MoveNeed {
        if self.is_protected {
            return MoveNeed::End(MoveEnd::Protected);
        }
        if signs.has_left && self.disruption.stage() < Stage::Evicting {
            return MoveNeed::End(MoveEnd::Overtaken);
        }
        let staying = if signs.has_left { Vec::new() } else { vec![self.step.pod.clone()] };
        let call = self.disruption.advance(staying, signs.is_claimed, now);
        let waited = self.disruption.time_in_stage(now);
        let fail = |failure| MoveNeed::End(MoveEnd::Failed(failure));
        match self.disruption.stage() {
            Stage::Claiming if waited >= MOVE_STAGE_TIMEOUT => fail(MoveFailure::NotClaimed),
            Stage::Claiming => MoveNeed::Claim,
            Stage::Checking | Stage::Evicting if waited >= MOVE_STAGE_TIMEOUT => {
                fail(MoveFailure::NotEvicted(self.disruption.failure().map(String::from)))
            }
            Stage::Checking | Stage::Evicting => {
                call.map_or(MoveNeed::End(MoveEnd::Overtaken), MoveNeed::Call)
            }
            Stage::Leaving => match signs.replacement {
                Some(Readiness::Ready) => MoveNeed::End(MoveEnd::Done),
                Some(Readiness::Starting) if waited >= READY_TIMEOUT => fail(MoveFailure::NotReady),
                None if !signs.is_claimed || waited >= READY_TIMEOUT => fail(MoveFailure::NoReplacement),
                Some(Readiness::Starting) | None => MoveNeed::Wait,
            },
        }
    }

    pub fn report(&mut self, call: &EvictionCall, outcome: &Outcome, now: Timestamp) {
        self.disruption.report(call, outcome, now);
        self.is_protected |= matches!(outcome, Outcome::Protected(_)) && !self.has_evicted();
    }

    /// Whether a pod on the new node counts as the replacement.
    pub fn is_replacement(&self, pod: &Pod) -> bool {
        pod.template.is_sibling(&self.step.pod.template)
            && !pod.terminating
            && !self.earlier.contains(&pod.uid)
    }

    pub(super) fn is_evicting(&self) -> bool {
        self.disruption.stage() == Stage::Evicting
    }

    pub(super) fn has_evicted(&self) -> bool {
        self.disruption.stage() == Stage::Leaving
    }
}

impl fmt::Display for MoveFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotClaimed => f.write_str("its new place could not be claimed"),
            Self::NotEvicted(cause) => {
                write!(
                    f,
                    "it could not be evicted ({})",
                    cause.as_deref().unwrap_or("the API server did not answer")
                )
            }
            Self::NoReplacement => f.write_str("no replacement came to its new place"),
            Self::NotReady => {
                write!(f, "its replacement is not Ready after {} minutes", READY_TIMEOUT.as_secs() / 60)
            }
        }
    }
}

/// Keeps the moves to the setting `movesPerMinute`.
#[derive(Default)]
pub struct MoveRate {
    /// When each recent move began, the oldest first.
    starts: Vec<Timestamp>,
}

impl MoveRate {
    /// How long the next move has to wait. `None` if it may start now.
    pub fn pause(&mut self, per_minute: u32, now: Timestamp) -> Option<Duration> {
        self.starts.retain(|start| since(*start, now) < MOVE_RATE_PERIOD);
        let oldest = self.starts.first().map_or(Duration::ZERO, |start| since(*start, now));
        (self.starts.len() >= per_minute as usize).then(|| MOVE_RATE_PERIOD - oldest)
    }

    pub fn count(&mut self, now: Timestamp) {
        self.starts.push(now);
    }
}
