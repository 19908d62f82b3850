//! Lets gated pods through to the scheduler.
//!
//! A nominated pod goes as soon as its node is open. Any other waits for its markers, and for its turn in a window:
//! a burst that prefers one node would be sent there at once, refused, and backed off for up to 10 s. As in TCP,
//! the window grows by one with each pod that arrives, and is halved whenever a node has to be closed.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::Name;
use tailgate_verdict::world::Attempt;

use super::{Action, Round, since};

/// The bindings to one node are checked one after another, and the API server waits only seconds for each.
const MOST_FOR_A_NODE: usize = 2;
/// A nominated pod counts against that until it has its place, the scheduler finds it no node, or this has passed.
const BINDING: Duration = Duration::from_secs(10);
const WIDEST: usize = 32;
/// A pod that is not bound by then waits for something else, and holds up nobody.
const ON_ITS_WAY: Duration = Duration::from_millis(500);
/// How long a pod that has been planned waits for markers and claims. The binding check covers it.
const LONGEST_PREPARATION: Duration = Duration::from_secs(5);
/// The same for its nomination, which may be the last of a large burst.
const LONGEST_NOMINATION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Window {
    /// The window is one more than this.
    widened: usize,
    /// By UID, when each pod was let through; until it has its node.
    passed: HashMap<Name, Timestamp>,
    was_closing: bool,
}

impl Round<'_, '_> {
    /// `closing` are the keys that some node has yet to be closed to.
    pub fn lift_gates(&mut self, closing: &HashSet<Name>) {
        self.resize_window(!closing.is_empty());
        // A claim keeps a place's share of the GPU, and only a nomination keeps its CPU and memory.
        let awaits_nomination = |pod: usize| {
            self.progress[pod].usable_offer().is_some_and(|offer| offer.nominates) && !self.is_prepared(pod)
        };
        let places_are_kept = self.claims_are_written() && !(0..self.pods.len()).any(awaits_nomination);
        let on_their_way = self.pods.iter().zip(&*self.progress).filter(|(applicant, progress)| {
            progress.ungated.is_some_and(|ungated| since(ungated, self.now) < BINDING)
                && !matches!(applicant.waiting.attempt, Some(Attempt::Unschedulable(_)))
        });
        let mut heading_for =
            on_their_way.filter_map(|(_, progress)| Some(progress.offer.as_ref()?.node.clone())).counts();
        for pod in 0..self.pods.len() {
            let (waiting, progress) = (self.pods[pod].waiting, &self.progress[pod]);
            let key = waiting.key.as_deref().unwrap_or_default();
            let is_open =
                |node: &Name| self.nodes.get(node).is_some_and(|node| !node.state.is_closed_to(key));
            let is_ready =
                self.is_prepared(pod) && progress.offer.as_ref().is_some_and(|offer| is_open(&offer.node));
            let is_late = |planned: Timestamp| since(planned, self.now) >= LONGEST_PREPARATION;
            let has_markers = self.queue(pod).is_some() && !closing.contains(key);
            let is_gated = progress.is_gated(waiting);
            let passes = match &progress.offer {
                _ if !is_gated => false,
                _ if !self.is_guarding || waiting.reserved.is_some() => true,
                Some(offer) if !offer.is_usable() => is_late(offer.made),
                Some(offer) if offer.nominates => {
                    (is_ready || since(offer.made, self.now) >= LONGEST_NOMINATION) && {
                        let ahead = heading_for.entry(offer.node.clone()).or_default();
                        *ahead += 1;
                        *ahead <= MOST_FOR_A_NODE
                    }
                }
                Some(offer) => {
                    ((is_ready && has_markers) || is_late(offer.made))
                        && self.window.admits(&waiting.pod.uid, self.now)
                }
                // An autoscaler takes no notice of a gated pod, so one without room goes through too.
                None => {
                    progress.unplaced_since.is_some_and(|t| (has_markers && places_are_kept) || is_late(t))
                }
            };
            self.actions.extend(passes.then(|| Action::Ungate { pod: waiting.pod.clone() }));

            let Some(offer) = self.progress[pod].offer.as_mut().filter(|offer| offer.is_usable()) else {
                continue;
            };
            if is_gated {
                offer.before = Some((None, None));
            } else if is_ready || is_late(offer.made) {
                offer.ready.get_or_insert(self.now);
            }
        }
    }

    fn resize_window(&mut self, is_closing: bool) {
        let unbound = self.pods.iter().filter(|applicant| applicant.waiting.reserved.is_none());
        let unbound: HashSet<&Name> = unbound.map(|applicant| &applicant.pod.uid).collect();
        let window = &mut *self.window;
        let left = window
            .passed
            .extract_if(|uid, when| !unbound.contains(uid) || since(*when, self.now) > ON_ITS_WAY);
        let left = left.count();
        window.widened = match (is_closing, std::mem::replace(&mut window.was_closing, is_closing)) {
            _ if unbound.is_empty() => 0,
            (true, false) => window.widened / 2,
            _ => (window.widened + left).min(WIDEST),
        };
    }
}

impl Window {
    fn admits(&mut self, uid: &Name, now: Timestamp) -> bool {
        if self.passed.len() <= self.widened {
            self.passed.entry(uid.clone()).or_insert(now);
        }
        self.passed.contains_key(uid)
    }
}
