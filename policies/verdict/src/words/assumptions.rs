//! Names each assumption that a verdict rests on, with what would lift it.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    keys, list, nearest,
    pod::{Gpus, Pod},
};

use super::{NODES_SHOWN, Words};
use crate::{
    judge::{Assumption, Breach},
    lending::NoRole,
    site::Site,
};

impl Words<'_> {
    /// Which GPU the pod has, where tailgate chooses.
    pub(super) fn gpu(&self, site: &Site) -> Option<String> {
        let is_numbered = site.node.stack().is_none_or(|stack| !stack.is_anonymous);
        let resident = site.resident(&self.pod.uid).filter(|_| is_numbered)?;
        let (has, chosen) = (site.gpus_of(resident)?, resident.template.gpus());
        let set = |gpus: Gpus| gpus.indexes().iter().copied().sorted().dedup().collect_vec();
        Some(match chosen.filter(|&chosen| set(chosen) != set(has)) {
            Some(chosen) => format!("It got GPU {has}, and not GPU {chosen}, which tailgate chose."),
            None => format!("It is on GPU {has}."),
        })
    }

    /// A sentence for a container that has several slots of one GPU.
    pub(super) fn too_few_gpus(&self, site: &Site) -> Option<String> {
        let container = self.pod.template.containers.iter().max_by_key(|container| container.replicas)?;
        let chosen = site.resident(&self.pod.uid).and_then(|resident| site.gpus_of(resident));
        let pool = site.node.pool(&container.resource)?;
        let gpus = chosen.map_or(pool.gpus, |gpus| gpus.indexes().iter().unique().count() as u32);
        (gpus < container.replicas).then(|| {
            format!("It asks for {} slots, and they are on only {gpus} of the node's GPUs: fewer GPUs than slots.", container.replicas)
        })
    }

    /// A sentence for a GPU under MPS. Time-slicing is the default, and gets none.
    pub(super) fn mode(&self, site: &Site) -> Option<String> {
        let mut pools = site.node.pools.iter().filter(|pool| self.pod.template.replicas_in(pool) > 0);
        let replicas = pools.find_map(|pool| pool.sharing().mps_replicas())?;
        Some(format!(
            "The GPU is shared through MPS with {replicas} replicas, so DF is against a pod alone under its cap."
        ))
    }

    /// The assumptions behind some breaches.
    pub(super) fn assumptions_behind<'s>(
        &self,
        breaches: impl Iterator<Item = (&'s Site, &'s Breach)>,
    ) -> Vec<String> {
        // What is assumed of the pod itself comes first, because its owner can do something about that.
        let (mut own, mut sentences) = (Vec::new(), Vec::new());
        for (site, breach) in breaches.take(NODES_SHOWN) {
            let own_share = self.engine_share(self.pod);
            for source in self.memory_sources(site, breach) {
                if Some(&source) == own_share.as_ref() { own.push(source) } else { sentences.push(source) }
            }
            sentences.extend(self.mode(site).filter(|_| !breach.is_memory()));
            sentences.extend(
                self.beside_jobs(site, &breach.victim, &breach.neighbours).filter(|_| !breach.is_memory()),
            );
            // A victim that cannot be predicted is told so by its breach.
            let weighed = breach.neighbours.iter().chain(breach.is_memory().then_some(&breach.victim));
            for pod in weighed {
                let assumptions = self.judge.assumptions(site, pod);
                let bears = |a: &&Assumption| {
                    matches!(a, Assumption::MemoryGuessed(_)) == breach.is_memory()
                        || matches!(
                            a,
                            Assumption::Corrected | Assumption::NotYielding(_) | Assumption::Stowaway
                        )
                };
                let about = if pod.uid == self.pod.uid { &mut own } else { &mut sentences };
                about.extend(
                    assumptions.iter().filter(bears).map(|assumption| self.assumed(pod, assumption, true)),
                );
            }
            let has_several =
                site.node.pools.iter().any(|pool| pool.gpus > 1 && self.pod.template.replicas_in(pool) > 0);
            let (is_chosen, gpu_request) = (site.node.gpus().is_some(), &self.pod.template.gpu_request);
            let unlocated = breach
                .group()
                .find(|pod| is_chosen && has_several && pod.node.is_some() && site.gpus_of(pod).is_none());
            if let Some(pod) = unlocated {
                sentences.push(format!("The GPU of {} is not known, so it counts on each.", self.name(pod)));
            } else if has_several && !site.node.steers(self.pod) && !breach.neighbours.is_empty() {
                let picker = site.node.stack().map_or("the kubelet", |stack| stack.name);
                sentences.extend(
                    (gpu_request.resource_claim().is_none() && gpu_request.only.is_empty()).then(|| {
                        format!(
                            "Of a node's GPUs {picker} picks one, so the worst that it could pick counts."
                        )
                    }),
                );
            }
            let claim = gpu_request.resource_claim();
            let is_tied = |pod: &Arc<Pod>| {
                pod.uid != self.pod.uid && pod.template.gpu_request.resource_claim() == claim
            };
            if let Some(claim) = claim.filter(|_| site.residents.iter().any(is_tied)) {
                own.push(format!("This pod can have only the GPU of the claim {claim}, which others use."));
            } else if self.pod.node.is_none() && !gpu_request.only.is_empty() {
                own.push(format!("This pod asks for {} and no other GPU.", list(&gpu_request.only)));
            } else if self.pod.node.is_none() && !gpu_request.never.is_empty() {
                own.push(format!("This pod asks not to get {}.", list(&gpu_request.never)));
            }
            sentences.extend(
                site.node.warnings.iter().map(|warning| format!("On {}, {warning}.", site.node.name)),
            );
        }
        own.into_iter().chain(sentences).unique().take(4).collect()
    }

    pub(super) fn busy_neighbours(&self, site: &Site, neighbours: &[Arc<Pod>]) -> Option<String> {
        let is_busy = |a: &Assumption| matches!(a, Assumption::NoClass | Assumption::NoProfile { .. });
        let busy = neighbours.iter().filter(|pod| self.judge.assumptions(site, pod).iter().any(is_busy));
        let names = busy.map(|pod| self.name(pod)).unique().collect_vec();
        (!names.is_empty())
            .then(|| format!("Counted as always busy, for want of a profile: {}.", list(&names)))
    }

    pub(super) fn assumed(&self, pod: &Pod, assumption: &Assumption, is_refused: bool) -> String {
        let is_own = pod.uid == self.pod.uid;
        let who = if is_own { "This pod".into() } else { format!("The neighbour ({})", self.name(pod)) };
        let remedy = if is_own && is_refused { "; profiling it may let it in" } else { "" };
        match assumption {
            Assumption::NoClass if self.has_forbidden_class(pod) => {
                format!("{who} names a class that its namespace may not.")
            }
            Assumption::NoClass => {
                format!("{who} has no {} label, so it counts as always busy{remedy}.", keys::CLASS)
            }
            Assumption::NoProfile { setup: None, .. } => {
                format!("{who} counts as always busy, because the node does not tell its GPU model.")
            }
            Assumption::NoProfile { .. } if self.is_hidden(pod.namespace()) => {
                format!("{who} has no profile, so it counts as always busy.")
            }
            Assumption::NoProfile { class, setup: Some(setup) } if self.is_unmatched(pod, setup) => {
                format!("{who} does not match the profile of its class {class}, so it counts as always busy.")
            }
            Assumption::NoProfile { class, setup: Some(setup) } => {
                let catalog = self.judge.rules().catalog();
                let nearest = nearest(class.as_str(), catalog.classes().map(|class| class.as_str()));
                let hint = nearest
                    .filter(|name| *name != class.as_str())
                    .map(|name| format!(" (did you mean {name}?)"));
                let hint = hint.unwrap_or_default();
                format!(
                    "{who} has the class {class}{hint}, with no profile for {setup}, so it counts as always busy{remedy}."
                )
            }
            Assumption::BooksAll => format!("{who} names no amount of GPU memory, so it books a whole GPU."),
            Assumption::Stowaway => {
                format!("{who} reaches a GPU without asking for one, so it may be on any.")
            }
            Assumption::MemoryGuessed(share) => {
                format!(
                    "{who} declares no {}, so {share}, its share of the GPU, is a guess.",
                    keys::GPU_MEMORY
                )
            }
            Assumption::NotYielding(_) if self.is_hidden(pod.namespace()) => format!("{who} does not yield."),
            Assumption::NotYielding(why @ NoRole::Budgeted) => {
                format!("{who} does not yield, because {why}.")
            }
            Assumption::NotYielding(why) => {
                format!("{who} does not yield, and counts as always busy, because {why}.")
            }
            Assumption::Corrected => {
                format!("{who} takes more of the GPU than it declares, and counts as what it takes.")
            }
        }
    }
}
