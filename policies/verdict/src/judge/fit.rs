//! Works out the short verdicts of `memo`, and remembers them.

use tailgate_api::{
    node::{Node, Pool},
    pod::Pod,
};
use tailgate_model::Effort;

use super::{
    Breach, Choice, Fit, Judge, Opening, Signature, Summary, Verdict, is_booked_up, obstacle,
    pool_check::PoolCheck,
};
use crate::{site::Site, vacancy::choices};

/// A latency within this multiple of its limit may, by sampling error alone, be within it in a larger group.
const NOISE: f64 = 1.15;
/// A breach this far over its limit is likely to be the newcomer's doing alone.
const LARGE_EXCESS: f64 = 2.0;

impl Judge<'_> {
    /// What the node contributes to the decision on a pod that has no place yet. It is much faster than
    /// [`Judge::assess`]. Where that cannot change the decision, it leaves out why a node is closed.
    ///
    /// Where a budget could reject the pod, a first bound is refined: a pod that is held loses nothing by one, but a
    /// refusal is final.
    pub fn opening(&self, site: &Site, pod: &Pod) -> Opening {
        let summary = self.rough_summary(site, pod);
        if summary.settled || !self.rules.has_reject_budget() {
            return summary.opening;
        }
        if self.effort == Effort::Cached {
            self.note_miss();
            return summary.opening;
        }
        Self::thorough(self.rules, self.predictor).rough_summary(site, pod).opening
    }

    fn rough_summary(&self, site: &Site, pod: &Pod) -> Summary {
        let can_overlap =
            || site.residents.iter().any(|other| other.template.is_other_revision(&pod.template));
        if obstacle(site, pod).is_some() || !site.claims.is_empty() || can_overlap() {
            return self.assess(site, pod).summary();
        }
        let signature = Signature::of(self.rules, site);
        let open = matches!(self.fit(signature, site, pod), Fit::Yes { .. });
        if open || (!self.rules.has_reject_budget() && self.alone(site, pod).open) {
            let opening = Opening { eligible: true, open, breached: !open, ..Opening::default() };
            return Summary { opening, settled: true, ..Summary::default() };
        }
        self.summary(signature, site, pod)
    }

    /// How the pod would fare with the node to itself.
    pub fn alone(&self, site: &Site, pod: &Pod) -> Opening {
        self.summary(Signature::empty(&site.node), &site.vacated(), pod).opening
    }

    /// `signature` is the site's. Claims and obstacles are not looked at.
    pub fn summary(&self, signature: Signature, site: &Site, pod: &Pod) -> Summary {
        let shape = self.rules.shape(pod);
        self.rules.memo.summary(signature, shape).unwrap_or_else(|| {
            let breaches = self.briefly().breaches(site, pod);
            let (node, opening) = (site.node.name.clone(), Opening::of(&breaches, pod));
            let summary = Verdict { node, obstacle: None, breaches, kept_for: None, opening }.summary();
            if summary.settled && !self.has_missed() {
                self.rules.memo.summaries.insert((signature, shape), summary);
            }
            summary
        })
    }

    /// As [`Self::summary`], but it stops at the first limit that refuses the pod.
    pub fn fit(&self, signature: Signature, site: &Site, pod: &Pod) -> Fit {
        let shape = self.rules.shape(pod);
        self.rules.memo.fit(signature, shape).unwrap_or_else(|| {
            let fit = match is_booked_up(site, pod) || self.is_refused_by_a_pair(site, pod) {
                true => Fit::No,
                false => (self.best_fit(site, pod, &choices(site, pod)))
                    .unwrap_or_else(|| self.briefly().check_fit(site, pod)),
            };
            if fit != Fit::Unsettled && !self.has_missed() {
                self.rules.memo.fits.insert((signature, shape), fit);
            }
            fit
        })
    }

    pub(super) fn check_fit(&self, site: &Site, pod: &Pod) -> Fit {
        let guarded = !self.rules.policy(&pod.template).unguarded;
        let mut breaks = false;
        for site in [Some(site), site.edited().as_ref()].into_iter().flatten() {
            for pool in site.node.pools.iter().filter(|pool| site.is_tenant(pod, pool)) {
                for check in PoolCheck::all(self, site, pool, Some(pod), pool.next_allocation()) {
                    for breach in check.newcomer_breaches() {
                        if breach.enforced && guarded {
                            return self.refusal(site, pod, &breach);
                        }
                        breaks = true;
                    }
                }
            }
        }
        Fit::Yes { breaks, crowds: self.crowding(site, pod), choice: Choice::default(), stacked: None }
    }

    fn refusal(&self, site: &Site, pod: &Pod, breach: &Breach) -> Fit {
        if breach.is_memory() {
            return Fit::No;
        }
        if breach.excess() >= LARGE_EXCESS && site.residents.len() > 1 && breach.victim.uid != pod.uid {
            // If the victim alone refuses the pod, every node that has such a resident needs no simulation.
            if let Some(pair) = single_gpu(site, pod).map(|gpu| gpu.with(&breach.victim)) {
                let is_refused = self.fit(Signature::of(self.rules, &pair), &pair, pod) == Fit::No;
                if is_refused && takes_one_replica(&breach.victim) {
                    return Fit::No;
                }
            }
        }
        match breach.excess() {
            _ if breach.is_provisional() => Fit::Unsettled,
            ..NOISE => Fit::Nearly,
            _ => Fit::No,
        }
    }

    /// Whether some resident is known to refuse the pod even when the two have a GPU to themselves.
    fn is_refused_by_a_pair(&self, site: &Site, pod: &Pod) -> bool {
        let Some(gpu) = single_gpu(site, pod) else { return false };
        let (empty, shape) = (Signature::empty(&gpu.node), self.rules.shape(pod));
        let mut residents = site.residents.iter().filter(|resident| takes_one_replica(resident));
        residents.any(|other| {
            self.rules.memo.fit(empty.with(self.rules.shape(other), None), shape) == Some(Fit::No)
        })
    }

    /// A judge that leaves out the figures that only an explanation needs, some of which cost simulations.
    pub(super) fn briefly(&self) -> Self {
        Self { explains: false, ..*self }
    }
}

/// One empty GPU of the node, if the pod may meet any of the residents on such a GPU.
fn single_gpu(site: &Site, pod: &Pod) -> Option<Site> {
    let [pool] = &site.node.pools[..] else { return None };
    let may_meet_any = site.facts.is_none()
        && site.node.gpus().is_none()
        && pool.replicas > 1
        && site.taken(&pool.resource) >= pool.gpus;
    (may_meet_any && takes_one_replica(pod)).then(|| {
        let pool = Pool { gpus: 1, slots: pool.replicas, ..pool.clone() };
        Site::empty(Node { pools: vec![pool], driver: site.node.driver.clone(), ..Node::default() })
    })
}

fn takes_one_replica(pod: &Pod) -> bool {
    matches!(pod.template.slots[..], [(_, 1)]) && pod.template.containers.len() == 1
}
