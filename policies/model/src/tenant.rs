//! One CUDA context on a shared GPU.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use tailgate_api::units::{Burst, Rate};

use super::{Workload, digest::Digest};

/// A workload with its traffic, or an unknown one. Tenants that behave alike are equal.
#[derive(Debug, Clone)]
pub struct Tenant {
    pub(super) workload: Option<Arc<Workload>>,
    pub(super) rate: Rate,
    pub(super) burst: Burst,
    pub(super) digest: Digest,
}

impl Tenant {
    pub fn profiled(workload: Arc<Workload>, rate: Rate, burst: Burst) -> Self {
        // A batch command has no requests to pace, and requests sent back to back come in no bursts.
        let rate = if workload.spec.batch { Rate::MAX } else { rate };
        let burst = if rate == Rate::MAX { Burst::POISSON } else { burst };
        let digest =
            workload.digest.and(rate.per_second().map_or(0, f64::to_bits)).and(burst.get().to_bits());
        Self { workload: Some(workload), rate, burst, digest }
    }

    /// A tenant that nothing is known about. It always has work, and takes every quantum in full.
    pub fn busy() -> Self {
        Self { workload: None, rate: Rate::MAX, burst: Burst::POISSON, digest: Digest::default().and(0u8) }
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
