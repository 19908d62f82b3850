//! Ends the offers that the scheduler has turned down.
//!
//! The planner does not rebuild the scheduler's filters. A pod may be kept from its place by a volume, a port or a
//! spread constraint, and then its offer ends, so that the room goes to the next pod.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use tailgate_api::Name;

use crate::{
    context::Context,
    pods::ByPod,
    progress::Progress,
    queue::{Hindrance, Queue, Queues},
    steer::is_ready,
    timings::LONGEST_PREPARATION,
    trial::{Declined, Refusal},
};

/// Starts the clock of each offer that is now up to the scheduler.
pub(crate) fn start_trials(cx: Context, progress: &mut ByPod<Progress>) {
    for (view, progress) in cx.pods.iter().zip(progress) {
        let (is_gated, is_ready) = (progress.is_gated(view.waiting), is_ready(cx, view, progress));
        let Some(offer) = progress.offer_mut().filter(|offer| offer.is_usable()) else { continue };
        if is_gated {
            offer.trial.note_gate();
        } else if is_ready || cx.since(offer.made) >= LONGEST_PREPARATION {
            offer.trial.began.get_or_insert(cx.now);
        }
    }
}

pub(crate) fn end_declined(cx: Context, progress: &mut ByPod<Progress>, queues: &mut Queues) {
    // Replicas that are declined together share one set of nodes, and so stay one kind.
    let mut open_to_queue = HashMap::new();
    let mut ended = Vec::new();
    for (view, progress) in cx.pods.iter().zip(&mut *progress) {
        let id = progress.queue;
        let Some(offer) = progress.offer_mut() else { continue };
        let Some(refusal) = offer.trial.read(view.waiting, cx.now) else { continue };
        let node = offer.node.clone();
        ended.push((node.clone(), offer.made));
        if let Some(queue) = queues.get_mut(id).filter(|_| offer.has_cost_evictions) {
            queue.preemption.hindrance = Some(Hindrance::EvictedInVain(node.clone()));
        }
        progress.end_offer(cx.now);

        let open = || Arc::new(queues.get(id).map(|queue| unmarked_room(cx, queue)).unwrap_or_default());
        let mut nodes = match refusal {
            Refusal::EveryNode => open_to_queue.entry(id).or_insert_with(open).clone(),
            Refusal::ThisNode => Arc::default(),
        };
        let earlier = progress.declined.take();
        let still_declined =
            earlier.iter().filter(|old| refusal == Refusal::ThisNode || old.is_current(cx.now));
        for node in still_declined.flat_map(|old| old.nodes.iter()).chain([&node]) {
            if !nodes.contains(node) {
                Arc::make_mut(&mut nodes).insert(node.clone());
            }
        }
        let repeats = earlier.map_or(0, |earlier| earlier.repeats + 1);
        progress.declined = Some(Declined { nodes, when: cx.now, repeats });
    }
    // A pod's pause starts anew while the pods behind it are offered the room, or the last would never have a turn.
    for declined in progress.iter_mut().filter_map(|progress| progress.declined.as_mut()) {
        if ended.iter().any(|(node, made)| declined.is_current(*made) && declined.nodes.contains(node)) {
            declined.when = cx.now;
        }
    }
}

/// The nodes that have room for the queue's pods, and that no marker keeps them from.
fn unmarked_room(cx: Context, queue: &Queue) -> BTreeSet<Name> {
    let open = queue.openings.cells().filter(|(_, cell)| cell.has_room()).map(|(node, _)| &cx.nodes[node]);
    open.filter(|node| !node.state.is_closed_to(&queue.key)).map(|node| node.name().clone()).collect()
}
