//! The stock scheduler, as far as tailgate meets it, and the check of each binding.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use itertools::Itertools;
use rand::RngExt;
use tailgate_api::{
    Name,
    ledger::{Entry, Exception},
    pod::Pod,
};
use tailgate_verdict::{site::Site, world::Attempt};

use crate::{
    Simulation,
    cluster::{CPUS, Cluster, StoredNode, StoredPod},
    server::Plant,
};

impl Cluster {
    /// The scheduler's reason against a node, apart from the markers and the nominations.
    pub fn filter(&self, node: &StoredNode, stored: &StoredPod, nominees: &[&Pod]) -> Option<&'static str> {
        let (name, pod) = (&node.node.name, &*stored.pod);
        let pods = self.on(name).map(|pod| &**pod).chain(nominees.iter().copied()).chain([pod]).collect_vec();
        let workload = |pod: &&Pod| {
            self.workloads.iter().find(|workload| *workload.name == pod.template.labels["workload"])
        };
        let workloads = || pods.iter().filter_map(workload);
        let own = workload(&pod);
        let reasons = [
            (pod.constraints.obstacle(&node.node).is_some(), "node(s) were unschedulable"),
            (pods.len() > node.node.pools[0].slots as usize, "Insufficient nvidia.com/gpu"),
            (workloads().map(|workload| workload.cpus).sum::<u32>() > CPUS, "Insufficient cpu"),
            (
                own.is_some_and(|own| own.needs_device)
                    && workloads().filter(|w| w.needs_device).count() > node.devices,
                "Insufficient rdma/hca",
            ),
            (
                own.is_some_and(|own| own.needs_port) && workloads().filter(|w| w.needs_port).count() > 1,
                "didn't have free ports",
            ),
            (pods.len() + usize::from(node.marker.is_some()) > node.pod_limit, "Too many pods"),
            (
                stored.volume_on.as_ref().is_some_and(|nodes| !nodes.contains(&&**name)),
                "volume node affinity conflict",
            ),
        ];
        reasons.into_iter().find_map(|(fails, reason)| fails.then_some(reason))
    }

    /// As the index tells it to the webhook. Every gang here has a size.
    fn awaits_gang(&self, pod: &Pod) -> bool {
        let has_node = |member: &Pod| {
            member.node.is_some()
                || self.nodes.iter().flat_map(|node| &node.tenants).any(|entry| entry.uid == member.uid)
        };
        let mut members = self
            .pods
            .iter()
            .map(|stored| &stored.pod)
            .filter(|other| other.is_in_gang_with(pod) && !other.terminating);
        pod.gang.is_some()
            && !members.any(|member| has_node(member))
            && !self.nodes.iter().flat_map(|node| &node.claims).any(|claim| claim.is_for(pod))
    }

    fn reason_against(&self, node: &StoredNode, stored: &StoredPod) -> Option<&'static str> {
        let outranks = |other: &&Arc<StoredPod>| {
            other.nominated.as_ref() == Some(&node.node.name)
                && other.pod.uid != stored.pod.uid
                && other.pod.template.priority >= stored.pod.template.priority
        };
        let nominees = self.waiting().filter(outranks).map(|other| &*other.pod).collect_vec();
        let is_marked =
            node.marker.as_ref().zip(stored.key.as_ref()).is_some_and(|(keys, key)| keys.contains(key));
        self.filter(node, stored, &nominees).or(is_marked.then_some("didn't match pod anti-affinity rules"))
    }

    /// The nominated node if it passes, or else the one that the pod prefers, or else the emptiest.
    fn choose(&self, stored: &StoredPod) -> Result<Name, Attempt> {
        if stored.volume_on.as_ref().is_some_and(Vec::is_empty) {
            return Err(Attempt::Unschedulable("persistentvolumeclaim not found".into()));
        }
        let workload = self.workloads.iter().find(|w| *w.name == stored.pod.template.labels["workload"]);
        let feasible = self.nodes.iter().filter(|node| self.reason_against(node, stored).is_none());
        let best = feasible.map(|node| &node.node.name).min_by_key(|&name| {
            (
                stored.nominated.as_ref() != Some(name),
                workload.and_then(|w| w.prefers) != Some(name),
                self.on(name).count(),
            )
        });
        best.cloned().ok_or_else(|| {
            let reasons = self.nodes.iter().filter_map(|node| self.reason_against(node, stored)).sorted();
            Attempt::Unschedulable(
                reasons.dedup_with_count().map(|(n, reason)| format!("{n} {reason}")).join(", ").into(),
            )
        })
    }
}

impl Simulation {
    /// Two pods a tick, which is about its default rate.
    pub fn run_scheduler(&mut self) {
        let is_due = |stored: &&Arc<StoredPod>| {
            stored.tried.is_none_or(|(when, events, failures)| {
                let backoff = Duration::from_secs((1 << failures.min(5) >> 1).min(10));
                when + backoff <= self.now
                    && (events < self.cluster.events || stored.attempt == Some(Attempt::Failed))
            })
        };
        let active =
            self.cluster.waiting().filter(|stored| !stored.gated && !stored.pod.terminating).filter(is_due);
        let next = active
            .sorted_by_key(|stored| Reverse(stored.pod.template.priority))
            .take(2)
            .cloned()
            .collect_vec();
        for stored in next {
            let result = self.cluster.choose(&stored).and_then(|node| self.bind(&stored, node));
            self.note(format!("{} is tried: {result:?}", stored.pod.name));
            let (now, events) = (self.now, self.cluster.events);
            let Some(stored) = self.cluster.pod_mut(&stored.pod.uid) else { continue };
            match result {
                Ok(node) => Arc::make_mut(&mut stored.pod).node = Some(node),
                Err(attempt) => {
                    let failures = stored.tried.map_or(0, |(.., failures)| failures) + 1;
                    (stored.attempt, stored.nominated, stored.tried) =
                        (Some(attempt), None, Some((now, events, failures)));
                }
            }
        }
    }

    /// The webhook writes the ledger by compare-and-swap, so it judges the node as it truly is.
    fn bind(&mut self, stored: &StoredPod, name: Name) -> Result<Name, Attempt> {
        let (pod, now) = (&stored.pod, self.now);
        let node = self.cluster.nodes.iter().find(|node| node.node.name == name).expect("it was chosen");
        let site = node.site(&self.cluster.pods);
        let is_checked = !self.cluster.is_paused && stored.key.is_some();
        if is_checked && self.cluster.awaits_gang(pod) {
            return Err(Attempt::Failed);
        }
        let located = self.judge().locate(&site, pod).filter(|_| !self.cluster.is_paused).map(Arc::new);
        let pod = located.as_ref().unwrap_or(pod);
        let exception = match self.judge().admit(&site, pod) {
            Ok(exception) => exception,
            Err(_) if !is_checked => Some(Exception::Unchecked),
            Err(_) if self.faults.plant == Some(Plant::BindingsUnchecked) => None,
            Err(_) => return Err(Attempt::Failed),
        };
        let taken = site.claim_of(pod).cloned();
        let described = self.cluster.rules.policy(&pod.template).is_described();
        let site = Site { arrivals: self.judge().arrivals(&site, pod), ..site };
        let node = self.cluster.node_mut(&name);
        node.claims.retain(|claim| Some(claim) != taken.as_ref());
        node.tenants.retain(|entry| entry.uid != pod.uid);
        node.tenants.push(Entry { described, ..Entry::new(pod, exception.clone(), now) });
        node.tenants.iter_mut().for_each(|entry| entry.arrival = site.arrival(&entry.uid));
        if self.random.random_bool(self.faults.foreign_refusals) {
            return Err(Attempt::Failed);
        }
        self.check_binding(pod, &name, exception.as_ref());
        if let Some(stored) = self.cluster.pod_mut(&pod.uid) {
            Arc::make_mut(&mut stored.pod).template = pod.template.clone();
        }
        Ok(name)
    }
}
