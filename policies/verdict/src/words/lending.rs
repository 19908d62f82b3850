//! Says that a pod yields or lends, or why it does not.

use std::{fmt, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    keys, list,
    pod::{Pod, Role},
    report::Lapse,
    units::Millis,
};

use super::{Judged, Words};
use crate::{
    judge::{Fault, Standing},
    lending::NoRole,
    site::Site,
};

impl Words<'_> {
    /// The part that the pod plays in lending, and its speed.
    pub(super) fn lending(&self, site: &Site, standing: &Standing) -> Vec<String> {
        let role = match self.judge.rules().role_on(site, self.pod) {
            Ok(Role::Job { memory }) => Some(format!(
                "It yields to the servers of its GPU, keeps to {memory} of its memory, and is evicted if a server \
                 needs its place."
            )),
            _ => self.beside_jobs(site, self.pod, &standing.neighbours),
        };
        let speed = standing.speed.filter(|&speed| speed < 1.0);
        let speed = speed.map(|speed| format!("It runs at about {:.0}% of its speed alone.", 100.0 * speed));
        speed.into_iter().chain(role).chain(self.known_time_to_yield(site, self.pod)).collect()
    }

    /// Why a job that has not been measured counts at another time than the usual one.
    fn known_time_to_yield(&self, site: &Site, job: &Pod) -> Option<String> {
        let is_measured = site.library(job).is_some_and(|seen| seen.time_to_yield.is_some());
        let time = self.judge.rules().policy(&job.template).known_time_to_yield().filter(|_| !is_measured)?;
        Some(format!("It counts as taking {} to yield, as a like pod lately did.", Millis(time.0)))
    }

    /// The pods on these nodes that a waiting server may have evicted.
    pub(super) fn borrowers(&self, nodes: &[Judged]) -> Option<String> {
        let residents = nodes
            .iter()
            .filter(|(_, verdict)| verdict.opening.eligible)
            .flat_map(|(site, _)| &site.residents);
        let names =
            residents.filter(|pod| self.may_reclaim(pod)).map(|pod| self.name(pod)).unique().collect_vec();
        (!names.is_empty())
            .then(|| format!("Evicted for it if that makes room, because they yield: {}.", list(&names)))
    }

    pub(super) fn may_reclaim(&self, resident: &Pod) -> bool {
        let rules = self.judge.rules();
        rules.is_reclaimable(resident)
            && rules.may_reclaim(self.pod)
            && resident.template.priority <= self.pod.template.priority
    }

    /// Whether the neighbours that yield do so to this budgeted pod.
    pub(super) fn beside_jobs(&self, site: &Site, server: &Pod, neighbours: &[Arc<Pod>]) -> Option<String> {
        let rules = self.judge.rules();
        let jobs = neighbours.iter().filter(|pod| matches!(rules.role_on(site, pod), Ok(Role::Job { .. })));
        let (jobs, name) = (jobs.map(|job| self.name(job)).unique().collect_vec(), self.name(server));
        match Some(rules.role_on(site, server)).filter(|_| !jobs.is_empty())? {
            Ok(Role::Server) => Some(format!("Yielding to {name}: {}.", list(&jobs))),
            Ok(Role::Job { .. }) | Err(NoRole::NotAsked) => None,
            Err(_) if self.is_hidden(server.namespace()) => Some(format!("Nothing yields to {name}.")),
            Err(why) => Some(format!(
                "Nothing yields to {name}, because {why}; so {} {} as always busy.",
                list(&jobs),
                if jobs.len() == 1 { "counts" } else { "count" }
            )),
        }
    }
}

impl fmt::Display for NoRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAsked => write!(f, "it has neither a budget nor the label {}", keys::YIELD),
            Self::Audit => write!(f, "tailgate is in audit mode"),
            Self::Never => write!(f, "its budget does not lend (lend: Never, or maxDF: 1)"),
            Self::Budgeted => write!(f, "a pod cannot both yield and have a budget, and the budget wins"),
            Self::DisruptionBudget(name) => {
                write!(f, "the PodDisruptionBudget {name} could keep it from giving its GPU back")
            }
            Self::Gang => write!(f, "it is a member of a gang"),
            Self::SeveralGpus => write!(f, "it asks for several GPUs"),
            Self::Stack(name) => write!(f, "{name} hands out the node's GPUs"),
            Self::NodeDoesNotLend => write!(f, "no agent lends the node's GPUs (agent.yield)"),
            Self::Mps => write!(f, "the GPU is shared through MPS"),
            Self::Unshared => write!(f, "the GPU is not shared"),
            Self::NoMemory => write!(f, "nothing tells its GPU memory: declare {}", keys::GPU_MEMORY),
            Self::BoundWithout => {
                write!(f, "it was started without tailgate's library, which a new pod would get")
            }
            Self::Lapse(lapse) => Fault::Lapse(*lapse).fmt(f),
            Self::Offender(fault) => {
                write!(f, "a pod with the same images, commands and declaration was lately evicted ({fault})")
            }
        }
    }
}

/// The words follow "because". They name no pod, since it may be another team's.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lapse(Lapse::NotGiven) => write!(f, "the agent could not give it tailgate's library"),
            Self::Lapse(Lapse::NotLoaded) => write!(f, "it uses the GPU without tailgate's library"),
            Self::Lapse(Lapse::Unsupported) => write!(f, "tailgate's library cannot follow its program"),
            Self::Lapse(Lapse::OverMemory) => write!(f, "it has taken more GPU memory than it may"),
            Self::Slow(time) => {
                write!(f, "it takes {} to yield, which breaks a budget on its GPU", Millis(time.0))
            }
            Self::NoSignal => write!(f, "it breaks the budget of a pod on its GPU that does not signal"),
            Self::Observed => {
                write!(f, "a pod on its GPU was observed over its budget until this one was held")
            }
        }
    }
}
