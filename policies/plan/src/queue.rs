//! A queue is the waiting pods that share a key and a verdict on every node. Much is worked out once for all of them.

use std::{collections::HashMap, fmt};

use jiff::Timestamp;
use tailgate_api::Name;

use crate::{
    allowance::Allowance,
    context::Context,
    nodes::{Changes, NodeIndex},
    note::Notes,
    openings::Openings,
    pods::{ByPod, PodView, QueueId},
    progress::{Progress, Stage},
};

pub(crate) struct Queue {
    pub key: Name,
    pub openings: Openings,
    pub notes: Notes,
    /// The nodes on which an overlap was no step of a rolling update, and when that was found.
    pub no_overlap: HashMap<Name, Timestamp>,
    pub preemption: Setbacks,
    /// A pod has needed it in this step.
    is_used: bool,
}

#[derive(Default)]
pub(crate) struct Queues(HashMap<QueueId, Queue>);

/// A pod that has just been nominated goes straight to its node, and needs no verdict on the others.
pub(crate) fn needs_queue(view: &PodView, progress: &Progress) -> bool {
    view.waiting.attempt.is_some()
        || match &progress.stage {
            Stage::Gathering { .. } | Stage::Planning { .. } => !progress.is_gated(view.waiting),
            Stage::Unplaced { .. } => true,
            Stage::Offered(offer) => !offer.nominates || !offer.is_usable(),
            Stage::Reserved => false,
        }
}

impl Queues {
    /// Drops the queues that have no pod, and forgets the verdicts on the nodes that have changed.
    pub fn follow(&mut self, changes: &Changes, pods: &ByPod<PodView>, progress: &ByPod<Progress>) {
        let views: HashMap<QueueId, &PodView> =
            progress.iter().map(|progress| progress.queue).zip(pods).collect();
        self.0
            .retain(|id, queue| views.get(id).inspect(|view| queue.openings.follow(changes, view)).is_some());
    }

    /// Makes the queues that are needed, and judges the nodes that they do not know. Returns those nodes.
    pub fn refresh(
        &mut self,
        cx: Context,
        progress: &ByPod<Progress>,
        allowance: &mut Allowance,
    ) -> Vec<NodeIndex> {
        allowance.renew();
        let mut judged = Vec::new();
        for (view, progress) in cx.pods.iter().zip(progress).filter(|(view, p)| needs_queue(view, p)) {
            let queue = self.0.entry(progress.queue).or_insert_with(|| Queue {
                key: view.waiting.key.clone().unwrap_or_default(),
                openings: Openings::new(view, cx.nodes.len()),
                notes: Notes::default(),
                no_overlap: HashMap::new(),
                preemption: Setbacks::default(),
                is_used: false,
            });
            if !queue.is_used {
                let nodes = queue.openings.refresh(cx.nodes, allowance);
                queue.is_used = true;
                queue.notes.is_stale |= !nodes.is_empty();
                judged.extend(nodes);
            }
        }
        judged
    }

    /// Ends a step.
    pub fn drop_unused(&mut self) {
        self.0.retain(|_, queue| std::mem::take(&mut queue.is_used));
    }

    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.0.get_mut(&id)
    }

    /// The queue, once it has a verdict on every node.
    pub fn judged(&self, id: QueueId) -> Option<&Queue> {
        self.get(id).filter(|queue| queue.openings.is_complete())
    }

    pub fn judged_mut(&mut self, id: QueueId) -> Option<&mut Queue> {
        self.get_mut(id).filter(|queue| queue.openings.is_complete())
    }

    pub fn with_key<'q>(&'q self, key: &'q Name) -> impl Iterator<Item = &'q Queue> {
        self.0.values().filter(move |queue| queue.key == *key)
    }
}

/// What has gone wrong with preemption for the pods of one queue.
#[derive(Default)]
pub(crate) struct Setbacks {
    pub searched_in_vain: Option<Timestamp>,
    pub hindrance: Option<Hindrance>,
}

/// Why nothing is evicted for a pod. It is added to the pod's explanation.
#[derive(Hash)]
pub(crate) enum Hindrance {
    /// Pods were evicted from this node, and the scheduler did not take the pod there. This is final.
    EvictedInVain(Name),
    /// The last call failed, with this cause.
    CallFailed(String),
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EvictedInVain(node) => write!(
                f,
                "Pods were evicted from {node} for it, and the scheduler did not take it there. No more are evicted."
            ),
            Self::CallFailed(cause) => write!(f, "Tailgate would evict for it, and cannot: {cause}"),
        }
    }
}

impl Setbacks {
    pub fn has_evicted_in_vain(&self) -> bool {
        matches!(self.hindrance, Some(Hindrance::EvictedInVain(_)))
    }
}
