//! Plans a fleet from nothing: the server's planner, on as many empty one-GPU nodes as there are pods.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_policies::{
    budget::Action,
    plan::{Fate, NodeState, WaitingPod, rehearse},
    pod::{Booking, Pod, Strength, Template, Wishes},
    rules::Rules,
    settings::{Exempt, Mode, Settings},
    verdict::Judge,
};

use crate::{Advisor, single_gpu::SingleGpu};

impl Advisor {
    /// The pods of each GPU, and whether no packing has fewer. A pod that no GPU takes gets one to itself.
    pub(crate) fn pack_afresh<'p>(&self, gpu: &SingleGpu, pods: &[&'p Pod]) -> (Vec<Vec<&'p Pod>>, bool) {
        let nodes = (0..pods.len())
            .map(|number| Arc::new(NodeState::new(Arc::new(gpu.numbered(number)))))
            .collect_vec();
        let mut templates = HashMap::new();
        let free = |(position, pod): (usize, &&Pod)| {
            let template = templates
                .entry(Arc::as_ptr(&pod.template))
                .or_insert_with(|| Arc::new(unbound(&pod.template)));
            WaitingPod::new(Arc::new(Pod::new(
                position.to_string().into(),
                pod.name.clone(),
                template.clone(),
            )))
        };
        let waiting = pods.iter().enumerate().map(free).collect_vec();
        let originals: HashMap<_, _> = waiting.iter().map(|waiting| &waiting.pod.uid).zip(pods).collect();

        let rules = self.enforced_rules();
        let rehearsed = rehearse(&Judge::thorough(&rules, &self.predictor), &nodes, &waiting, true);
        let used =
            rehearsed.nodes.iter().map(|node| &node.site.residents).filter(|residents| !residents.is_empty());
        let placed = used.map(|residents| residents.iter().map(|pod| *originals[&pod.uid]).collect());
        let refused = rehearsed.pods.iter().filter(|(_, fate)| !matches!(fate, Fate::Placed { .. }));
        (placed.chain(refused.map(|(pod, _)| vec![*originals[&pod.uid]])).collect(), rehearsed.is_optimal)
    }

    /// A plan keeps every budget, also those that the cluster only records.
    fn enforced_rules(&self) -> Rules {
        let inventory = &self.inventory;
        let mut budgets = inventory.budgets.clone();
        for budget in &mut budgets {
            budget.spec.action = Action::Hold;
            budget.observed_over.clear();
        }
        let settings =
            Settings { mode: Mode::Enforce, exempt: Exempt::default(), ..inventory.settings.clone() };
        Rules::new(inventory.catalog.clone(), budgets, settings)
            .with_planning(*self.snapshot.rules.planning())
            .with_tenancy(self.snapshot.rules.tenancy().clone())
    }
}

/// The template without what ties it to the nodes that the cluster has.
fn unbound(template: &Template) -> Template {
    let mut wishes = Wishes::default();
    wishes.apart = template.wishes().apart.filter(|_| template.owner.is_some());
    let edited = template.edited(|inputs| {
        let is_whole = |resource: &str| resource.starts_with(SingleGpu::RESOURCE);
        let slots =
            inputs.slots.iter().filter(|(resource, _)| is_whole(resource)).map(|(_, slots)| slots).sum();
        let used =
            inputs.containers.iter().filter(|_| template.booking().is_shared()).map(|c| c.replicas).sum();
        inputs.slots = vec![(SingleGpu::RESOURCE.into(), u32::max(slots, used))];
        inputs.priority = 0;
        // Each pod of a DaemonSet has a node of its own.
        if let Some(owner) = inputs.owner.as_mut().filter(|owner| &*owner.kind == "DaemonSet") {
            (owner.kind, wishes.apart) = ("Daemons".into(), Some(Strength::Required));
        }
    });
    let mut booking = Booking::default();
    (booking.memory, booking.sharing) = (template.booking().memory, template.booking().sharing.clone());
    booking.lowers_mps_cap = template.booking().lowers_mps_cap;
    edited.booked(booking).wishing(Arc::new(wishes))
}
