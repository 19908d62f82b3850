//! Decides which of the wanted actions start now.
//!
//! The planner asks for an action at every step until the world shows it done. This keeps an action from running
//! twice at once, backs off after a failure, and bounds the calls that a lasting fault causes.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use tailgate_api::Name;

use super::{
    Action, Outcome,
    action::{Target, Verb},
    since,
};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// How long failures are remembered. A success does not end the backoff at once: a marker that fails after each start
/// would be made without pause.
const FAILURES_KEPT: Duration = Duration::from_secs(30);
/// All the calls that are likely to fail share one turn in this period.
const RETRY_PERIOD: Duration = Duration::from_millis(350);
/// After this many failures in a row, every call of that verb in that namespace is likely to fail.
const STREAK: u32 = 5;
/// A call that has taken this long no longer counts against the others of its verb.
const SLOW: Duration = Duration::from_secs(1);
const EVICTION_PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Throttle {
    /// With when each started.
    running: HashMap<Target, Timestamp>,
    failures: HashMap<Target, Failures>,
    /// By verb and namespace.
    streaks: HashMap<(Verb, Name), Failures>,
    last_retry: Option<Timestamp>,
    last_eviction: Option<Timestamp>,
}

#[derive(Clone, Copy)]
struct Failures {
    count: u32,
    last: Timestamp,
    /// No call has succeeded since.
    is_current: bool,
}

impl Throttle {
    pub fn start(&mut self, wanted: Vec<Action>, now: Timestamp) -> Vec<Action> {
        self.failures.retain(|_, failures| since(failures.last, now) < FAILURES_KEPT);
        self.streaks.retain(|_, failures| since(failures.last, now) < FAILURES_KEPT);
        let mut running = HashMap::<Verb, usize>::new();
        for (target, _) in self.running.iter().filter(|(_, started)| since(**started, now) < SLOW) {
            *running.entry(target.verb).or_default() += 1;
        }
        let has_passed = |last: Option<Timestamp>, period| last.is_none_or(|last| since(last, now) >= period);
        let (mut started, mut retries) = (Vec::new(), Vec::new());
        for action in wanted {
            let target = action.target();
            let count = running.entry(target.verb).or_default();
            let is_early = target.verb == Verb::Evict && !has_passed(self.last_eviction, EVICTION_PERIOD);
            if *count >= most_at_once(target.verb) || is_early || self.running.contains_key(&target) {
                continue;
            }
            let failures = self.failures.get(&target).copied();
            if failures.is_some_and(|failures| since(failures.last, now) < backoff(failures.count)) {
                continue;
            }
            if failures.is_some_and(|failures| failures.is_current) || self.has_streak(&target) {
                retries.push((failures.map(|failures| failures.last), action));
                continue;
            }
            *count += 1;
            started.push(self.begin(action, now));
        }
        let longest_waiting = retries.into_iter().min_by_key(|(failed, _)| *failed);
        if let Some((_, action)) = longest_waiting.filter(|_| has_passed(self.last_retry, RETRY_PERIOD)) {
            self.last_retry = Some(now);
            started.push(self.begin(action, now));
        }
        started
    }

    pub fn finish(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        let target = action.target();
        self.running.remove(&target);
        let (streak, first) =
            ((target.verb, target.namespace.clone()), Failures { count: 0, last: now, is_current: true });
        let count = |failures: &mut Failures| *failures = Failures { count: failures.count + 1, ..first };
        match outcome {
            Outcome::Failed(_) => {
                count(self.streaks.entry(streak).or_insert(first));
                count(self.failures.entry(target).or_insert(first));
            }
            Outcome::Protected(_) if target.verb == Verb::Evict => {
                count(self.failures.entry(target).or_insert(first))
            }
            _ => {
                self.streaks.remove(&streak);
                if let Some(failures) = self.failures.get_mut(&target).filter(|failures| failures.is_current)
                {
                    // The fault may be over, so the next retry need not wait for its turn.
                    (failures.is_current, self.last_retry) = (false, None);
                }
            }
        }
    }

    /// Nothing should wait for an action on this target.
    pub fn is_failing(&self, target: &Target, now: Timestamp) -> bool {
        self.has_streak(target)
            || self
                .failures
                .get(target)
                .is_some_and(|f| f.is_current || since(f.last, now) < backoff(f.count))
    }

    fn has_streak(&self, target: &Target) -> bool {
        let streak = || self.streaks.get(&(target.verb, target.namespace.clone()));
        !self.streaks.is_empty() && streak().is_some_and(|failures| failures.count >= STREAK)
    }

    fn begin(&mut self, action: Action, now: Timestamp) -> Action {
        let target = action.target();
        if target.verb == Verb::Evict {
            self.last_eviction = Some(now);
        }
        self.running.insert(target, now);
        action
    }
}

fn backoff(failures: u32) -> Duration {
    (FIRST_BACKOFF * (1 << failures.saturating_sub(1).min(8))).min(LONGEST_BACKOFF)
}

fn most_at_once(verb: Verb) -> usize {
    match verb {
        // These are for people, so they leave the API server's time to the calls that pods wait for.
        Verb::Note | Verb::Announce => 3,
        _ => 8,
    }
}
