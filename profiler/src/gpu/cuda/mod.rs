//! The built-in workloads and the probe, on CUDA. This is the only unsafe code in tailgate.
//!
//! Inputs are a hash of their own position, made on the GPU. So loading takes no upload, and the host can
//! work out any single result again to check it.
#![allow(unsafe_code)]

mod compile;
mod decode;
mod fft;
mod gemm;
mod kernels;
mod neighbour;
mod probe;
mod search;

use std::{sync::Arc, time::Duration};

use cudarc::driver::{
    self, CudaContext, CudaEvent, CudaFunction, CudaSlice, CudaStream, DevicePtr, LaunchConfig,
    PushKernelArg, sys::CUevent_flags,
};
use itertools::Itertools;
use kernels::Kernels;

use super::{GpuError, Probe, Work};
use crate::workload::Builtin;

/// The oldest driver that has the call by which cudarc reads an event's time.
const CUDA_12_8: i32 = 12080;

/// The GPU's part of one request.
trait Request {
    /// Queues the work. The caller waits for its end.
    fn enqueue(&mut self) -> Result<(), GpuError>;

    /// Runs once, and compares with what the host works out.
    fn check(&mut self) -> Result<(), GpuError>;
}

pub fn load(uuid: &str, builtin: Builtin) -> Result<Box<dyn Work>, GpuError> {
    let stream = open(uuid)?;
    let mut version = 0;
    // SAFETY: the driver is loaded, and writes one integer.
    unsafe { driver::sys::cuDriverGetVersion(&raw mut version) }.result()?;
    if version < CUDA_12_8 {
        return Err(GpuError::OldDriver);
    }
    let kernels = |precision| Kernels::compile(&stream, precision);
    let mut request: Box<dyn Request> = match builtin {
        Builtin::Fft { size, precision } => Box::new(fft::Fft::new(kernels(precision)?, size.into())?),
        Builtin::Gemm { size, precision } => Box::new(gemm::Gemm::new(kernels(precision)?, size.into())?),
        Builtin::Search { corpus, dimensions, k, precision } => {
            Box::new(search::Search::new(kernels(precision)?, corpus.into(), dimensions.into(), k.into())?)
        }
        Builtin::Decode { layers, width, context, tokens, precision } => Box::new(decode::Decode::new(
            kernels(precision)?,
            layers.into(),
            width.into(),
            context.into(),
            tokens,
        )?),
    };
    request.check()?;
    stream.synchronize()?;
    let event = || stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
    Ok(Box::new(Timed { request, start: event()?, end: event()?, stream }))
}

pub fn probe(uuid: &str) -> Result<Box<dyn Probe>, GpuError> {
    Ok(Box::new(probe::Spinner::new(open(uuid)?)?))
}

pub fn neighbour(uuid: &str, length: Duration) -> Result<Box<dyn Work>, GpuError> {
    Ok(Box::new(neighbour::Sweeper::new(open(uuid)?, length)?))
}

struct Timed {
    request: Box<dyn Request>,
    start: CudaEvent,
    end: CudaEvent,
    stream: Arc<CudaStream>,
}

impl Work for Timed {
    fn serve(&mut self) -> Result<(), GpuError> {
        self.start.record(&self.stream)?;
        self.request.enqueue()?;
        self.end.record(&self.stream)?;
        Ok(self.end.synchronize()?)
    }

    fn gpu_ms(&self) -> Result<Option<f64>, GpuError> {
        Ok(Some(self.start.elapsed_ms(&self.end)?.into()))
    }
}

/// Makes this process's context. CUDA and NVML number GPUs differently, so the GPU is named by UUID.
fn open(uuid: &str) -> Result<Arc<CudaStream>, GpuError> {
    // SAFETY: it only tries to load the library. Without the question, a missing library is a panic.
    if !unsafe { driver::sys::is_culib_present() } {
        return Err(GpuError::NoDriver("libcuda.so.1"));
    }
    for ordinal in 0..CudaContext::device_count()? {
        let bytes = driver::result::device::get_uuid(driver::result::device::get(ordinal)?)?.bytes;
        if uuid.replace('-', "").ends_with(&bytes.iter().map(|byte| format!("{byte:02x}")).join("")) {
            let context = CudaContext::new(ordinal as usize)?;
            // SAFETY: there is one stream, so nothing needs ordering; cudarc's own events would be timed.
            unsafe { context.disable_event_tracking() };
            return Ok(context.default_stream());
        }
    }
    Err(GpuError::Hidden(uuid.into()))
}

fn address<T>(slice: &CudaSlice<T>) -> u64 {
    slice.device_ptr(slice.stream()).0
}

/// Queues a kernel. Every parameter of our kernels is 64 bits wide.
///
/// # Safety
/// `arguments` are the kernel's, and the memory that they describe lives until it has run.
unsafe fn launch(
    stream: &CudaStream,
    kernel: &CudaFunction,
    (blocks, threads): (u64, u32),
    arguments: &[u64],
) -> Result<(), GpuError> {
    let mut builder = stream.launch_builder(kernel);
    for argument in arguments {
        builder.arg(argument);
    }
    let shape =
        LaunchConfig { grid_dim: (blocks as u32, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the caller's promise.
    unsafe { builder.launch(shape) }?;
    Ok(())
}

fn expect_near(what: &'static str, got: f64, expected: f64, tolerance: f64) -> Result<(), GpuError> {
    if (got - expected).abs() <= tolerance {
        Ok(())
    } else {
        Err(GpuError::WrongResult { what, got, expected })
    }
}
