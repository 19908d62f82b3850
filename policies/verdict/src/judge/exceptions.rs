//! When a closed node takes a pod after all, and when an open one does not.
//!
//! A few breaches are let through on purpose, so that a rollout can finish and a service can start. None of
//! them is a breach of memory, or of another workload's budget.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    ledger::{Claim, Exception},
    pod::{Obstacle, Pod},
};

use super::{Breach, Judge, Verdict, is_booked_up};
use crate::site::Site;

impl Judge<'_> {
    /// Whether the pod may be bound to the node, and if it breaks something there, under which exception.
    pub fn admit(&self, site: &Site, pod: &Pod) -> Result<Option<Exception>, Box<Verdict>> {
        if site.node.refuses(pod) && !self.rules.policy(&pod.template).unguarded {
            return Err(Box::new(self.assess(site, pod)));
        }
        let verdict = self.assess_binding(site, pod);
        if verdict.is_open() {
            return Ok((!verdict.breaches.is_empty()).then_some(Exception::Recorded));
        }
        // The planner grants an exception in the pod's claim. After a binding that failed later on, it is in the pod's
        // reservation.
        let granted =
            site.claim_of(pod).and_then(|claim| claim.pod.exception.as_ref()).or(site.exception(&pod.uid));
        let still_holds = |exception: &&Exception| match exception {
            Exception::Rollout => verdict.opening.overlap,
            Exception::Waited | Exception::Hopeless => verdict.opening.only_self,
            Exception::Recorded | Exception::Unsteered | Exception::Unchecked => false,
        };
        match granted.filter(still_holds) {
            Some(exception) => Ok(Some(exception.clone())),
            None => Err(Box::new(verdict)),
        }
    }

    /// The pod with the GPUs that its binding should give it: those of its claim, or else some that leave room for
    /// the other claims. `None` where tailgate does not choose.
    pub fn locate(&self, site: &Site, pod: &Pod) -> Option<Pod> {
        site.node.gpus()?;
        let own = site.claim_of(pod);
        let claimed = own
            .and_then(|claim| claim.pod.template.gpus())
            .map(|gpus| self.rules.placed(pod, &site.node, gpus));
        let is_admitted = |pod: &Pod| self.admit(site, pod).is_ok();
        let others = || with_claims(site, site.claims.iter().filter(|claim| Some(*claim) != own));
        (claimed.filter(|pod| !is_booked_up(site, pod) && is_admitted(pod)))
            .or_else(|| self.choose(&others(), pod).filter(is_admitted))
            .or_else(|| self.choose(site, pod))
    }

    /// The same as [`Self::admit`], for a pod that is created with a `nodeName`. No scheduler has counted the replicas for it.
    pub fn admit_pinned(&self, site: &Site, pod: &Pod) -> Result<Option<Exception>, Box<Verdict>> {
        if site.lacks_slots(pod) && !self.rules.policy(&pod.template).unguarded {
            return Err(Box::new(Verdict {
                obstacle: Some(Obstacle::NoFreeReplica),
                ..self.assess(site, pod)
            }));
        }
        self.admit(site, pod)
    }

    /// The residents that the pod could overlap in a rolling update, if there are any: they are of another
    /// revision of its workload, it fits once they are gone, and only that workload suffers meanwhile.
    ///
    /// Each pod of its own revision on the node stands for one of them. Which one is not fixed, since the
    /// controller ends old pods in an order of its own. Whether the pod's revision is the newer one, a pod does
    /// not tell; the caller has to find that out.
    pub fn replaceable(&self, site: &Site, pod: &Pod) -> Option<Vec<Arc<Pod>>> {
        let is_old = |resident: &Pod| resident.template.is_other_revision(&pod.template);
        site.residents.iter().find(|resident| is_old(resident))?;
        let site = with_claims(site, site.claims.iter().filter(|claim| site.claim_of(pod) != Some(claim)));
        let is_new =
            |other: &Pod| other.uid != pod.uid && other.template.is_sibling(&pod.template) && !is_old(other);
        let successors = 1 + site.residents.iter().filter(|resident| is_new(resident)).count();
        let replaced: Vec<_> =
            site.residents.iter().filter(|resident| is_old(resident)).take(successors).cloned().collect();

        let is_tolerable = |breach: &Breach| {
            breach.victim.template.is_sibling(&pod.template)
                && breach.budget().is_some_and(|budget| budget.spec.rollout_overlap)
        };
        let afterwards = site.without(|resident| replaced.iter().any(|old| old.uid == resident.uid));
        let breaches =
            || self.breaches(&site, pod).into_iter().filter(|breach| breach.enforced).collect_vec();
        let is_possible = !site.lacks_slots(pod)
            && Some(breaches())
                .is_some_and(|all| all.iter().all(is_tolerable) && !self.meets_overlap(&site, pod, &all))
            && self.fits(&afterwards, self.choose(&site, pod).as_ref().unwrap_or(pod));
        is_possible.then_some(replaced)
    }

    /// Whether a GPU on which the pod causes these breaches is over a budget for a rolling update already.
    fn meets_overlap(&self, site: &Site, pod: &Pod, caused: &[Breach]) -> bool {
        let is_overlap = |breach: &Breach| {
            let mut pairs = breach.group().cartesian_product(&site.residents);
            breach.enforced
                && pairs.any(|(a, b)| b.uid != pod.uid && a.template.is_other_revision(&b.template))
        };
        let meets =
            |other: &Arc<Pod>| caused.iter().flat_map(Breach::group).any(|member| member.uid == other.uid);
        let standing = self.briefly().broken(&site.without(|resident| resident.uid == pod.uid));
        standing.iter().any(|breach| is_overlap(breach) && breach.group().any(meets))
    }

    /// No GPU that the pod could get meets its budget even alone.
    pub fn is_hopeless<'s>(&self, sites: impl IntoIterator<Item = &'s Arc<Site>>, pod: &Pod) -> bool {
        let mut openings = sites.into_iter().map(|site| self.assess(&site.vacated(), pod).opening);
        openings.all(|opening| !opening.eligible || opening.too_slow || opening.too_big)
    }

    /// Nothing that is enforced would be broken.
    pub fn fits(&self, site: &Site, pod: &Pod) -> bool {
        !self.breaches(site, pod).iter().any(|breach| breach.enforced)
    }

    /// The waiting pod whose place this pod would take or spoil.
    pub(super) fn kept_for(&self, site: &Site, pod: &Pod) -> Option<Arc<Pod>> {
        // Claims of one priority were made in turn, so they leave room for each other.
        let has_claim = site.claim_of(pod).is_some();
        let outranks = |claim: &&Claim| {
            claim.pod.template.priority > pod.template.priority
                || (claim.pod.template.priority == pod.template.priority && !has_claim)
        };
        let first =
            site.claims.iter().filter(outranks).min_by_key(|claim| Reverse(claim.pod.template.priority))?;
        if self.rules.policy(&pod.template).unguarded {
            return None;
        }
        let claimed = with_claims(site, site.claims.iter().filter(outranks));
        let before = self.breaches(site, pod);
        let is_new = |breach: &Breach| breach.enforced && !before.iter().any(|known| known.is_same(breach));
        // The victims may have gone for their CPUs or ports, which their replacements would take again at once.
        let could_be_a_victim = |claim: &Claim| {
            pod.template.asks_to_yield() || pod.template.priority < claim.pod.template.priority
        };
        let is_cleared = site
            .claims
            .iter()
            .filter(outranks)
            .any(|claim| !claim.victims.is_empty() && could_be_a_victim(claim));
        let spoils =
            is_cleared || claimed.lacks_slots(pod) || self.breaches(&claimed, pod).iter().any(is_new);
        spoils.then(|| Arc::new(first.pod.pod()))
    }
}

/// The site once the claims are taken up, and their victims are gone.
fn with_claims<'s>(site: &Site, claims: impl Iterator<Item = &'s Claim>) -> Site {
    claims.fold(site.clone(), |site, claim| {
        site.without(|resident| claim.victims.contains(&resident.uid)).with(&claim.pod.pod())
    })
}
