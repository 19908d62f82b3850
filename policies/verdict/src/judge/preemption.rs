//! Whose departure would open a node.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use tailgate_api::pod::Pod;

use super::Judge;
use crate::{site::Site, subsets};

impl Judge<'_> {
    /// The smallest set of evictable pods of lower priority whose going opens the node; of equally small sets,
    /// the one with the lowest priorities. Empty when it is enough that the Terminating pods go.
    pub fn victims(&self, site: &Site, pod: &Pod, evictable: impl Fn(&Pod) -> bool) -> Option<Vec<Arc<Pod>>> {
        let candidates =
            outranked(site, pod).filter(|other| !other.terminating && evictable(other)).collect_vec();
        let opens = |victims: &[&Arc<Pod>]| {
            let gone =
                |other: &Pod| other.terminating || victims.iter().any(|victim| victim.uid == other.uid);
            let site = site.without(gone);
            self.assess(&site, pod).is_open()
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
    lower.sorted_by_key(|resident| {
        (!resident.terminating, resident.template.priority, Reverse(resident.created))
    })
}
