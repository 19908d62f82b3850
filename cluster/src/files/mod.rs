//! Reads manifests: as people type them, as `helm template` prints them, and as `kubectl get` does.

mod argo;
mod chosen;
mod custom;
mod document;
mod dra;
mod field;
mod kinds;
mod lines;
mod priorities;
mod requests;
mod scalers;
mod source;
mod unrendered;
mod warnings;
mod workload;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Name,
    budget::{Budget, DegradationBudget},
    keys, nearest,
    pod::{Declared, Owner, Pod},
};

use self::{
    custom::Children,
    document::Document,
    kinds::Kinds,
    scalers::{Scale, Scalers},
    source::Source,
    workload::WorkloadObject,
};
use crate::{
    Cluster, Inventory, Workload,
    details::Details,
    live::{SETTINGS, parse_settings},
    object::{NodeObject, PodObject, last_edit},
    stacks::Stacks,
};

/// The most GPU pods that manifests may expand to.
const MOST_PODS: usize = 100_000;

/// A mistake in the input, with the file, the line and the field where they are known.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct ReadError {
    place: String,
    cause: String,
}

impl Cluster {
    /// Reads files, folders and `-`. Kinds that tailgate does not know are skipped.
    pub fn read(paths: &[PathBuf]) -> Result<Self, ReadError> {
        Self::default().overlay(paths)
    }

    /// The same, with each workload that has an autoscaler at its most replicas.
    pub fn read_at_peak(paths: &[PathBuf]) -> Result<Self, ReadError> {
        Self::default().add(&Source::all(paths)?, Scale::Peak)
    }

    /// Adds manifests to what is there. An object replaces an earlier one of its name, as with `kubectl apply`.
    pub fn overlay(self, paths: &[PathBuf]) -> Result<Self, ReadError> {
        self.add(&Source::all(paths)?, Scale::AsWritten)
    }

    /// Reads manifests from text, which errors call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, ReadError> {
        Self::default().add(&[Source { name: name.into(), text: text.into() }], Scale::AsWritten)
    }

    fn add(mut self, sources: &[Source], scale: Scale) -> Result<Self, ReadError> {
        let Self { inventory, details } = &mut self;
        let mut documents = Vec::new();
        for source in sources {
            let found = Document::all(source)?;
            inventory
                .warnings
                .extend(found.is_empty().then(|| format!("{} has no Kubernetes object", source.name)));
            documents.extend(found);
        }
        documents.iter().try_for_each(refuse_misspelt_kind)?;
        let kinds = Kinds::with(&documents)?;
        inventory.warnings.extend(warnings::among(&documents, &kinds));
        // The scheduler's answers were about the cluster as it is. Only more pods leave them true.
        if !documents.iter().all(|document| makes_pods(document, &kinds)) {
            details.attempts.clear();
        }
        // Nodes are read by the settings, and DaemonSets are expanded by the nodes.
        for document in &documents {
            inventory.add_rules(document, details)?;
            inventory.warnings.extend(dra::add(&mut details.stacks.dra, document)?);
        }
        let mut nodes: BTreeMap<_, _> =
            inventory.nodes.drain(..).map(|node| (node.name.clone(), node)).collect();
        for document in documents.iter().filter(|document| document.is("", "Node")) {
            let object: NodeObject = document.read()?;
            details.add_node(&object);
            match details.stacks.gpu_node(&object, None, &inventory.settings) {
                Some((node, _)) => nodes.insert(node.name.clone(), chosen::by_label(node)),
                None => nodes.remove(object.metadata.name()),
            };
        }
        let unread = details.stacks.dra.nodes().filter(|node| !details.has_node(node));
        inventory.warnings.extend(
            unread.map(|node| format!("a ResourceSlice is of {node}, which is not among the nodes read")),
        );
        inventory.nodes = nodes.into_values().collect();
        inventory.add_pods(&documents, &kinds, &Scalers::among(&documents, scale)?, details)?;
        inventory.nodes.iter_mut().for_each(|node| details.stacks.divide(node));
        self.resolve_priorities(&documents)?;
        Ok(self)
    }
}

impl Inventory {
    /// See [`Cluster::read`].
    pub fn read(paths: &[PathBuf]) -> Result<Self, ReadError> {
        Ok(Cluster::read(paths)?.inventory)
    }

    /// See [`Cluster::overlay`].
    pub fn overlay(self, paths: &[PathBuf]) -> Result<Self, ReadError> {
        Ok(Cluster::from(self).overlay(paths)?.inventory)
    }

    /// See [`Cluster::parse`].
    pub fn parse(name: &str, text: &str) -> Result<Self, ReadError> {
        Ok(Cluster::parse(name, text)?.inventory)
    }

    fn add_rules(&mut self, document: &Document, details: &mut Details) -> Result<(), ReadError> {
        const KINDS: [&str; 5] =
            ["DegradationBudget", "GpuProfile", "WorkloadProfile", "GpuLedger", "GpuReport"];
        if document.is("", "ConfigMap") && document.name() == keys::NAME {
            if let Some(text) = document.value["data"][SETTINGS].as_str() {
                self.settings = parse_settings(text).map_err(|e| document.error(&["data"], e))?;
            }
            return Ok(());
        }
        let (version, kind) = (document.api_version(), document.kind());
        let near_ours = nearest(document.group(), ["tailgate.dev"]).is_some();
        if !(near_ours || kind == KINDS[0]) {
            return Ok(());
        }
        if version != "tailgate.dev/v1alpha1" {
            return Err(document.error(&["apiVersion"], format!("{version:?} is not tailgate.dev/v1alpha1")));
        }
        document.only_fields(&["apiVersion", "kind", "metadata", "spec", "status"])?;
        match kind {
            "DegradationBudget" => {
                let resource = document.read::<DegradationBudget>()?;
                let budget = Budget::try_from(&resource);
                let budget = budget.map_err(|error| document.error_at(&error.field, error.cause))?;
                // Laid over a cluster, it is newer than every pod.
                let edited =
                    last_edit(&resource.metadata).or((!details.claims.is_empty()).then_some(Timestamp::MAX));
                details.budget_edits.insert(budget.to_string().into(), edited.unwrap_or_default());
                self.budgets
                    .retain(|known| (&known.namespace, &known.name) != (&budget.namespace, &budget.name));
                self.budgets.push(budget);
            }
            "GpuProfile" => self.catalog.insert_gpu(&document.read()?).map_err(|e| document.error(&[], e))?,
            "WorkloadProfile" => {
                self.catalog.insert_workload(&document.read()?).map_err(|e| document.error(&[], e))?
            }
            _ if KINDS.contains(&kind) => {}
            _ => {
                let hint =
                    nearest(kind, KINDS).map(|kind| format!("; did you mean {kind}?")).unwrap_or_default();
                return Err(document.error(&["kind"], format!("tailgate has no kind {kind:?}{hint}")));
            }
        }
        Ok(())
    }

    fn add_pods(
        &mut self,
        documents: &[Document],
        kinds: &Kinds,
        scalers: &Scalers,
        details: &mut Details,
    ) -> Result<(), ReadError> {
        let is_wanted = |document: &&Document| makes_pods(document, kinds);
        let mut documents =
            documents.iter().filter(is_wanted).rev().unique_by(|d| d.identity()).collect_vec();
        documents.reverse();
        let mut read = HashMap::new();
        for document in documents.iter().filter(|document| document.is("", "Pod")) {
            let mut object: PodObject = document.read()?;
            let is_tenant = !object.is_finished() && !object.is_no_tenant(&self.settings);
            let pod = self.gpu_pod(document, &[], &mut object, &mut details.stacks)?.filter(|_| is_tenant);
            details.add_pod(&object);
            let pod = pod.map(|pod| chosen::by_annotation(document, &object, pod)).transpose()?;
            read.insert(document.identity(), pod);
        }
        self.pods
            .retain(|pod| !read.contains_key(&("Pod".into(), pod.namespace().into(), pod.name.to_string())));
        // A dump of a cluster has both a workload and its pods; only the missing replicas are made up.
        let mut existing: HashMap<(Name, Name, Name), Vec<Pod>> = HashMap::new();
        for pod in self.pods.iter().chain(read.values().flatten()).filter(|pod| !pod.terminating) {
            if let Some(Owner { kind, name, .. }) = pod.template.owner.clone() {
                existing.entry((pod.template.namespace.clone(), kind, name)).or_default().push(pod.clone());
            }
        }
        let mut children = Children::new(&documents, existing.values().flatten());
        for document in documents {
            if let Some(pod) = read.remove(&document.identity()) {
                self.pods.extend(pod);
                continue;
            }
            if let Some(kind) = kinds.of(document) {
                self.add_custom(document, kind, scalers, &mut children, &mut details.stacks)?;
                continue;
            }
            let object: WorkloadObject = document.read()?;
            let Some((path, mut template)) = object.template(document.kind()) else { continue };
            let Some(pod) = self.gpu_pod(document, path, &mut template, &mut details.stacks)? else {
                continue;
            };
            self.warnings.extend(warnings::outside_template(document, &template));
            let workload = Workload::new(document.kind(), &object, pod);
            let key = (workload.pod.template.namespace.clone(), workload.kind.clone(), workload.name.clone());
            let existing = existing.get(&key).map_or(&[][..], Vec::as_slice);
            let replicas = match document.kind() {
                "DaemonSet" => workload.daemons(&self.nodes, existing, self.room()),
                _ => {
                    let count = scalers.replicas(document, object.replicas(), &mut self.warnings);
                    workload.replicas(count, existing, self.room())
                }
            };
            self.pods.extend(replicas.ok_or_else(|| too_many(document))?);
            self.workloads.push(workload);
        }
        let known = |node: &Name| self.nodes.binary_search_by_key(&node, |known| &known.name).is_ok();
        let misplaced =
            self.pods.iter().filter_map(|pod| Some((pod, pod.node.as_ref().filter(|node| !known(node))?)));
        let misplaced =
            misplaced.map(|(pod, node)| format!("{pod} is on {node}, which is not among the GPU nodes read"));
        self.warnings.extend(misplaced.collect_vec());
        Ok(())
    }

    /// How many more GPU pods the input may have.
    fn room(&self) -> usize {
        MOST_PODS.saturating_sub(self.pods.len())
    }

    /// `path` leads from the document to the pod or pod template.
    fn gpu_pod(
        &mut self,
        document: &Document,
        path: &[&str],
        object: &mut PodObject,
        stacks: &mut Stacks,
    ) -> Result<Option<Pod>, ReadError> {
        if let Some((inner, text)) = object.unreadable_request() {
            let path = path.iter().copied().chain(inner.iter().map(String::as_str)).collect_vec();
            return Err(document.error(&path, format!("{text:?} is not a whole number of GPUs")));
        }
        stacks.read(object);
        self.warnings.extend(object.stack_doubts(self.budgets.iter()));
        let Some((pod, errors)) = object.gpu_pod() else {
            self.warnings.extend(warnings::without_gpu(document, object));
            return Ok(None);
        };
        let mut doubts = Declared::misplaced(object.metadata.labels(), object.metadata.annotations());
        let typed = document.at(path)["metadata"]["annotations"].as_object();
        let unquoted = typed.into_iter().flatten().filter(|(_, value)| value.is_number());
        doubts.extend(unquoted.map(|(key, value)| {
            format!("Kubernetes refuses {key}: {value} without quotes; write \"{value}\"")
        }));
        self.warnings.extend(doubts.iter().map(|doubt| format!("{pod}: {doubt}")));
        if let Some(error) = errors.first() {
            let is_annotation = object.metadata.annotations().contains_key(error.key);
            let inner = ["metadata", if is_annotation { "annotations" } else { "labels" }, error.key];
            return Err(document.error(&[path, &inner].concat(), &error.cause));
        }
        Ok(Some(pod))
    }
}

fn makes_pods(document: &Document, kinds: &Kinds) -> bool {
    document.is("", "Pod") || workload::is_workload(document) || kinds.of(document).is_some()
}

fn too_many(document: &Document) -> ReadError {
    document.error(&["spec"], format!("the input has more than {MOST_PODS} GPU pods"))
}

/// A misspelt Deployment must not pass for a kind that we do not know, and be skipped.
fn refuse_misspelt_kind(document: &Document) -> Result<(), ReadError> {
    const KINDS: [(&str, &str); 7] = [
        ("v1", "Node"),
        ("v1", "Pod"),
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "DaemonSet"),
        ("batch/v1", "Job"),
        ("batch/v1", "CronJob"),
    ];
    if document.group() == "kustomize.config.k8s.io" {
        return Err(document.error(&[], "it must be rendered first: pipe `kustomize build` into `-f -`"));
    }
    let typed = document.kind();
    if !typed.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(document.error(&["kind"], "a kind has only ASCII letters, digits and '-'"));
    }
    // The group of a custom resource has a dot. Short kinds are near too many others.
    let known = KINDS.iter().map(|(_, kind)| *kind).filter(|_| !document.group().contains('.'));
    let is_told_apart =
        |kind: &&str| kind.len() > 4 || kind.eq_ignore_ascii_case(typed.trim_end_matches('s'));
    let meant = nearest(typed, known.filter(is_told_apart));
    match KINDS.iter().find(|(_, kind)| Some(*kind) == meant) {
        Some((_, kind)) if *kind != typed => Err(document.error(&["kind"], format!("did you mean {kind}?"))),
        Some((version, _)) if *version != document.api_version() => {
            Err(document.error(&["apiVersion"], format!("must be {version}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod custom_tests;
#[cfg(test)]
mod tests;
