//! Tells a breach that is known from one that is only assumed, because something that was known has gone missing.
//!
//! A profile may be deleted, feature discovery may restart, and an agent's report may go stale. Verdicts then assume the
//! worst, which is right for keeping a new pod away. It is no reason to evict one that runs.

use tailgate_api::{node::NodeWarning, pod::Pod};

use super::{Assumption, Breach, Harm, Judge, Unpredictable};
use crate::site::Site;

impl Judge<'_> {
    pub fn rests_on_a_gap(&self, site: &Site, breach: &Breach) -> bool {
        let is_unknown = matches!(
            breach.harm,
            Harm::UnknownMemory
                | Harm::Memory { guessed: true, .. }
                | Harm::Unpredictable { why: Unpredictable::UnknownModel | Unpredictable::NoProfile(_), .. }
        );
        let lacks_profile = |pod: &Pod| !breach.is_memory() && self.lacks_profile(site, pod);
        is_unknown || has_gap(site) || breach.neighbours.iter().any(|pod| lacks_profile(pod))
    }

    /// The pod names a class that has no profile for the node.
    pub fn lacks_profile(&self, site: &Site, pod: &Pod) -> bool {
        self.assumptions(site, pod)
            .iter()
            .any(|assumption| matches!(assumption, Assumption::NoProfile { .. }))
    }
}

/// The node's labels contradict each other, or its pods' GPUs were known and are not any more.
fn has_gap(site: &Site) -> bool {
    let has_lost_gpu = |pod: &Pod| {
        let facts = site.facts.as_ref().and_then(|facts| facts.pods.get(&pod.uid));
        site.gpus_of(pod).is_none()
            && facts.map_or(pod.template.gpus().is_some(), |facts| facts.devices.is_empty())
    };
    site.node.warnings.iter().any(|warning| matches!(warning, NodeWarning::Labels(_)))
        || (site.node.pools.iter().any(|pool| pool.gpus > 1)
            && site.residents.iter().any(|pod| has_lost_gpu(pod)))
}
