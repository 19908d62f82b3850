//! The one way in which tailgate evicts pods: a dry run for all the victims, a claim on the place that is at stake, and
//! then the evictions one by one.
//!
//! The dry run keeps a disruption budget from stopping the evictions halfway. The claim keeps other pods, such as the
//! victims' replacements, out of the place. Whoever starts a [`Disruption`] writes its claim, and may give it up.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tailgate_api::{Name, pod::Pod};

use crate::{
    action::{EvictionCall, Outcome},
    timings::{LONGEST_CLAIM, PROTECTED_FROM_MOVES, since},
};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Disruption {
    /// By UID.
    victims: Vec<Name>,
    /// Those whose eviction has been accepted. The watch may not show it yet.
    evicted: Vec<Name>,
    stage: Stage,
    entered: Timestamp,
    /// Why the last call of this stage failed.
    failure: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Checking,
    Claiming,
    Evicting,
    /// Every victim is ending or gone.
    Leaving,
}

impl Disruption {
    pub fn new(victims: Vec<Name>, now: Timestamp) -> Self {
        Self { victims, evicted: Vec::new(), stage: Stage::Checking, entered: now, failure: None }
    }

    /// Takes over from an earlier leader, whose claim shows that the dry run has passed.
    pub fn resume(victims: Vec<Name>, now: Timestamp) -> Self {
        Self { stage: Stage::Claiming, ..Self::new(victims, now) }
    }

    /// Returns the call that is due. `staying` are the victims that the world does not show as ending or gone.
    pub fn advance(
        &mut self,
        mut staying: Vec<Arc<Pod>>,
        is_claimed: bool,
        now: Timestamp,
    ) -> Option<EvictionCall> {
        staying.retain(|victim| !self.evicted.contains(&victim.uid));
        if self.stage == Stage::Checking && staying.is_empty() {
            self.enter(Stage::Claiming, now);
        }
        if self.stage == Stage::Claiming && is_claimed {
            self.enter(Stage::Evicting, now);
        }
        if self.stage == Stage::Evicting && staying.is_empty() {
            self.enter(Stage::Leaving, now);
        }

        match self.stage {
            Stage::Checking => Some(EvictionCall::DryRun(staying)),
            Stage::Evicting if is_claimed => Some(EvictionCall::Evict(staying.remove(0))),
            Stage::Claiming | Stage::Evicting | Stage::Leaving => None,
        }
    }

    /// Takes in the outcome of one of its calls.
    pub fn report(&mut self, call: &EvictionCall, outcome: &Outcome, now: Timestamp) {
        match (call, outcome) {
            // A dry run for an earlier choice of victims proves nothing about these.
            (EvictionCall::DryRun(victims), Outcome::Done)
                if self.stage == Stage::Checking
                    && victims.iter().all(|pod| self.victims.contains(&pod.uid)) =>
            {
                self.enter(Stage::Claiming, now);
            }
            (EvictionCall::Evict(victim), Outcome::Done) => self.evicted.push(victim.uid.clone()),
            (_, Outcome::Failed(cause)) => self.failure = Some(cause.clone()),
            _ => {}
        }
    }

    pub fn victims(&self) -> &[Name] {
        &self.victims
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn time_in_stage(&self, now: Timestamp) -> Duration {
        since(self.entered, now)
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    fn enter(&mut self, stage: Stage, now: Timestamp) {
        (self.stage, self.entered, self.failure) = (stage, now, None);
    }
}

/// What recent evictions have shown of running pods. The keys are UIDs.
#[derive(Default)]
pub(crate) struct Victims {
    evicted: HashMap<Name, Timestamp>,
    protected: HashMap<Name, Timestamp>,
}

impl Victims {
    pub fn report(&mut self, call: &EvictionCall, outcome: &Outcome, now: Timestamp) {
        match (call, outcome) {
            (EvictionCall::Evict(victim), Outcome::Done) => _ = self.evicted.insert(victim.uid.clone(), now),
            (_, Outcome::Protected(victim)) => _ = self.protected.insert(victim.clone(), now),
            _ => {}
        }
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.evicted.retain(|_, when| since(*when, now) < LONGEST_CLAIM);
        self.protected.retain(|_, when| since(*when, now) < PROTECTED_FROM_MOVES);
    }

    pub fn is_leaving(&self, pod: &Pod) -> bool {
        pod.terminating || self.evicted.contains_key(&pod.uid)
    }

    /// A pod that is ending already is evicted all the same if that cuts its grace period short.
    pub fn needs_eviction(&self, pod: &Pod) -> bool {
        !self.evicted.contains_key(&pod.uid) && (!pod.terminating || pod.has_capped_grace())
    }

    /// The pods whose eviction was refused within the last `period`.
    pub fn protected(&self, period: Duration, now: Timestamp) -> impl Iterator<Item = &Name> {
        self.protected.iter().filter(move |(_, when)| since(**when, now) < period).map(|(uid, _)| uid)
    }
}
