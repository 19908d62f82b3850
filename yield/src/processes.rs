//! What the servers and jobs of this machine report.

use std::{io, time::Duration};

use tailgate_yield_library::{
    folder,
    os::{self, Errno},
    page::Page,
    settings,
};

use crate::{GpuUuid, Role, RunId};

/// A process that has not written its page for this long is stopped.
const SILENT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot use the pages in {folder}")]
pub struct PagesError {
    folder: String,
    source: io::Error,
}

/// The folder through which servers and jobs see each other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pages(String);

impl Pages {
    /// `/dev/shm`, or the folder that `TAILGATE_PAGES` names. It is a whole path, since a program may change its own.
    pub fn of_this_machine() -> Self {
        let folder = settings::pages();
        Self(std::path::absolute(&folder).map_or(folder, |whole| whole.to_string_lossy().into()))
    }

    pub fn at(folder: impl Into<String>) -> Self {
        Self(folder.into())
    }

    pub fn folder(&self) -> &str {
        &self.0
    }

    /// Each process in which the library is at work, once for each GPU that it uses.
    pub fn processes(&self) -> Result<Vec<Process>, PagesError> {
        let pages =
            folder::list(&self.0, |name| name.role != Role::Hold).map_err(|error| self.error(error))?;
        let read = |page: &folder::OthersPage| {
            let (name, content) = (page.name, page.read().filter(|content| content.written > 0)?);
            Some(Process { role: name.role, run: name.run, gpu: name.gpu, pid: page.pid, page: content })
        };
        let mut processes: Vec<_> = pages.iter().filter_map(read).collect();
        processes.sort_by_key(|process| (process.gpu, process.role, process.page.started));
        Ok(processes)
    }

    pub(crate) fn error(&self, Errno(code): Errno) -> PagesError {
        PagesError { folder: self.0.clone(), source: io::Error::from_raw_os_error(code) }
    }
}

/// One reading of a process on one GPU. Its figures are the process's own word.
#[derive(Debug, Clone)]
pub struct Process {
    pub role: Role,
    pub run: RunId,
    pub gpu: GpuUuid,
    /// Zero for a process in another container.
    pub pid: u32,
    page: Page,
}

impl Process {
    /// Whether this is an earlier or a later reading of the same process and GPU.
    pub fn is(&self, other: &Self) -> bool {
        (self.run, self.gpu, self.page.started) == (other.run, other.gpu, other.page.started)
    }

    /// A server that does not signal all its work, or a job that was refused the GPU.
    pub fn has_failed(&self) -> bool {
        self.page.failed
    }

    pub fn is_stopped(&self) -> bool {
        Duration::from_nanos(os::now().saturating_sub(self.page.written)) > SILENT
    }

    /// The share of the time since an earlier reading in which a server had work in flight, or a job had to wait.
    pub fn busy_share(&self, since: &Self) -> Option<f64> {
        self.per_nanosecond(since, |page| page.busy).map(|share| share.min(1.0))
    }

    pub fn launches_per_second(&self, since: &Self) -> Option<f64> {
        self.per_nanosecond(since, |page| page.launches).map(|rate| rate * 1e9)
    }

    fn per_nanosecond(&self, since: &Self, counter: fn(&Page) -> u64) -> Option<f64> {
        let elapsed = self.page.written.checked_sub(since.page.written).filter(|&elapsed| elapsed > 0)?;
        Some(counter(&self.page).checked_sub(counter(&since.page))? as f64 / elapsed as f64)
    }

    /// The longest that a job has run without a wait in its last few seconds of work. `None` until that is measured.
    pub fn time_to_yield(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.page.time_to_yield)).filter(|time| !time.is_zero())
    }

    /// For a job with a limit, the bytes that this process holds, and the limit of the whole job.
    pub fn memory(&self) -> Option<(u64, u64)> {
        (self.page.memory_limit > 0).then_some((self.page.memory, self.page.memory_limit))
    }
}
