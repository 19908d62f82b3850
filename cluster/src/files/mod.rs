//! Reads manifests: as people type them, as `helm template` prints them, and as `kubectl get` does.

mod additions;
mod argo;
mod chosen;
mod custom;
mod document;
mod dra;
mod field;
mod find;
mod kinds;
mod kserve;
mod pods;
mod priorities;
mod requests;
mod scalers;
mod source;
mod targets;
mod unrendered;
mod warnings;
mod workload;
mod yaml;

use std::path::PathBuf;

pub(crate) use additions::Additions;
use jiff::Timestamp;
pub use scalers::Demand;
use serde_json::Value;
use tailgate_api::{
    Name,
    budget::{Budget, DegradationBudget},
    keys, nearest,
};
pub use workload::ManifestWorkload;

use self::{document::Document, kinds::Kinds, scalers::Scalers, source::SourceFile};
use crate::{
    Cluster,
    install::{SETTINGS, parse_settings},
    object::{NodeObject, last_edit},
    shipped,
};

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
        Self::default().overlay(paths, Demand::default())
    }

    /// Adds manifests to what is there. An object replaces an earlier one of its name, as with `kubectl apply`.
    pub fn overlay(mut self, paths: &[PathBuf], demand: Demand) -> Result<Self, ReadError> {
        let mut sources = find::sources(paths)?;
        if !self.live_workloads.is_empty() {
            let text = Value::Array(std::mem::take(&mut self.live_workloads)).to_string();
            sources.insert(0, SourceFile { name: "the cluster".into(), text });
        }
        if sources.is_empty() { Ok(self) } else { self.add(&sources, demand) }
    }

    /// Reads manifests from text, which errors call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, ReadError> {
        Self::default().add(&[SourceFile { name: name.into(), text: text.into() }], Demand::default())
    }

    fn add(mut self, sources: &[SourceFile], demand: Demand) -> Result<Self, ReadError> {
        let mut documents = Vec::new();
        for source in sources {
            let found = Document::all(source, &mut self.warnings)?;
            self.warnings
                .extend(found.is_empty().then(|| format!("{} has no Kubernetes object", source.name)));
            documents.extend(found);
        }
        documents.iter().try_for_each(refuse_misspelt_kind)?;
        self.warnings.extend(kserve::apply_runtimes(&mut documents));
        let kinds = Kinds::with(&documents)?;
        self.warnings.extend(warnings::among(&documents, &kinds));
        // The scheduler's answers were about the cluster as it is. Only more pods leave them true.
        if !documents.iter().all(|document| makes_pods(document, &kinds)) {
            self.index.forget_attempts();
        }
        // Nodes are read by the settings, and DaemonSets are expanded by the nodes.
        for document in &documents {
            self.add_rules(document)?;
            self.additions.note(document)?;
            self.warnings.extend(dra::add(self.index.dra_mut(), document)?);
        }
        self.index.publish_rules();
        self.add_nodes(&documents)?;
        self.add_pods(&documents, &kinds, &Scalers::among(&documents, demand)?)?;
        self.index.renew_ties();
        self.index.renew_rules();
        Ok(self)
    }

    fn add_nodes(&mut self, documents: &[Document]) -> Result<(), ReadError> {
        let index = &mut self.index;
        for document in documents.iter().filter(|document| document.is("", "Node")) {
            let object: NodeObject = document.read()?;
            let name = object.metadata.name();
            index.remove_node(name);
            index.apply_node(&object);
            if let Some(picker) = index.site(name).map(|site| chosen::by_label(&site.node, index.rules())) {
                index.set_picker(name, picker);
            }
        }
        let unread = index
            .stacks()
            .dra()
            .nodes()
            .filter(|node| index.site(node).is_none() && !index.is_other_node(node));
        self.warnings.extend(
            unread.map(|node| format!("a ResourceSlice is of {node}, which is not among the nodes read")),
        );
        Ok(())
    }

    fn add_rules(&mut self, document: &Document) -> Result<(), ReadError> {
        const KINDS: [&str; 5] =
            ["DegradationBudget", "GpuProfile", "WorkloadProfile", "GpuLedger", "GpuReport"];
        if document.is("", "ConfigMap") && document.name() == keys::NAME {
            if let Some(text) = document.value["data"][SETTINGS].as_str() {
                let mut settings = parse_settings(text).map_err(|e| document.error(&["data"], e))?;
                // As with no ConfigMap, names are shown unless the files ask to hide them.
                settings.hide_other_namespaces &= text.contains("hideOtherNamespaces");
                self.index.rulebook_mut().put_settings(settings);
            }
            return Ok(());
        }
        let key: Name = format!("{}/{}", document.identity().1, document.name()).into();
        match (document.group(), document.kind()) {
            ("policy", "PodDisruptionBudget") => {
                self.index.rulebook_mut().set_disruption_budget(key, Some(document.read()?))
            }
            ("", "PersistentVolumeClaim") => self.index.set_volume_claim(&key, Some(document.read()?)),
            ("", "PersistentVolume") => {
                self.index.set_volume(&document.name().into(), Some(document.read()?))
            }
            ("batch", "Job" | "CronJob") => self.note_job(&document.read()?),
            _ => {}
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
                let is_over_ledgers = self.index.records().iter().any(|record| record.ledger().is_some());
                let edited = last_edit(&resource.metadata).or(is_over_ledgers.then_some(Timestamp::MAX));
                self.index.rulebook_mut().put_budget(budget, edited);
            }
            "GpuProfile" => {
                let catalog = self.index.rulebook_mut().catalog_mut();
                catalog.insert_gpu(&document.read()?).map_err(|e| document.error(&[], e))?
            }
            "WorkloadProfile" => {
                let (catalog, profile) = (self.index.rulebook_mut().catalog_mut(), document.read()?);
                if shipped::is_for_pods(&profile) {
                    catalog.insert_workload(&profile).map_err(|e| document.error(&[], e))?
                } else {
                    self.test_workloads.push(profile);
                }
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
}

fn makes_pods(document: &Document, kinds: &Kinds) -> bool {
    document.is("", "Pod") || workload::is_workload(document) || kinds.of(document).is_some()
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
