//! One tenant of a run that is still to come.

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use tailgate_api::units::{Burst, Class, ParseError, Rate};
use tailgate_yield::Role;

use crate::{
    capture::Label,
    workload::{Definition, Workload},
};

/// Draws other arrivals in each experiment, so that no one sample of them shapes every profile.
static SEEDS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub definition: Arc<Definition>,
    pub rate: Rate,
    pub burst: Option<Burst>,
    /// What `tailgate run` would start it as, if anything.
    pub role: Option<Role>,
    /// Members with the same number, rate and burst get the same arrivals. Each class has its own.
    pub arrivals: u64,
}

/// Members with the same key can use one worker in turn.
pub(super) type WorkerKey = (Class, Option<Role>);

impl Member {
    pub fn new(definition: impl Into<Arc<Definition>>, rate: Rate) -> Self {
        let definition = definition.into();
        Self { arrivals: SEEDS.hash_one(&definition.class), definition, rate, burst: None, role: None }
    }

    /// One of tailgate's own workloads.
    pub(super) fn own(class: &str, workload: Workload, rate: Rate) -> Result<Self, ParseError> {
        Ok(Self::new(Definition { class: class.parse()?, workload, image: None, template: None }, rate))
    }

    /// At this rate, without bursts.
    pub(super) fn at(&self, rate: Rate) -> Self {
        Self { rate, burst: None, ..self.clone() }
    }

    pub fn class(&self) -> &Class {
        &self.definition.class
    }

    pub fn workload(&self) -> &Workload {
        &self.definition.workload
    }

    pub fn yields(&self) -> bool {
        self.role == Some(Role::Job)
    }

    pub(super) fn is_batch_command(&self) -> bool {
        matches!(self.workload(), Workload::Batch(_))
    }

    pub(super) fn worker_key(&self) -> WorkerKey {
        (self.class().clone(), self.role)
    }

    /// The seed of its arrivals after these members of its run. A mix thus replays the arrivals of the solo runs, so
    /// that the two compare in pairs, while further copies of a tenant get their own.
    pub(super) fn seed_after(&self, earlier: &[Self]) -> u64 {
        let stream =
            |member: &Self| (member.arrivals, member.rate, member.burst.map(|burst| burst.get().to_bits()));
        SEEDS.hash_one((stream(self), earlier.iter().filter(|other| stream(other) == stream(self)).count()))
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = (!matches!(self.workload(), Workload::Probe | Workload::Batch(_))).then_some(self.rate);
        Label { class: self.class(), rate, burst: self.burst, yields: self.yields() }.fmt(f)
    }
}
