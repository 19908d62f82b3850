//! An offer is a place that the planner has chosen for a pod. Later plans count it as taken.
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

use std::sync::Arc;

use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::Exception,
    pod::{Gpus, Pod},
};

use self::answers::Trial;
use crate::{
    context::Context,
    disruption::Disruption,
    pack::{Layout, Place},
    pods::{ByPod, PodIndex},
    progress::{Progress, Stage},
};

pub(crate) struct Offer {
    pub node: Name,
    /// Its GPUs, where tailgate chooses them.
    pub gpus: Option<Gpus>,
    pub kind: OfferKind,
    pub made: Timestamp,
    /// The scheduler is to be told of it.
    pub nominates: bool,
    /// The node's ledger is to have a claim for it.
    pub needs_claim: bool,
    /// Pods were evicted for it.
    pub has_cost_evictions: bool,
    pub trial: Trial,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum OfferKind {
    /// The pod fits as things are.
    Room,
    Exception(Exception),
    /// The pod replaces one that was moved, and takes the place that is claimed for that.
    Replacement,
    /// The pod may overlap these pods if its controller confirms that it replaces them.
    Overlap(Vec<Arc<Pod>>),
    /// There is room once the victims are gone.
    Preemption(Disruption),
}

impl Offer {
    pub fn new(node: &Name, kind: OfferKind, nominates: bool, now: Timestamp) -> Self {
        Self {
            node: node.clone(),
            gpus: None,
            needs_claim: matches!(kind, OfferKind::Exception(_)),
            kind,
            made: now,
            nominates,
            has_cost_evictions: false,
            trial: Trial::default(),
        }
    }

    /// The pod could be bound there once the claim is written.
    pub fn is_usable(&self) -> bool {
        match self.kind {
            OfferKind::Room | OfferKind::Exception(_) | OfferKind::Replacement => true,
            OfferKind::Overlap(_) | OfferKind::Preemption(_) => false,
        }
    }

    pub fn exception(&self) -> Option<&Exception> {
        if let OfferKind::Exception(exception) = &self.kind { Some(exception) } else { None }
    }

    pub fn victims(&self) -> &[Name] {
        self.kind.victims()
    }
}

impl OfferKind {
    pub fn victims(&self) -> &[Name] {
        if let Self::Preemption(disruption) = self { disruption.victims() } else { &[] }
    }
}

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

/// The pods that no plan has found room for, and that could use some, in the order of their turn.
pub(crate) fn unplaced(cx: Context, progress: &ByPod<Progress>) -> Vec<PodIndex> {
    let is_unplaced =
        |&pod: &PodIndex| progress[pod].unplaced_since().is_some() && !cx.pods[pod].waiting.has_other_cause();
    cx.pods.keys().filter(is_unplaced).collect()
}
