//! Tells on which side of its limit a tenant is, with as little simulation as that takes.
//!
//! Most tenants of a GPU are far under their limits, and a verdict needs no figure for them. Their simulation is
//! cut short, so no figure from it is ever shown.

use itertools::Itertools;
use tailgate_api::units::Measure;

use super::{
    Crowd, Effort, Gpu, Latency, Limit, Prediction, Predictor, Tenant, Worst,
    predictor::{Clearance, Run, question, remember},
    simulation::{Case, Enough},
};

impl Predictor {
    /// Which side of the limit the answer is on does not depend on what is cached.
    pub(super) fn clear_only_group(
        &self,
        gpu: &Gpu,
        subject: &Tenant,
        crowd: &Crowd,
        measure: Measure,
        limit: Limit,
        effort: Effort,
    ) -> Option<Worst> {
        let (count, everybody) = crowd.only_group()?;
        let neighbours = everybody.collect_vec();
        let key = question(gpu, subject, neighbours.iter().map(|tenant| tenant.digest), measure);
        let simulate = || self.clear(gpu, subject, &neighbours, measure, limit);
        let tells = |known: &Clearance| known.is_final || limit.allows(&known.bound);
        let clearance = match effort {
            Effort::Cached => self.clearances.get(&key).filter(tells)?,
            _ => Some(remember(&self.clearances, key, simulate)).filter(tells).unwrap_or_else(|| {
                let further = simulate();
                self.clearances.insert(key, further);
                further
            }),
        };
        Some(Worst { prediction: clearance.bound, chosen: (0..count).collect(), settled: true })
    }

    fn clear(
        &self,
        gpu: &Gpu,
        subject: &Tenant,
        neighbours: &[&Tenant],
        measure: Measure,
        limit: Limit,
    ) -> Clearance {
        let Some(baseline) = self.baseline(gpu, subject, measure).filter(|_| !neighbours.is_empty()) else {
            return Clearance { bound: self.bound(gpu, subject, neighbours, measure).0, is_final: true };
        };
        let solo = baseline.solo();
        // A little under the limit, so that rounding cannot leave the question open.
        let under_ms = Some(0.999 * baseline.simulated_limit_ms(limit.ms(solo)));
        let enough = Enough { under_ms, over_ms: None };
        let (run, is_rough) = Run::of(gpu, subject, neighbours, measure, Case::Worst, enough);
        if !is_rough {
            let key = question(gpu, subject, neighbours.iter().map(|tenant| tenant.digest), measure);
            self.runs.insert(key.and(Case::Worst as u8), run);
        }
        let lowest_ms =
            run.latency_ms.filter(|_| !is_rough).into_iter().chain(run.ceiling_ms).reduce(f64::min);
        let shared = lowest_ms.map(|ms| Latency { estimate: solo, upper: baseline.upper(ms) });
        Clearance {
            bound: Prediction { solo: Some(solo), shared, throughput: run.throughput },
            is_final: !is_rough,
        }
    }
}
