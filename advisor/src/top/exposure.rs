//! Finds servers that share a GPU with batch jobs. It needs no label, budget or profile: a pod's owner shows its role.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{Name, list, pod::Pod, units::Rate};
use tailgate_verdict::{judge::Standing, site::Site, words};

use crate::{Advisor, shape};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    pub node: Name,
    pub server: String,
    pub batch: Vec<String>,
    /// False on a node with several GPUs, where they may have got different ones.
    pub certain: bool,
    /// The server's DF, where it has a profile.
    pub df: Option<String>,
    /// The server has a budget, which is broken.
    pub budgeted: bool,
    #[serde(skip)]
    workload: String,
}

#[derive(PartialEq, Eq)]
pub(super) enum Role {
    Server,
    Batch,
}

impl Advisor {
    /// A server whose budget holds is left out.
    pub(super) fn exposures(&self, site: &Site, standings: &[Standing]) -> Vec<Exposure> {
        let exposure = |(pod, standing): (&Pod, &Standing)| {
            let budgeted = !self.world.rules.policy(&pod.template).budgets.is_empty();
            let is_safe = budgeted && standing.breaches.is_empty();
            let batch = standing.neighbours.iter().filter(|other| self.role(other) == Some(Role::Batch));
            let signals = self.world.rules.role_on(site, pod).is_ok();
            let batch = batch.filter(|other| !(signals && site.yields(other)));
            let batch = batch.map(ToString::to_string).collect_vec();
            (self.shows(pod) && self.role(pod) == Some(Role::Server) && !is_safe && !batch.is_empty()).then(
                || Exposure {
                    node: site.node.name.clone(),
                    server: pod.to_string(),
                    batch,
                    certain: site.node.pools.iter().all(|pool| pool.gpus == 1),
                    df: standing.df().map(words::df),
                    budgeted,
                    workload: shape::workload(pod),
                },
            )
        };
        site.residents.iter().map(|pod| &**pod).zip(standings).filter_map(exposure).collect()
    }

    pub(super) fn role(&self, pod: &Pod) -> Option<Role> {
        const SERVERS: [&str; 6] =
            ["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet", "Rollout", "LeaderWorkerSet"];
        let policy = self.world.rules.policy(&pod.template);
        let owner = pod.template.owner.as_ref().map_or("", |owner| &owner.kind);
        match policy.declared.rate {
            _ if !policy.budgets.is_empty() => Some(Role::Server),
            _ if shape::is_job(pod) => Some(Role::Batch),
            Some(rate) if rate == Rate::MAX => Some(Role::Batch),
            Some(_) => Some(Role::Server),
            None => SERVERS.contains(&owner).then_some(Role::Server),
        }
    }
}

impl Exposure {
    /// A line for each workload: its first such pod, and how many more it has.
    pub fn summary(all: &[Self]) -> Vec<String> {
        let counts = all.iter().counts_by(|one| &one.workload);
        let line = |first: &Self| match counts[&first.workload] - 1 {
            0 => first.to_string(),
            more => format!("{first}; likewise {more} more of {}", first.workload),
        };
        all.iter().unique_by(|one| &one.workload).map(line).collect()
    }
}

impl fmt::Display for Exposure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shares = if self.certain { "shares" } else { "may share" };
        write!(f, "{}: {} {shares} a GPU with {}", self.node, self.server, list(&self.batch))?;
        self.df.iter().try_for_each(|df| write!(f, " (DF {df})"))
    }
}
