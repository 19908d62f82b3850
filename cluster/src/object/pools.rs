//! Works out what a node's GPUs are, from its labels and its capacity.
//!
//! | The node has | It counts as |
//! |---|---|
//! | Some GPUs whole and others as `.shared` | Two sets of GPUs whose pods never meet, if the numbers add up to the node's count |
//! | A capacity of more GPUs than its labels count | Possibly several models: as few GPUs as the labels say, of unknown model and size. If the labels say one replica, the model and its profile's size still hold |
//! | Unhealthy replicas | The same GPUs, where a new pod can meet any other. Pods that run stay as they were judged |
//! | Nothing allocatable | Full. Pods are held, and told that its GPUs are unhealthy |

use std::{fmt::Display, str::FromStr};

use tailgate_api::{
    keys,
    node::{Allocation, NodeLabels, NodeWarning, Pool},
    settings::{NodeDescription, Settings},
    units::{GpuModel, Memory, MemoryNeed},
};

use super::{
    cloud::{Cloud, memory_label},
    count::Labelled,
    offers::OfferedResource,
};
use crate::products;

/// `offers` are all of the node's, this one included.
pub(super) fn read(
    offer: &OfferedResource,
    offers: &[OfferedResource],
    labels: &NodeLabels,
    settings: &Settings,
    warnings: &mut Vec<NodeWarning>,
) -> Pool {
    let resource = offer.resource.trim_end_matches(".shared");
    let mig_profile = resource.strip_prefix("nvidia.com/mig-");
    let cloud = Cloud::read(labels);
    // On GKE's MIG partitions, feature discovery describes the whole GPU.
    let nvidia = |suffix: &str| labels.get(&format!("{resource}.{suffix}")).filter(|_| !cloud.partitioned);
    let number = |suffix: &str| nvidia(suffix)?.parse::<u32>().ok().filter(|&number| number > 0);
    let beside_mig = mig_profile.is_none() && labels.has_prefix("nvidia.com/mig-");

    // The administrator's description comes first. It describes whole GPUs, so it says nothing of MIG instances.
    let described = description(labels, settings);
    let Described { model, count, memory } = if mig_profile.is_none() {
        Described::read(labels, settings, warnings)
    } else {
        Described::default()
    };
    let allocation = match labels.get(keys::NODE_ALLOCATION) {
        Some(policy) if policy.eq_ignore_ascii_case("distributed") => Allocation::Distributed,
        Some(policy) => {
            let is_known = ["packed", "chosen"].iter().any(|known| policy.eq_ignore_ascii_case(known));
            let unknown = || {
                format!("the label {}: {policy:?} is not known, and counts as Packed", keys::NODE_ALLOCATION)
            };
            warnings.extend((!is_known).then(unknown).map(NodeWarning::Labels));
            Allocation::Packed
        }
        None if cloud.packs => described.and_then(|node| node.allocation).unwrap_or(Allocation::Packed),
        None => described.and_then(|node| node.allocation).unwrap_or(settings.allocation),
    };

    // A cloud counts whole GPUs, those that were cut into MIG instances too.
    let has_mig = offers.iter().any(|other| other.resource.starts_with("nvidia.com/mig-"));
    let labelled = Labelled {
        count: number("count").or(cloud.count.filter(|_| !has_mig)),
        replicas: number("replicas").or(cloud.replicas),
    };
    // Beside MIG instances, feature discovery's count also includes the GPUs that were cut up.
    let of_pool = Labelled {
        count: labelled.count.filter(|_| !(beside_mig && labelled.replicas.is_some())),
        ..labelled
    };
    let capacity_of = |name: &str| offers.iter().find(|other| *other.resource == *name).map(|o| o.capacity);
    let both = capacity_of(resource).zip(capacity_of(&format!("{resource}.shared")));
    let apart = both.and_then(|(whole, shared)| {
        Labelled { count: count.or(labelled.count), ..labelled }.shared_beside(whole, shared)
    });
    // Two names that cannot be told apart stand for the same GPUs, as they do for a moment after a renaming.
    let capacity =
        both.filter(|_| apart.is_none()).map_or(offer.capacity, |(whole, shared)| whole.max(shared));
    let gpus = match (apart, count) {
        (Some(_), _) if *offer.resource == *resource => capacity,
        (Some(shared), _) => shared,
        (None, Some(count)) => count.min(capacity),
        (None, None) => of_pool.gpus(capacity, warnings),
    };
    let replicas = capacity.div_ceil(gpus);

    let is_mixed = count.is_none() && apart.is_none() && of_pool.may_miss_gpus(capacity);
    // With `replicas=1` in the labels, it is far likelier that sharing was turned on and they have not followed.
    let has_other_models = is_mixed && labelled.replicas > Some(1);
    let product = nvidia("product").filter(|product| !product.ends_with("-MIG-INVALID"));
    let product: Option<GpuModel> = product.and_then(|name| name.parse().ok());
    let of_cloud = match mig_profile {
        Some(profile) => cloud.model.and_then(|gpu| format!("{gpu}-MIG-{profile}").parse().ok()),
        None => cloud.model,
    };
    let model = model.or(product.or(of_cloud.clone()).filter(|_| !has_other_models));
    if model.is_none() && replicas > 1 && !has_other_models {
        warnings
            .push(NodeWarning::Labels(format!("no label tells the GPU model (set {})", keys::NODE_MODEL)));
    }
    let by_labels = nvidia("memory")
        .and_then(memory_label)
        .or(cloud.memory.filter(|_| mig_profile.is_none() && model == of_cloud))
        .or(model.as_ref().and_then(products::memory_of))
        .or(mig_profile.and_then(|profile| products::mig_memory(profile, None)));
    warnings.extend(offer.health_warning().map(NodeWarning::Health));
    let strategy = nvidia("sharing-strategy").map(str::to_ascii_lowercase);
    if let Some(odd) = strategy.as_deref().filter(|way| !["none", "time-slicing", "mps"].contains(way)) {
        warnings.push(NodeWarning::Labels(format!(
            "the sharing strategy {odd:?} is not known, and counts as time-slicing"
        )));
    }
    // A fault marks one replica unhealthy, and not its GPU, so a shared GPU stays in use. Nothing is allocatable
    // while the device plugin is down, but the pods that run still have every GPU.
    let in_use = if replicas == 1 && offer.allocatable > 0 { offer.allocatable.min(gpus) } else { gpus };
    Pool {
        resource: offer.resource.clone(),
        models: model.into_iter().collect(),
        gpus: in_use,
        replicas,
        slots: offer.allocatable,
        memory: memory.or(by_labels.filter(|_| !is_mixed)),
        mps: strategy.as_deref() == Some("mps") || cloud.mps,
        allocation,
    }
}

/// What the administrator says of a node's whole GPUs, by tailgate's own labels or in the settings.
#[derive(Default)]
pub(crate) struct Described {
    pub model: Option<GpuModel>,
    pub count: Option<u32>,
    pub memory: Option<Memory>,
}

impl Described {
    pub fn read(labels: &NodeLabels, settings: &Settings, warnings: &mut Vec<NodeWarning>) -> Self {
        let node = description(labels, settings);
        let model = label(labels, keys::NODE_MODEL, warnings).or(node.and_then(|node| node.model.clone()));
        let count = label(labels, keys::NODE_GPUS, warnings).or(node.and_then(|node| node.gpus));
        let memory = match label(labels, keys::NODE_MEMORY, warnings).or(node.and_then(|node| node.memory)) {
            Some(MemoryNeed::Amount(memory)) => Some(memory),
            Some(MemoryNeed::Share(_)) | None => None,
        };
        Self { model, count: count.filter(|&count| count > 0), memory }
    }
}

fn description<'s>(labels: &NodeLabels, settings: &'s Settings) -> Option<&'s NodeDescription> {
    let matches = |(key, value): (&String, &String)| labels.get(key) == Some(value);
    settings.nodes.iter().find(|description| description.match_labels.iter().all(matches))
}

fn label<T: FromStr<Err: Display>>(
    labels: &NodeLabels,
    key: &str,
    warnings: &mut Vec<NodeWarning>,
) -> Option<T> {
    let parsed = labels.get(key)?.parse();
    parsed
        .map_err(|error| warnings.push(NodeWarning::Labels(format!("the label {key} is ignored: {error}"))))
        .ok()
}
