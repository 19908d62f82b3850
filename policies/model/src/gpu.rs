//! A checked `GpuProfile`.

use tailgate_api::{
    profile::{GpuProfileSpec, ProfileError, check_gpu},
    units::{GpuSetup, Memory},
};

use super::digest::Digest;

#[derive(Debug, Clone)]
pub struct Gpu {
    pub(super) spec: GpuProfileSpec,
    pub(super) digest: Digest,
}

impl Gpu {
    pub fn new(spec: &GpuProfileSpec) -> Result<Self, ProfileError> {
        check_gpu(spec)?;
        let sharing = spec.setup.sharing;
        Ok(Self { spec: spec.clone(), digest: Digest::of(&(spec.quantum_ms, spec.switch_ms, sharing)) })
    }

    pub fn spec(&self) -> &GpuProfileSpec {
        &self.spec
    }

    pub fn setup(&self) -> &GpuSetup {
        &self.spec.setup
    }

    pub fn memory(&self) -> Option<Memory> {
        self.spec.memory
    }

    pub fn driver(&self) -> Option<&str> {
        self.spec.driver.as_deref()
    }

    /// How long a context waits after a sync, beside this many busy ones.
    pub fn round_ms(&self, neighbours: usize) -> f64 {
        neighbours as f64 * (self.spec.quantum_ms + self.spec.switch_ms) + self.spec.switch_ms
    }
}
