//! Finds the pods that `explain` was asked about.

use anyhow::{Context, bail};
use itertools::Itertools;
use kube::{Api, api::DynamicObject};
use tailgate_api::{is_object_name, nearest, pod::Pod};
use tailgate_cluster::{Cluster, WorkloadKind};

use crate::args::{Reading, SourceArgs, block_on};

/// The pods that the files add. A workload that runs already adds the first pod of its next revision.
pub fn created(Reading { cluster, live }: &Reading) -> Vec<Pod> {
    let is_new = |pod: &&Pod| live.as_ref().is_none_or(|live| !live.contains(&pod.uid));
    let pinned = cluster.pods().filter(|pod| pod.node.is_some());
    let mut pods = cluster.waiting().chain(pinned).filter(is_new).cloned().collect_vec();
    for workload in cluster.workloads.iter().filter(|_| live.is_some()) {
        if !pods.iter().any(|pod| pod.template.is_sibling(&workload.pod.template)) {
            pods.push(workload.pod.clone());
        }
    }
    pods
}

/// A pod that the files add to a cluster is no resident there, even if it has a `nodeName`.
pub fn remove_new_residents(Reading { cluster, live }: &mut Reading, asked: &[Pod]) {
    let Some(live) = live else { return };
    for pod in asked.iter().filter(|pod| pod.node.is_some() && !live.contains(&pod.uid)) {
        cluster.remove_pod(&pod.uid);
    }
}

/// POD, NAMESPACE/POD or KIND/NAME.
pub struct PodArgument<'a> {
    pub name: &'a str,
    pub namespace: Option<String>,
    kind: Option<&'a str>,
}

impl<'a> PodArgument<'a> {
    pub fn parse(text: &'a str, source: &SourceArgs) -> Self {
        let (prefix, name) = text.rsplit_once('/').unwrap_or(("", text));
        let kind = WorkloadKind::find(prefix).map(|kind| kind.name);
        let namespace =
            if kind.is_none() && !prefix.is_empty() { Some(prefix.into()) } else { source.namespace.clone() };
        Self { name, namespace, kind }
    }

    /// What was read as a namespace may be the kind of a custom workload.
    fn or_kind_among(self, pods: &[&'a Pod], source: &SourceArgs) -> Self {
        let Some(prefix) = self.namespace.as_ref().filter(|_| self.kind.is_none()) else { return self };
        let mut kinds = pods.iter().filter_map(|pod| Some(&*pod.template.owner.as_ref()?.kind));
        match kinds.find(|kind| WorkloadKind::spells(prefix, kind)) {
            Some(kind) if pods.iter().all(|pod| pod.namespace() != prefix) => {
                Self { kind: Some(kind), namespace: source.namespace.clone(), ..self }
            }
            _ => self,
        }
    }

    fn may_be(&self, kind: &str) -> bool {
        self.kind.is_none_or(|own| own == kind)
    }

    /// Whether the argument names the pod or its workload, in whatever namespace.
    pub fn names(&self, pod: &Pod) -> bool {
        let owner = pod.template.owner.as_ref();
        (self.may_be("Pod") && *pod.name == *self.name)
            || owner.is_some_and(|owner| self.may_be(&owner.kind) && *owner.name == *self.name)
    }

    /// The workloads of that name in the cluster.
    pub fn workloads(&self, source: &SourceArgs, namespace: &str) -> anyhow::Result<Vec<DynamicObject>> {
        let name = self.name;
        if !is_object_name(name) || !is_object_name(namespace) {
            return Ok(Vec::new());
        }
        block_on(async {
            let (client, mut found) = (source.cluster.connect().await?, Vec::new());
            for kind in WorkloadKind::ALL.iter().filter(|kind| kind.name != "Pod" && self.may_be(kind.name)) {
                let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind.resource());
                found.extend(
                    api.get_opt(name)
                        .await
                        .with_context(|| format!("cannot read {} {namespace}/{name}", kind.name))?,
                );
            }
            Ok(found)
        })
    }
}

pub fn named(target: &str, reading: &Reading, source: &SourceArgs) -> anyhow::Result<Vec<Pod>> {
    let cluster = &reading.cluster;
    let all = cluster.pods().chain(cluster.workloads.iter().map(|workload| &workload.pod));
    let wanted = PodArgument::parse(target, source).or_kind_among(&all.collect_vec(), source);
    let (name, mut namespace) = (wanted.name, wanted.namespace.clone());
    if reading.live.is_some() && namespace.is_none() {
        namespace =
            Some(block_on(async { Ok(source.cluster.connect().await?.default_namespace().to_owned()) })?);
    }
    let is_named = |pod: &&Pod| wanted.names(pod);
    let is_here = |pod: &&Pod| namespace.as_ref().is_none_or(|namespace| namespace == pod.namespace());
    let mut pods = cluster.pods().filter(is_named).filter(is_here).cloned().collect_vec();
    if pods.is_empty() {
        pods.extend(
            cluster.workloads.iter().map(|workload| &workload.pod).filter(is_named).find(is_here).cloned(),
        );
    }
    // A workload whose pods are refused has none.
    if let Some(namespace) = namespace.as_ref().filter(|_| pods.is_empty() && reading.live.is_some()) {
        for object in wanted.workloads(source, namespace)? {
            let mut read = Cluster::parse(&format!("{namespace}/{name}"), &serde_json::to_string(&object)?)?;
            pods.extend(read.workloads.pop().map(|workload| workload.pod));
        }
    }
    if !pods.is_empty() {
        return Ok(pods);
    }
    let owners = cluster.pods().filter_map(|pod| Some(&*pod.template.owner.as_ref()?.name));
    let hint = match cluster.pods().find(is_named) {
        Some(pod) => format!("; there is one in {}", pod.namespace()),
        None => {
            nearest(name, owners.chain(cluster.pods().map(|pod| &*pod.name)).filter(|known| *known != name))
                .map(|meant| format!("; did you mean {meant}?"))
                .unwrap_or_default()
        }
    };
    let place = namespace.map(|namespace| format!(" in the namespace {namespace}")).unwrap_or_default();
    bail!("{target:?} is no running or waiting GPU pod{place}, nor a workload of one{hint}")
}
