//! A job's side: its work on the GPU is cut into short *stretches*, with a wait for its [gate](gate) between them.

mod gate;
pub mod graph;
mod sigterm;
mod stopwatch;
mod stretches;

use core::{ffi::CStr, sync::atomic::Ordering::Relaxed};

pub use gate::Gate;
use gate::Words;
use stretches::Stretches;

use crate::{
    contexts::{Contexts, Ending, Known},
    driver::{self, Context, Device, Error, Function, MemoryOperation, Status, Stream},
    folder, memory,
    os::{self, Mutex},
    role::{self, Work},
    settings::{self, Settings},
};

/// CUDA 12.0, which came with driver 525.
const OLDEST_DRIVER: u32 = 12_000;
/// A copy between the host and the GPU is cut into pieces that take about 0.3 ms, since a server's copy waits for it.
const PIECE_BYTES: u64 = 8 << 20;

static CONTEXTS: Contexts<State> = Contexts::new();

pub struct State {
    pub gate: &'static Gate,
    words: &'static Words,
    /// Never held during a call that may block on a full queue.
    stretches: Mutex<Stretches>,
}

fn check_not_refused() -> Status {
    if role::has_failed() { Err(Error::NOT_SUPPORTED) } else { Ok(()) }
}

/// Runs before the driver starts, and checks what can be known by then.
pub fn prepare() -> Status {
    check_not_refused()?;
    os::set_variable(settings::CONNECTIONS, c"1");
    let pages = &Settings::get().pages;
    os::is_writable(&folder::path(pages, "")).map_err(role::cannot_write_page)?;
    match driver::get(driver::cuDriverGetVersion)? {
        OLDEST_DRIVER.. => Ok(()),
        _ => Err(role::fail(format_args!("the driver is older than version 525"))),
    }
}

pub fn notice(context: Context) -> Result<&'static Known<State>, Error> {
    check_not_refused()?;
    CONTEXTS.find_or_add(context, |device| {
        if device.attribute(Device::MPS_ENABLED) == Ok(1) {
            return Err(role::fail(format_args!(
                "it is a client of MPS, where its faults would end the servers"
            )));
        }
        let gate = Gate::of(device)?;
        memory::add_context(gate, context)?;
        Ok(State { gate, words: gate.add_words(context)?, stretches: Mutex::default() })
    })
}

pub fn forget(ending: Ending) {
    for known in CONTEXTS.alive().filter(|known| known.is(ending)) {
        known.forget();
        *known.state.stretches.lock() = Stretches::default();
        memory::remove_context(known.state.gate, known.context);
    }
}

pub fn exit() {
    Gate::all().for_each(Gate::remove_page);
}

/// A collective's kernels spin until their peers arrive, so one that waited would keep the peers' GPUs busy.
pub fn refuse_collectives() -> Error {
    role::fail(format_args!("it launches collectives (NCCL), whose kernels wait for other GPUs"))
}

/// Also finds an NCCL that is linked into the program.
fn check_not_collective(function: Function) -> Status {
    let name = driver::get(|name| driver::cuFuncGetName(name, function))
        .or_else(|_| driver::get(|name| driver::cuKernelGetName(name, function)));
    let Some(name) = name.ok().filter(|name| !name.is_null()) else { return Ok(()) };
    // SAFETY: The driver gave this string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let is_collective = ["ncclKernel", "ncclDevKernel", "ncclSym"].iter().any(|part| name.contains(part));
    if is_collective { Err(refuse_collectives()) } else { Ok(()) }
}

fn enqueue(stream: Stream, operations: &[MemoryOperation]) -> Status {
    let status = driver::cuStreamBatchMemOp_v2(stream, operations.len() as u32, operations.as_ptr(), 0);
    // Any other error, such as a fault of an earlier kernel, is one that the program's own call would have met.
    status.map_err(|error| match error {
        Error::NOT_SUPPORTED | Error::NOT_FOUND => {
            role::fail(format_args!("its GPU cannot wait for a word in memory"))
        }
        other => other,
    })
}

pub fn submit(work: Work, stream: Stream, call: &dyn Fn() -> Status) -> Status {
    check_not_refused()?;
    // What is captured does not run now, and gets its waits when the graph is instantiated.
    let Some(context) = stream.context().ok().filter(|_| !stream.is_capturing()) else { return call() };
    let State { gate, words, stretches } = &notice(context)?.state;
    gate.launches.fetch_add(1, Relaxed);
    if let Work::Graph(executable) = work
        && let Some(mark) = graph::mark_of(executable)
    {
        stretches.lock().restart(stream);
        gate.follow(mark);
        enqueue(stream, &[words.wait(), mark.write(1)])?;
        let status = call();
        return status.and(enqueue(stream, &[mark.write(0)]));
    }

    let step = stretches.lock().step(work, stream, gate);
    if let (Work::Kernel(function, _), true) = (work, step.is_new) {
        check_not_collective(function)?;
    }
    if step.waits {
        enqueue(stream, &[words.wait()])?;
    }
    let Some(timer) = step.timer else { return call() };
    let started = driver::cuEventRecord(timer.start, stream);
    let status = call();
    let is_timed = started.and(status).and_then(|()| driver::cuEventRecord(timer.end, stream)).is_ok();
    stretches.lock().hand_back(timer, is_timed);
    status
}

/// `copy` takes an offset and a length.
pub fn transfer(bytes: u64, stream: Stream, copy: &dyn Fn(u64, u64) -> Status) -> Status {
    // No GPU has that much memory, and the driver refuses it at once.
    const ABSURD: u64 = 1 << 40;
    let is_cut = (PIECE_BYTES..ABSURD).contains(&bytes) && !stream.is_capturing();
    let piece = if is_cut { PIECE_BYTES } else { bytes.max(1) };
    (0..bytes.max(1)).step_by(piece as usize).try_for_each(|offset| {
        let length = piece.min(bytes - offset);
        submit(Work::Bytes(length), stream, &|| copy(offset, length))
    })
}
