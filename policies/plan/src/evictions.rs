//! Evicts pods of lower priority for a held pod. If the scheduler then does not take the place, it evicts no more for
//! that pod or its replicas.
//!
//! An eviction goes through four stages: a dry run for all the victims, a claim in the ledger, the evictions one
//! by one, and the wait until the victims are gone. The claim keeps their replacements out meanwhile.

use std::{collections::HashMap, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{Name, pod::Pod};
use tailgate_verdict::{
    judge::{Judge, obstacle},
    site::Site,
};

use super::{Action, Round, pack::Layout, progress::OfferKind, since};

/// How many nodes are searched for victims.
const MOST_NODES: usize = 32;
/// How soon the search is made again.
const SEARCH_AGAIN: Duration = Duration::from_secs(1);
/// How long a pod that could not be evicted is left alone.
const SKIP_PROTECTED: Duration = Duration::from_secs(5);
/// How long a place is kept while its victims end, or while a disruption budget protects the last of them. It is kept
/// past the pod's `maxWait` too.
const LONGEST_CLAIM: Duration = Duration::from_secs(900);
/// How long one pod's evictions keep another's from starting. One eviction may make room for both.
const ONE_AT_A_TIME: Duration = Duration::from_secs(2);

/// By the victims' UIDs, with the time of each event.
#[derive(Default)]
pub(super) struct Victims {
    pub evicted: HashMap<Name, Timestamp>,
    pub protected: HashMap<Name, Timestamp>,
}

impl Victims {
    pub fn forget_old(&mut self, now: Timestamp) {
        self.evicted.retain(|_, when| since(*when, now) < LONGEST_CLAIM);
        self.protected.retain(|_, when| since(*when, now) < SKIP_PROTECTED);
    }

    fn is_leaving(&self, pod: &Pod) -> bool {
        pod.terminating || self.evicted.contains_key(&pod.uid)
    }
}

impl Round<'_, '_> {
    /// The node that takes the fewest evictions, of the lowest priorities.
    pub fn eviction(&mut self, layout: &Layout, pod: usize) -> Option<(usize, OfferKind)> {
        let nodes = self.nodes_to_search(layout, pod)?;
        let (applicant, rules) = (&self.pods[pod], self.allowance.rules);
        let mut options = Vec::new();
        for node in nodes {
            let site = self.site_for(layout, node, pod).without(|resident| self.victims.is_leaving(resident));
            let is_evictable = |victim: &Pod| {
                // A resident that only the ledger knows has no time of creation, and may not exist.
                victim.created.is_some()
                    && !self.victims.protected.contains_key(&victim.uid)
                    && !rules.policy(&victim.template).unguarded
            };
            let question = |judge: &Judge| judge.victims(&site, applicant.pod, is_evictable);
            let Some(chosen) = self.allowance.ask(applicant.namespace(), question, |_| true)? else {
                continue;
            };
            let residents = self.nodes.views[node].state.site.residents.iter();
            let leaving = residents.filter(|resident| self.victims.is_leaving(resident));
            let victims = chosen.iter().chain(leaving).map(|victim| victim.uid.clone()).collect_vec();
            if !victims.is_empty() && self.has_resources(layout, node, pod, &victims) {
                options.push((
                    (chosen.len(), chosen.iter().map(|v| v.template.priority).max()),
                    node,
                    victims,
                ));
            }
        }
        let cheapest = options.into_iter().min_by_key(|(cost, ..)| *cost);
        self.queues.get_mut(&self.progress[pod].queue)?.searched_in_vain =
            cheapest.is_none().then_some(self.now);
        cheapest.map(|((count, _), node, victims)| {
            (node, OfferKind::Eviction { victims, is_checked: count == 0 })
        })
    }

    /// `None` unless the pod may evict now.
    fn nodes_to_search(&self, layout: &Layout, pod: usize) -> Option<Vec<usize>> {
        let (applicant, queue) = (&self.pods[pod], self.queue(pod)?);
        let is_in_progress = |other: usize| {
            self.progress[other].offer.as_ref().is_some_and(|offer| {
                let is_a_replica = self.progress[other].queue == self.progress[pod].queue;
                (is_a_replica || since(offer.made, self.now) < ONE_AT_A_TIME)
                    && self.next_victim(other).is_some()
            })
        };
        // The scheduler's first answer shows whether anything else keeps the pod waiting.
        let may_evict = self.allowance.rules.settings().preemption
            && !applicant.scheduling.never_preempts
            && applicant.waiting.attempt.is_some()
            && !queue.has_evicted_in_vain
            && queue.searched_in_vain.is_none_or(|last| since(last, self.now) >= SEARCH_AGAIN)
            && !queue.openings.cells().any(|(_, cell)| cell.is_preemptible)
            && !(0..self.pods.len()).any(is_in_progress);
        let closed = queue.openings.cells().filter(|(_, cell)| cell.needs_marker).map(|(node, _)| node);
        let is_promising = |&node: &usize| {
            let site = &self.nodes.views[node].state.site;
            site.residents.iter().any(|resident| resident.template.priority < applicant.priority())
                && !site.node.may_be_drained()
                && !self.progress[pod].has_ever_declined(&site.node.name)
                && layout.flaws(node, pod, &HashMap::new()).is_some()
        };
        may_evict.then(|| closed.filter(is_promising).take(MOST_NODES).collect())
    }

    fn has_resources(&self, layout: &Layout, node: usize, pod: usize, victims: &[Name]) -> bool {
        let free = self.nodes.views[node].state.free(|uid| victims.contains(uid));
        let peers = layout.added(node).iter().map(|&other| &self.pods[other]);
        let peers = peers.filter(|other| other.priority() >= self.pods[pod].priority());
        let free = peers.fold(free, |free, other| free.less(&other.scheduling.requests));
        free.lacks(&self.pods[pod].scheduling.requests).is_none()
    }

    /// Once its victims are gone, an offer is one of plain room.
    pub fn follow_victims(&mut self, pod: usize, node: usize) {
        let site = &self.nodes.views[node].state.site;
        let Some(offer) = self.progress[pod].offer.as_mut().filter(|offer| !offer.victims().is_empty())
        else {
            return;
        };
        if offer.victims().iter().all(|victim| site.resident(victim).is_none()) {
            (offer.kind, offer.made) = (OfferKind::Room, self.now);
        }
    }

    pub fn eviction_holds(&mut self, layout: &Layout, node: usize, pod: usize) -> bool {
        let (applicant, Some(offer)) = (&self.pods[pod], &self.progress[pod].offer) else { return false };
        let site = layout.site(node).without(|resident| offer.victims().contains(&resident.uid));
        let may_go_on = self.allowance.rules.settings().preemption || self.next_victim(pod).is_none();
        may_go_on
            && since(offer.made, self.now) < LONGEST_CLAIM
            && obstacle(&site, applicant.pod).is_none()
            && self.has_resources(layout, node, pod, offer.victims())
            && self.allowance.ask(
                applicant.namespace(),
                |judge| judge.fits(&site, applicant.pod),
                |fits| *fits,
            ) != Some(false)
    }

    pub fn evict(&mut self) {
        for pod in 0..self.pods.len() {
            let (Some(victim), Some(offer)) = (self.next_victim(pod), &self.progress[pod].offer) else {
                continue;
            };
            let action = if let OfferKind::Eviction { is_checked: false, .. } = offer.kind {
                Action::CheckEviction {
                    pod: self.pods[pod].pod.clone(),
                    victims: self.staying_victims(pod).collect(),
                }
            } else if self.is_claimed(pod) {
                Action::Evict { pod: self.pods[pod].pod.clone(), victim }
            } else {
                continue;
            };
            self.actions.push(action);
        }
    }

    fn next_victim(&self, pod: usize) -> Option<Arc<Pod>> {
        self.staying_victims(pod).next()
    }

    fn staying_victims(&self, pod: usize) -> impl Iterator<Item = Arc<Pod>> {
        let offer = self.progress[pod].offer.as_ref().filter(|offer| !offer.victims().is_empty());
        let site: Option<&Site> = offer.and_then(|offer| Some(&*self.nodes.get(&offer.node)?.state.site));
        let victims =
            offer.into_iter().flat_map(|offer| offer.victims()).filter_map(move |uid| site?.resident(uid));
        victims.filter(|victim| !self.victims.is_leaving(victim)).cloned()
    }
}
