//! Decides which of the wanted actions start now.
//!
//! The planner asks for an action at every step until the world shows it done. This keeps an action from running
//! twice at once, and from being repeated at once after a failure.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::backoff::{Backoff, Readiness};

use crate::{
    action::{Action, CallKey, Outcome, Purpose, Verb},
    timings::{EVICTION_PERIOD, SLOW_CALL, since},
};

#[derive(Default)]
pub(crate) struct Throttle {
    /// When each call that is under way began.
    running: HashMap<CallKey, Timestamp>,
    backoff: Backoff<Verb>,
    last_eviction: Option<Timestamp>,
}

impl Throttle {
    pub fn start(&mut self, wanted: Vec<Action>, now: Timestamp) -> Vec<Action> {
        self.backoff.forget_old(now);
        let recent = self.running.iter().filter(|(_, began)| since(**began, now) < SLOW_CALL);
        let mut running = recent.counts_by(|(call, _)| call.verb);
        let (mut started, mut retries) = (Vec::new(), Vec::new());
        for action in wanted {
            let call = action.key();
            let count = running.entry(call.verb).or_default();
            let is_early = call.verb == Verb::Evict
                && !matches!(action, Action::Eviction { purpose: Purpose::Reclaim(_), .. })
                && self.last_eviction.is_some_and(|last| since(last, now) < EVICTION_PERIOD);
            if *count >= most_at_once(call.verb) || is_early || self.running.contains_key(&call) {
                continue;
            }
            match self.backoff.readiness(&call, now) {
                Readiness::Paused => {}
                Readiness::Doubtful { last_failure } => retries.push((last_failure, action)),
                Readiness::Ready => {
                    *count += 1;
                    started.push(self.begin(action, now));
                }
            }
        }
        if let Some((_, longest_waiting)) = retries.into_iter().min_by_key(|(last_failure, _)| *last_failure)
            && self.backoff.take_turn(now)
        {
            started.push(self.begin(longest_waiting, now));
        }
        started
    }

    pub fn finish(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        let call = action.key();
        self.running.remove(&call);
        match outcome {
            Outcome::Failed(_) => self.backoff.failed(call, now),
            Outcome::Protected(_) if call.verb == Verb::Evict => self.backoff.refused(call, now),
            _ => self.backoff.succeeded(&call),
        }
    }

    pub fn is_failing(&self, call: &CallKey, now: Timestamp) -> bool {
        self.backoff.readiness(call, now) != Readiness::Ready
    }

    fn begin(&mut self, action: Action, now: Timestamp) -> Action {
        let call = action.key();
        if call.verb == Verb::Evict {
            self.last_eviction = Some(now);
        }
        self.running.insert(call, now);
        action
    }
}

fn most_at_once(verb: Verb) -> usize {
    match verb {
        // These are for people, so they leave the API server's time to the calls that pods wait for.
        Verb::Note | Verb::Announce => 3,
        Verb::Claim | Verb::Nominate | Verb::Avoid | Verb::Mark | Verb::Ungate | Verb::Read | Verb::Evict => {
            8
        }
    }
}
