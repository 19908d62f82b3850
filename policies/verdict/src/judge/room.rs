//! Questions about a whole node, which advice and metrics ask: what is broken there, and what else would fit.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    pod::{Declared, Pod},
    units::Memory,
};
use tailgate_model::Tenant;

use super::{Breach, Fit, Judge, Signature, load::PodLoad, obstacle, pool_check::PoolCheck};
use crate::site::Site;

/// Kubelets run hardly more pods than this, whatever capacity a node claims.
pub const MOST_PODS: u32 = 256;

/// How many pods a node takes, up to `most`. `takes` says whether it takes so many.
///
/// One more neighbour never helps, so this bisects. It tries one pod first, since most nodes that refuse any refuse
/// that one.
pub(crate) fn most_taken(mut most: u32, mut takes: impl FnMut(u32) -> bool) -> u32 {
    let mut taken = 0;
    while taken < most {
        let count = if taken == 0 { 1 } else { (taken + most).div_ceil(2) };
        if takes(count) { taken = count } else { most = count - 1 }
    }
    taken
}

impl Judge<'_> {
    /// Every limit that is broken as things stand, whatever its action.
    pub fn broken(&self, site: &Site) -> Vec<Breach> {
        self.resident_breaches(site, None)
    }

    /// The first of the limits that are [broken](Self::broken). Stopping there takes less simulation.
    pub fn first_breach(&self, site: &Site) -> Option<Breach> {
        self.checks(site)
            .find_map(|check| (0..check.loads.len()).find_map(|load| check.breaches_of(load).0.pop()))
    }

    /// How many more pods like this one the node would take within every limit, whatever its action.
    pub fn room(&self, site: &Site, pod: &Pod) -> u32 {
        let copy = |number: u32| {
            let name = format!("another/{number}");
            Pod {
                constraints: pod.constraints.clone(),
                ..Pod::new((*name).into(), name.into(), pod.template.clone())
            }
        };
        let takes = |count: u32| {
            let mut site = site.clone();
            site.residents.extend((1..count).map(|number| Arc::new(copy(number))));
            self.is_clear(&site, &copy(count))
        };
        let by_slots = pod.template.slots.iter().map(|(resource, wanted)| {
            let free =
                site.node.pool(resource).map_or(0, |pool| pool.slots.saturating_sub(site.taken(resource)));
            free.checked_div(*wanted).unwrap_or(MOST_PODS)
        });
        let most = by_slots.min().unwrap_or(0).min(MOST_PODS);
        if site.node.gpus().is_some() {
            // Where a copy goes depends on the GPUs that the copies before it got.
            let mut site = site.clone();
            let add = |&number: &u32| {
                let is_clear = self.is_clear(&site, &copy(number));
                site = self.with(&site, &copy(number));
                is_clear
            };
            return (1..=most).take_while(add).count() as u32;
        }
        most_taken(most, takes)
    }

    /// The node is open to the pod, and not only because a breach is merely recorded.
    fn is_clear(&self, site: &Site, pod: &Pod) -> bool {
        obstacle(site, pod).is_none()
            && matches!(self.fit(Signature::of(self.rules, site), site, pod), Fit::Yes { breaks: false, .. })
            && self.kept_for(site, pod).is_none()
    }

    /// The GPU memory of a resident, if it is declared or profiled.
    pub fn footprint(&self, site: &Site, pod: &Pod) -> Option<Memory> {
        let memory_of = |check: PoolCheck| {
            let load = check.loads.iter().find(|load| load.pod.uid == pod.uid)?;
            load.footprint().amount(load.containers(check.pool).count(), check.total_memory())
        };
        self.checks(site).filter_map(memory_of).filter(|memory| memory.mib() > 0).max()
    }

    /// The share of one GPU's time that these residents leave to a job that yields. `None` if one has no profile, and
    /// is not known to be batch work.
    pub fn idle(&self, site: &Site, pods: &[&Arc<Pod>]) -> Option<f64> {
        let is_among = |load: &&PodLoad| pods.iter().any(|pod| pod.uid == load.pod.uid);
        let Some(check) = self.checks(site).find(|check| check.loads.iter().any(|load| is_among(&load)))
        else {
            return Some(1.0);
        };
        let loads = check.loads.iter().filter(is_among);
        if loads.clone().any(|load| load.policy.is_batch) {
            return Some(0.0);
        }
        let gpu = self
            .rules
            .catalog()
            .gpu(check.setup.as_ref()?)
            .filter(|_| loads.clone().all(|load| load.profile.is_some()))?;
        let servers =
            loads.flat_map(|load| &load.contexts).map(|tenant| tenant.clone().signalling()).collect_vec();
        tailgate_model::speed(Some(gpu), &Tenant::busy().yielding(None), &servers)
    }

    /// What a resident counts as, if the node agent has seen it take more than it declares.
    pub fn corrected(&self, site: &Site, pod: &Pod) -> Option<Declared> {
        site.facts.as_ref()?.pods.get(&pod.uid)?;
        self.checks(site).find_map(|check| {
            let load = check.loads.iter().find(|load| load.pod.uid == pod.uid)?;
            (load.declared != load.policy.declared).then(|| load.declared.clone())
        })
    }

    pub(super) fn checks<'s>(&'s self, site: &'s Site) -> impl Iterator<Item = PoolCheck<'s>> {
        site.node
            .pools
            .iter()
            .flat_map(|pool| PoolCheck::all(self, site, pool, None, pool.allocation).collect_vec())
    }
}
