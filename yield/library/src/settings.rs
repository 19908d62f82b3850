//! What tells the library what its process is: the node agent's [`Grant`], or else environment variables, which children
//! inherit.

use alloc::{format, string::String};
use core::{ffi::CStr, fmt};

use crate::{
    folder, loader,
    os::{self, File, Once},
    page::{GpuUuid, Role, RunId},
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

/// The role of one pod. It is a file beside the library, so a container's environment can neither change nor lose it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grant {
    pub role: Role,
    pub gpu: GpuUuid,
    pub run: RunId,
    /// A job's limit in bytes.
    pub gpu_memory: Option<u64>,
}

impl Grant {
    pub const FILE: &str = "grant";
    /// Beside that file, the folder for the pod's own pages.
    pub const OWN_PAGES: &str = "own";
    /// Beside it too, a folder that a job can only read. It has a folder for each server of the GPU, and one for holds.
    pub const OTHERS_PAGES: &str = "others";

    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        Some(Self {
            role: Role::named(words.next()?)?,
            gpu: GpuUuid::parse(words.next()?)?,
            run: words.next()?.parse().ok()?,
            gpu_memory: words.next().map(str::parse).transpose().ok()?,
        })
    }

    fn read(folder: &str) -> Option<Self> {
        let mut bytes = [0; 128];
        let length = File::open(&folder::path(folder, Self::FILE)).ok()?.read(&mut bytes).ok()?;
        Self::parse(str::from_utf8(bytes.get(..length)?).ok()?)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.role.name(), self.gpu, self.run)?;
        self.gpu_memory.map_or(Ok(()), |bytes| write!(f, " {bytes}"))
    }
}

pub(crate) struct Settings {
    pub role: Option<Role>,
    pub run: RunId,
    pub gpu_memory: Option<u64>,
    pub pages: String,
    /// In a pod, the others' pages are in the folders within this one. Elsewhere they lie beside the process's own.
    pub others_pages: Option<String>,
}

impl Settings {
    pub fn get() -> &'static Self {
        static SETTINGS: Once<Settings> = Once::new();
        SETTINGS.get_or_init(|| Self::granted().unwrap_or_else(Self::inherited))
    }

    fn granted() -> Option<Self> {
        let library = loader::own_path()?;
        let (folder, _) = library.rsplit_once('/')?;
        let Grant { role, run, gpu_memory, gpu: _ } = Grant::read(folder)?;
        let [pages, others] = [Grant::OWN_PAGES, Grant::OTHERS_PAGES].map(|name| format!("{folder}/{name}"));
        Some(Self { role: Some(role), run, gpu_memory, pages, others_pages: Some(others) })
    }

    fn inherited() -> Self {
        Self {
            role: os::variable(ROLE).and_then(|role| Role::named(&role)),
            run: os::variable(RUN).and_then(|run| run.parse().ok()).unwrap_or_else(RunId::new),
            // A limit that cannot be read must not become no limit.
            gpu_memory: os::variable(GPU_MEMORY).map(|bytes| bytes.parse().unwrap_or(0)),
            pages: pages(),
            others_pages: None,
        }
    }
}

/// The folder of the pages, outside a pod.
pub fn pages() -> String {
    os::variable(PAGES).filter(|folder| !folder.is_empty()).unwrap_or_else(|| "/dev/shm".into())
}
