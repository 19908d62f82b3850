//! A checked `WorkloadProfile`.

use tailgate_api::{
    profile::{CommandDigest, Details, Pass, ProfileError, WorkloadProfileSpec, check_workload},
    units::{Burst, Class, Memory, Metric, Rate},
};

use super::digest::Digest;

#[derive(Debug, Clone)]
pub struct Workload {
    pub(super) spec: WorkloadProfileSpec,
    /// Of what the simulation reads, and no more: a new name or date changes no prediction.
    pub(super) digest: Digest,
}

impl Workload {
    pub fn new(spec: &WorkloadProfileSpec) -> Result<Self, ProfileError> {
        check_workload(spec)?;
        let rates: Vec<_> = spec.solo.iter().map(|solo| solo.rate).collect();
        let serving = (spec.batch, spec.batching, spec.overhead_ms, spec.wake_up);
        let digest = Digest::of(&(&spec.request, &spec.stream, serving, rates));
        let simulated = Details { default_rate: None, command_digest: None, ..Details::of(spec) };
        let digest =
            if simulated == Details::default() { digest } else { digest.and(Digest::of(&simulated)) };
        let digest = spec.throttling.map_or(digest, |throttling| digest.and(throttling.to_bits()));
        Ok(Self { spec: spec.clone(), digest })
    }

    pub fn class(&self) -> &Class {
        &self.spec.class
    }

    /// The rate that it was profiled for; or else the highest paced one that was measured, or back to back.
    pub fn default_rate(&self) -> Rate {
        let highest = || self.paced_rates().reduce(f64::max).and_then(Rate::paced);
        self.spec.default_rate.or_else(highest).unwrap_or(Rate::MAX)
    }

    pub fn default_burst(&self) -> Burst {
        self.spec.burst.unwrap_or(Burst::POISSON)
    }

    pub fn memory(&self) -> Option<Memory> {
        self.spec.memory
    }

    pub fn image(&self) -> Option<&str> {
        self.spec.source.image.as_deref()
    }

    pub fn command(&self) -> Option<CommandDigest> {
        self.spec.source.command_digest
    }

    pub fn driver(&self) -> Option<&str> {
        self.spec.source.driver.as_deref()
    }

    /// Whether there is such a latency to predict. A batch command has none.
    pub fn has(&self, metric: Metric) -> bool {
        let tokens = self.spec.stream.iter().flat_map(|stream| stream.tokens.bins());
        !self.spec.batch
            && match metric {
                Metric::Response => true,
                Metric::TimeToFirstToken => self.spec.stream.is_some(),
                Metric::TimeBetweenTokens => tokens.into_iter().any(|&(tokens, _)| tokens >= 2.0),
            }
    }

    /// The mean GPU work of a request.
    pub fn work_ms(&self) -> f64 {
        self.per_request(|pass| pass.service_ms.mean_of(|ms| pass.work_in(ms)))
    }

    /// The mean time of a request in the worker, when it is alone and warm.
    pub fn service_ms(&self) -> f64 {
        self.per_request(|pass| pass.service_ms.mean())
    }

    /// The mean number of host syncs in a request.
    pub fn segments(&self) -> f64 {
        self.per_request(|pass| pass.service_ms.mean_of(|ms| pass.segments_in(ms)))
    }

    pub(super) fn paced_rates(&self) -> impl Iterator<Item = f64> {
        self.spec.solo.iter().filter_map(|solo| solo.rate.per_second())
    }

    /// The sum of something over the passes of a mean request.
    pub(super) fn per_request(&self, of_pass: impl Fn(&Pass) -> f64) -> f64 {
        let stream = self.spec.stream.iter();
        of_pass(&self.spec.request) + stream.map(|s| (s.tokens.mean() - 1.0) * of_pass(&s.token)).sum::<f64>()
    }
}
