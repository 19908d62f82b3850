//! Finds out whether the jobs of a GPU are why a pod there is observed over its budget, by holding them for a while.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tailgate_api::{Name, budget::Budget, pod::Pod};
use tailgate_verdict::{judge::Fault, rules::Rules, site::Site};

use super::Faults;
use crate::{
    Server,
    controller::observed,
    events::{Reason, reference},
};

/// The most of a hold that the histogram is read over. With the rest, a trial ends within the minute that a hold lasts.
const LONGEST_WINDOW: Duration = Duration::from_secs(48);
/// Until the agent has the order, and the requests that were queued have been answered.
const TAKES_EFFECT: Duration = Duration::from_secs(3);
/// Jobs that were released are tried again after this long, if the pod is still over its budget.
const REST: Duration = Duration::from_secs(600);

/// By the UID of the pod that is over its budget.
#[derive(Default)]
pub(super) struct Trials(HashMap<Name, Trial>);

struct Trial {
    began: Instant,
    budget: Arc<Budget>,
    /// Empty once they have been released.
    jobs: Vec<Arc<Pod>>,
}

impl Trials {
    pub fn held(&self) -> impl Iterator<Item = &Name> {
        self.0.values().flat_map(|trial| &trial.jobs).map(|job| &job.uid)
    }

    /// Returns the jobs of the trials that have ended against them.
    pub async fn advance(&mut self, server: &Arc<Server>, rules: &Rules, site: &Site) -> Faults {
        self.0.retain(|uid, trial| site.resident(uid).is_some() && trial.began.elapsed() < REST);
        let mut faults = Vec::new();
        for pod in &site.residents {
            let Some(trial) = self.0.get_mut(&pod.uid) else {
                self.0.extend(Trial::begin(server, rules, site, pod).map(|trial| (pod.uid.clone(), trial)));
                continue;
            };
            let window = trial
                .budget
                .spec
                .observe
                .as_ref()
                .map_or(LONGEST_WINDOW, |it| it.window.0.min(LONGEST_WINDOW));
            if trial.jobs.is_empty() || trial.began.elapsed() < TAKES_EFFECT + window {
                continue;
            }
            let has_recovered = observed::has_recovered(server, &trial.budget, pod, window).await;
            for job in trial.jobs.drain(..) {
                if has_recovered {
                    faults.push((job, Fault::Observed));
                } else {
                    let message = "Released: the pod on its GPU did not recover while this one was held.";
                    server.announce_soon(reference(&job), Reason::Released, message.into());
                }
            }
        }
        faults
    }
}

impl Trial {
    fn begin(server: &Server, rules: &Rules, site: &Site, pod: &Pod) -> Option<Self> {
        let policy = rules.policy(&pod.template);
        let is_over = |budget: &&Arc<Budget>| budget.observed_over.iter().any(|name| **name == *pod.name);
        let budget = policy.budgets.iter().find(is_over)?.clone();
        let jobs: Vec<_> = site.jobs_beside(pod).filter(|job| job.uid != pod.uid).cloned().collect();
        for job in &jobs {
            let message = "Held for up to a minute, because a pod on its GPU is observed over its budget.";
            server.announce_soon(reference(job), Reason::Held, message.into());
        }
        (!jobs.is_empty()).then(|| Self { began: Instant::now(), budget, jobs })
    }
}
