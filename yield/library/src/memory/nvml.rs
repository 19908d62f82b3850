//! Asks NVML how much GPU memory this process really holds.

use alloc::{ffi::CString, format, vec};
use core::{
    ffi::{c_char, c_void},
    mem::transmute,
};

use crate::{
    loader,
    os::{self, Once},
    page::GpuUuid,
};

/// More processes than one GPU has memory for.
const MOST_PROCESSES: usize = 512;

/// `nvmlProcessInfo_t`.
#[derive(Clone, Default)]
#[repr(C)]
struct Process {
    pid: u32,
    bytes: u64,
    instance: [u32; 2],
}

type Init = extern "C" fn() -> u32;
type FindDevice = extern "C" fn(uuid: *const c_char, device: &mut usize) -> u32;
type ListProcesses = extern "C" fn(device: usize, count: &mut u32, processes: *mut Process) -> u32;

fn load() -> Option<(FindDevice, ListProcesses)> {
    let library = loader::open(c"libnvidia-ml.so.1")?;
    let find = |name| loader::find(library, name);
    // SAFETY: The signatures are those of `nvml.h`.
    unsafe {
        let init = transmute::<*mut c_void, Option<Init>>(find(c"nvmlInit_v2"))?;
        let device = transmute::<*mut c_void, Option<FindDevice>>(find(c"nvmlDeviceGetHandleByUUID"))?;
        let list = transmute::<*mut c_void, Option<ListProcesses>>(find(
            c"nvmlDeviceGetComputeRunningProcesses_v3",
        ))?;
        (init() == 0).then_some((device, list))
    }
}

/// `None` where NVML is missing, or lists the process by an id that is not the one that it has in its container.
pub fn used_by_this_process(gpu: GpuUuid) -> Option<u64> {
    static NVML: Once<Option<(FindDevice, ListProcesses)>> = Once::new();
    let (find_device, list) = (*NVML.get_or_init(load))?;
    let (uuid, mut device) = (CString::new(format!("{gpu}")).ok()?, 0);
    let (mut processes, mut count) = (vec![Process::default(); MOST_PROCESSES], MOST_PROCESSES as u32);
    if find_device(uuid.as_ptr(), &mut device) != 0 || list(device, &mut count, processes.as_mut_ptr()) != 0 {
        return None;
    }
    let ours = processes.iter().take(count as usize).find(|process| process.pid == os::process_id())?;
    // The highest value means that it is not known.
    Some(ours.bytes).filter(|&bytes| bytes != u64::MAX)
}
