//! Hands each hooked call to the role that this process has, and says what happens when that role cannot be kept: a
//! server's calls pass through, and a job's fail.

use core::{
    ffi::CStr,
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{
    contexts::Ending,
    driver::{self, Context, Device, Error, Executable, Function, Status, Stream},
    job, memory,
    os::{self, Errno},
    page::Role,
    server,
    settings::Settings,
};

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
/// A child that was forked after CUDA had started can use neither CUDA nor our threads.
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// What a program puts on a stream.
#[derive(Clone, Copy)]
pub enum Work {
    Kernel(Function, [u32; 3]),
    Graph(Executable),
    /// A copy or a fill of about this many bytes.
    Bytes(u64),
    /// Of a size that its arguments do not readily show.
    Other,
}

pub fn current() -> Option<Role> {
    Settings::get().role.filter(|_| !IS_FORKED.load(Relaxed))
}

pub fn is_job() -> bool {
    current() == Some(Role::Job)
}

pub fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

/// Says, once, why this process cannot keep its role. Returns what a job's calls then fail with.
pub fn fail(why: fmt::Arguments<'_>) -> Error {
    match current().filter(|_| !HAS_FAILED.swap(true, Relaxed)) {
        Some(Role::Server) => {
            os::say(format_args!("this server does not signal, so jobs may not yield to it: {why}"))
        }
        Some(Role::Job) => {
            os::say(format_args!("this job cannot be made to yield, so it may not use the GPU: {why}"))
        }
        Some(Role::Hold) | None => {}
    }
    Error::NOT_SUPPORTED
}

pub fn cannot_write_page(error: Errno) -> Error {
    fail(format_args!("cannot write its page in {}: {error}", Settings::get().pages))
}

pub fn cannot_start_thread(error: Errno) -> Error {
    fail(format_args!("cannot start a thread: {error}"))
}

/// The program has started the driver without passing any hook.
pub fn bypassed() {
    fail(format_args!(
        "it reaches the driver past tailgate's library. Keep LD_PRELOAD, and avoid RTLD_DEEPBIND"
    ));
    if is_job() {
        // The driver reads this next, and so fails to start.
        os::set_variable(c"CUDA_VISIBLE_DEVICES", c"");
    }
}

/// PyTorch loads NCCL in any case, but NCCL opens the driver only once it is used.
pub fn driver_opened_by(object: &CStr) {
    let name = object.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if is_job() && name.starts_with(b"libnccl") {
        job::refuse_collectives();
    }
}

/// Called before a role makes its first page or thread.
pub fn prepare_for_the_end() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    extern "C" fn forked() {
        IS_FORKED.store(true, Relaxed);
    }
    extern "C" fn exiting() {
        match current() {
            Some(Role::Server) => server::exit(),
            Some(Role::Job) => job::exit(),
            Some(Role::Hold) | None => {}
        }
    }
    if !IS_PREPARED.swap(true, Relaxed) {
        os::in_forked_child(forked);
        os::at_exit(exiting);
    }
}

pub fn init(call: impl FnOnce() -> Status) -> Status {
    if is_job() {
        job::prepare()?;
    }
    call()
}

pub fn submit(work: Work, stream: Stream, call: impl Fn() -> Status) -> Status {
    match current() {
        Some(Role::Server) => server::submit(stream, &call),
        Some(Role::Job) => job::submit(work, stream, &call),
        Some(Role::Hold) | None => call(),
    }
}

/// A copy between the host and the GPU. `copy` takes an offset and a length.
pub fn transfer(bytes: u64, stream: Stream, copy: impl Fn(u64, u64) -> Status) -> Status {
    if is_job() {
        job::transfer(bytes, stream, &copy)
    } else {
        submit(Work::Bytes(bytes), stream, || copy(0, bytes))
    }
}

pub fn launch_across_gpus(call: impl FnOnce() -> Status) -> Status {
    let refusal = fail(format_args!("it launches one kernel on several GPUs"));
    if is_job() { Err(refusal) } else { call() }
}

/// `create` makes a context, or retains the primary one. `undo` is for a job that may not have it.
fn create_context(
    device: Device,
    create: impl FnOnce() -> Result<Context, Error>,
    undo: impl FnOnce(Context) -> Status,
) -> Status {
    match current() {
        Some(Role::Server) => create().map(server::notice),
        Some(Role::Job) => {
            let context = create()?;
            job::notice(context).map(drop).inspect_err(|_| {
                let _ = undo(context);
                memory::recount(device);
            })
        }
        Some(Role::Hold) | None => create().map(drop),
    }
}

pub fn create_own_context(device: Device, create: impl FnOnce() -> Result<Context, Error>) -> Status {
    memory::check_room_for_context(device)?;
    create_context(device, create, driver::cuCtxDestroy_v2)
}

pub fn retain_primary_context(device: Device, retain: impl FnOnce() -> Result<Context, Error>) -> Status {
    if is_job() && !device.has_primary_context() {
        memory::check_room_for_context(device)?;
    }
    create_context(device, retain, |_| driver::cuDevicePrimaryCtxRelease_v2(device))
}

/// `call` destroys a context, or resets or releases the primary one, which may then live on.
pub fn end_context(ending: Ending, call: impl FnOnce() -> Status) -> Status {
    let end = || {
        call().map(|()| match ending {
            Ending::Context(_) => true,
            Ending::PrimaryOf(device) => !device.has_primary_context(),
        })
    };
    match current() {
        Some(Role::Server) => server::end_context(ending, end),
        Some(Role::Job) => end().map(|has_ended| has_ended.then(|| job::forget(ending))).map(drop),
        Some(Role::Hold) | None => end().map(drop),
    }
}
