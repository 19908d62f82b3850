//! Checks a pod's latency against its budgets, in the worst group of pods that it can share a GPU with.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use tailgate_api::{
    budget::{Action, Budget},
    units::Measure,
};
use tailgate_model::{Crowd, Effort, Gpu, Latency, Limit};

use super::{Breach, Forecast, Harm, Unpredictable, breach, pool_check::PoolCheck, seating::Group};

/// When a forecast's figures have to be exact. A verdict needs none for a pod that is within its limit.
#[derive(Clone, Copy)]
pub(super) enum Figures {
    Always,
    IfOver,
}

impl PoolCheck<'_> {
    pub fn latency_breaches(
        &self,
        subject: usize,
        groups: impl Iterator<Item = Group>,
        joiner: Option<usize>,
    ) -> Vec<Breach> {
        let load = &self.loads[subject];
        let mut breaches = Vec::new();
        if load.policy.budgets.is_empty() || load.is_job() {
            return breaches;
        }
        // A pod that may close no GPU still looks for a place within its own budget.
        let is_newcomer = joiner.is_some() && subject + 1 == self.loads.len();
        let is_protected = is_newcomer || !self.judge.rules.unprotected().contains(&load.pod.uid);
        for group in groups {
            for budget in &load.policy.budgets {
                let harm = self.harm(subject, &group, budget, joiner.is_some());
                let guessed = || self.guessed_neighbours(subject, &group, budget, joiner?);
                let Some((harm, neighbours)) = harm.or_else(guessed) else { continue };
                let enforced = is_protected && budget.spec.action != Action::Annotate;
                let breach =
                    Breach { victim: self.pod(subject), harm, neighbours: self.pods(neighbours), enforced };
                breach::merge(&mut breaches, [breach]);
            }
        }
        breaches
    }

    fn harm(
        &self,
        subject: usize,
        group: &Group,
        budget: &Arc<Budget>,
        joined: bool,
    ) -> Option<(Harm, Vec<usize>)> {
        let others = || Some(group.others(subject).collect_vec()).filter(|others| !others.is_empty());
        if joined && budget.observed_over.iter().any(|name| **name == *self.loads[subject].pod.name) {
            return Some((Harm::Observed { budget: budget.clone() }, others()?));
        }
        match self.forecast(subject, group, budget.measure(), Limit::of(budget), Figures::IfOver) {
            Err(why) => Some((Harm::Unpredictable { budget: budget.clone(), why }, others()?)),
            Ok(None) => None,
            Ok(Some((forecast, _))) if Limit::of(budget).allows(&forecast.prediction) => None,
            Ok(Some((forecast, neighbours))) => {
                Some((Harm::Latency { budget: budget.clone(), forecast }, neighbours))
            }
        }
    }

    /// The pods of unknown memory that the joiner brings together with the subject. MPS keeps each to its share.
    fn guessed_neighbours(
        &self,
        subject: usize,
        group: &Group,
        budget: &Arc<Budget>,
        joiner: usize,
    ) -> Option<(Harm, Vec<usize>)> {
        let met = group.others(subject).filter(|&other| subject == joiner || other == joiner);
        let guessed =
            met.filter(|&other| !self.pool.mps && self.loads[other].is_wholly_unknown()).collect_vec();
        (!guessed.is_empty()).then(|| (Harm::GuessedNeighbour { budget: budget.clone() }, guessed))
    }

    /// The subject's latency in its worst group, and the other pods in it. `None` on a cache miss.
    pub fn forecast(
        &self,
        subject: usize,
        group: &Group,
        measure: Measure,
        limit: Limit,
        figures: Figures,
    ) -> Result<Option<(Forecast, Vec<usize>)>, Unpredictable> {
        let load = &self.loads[subject];
        let gpu = self.setup.as_ref().and_then(|setup| self.judge.rules.catalog().gpu(setup));
        let (Some(gpu), Some(profile)) = (gpu, load.profile) else {
            return Err(load.unprofiled(self.setup.as_ref()));
        };
        if !profile.has(measure.metric) {
            return Err(Unpredictable::NoMetric);
        }
        self.check_shared_as_profiled(subject, group)?;
        Ok(self.simulate(gpu, subject, group, measure, limit, figures))
    }

    /// The GPU is time-sliced, or under MPS each process has the part of it that its profile was measured with.
    fn check_shared_as_profiled(&self, subject: usize, group: &Group) -> Result<(), Unpredictable> {
        let request = |load: usize| &self.loads[load].pod.template.gpu_request;
        let mut ways = group
            .others(subject)
            .flat_map(|other| [other, subject])
            .filter_map(|load| request(load).sharing.clone());
        if let Some(way) = ways.next() {
            return Err(Unpredictable::OtherSharing(way));
        }
        if !self.pool.mps {
            return Ok(());
        }
        if request(subject).lowers_mps_cap {
            return Err(Unpredictable::OwnMpsCap);
        }
        // Each process is a client with a cap of its own. Once the caps add up to more than the GPU, a client may
        // wait for whole kernels of another. On GKE, a container's replicas multiply its cap.
        let clients = |&load: &usize| {
            let replicas = self.loads[load].containers(self.pool).map(|container| container.replicas).max();
            replicas.unwrap_or(1).max(1) as usize * self.loads[load].contexts.len()
        };
        let joining: usize = group.candidates.iter().map(clients).k_largest(group.seats).sum();
        let sure: usize = group.fixed.iter().chain([&subject]).map(clients).sum();
        if sure + joining <= self.pool.replicas as usize {
            Ok(())
        } else {
            Err(Unpredictable::MpsOvercommitted)
        }
    }

    fn simulate(
        &self,
        gpu: &Gpu,
        subject: usize,
        group: &Group,
        measure: Measure,
        limit: Limit,
        figures: Figures,
    ) -> Option<(Forecast, Vec<usize>)> {
        let (tenant, siblings) = self.loads[subject].contexts.split_first()?;
        let contexts = |load: &usize| &self.loads[*load].contexts;
        let beside =
            |loads: &[usize]| siblings.iter().chain(loads.iter().flat_map(contexts)).cloned().collect_vec();
        let ask = |crowd: &Crowd, limit, figures| {
            let (predictor, effort) = (self.judge.predictor, self.judge.effort);
            let exact = || predictor.worst(gpu, tenant, crowd, measure, limit, effort);
            let worst = match figures {
                Figures::IfOver => {
                    predictor.rough_bound(gpu, tenant, crowd, measure, limit, effort).and_then(|rough| {
                        let is_explained = self.judge.explains && !limit.allows(&rough.prediction);
                        if is_explained { exact() } else { Some(rough) }
                    })
                }
                Figures::Always => exact(),
            };
            if worst.is_none() {
                self.judge.note_miss();
            }
            worst
        };

        // "Alone" is the pod with the GPU to itself, all the contexts that it surely has there included.
        let surely_there = group.fixed.iter().chain(group.candidates.iter().filter(|_| self.pool.gpus == 1));
        let own = beside(&surely_there.copied().filter(|&load| load == subject).collect_vec());
        let is_alone = group.others(subject).next().is_none();
        let mut alone = None;
        if is_alone || !own.is_empty() {
            alone = Some(ask(
                &Crowd { fixed: own.clone(), candidates: Vec::new(), seats: 0 },
                limit,
                Figures::Always,
            )?);
        }
        let solo = alone.as_ref().map(|alone| alone.prediction.shared.map(|latency| latency.estimate));

        let (mut worst, met) = match alone.filter(|_| is_alone) {
            Some(mut alone) => {
                alone.prediction.shared = solo.flatten().map(|solo| Latency { estimate: solo, upper: solo });
                (alone, Vec::new())
            }
            None => {
                let candidates = group.candidates.iter().map(|load| contexts(load).clone()).collect();
                let crowd = Crowd { fixed: beside(&group.fixed), candidates, seats: group.seats };
                let worst = ask(&crowd, solo.flatten().map_or(limit, |solo| against(limit, solo)), figures)?;
                let chosen = worst.chosen.iter().map(|&candidate| &group.candidates[candidate]);
                let met = group.fixed.iter().chain(chosen).copied().collect_vec();
                (worst, met)
            }
        };
        if let Some(solo) = solo {
            worst.prediction.solo = solo;
            worst.prediction.shared = worst.prediction.shared.filter(|_| solo.is_some());
        }
        let is_wanted = self.judge.explains && self.judge.effort != Effort::Cached;
        let sustainable = (worst.prediction.shared.is_none() && is_wanted).then(|| {
            self.judge.predictor.sustainable_rate(gpu, tenant, &if is_alone { own } else { beside(&met) })
        });
        let forecast = Forecast {
            measure,
            prediction: worst.prediction,
            settled: worst.settled,
            sustainable: sustainable.flatten(),
        };
        Some((forecast, met.into_iter().filter(|&load| load != subject).collect()))
    }
}

/// The limit as a latency, for a pod whose own contexts make it slower alone than its class is.
fn against(limit: Limit, solo: Duration) -> Limit {
    let by_df = limit.df.and_then(|df| Duration::try_from_secs_f64(solo.as_secs_f64() * df.get()).ok());
    Limit { df: None, latency: by_df.into_iter().chain(limit.latency).min() }
}
