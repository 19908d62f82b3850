//! A pod as it would come to a new cluster: with its selectors and requests, and without its ties to the nodes of today.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    digest,
    pod::{Constraints, Gang, GpuRequest, NodeTerm, Pod, Scheduling, Strength},
};
use tailgate_verdict::judge::obstacle;

use super::{NodeShape, Sizing, Supply};
use crate::{Advisor, single_gpu::SingleGpu};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

impl Advisor {
    /// The shapes, and the pods as they would come to such nodes.
    pub(super) fn supply(&self, sizing: &Sizing, pods: &[&Pod]) -> (Vec<NodeShape>, Vec<Arc<Pod>>) {
        let likeness =
            |pod: &Pod| digest((pod.template.digest(), pod.template.scheduling(), &pod.constraints));
        let examples = pods.iter().unique_by(|pod| likeness(pod));
        let mut examples: HashMap<_, _> = examples.map(|pod| (likeness(pod), unbound(pod))).collect();
        let mut shapes = match &sizing.supply {
            Supply::Offered(shapes) => shapes.clone(),
            Supply::Alike(alike) => alike.of_nodes(self, &examples.values().collect_vec()),
        };
        let has_home = |pod: &Pod| shapes.iter().any(|shape| shape.admits(pod));
        examples.values_mut().filter(|pod| !has_home(pod)).for_each(|pod| *pod = plain(pod));
        if let Supply::Alike(alike) = &sizing.supply {
            // A pod that is too large for the nodes that it selects is told so, and gets no node without limits.
            let is_foreign =
                |pod: &&Pod| shapes.iter().all(|shape| obstacle(&shape.state.site, pod).is_some());
            let foreign = examples.values().filter(is_foreign).sorted_by_key(|pod| &pod.uid).collect_vec();
            shapes.extend(alike.made_up(self, &foreign));
        }
        for shape in &mut shapes {
            shape.price = shape.price.or(sizing.price.map(|price| price.times(shape.gpus() as f64)));
            if sizing.lends {
                *shape = shape.with_picker(true, true);
            }
        }
        let replica = |pod: &&Pod| {
            let (uid, name, gang) = (pod.uid.clone(), pod.name.clone(), gang(pod));
            Arc::new(Pod { uid, name, gang, ..examples[&likeness(pod)].clone() })
        };
        (shapes, pods.iter().map(replica).collect())
    }
}

fn unbound(pod: &Pod) -> Pod {
    let Scheduling { requests, preferred_nodes, apart, .. } = Scheduling::clone(pod.template.scheduling());
    let mut apart = apart.filter(|_| pod.template.owner.is_some());
    let template = pod.replacement().template.edited(|spec| {
        // Each pod of a DaemonSet needs a node of its own. The planner packs no DaemonSet, so it gets another kind.
        if let Some(owner) = spec.owner.as_mut().filter(|owner| &*owner.kind == "DaemonSet") {
            (owner.kind, apart) = ("Daemons".into(), Some(Strength::Required));
        }
        spec.gpu_request = GpuRequest { only: Vec::new(), is_loan: false, ..spec.gpu_request.clone() };
    });
    let scheduling = Scheduling { requests, preferred_nodes, apart, ..Scheduling::default() };
    let template = Arc::new(template.with_scheduling(Arc::new(scheduling)));
    Pod {
        constraints: Arc::new(without_names(&pod.constraints)),
        ..Pod::new(pod.uid.clone(), pod.name.clone(), template)
    }
}

/// A gang is sized by the members that the input has, even if it is to have more.
fn gang(pod: &Pod) -> Option<Arc<Gang>> {
    pod.gang.as_ref().map(|gang| Arc::new(Gang { size: None, ..Gang::clone(gang) }))
}

/// The pod as it would ask the stock device plugin for whole GPUs.
pub fn plain(pod: &Pod) -> Pod {
    let template = pod.template.edited(|spec| {
        let whole = spec.slots.iter().filter(|(resource, _)| resource.starts_with(SingleGpu::RESOURCE));
        let used = spec.containers.iter().filter(|_| spec.gpu_request.is_shared()).map(|c| c.replicas).sum();
        spec.slots = vec![(SingleGpu::RESOURCE.into(), u32::max(whole.map(|(_, slots)| slots).sum(), used))];
        let GpuRequest { memory, sharing, lowers_mps_cap, .. } = spec.gpu_request.clone();
        spec.gpu_request = GpuRequest { memory, sharing, lowers_mps_cap, ..GpuRequest::default() };
    });
    Pod { template: Arc::new(template), ..pod.clone() }
}

fn without_names(constraints: &Constraints) -> Constraints {
    let mut constraints = constraints.clone();
    constraints.node_selector.remove(HOSTNAME);
    let nameless = |term: &NodeTerm| {
        let kept = term.match_expressions.iter().flatten().filter(|needed| needed.key != HOSTNAME);
        let kept = Some(kept.cloned().collect::<Vec<_>>()).filter(|kept| !kept.is_empty())?;
        Some(NodeTerm { match_expressions: Some(kept), match_fields: None })
    };
    // A term that had nothing but names now lets the pod go anywhere.
    constraints.node_affinity =
        constraints.node_affinity.and_then(|terms| terms.iter().map(nameless).collect());
    constraints
}
