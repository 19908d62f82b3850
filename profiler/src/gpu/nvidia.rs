//! The real GPU. Its libraries are loaded at run time, so the binary also runs where there are none.
//!
//! Watching goes through NVML, which makes no CUDA context: a worker that only drives a server is no tenant.

use std::{sync::Mutex, time::Duration};

use itertools::Itertools;
use nvml_wrapper::{
    Nvml,
    bitmasks::device::ThrottleReasons,
    enum_wrappers::device::Clock,
    enums::gpm::GpmMetricId,
    error::NvmlError,
    gpm::{GpmSample, gpm_metrics_get},
};
use tailgate_api::units::Memory;

use super::{Gpu, GpuError, Identity, Probe, Process, Work, cuda};
use crate::{
    capture::{Device, Sample},
    workload::Builtin,
};

const THROTTLING: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, "power"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power brake"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, "heat"),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
    (ThrottleReasons::HW_SLOWDOWN, "hardware"),
];

pub struct Nvidia {
    device: nvml_wrapper::Device<'static>,
    identity: Identity,
    index: Option<u32>,
    /// Activity is the difference between two readings of the counters. `None` where there are no counters.
    counters: Mutex<Option<GpmSample<'static>>>,
}

impl Nvidia {
    /// Opens a GPU by its UUID, or by its index in `nvidia-smi -L`.
    pub fn open(name: &str) -> Result<Self, GpuError> {
        let nvml = Nvml::init().map_err(|error| match error {
            NvmlError::LibloadingError(_) => GpuError::NoDriver("libnvidia-ml.so.1"),
            other => other.into(),
        })?;
        // Devices borrow the library, and a worker uses its GPU until it exits.
        let nvml: &'static Nvml = Box::leak(Box::new(nvml));
        let device = (name.parse().map_or_else(|_| nvml.device_by_uuid(name), |i| nvml.device_by_index(i)))
            .map_err(|_| GpuError::NoDevice(name.into()))?;
        let described = Device {
            product: device.name()?,
            driver: nvml.sys_driver_version().ok(),
            memory: device.memory_info().ok().map(|memory| Memory::from_bytes(memory.total)),
        };
        let identity = Identity { device: described, uuid: device.uuid()? };
        let counters = device.gpm_support().unwrap_or(false).then(|| device.gpm_sample().ok()).flatten();
        // An MPS client sees only the GPU of its daemon.
        let sees_others = nvml.device_count()? > 1 && std::env::var_os("CUDA_MPS_PIPE_DIRECTORY").is_none();
        let index = if sees_others { Some(device.index()?) } else { None };
        Ok(Self { device, identity, index, counters: Mutex::new(counters) })
    }

    /// SM and DRAM activity since the last call.
    fn activity(&self) -> Option<[Option<f64>; 2]> {
        let mut counters = self.counters.lock().ok()?;
        let earlier = counters.take()?;
        let later = counters.insert(self.device.gpm_sample().ok()?);
        let wanted = [GpmMetricId::SmUtil, GpmMetricId::DramBwUtil];
        let metrics = gpm_metrics_get(self.device.nvml(), &earlier, later, &wanted).ok()?;
        let values =
            metrics.into_iter().map(|metric| Some(metric.ok()?.value).filter(|value| value.is_finite()));
        values.collect_array()
    }
}

impl Gpu for Nvidia {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn index(&self) -> Option<u32> {
        self.index
    }

    fn sample(&self) -> Sample {
        let device = &self.device;
        let reasons = device.current_throttle_reasons().unwrap_or(ThrottleReasons::empty());
        let throttling = THROTTLING.into_iter().filter(|(reason, _)| reasons.intersects(*reason));
        let [sm_active_percent, dram_active_percent] = self.activity().unwrap_or_default();
        Sample {
            at_ms: 0.0,
            utilisation_percent: device.utilization_rates().ok().map(|rates| rates.gpu.into()),
            memory_mib: device.memory_info().ok().map(|memory| Memory::from_bytes(memory.used).mib() as f64),
            sm_clock_mhz: device.clock_info(Clock::SM).ok().map(f64::from),
            memory_clock_mhz: device.clock_info(Clock::Memory).ok().map(f64::from),
            power_watts: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts / 1000)),
            sm_active_percent,
            dram_active_percent,
            throttling: throttling.map(|(_, name)| name).dedup().join(" and "),
        }
    }

    fn processes(&self) -> Vec<Process> {
        let named = |pid| {
            let path = self.device.nvml().sys_process_name(pid, 256).unwrap_or_default();
            Process { pid, name: path.rsplit('/').next().unwrap_or_default().to_owned() }
        };
        self.device
            .running_compute_processes()
            .into_iter()
            .flatten()
            .map(|process| named(process.pid))
            .collect()
    }

    fn load(&self, builtin: Builtin) -> Result<Box<dyn Work>, GpuError> {
        cuda::load(&self.identity.uuid, builtin)
    }

    fn probe(&self) -> Result<Box<dyn Probe>, GpuError> {
        cuda::probe(&self.identity.uuid)
    }

    fn neighbour(&self, length: Duration) -> Result<Box<dyn Work>, GpuError> {
        cuda::neighbour(&self.identity.uuid, length)
    }
}
