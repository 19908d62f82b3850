//! The little that the library needs of Linux, through calls that glibc 2.28 has.
//!
//! Constants and layouts are those of x86-64 and AArch64.

mod file;
mod sync;
mod thread;

use alloc::{format, string::String};
use core::{
    ffi::{CStr, c_char, c_int, c_void},
    fmt, ptr,
};

pub(crate) use file::{Changes, File, exists, is_writable, read_folder, remove, rename};
pub(crate) use sync::{List, Mutex, Once, Wakeup};
pub(crate) use thread::{at_exit, in_forked_child, sleep, spawn, thread_id};

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;
pub(crate) const PAGE_SIZE: usize = 4096;

unsafe extern "C" {
    #[cfg_attr(target_vendor = "apple", link_name = "__error")]
    safe fn __errno_location() -> *mut c_int;
    safe fn strerror(code: c_int) -> *const c_char;
    safe fn clock_gettime(clock: c_int, time: &mut Timespec) -> c_int;
    safe fn getpid() -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn setenv(name: *const c_char, value: *const c_char, replace: c_int) -> c_int;
    fn write(fd: c_int, bytes: *const u8, length: usize) -> isize;
    fn mmap(
        at: *mut c_void,
        length: usize,
        access: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Errno(pub c_int);

impl Errno {
    fn last() -> Self {
        // SAFETY: It points to this thread's errno.
        Self(unsafe { *__errno_location() })
    }

    /// This process or the machine has run out of memory, descriptors or watches.
    pub(crate) fn is_shortage(self) -> bool {
        const ENOMEM_ENFILE_EMFILE_ENOSPC: [c_int; 4] = [12, 23, 24, 28];
        ENOMEM_ENFILE_EMFILE_ENOSPC.contains(&self.0)
    }

    /// For the calls that return a negative number when they fail.
    fn check<T: Default + PartialOrd>(result: T) -> Result<T, Self> {
        if result < T::default() { Err(Self::last()) } else { Ok(result) }
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: strerror gives a string for any number.
        unsafe { CStr::from_ptr(strerror(self.0)) }.to_string_lossy().fmt(f)
    }
}

impl core::error::Error for Errno {}

#[derive(Default)]
#[repr(C)]
struct Timespec {
    seconds: u64,
    nanoseconds: u64,
}

impl Timespec {
    fn of(nanoseconds: u64) -> Self {
        Self { seconds: nanoseconds / SECOND, nanoseconds: nanoseconds % SECOND }
    }
}

/// `CLOCK_MONOTONIC`, which the processes of a machine share.
pub fn now() -> u64 {
    let mut time = Timespec::default();
    clock_gettime(1, &mut time);
    time.seconds * SECOND + time.nanoseconds
}

pub(crate) fn process_id() -> u32 {
    getpid() as u32
}

/// A number that no other call on this machine gives, but by a rare chance.
pub(crate) fn unique() -> u64 {
    now() ^ u64::from(process_id()).reverse_bits()
}

pub(crate) fn variable(name: &CStr) -> Option<String> {
    // SAFETY: getenv gives null or a string, which is copied at once.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value).to_string_lossy().into()) }
}

pub(crate) fn set_variable(name: &CStr, value: &CStr) {
    // Changing the environment is a risk to threads that read it, so it is left alone where it is right.
    if variable(name).is_none_or(|old| old.as_bytes() != value.to_bytes()) {
        // SAFETY: Both are strings.
        unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) };
    }
}

/// Writes one line to the program's standard error.
pub(crate) fn say(what: fmt::Arguments<'_>) {
    let line = format!("tailgate: {what}\n");
    // SAFETY: The length is the line's.
    unsafe { write(2, line.as_ptr(), line.len()) };
}

/// A page of zeros that is never unmapped. It is shared, so that a fork does not move it from under the GPU.
pub(crate) fn map_page() -> Result<*mut c_void, Errno> {
    const READ_WRITE: c_int = 3;
    const SHARED_ANONYMOUS: c_int = 0x21;
    // SAFETY: The kernel chooses the address.
    let page = unsafe { mmap(ptr::null_mut(), PAGE_SIZE, READ_WRITE, SHARED_ANONYMOUS, -1, 0) };
    if page.addr() == usize::MAX { Err(Errno::last()) } else { Ok(page) }
}
