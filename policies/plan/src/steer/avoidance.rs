//! Steers a pod to its GPU where the scheduler picks that, and can be told which ones to avoid.

use tailgate_api::{Name, picker::Steering};

use crate::{
    action::{Action, Verb},
    context::Context,
    offer::{Offer, OfferKind},
    pods::{ByPod, PodView},
    progress::{Progress, Stage},
};

pub(crate) fn write(cx: Context, progress: &ByPod<Progress>) -> Vec<Action> {
    let unreserved =
        cx.pods.iter().zip(progress).filter(|(_, progress)| !matches!(progress.stage, Stage::Reserved));
    let changes = unreserved.filter_map(|(view, progress)| {
        let gpus = progress.usable_offer().and_then(|offer| to_avoid(cx, view, offer)).unwrap_or_default();
        (gpus != view.waiting.avoided).then(|| Action::Avoid { pod: view.pod.clone(), gpus })
    });
    changes.collect()
}

/// The pod's GPUs to avoid have yet to be written, and are likely to be.
pub(super) fn is_awaited(cx: Context, view: &PodView, offer: &Offer) -> bool {
    to_avoid(cx, view, offer).unwrap_or_default() != view.waiting.avoided
        && !cx.is_failing(&Verb::Avoid.on_pod(view.pod))
}

/// The scheduler of the offer's node is steered in this way.
pub(super) fn applies(cx: Context, offer: &Offer) -> bool {
    let stack = cx.nodes.named(&offer.node).and_then(|node| node.state.site.node.stack());
    stack.is_some_and(|stack| stack.steering == Steering::ByAvoidance)
}

/// The node's other GPUs, less those that the pod itself asks to avoid.
fn to_avoid(cx: Context, view: &PodView, offer: &Offer) -> Option<Vec<Name>> {
    let may_have_gpus = offer.gpus.is_some() || offer.kind == OfferKind::Replacement;
    if !may_have_gpus || !applies(cx, offer) {
        return None;
    }
    let site = &cx.nodes.named(&offer.node)?.state.site;
    let chosen = offer.gpus.or_else(|| site.claim_of(view.pod)?.pod.template.gpus())?;
    let others = (0..=u8::MAX).zip(site.node.gpus()?).filter(|(index, gpu)| {
        !chosen.indexes().contains(index) && view.pod.template.gpu_request.allows(gpu)
    });
    Some(others.map(|(_, gpu)| gpu.uuid.clone()).collect())
}
