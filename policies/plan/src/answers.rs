//! Ends the offers that the scheduler has turned down.
//!
//! The planner does not rebuild the scheduler's filters. A pod may be kept from its place by a volume, a port or a
//! spread constraint, and then its offer ends, so that the room goes to the next pod.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tailgate_api::Name;
use tailgate_verdict::world::Attempt;

use super::{Round, progress::Declined, since};

/// A try that began before the offer was ready has ended by then.
const EARLIER_TRY: Duration = Duration::from_millis(500);
/// A refusal may come from a slot that another pod held for a moment, and the scheduler then tries again.
const SECOND_TRY: Duration = Duration::from_millis(1500);
/// An offer ends when the scheduler has not bound its pod after this. The scheduler backs off for at most 10 s, and
/// writes nothing when its answer is the same as the last.
const OFFER_TIMEOUT: Duration = Duration::from_secs(15);
/// The same for a pod that it has not tried at all, behind a long queue.
const OFFER_TIMEOUT_UNTRIED: Duration = Duration::from_secs(60);

impl Round<'_, '_> {
    pub fn read_answers(&mut self) {
        // Replicas that decline together share one set, and so stay one kind.
        let (mut open_to_queue, mut ended) = (HashMap::new(), Vec::new());
        for pod in 0..self.pods.len() {
            let Some(tried_all) = self.declines(pod) else { continue };
            let Some(offer) = self.progress[pod].offer.take() else { continue };
            let id = self.progress[pod].queue;
            let mut nodes: Arc<BTreeSet<Name>> = match tried_all {
                true => open_to_queue.entry(id).or_insert_with(|| Arc::new(self.unmarked_room(pod))).clone(),
                false => Arc::default(),
            };
            let earlier = self.progress[pod].declined.take();
            let current = earlier.iter().filter(|earlier| !tried_all || earlier.is_current(self.now));
            for node in current.flat_map(|earlier| earlier.nodes.iter()).chain([&offer.node]) {
                if !nodes.contains(node) {
                    Arc::make_mut(&mut nodes).insert(node.clone());
                }
            }
            let times = earlier.map_or(0, |earlier| earlier.times + 1);
            self.progress[pod].declined = Some(Declined { nodes, when: self.now, times });
            if let Some(queue) = self.queues.get_mut(&id).filter(|_| offer.has_cost_evictions) {
                queue.has_evicted_in_vain = true;
                queue.no_eviction = Some(format!(
                    "Pods were evicted from {} for it, and the scheduler did not take it there. No more are evicted.",
                    offer.node
                ));
            }
            ended.push(offer);
        }
        // A pod's pause starts anew while the pods behind it are offered the room, or the last would never have a turn.
        for declined in self.progress.iter_mut().filter_map(|progress| progress.declined.as_mut()) {
            if ended
                .iter()
                .any(|offer| declined.is_current(offer.made) && declined.nodes.contains(&offer.node))
            {
                declined.when = self.now;
            }
        }
    }

    /// `Some` if the offer has come to nothing; with whether the scheduler has tried every open node.
    fn declines(&mut self, pod: usize) -> Option<bool> {
        let (waiting, now) = (self.pods[pod].waiting, self.now);
        let offer = self.progress[pod].offer.as_mut()?;
        let waited = since(offer.ready?, now);
        if waited >= EARLIER_TRY {
            offer.before.get_or_insert_with(|| (waiting.attempt.clone(), waiting.nominated.clone()));
        }
        let is_unschedulable = matches!(waiting.attempt, Some(Attempt::Unschedulable(_)));
        // The scheduler clears a nomination when it finds no node.
        let has_answered = offer.before.as_ref().is_some_and(|(attempt, nominated)| {
            *attempt != waiting.attempt || (nominated.is_some() && waiting.nominated.is_none())
        });
        offer.refused = (is_unschedulable && has_answered).then(|| offer.refused.unwrap_or(now));
        let lapse = if waiting.attempt.is_some() { OFFER_TIMEOUT } else { OFFER_TIMEOUT_UNTRIED };
        let is_over =
            waited >= lapse || offer.refused.is_some_and(|refused| since(refused, now) >= SECOND_TRY);
        is_over.then_some(is_unschedulable)
    }

    fn unmarked_room(&self, pod: usize) -> BTreeSet<Name> {
        let Some(queue) = self.queues.get(&self.progress[pod].queue) else { return BTreeSet::new() };
        let open = queue
            .openings
            .cells()
            .filter(|(_, cell)| cell.has_room())
            .map(|(node, _)| &self.nodes.views[node]);
        open.filter(|node| !node.state.is_closed_to(&queue.key)).map(|node| node.name().clone()).collect()
    }
}
