//! All that the planner reads, as plain data.

use std::{collections::BTreeSet, sync::Arc};

use tailgate_api::{Name, node::Taint, pod::Pod, resources::Resources};

use crate::{rules::Rules, site::Site};

#[derive(Clone)]
pub struct World {
    pub rules: Arc<Rules>,
    /// Tailgate is installed, and not paused.
    pub guarding: bool,
    /// The GPU nodes, by name. The planner looks again only at those whose `Arc` has been replaced.
    pub nodes: Vec<Arc<NodeState>>,
    /// The nodes that have a marker and no GPU, or that are gone.
    pub stray_markers: Vec<Name>,
    /// The GPU pods that have no node, the oldest first.
    pub waiting: Vec<WaitingPod>,
}

impl World {
    pub fn new(rules: Arc<Rules>, nodes: Vec<Arc<NodeState>>, waiting: Vec<WaitingPod>) -> Self {
        Self { rules, guarding: true, nodes, stray_markers: Vec::new(), waiting }
    }

    pub fn node(&self, name: &str) -> Option<&Arc<NodeState>> {
        Some(&self.nodes[self.nodes.binary_search_by(|node| (**node.name()).cmp(name)).ok()?])
    }

    pub fn site(&self, node: &str) -> Option<&Arc<Site>> {
        Some(&self.node(node)?.site)
    }

    /// By node name.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> + Clone {
        self.nodes.iter().map(|node| &node.site)
    }

    /// Replaces the site of a node that the world has.
    pub fn set_site(&mut self, site: Site) {
        if let Ok(position) = self.nodes.binary_search_by(|node| node.name().cmp(&site.node.name)) {
            Arc::make_mut(&mut self.nodes[position]).site = Arc::new(site);
        }
    }
}

#[derive(Debug, Clone)]
pub struct NodeState {
    pub site: Arc<Site>,
    pub capacity: Arc<Capacity>,
    /// The requests of the pods that use no GPU, apart from the marker.
    pub other_requests: Resources,
    /// The keys that its marker closes it to. `None` if it has no marker.
    pub marker: Option<BTreeSet<Name>>,
    /// The UIDs of the residents that are not Ready.
    pub unready: Vec<Name>,
    /// Its ledger was read, so a resident without an exception broke no budget when it came.
    pub has_ledger: bool,
}

impl NodeState {
    /// A node of which only the GPUs are known.
    pub fn new(site: Arc<Site>) -> Self {
        let (capacity, other_requests, marker, unready, has_ledger) = Default::default();
        Self { site, capacity, other_requests, marker, unready, has_ledger }
    }

    pub fn name(&self) -> &Name {
        &self.site.node.name
    }

    /// A resource other than GPUs of which too little is free for the pod.
    pub fn lacks(&self, pod: &Pod) -> Option<Name> {
        self.free(|_| false).lacks(&pod.template.scheduling().requests).cloned()
    }

    /// What is free once the residents that are `gone` have left.
    pub fn free(&self, gone: impl Fn(&Name) -> bool) -> Resources {
        let staying = self.site.residents.iter().filter(|resident| !gone(&resident.uid));
        let for_gpu_pods = self.capacity.allocatable.clone().less(&self.other_requests);
        staying.fold(for_gpu_pods, |free, resident| free.less(&resident.template.scheduling().requests))
    }

    pub fn is_closed_to(&self, key: &str) -> bool {
        self.marker.as_ref().is_some_and(|keys| keys.contains(key))
    }
}

/// What a node offers besides its GPUs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Capacity {
    pub allocatable: Resources,
    /// Its `PreferNoSchedule` taints.
    pub soft_taints: Vec<Taint>,
}

#[derive(Debug, Clone)]
pub struct WaitingPod {
    pub pod: Arc<Pod>,
    /// The key that markers close nodes to. A pod that was created while tailgate was not asked has none.
    pub key: Option<Name>,
    /// It has tailgate's scheduling gate.
    pub gated: bool,
    pub gated_by_others: bool,
    /// The node whose ledger has it. Its binding is under way, or has failed after tailgate allowed it.
    pub reserved: Option<Name>,
    /// Its `nominatedNodeName`, which tailgate or the scheduler has set.
    pub nominated: Option<Name>,
    /// The GPUs that tailgate has told its scheduler to avoid.
    pub avoided: Vec<Name>,
    /// How the scheduler's last try ended.
    pub attempt: Option<Attempt>,
    /// The [digest](crate::words::digest) of its verdict annotation.
    pub verdict: u64,
    /// The digest of its verdict, predicted DF and explanation together.
    pub notes: u64,
}

impl WaitingPod {
    /// A pod that nothing has happened to yet.
    pub fn new(pod: Arc<Pod>) -> Self {
        let (key, gated, gated_by_others, reserved, nominated, avoided, attempt, verdict, notes) =
            Default::default();
        Self { pod, key, gated, gated_by_others, reserved, nominated, avoided, attempt, verdict, notes }
    }

    /// The scheduler's last try failed for a reason that room on a node would not end.
    pub fn has_other_cause(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.other_cause().is_some())
    }
}

/// A try of the scheduler's that did not bind the pod, from its `PodScheduled` condition.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Attempt {
    /// No node passed its filters, for the reasons in this message.
    Unschedulable(Name),
    /// The scheduler chose a node, and the binding failed.
    Failed,
}

impl Attempt {
    /// The scheduler's message, if it gives no reason that a marker's going or a pod's leaving would end.
    /// A missing volume is such a case. Room is then of no use to the pod.
    pub fn other_cause(&self) -> Option<&Name> {
        // The last five are how schedulers say that no GPU has room.
        const ABOUT_ROOM: [&str; 9] = [
            "free ports",
            "anti-affinity",
            "Insufficient",
            "Too many pods",
            "allocate all claims",
            "Card",
            "NodeUnfitPod",
            "ExclusiveDeviceAllocateConflict",
            "enough resources",
        ];
        let Self::Unschedulable(message) = self else { return None };
        // What follows is the scheduler's account of its own preemption.
        let reasons = message.split(" preemption:").next().unwrap_or_default();
        (!ABOUT_ROOM.iter().any(|reason| reasons.contains(reason))).then_some(message)
    }
}
