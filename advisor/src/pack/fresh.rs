//! Plans a fleet from nothing: the server's planner, on as many empty one-GPU nodes as there are pods.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    budget::{Action, Budget},
    pod::{GpuRequest, Pod, Scheduling, Strength, Template},
    settings::{Exempt, Mode, Settings},
};
use tailgate_plan::{Fate, plan_once};
use tailgate_verdict::{
    judge::Judge,
    rules::Rules,
    world::{NodeState, WaitingPod},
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
        let planned = plan_once(&Judge::thorough(&rules, &self.predictor), &nodes, &waiting, true);
        let used =
            planned.nodes.iter().map(|node| &node.site.residents).filter(|residents| !residents.is_empty());
        let placed = used.map(|residents| residents.iter().map(|pod| *originals[&pod.uid]).collect());
        let refused = planned.pods.iter().filter(|(_, fate)| !matches!(fate, Fate::Placed { .. }));
        (placed.chain(refused.map(|(pod, _)| vec![*originals[&pod.uid]])).collect(), planned.is_optimal)
    }

    /// A plan keeps every budget, also those that the cluster only records.
    fn enforced_rules(&self) -> Rules {
        let rules = &self.world.rules;
        let mut budgets = rules.budgets().map(|budget| Budget::clone(budget)).collect_vec();
        for budget in &mut budgets {
            budget.spec.action = Action::Hold;
            budget.observed_over.clear();
        }
        let settings =
            Settings { mode: Mode::Enforce, exempt: Exempt::default(), ..rules.settings().clone() };
        Rules::new(rules.catalog().clone(), budgets, settings)
    }
}

/// The template without what ties it to the nodes that the cluster has.
fn unbound(template: &Template) -> Template {
    let mut apart = template.scheduling().apart.filter(|_| template.owner.is_some());
    let edited = template.edited(|spec| {
        let is_whole = |resource: &str| resource.starts_with(SingleGpu::RESOURCE);
        let slots =
            spec.slots.iter().filter(|(resource, _)| is_whole(resource)).map(|(_, slots)| slots).sum();
        let used =
            spec.containers.iter().filter(|_| template.gpu_request.is_shared()).map(|c| c.replicas).sum();
        spec.slots = vec![(SingleGpu::RESOURCE.into(), u32::max(slots, used))];
        spec.priority = 0;
        // Each pod of a DaemonSet needs a node of its own. The planner packs no DaemonSet, so it gets another kind.
        if let Some(owner) = spec.owner.as_mut().filter(|owner| &*owner.kind == "DaemonSet") {
            (owner.kind, apart) = ("Daemons".into(), Some(Strength::Required));
        }
        let GpuRequest { memory, sharing, lowers_mps_cap, .. } = template.gpu_request.clone();
        spec.gpu_request = GpuRequest { memory, sharing, lowers_mps_cap, ..GpuRequest::default() };
    });
    edited.with_scheduling(Arc::new(Scheduling { apart, ..Scheduling::default() }))
}
