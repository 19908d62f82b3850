//! The GPU's clock in a mix.
//!
//! A paced server is measured on a GPU that is mostly idle, and so at its highest clock. Neighbours that fill the idle
//! time can bring the GPU to its power limit, and it then lowers the clock for everybody.

use super::{Case, Seat};
use crate::Tenant;

/// What the GPU work of each paced tenant is multiplied by. One that is always busy was measured at its own limit.
pub(super) fn slowdown(subject: &Tenant, neighbours: &[Seat<'_>], case: Case) -> f64 {
    let throttling =
        |tenant: &Tenant| tenant.workload.as_ref().and_then(|own| own.spec.throttling).unwrap_or(1.0);
    let everybody = || neighbours.iter().copied().flatten().chain([subject]);
    let highest = everybody().map(throttling).fold(1.0, f64::max);
    if highest == 1.0 {
        return 1.0;
    }
    let filled: f64 = neighbours.iter().map(|seat| seat.iter().map(gpu_share).fold(0.0, f64::max)).sum();
    let when_full = match case {
        Case::Likely => {
            let weighted: f64 = everybody().map(|tenant| gpu_share(tenant) * throttling(tenant)).sum();
            weighted / everybody().map(gpu_share).sum::<f64>().max(f64::MIN_POSITIVE)
        }
        // A neighbour that draws little power cools the mix, but a bound that counted on it would rise when it leaves.
        Case::Worst => highest,
    };
    1.0 + (when_full - 1.0).max(0.0) * filled.min(1.0)
}

fn gpu_share(tenant: &Tenant) -> f64 {
    let paced = tenant.workload.as_ref().zip(tenant.rate.per_second());
    paced.map_or(1.0, |(workload, rate)| (rate * workload.work_ms() / 1e3).min(1.0))
}
