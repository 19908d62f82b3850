//! Who is on each GPU, how they fare, and what room is left.
//!
//! A free slot is not room. Room is counted by offering each node more pods like those that the cluster has.

mod exposure;
mod gain;
mod namespaces;
mod stale;
mod unprofiled;
mod view;

use std::{cmp::Reverse, sync::Arc};

pub use exposure::Exposure;
pub use gain::Gain;
use itertools::Itertools;
pub use namespaces::{NamespaceUsage, WAITING_HEADER, waiting_rows};
pub use stale::StaleWorkload;
use tailgate_api::{budget::Budget, node::Pool, pod::Pod};
use tailgate_model::Limit;
use tailgate_verdict::{judge::Standing, site::Site};
pub use unprofiled::{AssumedWait, Limiter, Unprofiled};
pub use view::{GpuRow, Modes, PodRow, PoolRow, Room, Slot, Top, Totals};

use crate::{
    Advisor, Deciding, allowance, in_parallel,
    shape::{self, width},
};

/// The replicas that are assumed for a GPU which is not shared yet.
pub const ASSUMED_REPLICAS: u32 = 10;
/// Room is counted for this many of the commonest shapes.
const SAMPLES: usize = 8;
/// From this share of its limit on, a pod is shown as tight.
const TIGHT: f64 = 0.8;

impl Advisor {
    pub fn sharing_modes(&self) -> Modes {
        let nodes = self.cluster.nodes();
        let modes = nodes.flat_map(|node| node.pools.iter().map(|pool| (node.name.clone(), pool.sharing())));
        modes.filter(|(_, mode)| !mode.is_time_slicing()).collect()
    }

    pub fn top(&self) -> Top {
        let pods = self.shown_pods();
        let shapes = shape::group(&self.world.rules, pods);
        let commonest =
            shapes.iter().sorted_by_key(|pods| Reverse(pods.len())).take(SAMPLES).map(|pods| pods[0]);
        let widest =
            shapes.iter().map(|pods| pods[0]).filter(|pod| width(pod) > 1).max_by_key(|pod| width(pod));
        let samples = commonest.chain(widest).unique_by(|pod| &pod.uid).collect_vec();

        let is_shown =
            |site: &Site| self.namespace.is_none() || site.residents.iter().any(|pod| self.shows(pod));
        let assessed = in_parallel(self.world.sites().filter(|site| is_shown(site)), |site| {
            let judge = self.judge();
            let standings = site.residents.iter().map(|pod| judge.standing(site, pod)).collect_vec();
            let rows = site.node.pools.iter().map(|pool| self.row(site, pool, &standings, &samples));
            (rows.collect_vec(), self.exposures(site, &standings))
        });
        let (nodes, exposed): (Vec<_>, Vec<_>) = assessed.into_iter().unzip();
        let (nodes, exposed) =
            (nodes.into_iter().flatten().collect_vec(), exposed.into_iter().flatten().collect());
        let sum = |of: fn(&PoolRow) -> u32| nodes.iter().map(|row| of(row) as usize).sum();
        let tenants = || nodes.iter().flat_map(|row| &row.tenants).filter(|tenant| tenant.shown);
        let totals = Totals {
            gpus: sum(|row| row.gpus),
            pods: tenants().count(),
            over_budget: tenants().filter(|tenant| tenant.state == Slot::OverBudget).count(),
            waiting: self.cluster.waiting().filter(|pod| self.shows(pod)).count(),
            free_slots: sum(|row| row.free_slots),
            unusable_slots: sum(|row| row.unusable_slots),
            stranded_gpus: sum(|row| row.stranded_gpus),
            lent_gpus: nodes.iter().flat_map(|row| &row.by_gpu).fold(0.0, |sum, gpu| sum + gpu.lent),
        };
        Top { totals, nodes, exposed, gain_by_lending: self.gain_by_lending() }
    }

    fn row(&self, site: &Site, pool: &Pool, standings: &[Standing], samples: &[&Pod]) -> PoolRow {
        let judge = self.judge();
        let samples =
            samples.iter().filter(|pod| pod.template.slots.iter().any(|(name, _)| *name == pool.resource));
        let room = samples.map(|pod| (*pod, judge.room(site, pod))).collect_vec();
        let tenants = (site.residents.iter().zip(standings))
            .filter(|(pod, _)| site.is_tenant(pod, pool))
            .map(|(pod, standing)| self.tenant(site, pool, pod, standing))
            .sorted_by(|a, b| (&a.devices, a.state, &a.pod).cmp(&(&b.devices, b.state, &b.pod)))
            .collect_vec();

        let free_slots = site.free_replicas(pool);
        let usable = room.iter().map(|(pod, room)| room * pod.template.slots(&pool.resource).max(1)).max();
        let gpu = |pods: Vec<&Arc<Pod>>| GpuRow {
            pods: pods.iter().map(ToString::to_string).collect(),
            idle: judge.idle(site, &pods),
            lent: judge.lent(site, &pods),
        };
        let by_gpu = site.occupancy(pool).into_iter().map(gpu).collect_vec();
        let idle = by_gpu.iter().filter(|gpu| gpu.pods.is_empty()).count() as u32;
        let widest = room.iter().filter(|(pod, _)| width(pod) > 1).max_by_key(|(pod, _)| width(pod));
        let widest = widest
            .filter(|(pod, _)| width(pod) <= pool.gpus && pod.constraints.obstacle(&site.node).is_none());
        let model = pool.models.first();
        PoolRow {
            name: site.node.name.clone(),
            resource: pool.resource.clone(),
            model: model.cloned(),
            gpus: pool.gpus,
            replicas: pool.replicas,
            cordoned: site.node.is_cordoned(),
            memory: (pool.memory.or_else(|| self.world.rules.catalog().gpu(&model?.time_sliced())?.memory()))
                .map(|m| m.times(pool.gpus.into())),
            gpus_are_known: pool.gpus == 1 || tenants.iter().all(|tenant| !tenant.devices.is_empty()),
            tenants,
            by_gpu,
            free_slots,
            unusable_slots: usable.map_or(0, |usable| free_slots.saturating_sub(usable)),
            stranded_gpus: widest.map_or(0, |(pod, room)| idle - (idle / width(pod)).min(*room) * width(pod)),
            room: room.iter().map(|&(pod, pods)| Room { like: shape::workload(pod), pods }).collect(),
        }
    }

    fn tenant(&self, site: &Site, pool: &Pool, pod: &Pod, standing: &Standing) -> PodRow {
        let (judge, policy) = (self.judge(), self.world.rules.policy(&pod.template));
        let held_to = |budget: &Budget| {
            let own = standing.forecast.clone().filter(|forecast| forecast.measure == budget.measure());
            let forecast = own.or_else(|| judge.standing_by(site, pod, budget.measure()).forecast)?;
            Deciding::of(Limit::of(budget), &forecast.prediction)
        };
        let deciding = policy.budgets.iter().filter_map(|budget| held_to(budget));
        let deciding = deciding.max_by(|a, b| a.share().total_cmp(&b.share()));
        let state = if !standing.breaches.is_empty() {
            Slot::OverBudget
        } else if policy.budgets.is_empty() {
            Slot::NoBudget
        } else if deciding.is_some_and(|deciding| deciding.share() >= TIGHT) {
            Slot::Tight
        } else {
            Slot::WithinBudget
        };
        let mut budgets = policy.budgets.iter().map(|budget| allowance(Limit::of(budget)));
        PodRow {
            pod: pod.to_string(),
            class: shape::label(&self.world.rules, pod),
            slots: pod.template.replicas_in(pool).min(pool.slots),
            devices: site.devices_of(pod),
            df: standing.df().filter(|df| df.is_finite()),
            upper_df: standing.forecast.as_ref().and_then(|forecast| forecast.prediction.upper_df()),
            deciding,
            speed: standing.speed,
            yields: site.yields(pod),
            saturated: standing.df() == Some(f64::INFINITY),
            budget: Some(budgets.join("; ")).filter(|budgets| !budgets.is_empty()),
            memory: judge.footprint(site, pod),
            state,
            shown: self.shows(pod),
        }
    }
}
