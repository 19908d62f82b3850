//! A job that is held could not save its work, so SIGTERM lifts its holds for a while.
//!
//! To see that signal, our handler is put in front of the program's. A program with no handler simply ends.

use core::{
    ffi::{c_int, c_void},
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
};

use crate::os::{self, Mutex, SECOND};

const SIGTERM: c_int = 15;
const SA_SIGINFO: c_int = 4;
const SIG_IGN: usize = 1;
/// Kubernetes' usual grace period.
const TIME_TO_SAVE: u64 = 30 * SECOND;

type Handler = extern "C" fn(c_int, *mut c_void, *mut c_void);

/// `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

unsafe extern "C" {
    fn sigaction(signal: c_int, new: Option<&Action>, old: Option<&mut Action>) -> c_int;
}

static SAVES_UNTIL: AtomicU64 = AtomicU64::new(0);
/// The program's handlers, the latest first. One may call the handler that it replaced, which was ours. Ours then has
/// to call the one before, or the two would call each other for ever.
static HANDLERS: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];
static DEPTH: AtomicUsize = AtomicUsize::new(0);

pub fn is_saving(now: u64) -> bool {
    now < SAVES_UNTIL.load(SeqCst)
}

/// Called from time to time, since the program may set a handler whenever it likes.
pub fn listen() {
    static ALONE: Mutex<()> = Mutex::new(());
    let (_alone, ours, mut theirs) = (ALONE.lock(), on_sigterm as Handler as usize, Action::default());
    // SAFETY: It only reads.
    unsafe { sigaction(SIGTERM, None, Some(&mut theirs)) };
    if theirs.handler <= SIG_IGN || theirs.handler == ours {
        return;
    }
    if HANDLERS[0].load(SeqCst) != theirs.handler {
        HANDLERS.iter().fold(theirs.handler, |later, place| place.swap(later, SeqCst));
    }
    let (wrapped, mut replaced) =
        (Action { handler: ours, flags: theirs.flags | SA_SIGINFO, ..theirs }, theirs);
    // SAFETY: Our handler only reads the clock, and calls the program's.
    unsafe {
        sigaction(SIGTERM, Some(&wrapped), Some(&mut replaced));
        // The program has set another in between, which stands.
        if replaced.handler != theirs.handler {
            sigaction(SIGTERM, Some(&replaced), None);
        }
    }
}

extern "C" fn on_sigterm(signal: c_int, info: *mut c_void, context: *mut c_void) {
    SAVES_UNTIL.store(os::now() + TIME_TO_SAVE, SeqCst);
    let address = HANDLERS.get(DEPTH.fetch_add(1, SeqCst)).map_or(0, |handler| handler.load(SeqCst));
    // SAFETY: It is zero or a handler. One that takes only the signal's number ignores the rest.
    if let Some(handler) = unsafe { core::mem::transmute::<usize, Option<Handler>>(address) } {
        handler(signal, info, context);
    }
    DEPTH.fetch_sub(1, SeqCst);
}
