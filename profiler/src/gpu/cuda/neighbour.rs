//! The host's side of neighbour.ptx.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use cudarc::driver::{CudaFunction, CudaSlice, CudaStream};

use super::{GpuError, Work, address, launch};

/// 128 MiB, which is more than a GPU's L2 cache holds.
const FLOATS: usize = 1 << 25;
const THREADS: u32 = 256;
const FLOATS_PER_THREAD: usize = 4;
const TIMED_SWEEPS: u32 = 32;

pub struct Sweeper {
    kernel: CudaFunction,
    data: CudaSlice<f32>,
    stream: Arc<CudaStream>,
    /// In each request.
    sweeps: u32,
}

impl Sweeper {
    pub fn new(stream: Arc<CudaStream>, length: Duration) -> Result<Self, GpuError> {
        let kernel =
            stream.context().load_module(include_str!("neighbour.ptx").into())?.load_function("sweep")?;
        let mut sweeper = Self { kernel, data: stream.alloc_zeros(FLOATS)?, stream, sweeps: TIMED_SWEEPS };
        // The first launch is slow.
        sweeper.serve()?;
        let began = Instant::now();
        sweeper.serve()?;
        sweeper.sweeps =
            length.div_duration_f64(began.elapsed() / TIMED_SWEEPS).ceil().clamp(1.0, 1000.0) as u32;
        Ok(sweeper)
    }
}

impl Work for Sweeper {
    fn serve(&mut self) -> Result<(), GpuError> {
        let blocks = (FLOATS / FLOATS_PER_THREAD) as u64 / u64::from(THREADS);
        for _ in 0..self.sweeps {
            // SAFETY: the threads cover exactly the floats of `data`.
            unsafe { launch(&self.stream, &self.kernel, (blocks, THREADS), &[address(&self.data)]) }?;
        }
        Ok(self.stream.synchronize()?)
    }
}
