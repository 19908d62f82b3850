//! A place that is only offered goes to a pod of higher priority that has none. That takes no eviction.

use std::collections::BTreeMap;

use itertools::Itertools;
use tailgate_verdict::judge::Fit;

use crate::{
    allowance::Allowance,
    context::Context,
    nodes::NodeIndex,
    pack::{Layout, Verdicts},
    pods::{ByPod, PodIndex},
    progress::{Progress, unplaced},
    queue::Queues,
};

/// Ends the offers to pods of lower priority that keep a pod from a node. It gets the node at the next step.
pub(crate) fn displace_lower(
    cx: Context,
    progress: &mut ByPod<Progress>,
    layout: &Layout,
    queues: &Queues,
    allowance: &mut Allowance,
) {
    let offered = cx.pods.keys().filter_map(|pod| Some((layout.place(pod)?.node, cx.pods[pod].rank())));
    // The last in turn on each node has the lowest priority there.
    let lowest: BTreeMap<NodeIndex, _> = offered.collect();
    for pod in unplaced(cx, progress).into_iter().unique_by(|&pod| progress[pod].queue).collect_vec() {
        let Some(queue) = queues.judged(progress[pod].queue).filter(|_| cx.pods[pod].gang.is_none()) else {
            continue;
        };
        let outranked = lowest.iter().filter(|(_, lowest)| **lowest < cx.pods[pod].rank());
        let mut nodes = outranked.map(|(&node, _)| node).filter(|&node| queue.openings.has_room_on(node));
        let opens = |&node: &NodeIndex| {
            let without = without_lower(layout, node, pod);
            without.admits(node, pod)
                && matches!(Verdicts::new(allowance).fit(&without, node, pod), Some(Fit::Yes { .. }))
        };
        if let Some(node) = nodes.find(opens) {
            end_lower_offers(cx, progress, layout, node, pod);
        }
    }
}

/// Whether an offer that the layout has was ended in this step. Then the next step is due at once.
pub(crate) fn has_displaced(progress: &ByPod<Progress>, layout: &Layout) -> bool {
    progress
        .iter_enumerated()
        .any(|(pod, progress)| layout.place(pod).is_some() && progress.offer().is_none())
}

pub(super) fn end_lower_offers(
    cx: Context,
    progress: &mut ByPod<Progress>,
    layout: &Layout,
    node: NodeIndex,
    pod: PodIndex,
) {
    lower(layout, node, pod).for_each(|other| progress[other].end_offer(cx.now));
}

/// The pods that are offered the node, and that have a lower rank than `pod`.
pub(super) fn lower(layout: &Layout, node: NodeIndex, pod: PodIndex) -> impl Iterator<Item = PodIndex> {
    let rank = layout.pods[pod].rank();
    layout.added(node).iter().copied().filter(move |&other| layout.pods[other].rank() < rank)
}

fn without_lower<'l>(layout: &Layout<'l>, node: NodeIndex, pod: PodIndex) -> Layout<'l> {
    let mut without = layout.clone();
    lower(layout, node, pod).for_each(|other| without.remove(other));
    without
}
