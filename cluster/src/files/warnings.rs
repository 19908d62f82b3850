//! Manifests that Kubernetes takes, and that tailgate would not read as their author meant.

use itertools::Itertools;
use tailgate_api::{keys, list};

use super::{
    document::{Document, dotted},
    kinds::Kinds,
    makes_pods, requests, workload,
};
use crate::{
    object::{Access, KUEUE_LABEL, KUEUE_SIZE, PodObject, Uncovered},
    stacks::dra::Claimed,
};

/// The warnings about whole documents.
pub(super) fn among(documents: &[Document], kinds: &Kinds) -> Vec<String> {
    // An object that a controller made is warned of through its owner.
    let is_foreign = |document: &&Document| {
        !makes_pods(document, kinds) && document.value["metadata"]["ownerReferences"].is_null()
    };
    let skipped = documents.iter().filter(is_foreign).filter_map(|document| {
        let field = requests::within(document).into_iter().next()?;
        Some(format!(
            "{document} asks for a GPU, and is skipped: only its pods can be read, unless a ConfigMap \
             tailgate-kinds describes its kind (see {})",
            dotted(&field.steps())
        ))
    });
    let is_ours =
        |document: &&Document| document.kind() == "DegradationBudget" || workload::is_workload(document);
    let doubled =
        documents.iter().filter(is_ours).duplicates_by(|document| (document.file(), document.identity()));
    let doubled =
        doubled.map(|document| format!("{document} is twice in {}; the later counts", document.file()));
    skipped.chain(doubled).chain(incomplete_gangs(documents)).collect()
}

/// Kueue starts no pod of a group until all of it exists.
fn incomplete_gangs(documents: &[Document]) -> impl Iterator<Item = String> {
    let members = documents.iter().filter(|document| document.is("", "Pod")).filter_map(|pod| {
        let meta = &pod.value["metadata"];
        let size = meta["annotations"][KUEUE_SIZE].as_str()?.parse::<usize>().ok()?;
        pod.value["spec"]["nodeName"].is_null().then_some(())?;
        Some((pod.identity().1, meta["labels"][KUEUE_LABEL].as_str()?, size))
    });
    members.counts().into_iter().sorted().filter(|((.., size), found)| found < size).map(|((namespace, name, size), found)| {
        format!("the pod group {namespace}/{name} has {size} pods, and only the {found} in the input are judged")
    })
}

/// Warns of a custom workload that seems to ask for a GPU outside the fields that were `read`.
pub(super) fn unread_request(document: &Document, read: &[&Vec<String>]) -> Option<String> {
    let mut requests = requests::within(document).into_iter();
    let field = requests.find(|field| !read.iter().any(|path| field.path.starts_with(path)))?;
    Some(format!("{document} seems to ask for a GPU in {}, and that is skipped", dotted(&field.steps())))
}

/// Warns of what is declared on a workload, and not on its pods.
pub(super) fn outside_template<'a>(
    document: &'a Document,
    template: &'a PodObject,
) -> impl Iterator<Item = String> {
    let is_outside = |key: &&str| {
        ["labels", "annotations"].iter().any(|field| !document.value["metadata"][field][key].is_null())
            && !has(template, key)
    };
    keys::DECLARED
        .into_iter()
        .chain([keys::YIELD])
        .filter(is_outside)
        .map(move |key| format!("{document}: {key} is ignored; move it to the pod template"))
}

/// Says why a pod that asks for no GPU is skipped, if it looks as if it were meant to have one.
pub(super) fn without_gpu(document: &Document, pod: &PodObject) -> Option<String> {
    if let Claimed::NoGpu(classes) = &pod.claimed {
        return Some(match &classes[..] {
            [] => {
                format!("{document} is skipped: no request of its claims has `exactly` or `firstAvailable`")
            }
            _ => format!(
                "{document} is skipped: its claims are for {}, which is no known class of whole NVIDIA GPUs",
                list(classes)
            ),
        });
    }
    if let Some(resource) = pod.foreign_gpu_resource() {
        return Some(format!(
            "{document} asks for {resource}, which tailgate does not judge, and is skipped"
        ));
    }
    // The GPU Operator's own pods have such access, and are all DaemonSets.
    if let Some(access) = pod
        .unrequested_access()
        .filter(|access| *access != Access::Privileged && document.kind() != "DaemonSet")
    {
        return Some(format!(
            "{document} can reach a GPU through {access}, without asking for one. Nothing places or holds it by its GPU, so it can break a budget: have it ask for nvidia.com/gpu"
        ));
    }
    let key = keys::DECLARED.into_iter().find(|key| has(pod, key))?;
    let why = match pod.uncovered() {
        Some(Uncovered::Dra) => "its ResourceClaims or their templates are not among the files",
        Some(_) => "it has KAI's annotations, and not its scheduler",
        None => "it does not ask for nvidia.com/gpu",
    };
    Some(format!("{document} has a {key}, and is skipped: {why}"))
}

fn has(pod: &PodObject, key: &str) -> bool {
    pod.metadata.labels().contains_key(key) || pod.metadata.annotations().contains_key(key)
}
