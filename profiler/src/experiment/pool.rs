//! The workers that are loaded, and what is known of the GPU that they share.

use std::{collections::HashSet, time::Duration};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tailgate_api::units::{Class, Memory, SharingMode};
use tailgate_yield::{Role, RunId};
use tokio::sync::mpsc::error::TryRecvError;

use super::{Conditions, Event, ExperimentError, Link, Member, Plan, Site, member::WorkerKey};
use crate::{
    gpu::Process,
    worker::{Found, Line, Order, Report, Tail, Warning},
    workload::{Program, Server, Workload},
};

/// A context takes more than this, so with less in use there is none.
const IDLE_MIB: f64 = 100.0;
/// Enough to pull a large image. A command has its own limit on top.
const LOAD_LIMIT: Duration = Duration::from_secs(900);

pub(super) struct Worker {
    pub class: Class,
    role: Option<Role>,
    link: Link,
    lines_read: u64,
    output: Tail,
    /// What it has warned of since the last run was saved.
    pub warnings: Vec<String>,
    /// Its GPU memory now, and the most that it has held. Unknown for a server that we did not start.
    memory_mib: Option<(f64, f64)>,
}

impl Worker {
    fn key(&self) -> WorkerKey {
        (self.class.clone(), self.role)
    }

    pub fn run(&self) -> Option<RunId> {
        self.link.run
    }

    pub fn send(&self, order: &Order) {
        // A worker that has gone is noticed by whoever waits for its answer.
        let _ = serde_json::to_string(order).map(|line| self.link.orders.send(line));
    }

    /// The next report, if one has come.
    pub fn poll(&mut self) -> Result<Option<Report>, ExperimentError> {
        loop {
            let line = match self.link.lines.try_recv() {
                Ok(line) => line,
                Err(TryRecvError::Empty) => return Ok(None),
                Err(TryRecvError::Disconnected) => return Err(self.failure("the worker ended unexpectedly")),
            };
            let Ok(Line { number, report }) = serde_json::from_str(&line) else {
                match serde_json::from_str(&line) {
                    Ok(Warning { warning }) => self.warnings.push(format!("{}: {warning}", self.class)),
                    Err(_) => self.output.push(&line),
                }
                continue;
            };
            if number <= self.lines_read {
                continue;
            }
            self.lines_read += 1;
            return match report {
                Report::Failed(problem) => Err(ExperimentError::Worker(self.class.clone(), problem)),
                Report::WrongRequest(problem) => Err(ExperimentError::Request(self.class.clone(), problem)),
                _ if number > self.lines_read => Err(self.failure("some of its worker's reports were lost")),
                report => Ok(Some(report)),
            };
        }
    }

    pub fn failure(&self, problem: &str) -> ExperimentError {
        ExperimentError::Worker(self.class.clone(), format!("{problem}{}", self.output))
    }

    /// Counts what the GPU's memory grew by in a run as this worker's, on top of what loading took. Returns its peak.
    pub fn grow(&mut self, peak_growth_mib: f64, last_growth_mib: f64) -> Option<Memory> {
        let (now, peak) = self.memory_mib.as_mut()?;
        *peak = peak.max(*now + peak_growth_mib);
        *now += last_growth_mib;
        (*peak > 0.0).then(|| Memory::from_mib(peak.ceil() as u64))
    }

    async fn wait_for<T>(
        &mut self,
        limit: Duration,
        pick: impl Fn(Report) -> Option<T>,
    ) -> Result<T, ExperimentError> {
        let began = tokio::time::Instant::now();
        while began.elapsed() < limit {
            match self.poll()?.map(&pick) {
                Some(Some(picked)) => return Ok(picked),
                Some(None) => {}
                None => tokio::time::sleep(super::POLL).await,
            }
        }
        Err(self.failure("its worker never became ready"))
    }
}

pub(super) struct Pool {
    pub conditions: Conditions,
    pub sharing: SharingMode,
    pub workers: Vec<Worker>,
    /// Workers that a node's kubelet put on another GPU. They keep their slot, so the next goes elsewhere.
    strays: Vec<Worker>,
    /// Workers that are loading before their first run.
    ahead: Vec<(WorkerKey, Link)>,
    /// The GPU before the first worker loaded.
    pub found: Option<Found>,
    /// How many of the workloads are servers that were running before we came.
    already_running: usize,
    ours: HashSet<u32>,
    /// The workers' clock less ours. A report takes time to come, so the highest estimate is the best.
    clock_offset: Option<SignedDuration>,
}

impl Pool {
    pub fn new(conditions: Conditions, plan: &Plan) -> Self {
        let already_running = plan.definitions().filter(|known| known.workload.is_already_running()).count();
        let (workers, strays, ahead, ours) = Default::default();
        let sharing = plan.sharing;
        Self {
            conditions,
            sharing,
            workers,
            strays,
            ahead,
            found: None,
            already_running,
            ours,
            clock_offset: None,
        }
    }

    pub fn workers_now(&self) -> Timestamp {
        Timestamp::now() + self.clock_offset.unwrap_or_default()
    }

    pub fn is_foreign(&self, process: &Process) -> bool {
        !self.ours.contains(&process.pid)
    }

    pub async fn launch_ahead(&mut self, site: &mut impl Site, plan: &Plan) -> Result<(), ExperimentError> {
        for member in plan.members().unique_by(|member| member.worker_key()) {
            self.ahead.push((member.worker_key(), launch(site, member).await?));
        }
        Ok(())
    }

    /// Makes the first workers those of `members`, in their order. Those that `later` needs stay loaded.
    pub async fn gather(
        &mut self,
        site: &mut impl Site,
        members: &[Member],
        later: &Plan,
        tell: &mut impl FnMut(Event),
    ) -> Result<(), ExperimentError> {
        let needed_now =
            |key: &WorkerKey| members.iter().filter(|member| member.worker_key() == *key).count();
        self.retire(|key| needed_now(key).max(later.copies_needed(key)), usize::MAX).await;
        for (place, member) in members.iter().enumerate() {
            let loaded = self.workers[place..].iter().position(|worker| worker.key() == member.worker_key());
            if loaded.is_none() {
                self.retire(needed_now, (self.workers.len() + 1).saturating_sub(self.conditions.slots)).await;
                tell(Event::Loading(member.class().clone()));
                let loaded = self.workers.len();
                if let Err(error) = self.load(site, member).await {
                    end(self.workers.drain(loaded..).map(|worker| worker.link).collect_vec()).await;
                    return Err(error);
                }
            }
            let worker = self.workers.remove(loaded.map_or(self.workers.len() - 1, |offset| place + offset));
            self.workers.insert(place, worker);
        }
        Ok(())
    }

    /// Ends up to `most` of the workers that have more copies than `keep`, the last first.
    async fn retire(&mut self, keep: impl Fn(&WorkerKey) -> usize, most: usize) {
        let mut leaving = Vec::new();
        for index in (0..self.workers.len()).rev() {
            let key = self.workers[index].key();
            let copies = self.workers.iter().filter(|worker| worker.key() == key).count();
            if leaving.len() < most && copies > keep(&key) {
                leaving.push(self.workers.remove(index).link);
            }
        }
        end(leaving).await;
    }

    async fn load(&mut self, site: &mut impl Site, member: &Member) -> Result<(), ExperimentError> {
        let class = member.class();
        let limit = match member.workload() {
            Workload::Batch(Program { ready_timeout, .. })
            | Workload::Server(Server { program: Some(Program { ready_timeout, .. }), .. }) => {
                LOAD_LIMIT.saturating_add(*ready_timeout)
            }
            _ => LOAD_LIMIT,
        };
        let index = self.workers.len();
        let mut ahead = self.ahead.extract_if(.., |(key, _)| *key == member.worker_key()).next();
        let loads_alone = ahead.is_none();
        loop {
            let link = match ahead.take() {
                Some((_, link)) => link,
                None => launch(site, member).await?,
            };
            self.workers.push(Worker {
                class: class.clone(),
                role: member.role,
                link,
                lines_read: 0,
                output: Tail::default(),
                warnings: Vec::new(),
                memory_mib: None,
            });
            let hello = |report| if let Report::Hello(found) = report { Some(found) } else { None };
            let found = self.workers[index].wait_for(limit, hello).await.map_err(|error| match error {
                // Until one worker has said hello, a failure is the machine's, whatever the class.
                ExperimentError::Worker(_, problem) if self.found.is_none() => ExperimentError::Gpu(problem),
                other => other,
            })?;
            let Some(ours) = self.found.as_ref().map(|first| first.gpu.uuid.clone()) else {
                self.begin(found)?;
                break;
            };
            if found.gpu.uuid == ours {
                break;
            }
            self.strays.extend(self.workers.pop());
            if self.strays.len() > self.conditions.slots_elsewhere {
                return Err(ExperimentError::Apart { class: class.clone(), got: found.gpu.uuid, ours });
            }
        }
        let ready = |report| match report {
            Report::Ready { memory_mib, processes, now } => Some((memory_mib, processes, now)),
            _ => None,
        };
        let (memory_mib, processes, now) = self.workers[index].wait_for(limit, ready).await?;
        self.clock_offset = self.clock_offset.max(Some(now.duration_since(Timestamp::now())));
        self.ours.extend(processes.iter().map(|process| process.pid));
        let earlier_mib = match (member.workload().is_already_running(), &self.found) {
            (false, _) => loads_alone.then_some(0.0),
            (true, found) => {
                found.as_ref().filter(|_| self.already_running == 1).map(|found| found.memory_mib)
            }
        };
        self.workers[index].memory_mib =
            earlier_mib.map(|earlier| (earlier + memory_mib, earlier + memory_mib));
        Ok(())
    }

    fn begin(&mut self, mut found: Found) -> Result<(), ExperimentError> {
        // A node's MPS server stays after its last client.
        found.processes.retain(|process| self.sharing.is_time_slicing() || !process.is_mps_server());
        // A container does not see the processes of other containers, but it sees their memory.
        if self.conditions.refuse_busy && (found.memory_mib > IDLE_MIB || !found.processes.is_empty()) {
            return Err(ExperimentError::Busy(found.gpu.uuid, Memory::from_mib(found.memory_mib as u64)));
        }
        if found.processes.len() <= self.already_running {
            self.ours.extend(found.processes.iter().map(|process| process.pid));
        }
        self.found = Some(found);
        Ok(())
    }

    /// The memory of processes that were there before us, but that the driver does not list.
    pub fn unexplained_memory(&self) -> Option<Memory> {
        let found =
            self.found.as_ref().filter(|found| found.processes.is_empty() && self.already_running == 0)?;
        (found.memory_mib > IDLE_MIB).then(|| Memory::from_mib(found.memory_mib as u64))
    }

    pub async fn end(self) {
        let loaded = self.workers.into_iter().chain(self.strays).map(|worker| worker.link);
        end(loaded.chain(self.ahead.into_iter().map(|(_, link)| link))).await;
    }
}

async fn launch(site: &mut impl Site, member: &Member) -> Result<Link, ExperimentError> {
    site.launch(member)
        .await
        .map_err(|source| ExperimentError::Launch { class: member.class().clone(), source })
}

async fn end(links: impl IntoIterator<Item = Link>) {
    let ended: Vec<_> = links.into_iter().map(|link| link.ended).collect();
    futures::future::join_all(ended).await;
}
