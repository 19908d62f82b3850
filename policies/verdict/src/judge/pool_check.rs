//! The pods in one pool of one node, prepared for checking their limits on one GPU model.

use std::{iter, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    node::{Allocation, Pool},
    pod::Pod,
    units::{Df, GpuSetup},
};

use super::{
    Breach, Judge,
    load::PodLoad,
    seating::{Group, Seating},
};
use crate::site::Site;

pub(super) struct PoolCheck<'a> {
    pub judge: &'a Judge<'a>,
    pub site: &'a Site,
    pub pool: &'a Pool,
    allocation: Allocation,
    /// `None` where the node does not tell its GPU model.
    pub setup: Option<GpuSetup>,
    /// The residents, and last the newcomer if there is one.
    pub loads: Vec<PodLoad<'a>>,
    pub seating: Seating,
}

impl<'a> PoolCheck<'a> {
    /// A check for each model that the pool's GPUs may be.
    pub fn all(
        judge: &'a Judge<'a>,
        site: &'a Site,
        pool: &'a Pool,
        newcomer: Option<&'a Pod>,
        allocation: Allocation,
    ) -> impl Iterator<Item = Self> {
        let setups = pool.setups().map(Some).chain(pool.models.is_empty().then_some(None));
        // Once some pods are steered, the others no longer spread evenly.
        let listed = site.node.gpus();
        let allocation = if listed.is_some() { Allocation::Packed } else { allocation };
        setups.map(move |setup| {
            let residents = (site.residents.iter())
                .filter(|resident| site.is_tenant(resident, pool))
                .filter(|resident| newcomer.is_none_or(|newcomer| newcomer.uid != resident.uid))
                .map(|pod| (&**pod, site.facts.as_ref().and_then(|facts| facts.pods.get(&pod.uid))));
            let mut loads: Vec<_> = residents
                .chain(newcomer.map(|pod| (pod, None)))
                .map(|(pod, facts)| {
                    PodLoad::new(judge.rules, &site.node, pool, setup.as_ref(), pod, facts)
                        .with_chosen(pool, listed)
                })
                .collect();
            let earlier = loads.len() - usize::from(newcomer.is_some());
            loads[..earlier].iter_mut().for_each(|load| load.arrival = site.arrival(&load.pod.uid));
            let seating = Seating::new(pool, allocation, &loads);
            Self { judge, site, pool, allocation, setup, loads, seating }
        })
    }

    /// What the newcomer's arrival breaks. A limit may come more than once. Each is predicted only when it is
    /// asked for, so a caller that stops at the first saves the other simulations.
    pub fn newcomer_breaches(&self) -> impl Iterator<Item = Breach> {
        let newcomer = self.loads.len() - 1;
        // A newcomer that lets groups grow can also bring two other pods together: it starts first, and a pod
        // that was bound before it then finds no GPU as empty as it was promised.
        let grows = self.pool.gpus > 1
            && self.seating.level > Seating::new(self.pool, self.allocation, &self.loads[..newcomer]).level;
        let unstarted = (0..newcomer).filter(move |&g| {
            grows && !self.site.is_settled(self.loads[g].pod) && self.seating.is_unlocated(g)
        });
        iter::once(newcomer).chain(unstarted).flat_map(move |joiner| {
            let of_latency = move |subject| {
                self.latency_breaches(subject, self.seating.groups(subject, Some(joiner)), Some(joiner))
            };
            self.memory_breach(joiner, self.seating.groups(joiner, None))
                .into_iter()
                .chain(self.subjects().into_iter().flat_map(of_latency))
        })
    }

    /// Where the first breach is enough, the tightest budgets come first.
    fn subjects(&self) -> Vec<usize> {
        let mut subjects = (0..self.loads.len()).collect_vec();
        if !self.judge.explains {
            let max_df = |load: &usize| {
                let limits = self.loads[*load].policy.budgets.iter().filter_map(|budget| budget.spec.max_df);
                limits.map(Df::get).fold(f64::INFINITY, f64::min)
            };
            subjects.sort_by(|a, b| max_df(a).total_cmp(&max_df(b)));
        }
        subjects
    }

    /// The limits of a resident that are broken as things stand, and the groups in which it was judged.
    pub fn breaches_of(&self, load: usize) -> (Vec<Breach>, Vec<Group>) {
        let judged = |groups: Vec<Group>| {
            let mut breaches = self.latency_breaches(load, groups.iter().cloned(), None);
            breaches.extend(self.memory_breach(load, groups.iter().cloned()));
            (breaches, groups)
        };
        // The exact groups take a search each, so they are looked at only where the widest break something.
        let widest = judged(self.seating.widest_groups(load));
        if widest.0.is_empty() { widest } else { self.seating.exact_groups(load).map_or(widest, judged) }
    }

    pub fn pod(&self, load: usize) -> Arc<Pod> {
        let pod = self.loads[load].pod;
        let resident = self.site.residents.iter().find(|resident| std::ptr::eq(&***resident, pod));
        resident.cloned().unwrap_or_else(|| Arc::new(pod.clone()))
    }

    pub fn pods(&self, loads: impl IntoIterator<Item = usize>) -> Vec<Arc<Pod>> {
        loads.into_iter().sorted_unstable().dedup().map(|load| self.pod(load)).collect()
    }
}
