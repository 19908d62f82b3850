//! The environment that makes a command a server or a job.

use std::{
    env,
    ffi::{CStr, OsStr, OsString},
    fs::{self, DirBuilder, Permissions},
    io::{self, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use nix::unistd::Uid;
use sha2::{Digest, Sha256};
use tailgate_yield_library::settings;

use crate::{Pages, Role, RunId};

/// The shared object. It is empty on a system that cannot load it.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library.so"));

const FILE_PREFIX: &str = "libtailgate-yield-";
const PRELOAD: &str = "LD_PRELOAD";
pub(crate) const INJECTION: &str = "CUDA_INJECTION64_PATH";

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("yielding needs Linux with glibc, on x86-64 or AArch64")]
    Unsupported,
    #[error(
        "cannot save the library that the command has to load: {0}. Set XDG_CACHE_HOME to another folder"
    )]
    NoPlace(String),
}

/// What a command is to its GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Server,
    /// With a limit in bytes, on each GPU.
    Job {
        gpu_memory: Option<u64>,
    },
}

impl Part {
    pub(crate) fn role(self) -> Role {
        match self {
            Self::Server => Role::Server,
            Self::Job { .. } => Role::Job,
        }
    }

    pub(crate) fn gpu_memory(self) -> Option<u64> {
        match self {
            Self::Server => None,
            Self::Job { gpu_memory } => gpu_memory,
        }
    }
}

/// One command, with all the processes that it starts.
#[derive(Debug, Clone)]
pub struct Launch {
    pub run: RunId,
    part: Part,
    pages: Pages,
    library: PathBuf,
}

impl Launch {
    /// Saves the library in this user's cache, or else among the temporary files.
    pub fn new(part: Part, pages: Pages) -> Result<Self, LaunchError> {
        if LIBRARY.is_empty() {
            return Err(LaunchError::Unsupported);
        }
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let temporary = env::temp_dir().join(format!("tailgate-{}", Uid::effective()));
        let mut problems = Vec::new();
        for folder in cache.map(|cache| cache.join("tailgate")).into_iter().chain([temporary]) {
            match save_library(&folder) {
                Ok(library) => return Ok(Self { run: RunId::new(), part, pages, library }),
                Err(problem) => problems.push(format!("{}: {problem}", folder.display())),
            }
        }
        Err(LaunchError::NoPlace(problems.join("; ")))
    }

    pub fn apply_to(&self, command: &mut Command) {
        let name = |name: &'static CStr| OsStr::from_bytes(name.to_bytes());
        let role = self.part.role();
        command.env(name(settings::ROLE), role.name()).env(name(settings::RUN), self.run.to_string());
        command.env(name(settings::PAGES), self.pages.folder());
        match self.part.gpu_memory() {
            Some(bytes) => command.env(name(settings::GPU_MEMORY), bytes.to_string()),
            None => command.env_remove(name(settings::GPU_MEMORY)),
        };
        if role == Role::Job {
            command.env(name(settings::CONNECTIONS), "1");
        }
        // Ours goes last, so that the others reach the driver through it.
        let preloads = variable(command, PRELOAD).unwrap_or_default();
        let others = preloads.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
        let preloads: Vec<_> =
            others.filter(|path| !is_ours(path)).chain([self.library.as_os_str()]).collect();
        command.env(PRELOAD, preloads.join(OsStr::new(":")));
        // The driver loads only one, and a profiler such as Nsight needs it more.
        if variable(command, INJECTION).is_none_or(|path| is_ours(&path)) {
            command.env(INJECTION, &self.library);
        }
    }
}

/// The value that the command would get.
fn variable(command: &Command, name: &str) -> Option<OsString> {
    let own = command.get_envs().find(|(key, _)| *key == name);
    own.map_or_else(|| env::var_os(name), |(_, value)| value.map(OsStr::to_owned))
}

/// Whether it is nothing, or this library from an outer `tailgate run`.
fn is_ours(path: &OsStr) -> bool {
    Path::new(path).file_name().is_none_or(|name| name.as_bytes().starts_with(FILE_PREFIX.as_bytes()))
}

fn save_library(folder: &Path) -> io::Result<PathBuf> {
    if !folder.is_absolute() || folder.as_os_str().as_bytes().iter().any(|byte| b": $".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD takes only a whole path with no space, colon or dollar"));
    }
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    check_owner(folder)?;
    check_loadable(folder)?;
    // Each version has a name of its own, since a running program's children still load the one that it started with.
    let digest: String = Sha256::digest(LIBRARY).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    let path = folder.join(format!("{FILE_PREFIX}{digest}.so"));
    if !fs::read(&path).is_ok_and(|saved| saved == LIBRARY) {
        save(&path, LIBRARY)?;
    }
    Ok(path)
}

pub(crate) fn check_owner(folder: &Path) -> io::Result<()> {
    let is_ours = fs::symlink_metadata(folder)?.uid() == Uid::effective().as_raw();
    let is_safe = is_ours && fs::metadata(folder)?.mode() & 0o002 == 0;
    if is_safe { Ok(()) } else { Err(io::Error::other("another user could change what is in it")) }
}

pub(crate) fn check_loadable(folder: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if nix::sys::statvfs::statvfs(folder)?.flags().contains(nix::sys::statvfs::FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    Ok(())
}

/// Writes a file that everybody can read and load. Not even a loss of power leaves a part of it.
pub(crate) fn save(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
    draft.as_file().sync_data()?;
    Ok(draft.persist(path).map(drop)?)
}
