//! Lets gated pods through to the scheduler.
//!
//! A nominated pod goes as soon as its node is open. Any other waits for its markers, and for its turn in a window:
//! a burst that prefers one node would be sent there at once, refused, and backed off for up to 10 s. As in TCP,
//! the window grows by one with each pod that arrives, and is halved whenever a node has to be closed.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{Name, picker::Steering};
use tailgate_verdict::world::Attempt;

use super::{claims, is_prepared, is_ready};
use crate::{
    action::Action,
    context::Context,
    pods::{ByPod, PodView},
    progress::{Progress, Stage},
    queue::Queues,
    timings::{
        LONGEST_BINDING, LONGEST_CLEARING, LONGEST_IN_WINDOW, LONGEST_NOMINATION, LONGEST_PREPARATION,
    },
};

/// How many nominated pods may be on their way to one node. Its bindings are checked one after another, and the API
/// server waits only seconds for each.
const MOST_FOR_A_NODE: usize = 2;
const MOST_WIDENED: usize = 32;

#[derive(Default)]
pub(crate) struct Window {
    /// The window is one more than this.
    widened: usize,
    /// The pods in the window by UID, and when each was let through.
    passed: HashMap<Name, Timestamp>,
    was_closing: bool,
}

impl Window {
    /// `closing` are the keys that some node has yet to be closed to.
    pub fn lift_gates(
        &mut self,
        cx: Context,
        progress: &ByPod<Progress>,
        queues: &Queues,
        closing: &HashSet<Name>,
    ) -> Vec<Action> {
        self.resize(cx, !closing.is_empty());
        let places_are_kept = places_are_kept(cx, progress);
        let mut heading_for = heading_for(cx, progress);
        let is_late = |planned: Timestamp| cx.since(planned) >= LONGEST_PREPARATION;
        let mut passes = |view: &PodView, progress: &Progress| {
            let has_markers = queues.judged(progress.queue).is_some() && !closing.contains(view.key());
            match &progress.stage {
                _ if !cx.world.guarding => true,
                Stage::Reserved => true,
                Stage::Gathering { .. } | Stage::Planning { .. } => false,
                // An autoscaler takes no notice of a gated pod, so one without room goes through too.
                Stage::Unplaced { since, .. } => (has_markers && places_are_kept) || is_late(*since),
                Stage::Offered(offer) if !offer.victims().is_empty() => {
                    cx.since(offer.made) >= LONGEST_CLEARING
                }
                Stage::Offered(offer) if !offer.is_usable() => is_late(offer.made),
                // A scheduler may bind no member of a gang before it has seen them all.
                Stage::Offered(offer) if view.pod.gang.is_some() => {
                    (is_ready(cx, view, progress) && (offer.nominates || has_markers)) || is_late(offer.made)
                }
                Stage::Offered(offer) if offer.nominates => {
                    (is_ready(cx, view, progress) || cx.since(offer.made) >= LONGEST_NOMINATION) && {
                        let ahead = heading_for.entry(offer.node.clone()).or_default();
                        *ahead += 1;
                        // HAMi locks a node for each binding, and fails any other meanwhile.
                        let stack = cx.nodes.named(&offer.node).and_then(|node| node.state.site.node.stack());
                        let locks = stack.is_some_and(|stack| stack.steering == Steering::ByAvoidance);
                        *ahead <= if locks { 1 } else { MOST_FOR_A_NODE }
                    }
                }
                Stage::Offered(offer) => {
                    ((has_markers && is_ready(cx, view, progress)) || is_late(offer.made))
                        && self.admits(&view.pod.uid, cx.now)
                }
            }
        };
        let passing =
            cx.pods.iter().zip(progress).filter(|(view, p)| p.is_gated(view.waiting) && passes(view, p));
        passing.map(|(view, _)| Action::Ungate { pod: view.pod.clone() }).collect()
    }

    fn resize(&mut self, cx: Context, is_closing: bool) {
        let unbound = cx.pods.iter().filter(|view| view.waiting.reserved.is_none());
        let unbound: HashSet<&Name> = unbound.map(|view| &view.pod.uid).collect();
        let has_left =
            |uid: &Name, when: &mut Timestamp| !unbound.contains(uid) || cx.since(*when) > LONGEST_IN_WINDOW;
        let left = self.passed.extract_if(has_left).count();
        self.widened = if unbound.is_empty() {
            0
        } else if is_closing && !self.was_closing {
            self.widened / 2
        } else {
            (self.widened + left).min(MOST_WIDENED)
        };
        self.was_closing = is_closing;
    }

    fn admits(&mut self, uid: &Name, now: Timestamp) -> bool {
        if self.passed.len() <= self.widened {
            self.passed.entry(uid.clone()).or_insert(now);
        }
        self.passed.contains_key(uid)
    }
}

/// A pod without a place could take no other pod's. A claim keeps a place's share of the GPU, and only a nomination
/// keeps its CPU and memory.
fn places_are_kept(cx: Context, progress: &ByPod<Progress>) -> bool {
    let awaits_nomination = |(view, progress): (&PodView, &Progress)| {
        progress.usable_offer().is_some_and(|offer| offer.nominates) && !is_prepared(cx, view, progress)
    };
    claims::are_all_written(cx, progress) && !cx.pods.iter().zip(progress).any(awaits_nomination)
}

/// By node, how many pods are on their way there.
fn heading_for(cx: Context, progress: &ByPod<Progress>) -> HashMap<Name, usize> {
    let on_their_way = cx.pods.iter().zip(progress).filter(|(view, progress)| {
        progress.written.ungated.is_some_and(|ungated| cx.since(ungated) < LONGEST_BINDING)
            && !matches!(view.waiting.attempt, Some(Attempt::Unschedulable(_)))
    });
    on_their_way.filter_map(|(_, progress)| Some(progress.offer()?.node.clone())).counts()
}
