//! The verdict: for one pod, which nodes are open, which are closed, and why.
//!
//! The webhook, the planner and the commands all ask a [`Judge`], so they cannot disagree. A node is closed by an
//! [`Obstacle`], which the scheduler sees for itself, or by a [`Breach`], which only tailgate sees.
//!
//! [`Judge::assess`] gives the whole [`Verdict`]. Those who ask about thousands of nodes use two short forms of it,
//! which name no pod and so can be remembered (see `key`): a [`Summary`], and a [`Fit`], which stops at the first breach.

mod breach;
mod choice;
mod crowding;
mod decision;
mod engines;
mod exceptions;
mod fit;
mod gaps;
mod latency;
mod load;
mod memory;
mod offenders;
mod pool_check;
mod preemption;
mod room;
mod seating;
mod standing;

use std::{cell::Cell, sync::Arc, time::Duration};

pub use breach::{Breach, Forecast, Harm, Unpredictable};
pub use decision::{Decision, Tally};
pub use load::Assumption;
pub(crate) use load::stated_memory;
pub use offenders::Fault;
pub(crate) use room::{MOST_PODS, most_taken};
pub use standing::Standing;
use tailgate_api::{
    Name,
    node::Allocation,
    pod::Strength,
    pod::{Obstacle, Pod},
    units::Wait,
};
use tailgate_model::{Effort, Predictor};

use self::pool_check::PoolCheck;
pub use crate::{
    key::Signature,
    memo::{Crowding, Fit, Opening, Summary},
    vacancy::{Choice, is_booked_up},
};
use crate::{rules::Rules, site::Site, world::World};

/// Whether one node is open to one pod, and if not, why.
#[derive(Debug, Clone)]
pub struct Verdict {
    pub node: Name,
    pub obstacle: Option<Obstacle>,
    /// What the pod would break there. Not worked out behind an obstacle.
    pub breaches: Vec<Breach>,
    /// The pod would fit, but for the place that is kept for this one.
    pub kept_for: Option<Arc<Pod>>,
    pub opening: Opening,
}

impl Verdict {
    pub fn is_open(&self) -> bool {
        self.opening.open
    }

    /// How bad the worst breach is. Of two closed nodes, the lower is the less bad.
    pub fn excess(&self) -> f64 {
        self.enforced().map(Breach::excess).fold(0.0, f64::max)
    }

    /// How long the pod waits before it may harm itself there: the longest `maxWait` of the budgets at stake.
    pub fn patience(&self) -> Option<Duration> {
        let waits = self.enforced().filter_map(|breach| Some(breach.budget()?.spec.max_wait));
        match waits.max().filter(|_| self.opening.only_self)? {
            Wait::For(span) => Some(span.0),
            Wait::Forever => None,
        }
    }

    pub fn summary(&self) -> Summary {
        let settled = !self.enforced().any(Breach::is_provisional);
        Summary { opening: self.opening, settled, excess: self.excess() as f32, patience: self.patience() }
    }

    /// The breaches that close the node.
    pub fn enforced(&self) -> impl Iterator<Item = &Breach> {
        self.breaches.iter().filter(|breach| breach.enforced)
    }
}

/// Answers questions about pods and nodes under one set of rules.
pub struct Judge<'a> {
    rules: &'a Rules,
    predictor: &'a Predictor,
    effort: Effort,
    /// The judge also works out the figures that only an explanation needs.
    explains: bool,
    /// Only [`Judge::cached`] gives one. It is set when a prediction is not in the cache, and that voids the answer.
    miss: Option<&'a Cell<bool>>,
}

impl<'a> Judge<'a> {
    /// A judge that refines every bound before it refuses. It simulates, so it may take seconds.
    pub fn thorough(rules: &'a Rules, predictor: &'a Predictor) -> Self {
        Self { rules, predictor, effort: Effort::Thorough, explains: true, miss: None }
    }

    /// A judge for the request path: it simulates, but settles for a safe bound on a node with many GPUs.
    pub fn quick(rules: &'a Rules, predictor: &'a Predictor) -> Self {
        Self { effort: Effort::Quick, ..Self::thorough(rules, predictor) }
    }

    /// The answer if it takes no simulation, which makes this safe to call on an async runtime.
    pub fn cached<T>(rules: &Rules, predictor: &Predictor, ask: impl FnOnce(&Judge) -> T) -> Option<T> {
        let miss = Cell::new(false);
        let answer =
            ask(&Judge { effort: Effort::Cached, miss: Some(&miss), ..Judge::thorough(rules, predictor) });
        (!miss.get()).then_some(answer)
    }

    fn note_miss(&self) {
        self.miss.inspect(|miss| miss.set(true));
    }

    /// The answer will be thrown away, so no part of it may be remembered.
    fn has_missed(&self) -> bool {
        self.miss.is_some_and(Cell::get)
    }

    pub fn rules(&self) -> &'a Rules {
        self.rules
    }

    pub fn predictor(&self) -> &'a Predictor {
        self.predictor
    }

    /// What becomes of a pod that has no node yet.
    pub fn decide(&self, world: &World, pod: &Pod) -> Decision {
        world.sites().map(|site| self.assess(site, pod).opening).collect::<Tally>().decision()
    }

    /// The verdict on one node, as the scheduler would find it.
    pub fn assess(&self, site: &Site, pod: &Pod) -> Verdict {
        let obstacle = obstacle(site, pod).filter(|obstacle| Some(obstacle) != site.closure().as_ref());
        let Some(obstacle) = obstacle else { return self.assess_binding(site, pod) };
        let mut opening = Opening::default();
        if obstacle.is_passing() {
            let Opening { too_slow, too_big, .. } = self.alone(site, pod);
            // A free replica would be of no use to such a pod, and the amounts tell why.
            if too_big && obstacle.is_full() {
                return self.assess_binding(&site.vacated(), pod);
            }
            opening = Opening { eligible: true, too_slow, too_big, ..opening };
        }
        let node = site.node.name.clone();
        Verdict { node, obstacle: Some(obstacle), breaches: Vec::new(), kept_for: None, opening }
    }

    /// The verdict on a node that is already chosen. Obstacles are for the scheduler and the kubelet to raise.
    pub fn assess_binding(&self, site: &Site, pod: &Pod) -> Verdict {
        if let Some(obstacle) = site.closure().filter(|_| !self.rules.policy(&pod.template).unguarded) {
            // The scheduler cannot see this obstacle, so tailgate has to close the node.
            let opening = Opening { eligible: true, breached: true, ..Opening::default() };
            let (node, obstacle) = (site.node.name.clone(), Some(obstacle));
            return Verdict { node, obstacle, breaches: Vec::new(), kept_for: None, opening };
        }
        let breaches = self.breaches(site, pod);
        let mut opening = Opening::of(&breaches, pod);
        opening.overlap = !opening.open && self.replaceable(site, pod).is_some();
        let kept_for = if opening.open || opening.only_self { self.kept_for(site, pod) } else { None };
        if kept_for.is_some() {
            opening = Opening { open: false, breached: true, only_self: false, ..opening };
        }
        Verdict { node: site.node.name.clone(), obstacle: None, breaches, kept_for, opening }
    }

    /// All that the pod would break on the node, for itself and for the residents.
    pub fn breaches(&self, site: &Site, pod: &Pod) -> Vec<Breach> {
        if let Some(located) = site.node.gpus().and_then(|_| self.choose(site, pod)) {
            return self.breaches(site, &located);
        }
        let unguarded = self.rules.policy(&pod.template).unguarded;
        let mut breaches = Vec::new();
        for site in [Some(site), site.edited().as_ref()].into_iter().flatten() {
            for pool in site.node.pools.iter().filter(|pool| site.is_tenant(pod, pool)) {
                for check in PoolCheck::all(self, site, pool, Some(pod), pool.next_allocation()) {
                    breach::merge(&mut breaches, check.newcomer_breaches());
                }
            }
        }
        breaches.iter_mut().for_each(|breach| breach.enforced &= !unguarded);
        breaches
    }

    /// What an edit to a bound pod would break for its neighbours, or break further.
    pub fn edit(&self, site: &Site, old: &Pod, new: &Pod) -> Vec<Breach> {
        let unguarded = self.rules.policy(&new.template).unguarded;
        let site = site.edited().unwrap_or_else(|| site.clone());
        let mut breaches = Vec::new();
        // After departures, running pods can share a GPU that the allocator would not give them now.
        for allocation in [None, Some(Allocation::Packed)] {
            let before = self.resident_breaches(&site.with(old), allocation);
            let mut after = self.resident_breaches(&site.with(new), allocation);
            after.retain(|breach| {
                let harms_others =
                    breach.victim.uid != new.uid || (breach.is_memory() && !breach.neighbours.is_empty());
                harms_others
                    && !before.iter().any(|known| known.is_same(breach) && known.excess() >= breach.excess())
            });
            breach::merge(&mut breaches, after);
        }
        breaches.iter_mut().for_each(|breach| breach.enforced &= !unguarded);
        breaches
    }

    fn resident_breaches(&self, site: &Site, allocation: Option<Allocation>) -> Vec<Breach> {
        let mut breaches = Vec::new();
        for pool in &site.node.pools {
            for check in PoolCheck::all(self, site, pool, None, allocation.unwrap_or(pool.allocation)) {
                (0..check.loads.len())
                    .for_each(|load| breach::merge(&mut breaches, check.breaches_of(load).0));
            }
        }
        breaches
    }
}

/// What keeps the pod off the node whatever the budgets say.
pub fn obstacle(site: &Site, pod: &Pod) -> Option<Obstacle> {
    let offered =
        |resource| site.node.pool(resource).map_or(0, |pool| pool.slots.max(pool.replicas_in_all()));
    let short = pod.template.slots.iter().find(|(resource, wanted)| offered(resource) < *wanted.max(&1));
    if let Some(resource) = site.node.lacks(pod).or(short.map(|(resource, _)| resource.clone())) {
        return Some(Obstacle::NoResource(resource));
    }
    let is_replica = |other: &Arc<Pod>| other.uid != pod.uid && other.template.is_sibling(&pod.template);
    let is_kept_apart = || {
        pod.template.scheduling().apart == Some(Strength::Required) && site.residents.iter().any(is_replica)
    };
    let books_all = site.node.stack().is_some_and(|stack| stack.gives_all_memory)
        && pod.template.gpu_request.memory.is_none();
    let full = match books_all || pod.template.gpu_request.asks_a_stack() {
        true => Obstacle::Booked { books_all },
        false => Obstacle::NoFreeReplica,
    };
    (pod.constraints.obstacle(&site.node))
        .or_else(|| site.node.refuses(pod).then_some(Obstacle::OneReplicaOnly))
        .or_else(|| is_kept_apart().then_some(Obstacle::OwnReplica))
        .or_else(|| site.lacks_slots(pod).then_some(full))
        .or_else(|| site.closure())
}

#[cfg(test)]
mod tests;
