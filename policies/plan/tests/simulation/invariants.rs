//! What must hold. Each message starts with the name of its rule.

use std::time::Duration;

use tailgate_api::{Name, ledger::Exception, pod::Pod, units::Wait};
use tailgate_verdict::{site::Site, words::Ruling, world::Attempt};

use crate::{
    Simulation,
    cluster::{StoredNode, StoredPod},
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
        if !is_excused {
            self.violation.get_or_insert(format!("breach: {pod} on {}, as {exception:?}", node.node.name));
        }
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
        let (mut has_room, mut is_kept_off) = (false, false);
        for node in &self.cluster.nodes {
            let (verdict, reason) =
                (self.judge().assess(&self.running(node), pod), self.cluster.filter(node, stored, &[]));
            let may_harm_itself = verdict.patience().is_some_and(|wait| wait < Duration::from_secs(60));
            if reason.is_none() && (verdict.is_open() || may_harm_itself) {
                return Some(format!("stuck: {pod} waits, and fits on {}", node.node.name));
            }
            has_room |= verdict.is_open();
            is_kept_off |= reason.is_none();
        }
        let (ruling, explanation) = stored.note.as_ref().filter(|_| !self.cluster.is_paused)?;
        let is_true = match ruling {
            _ if has_room && is_refused => true,
            Ruling::Held if has_room => {
                ["The scheduler says", "not enough"].iter().any(|cause| explanation.contains(cause))
            }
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
            ..Site::default()
        }
    }
}
