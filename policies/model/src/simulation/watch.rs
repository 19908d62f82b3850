//! Collects the subject's latencies.
//!
//! A subject that is seldom there would spend the whole simulation waiting for its next request. So its neighbours
//! run without it, and each of its busy spells is played out on a copy of them, taken at a random moment. Poisson
//! arrivals see the neighbours just as such moments do.

use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use super::{
    arrivals::{Arrivals, Random},
    queue::Log,
    rare::Rare,
    scheduler::Scheduler,
    tally::LatencyCounts,
};

/// Above this load, what the subject does to its neighbours comes back to it, and it must stay among them.
const LIGHT_LOAD: f64 = 0.05;
/// The neighbours' turns from one copy to the next.
const MIN_STRIDE_STEPS: usize = 8;
const MAX_STRIDE_MS: f64 = 10_000.0;
const ALONE_PER_STEP: u64 = 2;

pub(super) struct Watch<'a> {
    pub scheduler: Scheduler<'a>,
    sampling: Option<Sampling<'a>>,
    rare: Rare,
    pub log: Log,
}

struct Sampling<'a> {
    neighbours: Scheduler<'a>,
    moment_ms: f64,
    stride_ms: f64,
    random: Random,
    weight: f64,
}

impl<'a> Watch<'a> {
    /// Warms up for one stretch, which shows how much time a stretch covers.
    pub fn new(mut scheduler: Scheduler<'a>, load: f64, stretch_steps: u64, mut log: Log) -> Self {
        let sampling = Sampling::if_worthwhile(&scheduler, load, &mut log);
        let mut watch = Self { rare: Rare::among(&mut scheduler, f64::INFINITY), scheduler, sampling, log };
        if let Some(sampling) = &mut watch.sampling
            && watch.scheduler.subject().ready_ms() > sampling.moment_ms
        {
            // The first request may be hours of its neighbours' turns away.
            sampling.next_spell(&mut watch.scheduler, &mut watch.rare, &mut watch.log);
        }
        let start_ms = watch.timeline().now_ms;
        watch.stretch(stretch_steps, |_, _| ());
        let stretch_ms = watch.timeline().now_ms - start_ms;
        watch.rare = Rare::among(watch.timeline(), stretch_ms);
        watch
    }

    fn timeline(&mut self) -> &mut Scheduler<'a> {
        self.sampling.as_mut().map_or(&mut self.scheduler, |sampling| &mut sampling.neighbours)
    }

    /// Whether the subject ended with a backlog that is a real part of the whole simulation.
    pub fn fell_behind(&self) -> bool {
        self.sampling.is_none() && self.scheduler.subject().backlog_ms() > self.scheduler.now_ms / 10.0
    }

    pub fn add_stretch(&mut self, steps: u64, tally: &mut LatencyCounts) {
        self.stretch(steps, |latency_ms, weight| tally.add(latency_ms, weight));
        tally.end_stretch();
    }

    fn stretch(&mut self, steps: u64, mut record: impl FnMut(f64, f64)) {
        let Self { scheduler, sampling, rare, log } = self;
        let end = log.steps + steps;
        if let [subject] = &mut scheduler.workers[..]
            && scheduler.jobs.is_none()
            && subject.demand.is_plain()
            && matches!(subject.queue.arrivals, Arrivals::Paced(_))
        {
            // Every DF divides by the solo latency, and this way a step's time buys several requests of it.
            scheduler.now_ms = subject.serve_alone(ALONE_PER_STEP * steps, log);
            log.latencies_ms.drain(..).for_each(|latency_ms| record(latency_ms, 1.0));
            log.steps = end;
        }
        while log.steps < end {
            let answered = scheduler.subject().queue.answered;
            scheduler.step(log);
            if log.latencies_ms.is_empty() && answered == scheduler.subject().queue.answered {
                continue;
            }
            let (subject, now_ms) = (scheduler.subject(), scheduler.now_ms);
            let (idle, settled) = (subject.idle_until(now_ms).is_some(), subject.backlog_ms() == 0.0);
            let weight = match sampling {
                Some(sampling) => sampling.weight,
                None => rare.skip(scheduler, now_ms, settled, log),
            };
            log.latencies_ms.iter().for_each(|&latency_ms| record(latency_ms, weight));
            log.latencies_ms.clear();
            if let Some(sampling) = sampling.as_mut().filter(|_| idle) {
                sampling.next_spell(scheduler, rare, log);
            }
        }
    }
}

impl<'a> Sampling<'a> {
    fn if_worthwhile(scheduler: &Scheduler<'a>, load: f64, log: &mut Log) -> Option<Self> {
        const TRIAL_STEPS: u64 = 2_000;
        let Arrivals::Paced(paced) = &scheduler.subject().queue.arrivals else { return None };
        if load > LIGHT_LOAD || scheduler.workers.len() == 1 {
            return None;
        }
        let mut neighbours = scheduler.clone();
        let (gap_ms, before, mut moment_ms) = (1.0 / paced.bursts_per_ms(), log.steps, 0.0);
        // The steps double in length, because a lone busy neighbour would use up all the time that one long step gave
        // it.
        let mut trial_ms = gap_ms.min(1.0);
        while log.steps < before + TRIAL_STEPS && moment_ms < MAX_STRIDE_MS * TRIAL_STEPS as f64 {
            neighbours.run_without_subject(moment_ms + trial_ms, before + TRIAL_STEPS, log);
            moment_ms =
                if log.steps < before + TRIAL_STEPS { moment_ms + trial_ms } else { neighbours.now_ms };
            trial_ms *= 2.0;
        }
        let stride_steps = (2 * scheduler.workers.len()).max(MIN_STRIDE_STEPS) as f64;
        let stride_ms = (stride_steps * moment_ms / (log.steps - before).max(1) as f64).min(MAX_STRIDE_MS);
        let random = Random::seed_from_u64(0);
        (gap_ms > 2.0 * stride_ms).then_some(Self { neighbours, moment_ms, stride_ms, random, weight: 0.0 })
    }

    fn next_spell(&mut self, scheduler: &mut Scheduler<'a>, rare: &mut Rare, log: &mut Log) {
        self.moment_ms += self.stride_ms * self.random.sample::<f64, _>(Exp1);
        self.neighbours.run_without_subject(self.moment_ms, log.steps + 100_000, log);
        scheduler.rejoin(&self.neighbours, self.moment_ms);
        log.steps += 2 * scheduler.workers.len() as u64;
        if let Some(jobs) = &mut scheduler.jobs {
            jobs.reseed(&mut self.random);
        }
        self.weight = rare.skip(&mut self.neighbours, self.moment_ms, true, log);
    }
}
