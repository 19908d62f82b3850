//! A loaded workload, and how each kind spends a run.

use std::{
    net::TcpListener,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use tailgate_api::units::milliseconds;

use super::{
    Context, Done, Log, Report, RunOrder, WorkerError, http::Caller, pace::Pace, program::Running, watch,
};
use crate::{
    capture::{Neighbour, Request},
    gpu::{Probe, Work},
    workload::{Program, Workload},
};

/// A batch command is ready to be measured when the GPU has been busy for this many samples since its memory grew.
const STEADY_SAMPLES: u32 = 20;
/// One whose memory keeps growing is taken as it is, after this many busy samples.
const UNSTEADY_SAMPLES: u32 = 200;
/// The busy neighbour fills many quanta between its syncs, and the light one a quarter of one.
const BUSY_REQUEST: Duration = Duration::from_millis(50);
const LIGHT_REQUEST: Duration = Duration::from_micros(500);

pub enum Tenant {
    Probe(Box<dyn Probe>),
    Builtin(Box<dyn Work>),
    Server(Arc<Caller>, Option<Running>),
    /// Paused (SIGSTOP) between runs, which is quicker than starting it for each.
    Batch(Option<Running>),
}

impl Tenant {
    pub fn load(workload: Workload, context: &Context<'_>) -> Result<Self, WorkerError> {
        let start = |program: &Program, port: &str| {
            if program.command.is_empty() {
                return Ok(None);
            }
            let running = Running::start(program, port, context.gpu.index())?;
            context.report(Report::Spawned(running.group()));
            Ok::<_, WorkerError>(Some(running))
        };
        Ok(match workload {
            Workload::Probe => Self::Probe(context.gpu.probe()?),
            Workload::Neighbour(Neighbour::Busy) => Self::Builtin(context.gpu.neighbour(BUSY_REQUEST)?),
            Workload::Neighbour(Neighbour::Light) => Self::Builtin(context.gpu.neighbour(LIGHT_REQUEST)?),
            Workload::Builtin(builtin) => Self::Builtin(context.gpu.load(builtin)?),
            Workload::Server(server) => {
                let port = free_port()?;
                let mut running =
                    server.program.as_ref().map_or(Ok(None), |program| start(program, &port))?;
                let mut caller = Caller::new(server, &port)?;
                caller.wait_ready(context, running.as_mut())?;
                Self::Server(Arc::new(caller), running)
            }
            Workload::Batch(program) => {
                let mut running = start(&program, &free_port()?)?;
                wait_until_steady(&program, &mut running, context)?;
                signal(&running, Signal::SIGSTOP);
                Self::Batch(running)
            }
        })
    }

    pub fn run(
        &mut self,
        order: &RunOrder,
        context: &Context<'_>,
        pace: &mut Pace<'_>,
        log: &Log,
    ) -> Result<Done, WorkerError> {
        let mut pauses = Vec::new();
        match self {
            Self::Probe(probe) => {
                if pace.wait_until(0.0) {
                    pauses = probe.spin(order.length)?;
                }
            }
            Self::Builtin(work) => {
                while let Some(arrival_ms) = pace.next_arrival() {
                    let start_ms = if pace.is_back_to_back() { arrival_ms } else { pace.clock.now_ms() };
                    work.serve()?;
                    let end_ms = pace.clock.now_ms();
                    let gpu_ms = work.gpu_ms()?;
                    log.add(Request { arrival_ms, start_ms, end_ms, gpu_ms, tokens_ms: Vec::new() });
                }
            }
            Self::Server(caller, running) => {
                let done = caller.run(context, pace, log)?;
                running.as_mut().map_or(Ok(()), Running::check_alive)?;
                return Ok(done);
            }
            Self::Batch(running) => {
                signal(running, Signal::SIGCONT);
                while pace.wait_until(pace.clock.now_ms() + milliseconds(watch::EVERY)) {
                    running.as_mut().map_or(Ok(()), Running::check_alive)?;
                }
                signal(running, Signal::SIGSTOP);
            }
        }
        Ok(Done { ran_ms: pace.ran_ms(), pauses, ..Done::default() })
    }
}

fn signal(running: &Option<Running>, signal: Signal) {
    if let Some(running) = running {
        running.signal(signal);
    }
}

fn free_port() -> Result<String, WorkerError> {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    Ok(address.map_err(WorkerError::Setup)?.port().to_string())
}

fn wait_until_steady(
    program: &Program,
    running: &mut Option<Running>,
    context: &Context<'_>,
) -> Result<(), WorkerError> {
    let (began, mut most_mib, mut steady, mut busy) = (Instant::now(), context.memory_mib(), 0, 0);
    while steady < STEADY_SAMPLES && busy < UNSTEADY_SAMPLES {
        context.sleep(watch::EVERY)?;
        running.as_mut().map_or(Ok(()), Running::check_alive)?;
        if began.elapsed() > program.ready_timeout {
            let why = "it has not kept the GPU busy".to_owned();
            return Err(WorkerError::NotReady {
                waited: program.ready_timeout,
                why,
                output: running.as_ref().map(Running::output).unwrap_or_default(),
            });
        }
        let sample = context.gpu.sample();
        if let Some(used_mib) = sample.memory_mib.filter(|&used_mib| used_mib > most_mib) {
            (most_mib, steady) = (used_mib, 0);
        }
        if sample.utilisation_percent.is_none_or(|percent| percent > 0.0) {
            (steady, busy) = (steady + 1, busy + 1);
        }
    }
    Ok(())
}
