//! Judges each offer again, since its node may have changed.
//!
//! An offer whose verdict the allowance does not reach in this step is kept. The check of its binding covers it.

use std::collections::BTreeMap;

use itertools::Itertools;
use tailgate_api::{
    ledger::Exception,
    pod::{Gpus, Pod},
};
use tailgate_verdict::judge::{Fit, is_booked_up};

use super::{exceptions, preemption};
use crate::{
    allowance::Allowance,
    context::Context,
    disruption::Victims,
    nodes::NodeIndex,
    offer::{Offer, OfferKind},
    pack::{Layout, Place, Verdicts},
    pods::{ByPod, PodIndex},
    progress::Progress,
};

/// Returns the nodes with the offers that still hold. The other offers end.
pub(crate) fn keep<'a>(
    cx: Context<'a>,
    progress: &mut ByPod<Progress>,
    victims: &Victims,
    allowance: &mut Allowance,
) -> Layout<'a> {
    let mut by_node = BTreeMap::<NodeIndex, Vec<PodIndex>>::new();
    for (pod, progress) in progress.iter_mut_enumerated() {
        let Some(offer) = progress.offer_mut() else { continue };
        match cx.nodes.index_of(&offer.node) {
            // The node's view already counts the place that is claimed for it.
            Some(_) if offer.kind == OfferKind::Replacement => {}
            Some(node) => {
                preemption::finish(offer, &cx.nodes[node], cx.now);
                by_node.entry(node).or_default().push(pod);
            }
            None => progress.end_offer(cx.now),
        }
    }

    let mut layout = Layout::new(cx.nodes, cx.pods);
    for (node, pods) in by_node {
        let offers = pods.iter().filter_map(|&pod| Some((pod, progress[pod].offer()?)));
        let (plain, special): (Vec<_>, Vec<_>) = offers.partition(|(_, offer)| offer.kind == OfferKind::Room);
        let plain = plain.into_iter().map(|(pod, offer)| (pod, offer.gpus)).collect_vec();
        match cx.nodes[node].state.site.node.gpus() {
            Some(_) => keep_gpus(&mut layout, node, &plain, allowance),
            None => keep_room(&mut layout, node, plain.into_iter().map(|(pod, _)| pod).collect(), allowance),
        }
        for (pod, offer) in special {
            if special_offer_holds(cx, &layout, node, pod, offer, victims, allowance) {
                layout.put(pod, Place::on(node, offer.gpus));
            }
        }
        for pod in pods.into_iter().filter(|&pod| layout.place(pod).is_none()) {
            progress[pod].end_offer(cx.now);
        }
    }
    layout
}

/// Judges the last pod of each GPU beside the others, and also any pod that the scheduler has tried.
fn keep_gpus(
    layout: &mut Layout,
    node: NodeIndex,
    pods: &[(PodIndex, Option<Gpus>)],
    allowance: &mut Allowance,
) {
    for (position, &(pod, gpus)) in pods.iter().enumerate() {
        let view = &layout.pods[pod];
        let is_last = !pods[position + 1..].iter().any(|(_, later)| *later == gpus);
        let holds = (!is_last && view.waiting.attempt.is_none()) || {
            let site = layout.site(node);
            let gpus = gpus.filter(|_| site.node.steers(view.pod));
            let located = gpus.map_or_else(
                || Pod::clone(view.pod),
                |gpus| allowance.rules.placed(view.pod, &site.node, gpus),
            );
            !is_booked_up(&site, &located)
                && allowance.ask(view.namespace(), |judge| judge.fits(&site, &located), |_| true)
                    != Some(false)
        };
        if holds && layout.has_space(node, pod) {
            layout.put(pod, Place::on(node, gpus));
        }
    }
}

/// Judges the pods as one group, since that is the verdict that their plan has cached. The last in turn gives way.
fn keep_room(layout: &mut Layout, node: NodeIndex, mut pods: Vec<PodIndex>, allowance: &mut Allowance) {
    let mut verdicts = Verdicts::new(allowance);
    let mut fits = |layout: &Layout, pod| {
        layout.has_space(node, pod)
            && verdicts.fit(layout, node, pod).is_none_or(|fit| matches!(fit, Fit::Yes { .. }))
    };
    // A pod that the scheduler has tried may have been refused for itself alone.
    pods.retain(|&pod| match layout.pods[pod].waiting.attempt {
        Some(_) => fits(layout, pod),
        None => layout.has_space(node, pod),
    });
    pods.iter().for_each(|&pod| layout.put(pod, Place::on(node, None)));
    while let Some(last) = pods.pop() {
        layout.remove(last);
        if fits(layout, last) {
            return layout.put(last, Place::on(node, None));
        }
    }
}

fn special_offer_holds(
    cx: Context,
    layout: &Layout,
    node: NodeIndex,
    pod: PodIndex,
    offer: &Offer,
    victims: &Victims,
    allowance: &mut Allowance,
) -> bool {
    match &offer.kind {
        OfferKind::Preemption(_) => preemption::holds(cx, layout, node, pod, offer, victims, allowance),
        _ if !layout.has_space(node, pod) => false,
        OfferKind::Overlap(_) | OfferKind::Exception(Exception::Rollout) => {
            exceptions::replaceable(layout, node, pod, allowance).is_none_or(|replaced| !replaced.is_empty())
        }
        OfferKind::Exception(_) => Verdicts::new(allowance)
            .summary(layout, node, pod)
            .is_none_or(|summary| summary.opening.only_self),
        OfferKind::Room | OfferKind::Replacement => true,
    }
}
