//! The library's own threads, and the ends of a process.

use alloc::boxed::Box;
use core::{
    ffi::{CStr, c_int, c_void},
    ptr,
};

use super::{Errno, MICROSECOND, Timespec};

const SIG_SETMASK: c_int = 2;
const PR_SET_NAME: c_int = 15;
const PR_SET_TIMERSLACK: c_int = 29;

type Signals = [u64; 16];
type Callback = Option<extern "C" fn()>;

unsafe extern "C" {
    fn pthread_create(
        thread: &mut usize,
        attributes: *const c_void,
        start: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> c_int;
    safe fn pthread_self() -> usize;
    safe fn pthread_sigmask(how: c_int, new: &Signals, old: Option<&mut Signals>) -> c_int;
    safe fn nanosleep(length: &Timespec, left: Option<&mut Timespec>) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    // `atexit` and `pthread_atfork` are not in the shared libc, but these are what they call.
    safe fn __cxa_atexit(callback: Callback, argument: usize, object: usize) -> c_int;
    safe fn __register_atfork(before: Callback, parent: Callback, child: Callback, object: usize) -> c_int;
}

/// Starts a thread that takes none of the program's signals, and whose short sleeps end on time.
pub fn spawn<F: FnOnce() + Send + 'static>(name: &'static CStr, work: F) -> Result<(), Errno> {
    extern "C" fn start<F: FnOnce()>(argument: *mut c_void) -> *mut c_void {
        // SAFETY: The argument is the box that `spawn` made, and each option gets what it takes.
        let work = unsafe {
            let (name, work) = *Box::from_raw(argument.cast::<(&CStr, F)>());
            prctl(PR_SET_NAME, name.as_ptr());
            prctl(PR_SET_TIMERSLACK, 10 * MICROSECOND);
            work
        };
        work();
        ptr::null_mut()
    }

    let mut blocked = [0; 16];
    pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], Some(&mut blocked));
    let argument = Box::into_raw(Box::new((name, work))).cast();
    // SAFETY: `start` takes the box over.
    let result = unsafe { pthread_create(&mut 0, ptr::null(), start::<F>, argument) };
    pthread_sigmask(SIG_SETMASK, &blocked, None);
    if result == 0 { Ok(()) } else { Err(Errno(result)) }
}

pub fn thread_id() -> usize {
    pthread_self()
}

pub fn sleep(length: u64) {
    if length > 0 {
        nanosleep(&Timespec::of(length), None);
    }
}

/// It runs before the callbacks that were registered earlier, such as the driver's.
pub fn at_exit(callback: extern "C" fn()) {
    __cxa_atexit(Some(callback), 0, 0);
}

pub fn in_forked_child(callback: extern "C" fn()) {
    __register_atfork(None, None, Some(callback), 0);
}
