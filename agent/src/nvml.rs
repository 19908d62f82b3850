//! The processes on the node's GPUs, as the driver sees them. NVML makes no CUDA context, so watching takes no
//! turn and no GPU memory.

use std::time::{SystemTime, UNIX_EPOCH};

use nvml_wrapper::{Device, enums::device::UsedGpuMemory, error::NvmlError};
use serde::{Deserialize, Serialize};
use tailgate_api::{Name, units::Memory};

use crate::{cgroup::Owner, failures::Answers};

/// One process on one GPU.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    /// The GPU's UUID, followed by the number of the MIG instance if there is one.
    pub gpu: Name,
    /// As the host numbers it.
    #[serde(skip)]
    pub pid: u32,
    /// `None` for a process that is in no pod.
    pub owner: Option<Owner>,
    #[serde(rename = "memoryMiB")]
    pub memory: Memory,
    /// The share of the time since the last reading in which its kernels ran, where the GPU tells.
    pub busy_percent: Option<u32>,
}

/// Where the agent gets its readings. Tests replay recorded readings through it.
pub trait Sensor: Send + 'static {
    /// The GPUs that did not answer at the last reading, in words.
    fn failures(&self) -> &[String] {
        &[]
    }

    /// May block.
    fn read(&mut self) -> Result<Vec<Reading>, String>;

    /// The GPUs' UUIDs by NVML's index, as of the last reading. A GPU that does not answer has none. May block.
    fn uuids(&mut self) -> Vec<Option<Name>> {
        Vec::new()
    }
}

/// Loads the library when it is first read, and again after a failure: the driver may come after the agent.
#[derive(Default)]
pub struct Nvml {
    library: Option<nvml_wrapper::Nvml>,
    /// In microseconds of this machine's clock, by which the driver stamps its samples.
    last_read: Option<u64>,
    answers: Answers,
}

impl Sensor for Nvml {
    fn failures(&self) -> &[String] {
        &self.answers.failures
    }

    fn read(&mut self) -> Result<Vec<Reading>, String> {
        let library = self.library.take().map_or_else(nvml_wrapper::Nvml::init, Ok);
        let library = library.map_err(|error| match error {
            NvmlError::LibloadingError(_) => "libnvidia-ml.so.1 is not in the agent's container".into(),
            other => format!("NVML does not start: {other}"),
        })?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let since = self.last_read.replace(now);
        let count = library.device_count().map_err(|error| format!("NVML lists no GPUs: {error}"))?;
        let ask = |index| processes(&library.device_by_index(index)?, since);
        let readings = self.answers.add((0..count).map(ask).collect());
        if count > 0 && self.answers.failures.len() == count as usize {
            return Err(self.answers.failures.join("; "));
        }
        self.library = Some(library);
        Ok(readings)
    }

    fn uuids(&mut self) -> Vec<Option<Name>> {
        let Some(library) = &self.library else { return Vec::new() };
        let uuid = |index| Some(library.device_by_index(index).ok()?.uuid().ok()?.into());
        (0..library.device_count().unwrap_or(0)).map(uuid).collect()
    }
}

fn processes(device: &Device, since: Option<u64>) -> Result<Vec<Reading>, NvmlError> {
    let uuid = device.uuid()?;
    let samples = match device.process_utilization_stats(since) {
        Ok(samples) => Some(samples),
        // No process has run a kernel.
        Err(NvmlError::NotFound) => Some(Vec::new()),
        Err(_) => None,
    };
    let processes = device.running_compute_processes()?.into_iter().map(|process| Reading {
        gpu: process.gpu_instance_id.map_or_else(|| uuid.clone(), |id| format!("{uuid}/{id}")).into(),
        pid: process.pid,
        owner: Owner::of(process.pid),
        memory: match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Memory::from_bytes(bytes),
            UsedGpuMemory::Unavailable => Memory::default(),
        },
        busy_percent: samples.as_ref().map(|samples| {
            samples
                .iter()
                .find(|sample| sample.pid == process.pid)
                .map_or(0, |sample| sample.sm_util.min(100))
        }),
    });
    Ok(processes.collect())
}
