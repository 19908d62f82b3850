//! How a pod fares where it is.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    Name,
    ledger::Arrival,
    pod::{Pod, Role},
    units::Measure,
};
use tailgate_model::Limit;

use super::{
    Assumption, Breach, Forecast, Judge, breach, latency::Figures, load::PodLoad, pool_check::PoolCheck,
};
use crate::site::Site;

#[derive(Debug, Clone)]
pub struct Standing {
    pub node: Name,
    /// Its latency in its worst group, at its first budget's percentile. `None` when it cannot be predicted.
    pub forecast: Option<Forecast>,
    /// For batch work, its throughput as a share of that alone. See [`Judge::speed`].
    pub speed: Option<f64>,
    /// The pods that it may share a GPU with.
    pub neighbours: Vec<Arc<Pod>>,
    /// Its own limits that are broken.
    pub breaches: Vec<Breach>,
}

impl Standing {
    /// Its estimated DF: exactly 1 alone, infinite when saturated, and `None` when it cannot be predicted.
    pub fn df(&self) -> Option<f64> {
        self.forecast.as_ref().map(Forecast::df).or(self.neighbours.is_empty().then_some(1.0))
    }
}

impl Judge<'_> {
    /// The standing of a resident of the site.
    pub fn standing(&self, site: &Site, pod: &Pod) -> Standing {
        let budgets = &self.rules.policy(&pod.template).budgets;
        self.standing_by(site, pod, budgets.first().map_or_else(Measure::default, |budget| budget.measure()))
    }

    /// As [`Self::standing`], with the forecast for `measure`.
    pub fn standing_by(&self, site: &Site, pod: &Pod, measure: Measure) -> Standing {
        // A search among groups stops at a bound that settles the limit, so the figure shown is the one judged.
        let mut budgets = self.rules.policy(&pod.template).budgets.clone().into_iter();
        let limit = budgets.find(|budget| budget.measure() == measure).map(|budget| Limit::of(&budget));
        let node = site.node.name.clone();
        let speed = self.speed(site, pod);
        let mut standing =
            Standing { node, forecast: None, speed, neighbours: Vec::new(), breaches: Vec::new() };
        for pool in &site.node.pools {
            for check in PoolCheck::all(self, site, pool, None, pool.allocation) {
                let Some(subject) = check.loads.iter().position(|load| load.pod.uid == pod.uid) else {
                    continue;
                };
                let (breaches, groups) = check.breaches_of(subject);
                breach::merge(&mut standing.breaches, breaches);
                for group in groups {
                    standing.neighbours.extend(check.pods(group.others(subject)));
                    let found =
                        check.forecast(subject, &group, measure, limit.unwrap_or_default(), Figures::Always);
                    let forecasts =
                        standing.forecast.take().into_iter().chain(found.ok().flatten().map(|(f, _)| f));
                    standing.forecast = forecasts.max_by(|a, b| a.df().total_cmp(&b.df()));
                }
            }
        }
        // A job that yields waits for as long as its servers are busy, so it has a speed and no latency.
        standing.forecast.take_if(|_| matches!(self.rules.role_on(site, pod), Ok(Role::Job { .. })));
        standing.neighbours = standing.neighbours.into_iter().unique_by(|pod| pod.uid.clone()).collect();
        standing
    }

    /// The site's arrivals once the pod has come. A pod that has not started may start after it, and so comes anew if
    /// the GPUs are fuller by then.
    pub fn arrivals(&self, site: &Site, pod: &Pod) -> Vec<(Name, Arrival)> {
        let pools = site
            .node
            .pools
            .iter()
            .filter(|pool| pool.gpus > 1 && pool.replicas > 1 && site.is_tenant(pod, pool));
        let checks =
            pools.flat_map(|pool| PoolCheck::all(self, site, pool, Some(pod), pool.next_allocation()));
        let mut arrivals = site.arrivals.clone();
        let Some(level) =
            checks.filter(|_| site.node.gpus().is_none()).map(|check| check.seating.level).max()
        else {
            return arrivals;
        };
        let turn = arrivals.iter().map(|(_, arrival)| arrival.turn).max().unwrap_or(0).saturating_add(1);
        arrivals.retain(|(uid, _)| *uid != pod.uid);
        for (uid, arrival) in &mut arrivals {
            if arrival.level < level && site.resident(uid).is_some_and(|resident| !resident.started) {
                *arrival = Arrival { turn, level };
            }
        }
        arrivals.push((pod.uid.clone(), Arrival { turn, level }));
        arrivals
    }

    /// What is assumed about a pod on a node, for want of knowing.
    pub fn assumptions(&self, site: &Site, pod: &Pod) -> Vec<Assumption> {
        let facts = site.facts.as_ref().and_then(|facts| facts.pods.get(&pod.uid));
        let vacated = site.vacated();
        let pools = site.node.pools.iter().filter(|pool| site.is_tenant(pod, pool) && pool.may_share(pod));
        let checks = pools.flat_map(|pool| PoolCheck::all(self, &vacated, pool, None, pool.allocation));
        let assume = |check: PoolCheck| {
            PodLoad::new(self.rules, &site.node, check.pool, check.setup.as_ref(), pod, facts)
                .assumptions(check.setup.as_ref(), check.share(), &site.node)
                .collect_vec()
        };
        let mut assumptions = checks.flat_map(assume).dedup().collect_vec();
        let was_job = || {
            site.resident(&pod.uid).is_some_and(|own| matches!(own.template.role(), Some(Role::Job { .. })))
        };
        match self.rules.role_on(site, pod) {
            // A pod that yields needs no profile.
            Ok(Role::Job { .. }) => assumptions.retain(|assumption| *assumption == Assumption::Corrected),
            Err(why) if pod.template.asks_to_yield() || was_job() => {
                assumptions.insert(0, Assumption::NotYielding(why))
            }
            Ok(Role::Server) | Err(_) => {}
        }
        assumptions
    }
}
