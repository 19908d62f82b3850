//! Plays a capture's runs with a draft of a profile, so that fitting and predicting share one model.

use std::{slice, sync::Arc};

use tailgate_api::{
    profile::{ProfileError, WorkloadProfileSpec},
    units::{Burst, Metric, Rate},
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
        let mut latencies_ms =
            Simulation::new(self.gpu, &subject, &seats, Case::Likely).replay(arrivals_ms, metric);
        latencies_ms.sort_unstable_by(f64::total_cmp);
        latencies_ms
    }

    fn at(&self, rate: Rate) -> Tenant {
        Tenant::profiled(self.workload.clone(), rate, Burst::POISSON)
    }
}
