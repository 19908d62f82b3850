//! A worker is the process of one tenant. It loads its workload once, then runs when it is told to.
//!
//! The GPU takes turns between processes, so each tenant needs its own. An idle one costs memory and no time,
//! so workers stay loaded from one run to the next.

mod bodies;
mod host;
mod http;
pub mod orders;
mod pace;
mod program;
mod protocol;
mod stream;
mod tenant;
mod watch;

use std::{
    collections::VecDeque,
    fmt,
    io::{self, Write},
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

pub use host::host;
pub(crate) use host::{Assignment, Assignments, GATE_PORT};
use jiff::Timestamp;
use pace::Pace;
use parking_lot::Mutex;
pub(crate) use protocol::Warning;
pub use protocol::{Done, Found, Line, Order, Report, RunOrder, Watched};
use tailgate_api::units::{Span, milliseconds};
use tenant::Tenant;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use watch::Watcher;

use crate::{
    capture::Request,
    gpu::{Gpu, GpuError},
};

#[derive(Debug, thiserror::Error)]
enum WorkerError {
    #[error(transparent)]
    Gpu(#[from] GpuError),
    #[error("cannot set the worker up: {0}")]
    Setup(io::Error),
    #[error("cannot read an order ({0}); the worker and the command must be the same version of tailgate")]
    Order(#[from] serde_json::Error),
    #[error("cannot start {name}: {source}")]
    Spawn { name: String, source: io::Error },
    #[error("its command ended ({status}), and has to run for the whole experiment{output}")]
    Exited { status: ExitStatus, output: Tail },
    #[error("not ready after {}: {why}{output}", Span(*waited))]
    NotReady { waited: Duration, why: String, output: Tail },
    #[error("the server refuses the request: {0}")]
    Refused(String),
    #[error("it does not answer OpenAI's API ({0}): give its path with --url, and --body or --bodies")]
    NotOpenAi(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("told to quit")]
    Quit,
}

/// The last lines that a process printed, to show when it fails.
#[derive(Debug, Clone, Default)]
pub struct Tail(VecDeque<String>);

impl Tail {
    const LINES: usize = 12;

    pub fn push(&mut self, line: &str) {
        if self.0.len() == Self::LINES {
            self.0.pop_front();
        }
        self.0.push_back(line.trim_end().chars().filter(|c| !c.is_control()).take(300).collect());
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

/// Finished requests. Another thread reports them, so that no request waits for a write.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<Request>>>);

impl Log {
    fn add(&self, request: Request) {
        if request.arrival_ms >= 0.0 {
            self.0.lock().push(request);
        }
    }
}

struct Output {
    writer: Box<dyn Write + Send>,
    lines: u64,
}

impl Output {
    fn send(&mut self, report: Report) -> io::Result<()> {
        self.lines += 1;
        self.write(&Line { number: self.lines, report })
    }

    fn write(&mut self, line: &impl serde::Serialize) -> io::Result<()> {
        let line = serde_json::to_string(line)? + "\n";
        self.writer.write_all(line.as_bytes()).and_then(|()| self.writer.flush())
    }
}

struct Context<'a> {
    gpu: &'a dyn Gpu,
    output: &'a Mutex<Output>,
    runtime: &'a Runtime,
    quit: CancellationToken,
}

impl Context<'_> {
    fn report(&self, report: Report) {
        if self.output.lock().send(report).is_err() {
            self.quit.cancel();
        }
    }

    fn warn(&self, warning: String) {
        // If nobody reads any more, the report that follows notices.
        let _ = self.output.lock().write(&Warning { warning });
    }

    fn memory_mib(&self) -> f64 {
        self.gpu.sample().memory_mib.unwrap_or(0.0)
    }

    fn until_quit<T>(&self, future: impl Future<Output = T>) -> Result<T, WorkerError> {
        self.runtime.block_on(self.quit.run_until_cancelled(future)).ok_or(WorkerError::Quit)
    }

    fn sleep(&self, length: Duration) -> Result<(), WorkerError> {
        self.until_quit(async { tokio::time::sleep(length).await })
    }
}

/// Works until `input` ends. Returns false after a failure, which it has reported on `output`.
pub fn serve(
    gpu: Result<impl Gpu, GpuError>,
    input: impl Iterator<Item = String> + Send + 'static,
    output: impl Write + Send + 'static,
) -> bool {
    let output = Mutex::new(Output { writer: Box::new(output), lines: 0 });
    let work = || {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = &runtime.map_err(WorkerError::Setup)?;
        take_orders(&Context { gpu: &gpu?, output: &output, runtime, quit: CancellationToken::new() }, input)
    };
    match work() {
        Ok(()) | Err(WorkerError::Quit) => true,
        Err(error) => {
            let report = if matches!(error, WorkerError::NotOpenAi(_)) {
                Report::WrongRequest
            } else {
                Report::Failed
            };
            // If this cannot be written, nobody is left to tell.
            let _ = output.lock().send(report(error.to_string()));
            false
        }
    }
}

fn take_orders(
    context: &Context<'_>,
    mut input: impl Iterator<Item = String> + Send + 'static,
) -> Result<(), WorkerError> {
    let workload = serde_json::from_str(&input.next().ok_or(WorkerError::Quit)?)?;
    let (sender, runs) = mpsc::channel();
    let (stop, quit) = (Arc::new(AtomicBool::new(false)), context.quit.clone());
    let stopper = stop.clone();
    thread::spawn(move || {
        for order in input.map(|line| serde_json::from_str(&line)) {
            stopper.store(matches!(order, Ok(Order::Stop)), Ordering::Relaxed);
            if sender.send(order).is_err() {
                break;
            }
        }
        stopper.store(true, Ordering::Relaxed);
        quit.cancel();
    });

    // Workers load one at a time, so whatever appears on the GPU meanwhile is this one's. Asking by process
    // id would miss a server's children, and everything in a container.
    let gpu = context.gpu;
    let found =
        Found { gpu: gpu.identity().clone(), memory_mib: context.memory_mib(), processes: gpu.processes() };
    context.report(Report::Hello(found.clone()));
    let mut tenant = Tenant::load(workload, context)?;
    let is_new = |pid| found.processes.iter().all(|earlier| earlier.pid != pid);
    context.report(Report::Ready {
        memory_mib: context.memory_mib() - found.memory_mib,
        processes: gpu.processes().into_iter().filter(|process| is_new(process.pid)).collect(),
        now: Timestamp::now(),
    });

    for order in runs {
        if let Order::Run(order) = order? {
            context.report(Report::Began);
            let done = run(&mut tenant, &order, context, Pace::new(&order, &stop))?;
            context.report(Report::Done(done));
        }
    }
    Ok(())
}

fn run(
    tenant: &mut Tenant,
    order: &RunOrder,
    context: &Context<'_>,
    mut pace: Pace<'_>,
) -> Result<Done, WorkerError> {
    let (clock, log) = (pace.clock, &Log::default());
    if let Ok(late) = Duration::try_from_secs_f64((clock.now_ms() + milliseconds(order.warm_up) / 2.0) / 1e3)
    {
        return Ok(Done { late: Some(late), ..Done::default() });
    }
    let mut watcher = order.watch.then(|| Watcher::new(context, order.dcgm_exporter.as_deref()));
    let flush = || {
        let requests = std::mem::take(&mut *log.0.lock());
        if !requests.is_empty() {
            context.report(Report::Requests(requests));
        }
    };
    let done = thread::scope(|scope| {
        let (_running, over) = mpsc::channel::<()>();
        let (watcher, flush) = (&mut watcher, &flush);
        scope.spawn(move || {
            let every_ms = milliseconds(watch::EVERY);
            let until_next =
                || Duration::from_secs_f64((every_ms - clock.now_ms().rem_euclid(every_ms)) / 1e3);
            while over.recv_timeout(until_next()) == Err(RecvTimeoutError::Timeout) {
                watcher.iter_mut().for_each(|watcher| watcher.tick(clock));
                flush();
            }
        });
        pace.wait_until(-milliseconds(order.warm_up));
        tenant.run(order, context, &mut pace, log)
    })?;
    flush();
    Ok(Done { watched: watcher.map(Watcher::finish).unwrap_or_default(), ..done })
}

#[cfg(test)]
mod tests;
