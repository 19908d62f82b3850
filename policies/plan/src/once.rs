//! Plans the waiting pods once, and carries the plan out on paper. This is how the commands say what the server would do.
//!
//! No time passes here: no pod reaches its `maxWait`, no rollout overlaps, and nobody is evicted.

use std::{cell::LazyCell, collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{Name, digest, ledger::Exception, pod::Pod};
use tailgate_verdict::{
    judge::{Decision, Judge},
    words::Ruling,
    world::{Attempt, NodeState, WaitingPod},
};
use typed_index_collections::TiSlice;

use crate::{
    allowance::Allowance,
    nodes::{ByNode, NodeIndex, NodeView},
    note::Note,
    openings::Openings,
    pack::{Layout, Place, Verdicts, pack},
    pods::{PodIndex, PodView, QueueId},
};

pub struct Planned {
    /// The waiting pods, in the order of their turn.
    pub pods: Vec<(Arc<Pod>, Fate)>,
    /// The nodes once those that have a place are bound.
    pub nodes: Vec<Arc<NodeState>>,
    /// Every other layout was tried, and none is better.
    pub is_optimal: bool,
}

#[derive(Debug, Clone)]
pub enum Fate {
    Placed { node: Name, exception: Option<Exception> },
    Waits { ruling: Ruling, explanation: Name },
}

/// With `packs`, tailgate picks the nodes, as it does where [`tailgate_verdict::rules::Rules::packs`].
pub fn plan_once(judge: &Judge, nodes: &[Arc<NodeState>], waiting: &[WaitingPod], packs: bool) -> Planned {
    let rules = judge.rules();
    let mut allowance = Allowance::unlimited(rules, judge.predictor());
    let views =
        |nodes: &[Arc<NodeState>]| nodes.iter().map(|node| NodeView::new(rules, node)).collect::<ByNode<_>>();
    let (before, pods) = (views(nodes), PodView::in_turn(rules, packs, nodes, waiting));

    // The places that the server has kept already stay as they are.
    let claims = before.iter_enumerated().flat_map(|(node, view)| {
        view.state.site.claims.iter().map(move |claim| (&claim.pod.uid, (node, claim)))
    });
    let claims: HashMap<_, _> = claims.collect();
    let (mut base, mut free) = (Layout::new(&before, &pods), Vec::new());
    for (pod, view) in pods.iter_enumerated() {
        match claims.get(&view.pod.uid) {
            Some(&(node, claim)) => base.put(pod, Place::on(node, claim.pod.template.gpus())),
            None if refusal(view).is_some() => {}
            None => free.push(pod),
        }
    }
    let packing = pack(&base, &mut Verdicts::new(&mut allowance), &free);

    let placed = |pod: PodIndex| {
        let place = packing.layout.place(pod)?;
        let (node, claim) =
            (&before[place.node].state, claims.get(&pods[pod].pod.uid).map(|(_, claim)| claim));
        let has_victims =
            claim.is_some_and(|claim| claim.victims.iter().any(|uid| node.site.resident(uid).is_some()));
        let exception = claim.and_then(|claim| claim.pod.exception.clone());
        let exception = exception.or(place.is_hopeless.then_some(Exception::Hopeless));
        (!has_victims).then(|| Fate::Placed { node: node.name().clone(), exception })
    };
    let nodes = before.keys().map(|node| packing.layout.state(node)).collect_vec();
    let (after, mut told) = (LazyCell::new(|| views(&nodes)), HashMap::new());
    let mut waits = |pod: PodIndex| {
        let view = &pods[pod];
        let (policy, has_claim) = (rules.policy(&view.pod.template), claims.contains_key(&view.pod.uid));
        let budgets = policy.budgets.iter().map(|budget| &budget.name).collect_vec();
        let exists = view.pod.created.is_some();
        let same_words = digest((QueueId::of(view), budgets, refusal(view), has_claim, exists));
        let tell = || {
            let nodes = if has_claim { &before } else { &*after };
            let tied_to = packing.layout.node_of_resource_claim(pod);
            explain(view, tied_to.map_or(nodes.as_slice(), |node| &nodes[node..=node]), &mut allowance)
        };
        told.entry(same_words).or_insert_with(tell).clone()
    };
    let fates = pods
        .iter_enumerated()
        .map(|(pod, view)| (view.pod.clone(), placed(pod).unwrap_or_else(|| waits(pod))));
    Planned { pods: fates.collect_vec(), nodes: nodes.clone(), is_optimal: packing.is_optimal }
}

/// Says why the pod gets none of these nodes.
fn explain(view: &PodView, nodes: &TiSlice<NodeIndex, NodeView>, allowance: &mut Allowance) -> Fate {
    let mut openings = Openings::new(view, nodes.len());
    openings.refresh(nodes, allowance);
    let decision = match openings.decision() {
        Decision::Hopeless => Decision::Held,
        // A pod that exists can no longer be rejected.
        decision if view.pod.created.is_some() => decision.once_created(),
        decision => decision,
    };
    let refusal = refusal(view).filter(|attempt| openings.is_explained_by(attempt));
    let Note { ruling, explanation, .. } =
        openings.words(&allowance.free_of_charge(), nodes, decision, refusal);
    Fate::Waits { ruling, explanation }
}

/// The scheduler's answer, if it has found no node for the pod. If one has room, something else keeps the pod from it.
fn refusal<'a>(view: &PodView<'a>) -> Option<&'a Attempt> {
    view.waiting.attempt.as_ref().filter(|attempt| matches!(attempt, Attempt::Unschedulable(_)))
}
