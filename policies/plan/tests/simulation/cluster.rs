//! What the API server holds, and the controllers and kubelets that change it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::{Arrival, Claim, Entry},
    node::{Node, Pool},
    picker::Picker,
    pod::Pod,
};
use tailgate_verdict::{rules::Rules, site::Site, words::Ruling, world::Attempt};

use crate::{Simulation, workload::Workload};

pub const CPUS: u32 = 16;
/// How long a reservation outlasts a binding that failed further on.
const RESERVATION: Duration = Duration::from_secs(10);

pub struct Cluster {
    pub rules: Arc<Rules>,
    pub is_paused: bool,
    /// How long a deleted pod keeps its GPU.
    pub grace: Duration,
    /// No pod that is bound from now on gets Ready.
    pub starts_nothing: bool,
    /// By name.
    pub nodes: Vec<StoredNode>,
    /// The oldest first.
    pub pods: Vec<Arc<StoredPod>>,
    pub workloads: Vec<Workload>,
    /// Counts the changes that make the scheduler try its waiting pods again.
    pub events: u64,
    pub evictions: usize,
    /// How many more evictions the disruption budget allows. `None` if there is none.
    pub disruptions: Option<usize>,
    created: usize,
}

#[derive(Clone, PartialEq)]
pub struct StoredNode {
    pub node: Arc<Node>,
    /// The pods that it has room for beside its system pods, the marker included.
    pub pod_limit: usize,
    pub devices: usize,
    pub marker: Option<BTreeSet<Name>>,
    pub tenants: Vec<Entry>,
    pub claims: Vec<Claim>,
    /// Counts the writes to its marker and its ledger.
    pub version: u64,
}

#[derive(Clone)]
pub struct StoredPod {
    pub pod: Arc<Pod>,
    pub key: Option<Name>,
    pub volume_on: Option<Vec<&'static str>>,
    pub gated: bool,
    pub nominated: Option<Name>,
    pub attempt: Option<Attempt>,
    pub note: Option<(Ruling, Name)>,
    pub ends: Option<Timestamp>,
    /// The scheduler's last try: when, after which event, and how many have failed.
    pub tried: Option<(Timestamp, u64, u32)>,
}

impl Cluster {
    /// Nodes `n00`, `n01` and so on, of H200s, each with so many GPUs and replicas of each.
    pub fn new(rules: Arc<Rules>, nodes: impl IntoIterator<Item = (u32, u32)>) -> Self {
        let node = |(number, (gpus, replicas))| {
            let pools =
                vec![Pool::time_sliced("NVIDIA H200".parse().expect("it is a model"), gpus, replicas)];
            let node = Arc::new(Node { name: format!("n{number:02}").into(), pools, ..Node::default() });
            StoredNode {
                node,
                pod_limit: 110,
                devices: 0,
                marker: None,
                tenants: Vec::new(),
                claims: Vec::new(),
                version: 0,
            }
        };
        let (pods, workloads, events, evictions, disruptions, created) = Default::default();
        let nodes =
            nodes.into_iter().enumerate().map(node).sorted_by_key(|node| node.node.name.clone()).collect();
        Self {
            rules,
            is_paused: false,
            grace: Duration::from_secs(2),
            starts_nothing: false,
            nodes,
            pods,
            workloads,
            events,
            evictions,
            disruptions,
            created,
        }
    }

    pub fn node_mut(&mut self, name: &str) -> &mut StoredNode {
        let node = self.nodes.iter_mut().find(|node| *node.node.name == *name).expect("the node exists");
        node.version += 1;
        node
    }

    pub fn pod_mut(&mut self, uid: &str) -> Option<&mut StoredPod> {
        self.pods.iter_mut().find(|stored| *stored.pod.uid == *uid).map(Arc::make_mut)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Arc<StoredPod>> {
        self.pods.iter().filter(|stored| stored.pod.node.is_none())
    }

    pub fn on<'a>(&'a self, node: &'a Name) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.pods.iter().map(|stored| &stored.pod).filter(move |pod| pod.node.as_ref() == Some(node))
    }

    pub fn of<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = &'a Arc<StoredPod>> {
        self.pods.iter().filter(move |stored| {
            !stored.pod.terminating && stored.pod.template.labels["workload"] == workload
        })
    }

    pub fn delete(&mut self, uid: &str, now: Timestamp) {
        let grace = self.grace;
        let Some(stored) = self.pod_mut(uid).filter(|stored| stored.ends.is_none()) else { return };
        Arc::make_mut(&mut stored.pod).terminating = true;
        stored.ends = Some(if stored.pod.node.is_some() { now + grace } else { now });
    }
}

impl StoredNode {
    /// Gives it an agent that lends its GPUs.
    pub fn lend(&mut self) {
        let node = Arc::make_mut(&mut self.node);
        node.picker = Picker::by_index(&node.pools, true);
    }

    pub fn arrivals(&self) -> Vec<(Name, Arrival)> {
        self.tenants.iter().filter_map(|entry| Some((entry.uid.clone(), entry.arrival?))).collect()
    }

    /// As the index makes it, from the ledger and from the pods that a watch has shown.
    pub fn site(&self, pods: &[Arc<StoredPod>]) -> Site {
        let name = Some(self.node.name.clone());
        let mut site = Site {
            node: self.node.clone(),
            claims: self.claims.clone(),
            arrivals: self.arrivals(),
            ..Site::default()
        };
        site.residents.extend(pods.iter().map(|stored| stored.pod.clone()).filter(|pod| pod.node == name));
        for entry in &self.tenants {
            if site.resident(&entry.uid).is_none() {
                site.residents.push(Arc::new(Pod { node: name.clone(), ..entry.pod() }));
            }
            site.described.extend(entry.described.then(|| entry.uid.clone()));
            site.exceptions.extend(entry.exception.clone().map(|exception| (entry.uid.clone(), exception)));
        }
        site
    }
}

impl Simulation {
    /// One pod a tick, which is the controller manager's default rate.
    pub fn run_controllers(&mut self) {
        let cluster = &mut self.cluster;
        for workload in cluster.workloads.clone() {
            let pods: Vec<Name> = cluster.of(&workload.name).map(|stored| stored.pod.uid.clone()).collect();
            pods.iter().skip(workload.replicas).for_each(|uid| cluster.delete(uid, self.now));
        }
        let is_short = |workload: &&Workload| cluster.of(&workload.name).count() < workload.replicas;
        let Some(workload) = cluster.workloads.iter().find(is_short) else { return };
        let name: Name = format!("{}-{}", workload.name, cluster.created).into();
        let pod = Pod { created: Some(self.now), ..workload.pod(name.clone()) };
        let is_steered = !cluster.is_paused;
        cluster.pods.push(Arc::new(StoredPod {
            key: is_steered.then(|| pod.template.steering_key().into()),
            pod: Arc::new(pod),
            volume_on: workload.volume_on.clone(),
            gated: is_steered,
            nominated: None,
            attempt: None,
            note: is_steered.then(|| (Ruling::Admitted, "admitted".into())),
            ends: None,
            tried: None,
        }));
        cluster.created += 1;
        self.note(format!("{name} is created"));
    }

    /// Also does the work of the loop that keeps the ledgers.
    pub fn run_kubelets(&mut self) {
        let (cluster, now) = (&mut self.cluster, self.now);
        let ended = cluster.pods.extract_if(.., |stored| stored.ends.is_some_and(|ends| ends <= now)).count();
        cluster.events += ended as u64;
        let starts = |pod: &Pod| pod.node.is_some() && !pod.started && !cluster.starts_nothing;
        for stored in cluster.pods.iter_mut().filter(|stored| starts(&stored.pod)) {
            Arc::make_mut(&mut Arc::make_mut(stored).pod).started = true;
        }
        for node in &mut cluster.nodes {
            let is_over =
                |entry: &mut Entry| match cluster.pods.iter().find(|stored| stored.pod.uid == entry.uid) {
                    Some(stored) => match &stored.pod.node {
                        Some(bound) => *bound != node.node.name,
                        None => entry.written + RESERVATION <= now,
                    },
                    None => true,
                };
            node.version += node.tenants.extract_if(.., is_over).count() as u64;
        }
    }
}
