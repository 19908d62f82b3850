//! How fast batch work runs beside its neighbours, and how much a newcomer crowds it. None of this takes a simulation.

use itertools::Itertools;
use tailgate_api::pod::Pod;

use super::{Crowding, Judge, pool_check::PoolCheck, seating::Group};
use crate::{site::Site, vacancy::choices};

/// What a pod that is no batch work is taken to cost the batch work that it joins: one that is always busy, and a
/// server. Only the order matters, and a figure for each neighbour would cost a prediction for each.
const BY_BUSY_POD: Crowding = 50;
const BY_SERVER: Crowding = 10;

impl Judge<'_> {
    /// A resident's throughput as a share of that alone, in the worst group that it can be in. `None` unless it is batch
    /// work.
    pub fn speed(&self, site: &Site, pod: &Pod) -> Option<f64> {
        let speeds = self.checks(site).filter_map(|check| {
            let subject = check.loads.iter().position(|load| load.pod.uid == pod.uid)?;
            let load = &check.loads[subject];
            (load.policy.is_batch || load.is_job()).then(|| check.speed(subject))
        });
        speeds.reduce(f64::min)
    }

    /// The crowding of the pod on its GPUs, or on the best that the node could choose for it, whatever the budgets say.
    pub fn crowding(&self, site: &Site, pod: &Pod) -> Crowding {
        if self.rules.settings().max_busy_per_gpu == Some(0) {
            return 0;
        }
        let located = choices(site, pod).into_iter().filter_map(|choice| choice.gpus);
        located
            .map(|gpus| self.crowding(site, &self.rules.placed(pod, &site.node, gpus)))
            .min()
            .unwrap_or_else(|| {
                let pools = site.node.pools.iter().filter(|pool| site.is_tenant(pod, pool));
                let checks = pools
                    .flat_map(|pool| PoolCheck::all(self, site, pool, Some(pod), pool.next_allocation()));
                checks.map(|check| check.crowding()).max().unwrap_or(0)
            })
    }
}

impl PoolCheck<'_> {
    fn crowding(&self) -> Crowding {
        let newcomer = self.loads.len() - 1;
        if let Some(most) = self.judge.rules.settings().max_busy_per_gpu {
            return self.is_past(newcomer, most).into();
        }
        let load = &self.loads[newcomer];
        // A job that yields has agreed to give way.
        let is_slowed = |other: usize| self.loads[other].policy.is_batch && !self.loads[other].is_job();
        let groups = || self.seating.groups(newcomer, None);
        match groups().any(|group| group.others(newcomer).any(is_slowed)) {
            _ if load.policy.is_batch && load.is_always_busy() => {
                (100.0 * (1.0 - self.speed(newcomer))).ceil() as Crowding
            }
            true if load.is_always_busy() => BY_BUSY_POD,
            true => BY_SERVER,
            false
                if load.policy.is_batch && groups().any(|group| group.others(newcomer).next().is_some()) =>
            {
                BY_SERVER
            }
            false => 0,
        }
    }

    /// The newcomer is always busy, and makes more than `most` such pods share a GPU.
    fn is_past(&self, newcomer: usize, most: u32) -> bool {
        let is_busy = |load: &usize| self.loads[*load].is_always_busy();
        let busy = match self.seating.is_unlocated(newcomer) {
            true => (0..=newcomer).filter(is_busy).count().div_ceil(self.pool.gpus as usize),
            false => {
                let groups = self.seating.groups(newcomer, None);
                groups.map(|group| 1 + group.others(newcomer).filter(is_busy).count()).max().unwrap_or(1)
            }
        };
        is_busy(&newcomer) && busy > most as usize
    }

    /// The subject's throughput as a share of that alone, beside the neighbours that slow it most.
    fn speed(&self, subject: usize) -> f64 {
        let gpu =
            self.setup.as_ref().and_then(|setup| self.judge.rules.catalog().gpu(setup)).map(|gpu| &**gpu);
        let Some((tenant, siblings)) = self.loads[subject].contexts.split_first() else { return 1.0 };
        let beside = |loads: &[usize]| {
            let others = loads.iter().flat_map(|&load| &self.loads[load].contexts);
            // A Job that paces its requests keeps that pace.
            tailgate_model::speed(gpu, tenant, siblings.iter().chain(others)).unwrap_or(1.0)
        };
        let in_group = |Group { mut fixed, candidates, seats }| {
            let ranked = candidates.into_iter().map(|load| (beside(&[load]), load));
            fixed.extend(ranked.k_smallest_by(seats, |a, b| a.0.total_cmp(&b.0)).map(|(_, load)| load));
            let own = fixed.iter().copied().filter(|&load| load == subject).collect_vec();
            beside(&fixed) / beside(&own)
        };
        self.seating.widest_groups(subject).into_iter().map(in_group).fold(1.0, f64::min)
    }
}
