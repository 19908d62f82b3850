//! One CUDA context on a shared GPU.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use tailgate_api::units::{Burst, Metric, Rate, USUAL_TIME_TO_YIELD};

use super::{Workload, digest::Digest};

/// A workload with its traffic, or an unknown one. Tenants that behave alike are equal.
#[derive(Debug, Clone)]
pub struct Tenant {
    pub(super) workload: Option<Arc<Workload>>,
    pub(super) rate: Rate,
    pub(super) burst: Burst,
    pub(super) role: Role,
    /// Of the workload and its traffic.
    pub(super) load: Digest,
    /// Of those and the role.
    pub(super) digest: Digest,
}

/// What the preload library makes of a tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// It runs without the library, so it neither stops a job nor is stopped.
    Plain,
    Signals,
    /// It stops for tenants that signal, within this time.
    Yields(Duration),
}

impl Tenant {
    pub fn profiled(workload: Arc<Workload>, rate: Rate, burst: Burst) -> Self {
        // A batch command has no requests to pace, and requests sent back to back come in no bursts.
        let rate = if workload.spec.batch { Rate::MAX } else { rate };
        let burst = if rate == Rate::MAX { Burst::POISSON } else { burst };
        let load = workload.digest.and(rate.per_second().map_or(0, f64::to_bits)).and(burst.get().to_bits());
        Self { workload: Some(workload), rate, burst, role: Role::Plain, load, digest: load }
    }

    /// A tenant that nothing is known about. It always has work, and takes every quantum in full.
    pub fn busy() -> Self {
        let load = Digest::default().and(0u8);
        Self { workload: None, rate: Rate::MAX, burst: Burst::POISSON, role: Role::Plain, load, digest: load }
    }

    /// The same tenant as a server for which jobs yield.
    pub fn signalling(self) -> Self {
        Self { role: Role::Signals, digest: self.load.and(u128::MAX), ..self }
    }

    /// The same workload as a job that always has work, and yields. A measured time to yield wins over the profile's.
    pub fn yielding(self, measured: Option<Duration>) -> Self {
        let profiled = || Some(Duration::from_secs_f64(self.workload.as_ref()?.spec.time_to_yield_ms? / 1e3));
        let time = measured.or_else(profiled).unwrap_or(USUAL_TIME_TO_YIELD);
        let job = self.workload.map_or_else(Self::busy, |own| Self::profiled(own, Rate::MAX, Burst::POISSON));
        Self { role: Role::Yields(time), digest: job.load.and(time.as_nanos()), ..job }
    }

    pub fn rate(&self) -> Rate {
        self.rate
    }

    /// `None` unless it yields.
    pub fn time_to_yield(&self) -> Option<Duration> {
        match self.role {
            Role::Yields(time) => Some(time),
            Role::Plain | Role::Signals => None,
        }
    }

    /// Whether it is batch work, which has a speed. An unknown tenant counts as such.
    pub fn is_always_busy(&self) -> bool {
        self.rate == Rate::MAX
    }

    /// Whether there is such a latency to predict. A job that yields waits for as long as its servers are busy.
    pub fn has(&self, metric: Metric) -> bool {
        self.time_to_yield().is_none() && self.workload.as_ref().is_some_and(|workload| workload.has(metric))
    }

    /// The factor on the upper bound that makes it cover the measured mixes of the tenant's class.
    pub(super) fn widening(&self) -> f64 {
        self.workload.as_ref().and_then(|workload| workload.spec.widening).unwrap_or(1.0)
    }
}

impl PartialEq for Tenant {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.widening() == other.widening()
    }
}

impl Eq for Tenant {}

impl Hash for Tenant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}
