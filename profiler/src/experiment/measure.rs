//! One run: its workers start together, and stop when every estimate is stable or the time is up.

use std::time::Duration;

use itertools::Itertools;
use tailgate_api::units::Rate;
use tokio::time::Instant;

use super::{
    Event, ExperimentError, Member, POLL, Timing,
    activity::Readings,
    plan::{Purpose, Step},
    pool::Pool,
    warnings,
};
use crate::{
    capture::{Kind, Request, Run, Tenant},
    stats::Estimate,
    worker::{Done, Order, Report, RunOrder},
    workload::Workload,
};

const JUDGE_EVERY: Duration = Duration::from_millis(500);
/// How long past its end a run may take before a worker counts as hung.
const OVERTIME: Duration = Duration::from_secs(60);
const ATTEMPTS: u32 = 6;

/// What one worker has reported of a run.
#[derive(Default)]
struct Gathered {
    began: bool,
    requests: Vec<Request>,
    done: Option<Done>,
}

pub(super) async fn measure(
    pool: &mut Pool,
    step: &Step,
    timing: Timing,
    tell: &mut impl FnMut(Event),
) -> Result<Run, ExperimentError> {
    for _ in 0..ATTEMPTS {
        let mut readings = Readings::default();
        let (gathered, stable) = attempt(pool, step, timing, &mut readings, tell).await?;
        let results: Vec<_> =
            gathered.into_iter().filter_map(|one| Some((one.requests, one.done?))).collect();
        let Some(late) = results.iter().filter_map(|(_, done)| done.late).max() else {
            return Ok(assemble(pool, step, results, &readings, stable));
        };
        pool.conditions.lead = (pool.conditions.lead + late) * 2;
    }
    Err(ExperimentError::Late)
}

async fn attempt(
    pool: &mut Pool,
    step: &Step,
    timing: Timing,
    readings: &mut Readings,
    tell: &mut impl FnMut(Event),
) -> Result<(Vec<Gathered>, bool), ExperimentError> {
    let ahead = pool.conditions.lead + timing.warm_up;
    let (start, start_here) = (pool.workers_now() + ahead, Instant::now() + ahead);
    let workers = &mut pool.workers[..step.members.len()];
    for (index, (worker, member)) in workers.iter().zip(&step.members).enumerate() {
        worker.send(&Order::Run(RunOrder {
            start,
            warm_up: timing.warm_up,
            length: step.length,
            rate: member.rate,
            burst: member.burst,
            seed: member.seed_after(&step.members[..index]),
            watch: index == 0,
            dcgm_exporter: pool.conditions.dcgm_exporter.clone(),
        }));
    }
    let timeouts = step.members.iter().filter_map(|member| match member.workload() {
        Workload::Server(server) => Some(server.timeout),
        _ => None,
    });
    let limit = (step.length + OVERTIME).saturating_add(timeouts.max().unwrap_or_default());

    let mut gathered: Vec<Gathered> = workers.iter().map(|_| Gathered::default()).collect();
    let (mut stable, mut stopped, mut judged) = (false, false, Instant::now());
    while let Some(waiting) = gathered.iter().position(|one| one.done.is_none()) {
        let elapsed = start_here.elapsed();
        if elapsed > limit {
            return Err(workers[waiting].failure("its worker stopped answering"));
        }
        tell(Event::Elapsed(elapsed));
        if !stopped && elapsed < step.length && workers.iter().any(|worker| worker.run().is_some()) {
            readings.take_if_due(elapsed);
        }
        tokio::time::sleep(POLL).await;
        for (worker, one) in workers.iter_mut().zip(&mut gathered) {
            while let Some(report) = worker.poll()? {
                match report {
                    Report::Began => one.began = true,
                    Report::Requests(requests) => one.requests.extend(requests),
                    Report::Done(done) => one.done = Some(done),
                    _ => {}
                }
            }
        }
        if !stable && (timing.shortest()..step.length).contains(&elapsed) && judged.elapsed() > JUDGE_EVERY {
            (stable, judged) = (is_stable(step, &gathered, timing.tolerance), Instant::now());
        }
        // In a cluster, an order that replaced one still on its way would leave that worker waiting.
        let all_began = gathered.iter().all(|one| one.began);
        let late = gathered.iter().flat_map(|one| &one.done).any(|done| done.late.is_some());
        if all_began && (stable || late) && !std::mem::replace(&mut stopped, true) {
            workers.iter().for_each(|worker| worker.send(&Order::Stop));
        }
    }
    Ok((gathered, stable))
}

/// Copies of one tenant are pooled, as they are in the summary.
fn is_stable(step: &Step, gathered: &[Gathered], tolerance: f64) -> bool {
    let is_tight = |member: &Member| {
        let copies = step.members.iter().zip(gathered).filter(|(other, _)| *other == member);
        let requests = copies.flat_map(|(_, one)| &one.requests);
        let in_order = requests.sorted_by(|a, b| a.arrival_ms.total_cmp(&b.arrival_ms));
        let latencies: Vec<_> = in_order.map(Request::response_ms).collect();
        Estimate::of(&latencies, 0.99).is_some_and(|p99| p99.is_within(tolerance))
    };
    let mut timed = step.members.iter().dedup().filter(|member| !member.is_batch_command()).peekable();
    step.purpose == Purpose::Run
        && matches!(step.kind, Kind::Solo | Kind::Mix)
        && timed.peek().is_some()
        && timed.all(is_tight)
}

fn assemble(
    pool: &mut Pool,
    step: &Step,
    results: Vec<(Vec<Request>, Done)>,
    readings: &Readings,
    stable: bool,
) -> Run {
    // Once the first tenant has stopped, the rest are no longer in this mix.
    let end_ms = results.iter().map(|(_, done)| done.ran_ms.floor()).fold(f64::INFINITY, f64::min).max(1.0);
    let mut run = Run::new(step.kind, end_ms / 1e3, Vec::new());
    run.stopped = Some(if stable { "stable" } else { "time limit" }.into());
    let mut dones = Vec::new();
    for ((member, worker), (mut requests, done)) in step.members.iter().zip(&mut pool.workers).zip(results) {
        requests.retain(|request| request.end_ms <= end_ms);
        requests.sort_by(|a, b| a.arrival_ms.total_cmp(&b.arrival_ms));
        let mut tenant = Tenant::new(member.class().clone(), member.rate);
        (tenant.requests, tenant.pauses, tenant.failed) = (requests, done.pauses.clone(), done.failed);
        (tenant.command, tenant.image) = (member.workload().command(), member.definition.image.clone());
        tenant.command_digest = member.definition.command_digest();
        (tenant.batch, tenant.burst, tenant.yields) =
            (member.is_batch_command(), member.burst, member.yields());
        tenant.activity = worker.run().and_then(|run| readings.of(run));
        tenant.named = step.kind == Kind::Solo && step.loads_left.is_none() && member.rate != Rate::MAX;
        if step.kind != Kind::Mix && tenant.is_workload() {
            tenant.memory = worker.grow(done.watched.peak_growth_mib, done.watched.last_growth_mib);
        }
        let samples = done.watched.samples.iter().filter(|sample| (0.0..=end_ms).contains(&sample.at_ms));
        run.samples.extend(samples.cloned());
        run.tenants.push(tenant);
        dones.push(done);
    }
    run.warnings = warnings::find(pool, &run, &dones);
    run
}
