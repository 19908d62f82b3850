//! The pods of manifests: those that are written out, and the replicas of workloads.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
use tailgate_api::{
    Name,
    pod::{Declared, Owner, Pod},
};

use super::{
    ReadError, chosen,
    custom::Children,
    document::Document,
    kinds::Kinds,
    makes_pods,
    scalers::Scalers,
    warnings,
    workload::{MOST_PODS, ManifestWorkload, WorkloadObject, too_many},
};
use crate::{Cluster, object::PodObject};

/// By namespace, kind and name of their owner, the pods that are there already.
type Existing = HashMap<(Name, Name, Name), Vec<Pod>>;

impl Cluster {
    pub(super) fn add_pods(
        &mut self,
        all: &[Document],
        kinds: &Kinds,
        scalers: &Scalers,
    ) -> Result<(), ReadError> {
        let documents = all.iter().filter(|document| makes_pods(document, kinds));
        let mut documents = documents.rev().unique_by(|document| document.identity()).collect_vec();
        documents.reverse();
        let (mut written, mut unready) = (HashMap::new(), HashSet::new());
        for document in documents.iter().filter(|document| document.is("", "Pod")) {
            let mut object: PodObject = document.read()?;
            let is_tenant = !object.is_finished() && !object.is_no_tenant(self.rules().settings());
            let pod = self.gpu_pod(document, &[], &mut object)?.filter(|_| is_tenant);
            self.note_pod(&object);
            unready.extend((!object.is_ready()).then(|| object.metadata.uid()));
            written.insert(
                document.identity(),
                pod.map(|pod| chosen::by_annotation(document, &object, pod)).transpose()?,
            );
        }
        let is_replaced =
            |pod: &&Pod| written.contains_key(&("Pod".into(), pod.namespace().into(), pod.name.to_string()));
        for uid in self.pods().filter(is_replaced).map(|pod| pod.uid.clone()).collect_vec() {
            self.index.remove_pod(&uid);
        }

        // A dump of a cluster has both a workload and its pods; only the missing replicas are made up.
        let mut existing = Existing::new();
        for pod in self.pods().chain(written.values().flatten()).filter(|pod| !pod.terminating) {
            if let Some(Owner { kind, name, .. }) = pod.template.owner.clone() {
                existing.entry((pod.template.namespace.clone(), kind, name)).or_default().push(pod.clone());
            }
        }
        let is_running = |job: &&&Document| {
            job.is("batch", "Job") && job.read::<WorkloadObject>().is_ok_and(|job| job.replicas() > 0)
        };
        let owner = |job: &&Document| {
            let owner = Some(&job.value["metadata"]["ownerReferences"][0])
                .filter(|owner| owner["kind"] == "CronJob")?;
            Some(("CronJob".into(), job.identity().1, owner["name"].as_str()?.into()))
        };
        let running_cron_jobs: HashSet<_> = documents.iter().filter(is_running).filter_map(owner).collect();
        let (mut children, mut pods) = (Children::new(&documents, existing.values().flatten()), Vec::new());
        for document in documents {
            let room = MOST_PODS.saturating_sub(self.index.gpu_pods() + pods.len());
            match (written.remove(&document.identity()), kinds.of(document)) {
                (Some(pod), _) => pods.extend(pod),
                (None, Some(kind)) => {
                    pods.extend(self.expand_custom(document, kind, scalers, &mut children, room)?)
                }
                (None, None) if has_active_job(document, &running_cron_jobs, &existing) => {}
                (None, None) => pods.extend(self.expand(document, scalers, &existing, room)?),
            }
        }
        self.resolve_priorities(all, &mut pods)?;
        for pod in &mut pods {
            let site = pod.node.as_deref().and_then(|node| self.index.site(node));
            if let Some(cast) = site.and_then(|site| chosen::with_role(self.rules(), &site.node, pod)) {
                *pod = cast;
            }
        }
        self.index.add_manifest_pods(pods, &unready);

        let misplaced = self.pods().filter_map(|pod| {
            let node = pod.node.as_ref().filter(|node| self.index.site(node).is_none())?;
            Some(format!("{pod} is on {node}, which is not among the GPU nodes read"))
        });
        self.warnings.extend(misplaced.collect_vec());
        Ok(())
    }

    /// The pods that one of Kubernetes' own workloads lacks. More than `room` are an error.
    fn expand(
        &mut self,
        document: &Document,
        scalers: &Scalers,
        existing: &Existing,
        room: usize,
    ) -> Result<Vec<Pod>, ReadError> {
        let object: WorkloadObject = document.read()?;
        let Some((path, mut template)) = object.template(document.kind()) else { return Ok(Vec::new()) };
        let Some(pod) = self.gpu_pod(document, path, &mut template)? else { return Ok(Vec::new()) };
        self.warnings.extend(warnings::outside_template(document, &template));
        let workload = ManifestWorkload::new(document.kind(), &object, pod);
        let key = (workload.pod.template.namespace.clone(), workload.kind.clone(), workload.name.clone());
        let existing = existing.get(&key).map_or(&[][..], Vec::as_slice);
        self.warnings.extend(scalers.underrated(document, &workload.pod, self.index.rules()));
        let replicas = match document.kind() {
            _ if object.is_suspended() && !scalers.counts_suspended(document, &mut self.warnings) => {
                Some(Vec::new())
            }
            "DaemonSet" => workload.daemons(self.nodes(), existing, room),
            _ => workload.replicas(
                scalers.replicas(document, object.replicas(), &mut self.warnings),
                existing,
                room,
            ),
        };
        self.workloads.push(workload);
        replicas.ok_or_else(|| too_many(document))
    }

    /// `path` leads from the document to the pod or pod template.
    pub(super) fn gpu_pod(
        &mut self,
        document: &Document,
        path: &[&str],
        object: &mut PodObject,
    ) -> Result<Option<Pod>, ReadError> {
        if let Some((inner, text)) = object.unreadable_request() {
            let path = path.iter().copied().chain(inner.iter().map(String::as_str)).collect_vec();
            return Err(document.error(&path, format!("{text:?} is not a whole number of GPUs")));
        }
        self.index.look_up(object);
        self.additions.add_overhead(object);
        self.warnings.extend(object.stack_doubts(self.index.rules()));
        let Some((mut pod, errors)) = object.gpu_pod() else {
            self.warnings.extend(warnings::without_gpu(document, object));
            return Ok(None);
        };
        if pod.node.is_none() {
            self.additions.apply(document, object, Arc::make_mut(&mut pod.constraints));
        }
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

/// The document is a CronJob, and the input has a Job of it that runs, or that Job's pods.
fn has_active_job(
    document: &Document,
    running: &HashSet<(String, String, String)>,
    existing: &Existing,
) -> bool {
    let active = document.value["status"]["active"].as_array().into_iter().flatten();
    let has_pods =
        |name: &str| existing.contains_key(&(document.identity().1.into(), "Job".into(), name.into()));
    running.contains(&document.identity()) || active.filter_map(|job| job["name"].as_str()).any(has_pods)
}
