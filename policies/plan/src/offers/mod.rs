//! Makes and ends the [offers](crate::offer).
//!
//! | Phase | What it does |
//! |---|---|
//! | `adopt` | Reads back the offers of an earlier leader |
//! | `answers` | Ends the offers that the scheduler has turned down |
//! | `keep` | Ends the offers that no longer fit, and lays out the others |
//! | `gathering` | Lets the pods of a burst wait for each other |
//! | `make` | Makes offers where there is room |
//! | `exceptions`, `preemption` | Find a place for a pod that has no room |
//! | `priority` | Takes a place back for a pod of higher priority |

pub mod adopt;
pub mod answers;
pub mod exceptions;
pub mod gathering;
pub mod keep;
pub mod make;
pub mod preemption;
pub mod priority;

use crate::{
    context::Context,
    offer::{Offer, OfferKind},
    pack::{Layout, Place},
    pods::PodIndex,
    progress::{Progress, Stage},
};

/// Offers the pod a place, and puts it into the layout.
fn give(
    cx: Context,
    progress: &mut Progress,
    layout: &mut Layout,
    pod: PodIndex,
    place: Place,
    kind: OfferKind,
) {
    let node = cx.nodes[place.node].name();
    // An autoscaler buys no node for a nominee, so a node that was of no use is not nominated again.
    let nominates = cx.pods[pod].is_packed && !progress.has_ever_declined(node);
    progress.stage =
        Stage::Offered(Offer { gpus: place.choice.gpus, ..Offer::new(node, kind, nominates, cx.now) });
    layout.put(pod, place);
}
