//! The gate of one process on one GPU. It is closed while a server there is busy, or while the job is held.
//!
//! Its thread alone can open it, while the program's threads may be stuck in the driver behind it. So that thread never
//! calls the driver, and takes no lock that is held during such a call.

use alloc::vec::Vec;
use core::sync::atomic::{
    AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};

use super::{
    sigterm,
    stopwatch::{Longest, Stopwatch},
    stretches::STRETCH,
};
use crate::{
    driver::{self, Context, Device, Error, MemoryOperation},
    folder::{self, OthersPage, OwnPage},
    os::{self, Changes, Errno, List, Mutex, PAGE_SIZE, SECOND},
    page::{GpuUuid, HEARTBEAT, Name, Page, Role},
    role,
    settings::Settings,
};

/// New pages are announced, so this is only to let go of those that have ended.
const LIST_EVERY: u64 = SECOND;
const MARKS: usize = PAGE_SIZE / 4 - 16;

static GATES: List<Gate> = List::new();
static ADDING: Mutex<()> = Mutex::new(());

/// Memory of the host that one context can reach.
#[repr(C)]
struct Mapped {
    /// Zero while the gate is open.
    closed: AtomicU32,
    cache_line: [u32; 15],
    marks: [AtomicU32; MARKS],
}

pub struct Words {
    pub context: Context,
    host: &'static Mapped,
    on_gpu: u64,
    marks_given: AtomicUsize,
}

/// A word in which a graph says which of its stretches it is in, or zero if it is not running.
#[derive(Clone, Copy)]
pub struct Mark {
    pub host: &'static AtomicU32,
    on_gpu: u64,
}

impl Mark {
    pub fn write(self, stretch: u32) -> MemoryOperation {
        MemoryOperation::write(self.on_gpu, stretch)
    }
}

impl Words {
    pub fn wait(&self) -> MemoryOperation {
        MemoryOperation::wait_for_zero(self.on_gpu)
    }

    /// Past [`MARKS`], graphs share them.
    pub fn new_mark(&self) -> Mark {
        let index = self.marks_given.fetch_add(1, Relaxed) % MARKS;
        let offset = core::mem::offset_of!(Mapped, marks) + 4 * index;
        Mark {
            host: self.host.marks.get(index).unwrap_or(&self.host.marks[0]),
            on_gpu: self.on_gpu + offset as u64,
        }
    }
}

pub struct Gate {
    pub device: Device,
    pub gpu: GpuUuid,
    pub launches: AtomicU64,
    pub longest_kernel: Longest,
    longest_in_graph: Longest,
    /// How often it has closed or opened, so odd while it is closed.
    turns: AtomicU64,
    words: Mutex<Vec<&'static Mapped>>,
    latest_graph: Mutex<Option<Mark>>,
    /// `None` once the process is exiting.
    page: Mutex<Option<(OwnPage, Page)>>,
}

impl Gate {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        GATES.iter()
    }

    pub fn of(device: Device) -> Result<&'static Self, Error> {
        let _alone = ADDING.lock();
        if let Some(gate) = Self::all().find(|gate| gate.device == device) {
            return Ok(gate);
        }
        role::prepare_for_the_end();
        let (Settings { pages, others_pages, run, gpu_memory, .. }, gpu) = (Settings::get(), device.uuid()?);
        let watched = others_pages.as_ref().unwrap_or(pages);
        let changes = Changes::new()
            .and_then(|changes| changes.watch_arrivals(&folder::path(watched, "")).map(|()| changes))
            .map_err(|error| role::fail(format_args!("cannot watch {watched} with inotify: {error}")))?;
        let page = OwnPage::create(pages, Role::Job, gpu, *run).map_err(role::cannot_write_page)?;
        let content = Page { started: os::now(), memory_limit: gpu_memory.unwrap_or(0), ..Page::default() };
        let gate = GATES.push(Self {
            device,
            gpu,
            launches: 0.into(),
            longest_kernel: Longest::default(),
            longest_in_graph: Longest::default(),
            // It opens once its thread has read the others' pages.
            turns: 1.into(),
            words: Mutex::default(),
            latest_graph: Mutex::new(None),
            page: Mutex::new(Some((page, content))),
        });
        os::spawn(c"tailgate-gate", move || gate.keep(&changes)).map_err(role::cannot_start_thread)?;
        Ok(gate)
    }

    /// Lets the current context see the gate.
    pub fn add_words(&self, context: Context) -> Result<&'static Words, Error> {
        const MAPPED_TO_GPU: u32 = 2;
        let host = os::map_page().map_err(|error| role::fail(format_args!("cannot map a page: {error}")))?;
        let on_gpu = driver::cuMemHostRegister_v2(host, PAGE_SIZE, MAPPED_TO_GPU)
            .and_then(|()| driver::get(|address| driver::cuMemHostGetDevicePointer_v2(address, host, 0)))
            .map_err(|error| role::fail(format_args!("its GPU cannot read a page of the host ({error})")))?;
        // SAFETY: The page is as large as that, all zeros, and never unmapped.
        let host = unsafe { &*host.cast::<Mapped>() };
        let mut words = self.words.lock();
        host.closed.store(self.closed_since().is_some().into(), SeqCst);
        words.push(host);
        Ok(alloc::boxed::Box::leak(Words { context, host, on_gpu, marks_given: 0.into() }.into()))
    }

    /// While it is closed, a number that tells this closing from the others.
    pub fn closed_since(&self) -> Option<u64> {
        Some(self.turns.load(SeqCst)).filter(|turns| turns % 2 == 1)
    }

    /// Offers a graph that is being launched to the [`Stopwatch`].
    pub fn follow(&self, mark: Mark) {
        *self.latest_graph.lock() = Some(mark);
    }

    pub fn publish(&self, change: impl FnOnce(&mut Page)) {
        if let Some((file, content)) = &mut *self.page.lock() {
            change(content);
            // The next heartbeat tries again, and a job that cannot report still yields.
            let _ = file.write(content);
        }
    }

    pub fn remove_page(&self) {
        *self.page.lock() = None;
    }

    fn set(&self, closed: bool) {
        if closed != self.closed_since().is_some() {
            let words = self.words.lock();
            words.iter().for_each(|words| words.closed.store(closed.into(), SeqCst));
            self.turns.fetch_add(1, SeqCst);
        }
    }

    /// The servers of this GPU, and the holds on this job.
    fn list(&self, changes: &Changes) -> Result<Vec<OthersPage>, Errno> {
        let Settings { pages, others_pages, .. } = Settings::get();
        let Some(others_pages) = others_pages else { return self.list_in(pages, changes) };
        let mut listed = Vec::new();
        for folder in folder::within(others_pages)? {
            let watched = changes.watch_arrivals(&folder::path(&folder, ""));
            match watched.and_then(|()| self.list_in(&folder, changes)) {
                Ok(pages) => listed.extend(pages),
                Err(error) if error.is_shortage() => return Err(error),
                // Its pod is gone, or has shut the jobs out, which harms only that pod.
                Err(_) => {}
            }
        }
        Ok(listed)
    }

    fn list_in(&self, folder: &str, changes: &Changes) -> Result<Vec<OthersPage>, Errno> {
        let listed = folder::list(folder, |name: &Name| match name.role {
            Role::Server => name.gpu == self.gpu,
            Role::Hold => name.run == Settings::get().run,
            Role::Job => false,
        })?;
        for page in &listed {
            // It may have been removed just now.
            changes
                .watch_writes(&page.path)
                .or_else(|error| if os::exists(&page.path) { Err(error) } else { Ok(()) })?;
        }
        Ok(listed)
    }

    fn keep(&self, changes: &Changes) {
        let (mut others, mut stopwatch) = (Vec::new(), Stopwatch::default());
        let (mut next_listing, mut next_heartbeat) = (0, 0);
        let (mut last_look, mut held) = (os::now(), 0);
        loop {
            if os::now() >= next_listing {
                next_listing = os::now() + LIST_EVERY;
                match self.list(changes) {
                    Ok(listed) => others = listed,
                    Err(error) => _ = role::fail(format_args!("cannot watch the servers' pages: {error}")),
                }
            }
            let was_closed = self.closed_since().is_some();
            let opens = others.iter().filter_map(lease).max();
            self.set(opens.is_some());

            let now = os::now();
            held += if was_closed { now - last_look } else { 0 };
            last_look = now;
            let latest_graph = || self.latest_graph.lock().take();
            let next_look = stopwatch.look(now, opens.is_none(), latest_graph, &self.longest_in_graph);
            if now >= next_heartbeat {
                next_heartbeat = now + HEARTBEAT;
                sigterm::listen();
                self.beat(now, held);
            }
            let wake = [opens, next_look].into_iter().flatten().fold(next_heartbeat, u64::min);
            if changes.wait(wake.saturating_sub(os::now())) {
                next_listing = 0;
            }
        }
    }

    fn beat(&self, now: u64, held: u64) {
        let with_kernel = self.longest_kernel.lately(now).map(|kernel| STRETCH + kernel);
        let time_to_yield = with_kernel.max(self.longest_in_graph.lately(now)).unwrap_or(0);
        self.publish(|page| {
            (page.written, page.busy, page.launches) = (now, held, self.launches.load(Relaxed));
            (page.time_to_yield, page.failed) = (time_to_yield, role::has_failed());
        });
    }
}

/// Until when this page keeps the gate closed.
fn lease(page: &OthersPage) -> Option<u64> {
    let (content, now) = (page.read()?, os::now());
    let is_lifted = page.name.role == Role::Hold && sigterm::is_saving(now);
    content.lease(page.name.role, now).filter(|_| !is_lifted)
}
