//! Decides which keys each node's marker closes it to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{Name, digest};
use tailgate_verdict::judge::Judge;

use super::{claims, is_prepared};
use crate::{
    action::{Action, Verb},
    allowance::Allowance,
    context::Context,
    nodes::{ByNode, Changes, NodeIndex, NodeView},
    pods::{ByPod, PodView, QueueId},
    progress::Progress,
    queue::{Queues, needs_queue},
    timings::MARKER_LINGER,
};

#[derive(Default)]
pub(crate) struct Markers {
    /// When a pod last needed the markers of each key.
    needed: BTreeMap<Name, Timestamp>,
    /// The node's marker was right, and nothing that it depends on has changed.
    is_right: ByNode<bool>,
    /// The digest of what every marker depends on.
    demand: u64,
}

pub(crate) struct Marking {
    pub actions: Vec<Action>,
    /// The keys that some node has yet to be closed to.
    pub closing: HashSet<Name>,
}

/// What the waiting pods need of the markers.
#[derive(Default)]
struct Demands {
    by_key: BTreeMap<Name, Demand>,
    /// The keys that each node must stay open to, because a pod has its place there.
    kept_open: HashMap<NodeIndex, Vec<Name>>,
}

#[derive(Default, Hash)]
struct Demand {
    /// A key has several queues if an edit or a selector tells its pods apart.
    queues: BTreeSet<QueueId>,
    /// The queues in which some pod has a place, or some node has room.
    with_a_place: BTreeSet<QueueId>,
    /// No node may open yet, since a pod would take it before it is settled whose it is.
    is_held_back: bool,
    /// The pods are of a gang that has no room whole, so even a node that has room for one is closed.
    is_incomplete_gang: bool,
}

impl Markers {
    pub fn follow(&mut self, changes: &Changes) {
        match changes {
            Changes::All { nodes } => self.is_right = vec![false; *nodes].into(),
            Changes::Only(nodes) => self.look_again(nodes.iter().copied()),
        }
    }

    pub fn look_again(&mut self, nodes: impl IntoIterator<Item = NodeIndex>) {
        nodes.into_iter().for_each(|node| self.is_right[node] = false);
    }

    pub fn write(
        &mut self,
        cx: Context,
        progress: &ByPod<Progress>,
        queues: &Queues,
        allowance: &mut Allowance,
    ) -> Marking {
        let demands = Demands::of(cx, progress, queues, allowance);
        self.needed.extend(demands.by_key.keys().map(|key| (key.clone(), cx.now)));
        self.needed.retain(|_, last| cx.world.guarding && cx.since(*last) < MARKER_LINGER);
        let demand = digest((&demands.by_key, self.needed.keys().collect_vec()));
        if self.demand != demand {
            self.demand = demand;
            self.look_again(cx.nodes.keys());
        }
        self.look_again(demands.kept_open.keys().copied());

        let (mut awaited, mut others, mut closing) = (Vec::new(), Vec::new(), HashSet::new());
        for (node, view) in cx.nodes.iter_enumerated() {
            if self.is_right[node] {
                continue;
            }
            let (keys, is_awaited) =
                (self.keys(view, node, &demands, queues), demands.kept_open.contains_key(&node));
            if view.state.marker.as_ref() == Some(&keys).filter(|keys| !keys.is_empty()) {
                self.is_right[node] = !is_awaited;
                continue;
            }
            if !cx.is_failing(&Verb::Mark.on_node(view.name())) {
                closing.extend(keys.iter().filter(|key| !view.state.is_closed_to(key)).cloned());
            }
            let actions = if is_awaited { &mut awaited } else { &mut others };
            actions.push(Action::Mark { node: view.name().clone(), keys });
        }
        // The markers that a pod waits for go before those that only close a node.
        Marking { actions: awaited.into_iter().chain(others).collect(), closing }
    }

    fn keys(&self, view: &NodeView, node: NodeIndex, demands: &Demands, queues: &Queues) -> BTreeSet<Name> {
        if (demands.by_key.is_empty() && view.state.marker.is_none()) || !can_have_marker(view) {
            return BTreeSet::new();
        }
        let is_kept_open = |key| demands.kept_open.get(&node).is_some_and(|open| open.contains(key));
        let is_closed = |key: &Name| {
            let was_closed = view.state.is_closed_to(key);
            demands.by_key.get(key).map_or(was_closed, |demand| {
                demand.closes(view, node, queues).unwrap_or(was_closed) || (was_closed && demand.is_held_back)
            })
        };
        self.needed.keys().filter(|key| !is_kept_open(key) && is_closed(key)).cloned().collect()
    }
}

impl Demands {
    fn of(cx: Context, progress: &ByPod<Progress>, queues: &Queues, allowance: &mut Allowance) -> Self {
        let (mut demands, claims_are_written) = (Self::default(), claims::are_all_written(cx, progress));
        for (view, progress) in cx.pods.iter().zip(progress) {
            let Some(key) = &view.waiting.key else { continue };
            let place = place_to_keep_open(cx, view, progress, allowance);
            if let Some(node) = place {
                demands.kept_open.entry(node).or_default().push(key.clone());
            }
            let Some(queue) = queues.get(progress.queue).filter(|_| needs_queue(view, progress)) else {
                continue;
            };
            let demand = demands.by_key.entry(key.clone()).or_default();
            demand.queues.insert(progress.queue);
            if place.is_some() || queue.openings.has_room() {
                demand.with_a_place.insert(progress.queue);
            }
            let is_unsettled = match progress.usable_offer() {
                Some(_) => place.is_none(),
                None => progress.is_being_planned() || !claims_are_written,
            };
            demand.is_incomplete_gang |= view.gang.is_some() && progress.unplaced_since().is_some();
            demand.is_held_back |= is_unsettled && !progress.is_gated(view.waiting);
        }
        demands
    }
}

impl Demand {
    /// Whether the node needs a marker for this key. `None` while it has not been judged for all the key's queues.
    fn closes(&self, view: &NodeView, node: NodeIndex, queues: &Queues) -> Option<bool> {
        let mut closes = false;
        for id in &self.queues {
            let cell = queues.get(*id)?.openings.cell(node)?;
            if cell.opening.open {
                return Some(self.is_incomplete_gang);
            }
            // While a pod has nowhere to go, an empty node that is no good to it stays unmarked. With a marker there,
            // an autoscaler would buy another like it, and another. Without, the binding is refused, and autoscalers
            // take no notice of that.
            let is_useless =
                view.state.site.residents.is_empty() && (cell.opening.too_big || cell.opening.too_slow);
            closes |= cell.needs_marker && (self.with_a_place.contains(id) || !is_useless);
        }
        Some(closes)
    }
}

fn place_to_keep_open(
    cx: Context,
    view: &PodView,
    progress: &Progress,
    allowance: &mut Allowance,
) -> Option<NodeIndex> {
    let Some(reserved) = &view.waiting.reserved else {
        return cx.nodes.index_of(&progress.offer().filter(|_| is_prepared(cx, view, progress))?.node);
    };
    // A pod whose binding failed further on must not be locked out by its own reservation.
    let node = cx.nodes.index_of(reserved).filter(|_| view.waiting.attempt.is_some())?;
    let is_admitted = |judge: &Judge| judge.admit(&cx.nodes[node].state.site, view.pod).is_ok();
    (allowance.ask(view.namespace(), is_admitted, |_| true) != Some(false)).then_some(node)
}

/// Some node that is closed to the queue's pods has no marker for them, and will not get one.
pub(super) fn are_lacking(cx: Context, queues: &Queues, id: QueueId) -> bool {
    let Some(queue) = queues.judged(id) else { return false };
    let is_open_to_others = |node| {
        queues
            .with_key(&queue.key)
            .any(|other| other.openings.cell(node).is_some_and(|cell| cell.opening.open))
    };
    queue.openings.cells().filter(|(_, cell)| cell.needs_marker).any(|(node, _)| {
        let view = &cx.nodes[node];
        !view.state.is_closed_to(&queue.key)
            && (!can_have_marker(view)
                || cx.is_failing(&Verb::Mark.on_node(view.name()))
                || is_open_to_others(node))
    })
}

/// A marker is a critical pod. On a node at its pod limit the kubelet would kill a running pod to admit it, and on
/// a node one short of that it would take the last place. On a node that is being drained, it would be evicted and
/// put back for ever.
fn can_have_marker(view: &NodeView) -> bool {
    !view.state.site.node.may_be_drained() && view.free.pods().is_none_or(|free| free >= 2)
}
