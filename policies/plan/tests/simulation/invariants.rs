//! What must hold. Each message starts with the name of its rule.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tailgate_api::{Name, ledger::Exception, node::Node, pod::Pod, units::Wait};
use tailgate_plan::{Action, EvictionCall, Purpose};
use tailgate_verdict::{site::Site, words::Ruling, world::Attempt};

use crate::{
    Simulation,
    cluster::{StoredNode, StoredPod},
    workload::Workload,
};

impl Simulation {
    /// A binding breaks no limit, unless the pod has earned its exception.
    pub fn check_binding(&mut self, pod: &Pod, node: &Name, exception: Option<&Exception>) {
        let node = self.cluster.nodes.iter().find(|other| other.node.name == *node).expect("it was chosen");
        let breaches = self.judge().breaches(&self.running(node), pod);
        let has_waited = |wait| matches!(wait, Wait::For(span) if pod.created <= Some(self.now - span.0));
        let is_excused = breaches.iter().all(|breach| match exception {
            Some(Exception::Unchecked) => true,
            Some(Exception::Waited) => {
                breach.victim.uid == pod.uid
                    && breach.budget().is_some_and(|budget| has_waited(budget.spec.max_wait))
            }
            _ => false,
        });
        let (before, after) = (self.running(node), self.running(node).with(pod));
        // In a pause no GPU is chosen, and the pod may get any.
        let marks = exception.is_none()
            && !self.cluster.is_paused
            && !self.judge().broken(&after).is_empty()
            && self.judge().broken(&before).is_empty();
        if marks && is_excused {
            self.violation.get_or_insert(format!("marked: {pod} was admitted on {}", node.node.name));
        }
        if !is_excused {
            let group = breaches.iter().flat_map(|breach| breach.group()).map(|pod| pod.to_string());
            let (node, group) = (&node.node.name, group.collect::<Vec<_>>());
            self.violation
                .get_or_insert(format!("breach: {pod} on {node}, as {exception:?}, among {group:?}"));
        }
    }

    /// No pod is sent where its ties or its device rule it out, and no pod is evicted for one without the right to it.
    pub fn check_action(&mut self, action: &Action) {
        let wrong = match action {
            Action::Nominate { pod, node } => {
                let node =
                    self.cluster.nodes.iter().find(|other| other.node.name == *node).expect("it is a node");
                let untainted = Node { taints: Vec::new(), ..Node::clone(&node.node) };
                let lacks_device = node.devices == 0 && self.workload_of(pod).needs_device;
                (pod.constraints.obstacle(&untainted).is_some() || lacks_device)
                    .then(|| format!("offer: {pod} is refused there"))
            }
            Action::Eviction { call: EvictionCall::Evict(victim), purpose: Purpose::Reclaim(pod) } => {
                let may =
                    victim.template.asks_to_yield() && victim.template.priority <= pod.template.priority;
                (!may).then(|| format!("evictions: {victim} for {pod}"))
            }
            Action::Eviction { call: EvictionCall::Evict(victim), purpose: Purpose::Move(_) } => {
                victim.gang.as_ref().map(|_| format!("evictions: {victim} is moved without its gang"))
            }
            _ => None,
        };
        self.violation = self.violation.take().or(wrong);
    }

    /// A pod that others were evicted for since then, and that still waits for no hidden reason.
    pub fn evicted_in_vain(&self, since: Timestamp) -> Option<String> {
        self.server.made.iter().filter(|(when, _)| *when > since).find_map(|(_, action)| {
            let Action::Eviction { call: EvictionCall::Evict(victim), purpose: Purpose::Reclaim(pod) } =
                action
            else {
                return None;
            };
            let waits =
                self.cluster.waiting().any(|stored| stored.pod.uid == pod.uid && stored.volume_on.is_none());
            // The scheduler keeps no nominee's place from a pod of higher priority.
            let is_outranked = self
                .cluster
                .on(victim.node.as_ref()?)
                .any(|other| other.template.priority > pod.template.priority);
            (waits && !is_outranked && self.cluster.disruptions.is_none())
                .then(|| format!("evictions: in vain for {pod}"))
        })
    }

    fn workload_of(&self, pod: &Pod) -> &Workload {
        let is_its = |workload: &&Workload| *workload.name == pod.template.labels["workload"];
        self.cluster.workloads.iter().find(is_its).expect("no workload is removed")
    }

    /// The server would fit on the node if the pods that yield were gone.
    fn could_reclaim(&self, node: &StoredNode, stored: &StoredPod) -> bool {
        let (rules, pod) = (&self.cluster.rules, &stored.pod);
        let has_borrowed =
            |other: &Pod| rules.is_reclaimable(other) && other.template.priority <= pod.template.priority;
        let can_evict =
            !self.cluster.is_paused && self.cluster.disruptions.is_none() && self.faults.forbidden.is_none();
        can_evict
            && rules.may_reclaim(pod)
            && rules.settings().namespace_bounds.is_empty()
            && stored.key.is_some()
            && stored.volume_on.is_none()
            && pod.gang.is_none()
            && matches!(self.cluster.filter(node, stored, &[]), None | Some("Insufficient nvidia.com/gpu"))
            && self.workload_of(pod).is_plain()
            && self.cluster.on(&node.node.name).all(|other| self.workload_of(other).cpus == 1)
            && node.pod_limit > 3
            && self.judge().assess(&self.running(node).without(has_borrowed), pod).is_open()
    }

    /// What is wrong, if the cluster stays as it is now.
    pub fn unsettled(&self) -> Option<String> {
        let of_pods = self.cluster.waiting().find_map(|stored| self.unsettled_pod(stored));
        of_pods.or_else(|| self.cluster.nodes.iter().find_map(|node| self.unsettled_node(node)))
    }

    fn unsettled_pod(&self, stored: &StoredPod) -> Option<String> {
        let pod = &stored.pod;
        if stored.gated {
            return Some(format!("leak: {pod} is gated"));
        }
        // Where a closed node can have no marker, the scheduler chooses it again and again, and gives no other reason.
        let is_refused = stored.attempt == Some(Attempt::Failed) && !self.cluster.is_paused;
        if stored.nominated.is_some() && !is_refused {
            return Some(format!("leak: {pod} is nominated"));
        }
        let is_running = |other: &Arc<StoredPod>| other.pod.is_in_gang_with(pod) && other.pod.node.is_some();
        let lacks_company = self.cluster.waiting().filter(|other| other.pod.is_in_gang_with(pod)).count() > 1;
        if lacks_company
            && stored.key.is_some()
            && !self.cluster.is_paused
            && !self.cluster.pods.iter().any(is_running)
        {
            let (ruling, explanation) = stored.note.as_ref()?;
            let is_true = *ruling == Ruling::Held || explanation.contains("The scheduler says") || is_refused;
            return (!is_true).then(|| format!("words: {pod} reads {explanation:?}"));
        }
        let (mut has_room, mut is_kept_off) = (false, false);
        for node in &self.cluster.nodes {
            let (verdict, reason) =
                (self.judge().assess(&self.running(node), pod), self.cluster.filter(node, stored, &[]));
            let may_harm_itself = verdict.patience().is_some_and(|wait| wait < Duration::from_secs(60));
            if reason.is_none() && (verdict.is_open() || may_harm_itself) {
                return Some(format!("stuck: {pod} waits, and fits on {}", node.node.name));
            }
            if self.could_reclaim(node, stored) {
                return Some(format!("stuck: {pod} waits for pods that yield on {}", node.node.name));
            }
            has_room |= verdict.is_open();
            is_kept_off |= reason.is_none();
        }
        let (ruling, explanation) = stored.note.as_ref().filter(|_| !self.cluster.is_paused)?;
        let is_true = match ruling {
            _ if has_room && is_refused => true,
            Ruling::Held if has_room => ["The scheduler says", "not enough", "is taken"]
                .iter()
                .any(|cause| explanation.contains(cause)),
            Ruling::Held => true,
            _ => has_room && !is_kept_off && explanation.contains("The scheduler says"),
        };
        (!is_true).then(|| format!("words: {pod} reads {explanation:?}"))
    }

    fn unsettled_node(&self, node: &StoredNode) -> Option<String> {
        let name = &node.node.name;
        let is_needed = |key: &Name| {
            !self.cluster.is_paused && self.cluster.waiting().any(|p| p.key.as_ref() == Some(key))
        };
        if let Some(keys) = &node.marker {
            if keys.is_empty() || !keys.iter().all(is_needed) {
                return Some(format!("leak: {name} has a marker for {keys:?}"));
            }
            if self.cluster.on(name).count() + 2 > node.pod_limit {
                return Some(format!("leak: the marker on {name} takes a pod's place"));
            }
        }
        node.claims.first().map(|claim| format!("leak: {name} is claimed for {}", claim.pod.name))
    }

    /// The node with the pods that are bound to it, whatever the ledger says.
    fn running(&self, node: &StoredNode) -> Site {
        Site {
            node: node.node.clone(),
            residents: self.cluster.on(&node.node.name).cloned().collect(),
            arrivals: node.arrivals(),
            ..Site::default()
        }
    }
}
