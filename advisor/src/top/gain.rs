//! What a cluster would gain if its batch work yielded. It takes the servers' profiles, and nothing installed.

use std::{fmt, sync::Arc};

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    Labels, keys,
    node::{Node, Pool},
    picker::Picker,
    pod::{Declared, Gpus, Pod, TemplateSpec},
    units::{Memory, MemoryNeed},
};
use tailgate_verdict::{judge::Judge, site::Site};

use crate::{Advisor, counted, pack::FreshPlanner, shape};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gain {
    /// The GPUs that have nothing but batch work which could yield, and one for each such pod that waits.
    pub batch_gpus: usize,
    /// How many of them the servers' idle time could stand in for, within every budget.
    pub gpus: f64,
    /// The GPUs whose idle time is not known, because a pod there has no profile.
    pub unknown_gpus: usize,
}

impl Advisor {
    pub(super) fn gain_by_lending(&self) -> Option<Gain> {
        let planner = FreshPlanner::new(self);
        let judge = planner.judge();
        let could_yield = |pod: &Pod| {
            judge.rules().policy(&pod.template).is_batch && shape::width(pod) == 1 && pod.gang.is_none()
        };
        let mut batch_gpus = self.cluster.waiting().filter(|pod| self.shows(pod) && could_yield(pod)).count();
        let (mut lenders, mut unknown_gpus) = (Vec::new(), 0);
        for site in self.world.sites().filter(|site| site.node.stack().is_none()) {
            for pool in site.node.pools.iter().filter(|pool| !pool.mps) {
                for pods in site.occupancy(pool).into_iter().filter(|pods| !pods.is_empty()) {
                    match judge.idle(site, &pods) {
                        _ if pods.iter().all(|pod| could_yield(pod) && !site.yields(pod)) => {
                            batch_gpus += usize::from(pods.iter().any(|pod| self.shows(pod)))
                        }
                        Some(idle) if idle > 0.0 => lenders.push((idle, pool, pods)),
                        Some(_) => {}
                        None => unknown_gpus += 1,
                    }
                }
            }
        }
        let has_servers = lenders.len() + unknown_gpus > 0;
        let idlest = lenders.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0));
        let open = idlest.filter(|(_, pool, pods)| takes_a_job(&judge, pool, pods)).take(batch_gpus);
        let gpus = open.fold(0.0, |sum, (idle, ..)| sum + idle);
        (batch_gpus > 0 && has_servers).then_some(Gain { batch_gpus, gpus, unknown_gpus })
    }
}

/// Whether these pods would keep their budgets beside a small job that yields, on one of the pool's GPUs.
fn takes_a_job(judge: &Judge, pool: &Pool, pods: &[&Arc<Pod>]) -> bool {
    // A GPU that is not shared yet would be, for the job.
    let replicas = pool.replicas.max(2);
    let pools = vec![Pool { gpus: 1, replicas, slots: replicas, ..pool.clone() }];
    let node = Node { picker: Picker::by_index(&pools, true), pools, ..Node::default() };
    let placed =
        pods.iter().filter_map(|pod| Some(Arc::new(judge.rules().placed(pod, &node, Gpus::new([0])?))));
    let site = Site { residents: placed.collect(), ..Site::empty(node) };
    let job = TemplateSpec {
        labels: Labels::from([(keys::YIELD.into(), "true".into())]),
        declared: Declared {
            gpu_memory: Some(MemoryNeed::Amount(Memory::from_mib(4096))),
            ..Declared::default()
        },
        ..TemplateSpec::one_replica(pool.resource.clone())
    };
    judge.opening(&site, &Pod::unnamed(Arc::new(job.into()))).open
}

impl fmt::Display for Gain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { batch_gpus, gpus, unknown_gpus } = *self;
        write!(f, "Batch work has or waits for {}. ", counted(batch_gpus, "GPU"))?;
        if gpus > 0.0 {
            write!(
                f,
                "If it yielded, the servers' idle time could do the work of about {gpus:.1} of them; \
                 `tailgate advise pack --yield` plans that for the jobs with the label {}.",
                keys::YIELD
            )?;
        } else {
            f.write_str("No server is known to have idle time that its budget could lend.")?;
        }
        if unknown_gpus > 0 {
            write!(
                f,
                " The idle time of {} is not known, for want of profiles.",
                counted(unknown_gpus, "GPU")
            )?;
        }
        Ok(())
    }
}
