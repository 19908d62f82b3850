//! Decides which keys each node's marker closes it to.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use tailgate_api::{Name, digest};

use super::{
    Action, Round,
    action::{Target, Verb},
    nodes::NodeView,
    openings::Openings,
    queue::QueueId,
    since,
};

/// How long a key's markers outlast the last pod that needs them, since a controller often has more to come.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Markers {
    /// When a pod last needed the markers of each key.
    needed: BTreeMap<Name, Timestamp>,
    /// By node: its marker was right, and nothing that it depends on has changed.
    is_right: Vec<bool>,
    /// The digest of what every marker depends on.
    demand: u64,
}

impl Markers {
    pub fn look_again(&mut self, node: usize) {
        if let Some(is_right) = self.is_right.get_mut(node) {
            *is_right = false;
        }
    }

    pub fn look_again_at_all(&mut self) {
        self.is_right.clear();
    }
}

/// What the waiting pods of one key need of the markers.
#[derive(Default, Hash)]
struct Demand {
    /// Each with whether one of its pods has somewhere to go. An edit or a selector can split a key.
    queues: BTreeMap<QueueId, bool>,
    /// A pod would take the first node to open, and it is not settled yet whose that node is.
    is_held_back: bool,
}

impl Round<'_, '_> {
    /// Returns the keys that some node has yet to be closed to.
    pub fn write_markers(&mut self) -> HashSet<Name> {
        let (demands, kept_open) = self.demands();
        let (markers, now) = (&mut *self.markers, self.now);
        markers.needed.extend(demands.keys().map(|key| (key.clone(), now)));
        markers.needed.retain(|_, last| self.is_guarding && since(*last, now) < LINGER);
        let demand = digest((&demands, markers.needed.keys().collect::<Vec<_>>()));
        if std::mem::replace(&mut markers.demand, demand) != demand {
            markers.look_again_at_all();
        }
        markers.is_right.resize(self.nodes.views.len(), false);
        kept_open.keys().for_each(|&node| markers.look_again(node));

        let mut closing = HashSet::new();
        for (node, view) in self.nodes.views.iter().enumerate() {
            if self.markers.is_right[node] {
                continue;
            }
            let keys = self.keys(node, &demands, kept_open.get(&node));
            let is_right =
                view.state.marker.as_ref().map_or(keys.is_empty(), |old| !keys.is_empty() && *old == keys);
            self.markers.is_right[node] = is_right && !kept_open.contains_key(&node);
            if !is_right {
                if !self.throttle.is_failing(&Target::node(Verb::Mark, view.name()), now) {
                    closing.extend(keys.iter().filter(|key| !view.state.is_closed_to(key)).cloned());
                }
                // A pod waits for this one, so it goes before those that only close a node.
                let action = Action::Mark { node: view.name().clone(), keys };
                if kept_open.contains_key(&node) {
                    self.actions.insert(0, action)
                } else {
                    self.actions.push(action)
                }
            }
        }
        closing
    }

    /// The demand of each key; and by node, the keys that it must stay open to, because a pod has its place there.
    fn demands(&mut self) -> (BTreeMap<Name, Demand>, HashMap<usize, Vec<Name>>) {
        let (mut demands, mut kept_open) = (BTreeMap::<Name, Demand>::new(), HashMap::<_, Vec<_>>::new());
        let claims_are_written = self.claims_are_written();
        for pod in 0..self.pods.len() {
            let Some(key) = &self.pods[pod].waiting.key else { continue };
            let place = self.place_to_keep_open(pod).and_then(|node| self.nodes.position(&node));
            if let Some(node) = place {
                kept_open.entry(node).or_default().push(key.clone());
            }
            let progress = &self.progress[pod];
            if let Some(queue) = self.queues.get(&progress.queue).filter(|_| self.needs_queue(pod)) {
                let demand = demands.entry(key.clone()).or_default();
                *demand.queues.entry(progress.queue).or_default() |=
                    place.is_some() || queue.openings.has_room();
                let is_unsettled = match progress.usable_offer() {
                    Some(_) => place.is_none(),
                    None => progress.planning_since.is_some() || !claims_are_written,
                };
                demand.is_held_back |= is_unsettled && !progress.is_gated(self.pods[pod].waiting);
            }
        }
        (demands, kept_open)
    }

    fn place_to_keep_open(&mut self, pod: usize) -> Option<Name> {
        let applicant = &self.pods[pod];
        let Some(reserved) = &applicant.waiting.reserved else {
            return self.progress[pod]
                .offer
                .as_ref()
                .filter(|_| self.is_prepared(pod))
                .map(|offer| offer.node.clone());
        };
        // A pod whose binding failed further on must not be locked out by its own reservation.
        let site = &self.nodes.get(reserved).filter(|_| applicant.waiting.attempt.is_some())?.state.site;
        let is_admitted =
            self.allowance.ask(applicant.namespace(), |j| j.admit(site, applicant.pod).is_ok(), |_| true);
        (is_admitted != Some(false)).then(|| reserved.clone())
    }

    fn keys(
        &self,
        node: usize,
        demands: &BTreeMap<Name, Demand>,
        kept_open: Option<&Vec<Name>>,
    ) -> BTreeSet<Name> {
        let view = &self.nodes.views[node];
        if (demands.is_empty() && view.state.marker.is_none()) || !can_have_marker(view) {
            return BTreeSet::new();
        }
        let is_closed = |key: &&Name| {
            let was_closed = view.state.is_closed_to(key);
            let Some(demand) = demands.get(*key) else { return was_closed };
            let queues = demand
                .queues
                .iter()
                .filter_map(|(id, has_somewhere)| Some((&self.queues.get(id)?.openings, *has_somewhere)));
            is_closed(view, node, queues).unwrap_or(was_closed) || (was_closed && demand.is_held_back)
        };
        let keys = self.markers.needed.keys().filter(|key| kept_open.is_none_or(|open| !open.contains(key)));
        keys.filter(is_closed).cloned().collect()
    }

    /// Some node that is closed to the pod has no marker for it, and will not get one.
    pub fn lacks_markers(&self, pod: usize) -> bool {
        let Some(queue) = self.queue(pod) else { return false };
        let is_split = |node| {
            let mut others = self.queues.values().filter(|other| other.key == queue.key);
            others.any(|other| other.openings.cell(node).is_some_and(|cell| cell.opening.open))
        };
        queue.openings.cells().filter(|(_, cell)| cell.needs_marker).any(|(node, _)| {
            let view = &self.nodes.views[node];
            let is_failing = || self.throttle.is_failing(&Target::node(Verb::Mark, view.name()), self.now);
            !view.state.is_closed_to(&queue.key) && (!can_have_marker(view) || is_failing() || is_split(node))
        })
    }
}

/// `None` while the node has not been judged for all the queues of the key.
fn is_closed<'q>(
    view: &NodeView,
    node: usize,
    queues: impl Iterator<Item = (&'q Openings, bool)>,
) -> Option<bool> {
    let mut is_closed = false;
    for (openings, has_somewhere) in queues {
        let cell = openings.cell(node)?;
        if cell.opening.open {
            return Some(false);
        }
        // While a pod has nowhere to go, an empty node that is no good to it stays unmarked. With a marker there,
        // an autoscaler would buy another like it, and another. Without, the binding is refused, and autoscalers
        // take no notice of that.
        let is_useless =
            view.state.site.residents.is_empty() && (cell.opening.too_big || cell.opening.too_slow);
        is_closed |= cell.needs_marker && (has_somewhere || !is_useless);
    }
    Some(is_closed)
}

/// A marker is a critical pod. On a node at its pod limit the kubelet would kill a running pod to admit it, and on
/// a node one short of that it would take the last place. On a node that is being drained, it would be evicted and
/// put back for ever.
fn can_have_marker(view: &NodeView) -> bool {
    !view.state.site.node.may_be_drained() && view.free.pods().is_none_or(|free| free >= 2)
}
