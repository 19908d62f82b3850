//! Plays a capture's runs, so that fitting, checking and predicting share one model.

use std::{slice, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    profile::{ProfileError, WorkloadProfileSpec},
    units::{Burst, Measure, Metric, Rate},
};

use super::{
    Gpu, Tenant, Workload,
    simulation::{Case, Simulation},
};

#[derive(Debug)]
pub struct Draft<'a> {
    gpu: &'a Gpu,
    workload: Arc<Workload>,
}

impl<'a> Draft<'a> {
    pub fn new(gpu: &'a Gpu, spec: &WorkloadProfileSpec) -> Result<Self, ProfileError> {
        Ok(Self { gpu, workload: Arc::new(Workload::new(spec)?) })
    }

    /// The mean time of a request, back to back beside this many probes.
    pub fn beside_probes_ms(&self, probes: usize) -> f64 {
        let (subject, probe) = (self.at(Rate::MAX), Tenant::busy());
        1e3 / Simulation::new(self.gpu, &subject, &vec![slice::from_ref(&probe); probes], Case::Likely)
            .capacity()
    }

    /// The most requests a second that it can answer alone.
    pub fn capacity(&self, rate: Rate) -> f64 {
        Simulation::new(self.gpu, &self.at(rate), &[], Case::Likely).capacity()
    }

    /// Its latencies beside this many probes, in rising order, when requests arrive at these times.
    pub fn replay_beside_probes_ms(
        &self,
        probes: usize,
        rate: Rate,
        arrivals_ms: &[f64],
        metric: Metric,
    ) -> Vec<f64> {
        let (subject, probe) = (self.at(rate), Tenant::busy());
        let seats = vec![slice::from_ref(&probe); probes];
        let mut latencies_ms = Simulation::new(self.gpu, &subject, &seats, Case::Likely)
            .replay(&[(&subject, arrivals_ms)], 0, metric)
            .latencies_ms;
        latencies_ms.sort_unstable_by(f64::total_cmp);
        latencies_ms
    }

    /// The GPU work of a mean request when they arrive at these times, as a share of the work of one by itself.
    pub fn work_left_by_batching(&self, rate: Rate, arrivals_ms: &[f64]) -> f64 {
        let subject = self.at(rate);
        let simulation = Simulation::new(self.gpu, &subject, &[], Case::Likely);
        let work_ms = simulation.replay(&[(&subject, arrivals_ms)], 0, Metric::Response).work_ms;
        work_ms / arrivals_ms.len() as f64 / self.workload.work_ms()
    }

    fn at(&self, rate: Rate) -> Tenant {
        Tenant::profiled(self.workload.clone(), rate, Burst::POISSON)
    }
}

/// A tenant of a run, and when its requests arrived. One that is always busy needs no arrivals.
#[derive(Debug, Clone)]
pub struct Recorded {
    pub tenant: Tenant,
    pub arrivals_ms: Vec<f64>,
}

impl Recorded {
    /// The estimate for the arrivals that a run really had. What then remains of an error is not their luck. The
    /// profile's corrections are left out, because they have the luck of its solo runs in them.
    ///
    /// `None` for a subject that is always busy, or that has no such latency.
    pub fn replay_ms(&self, gpu: &Gpu, neighbours: &[&Self], measure: Measure) -> Option<f64> {
        // What each request cost is not recorded, so it is drawn several times.
        const DRAWS: u64 = 4;
        if self.tenant.is_always_busy() || !self.tenant.has(measure.metric) {
            return None;
        }
        let paced = [&self].into_iter().chain(neighbours).filter(|one| !one.tenant.is_always_busy());
        let recorded = paced.map(|one| (&one.tenant, &one.arrivals_ms[..])).collect_vec();
        let seats = neighbours.iter().map(|one| slice::from_ref(&one.tenant)).collect_vec();
        let simulation = Simulation::new(gpu, &self.tenant, &seats, Case::Likely);
        let draws =
            (0..DRAWS).flat_map(|seed| simulation.replay(&recorded, seed, measure.metric).latencies_ms);
        let latencies_ms = draws.sorted_unstable_by(f64::total_cmp).collect_vec();
        let rank = measure.percentile.fraction() * latencies_ms.len() as f64;
        latencies_ms.get(rank as usize).copied()
    }
}
