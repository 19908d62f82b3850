//! A cluster as the commands read it: once, from files, from the API server, or from files on top of that.
//!
//! The objects go into an [`Index`], as the server's do. So a command judges the world that the server would.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use tailgate_api::{
    Name, keys,
    node::Node,
    pod::Pod,
    profile::WorkloadProfile,
    settings::{Exempt, Settings},
};
use tailgate_verdict::{rules::Rules, site::Site, world::World};

use crate::{ManifestWorkload, files::Additions, index::Index, object::JobObject, shipped};

pub struct Cluster {
    pub(crate) index: Index,
    /// By PriorityClass. The default class is also under the empty name.
    pub(crate) priorities: HashMap<Name, i32>,
    pub(crate) additions: Additions,
    /// The profiles among the files that are not [for pods](shipped::is_for_pods).
    pub(crate) test_workloads: Vec<WorkloadProfile>,
    /// See [`Cluster::list_workloads`].
    pub(crate) live_workloads: Vec<serde_json::Value>,
    /// The namespace and the name of each Job and CronJob that an eviction would fail.
    fragile_jobs: HashSet<(Name, Name)>,
    /// `tailgate pause` is in force.
    pub paused: bool,
    /// The workloads among the manifests that ask for a GPU.
    pub workloads: Vec<ManifestWorkload>,
    /// What was read and is doubtful, in words.
    pub warnings: Vec<String>,
}

/// An empty cluster, with the shipped profiles and the chart's default settings.
impl Default for Cluster {
    fn default() -> Self {
        Self::new(keys::NAME)
    }
}

impl Cluster {
    /// `namespace` is tailgate's own.
    pub(crate) fn new(namespace: &str) -> Self {
        let mut index = Index::new(namespace);
        let exempt =
            Exempt { namespaces: vec![keys::NAME.into(), "kube-system".into()], workloads: Vec::new() };
        // Whoever gives the files has seen every name in them.
        index.rulebook_mut().put_settings(Settings {
            exempt,
            hide_other_namespaces: false,
            ..Settings::default()
        });
        index.publish_rules();
        let (priorities, test_workloads, live_workloads, workloads, warnings) = Default::default();
        Self {
            index,
            fragile_jobs: HashSet::new(),
            priorities,
            additions: Additions::default(),
            test_workloads,
            live_workloads,
            paused: false,
            workloads,
            warnings,
        }
    }

    /// The same with every shipped profile, for a question about tenants that are typed on the command line.
    pub fn with_test_workloads(mut self) -> Self {
        let catalog = self.index.rulebook_mut().catalog_mut();
        let built_in = shipped::profiles().workloads.iter().filter(|profile| !shipped::is_for_pods(profile));
        built_in.chain(&self.test_workloads).for_each(|profile| drop(catalog.insert_workload(profile)));
        self.index.publish_rules();
        self
    }

    /// The same, with explanations that name the pods of every namespace. It is for a reader who may list them all, and
    /// for words that no team gets to see.
    pub fn naming_every_pod(mut self) -> Self {
        let settings = Settings { hide_other_namespaces: false, ..self.rules().settings().clone() };
        self.index.rulebook_mut().put_settings(settings);
        self.index.publish_rules();
        self
    }

    /// The server's world. A pod whose binding is under way counts as bound here, and does not wait.
    pub fn world(&self) -> World {
        let mut world = World { guarding: !self.paused, ..self.index.world() };
        world.waiting.retain(|waiting| waiting.reserved.is_none() && !waiting.pod.terminating);
        for site in self.index.sites().filter_map(|site| within_slots(self.rules(), site)) {
            world.set_site(site);
        }
        world
    }

    pub fn rules(&self) -> &Arc<Rules> {
        self.index.rules()
    }

    /// The GPU nodes, by name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.index.sites().map(|site| &*site.node)
    }

    /// Whether there is a node of this name, with GPUs or without.
    pub fn has_node(&self, name: &str) -> bool {
        self.index.site(name).is_some() || self.index.is_other_node(name)
    }

    /// The GPU pods that have not finished: those of the API server by age, and then those of files in input order.
    /// Workloads are expanded into their replicas.
    pub fn pods(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.index.pods_in_turn().into_iter()
    }

    /// The pods without a node.
    pub fn waiting(&self) -> impl Iterator<Item = &Pod> {
        self.pods().filter(|pod| pod.node.is_none() && !pod.terminating)
    }

    pub(crate) fn note_job(&mut self, job: &JobObject) {
        let key = (job.metadata.namespace().into(), job.metadata.name().into());
        if job.survives_eviction() {
            self.fragile_jobs.remove(&key)
        } else {
            self.fragile_jobs.insert(key)
        };
    }

    /// Whether the pod belongs to a Job that is known to fail if the pod is evicted.
    pub fn is_fragile(&self, pod: &Pod) -> bool {
        let job = pod.template.owner.as_ref().filter(|owner| matches!(&*owner.kind, "Job" | "CronJob"));
        job.is_some_and(|job| self.fragile_jobs.contains(&(pod.template.namespace.clone(), job.name.clone())))
    }

    pub fn remove_pod(&mut self, uid: &str) {
        self.index.remove_pod(uid);
    }

    /// The extra pods that a rolling update of the workload starts: one, or for a DaemonSet one on each node.
    pub fn surge_pods<'a>(&'a self, workload: &'a ManifestWorkload) -> impl Iterator<Item = Pod> + 'a {
        let is_daemon = &*workload.kind == "DaemonSet";
        let pinned = self.nodes().filter(move |_| is_daemon).filter_map(|node| workload.pinned_to(node));
        let constraints = pinned.chain((!is_daemon).then(|| workload.pod.constraints.clone()));
        constraints.map(|constraints| Pod { constraints, ..workload.pod.clone() })
    }
}

/// The site without the pods of manifests that name it after its slots have run out, if there are any. The server would
/// refuse to create those.
fn within_slots(rules: &Rules, site: &Site) -> Option<Site> {
    site.node.pools.iter().find(|pool| site.taken(&pool.resource) > pool.slots)?;
    let is_new = |pod: &Pod| !pod.started && pod.created.is_none() && !rules.policy(&pod.template).unguarded;
    let new = site.residents.iter().filter(|pod| is_new(pod));
    Some(
        new.fold(site.without(is_new), |site, pod| if site.lacks_slots(pod) { site } else { site.with(pod) }),
    )
}
