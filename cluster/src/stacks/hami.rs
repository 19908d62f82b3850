//! HAMi. A node registers its GPUs in an annotation, and HAMi's scheduler writes a pod's GPUs into another.

use std::iter::repeat_n;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{
    Name,
    node::NodeWarning,
    picker::{Stack, Steering},
    pod::Container,
    pod::Gpus,
    settings::HamiSettings,
    units::{Memory, MemoryNeed},
};

use super::{GPU, Listing, PodRequest, listing::Device};
use crate::object::{ContainerSpec, Meta, PodObject};

const REGISTER: &str = "hami.io/node-nvidia-register";
const ALLOCATED: &str = "hami.io/vgpu-devices-allocated";
/// The node that `ALLOCATED` is about. It is a label too.
pub(super) const NODE: &str = "hami.io/vgpu-node";
const USE: &str = "nvidia.com/use-gpuuuid";
const AVOID: &str = "nvidia.com/nouse-gpuuuid";
const USE_TYPE: &str = "nvidia.com/use-gputype";
const AVOID_TYPE: &str = "nvidia.com/nouse-gputype";
/// On a node, the GPUs that an administrator has drained.
const CORDON: &str = "hami.io/device-cordon";
/// The name that HAMi's shares usually get where NVIDIA's own plugin runs too.
pub(crate) const RENAMED: &str = "nvidia.com/vgpu";
/// The entries of `AVOID` that tailgate has added.
const AVOIDED: &str = "tailgate.dev/avoided-gpus";
/// In MiB, unless HAMi's `memoryFactor` is set.
const MEMORY: &str = "nvidia.com/gpumem";
const PERCENTAGE: &str = "nvidia.com/gpumem-percentage";
const CORES: &str = "nvidia.com/gpucores";
/// The chart's match condition has the same list in CEL.
pub(crate) const RESOURCES: [&str; 3] = [MEMORY, PERCENTAGE, CORES];
/// An amount and a share are compared as on a GPU of this size.
const TYPICAL: Memory = Memory::from_mib(80 << 10);

/// HAMi leaves out what is zero or false.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Registered {
    id: String,
    count: u32,
    devmem: u64,
    #[serde(rename = "type")]
    product: String,
    mode: String,
    health: bool,
}

pub(super) fn listing(node: &Meta) -> Option<Listing> {
    let text = node.annotations().get(REGISTER)?.trim();
    let gpus = serde_json::from_str::<Vec<Registered>>(text).ok().or_else(|| before_2_8(text));
    let is_whole = |gpu: &Registered| !gpu.id.is_empty() && gpu.count > 0;
    let gpus = gpus.filter(|gpus| gpus.iter().all(is_whole) && gpus.iter().map(|gpu| &gpu.id).all_unique());
    let steering = if gpus.is_some() { Steering::ByAvoidance } else { Steering::None };
    let stack = Stack {
        name: "HAMi",
        resource: MEMORY,
        steering,
        takes_limits: true,
        gives_all_memory: true,
        is_anonymous: false,
    };
    let Some(gpus) = gpus else {
        let warnings = vec![NodeWarning::Stack(format!(
            "HAMi's {REGISTER} cannot be read, so no pod is steered to a GPU"
        ))];
        return Some(Listing { stack, devices: Vec::new(), has_capacity: true, warnings });
    };
    let is_time_sliced = |gpu: &Registered| matches!(&*gpu.mode, "" | "hami-core");
    let modes = gpus.iter().filter(|gpu| !is_time_sliced(gpu)).map(|gpu| &gpu.mode).unique();
    let warnings =
        modes.map(|mode| NodeWarning::Stack(format!("HAMi's mode {mode} is not predicted"))).collect();
    let cordoned = list(node, CORDON);
    let device = |gpu: &Registered| {
        // Some releases put the vendor before the product's own name.
        let product = gpu.product.strip_prefix("NVIDIA-").filter(|rest| rest.contains(' '));
        Device {
            name: gpu.id.as_str().into(),
            model: product.unwrap_or(&gpu.product).parse().ok().filter(|_| is_time_sliced(gpu)),
            product: Some(gpu.product.to_ascii_uppercase().into()),
            memory: (gpu.devmem > 0).then(|| Memory::from_mib(gpu.devmem)),
            shares: gpu.count,
            is_offered: gpu.health && !cordoned.iter().any(|uuid| **uuid == *gpu.id),
        }
    };
    let devices = gpus.iter().map(device).collect_vec();
    (!devices.is_empty()).then_some(Listing { stack, devices, has_capacity: true, warnings })
}

/// `id,count,devmem,devcore,type,numa,health[,index,mode]:` for each GPU.
fn before_2_8(text: &str) -> Option<Vec<Registered>> {
    let gpu = |entry: &str| match entry.split(',').map(str::trim).collect_vec()[..] {
        [id, count, devmem, _, product, _, health, ref rest @ ..] => Some(Registered {
            id: id.into(),
            count: count.parse().ok()?,
            devmem: devmem.parse().ok()?,
            product: product.into(),
            mode: rest.get(1).copied().unwrap_or_default().into(),
            health: health.parse().ok()?,
        }),
        _ => None,
    };
    text.split_terminator(':').map(gpu).collect()
}

pub(super) fn request(pod: &PodObject) -> Option<PodRequest> {
    let annotations = pod.metadata.annotations();
    let is_hamis =
        pod.spec.scheduler_name.as_deref() == Some("hami-scheduler") || pod.containers().any(books_anything);
    if !is_hamis
        && ![ALLOCATED, USE, AVOID, USE_TYPE, AVOID_TYPE].iter().any(|key| annotations.contains_key(*key))
    {
        return None;
    }
    let mut request =
        PodRequest { template: pod.requests()?, is_steerable: is_hamis, ..PodRequest::default() };
    let specs = request.template.containers.iter().filter(|container| *container.resource == *GPU);
    let specs =
        specs.filter_map(|used| pod.containers().find(|spec| *spec.name() == *used.name)).collect_vec();
    specs.first()?;

    let is_current = annotations.get(NODE).zip(pod.node()).is_none_or(|(meant, node)| meant == node);
    let written = annotations.get(ALLOCATED).filter(|_| is_current && pod.node().is_some());
    let given = written.and_then(|text| allocation(text, pod));
    let booked = |spec: &ContainerSpec| {
        let (_, shares) = given.iter().flatten().find(|(other, _)| other.name() == spec.name())?;
        shares.iter().filter_map(|share| share.memory).max()
    };
    let asked = |spec: &&ContainerSpec| requested_memory(spec, booked(spec), pod.hami);
    request.memory_cap = largest(specs.iter().map(asked));
    // A container that requests no memory gets all, or a default that only its allocation shows.
    let each = specs.iter().map(|spec| asked(spec).or(booked(spec).map(MemoryNeed::Amount)));
    request.gpu_request.memory = largest(each.clone());
    let each: Option<Vec<_>> = each.collect();
    if let Some(each) = each.filter(|each| !each.iter().all_equal()) {
        let containers = request.template.containers.iter().filter(|container| *container.resource == *GPU);
        let replicas =
            containers.zip(each).flat_map(|(container, need)| repeat_n(need, container.replicas as usize));
        request.gpu_request.memory_of_each = replicas.take(Gpus::MOST).collect();
    }
    request.gpu_request.cores =
        specs.iter().filter_map(|spec| spec.count(CORES)).max().map(|cores| cores.min(100));
    request.gpu_request.needs = is_hamis.then(|| MEMORY.into());
    (request.gpu_request.only, request.gpu_request.never) =
        (list(&pod.metadata, USE), own_avoidance(&pod.metadata));

    let products =
        |key| list(&pod.metadata, key).iter().map(|part| part.to_ascii_uppercase().into()).collect();
    (request.gpu_request.only_products, request.gpu_request.never_products) =
        (products(USE_TYPE), products(AVOID_TYPE));
    if written.is_some() {
        let devices = given.and_then(|given| devices(given, pod, &mut request.template.containers));
        let doubt =
            || format!("HAMi's {ALLOCATED} cannot be read, so the pod counts on each GPU of its node");
        request.doubts.extend(devices.is_none().then(doubt));
        request.devices = devices.unwrap_or_default();
    }
    Some(request)
}

/// HAMi gives such a container one GPU, if it names no number.
pub(crate) fn books_anything(container: &ContainerSpec) -> bool {
    RESOURCES.iter().any(|resource| container.count(resource).is_some())
}

/// What a container's limits come to. What HAMi has `booked` for it shows a factor that tailgate was not told of.
fn requested_memory(
    spec: &ContainerSpec,
    booked: Option<Memory>,
    settings: HamiSettings,
) -> Option<MemoryNeed> {
    let amount = |mib: u64| MemoryNeed::Amount(Memory::from_mib(mib).max(booked.unwrap_or_default()));
    match (spec.count(MEMORY), spec.count(PERCENTAGE)) {
        (Some(units), _) => Some(amount(u64::from(units) * u64::from(settings.memory_factor.get()))),
        (None, Some(percent)) => Some(MemoryNeed::Share(percent.min(100) as u16 * 100)),
        (None, None) => (settings.default_memory > 0).then(|| amount(settings.default_memory.into())),
    }
}

/// `None` if any is unknown.
fn largest(needs: impl Iterator<Item = Option<MemoryNeed>>) -> Option<MemoryNeed> {
    needs.collect::<Option<Vec<_>>>()?.into_iter().max_by_key(|need| need.of(TYPICAL))
}

/// What a container has been given of one GPU.
struct Share {
    gpu: Name,
    memory: Option<Memory>,
}

type Allocation<'a> = Vec<(&'a ContainerSpec, Vec<Share>)>;

/// `;` ends a container, and `:` a share, which is `UUID,type,MiB,cores`. From 2.9 the init containers are listed too,
/// first.
fn allocation<'a>(text: &str, pod: &'a PodObject) -> Option<Allocation<'a>> {
    let share = |text: &str| {
        let (uuid, rest) = text.split_once(',')?;
        let mib =
            rest.split(',').nth(1).and_then(|mib| mib.trim().parse::<u32>().ok()).filter(|&mib| mib > 0);
        Some(Share { gpu: uuid.trim().into(), memory: mib.map(|mib| Memory::from_mib(mib.into())) })
    };
    let of_container = |text: &str| text.split_terminator(':').map(share).collect::<Option<Vec<_>>>();
    let listed: Vec<_> = text.trim().split_terminator(';').map(of_container).collect::<Option<_>>()?;
    let unlisted = pod.containers().count().saturating_sub(listed.len());
    let specs = pod.containers().skip(unlisted.min(pod.spec.init_containers.iter().flatten().count()));
    Some(specs.zip(listed).collect())
}

/// The GPU of each replica. An init container that is at work on a GPU of its own is added to the `tenants`.
fn devices(given: Allocation, pod: &PodObject, tenants: &mut Vec<Container>) -> Option<Vec<Name>> {
    let gpus = |shares: &[Share]| shares.iter().map(|share| share.gpu.clone()).collect_vec();
    let each = tenants.iter().map(|container| {
        let (_, shares) = given.iter().find(|(spec, _)| *spec.name() == *container.name)?;
        (shares.len() == container.replicas as usize).then(|| gpus(shares))
    });
    let mut all = each.collect::<Option<Vec<_>>>()?.concat();
    for (init, shares) in given.into_iter().filter(|(spec, _)| !pod.has_finished(spec.name())) {
        if shares.iter().any(|share| !all.contains(&share.gpu)) {
            tenants.push(init.using(GPU, shares.len() as u32));
            all.extend(gpus(&shares));
        }
    }
    Some(all)
}

/// The GPUs that tailgate has told HAMi to avoid for the pod.
pub fn avoided(pod: &Meta) -> Vec<Name> {
    list(pod, AVOIDED)
}

/// The merge patch that makes HAMi avoid these GPUs, beside those that the pod's author has listed.
pub fn avoidance(pod: &Meta, gpus: &[Name]) -> Value {
    let text = |gpus: &[Name]| (!gpus.is_empty()).then(|| gpus.join(","));
    let annotations = json!({ AVOID: text(&[&own_avoidance(pod), gpus].concat()), AVOIDED: text(gpus) });
    json!({ "metadata": { "uid": pod.0.uid, "annotations": annotations } })
}

fn own_avoidance(pod: &Meta) -> Vec<Name> {
    let ours = avoided(pod);
    list(pod, AVOID).into_iter().filter(|gpu| !ours.contains(gpu)).collect()
}

fn list(meta: &Meta, key: &str) -> Vec<Name> {
    let entries = meta.annotations().get(key).into_iter().flat_map(|text| text.split(','));
    entries.map(str::trim).filter(|entry| !entry.is_empty()).map(Name::from).collect()
}
