//! A server's side: its page holds a lease for as long as it has work in flight on that GPU.
//!
//! The thread that launches starts the lease. A thread of ours renews it, and ends it once the server's streams have
//! drained and it has launched nothing for a moment. We ask the streams ourselves, so it does not matter whether the
//! server waits for its work, polls it, or takes a callback.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use crate::{
    contexts::{Contexts, Ending, Known},
    driver::{self, Context, Device, Error, Status, Stream},
    folder::OwnPage,
    os::{self, List, MICROSECOND, Mutex, Wakeup},
    page::{HEARTBEAT, Page, Role},
    role,
    settings::Settings,
};

/// How often a busy server is looked at.
const POLL: u64 = 200 * MICROSECOND;
/// It is idle after this many looks in a row that find nothing in flight. The steps of one request have gaps between
/// them, and a job that started in each would cost the request a switch of the GPU every time.
const QUIET_POLLS: u32 = 3;
const LEASE: u64 = Role::Server.longest_lease();
const RENEW_EVERY: u64 = LEASE / 4;

static CONTEXTS: Contexts<Streams> = Contexts::new();
static SIGNALS: List<Signal> = List::new();
/// Held while we ask a stream, so that it does not end, or start to capture, meanwhile. Launches never take it.
static CAPTURES: Mutex<u32> = Mutex::new(0);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

/// The streams of one context that may have work in flight.
struct Streams {
    signal: &'static Signal,
    /// Zero is an empty place.
    pending: [AtomicUsize; 64],
}

impl Streams {
    fn add(&self, stream: Stream) {
        // Another thread's default stream cannot be named, but the legacy stream waits for it.
        let stream = if stream == Stream::PER_THREAD { Stream::LEGACY } else { stream }.0;
        if self.pending.iter().all(|place| place.load(SeqCst) != stream) {
            // With every place taken, the server counts as busy by the others.
            let _ =
                self.pending.iter().find(|place| place.compare_exchange(0, stream, SeqCst, SeqCst).is_ok());
        }
    }

    fn remove(&self, stream: Stream) {
        for place in &self.pending {
            let _ = place.compare_exchange(stream.0, 0, SeqCst, SeqCst);
        }
    }

    fn have_drained(&self, context: Context) -> bool {
        let is_running = |place: &AtomicUsize| {
            // It is taken out before it is asked, so that a launch in between puts it back.
            let stream = Stream(place.swap(0, SeqCst));
            let is_running = context.enter(|| driver::cuStreamQuery(stream)) == Ok(Err(Error::NOT_READY));
            if is_running {
                self.add(stream);
            }
            is_running
        };
        !self.pending.iter().filter(|place| place.load(SeqCst) != 0).any(is_running)
    }
}

/// This process on one GPU.
struct Signal {
    device: Device,
    page: OwnPage,
    busy: Wakeup,
    /// Counts of the calls that submit work.
    begun: AtomicU64,
    ended: AtomicU64,
}

impl Signal {
    fn of(device: Device) -> Result<&'static Self, Error> {
        if let Some(signal) = SIGNALS.iter().find(|signal| signal.device == device) {
            return Ok(signal);
        }
        role::prepare_for_the_end();
        let Settings { pages, run, .. } = Settings::get();
        let gpu = device.uuid().map_err(|error| role::fail(format_args!("its GPU has no UUID ({error})")))?;
        let page = OwnPage::create(pages, Role::Server, gpu, *run).map_err(role::cannot_write_page)?;
        let signal =
            SIGNALS.push(Self { device, page, busy: Wakeup::default(), begun: 0.into(), ended: 0.into() });
        os::spawn(c"tailgate-signal", || signal.watch()).map_err(role::cannot_start_thread)?;
        Ok(signal)
    }

    fn start_lease(&self) {
        let _ = self.page.write_lease(os::now() + LEASE).map_err(role::cannot_write_page);
    }

    fn watch(&self) {
        let mut page = Page { started: os::now(), ..Page::default() };
        while !IS_EXITING.load(SeqCst) {
            self.publish(&mut page);
            self.busy.wait(HEARTBEAT);
            if self.busy.is_raised() {
                self.follow_work(&mut page);
            }
        }
    }

    /// Renews the lease until the server is idle.
    fn follow_work(&self, page: &mut Page) {
        let (mut last_look, mut renewed) = (os::now(), os::now());
        let (mut seen, mut quiet_polls) = (self.ended.load(SeqCst), 0);
        while quiet_polls < QUIET_POLLS && !IS_EXITING.load(SeqCst) {
            os::sleep(POLL);
            let ended = self.ended.load(SeqCst);
            // A server that is launching is left alone: asking its streams would compete for the driver's locks.
            let is_quiet = self.begun.load(SeqCst) == seen && self.has_drained();
            (seen, quiet_polls) = (ended, if is_quiet { quiet_polls + 1 } else { 0 });
            let now = os::now();
            page.busy += now - core::mem::replace(&mut last_look, now);
            if now - renewed >= RENEW_EVERY {
                renewed = now;
                self.publish(page);
            }
        }
        self.busy.lower();
        // A call that began just now saw the flag still raised, and started no lease.
        if self.begun.load(SeqCst) != seen {
            self.busy.raise();
        }
    }

    fn has_drained(&self) -> bool {
        let captures = CAPTURES.lock();
        let mut ours = CONTEXTS.alive().filter(|known| known.device == self.device);
        // Asking a stream that captures would spoil its graph.
        *captures == 0
            && !IS_EXITING.load(SeqCst)
            && ours.all(|known| known.state.have_drained(known.context))
    }

    fn publish(&self, page: &mut Page) {
        let was_busy = self.busy.is_raised();
        page.written = os::now();
        page.lease_ends = if was_busy { page.written + LEASE } else { 0 };
        (page.launches, page.failed) = (self.begun.load(SeqCst), role::has_failed());
        if !IS_EXITING.load(SeqCst) {
            let _ = self.page.write(page).map_err(role::cannot_write_page);
        }
        // That write may have covered a lease that a launch had just started.
        if !was_busy && self.busy.is_raised() {
            self.start_lease();
        }
    }
}

fn known(context: Context) -> Result<&'static Known<Streams>, Error> {
    CONTEXTS.find_or_add(context, |device| {
        // Trying again at each launch would slow the server.
        if role::has_failed() {
            return Err(Error::NOT_SUPPORTED);
        }
        Ok(Streams { signal: Signal::of(device)?, pending: [const { AtomicUsize::new(0) }; 64] })
    })
}

pub fn notice(context: Context) {
    let _ = known(context);
}

pub fn submit(stream: Stream, call: &dyn Fn() -> Status) -> Status {
    let Ok(Known { state: streams, .. }) = stream.context().and_then(known) else { return call() };
    let signal = streams.signal;
    signal.begun.fetch_add(1, SeqCst);
    if signal.busy.raise() {
        signal.start_lease();
        signal.busy.wake();
    }
    let status = call();
    if status.is_ok() {
        streams.add(stream);
    }
    signal.ended.fetch_add(1, SeqCst);
    status
}

fn is_server() -> bool {
    role::current() == Some(Role::Server)
}

pub fn begin_capture(call: impl FnOnce() -> Status) -> Status {
    if !is_server() {
        return call();
    }
    *CAPTURES.lock() += 1;
    call().inspect_err(|_| *CAPTURES.lock() -= 1)
}

pub fn end_capture(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let was_capturing = is_server() && stream.is_capturing();
    // A capture that fails has ended too, unless it was the wrong thread or stream that tried.
    let status = call();
    if was_capturing && !stream.is_capturing() {
        let mut captures = CAPTURES.lock();
        *captures = captures.saturating_sub(1);
    }
    status
}

pub fn destroy_stream(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    if is_server() {
        let _not_asking = CAPTURES.lock();
        CONTEXTS.alive().for_each(|known| known.state.remove(stream));
    }
    call()
}

/// `end` returns whether the context has really ended.
pub fn end_context(ending: Ending, end: impl FnOnce() -> Result<bool, Error>) -> Status {
    let _not_asking = CAPTURES.lock();
    if end()? {
        CONTEXTS.alive().filter(|known| known.is(ending)).for_each(Known::forget);
    }
    Ok(())
}

/// The driver is about to shut down, and must not be called while it does.
pub fn exit() {
    IS_EXITING.store(true, SeqCst);
    drop(CAPTURES.lock());
    SIGNALS.iter().for_each(|signal| signal.page.remove());
}
