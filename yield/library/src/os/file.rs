//! Files, folders, and waiting for them to change. No call blocks on what another process holds.

use alloc::vec::Vec;
use core::{
    ffi::{CStr, c_char, c_int, c_short, c_void},
    ptr,
};

use super::{Errno, Timespec};

const O_RDWR: c_int = 0o2;
const O_CREAT_EXCL: c_int = 0o300;
const O_NOCTTY: c_int = 0o400;
const O_NONBLOCK: c_int = 0o4000;
const O_NOFOLLOW: c_int = if cfg!(target_arch = "aarch64") { 0o100_000 } else { 0o400_000 };
const O_CLOEXEC: c_int = 0o2_000_000;
const F_SETFD: c_int = 2;
const F_GETLK: c_int = 5;
const F_SETLK: c_int = 6;
const F_RDLCK: c_short = 0;
const F_WRLCK: c_short = 1;
const FD_CLOEXEC: c_int = 1;

unsafe extern "C" {
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn close(fd: c_int) -> c_int;
    fn dup2(from: c_int, to: c_int) -> c_int;
    fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
    safe fn fchmod(fd: c_int, mode: u32) -> c_int;
    fn read(fd: c_int, bytes: *mut u8, length: usize) -> isize;
    fn pread(fd: c_int, bytes: *mut u8, length: usize, offset: i64) -> isize;
    fn pwrite(fd: c_int, bytes: *const u8, length: usize, offset: i64) -> isize;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn unlink(path: *const c_char) -> c_int;
    #[link_name = "rename"]
    fn rename_file(from: *const c_char, to: *const c_char) -> c_int;
    fn opendir(path: *const c_char) -> *mut c_void;
    fn readdir(folder: *mut c_void) -> *const Entry;
    fn closedir(folder: *mut c_void) -> c_int;
    safe fn inotify_init1(flags: c_int) -> c_int;
    fn inotify_add_watch(fd: c_int, path: *const c_char, events: u32) -> c_int;
    fn ppoll(fds: *mut Polled, count: usize, timeout: &Timespec, signals: *const c_void) -> c_int;
}

/// `struct flock`. A length of zero is the whole file.
#[derive(Default)]
#[repr(C)]
struct Lock {
    kind: c_short,
    whence: c_short,
    start: i64,
    length: i64,
    pid: c_int,
}

/// `struct dirent`.
#[repr(C)]
struct Entry {
    header: [u8; 19],
    name: [c_char; 0],
}

/// `struct pollfd`.
#[repr(C)]
struct Polled {
    fd: c_int,
    wanted: c_short,
    happened: c_short,
}

pub struct File(c_int);

impl File {
    /// A new file that only its owner can open.
    pub fn create(path: &CStr) -> Result<Self, Errno> {
        // SAFETY: O_CREAT takes a mode.
        Errno::check(unsafe { open(path.as_ptr(), O_RDWR | O_CREAT_EXCL | O_CLOEXEC, 0o600) }).map(Self)
    }

    /// For reading. The path may be anything, such as a pipe with no writer or a link to a device.
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        // SAFETY: The path is a string.
        Errno::check(unsafe { open(path.as_ptr(), O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC) }).map(Self)
    }

    /// Makes this descriptor stand for the other file, also in threads that are using it.
    pub fn replace_with(&self, other: Self) -> Result<(), Errno> {
        // SAFETY: Both descriptors are ours.
        unsafe {
            Errno::check(dup2(other.0, self.0)).and_then(|fd| Errno::check(fcntl(fd, F_SETFD, FD_CLOEXEC)))
        }
        .map(drop)
    }

    pub fn let_all_read(&self) -> Result<(), Errno> {
        Errno::check(fchmod(self.0, 0o644)).map(drop)
    }

    /// Takes a write lock, which children do not inherit, and which ends with the process.
    pub fn lock(&self) -> Result<(), Errno> {
        // SAFETY: F_SETLK takes a `struct flock`.
        Errno::check(unsafe { fcntl(self.0, F_SETLK, &Lock { kind: F_WRLCK, ..Lock::default() }) }).map(drop)
    }

    /// The process that holds a write lock. One that may only read the file cannot take such a lock.
    pub fn locker(&self) -> Option<u32> {
        let mut lock = Lock { kind: F_RDLCK, ..Lock::default() };
        // SAFETY: F_GETLK takes a `struct flock`.
        Errno::check(unsafe { fcntl(self.0, F_GETLK, &mut lock) }).ok()?;
        (lock.kind == F_WRLCK).then_some(lock.pid.max(0) as u32)
    }

    /// Reads from the file's start.
    pub fn read(&self, bytes: &mut [u8]) -> Result<usize, Errno> {
        // SAFETY: The length is the slice's.
        Errno::check(unsafe { pread(self.0, bytes.as_mut_ptr(), bytes.len(), 0) }).map(|count| count as usize)
    }

    /// Writes at the file's start.
    pub fn write(&self, bytes: &[u8]) -> Result<(), Errno> {
        // SAFETY: The length is the slice's.
        Errno::check(unsafe { pwrite(self.0, bytes.as_ptr(), bytes.len(), 0) }).map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: The descriptor is ours.
        unsafe { close(self.0) };
    }
}

pub fn exists(path: &CStr) -> bool {
    // SAFETY: The path is a string.
    unsafe { access(path.as_ptr(), 0) == 0 }
}

/// Whether a folder can be listed and written to.
pub fn is_writable(folder: &CStr) -> Result<(), Errno> {
    // SAFETY: The path is a string.
    Errno::check(unsafe { access(folder.as_ptr(), 0o7) }).map(drop)
}

pub fn remove(path: &CStr) {
    // SAFETY: The path is a string.
    unsafe { unlink(path.as_ptr()) };
}

pub fn rename(from: &CStr, to: &CStr) -> Result<(), Errno> {
    // SAFETY: The paths are strings.
    Errno::check(unsafe { rename_file(from.as_ptr(), to.as_ptr()) }).map(drop)
}

/// What `parse` makes of the names in a folder.
pub fn read_folder<T>(path: &CStr, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>, Errno> {
    // SAFETY: An entry's name is a string until the next readdir, and the folder is closed once.
    unsafe {
        let folder = ptr::NonNull::new(opendir(path.as_ptr())).ok_or_else(Errno::last)?.as_ptr();
        let entries = core::iter::from_fn(|| Some(readdir(folder)).filter(|entry| !entry.is_null()));
        let names =
            entries.filter_map(|entry| CStr::from_ptr((&raw const (*entry).name).cast()).to_str().ok());
        let parsed = names.filter_map(parse).collect();
        closedir(folder);
        Ok(parsed)
    }
}

/// An inotify instance.
pub struct Changes(File);

impl Changes {
    const MODIFIED: u32 = 0x2;
    const MOVED_TO: u32 = 0x80;
    const OVERFLOWED: u32 = 0x4000;

    pub fn new() -> Result<Self, Errno> {
        Errno::check(inotify_init1(O_NONBLOCK | O_CLOEXEC)).map(File).map(Self)
    }

    pub fn watch_writes(&self, file: &CStr) -> Result<(), Errno> {
        self.watch(file, Self::MODIFIED)
    }

    /// Watches for files that are renamed into a folder.
    pub fn watch_arrivals(&self, folder: &CStr) -> Result<(), Errno> {
        self.watch(folder, Self::MOVED_TO)
    }

    fn watch(&self, path: &CStr, events: u32) -> Result<(), Errno> {
        // SAFETY: The path is a string.
        Errno::check(unsafe { inotify_add_watch(self.0.0, path.as_ptr(), events) }).map(drop)
    }

    /// Returns at the next change, or after `timeout`. It says whether a file may have arrived.
    pub fn wait(&self, timeout: u64) -> bool {
        let mut polled = Polled { fd: self.0.0, wanted: 1, happened: 0 };
        let mut buffer = [0_u32; 256];
        // SAFETY: There is one `struct pollfd`, and the length is the buffer's.
        let length = unsafe {
            if ppoll(&mut polled, 1, &Timespec::of(timeout), ptr::null()) <= 0 {
                return false;
            }
            read(polled.fd, buffer.as_mut_ptr().cast(), size_of_val(&buffer))
        };
        let mut events = buffer.get(..length.max(0) as usize / 4).unwrap_or_default();
        // Only an arrival has a name, so the events before the first are four words each.
        while let [_, mask, _, _, rest @ ..] = events {
            if mask & (Self::MOVED_TO | Self::OVERFLOWED) != 0 {
                return true;
            }
            events = rest;
        }
        false
    }
}
