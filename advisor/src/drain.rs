//! Where the pods of some nodes would go if those nodes were drained.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    Name,
    pod::{Pod, Tie},
};
use tailgate_plan::{DryRun, Placement};
use tailgate_verdict::{words::Ruling, world::WaitingPod};

use crate::Advisor;

/// A pod of a drained node, and what becomes of its replacement.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Drained {
    pub from: Name,
    #[serde(flatten)]
    pub placement: Placement,
    /// Otherwise a person has to create it again.
    pub has_controller: bool,
    /// One of its volume claims was not read, and that volume may be out of the new node's reach.
    pub has_unknown_volume: bool,
}

impl Drained {
    /// Whether it gets a place within every limit.
    pub fn fits(&self) -> bool {
        self.placement.verdict == Ruling::Admitted
    }
}

impl Advisor {
    /// The pods that wait now get their places first, and the replacements then come together.
    pub fn drain(&self, nodes: &[String]) -> Vec<Drained> {
        let judge = self.judge();
        let mut before = DryRun::of(&judge, &self.world);
        before.place_all(&self.world.waiting);
        let mut world = before.world().clone();
        let is_drained = |name: &str| nodes.iter().any(|node| node == name);
        let drained = world.nodes.extract_if(.., |node| is_drained(node.name())).collect_vec();

        // A drain leaves the pods of DaemonSets, and static pods, to end with their node.
        let leaves = |pod: &&Arc<Pod>| {
            let kind = pod.template.owner.as_ref().map(|owner| &*owner.kind);
            !pod.terminating && !matches!(kind, Some("DaemonSet" | "Node"))
        };
        let evicted = drained
            .iter()
            .flat_map(|node| node.site.residents.iter().filter(leaves).map(move |pod| (node, pod)));
        let evicted = evicted.collect_vec();
        let replacement =
            |pod: &Pod| WaitingPod::new(Arc::new(Pod { uid: pod.uid.clone(), ..pod.replacement() }));
        let replacements = evicted.iter().map(|(_, pod)| replacement(pod)).collect_vec();
        let placements = DryRun::of(&judge, &world).place_all(&replacements);
        let shown = evicted.into_iter().zip(placements).filter(|((_, pod), _)| self.shows(pod));
        let drained = shown.map(|((node, pod), placement)| Drained {
            from: node.name().clone(),
            placement,
            has_controller: pod.template.owner.is_some(),
            has_unknown_volume: pod.constraints.ties.contains(&Tie::UnknownVolume),
        });
        drained.collect()
    }
}
