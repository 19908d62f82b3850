//! Says where a memory figure came from, and what is wrong with a node's GPUs.

use itertools::Itertools;
use tailgate_api::{
    keys, list,
    pod::{Obstacle, Pod},
};

use super::{Judged, NODES_SHOWN, Words};
use crate::{
    judge::{Breach, Harm},
    site::Site,
};

impl Words<'_> {
    /// Where the memory of a pod came from, if it is that of its engines.
    pub(super) fn engine_share(&self, pod: &Pod) -> Option<String> {
        let engines = self
            .judge
            .rules()
            .policy(&pod.template)
            .engines(&pod.template)
            .filter(|_| !self.is_hidden(pod.namespace()))?;
        let who = if pod.uid == self.pod.uid { "This pod".into() } else { format!("The neighbour ({pod})") };
        Some(format!("{who} declares no {}, and {}.", keys::GPU_MEMORY, engines.sources.join(", and ")))
    }

    /// Where the figures of a breach of memory came from.
    pub(super) fn memory_sources(&self, site: &Site, breach: &Breach) -> Vec<String> {
        let Harm::Memory { total, alone, .. } = breach.harm else { return Vec::new() };
        let mut pools = site.node.pools.iter().filter(|pool| site.is_tenant(&breach.victim, pool));
        let capped = pools.find(|pool| alone && pool.mps && pool.memory.is_none_or(|whole| whole > total));
        let cap = capped.map(|pool| {
            format!(
                "Under MPS a pod can allocate only its part of the GPU's memory: {total} on {}, which is shared {} ways.",
                site.node.name, pool.replicas
            )
        });
        let pods = [&breach.victim].into_iter().chain(&breach.neighbours);
        cap.into_iter().chain(pods.filter_map(|pod| self.engine_share(pod))).collect()
    }

    /// Where the figures came from, for a pod that is too big for every node. The text ends with a space, unless it is
    /// empty.
    pub(super) fn too_big_because(&self, nodes: &[Judged]) -> String {
        let breaches = nodes.iter().flat_map(|(site, verdict)| verdict.enforced().map(move |b| (*site, b)));
        let sentences =
            breaches.take(NODES_SHOWN).flat_map(|(site, breach)| self.memory_sources(site, breach));
        sentences.unique().take(3).map(|sentence| sentence + " ").collect()
    }

    /// The nodes that have no free replica, and some that are unhealthy.
    pub(super) fn unhealthy(&self, nodes: &[Judged]) -> Option<String> {
        let is_degraded = |site: &Site| {
            site.node.pools.iter().any(|pool| pool.is_degraded() && site.is_tenant(self.pod, pool))
        };
        let full =
            nodes.iter().filter(|(_, verdict)| verdict.obstacle.as_ref().is_some_and(Obstacle::is_full));
        let sites = full.map(|(site, _)| *site).filter(|site| is_degraded(site)).collect_vec();
        let why = match sites.iter().any(|site| site.node.stack().is_some()) {
            true => "GPUs are unhealthy, cordoned or tainted",
            false => "GPUs are unhealthy or the device plugin is down",
        };
        let names = sites.iter().map(|site| &site.node.name).collect_vec();
        (!names.is_empty()).then(|| format!("On {}, {why}.", list(&names)))
    }
}
