//! Everything that needs a GPU is behind [`Gpu`], so that the rest of the profiler is tested without one.

mod cuda;
mod nvidia;

use std::time::Duration;

pub use nvidia::Nvidia;
use serde::{Deserialize, Serialize};

use crate::{
    capture::{Device, Pause, Sample},
    workload::Builtin,
};

#[derive(Debug, thiserror::Error)]
pub enum GpuError {
    #[error(
        "found no NVIDIA driver on this machine: {0} cannot be loaded. Profile on a machine with a GPU, or on a \
         node of a cluster with --node. The other commands need no GPU"
    )]
    NoDriver(&'static str),
    #[error(
        "this built-in workload needs {0}, which cannot be loaded. Install the libraries of CUDA 12 or 13, or \
         add their folder to LD_LIBRARY_PATH"
    )]
    NoLibrary(&'static str),
    #[error("the built-in workloads need a driver for CUDA 12.8 or later (version 570)")]
    OldDriver,
    #[error("found no GPU {0:?}; `nvidia-smi -L` lists the indexes and UUIDs")]
    NoDevice(String),
    #[error("CUDA cannot see {0}; a GPU that is split into MIG instances cannot be profiled")]
    Hidden(String),
    #[error("the GPU's result is wrong: {what} is {got}, and should be {expected}")]
    WrongResult { what: &'static str, got: f64, expected: f64 },
    #[error("NVML: {0}")]
    Nvml(#[from] nvml_wrapper::error::NvmlError),
    #[error("CUDA: {0}")]
    Driver(#[from] cudarc::driver::DriverError),
    #[error("NVRTC: {0}")]
    Compile(#[from] cudarc::nvrtc::CompileError),
    #[error("cuBLAS: {0}")]
    Blas(#[from] cudarc::cublas::result::CublasError),
    #[error("cuFFT: {0}")]
    Fft(#[from] cudarc::cufft::result::CufftError),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub device: Device,
    pub uuid: String,
}

/// A process with a context on the GPU. The id is the driver's, which in a container may not be ours.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
}

impl Process {
    pub(crate) fn is_mps_server(&self) -> bool {
        self.name.contains("mps-server")
    }
}

pub trait Gpu: Sync {
    fn identity(&self) -> &Identity;

    /// Its index in `nvidia-smi -L`. `None` when it is the only GPU.
    fn index(&self) -> Option<u32> {
        None
    }

    /// The GPU's state now, with `at_ms` left at zero.
    fn sample(&self) -> Sample;

    fn processes(&self) -> Vec<Process>;

    /// Puts a workload on the GPU, and checks its result once.
    fn load(&self, builtin: Builtin) -> Result<Box<dyn Work>, GpuError>;

    fn probe(&self) -> Result<Box<dyn Probe>, GpuError>;

    /// A workload that fills the GPU for about this long in each request. Like the probe, it needs only the driver.
    fn neighbour(&self, length: Duration) -> Result<Box<dyn Work>, GpuError>;
}

pub trait Work {
    /// Serves one request, and returns when the host has its answer.
    fn serve(&mut self) -> Result<(), GpuError>;

    /// The length of the last request by CUDA events, if it has any. It is asked apart, so that asking is not timed.
    fn gpu_ms(&self) -> Result<Option<f64>, GpuError> {
        Ok(None)
    }
}

pub trait Probe {
    /// Keeps the GPU busy for `length`, and returns each time that it was switched out.
    fn spin(&mut self, length: Duration) -> Result<Vec<Pause>, GpuError>;
}
