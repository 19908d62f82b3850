//! What a pod's ResourceClaims ask for. A pod only names them, so they have to be looked up.

use itertools::Itertools;
use tailgate_api::{
    Name, keys,
    pod::{GpuRequest, Holder, NodeTerm},
    units::{Memory, MemoryNeed},
};

use super::{
    ClaimObject, DRIVER, Dra, key,
    objects::{ClaimSpec, Config, DeviceRequest, DeviceResult, DeviceSelector, Exact, amount, capacity},
};
use crate::{
    object::{ClaimUse, ContainerSpec, PodObject},
    stacks::{GPU, PodRequest},
};

/// What is known of a pod's claims.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Claimed {
    /// The ResourceClaims have not been looked up, or one is missing.
    #[default]
    Unknown,
    /// None of them is for a GPU. These are the classes that they ask for.
    NoGpu(Vec<String>),
    Gpus(Box<PodRequest>),
}

/// The GPUs of one claim.
#[derive(Default)]
struct ClaimedGpus {
    /// The name by which containers know the claim.
    entry: String,
    /// Each request's name, its number of GPUs, and the GPUs themselves once they are allocated.
    requests: Vec<(String, u32, Vec<Name>)>,
    gpu_request: GpuRequest,
    nodes: Option<Vec<NodeTerm>>,
    doubt: Option<String>,
}

pub(in crate::stacks) fn request(pod: &PodObject) -> Option<PodRequest> {
    let is_assumed = match &pod.claimed {
        Claimed::Gpus(request) => return Some(PodRequest::clone(request)),
        // A verdict shows that the claims were once known to be GPUs. A gate is lifted only from a GPU pod.
        Claimed::Unknown => pod.is_gated_by_us() || pod.metadata.annotations().contains_key(keys::VERDICT),
        Claimed::NoGpu(_) => pod.is_gated_by_us(),
    };
    let entry = pod.claims().next().filter(|_| is_assumed && pod.requests().is_none())?;
    Some(combine(pod, vec![ClaimedGpus::unknown(&entry)]))
}

impl Dra {
    /// Looks up the pod's claims. `fresh` ones are newer than those that are known here.
    pub fn resolve(&self, pod: &mut PodObject, fresh: &[ClaimObject]) {
        if self.concerns(pod) {
            pod.rename_class_limits(|name| self.is_class_limit(name));
            pod.claimed = self.claimed(pod, fresh);
        }
    }

    /// The pod has claims, or a limit for which only DRA has a GPU.
    pub(crate) fn concerns(&self, pod: &PodObject) -> bool {
        pod.has_claims()
            || pod.containers().flat_map(ContainerSpec::asks).any(|(name, _)| self.is_class_limit(name))
    }

    /// Whether a limit of this resource asks for a DeviceClass. Each class has a resource of its own name, and may give
    /// another.
    fn is_class_limit(&self, resource: &str) -> bool {
        let mut named = self
            .classes
            .iter()
            .filter(|(_, class)| class.extended_resource_name.as_deref() == Some(resource));
        let class = resource
            .strip_prefix("deviceclass.resource.kubernetes.io/")
            .or(named.next().map(|(name, _)| &**name));
        resource != GPU && class.is_some_and(|class| self.selects_whole_gpus(class, &[]) == Some(true))
    }

    fn claimed(&self, pod: &PodObject, fresh: &[ClaimObject]) -> Claimed {
        let namespace = pod.metadata.namespace();
        let find = |name: &str| {
            fresh.iter().find(|claim| claim.metadata.name() == name).or_else(|| self.claim(namespace, name))
        };
        let (mut all, mut classes, mut is_known) = (Vec::new(), Vec::new(), true);
        for entry in pod.claims() {
            let claim = entry.claim.and_then(find);
            let template = || self.templates.get(&key(namespace, entry.template?));
            match claim.map(|claim| &claim.spec).or_else(template) {
                Some(spec) => {
                    all.extend(self.gpus_of(pod, &entry, spec, claim));
                    let asked = spec.devices.requests.iter().flatten().flat_map(DeviceRequest::alternatives);
                    classes.extend(asked.map(|exact| exact.device_class_name.clone()));
                }
                None if self.is_complete && !self.slices.is_empty() => all.push(ClaimedGpus::unknown(&entry)),
                None => is_known = false,
            }
        }
        if !all.is_empty() {
            return Claimed::Gpus(combine(pod, all).into());
        }
        // The scheduler makes one claim for all of a pod's limits, with a request for each container.
        let claim = pod.claim_for_limits().and_then(find);
        let Some(template) = pod.requests().filter(|_| claim.is_some() || pod.has_class_limit) else {
            let is_known = is_known && claim.is_some() == pod.has_claim_for_limit();
            return if is_known { Claimed::NoGpu(classes) } else { Claimed::Unknown };
        };
        let results = claim.map_or(&[][..], ClaimObject::results).iter().filter(|result| result.is_nvidias());
        let given = template.containers.iter().flat_map(|container| {
            results.clone().filter(|result| pod.limit_of(&result.request) == Some(&container.name))
        });
        let mut request = PodRequest {
            devices: given.map(DeviceResult::name).collect(),
            template,
            ..PodRequest::default()
        };
        request.gpu_request.sharing = sharing(allocated_config(claim));
        request.gpu_request.needs = pod.has_class_limit.then(|| DRIVER.into());
        Claimed::Gpus(request.into())
    }

    fn gpus_of(
        &self,
        pod: &PodObject,
        entry: &ClaimUse,
        spec: &ClaimSpec,
        claim: Option<&ClaimObject>,
    ) -> Option<ClaimedGpus> {
        let results = claim.map_or(&[][..], ClaimObject::results);
        let mut gpus = ClaimedGpus { entry: entry.name.into(), ..ClaimedGpus::default() };
        let mut asked = Vec::new();
        for request in spec.devices.requests.iter().flatten() {
            let path =
                |exact: &Exact| [Some(&request.name), exact.name.as_ref()].into_iter().flatten().join("/");
            let given = |exact: &Exact| {
                let path = path(exact);
                let its = results.iter().filter(|result| result.request == path && result.is_nvidias());
                its.map(DeviceResult::name).collect_vec()
            };
            // Whatever the class is called, the allocation tells whose device it is.
            let is_gpu = |exact: &&Exact| match self.asks_for_whole_gpus(exact) {
                Some(false) => false,
                known if results.is_empty() => known.is_some(),
                _ => !given(exact).is_empty(),
            };
            let count = |exact: &Exact| match exact.allocation_mode.as_deref() {
                Some("All") => self.most_gpus(),
                _ => exact.count.unwrap_or(1),
            };
            let alternatives = request.alternatives().filter(is_gpu).collect_vec();
            let can_be_met = |exact: &&&Exact| alternatives.len() == 1 || count(exact) <= self.most_gpus();
            if let Some(&exact) = alternatives.iter().find(can_be_met).or(alternatives.first()) {
                let devices = given(exact);
                let count = if devices.is_empty() { count(exact) } else { devices.len() as u32 };
                gpus.requests.push((request.name.clone(), count.max(1), devices));
                asked.push(exact);
            }
        }
        let (first, gpu_request) = (asked.first()?, &mut gpus.gpu_request);

        let wanted = |what: &str| {
            let of = |exact: &&Exact| amount(capacity(exact.capacity.as_ref()?.requests.as_ref()?, what)?);
            asked.iter().filter_map(of).max()
        };
        gpu_request.memory =
            wanted("memory").filter(|&b| b > 0).map(|b| MemoryNeed::Amount(Memory::from_bytes(b)));
        gpu_request.shares = wanted("shares").filter(|&n| n > 1).map(|n| n.try_into().unwrap_or(u32::MAX));
        let classes = asked.iter().filter_map(|exact| self.classes.get(&*exact.device_class_name));
        let of_classes = classes.flat_map(|class| class.config.iter().flatten());
        gpu_request.sharing =
            sharing(of_classes.chain(spec.devices.config.iter().flatten()).chain(allocated_config(claim)));
        let selectors = first.selectors.as_deref().unwrap_or_default();
        gpu_request.is_fixed = asked.len() > 1
            || first.device_class_name != DRIVER
            || first.name.is_some()
            || first.allocation_mode.as_deref() == Some("All")
            || first.tolerations.is_some()
            || !selectors.is_empty()
            || spec.devices.constraints.as_ref().is_some_and(|constraints| !constraints.is_empty());
        let pinned = selectors.iter().filter(|_| asked.len() == 1).find_map(uuid_in);
        gpu_request.only.extend(pinned.and_then(|uuid| self.name_of_uuid(uuid)));

        let is_shared = entry.template.is_none() || claim.is_some_and(ClaimObject::is_of_a_group);
        if let Some(name) = entry.claim.filter(|_| is_shared) {
            gpu_request.holder = Some(Holder::Claim(key(pod.metadata.namespace(), name)));
            let allocation = claim.and_then(|claim| claim.status.allocation.as_ref());
            if let Some(allocation) = allocation.filter(|_| pod.node().is_none()) {
                gpu_request.only = gpus.requests.iter().flat_map(|(.., devices)| devices.clone()).collect();
                gpus.nodes = allocation.node_selector.as_ref().map(|nodes| nodes.node_selector_terms.clone());
            }
        }
        Some(gpus)
    }

    fn asks_for_whole_gpus(&self, exact: &Exact) -> Option<bool> {
        match exact.admin_access {
            Some(true) => Some(false),
            _ => self
                .selects_whole_gpus(&exact.device_class_name, exact.selectors.as_deref().unwrap_or_default()),
        }
    }

    /// `None` if neither the class nor the `further` selectors name the driver. They may still select a GPU.
    fn selects_whole_gpus(&self, class: &str, further: &[DeviceSelector]) -> Option<bool> {
        let selectors =
            self.classes.get(class).into_iter().flat_map(|class| class.selectors.iter().flatten());
        let text = selectors.chain(further).map(|selector| plain(&selector.cel.expression)).join(" ");
        let is_kind =
            |kind: &&str| class.starts_with(&format!("{kind}.")) || text.contains(&format!("=='{kind}'"));
        match ["mig", "vfio"].iter().any(is_kind) {
            true => Some(false),
            false => (class == DRIVER || text.contains(&format!("'{DRIVER}'"))).then_some(true),
        }
    }
}

impl ClaimedGpus {
    fn unknown(entry: &ClaimUse) -> Self {
        let (kind, name) = match entry.template {
            Some(template) => ("ResourceClaimTemplate", template),
            None => ("ResourceClaim", entry.claim.unwrap_or(entry.name)),
        };
        let gpu_request = GpuRequest { is_fixed: true, ..GpuRequest::default() };
        let doubt = Some(format!("its {kind} {name} is missing, and counts as one GPU"));
        Self {
            entry: entry.name.into(),
            requests: vec![(String::new(), 1, Vec::new())],
            gpu_request,
            nodes: None,
            doubt,
        }
    }
}

/// Each container that uses a claim is a tenant of its GPUs.
fn combine(pod: &PodObject, all: Vec<ClaimedGpus>) -> PodRequest {
    let mut request = PodRequest { gpu_request: all[0].gpu_request.clone(), ..PodRequest::default() };
    let first = pod.spec.containers.iter().flatten().next();
    let mut is_allocated = true;
    for container in pod.lasting_containers() {
        // A GPU that only init containers use, or none, is the pod's all the same.
        let is_first = first.is_some_and(|first| std::ptr::eq(first, container));
        let used = all.iter().flat_map(|gpus| gpus.requests.iter().map(move |used| (gpus, used)));
        let used = used.filter(|(gpus, (name, ..))| {
            let mut users = pod.lasting_containers().filter(|other| other.uses(&gpus.entry, name));
            container.uses(&gpus.entry, name) || (is_first && users.next().is_none())
        });
        let mut replicas = 0u32;
        for (_, (_, count, devices)) in used {
            replicas = replicas.saturating_add(*count);
            is_allocated &= !devices.is_empty();
            request.devices.extend(devices.iter().cloned());
        }
        request.template.containers.extend((replicas > 0).then(|| container.using(GPU, replicas)));
    }
    request.devices.retain(|_| is_allocated);

    let own = all.iter().filter(|gpus| gpus.gpu_request.holder.is_none()).flat_map(|gpus| {
        gpus.requests.iter().map(|(_, count, _)| count.saturating_mul(gpus.gpu_request.shares.unwrap_or(1)))
    });
    request.template.slots = vec![(GPU.into(), own.fold(0, u32::saturating_add))];
    let gpu_request = &mut request.gpu_request;
    gpu_request.needs = Some(DRIVER.into());
    gpu_request.shares = gpu_request.shares.or((request.template.containers.len() > 1).then_some(1));
    if all.len() > 1 {
        (gpu_request.is_fixed, gpu_request.only) = (true, Vec::new());
        gpu_request.sharing = all.iter().find_map(|gpus| gpus.gpu_request.sharing.clone());
        // The other claims are not tied to the GPUs of a shared one.
        gpu_request.holder =
            all.iter().any(|gpus| gpus.gpu_request.holder.is_some()).then_some(Holder::Reservation);
    }
    // Limits beside the claims are tenants too, on GPUs that are not followed.
    if let Some(limits) = pod.requests() {
        request.template.containers.extend(limits.containers);
        (request.gpu_request.is_fixed, request.devices) = (true, Vec::new());
    }
    request.nodes = all.iter().find_map(|gpus| gpus.nodes.clone());
    request.doubts = all.into_iter().filter_map(|gpus| gpus.doubt).collect();
    request
}

fn allocated_config(claim: Option<&ClaimObject>) -> impl Iterator<Item = &Config> {
    let allocation = claim.and_then(|claim| claim.status.allocation.as_ref());
    allocation.into_iter().flat_map(|allocation| allocation.devices.config.iter().flatten())
}

/// In words, the first way of sharing that is not the default time-slicing.
fn sharing<'a>(configs: impl Iterator<Item = &'a Config>) -> Option<Name> {
    let ours = configs.filter_map(|config| config.opaque.as_ref()).filter(|opaque| opaque.driver == DRIVER);
    ours.map(|opaque| &opaque.parameters["sharing"]).find_map(|sharing| {
        match (sharing["strategy"].as_str(), sharing["timeSlicingConfig"]["interval"].as_str()) {
            (None | Some("TimeSlicing"), None | Some("Default")) => None,
            (None | Some("TimeSlicing"), Some(interval)) => {
                Some(format!("time slices of the interval {interval}").into())
            }
            (Some(strategy), _) => Some(strategy.into()),
        }
    })
}

/// The UUID in a selector that does nothing but name one.
fn uuid_in(selector: &DeviceSelector) -> Option<&str> {
    let expression = &selector.cel.expression;
    let uuid = expression.split(['"', '\'']).nth(3)?;
    (plain(expression) == format!("device.attributes['{DRIVER}'].uuid=='{uuid}'")).then_some(uuid)
}

/// CEL without spaces, and with one sort of quotes.
fn plain(expression: &str) -> String {
    expression.split_whitespace().collect::<String>().replace('"', "'")
}
