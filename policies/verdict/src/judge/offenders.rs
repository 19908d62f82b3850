//! Which yielding pods have to leave, by what the node agent has seen of them.
//!
//! Only what was measured counts against a job. A missing profile, a stale report or a time to yield that is still
//! assumed evicts nobody.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    offender::Offence,
    pod::{Pod, Role},
    report::Lapse,
    units::Span,
};

use super::{Harm, Judge};
use crate::site::Site;

/// A budget that is broken without the jobs too is blamed on them only if they add a tenth.
const BLAMED_FROM: f64 = 1.1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Lapse(Lapse),
    /// This time to yield breaks a budget on its GPU.
    Slow(Span),
    /// It breaks the budget of a pod that does not signal.
    NoSignal,
    /// A pod that was observed over its budget recovered while the job was held.
    Observed,
}

impl Fault {
    /// What counts against later pods of the same program. `None` where the fault was not the job's.
    pub fn offence(self) -> Option<Offence> {
        match self {
            Self::Lapse(Lapse::NotGiven) | Self::NoSignal => None,
            Self::Lapse(lapse) => Some(Offence::Lapse(lapse)),
            Self::Slow(time) => Some(Offence::TimeToYield(time)),
            Self::Observed => Some(Offence::Observed),
        }
    }
}

impl Site {
    /// The residents that were bound as jobs, and are not leaving.
    pub fn jobs(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let is_job = |pod: &&Arc<Pod>| matches!(pod.template.role(), Some(Role::Job { .. }));
        self.residents.iter().filter(|pod| !pod.terminating).filter(is_job)
    }

    /// Those of them that are known to be on the pod's GPU.
    pub fn jobs_beside(&self, pod: &Pod) -> impl Iterator<Item = &Arc<Pod>> {
        let own = self.gpus_of(pod);
        self.jobs().filter(move |job| {
            let both = own.zip(self.gpus_of(job));
            both.is_some_and(|(own, its)| its.indexes().iter().any(|gpu| own.indexes().contains(gpu)))
        })
    }

    /// The jobs that fail their role. It takes no simulation.
    pub fn lapsed_jobs(&self) -> Vec<(Arc<Pod>, Fault)> {
        self.jobs().filter_map(|job| Some((job.clone(), Fault::Lapse(self.library(job)?.lapse?)))).collect()
    }
}

impl Judge<'_> {
    /// The fewest jobs, the slowest first, that have to leave for the budgets of the site's pods to be kept.
    pub fn harmful_jobs(&self, site: &Site) -> Vec<(Arc<Pod>, Fault)> {
        let time = |job: &Pod| site.library(job).filter(|seen| seen.lapse.is_none())?.time_to_yield;
        let is_job = |pod: &Pod| matches!(pod.template.role(), Some(Role::Job { .. }));
        let mut left = site.without(|pod| is_job(pod) && (pod.terminating || time(pod).is_none()));
        let mut harmful = Vec::new();
        let is_budgeted =
            |pod: &&Arc<Pod>| !is_job(pod) && !self.rules.policy(&pod.template).budgets.is_empty();
        for server in
            site.residents.iter().filter(|pod| site.node.lends() && !pod.terminating).filter(is_budgeted)
        {
            let jobs = left.jobs_beside(server).filter_map(|job| Some((time(job)?, job.clone())));
            let mut jobs = jobs.sorted_by_key(|(time, job)| (*time, job.created)).collect_vec();
            let without_jobs = left.without(is_job);
            let is_harmed = |site: &Site| {
                self.excess(site, server).is_some_and(|with| {
                    self.excess(&without_jobs, server).is_none_or(|without| with > BLAMED_FROM * without)
                })
            };
            while let Some((time, job)) = jobs.pop().filter(|_| is_harmed(&left)) {
                left = left.without(|pod| pod.uid == job.uid);
                let signals = self.rules.role_on(site, server) == Ok(Role::Server);
                harmful.push((job, if signals { Fault::Slow(time) } else { Fault::NoSignal }));
            }
        }
        harmful
    }

    /// How far the pod's predicted latency is over the worst of its enforced budgets.
    fn excess(&self, site: &Site, pod: &Pod) -> Option<f64> {
        let breaches = self.standing(site, pod).breaches.into_iter();
        let breaches =
            breaches.filter(|breach| breach.enforced && matches!(breach.harm, Harm::Latency { .. }));
        breaches.map(|breach| breach.excess()).reduce(f64::max)
    }
}
