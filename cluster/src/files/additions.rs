//! What the API server and Kueue add to a pod after it is written: the placement of its RuntimeClass and its flavors.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::Deserialize;
use tailgate_api::{
    Labels,
    pod::{Constraints, NodeRequirement, NodeTerm, Toleration},
};

use super::{ReadError, document::Document};
use crate::object::{PodObject, Text, is_gpu_resource};

const KUEUE: &str = "kueue.x-k8s.io";
const QUEUE: &str = "kueue.x-k8s.io/queue-name";

#[derive(Debug, Clone, Default)]
pub(crate) struct Additions {
    runtime_classes: HashMap<String, NodeChoice>,
    /// What each RuntimeClass adds to its pods' requests.
    overheads: HashMap<String, Amounts>,
    flavors: HashMap<String, NodeChoice>,
    /// The flavors in which each ClusterQueue has GPUs.
    cluster_queues: HashMap<String, Vec<String>>,
    /// The ClusterQueue of each LocalQueue, by namespace and name.
    local_queues: HashMap<(String, String), String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeChoice {
    #[serde(alias = "nodeLabels")]
    node_selector: Option<Labels>,
    tolerations: Option<Vec<Toleration>>,
}

#[derive(Deserialize)]
struct Placing {
    #[serde(alias = "scheduling")]
    spec: Option<NodeChoice>,
    overhead: Option<Overhead>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overhead {
    pod_fixed: Option<Amounts>,
}

type Amounts = BTreeMap<String, Text>;

impl Additions {
    pub(super) fn note(&mut self, document: &Document) -> Result<(), ReadError> {
        let (name, spec) = (document.name().to_owned(), &document.value["spec"]);
        let choice = || Ok(document.read::<Placing>()?.spec.unwrap_or_default());
        match (document.group(), document.kind()) {
            ("node.k8s.io", "RuntimeClass") => {
                let overhead = document.read::<Placing>()?.overhead.and_then(|overhead| overhead.pod_fixed);
                self.overheads.extend(overhead.map(|amounts| (name.clone(), amounts)));
                self.runtime_classes.insert(name, choice()?);
            }
            (KUEUE, "ResourceFlavor") => drop(self.flavors.insert(name, choice()?)),
            (KUEUE, "LocalQueue") => {
                let cluster_queue = spec["clusterQueue"].as_str().unwrap_or_default();
                self.local_queues.insert((document.identity().1, name), cluster_queue.into());
            }
            (KUEUE, "ClusterQueue") => {
                let groups = spec["resourceGroups"].as_array().into_iter().flatten().filter(|group| {
                    let mut covered = group["coveredResources"].as_array().into_iter().flatten();
                    covered.any(|resource| resource.as_str().is_some_and(is_gpu_resource))
                });
                let flavors = groups.flat_map(|group| group["flavors"].as_array().into_iter().flatten());
                let flavors = flavors.filter_map(|flavor| Some(flavor["name"].as_str()?.into()));
                self.cluster_queues.insert(name, flavors.collect());
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn add_overhead(&self, pod: &mut PodObject) {
        let of_class = pod.spec.runtime_class_name.as_ref().and_then(|name| self.overheads.get(name));
        pod.spec.overhead = pod.spec.overhead.take().or(of_class.cloned());
    }

    /// `document` is the pod, or the workload that makes it.
    pub(super) fn apply(&self, document: &Document, pod: &PodObject, constraints: &mut Constraints) {
        if let Some(class) =
            pod.spec.runtime_class_name.as_ref().and_then(|name| self.runtime_classes.get(name))
        {
            constraints.node_selector.extend(class.node_selector.clone().unwrap_or_default());
            constraints.tolerations.extend(class.tolerations.iter().flatten().cloned());
        }
        // Kueue may pick any one of the flavors.
        let Some(flavors) = self.flavors_of(document, pod).filter(|flavors| !flavors.is_empty()) else {
            return;
        };
        constraints
            .tolerations
            .extend(flavors.iter().flat_map(|flavor| flavor.tolerations.iter().flatten()).cloned());
        if let Some(terms) = flavors.iter().map(|flavor| flavor.term()).collect() {
            constraints.confine_to(terms);
        }
    }

    fn flavors_of(&self, document: &Document, pod: &PodObject) -> Option<Vec<&NodeChoice>> {
        let of_pod = pod.metadata.labels().get(QUEUE).map(String::as_str);
        let queue = document.value["metadata"]["labels"][QUEUE].as_str().or(of_pod)?;
        let cluster_queue = self.local_queues.get(&(document.identity().1, queue.into()))?;
        self.cluster_queues.get(cluster_queue)?.iter().map(|name| self.flavors.get(name)).collect()
    }
}

impl NodeChoice {
    /// `None` if any node will do.
    fn term(&self) -> Option<NodeTerm> {
        let labels = self.node_selector.as_ref().filter(|labels| !labels.is_empty())?;
        let requirements = labels.iter().map(|(key, value)| NodeRequirement::equal(key, value));
        Some(NodeTerm::of_labels(requirements.collect_vec()))
    }
}
