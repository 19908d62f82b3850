//! The environment variables that tell the library what its process is. Children inherit them.

use alloc::string::String;
use core::ffi::CStr;

use crate::{
    os::{self, Once},
    page::{Role, RunId},
};

/// `server` or `job`. Without it, every call passes through.
pub const ROLE: &CStr = c"TAILGATE_ROLE";
/// A [`RunId`].
pub const RUN: &CStr = c"TAILGATE_RUN";
/// The bytes of each GPU's memory that a job's processes may take together.
pub const GPU_MEMORY: &CStr = c"TAILGATE_GPU_MEMORY";
/// The folder of the pages, which all who share a GPU must see.
pub const PAGES: &CStr = c"TAILGATE_PAGES";

/// The driver's own setting, which is `1` for a job: all its streams then share one queue on the GPU. With several, a
/// stream that waits for an event of a stream that has stopped would keep the job's turn, and the servers from theirs.
pub const CONNECTIONS: &CStr = c"CUDA_DEVICE_MAX_CONNECTIONS";

pub(crate) struct Settings {
    pub role: Option<Role>,
    pub run: RunId,
    pub gpu_memory: Option<u64>,
    pub pages: String,
}

impl Settings {
    pub fn get() -> &'static Self {
        static SETTINGS: Once<Settings> = Once::new();
        SETTINGS.get_or_init(|| Self {
            role: os::variable(ROLE).and_then(|role| Role::named(&role)),
            run: os::variable(RUN).and_then(|run| run.parse().ok()).unwrap_or_else(RunId::new),
            // A limit that cannot be read must not become no limit.
            gpu_memory: os::variable(GPU_MEMORY).map(|bytes| bytes.parse().unwrap_or(0)),
            pages: pages(),
        })
    }
}

/// The folder of the pages.
pub fn pages() -> String {
    os::variable(PAGES).filter(|folder| !folder.is_empty()).unwrap_or_else(|| "/dev/shm".into())
}
