//! Bounds how often failing calls are made again. It reads no clock.
//!
//! Each object has a pause that doubles with every failure. That alone would not bound the calls when a fault hits
//! thousands of objects, as a missing right does. So all the calls that are likely to fail also share one turn.

use std::{collections::HashMap, hash::Hash, time::Duration};

use jiff::Timestamp;

use crate::Name;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// The doubtful calls share one turn in this period.
const TURN: Duration = Duration::from_millis(350);
/// After this many failures in a row, every call of that verb in that namespace is doubtful.
const STREAK: u32 = 5;
/// How long failures are counted. A success does not reset the count, or a marker that ends after each start would be
/// made again without a pause.
const REMEMBERED: Duration = Duration::from_secs(30);

/// What a call does, and to which object.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Call<Verb> {
    pub verb: Verb,
    /// Empty for an object that is in no namespace.
    pub namespace: Name,
    pub object: Name,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// It is likely to fail, and may be made only after [`Backoff::take_turn`].
    Doubtful {
        last_failure: Option<Timestamp>,
    },
    Paused,
}

pub struct Backoff<Verb> {
    objects: HashMap<Call<Verb>, Failures>,
    /// By verb and namespace.
    streaks: HashMap<(Verb, Name), Failures>,
    last_turn: Option<Timestamp>,
}

#[derive(Default)]
struct Failures {
    count: u32,
    last: Timestamp,
    /// No call has succeeded since.
    is_current: bool,
}

impl<Verb> Default for Backoff<Verb> {
    fn default() -> Self {
        Self { objects: HashMap::new(), streaks: HashMap::new(), last_turn: None }
    }
}

impl<Verb: Copy + Eq + Hash> Backoff<Verb> {
    pub fn readiness(&self, call: &Call<Verb>, now: Timestamp) -> Readiness {
        let own = self.objects.get(call);
        let streak = || self.streaks.get(&(call.verb, call.namespace.clone()));
        if own.is_some_and(|own| since(own.last, now) < own.pause()) {
            Readiness::Paused
        } else if own.is_some_and(|own| own.is_current) || streak().is_some_and(|all| all.count >= STREAK) {
            Readiness::Doubtful { last_failure: own.map(|own| own.last) }
        } else {
            Readiness::Ready
        }
    }

    /// Whether one doubtful call may be made now.
    pub fn take_turn(&mut self, now: Timestamp) -> bool {
        let is_due = self.last_turn.is_none_or(|last| since(last, now) >= TURN);
        if is_due {
            self.last_turn = Some(now);
        }
        is_due
    }

    /// For a caller that cannot choose among its calls: the first doubtful one to ask gets the turn.
    pub fn may_start(&mut self, call: &Call<Verb>, now: Timestamp) -> bool {
        match self.readiness(call, now) {
            Readiness::Ready => true,
            Readiness::Doubtful { .. } => self.take_turn(now),
            Readiness::Paused => false,
        }
    }

    pub fn failed(&mut self, call: Call<Verb>, now: Timestamp) {
        self.streaks.entry((call.verb, call.namespace.clone())).or_default().add(now);
        self.refused(call, now);
    }

    /// The call failed for a reason that says nothing about other objects.
    pub fn refused(&mut self, call: Call<Verb>, now: Timestamp) {
        self.objects.entry(call).or_default().add(now);
    }

    pub fn succeeded(&mut self, call: &Call<Verb>) {
        self.streaks.remove(&(call.verb, call.namespace.clone()));
        if let Some(own) = self.objects.get_mut(call).filter(|own| own.is_current) {
            own.is_current = false;
            // The fault may be over, so the next doubtful call need not wait for its turn.
            self.last_turn = None;
        }
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.objects.retain(|_, failures| since(failures.last, now) < REMEMBERED);
        self.streaks.retain(|_, failures| since(failures.last, now) < REMEMBERED);
    }
}

impl Failures {
    fn add(&mut self, now: Timestamp) {
        *self = Self { count: self.count + 1, last: now, is_current: true };
    }

    fn pause(&self) -> Duration {
        FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.count - 1)).min(LONGEST_PAUSE)
    }
}

/// A clock that was set back ends a pause early, and never draws it out.
fn since(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).unsigned_abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(namespace: &str, number: u32) -> Call<&'static str> {
        Call { verb: "pod", namespace: namespace.into(), object: number.to_string().into() }
    }

    #[test]
    fn a_lasting_fault_makes_few_calls_and_delays_no_other_namespace() {
        let (mut backoff, start, mut calls) = (Backoff::default(), Timestamp::UNIX_EPOCH, 0);
        let ticks = (0..1200).map(|tick| start + Duration::from_millis(50) * tick);
        for now in ticks {
            for number in 0..100 {
                if backoff.may_start(&call("broken", number), now) {
                    backoff.failed(call("broken", number), now);
                    calls += 1;
                }
            }
            assert!(backoff.may_start(&call("sound", 0), now));
        }
        assert_eq!(calls, STREAK + 60_000_u32.div_ceil(TURN.as_millis() as u32));

        let later = start + Duration::from_secs(70);
        for number in 0..100 {
            assert!(backoff.may_start(&call("broken", number), later), "{number} waits after the fault");
            backoff.succeeded(&call("broken", number));
        }
    }
}
