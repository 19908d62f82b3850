//! Brings each pod to the place that it is offered. Every phase compares the cluster with the offers, and asks for the
//! difference.
//!
//! | Phase | What it writes |
//! |---|---|
//! | `claims` | The places that a ledger keeps |
//! | `avoidance` | The GPUs that a pod's scheduler is to avoid |
//! | `nominations` | The node that the scheduler tries first |
//! | `markers` | The nodes that the scheduler may not use |
//! | `gates` | The removal of a pod's scheduling gate |
//! | `notes` | A pod's verdict and explanation |

pub mod avoidance;
pub mod claims;
pub mod gates;
pub mod markers;
pub mod nominations;
pub mod notes;

use crate::{context::Context, pods::PodView, progress::Progress};

/// The pod has an offer, and its claim, its GPUs to avoid and its nomination are written.
fn is_prepared(cx: Context, view: &PodView, progress: &Progress) -> bool {
    progress.usable_offer().is_some_and(|offer| {
        let is_nominated = progress.nominated(view.waiting, cx.now) == Some(&offer.node);
        let waits = || claims::is_awaited(cx, view, offer) || avoidance::is_awaited(cx, view, offer);
        offer.trial.began.is_some() || (!waits() && (is_nominated || !offer.nominates))
    })
}

/// The pod is prepared, and no marker keeps it from its node.
pub(crate) fn is_ready(cx: Context, view: &PodView, progress: &Progress) -> bool {
    let node = progress.offer().and_then(|offer| cx.nodes.named(&offer.node));
    node.is_some_and(|node| !node.state.is_closed_to(view.key())) && is_prepared(cx, view, progress)
}
