//! Whose departure would open a node.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use tailgate_api::pod::Pod;

use super::{Fit, Judge, Signature, obstacle};
use crate::{site::Site, subsets};

impl Judge<'_> {
    /// The smallest set of `evictable` residents whose going opens the node; of equally small sets, the one with the
    /// lowest priorities. `frees_enough` tells whether a set also frees the CPU and the like that the pod needs.
    pub fn victims(
        &self,
        site: &Site,
        pod: &Pod,
        evictable: impl Fn(&Pod) -> bool,
        frees_enough: impl Fn(&[&Arc<Pod>]) -> bool,
    ) -> Option<Vec<Arc<Pod>>> {
        let candidates = site.residents.iter().filter(|other| evictable(other));
        let order = |other: &&Arc<Pod>| (!self.rules.is_reclaimable(other), eviction_order(other));
        let candidates = candidates.sorted_by_key(order).collect_vec();
        let opens = |victims: &[&Arc<Pod>]| {
            let site = site.without(|other| victims.iter().any(|victim| victim.uid == other.uid));
            frees_enough(victims)
                && obstacle(&site, pod).is_none()
                && matches!(self.fit(Signature::of(self.rules, &site), &site, pod), Fit::Yes { .. })
        };
        if !opens(&candidates) {
            return None;
        }
        let smallest = subsets::smallest_first(&candidates).find(|set| opens(set));
        let victims = smallest.unwrap_or_else(|| subsets::without_needless(&candidates, opens));
        Some(victims.into_iter().cloned().collect())
    }

    /// On a node with no free replica: whether the pod fits once the scheduler has evicted just enough to free
    /// one. `None` when the scheduler would find nobody to evict.
    pub fn fits_after_ordinary_preemption(&self, site: &Site, pod: &Pod) -> Option<bool> {
        let mut site_after = site.clone();
        for victim in outranked(site, pod) {
            site_after = site_after.without(|resident| resident.uid == victim.uid);
            if !site_after.lacks_slots(pod) {
                return Some(self.fits(&site_after, pod));
            }
        }
        None
    }
}

/// The residents of lower priority, in the order in which the scheduler gives them up.
fn outranked<'s>(site: &'s Site, pod: &Pod) -> impl Iterator<Item = &'s Arc<Pod>> + use<'s> {
    let lower = site.residents.iter().filter(|resident| resident.template.priority < pod.template.priority);
    lower.sorted_by_key(|resident| eviction_order(resident))
}

fn eviction_order(pod: &Pod) -> impl Ord + use<> {
    (!pod.terminating, pod.template.priority, Reverse(pod.created))
}
