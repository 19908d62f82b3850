//! An offer is a place that the planner has chosen for a pod. Later plans count it as taken.

use std::sync::Arc;

use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::Exception,
    pod::{Gpus, Pod},
};

use crate::{disruption::Disruption, trial::Trial};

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
