//! Tells the scheduler which node to try first, and takes that back when the offer ends.

use tailgate_api::Name;
use tailgate_verdict::world::Attempt;

use super::{avoidance, claims, markers};
use crate::{
    action::{Action, Verb},
    context::Context,
    offer::OfferKind,
    pods::{ByPod, PodView},
    progress::{Progress, Stage},
    queue::Queues,
};

/// Gives up the nominations that cannot be written or are no longer wanted, and adds those of stranded pods.
///
/// A pod is stranded if its binding was refused, and no marker can keep it off a closed node or off the closed GPUs of
/// other nodes. The scheduler would choose the same again, so the pod is nominated whatever `placement` says.
pub(crate) fn reconsider(cx: Context, progress: &mut ByPod<Progress>, queues: &Queues) {
    for (view, progress) in cx.pods.iter().zip(progress) {
        let queue = progress.queue;
        let Some(offer) = progress.offer_mut().filter(|offer| offer.is_usable()) else { continue };
        let is_still_wanted = offer.nominates && (view.is_packed || offer.kind == OfferKind::Replacement);
        let is_stranded = || {
            view.waiting.attempt == Some(Attempt::Failed)
                && !view.scheduling.other_scheduler
                && !cx.rules().policy(&view.pod.template).unguarded
                && (markers::are_lacking(cx, queues, queue) || avoidance::applies(cx, offer))
        };
        offer.nominates =
            !cx.is_failing(&Verb::Nominate.on_pod(view.pod)) && (is_still_wanted || is_stranded());
    }
}

pub(crate) fn write(cx: Context, progress: &ByPod<Progress>) -> Vec<Action> {
    cx.pods.iter().zip(progress).filter_map(|(view, progress)| change(cx, view, progress)).collect()
}

fn change(cx: Context, view: &PodView, progress: &Progress) -> Option<Action> {
    let nominate = |node: &Name| Action::Nominate { pod: view.pod.clone(), node: node.clone() };
    let current = progress.nominated(view.waiting, cx.now);
    if let Stage::Reserved = progress.stage {
        // A binding that failed further on has cost the pod its nomination, and left it its place.
        let has_lost_it =
            view.is_packed && view.waiting.attempt == Some(Attempt::Failed) && current.is_none();
        return view.waiting.reserved.as_ref().filter(|_| has_lost_it).map(nominate);
    }
    match (progress.usable_offer().filter(|offer| offer.nominates), current) {
        (Some(offer), Some(node)) if *node == offer.node => None,
        // The scheduler has cleared it, which may be its answer.
        (Some(offer), None) if offer.trial.refused.is_some() => None,
        (Some(offer), _) if !claims::is_awaited(cx, view, offer) => Some(nominate(&offer.node)),
        (_, Some(node)) if progress.written.withdrawn.as_ref() != Some(node) => {
            Some(Action::Withdraw { pod: view.pod.clone(), node: node.clone() })
        }
        _ => None,
    }
}
