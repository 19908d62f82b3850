//! An experiment runs a plan on one GPU, and saves each run as it finishes.
//!
//! However it ends, its workers are ended before it returns, and the finished runs are a readable capture.

mod activity;
mod antagonists;
mod local;
mod measure;
mod member;
mod mps;
mod plan;
mod pool;
mod site;
mod warnings;

use std::{path::Path, time::Duration};

use itertools::Itertools;
pub use local::Local;
pub use member::Member;
pub use mps::{MpsDaemon, MpsError};
pub use plan::{Plan, PlanError, Timing};
use plan::{Purpose, Step};
use pool::Pool;
pub use site::{Conditions, Link, Site, SiteError};
use tailgate_api::units::{Class, Memory, Rate};

use crate::{
    capture::{Capture, Kind, Run, WriteError, Writer},
    steady::Unsteady,
    summary,
};

const POLL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum ExperimentError {
    #[error("{0}")]
    Gpu(String),
    #[error("{0}: {1}")]
    Worker(Class, String),
    /// The fault lies in the request that it was sent, and not in the workload.
    #[error("{0}: {1}")]
    Request(Class, String),
    #[error("cannot start a worker for {class}")]
    Launch { class: Class, source: SiteError },
    #[error("{0} is busy: {1} of its memory are in use. Profile on a GPU that nothing else uses")]
    Busy(String, Memory),
    #[error("the worker for {class} got {got}, and the others {ours}; they have to share one GPU")]
    Apart { class: Class, got: String, ours: String },
    #[error("the workers cannot start together: their orders keep arriving late")]
    Late,
    #[error("{0} answered no request in {1} s alone{2}")]
    Silent(Class, f64, String),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("interrupted")]
    Interrupted,
}

/// Progress, to show to the user.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Loading(Class),
    /// A run begins. `left` more are planned after it.
    Began {
        title: String,
        length: Duration,
        left: usize,
    },
    Elapsed(Duration),
    Saved {
        title: String,
        seconds: f64,
        warnings: Vec<String>,
    },
    /// A server fell behind at a load that the profiler chose, so that run is not kept.
    FellBehind(String),
    /// A run is not kept, and is measured again.
    Repeats {
        title: String,
        cause: Unsteady,
    },
    /// A neighbour could not be loaded, so one check is left out.
    Unchecked(String),
}

pub struct Ended {
    /// The runs that finished, if any did.
    pub capture: Option<Capture>,
    pub result: Result<(), ExperimentError>,
}

pub async fn run(
    site: &mut impl Site,
    plan: Plan,
    folder: &Path,
    mut tell: impl FnMut(Event),
    interrupt: impl Future<Output = ()>,
) -> Ended {
    let (mut pool, mut writer) = (Pool::new(site.conditions(), &plan), None);
    let result = tokio::select! {
        result = follow(site, plan, &mut pool, &mut writer, folder, &mut tell) => result,
        () = interrupt => Err(ExperimentError::Interrupted),
    };
    pool.end().await;
    let capture = writer.map(|writer| writer.capture().clone()).filter(|capture| !capture.runs.is_empty());
    Ended { capture, result }
}

async fn follow(
    site: &mut impl Site,
    mut plan: Plan,
    pool: &mut Pool,
    writer: &mut Option<Writer>,
    folder: &Path,
    tell: &mut impl FnMut(Event),
) -> Result<(), ExperimentError> {
    if plan.loads_at_once {
        pool.launch_ahead(site, &plan).await?;
    }
    while let Some(step) = plan.steps.pop_front() {
        match pool.gather(site, &step.members, &plan, tell).await {
            // A server may leave too little memory for a neighbour, and its profile is still of use.
            Err(error @ (ExperimentError::Worker(..) | ExperimentError::Launch { .. }))
                if step.purpose == Purpose::Check =>
            {
                tell(Event::Unchecked(error.to_string()));
                continue;
            }
            gathered => gathered?,
        }
        let writer = match (&mut *writer, &pool.found) {
            (Some(writer), _) => writer,
            (none, Some(found)) => {
                none.insert(Writer::create(folder, found.gpu.device.clone())?.under(plan.sharing))
            }
            (None, None) => continue,
        };
        let alone = if step.kind == Kind::Solo { " alone" } else { "" };
        let title = summary::title(step.members.iter().map(ToString::to_string)) + alone;
        tell(Event::Began { title: title.clone(), length: step.length, left: plan.steps.len() });
        let mut run = measure::measure(pool, &step, plan.timing, tell).await?;

        if step.purpose == Purpose::WarmUp {
            continue;
        }
        let first = &run.tenants[0];
        let served_per_second = first.requests.len() as f64 / run.seconds;
        let is_too_high = step.loads_left.is_some() && !summary::keeps_up(first, run.seconds);
        if step.repeats_left > 0
            && let Some(cause) = Unsteady::of(&run, writer.capture())
        {
            // The queue of an overloaded server looks like a stall, and only another run tells the two apart.
            if !is_too_high {
                tell(Event::Repeats { title, cause });
            }
            plan.steps.push_front(Step { repeats_left: step.repeats_left - 1, ..step });
            continue;
        }
        if is_too_high {
            tell(Event::FellBehind(title));
            plan.lower_load(&step, served_per_second);
            continue;
        }
        plan.raise_load(&step, served_per_second);
        run.warnings.extend(pool.workers.iter_mut().flat_map(|worker| worker.warnings.drain(..)).unique());
        check_answered(&run)?;
        let saved = Event::Saved { title, seconds: run.seconds, warnings: run.warnings.clone() };
        if step.purpose == Purpose::Check { writer.add_check(run) } else { writer.add(run) }?;
        tell(saved);
    }
    Ok(())
}

/// Stops the experiment if a class answered no request back to back, since no later run of it could be of use.
fn check_answered(run: &Run) -> Result<(), ExperimentError> {
    let tenant = &run.tenants[0];
    if run.kind != Kind::Solo || tenant.batch || tenant.rate() != Rate::MAX || !tenant.requests.is_empty() {
        return Ok(());
    }
    let why = if tenant.failed > 0 { run.warnings.iter().join("; ") } else { "raise --max-time".into() };
    Err(ExperimentError::Silent(tenant.class.clone(), run.seconds, format!(": {why}")))
}
