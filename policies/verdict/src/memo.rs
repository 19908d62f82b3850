//! Short verdicts, remembered by what is on the node.
//!
//! A large cluster has thousands of nodes and far fewer different mixes of pods. So an answer is kept under the
//! node's [`Signature`] and the pod's shape, and serves every node and pod that are alike, whatever their
//! names and labels.

use std::time::Duration;

use quick_cache::sync::Cache;
use tailgate_api::pod::Gpus;

use crate::{
    key::{Shape, Signature},
    vacancy::Choice,
};

const REMEMBERED: usize = 50_000;

/// What one node contributes to the decision.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Opening {
    /// The pod could get this node, now or when a passing obstacle has passed.
    pub eligible: bool,
    pub open: bool,
    /// Only tailgate closes the node. The scheduler would take it for open.
    pub breached: bool,
    /// The node is closed, but only for the sake of the pod's own latency.
    pub only_self: bool,
    /// The node is closed, but the pod could overlap another revision of its workload there.
    pub overlap: bool,
    /// A Reject budget closes it.
    pub rejects: bool,
    /// The pod would be over its budget there even alone.
    pub too_slow: bool,
    /// The pod would not fit in memory there even alone.
    pub too_big: bool,
}

/// How much a place costs batch work, its own or its neighbours', in percent of its speed. With `maxBusyPerGpu` it is 1
/// for a place past that limit, and 0 for any other.
pub type Crowding = u8;

/// Whether a pod can join the pods on a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Yes {
        /// The pod breaks a limit that is not enforced.
        breaks: bool,
        crowds: Crowding,
        choice: Choice,
        /// If the choice takes an empty GPU, the best of the GPUs in use where the pod breaks nothing.
        stacked: Option<(Crowding, Gpus)>,
    },
    /// The pod is refused, but so narrowly that sampling error might let it in beside one more neighbour.
    Nearly,
    /// The pod is refused on a first bound, which a thorough judge may lower.
    Unsettled,
    /// The pod is refused beside these pods, and so beside any group that includes them.
    No,
}

impl Fit {
    /// Lower for the better.
    pub(crate) fn rank(&self) -> (u8, bool, Crowding) {
        match *self {
            Self::Yes { breaks, crowds, .. } => (0, breaks, crowds),
            Self::Unsettled => (1, true, 0),
            Self::Nearly => (2, true, 0),
            Self::No => (3, true, 0),
        }
    }
}

/// A [`Verdict`](crate::judge::Verdict) without the names of the pods and budgets.
#[derive(Debug, Clone, Copy, Default)]
pub struct Summary {
    pub opening: Opening,
    pub settled: bool,
    pub excess: f32,
    /// See [`Verdict::patience`](crate::judge::Verdict::patience).
    pub patience: Option<Duration>,
}

pub struct Memo {
    pub(crate) fits: Cache<(Signature, Shape), Fit>,
    pub(crate) summaries: Cache<(Signature, Shape), Summary>,
}

impl Default for Memo {
    fn default() -> Self {
        Self { fits: Cache::new(REMEMBERED), summaries: Cache::new(REMEMBERED) }
    }
}

impl Memo {
    pub fn fit(&self, node: Signature, pod: Shape) -> Option<Fit> {
        self.fits.get(&(node, pod))
    }

    pub fn summary(&self, node: Signature, pod: Shape) -> Option<Summary> {
        self.summaries.get(&(node, pod))
    }
}
