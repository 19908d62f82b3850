//! Which GPUs of a node could take a pod, whatever the budgets say.

use itertools::Itertools;
use tailgate_api::{
    Name,
    node::Pool,
    picker::{ListedGpu, Stack},
    pod::{GpuRequest, Gpus, Holder, Pod},
    units::{Memory, MemoryNeed},
};

use crate::site::Site;

/// How many sets of GPUs are tried for a pod with several replicas.
const MOST_SETS: usize = 32;
/// Stands in for a GPU of unknown size. Shares of it add up, and amounts are left to the check of memory.
const ANY_SIZE: Memory = Memory::from_mib(1 << 40);
/// Cores are counted so finely that a pod which requests none can count for one part. A full GPU takes no such pod.
const PARTS_OF_A_PERCENT: u64 = 1000;

/// Where on its node a pod goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Choice {
    /// `None` where the kubelet picks.
    pub gpus: Option<Gpus>,
    /// How many of them were empty.
    pub opens: u8,
}

/// The node's GPUs as one pod finds them.
struct Vacancy<'a> {
    pod: &'a Pod,
    pool: &'a Pool,
    gpus: &'a [ListedGpu],
    stack: Option<&'a Stack>,
    is_steered: bool,
    /// By index.
    taken: Vec<Taken<'a>>,
    /// The GPUs of a resident that has the pod's ResourceClaim.
    tied_to: Option<Gpus>,
}

/// What pods have requested of one GPU.
#[derive(Clone, Default)]
struct Taken<'a> {
    replicas: u32,
    memory: Memory,
    cores: u64,
    holders: Vec<&'a Holder>,
    /// How each of its pods wants it shared.
    sharing: Vec<&'a Option<Name>>,
}

impl Site {
    /// Too few replicas are free for the pod. Its own reservation does not count against it.
    pub fn lacks_slots(&self, pod: &Pod) -> bool {
        pod.template.slots.iter().any(|(resource, wanted)| {
            let own = self.resident(&pod.uid).map_or(0, |own| own.template.slots(resource));
            let offered = self.node.pool(resource).map_or(0, |pool| pool.slots);
            (self.taken(resource) - own).saturating_add(*wanted) > offered
        }) || is_booked_up(self, pod)
    }
}

/// The GPUs that have room for the pod, the best first. None for a pod that has its node already.
pub(crate) fn choices(site: &Site, pod: &Pod) -> Vec<Choice> {
    let vacancy = Vacancy::of(site, pod).filter(|_| pod.node.as_ref() != Some(&site.node.name));
    vacancy.map(|vacancy| vacancy.choices()).unwrap_or_default()
}

/// The node's stack would give the pod no GPU, or not the ones that were chosen for it.
pub fn is_booked_up(site: &Site, pod: &Pod) -> bool {
    let Some(vacancy) = site.node.stack().and_then(|_| Vacancy::of(site, pod)) else { return false };
    match pod.node.as_ref() == Some(&site.node.name) {
        true => pod.template.gpus().is_some_and(|gpus| !vacancy.has_room(gpus.indexes())),
        false => vacancy.choices().is_empty(),
    }
}

impl<'a> Vacancy<'a> {
    fn of(site: &'a Site, pod: &'a Pod) -> Option<Self> {
        let (listed, stack) = (site.node.gpus()?, site.node.stack());
        let pool = site.node.pools.iter().filter(|pool| site.is_tenant(pod, pool)).exactly_one().ok()?;
        let (mut taken, mut tied_to) = (vec![Taken::default(); listed.len()], None);
        let claim = pod.template.gpu_request.resource_claim();
        for resident in site.residents.iter().filter(|resident| resident.uid != pod.uid) {
            let (Some(gpus), gpu_request) = (site.gpus_of(resident), &resident.template.gpu_request) else {
                continue;
            };
            for (gpu, replicas) in replicas_by_gpu(gpus.indexes()) {
                if let Some(taken) = taken.get_mut(usize::from(gpu)) {
                    taken.add(gpu_request, &replicas, &listed[usize::from(gpu)], stack);
                }
            }
            tied_to = tied_to.or((claim.is_some() && gpu_request.resource_claim() == claim).then_some(gpus));
        }
        Some(Self { pod, pool, gpus: listed, stack, is_steered: site.node.steers(pod), taken, tied_to })
    }

    fn choices(&self) -> Vec<Choice> {
        let load = |gpu: &u8| self.taken[usize::from(*gpu)].sharing.len();
        let mut free =
            (0..=u8::MAX).take(self.taken.len()).filter(|&gpu| self.has_room(&[gpu])).collect_vec();
        // Once the first device of a ResourceSlice is full, a bug keeps the scheduler from finding another.
        if self.stack.is_some() && self.is_steered {
            free.reverse();
        }
        free.sort_by_key(|gpu| load(gpu) == 0);

        let containers = self.pod.template.containers.iter().filter(|c| self.pool.serves(&c.resource));
        // No GPUs are chosen for more than `Gpus::MOST` replicas, so larger counts are all alike.
        let widths = containers.map(|c| (c.replicas as usize).min(Gpus::MOST + 1)).collect_vec();
        let widest = widths.iter().copied().max().unwrap_or(1);
        // Only the stock plugin gives a container two replicas of one GPU.
        if self.stack.is_some() && widest > free.len() {
            return Vec::new();
        }
        // The replicas of one container go to different GPUs, as the plugin would give them, and containers share.
        let together = free.iter().copied().combinations(widest.min(free.len())).take(MOST_SETS).map(|set| {
            widths.iter().flat_map(|&width| set.iter().copied().cycle().take(width)).collect_vec()
        });
        let apart = free.iter().copied().sorted_by_key(load).cycle().take(widths.iter().sum()).collect_vec();
        let may_part = widths.len() > 1 && self.pod.template.gpu_request.shares.is_none();
        let choice = |set: Vec<u8>| {
            let opens = set.iter().unique().filter(|gpu| load(gpu) == 0).count() as u8;
            Some(Choice { gpus: Some(Gpus::new(set)?), opens })
        };
        // Empty GPUs are alike, so of the sets that differ only in those, one is enough.
        let in_use = |set: &Vec<u8>| set.iter().map(|gpu| (load(gpu) > 0).then_some(*gpu)).collect_vec();
        let sets = together.unique_by(in_use).chain(may_part.then_some(apart));
        sets.filter(|set| self.has_room(set)).filter_map(choice).collect()
    }

    /// `set` has a GPU for each of the pod's replicas.
    fn has_room(&self, set: &[u8]) -> bool {
        let gpu_request = &self.pod.template.gpu_request;
        replicas_by_gpu(set).all(|(index, replicas)| {
            let Some(gpu) = self.gpus.get(usize::from(index)) else { return false };
            if let Some(gpus) = self.tied_to {
                return gpus.indexes().contains(&index);
            }
            let mut taken = self.taken[usize::from(index)].clone();
            taken.add(gpu_request, &replicas, gpu, self.stack);
            gpu.resource.as_ref() == Some(&self.pool.resource)
                && gpu_request.allows(gpu)
                && taken.replicas <= self.pool.replicas
                && taken.memory <= requestable(gpu)
                && taken.cores <= 100 * PARTS_OF_A_PERCENT
                // Pods that want a GPU shared in different ways fail to start. A scheduler does not know that.
                && (!self.is_steered || taken.sharing.iter().all_equal())
        })
    }
}

impl<'a> Taken<'a> {
    fn add(
        &mut self,
        gpu_request: &'a GpuRequest,
        replicas: &[usize],
        gpu: &ListedGpu,
        stack: Option<&Stack>,
    ) {
        self.sharing.push(&gpu_request.sharing);
        let is_held = gpu_request.holder.as_ref().is_some_and(|holder| self.holders.contains(&holder));
        self.holders.extend(&gpu_request.holder);
        if !is_held {
            self.replicas = self.replicas.saturating_add(gpu_request.shares.unwrap_or(replicas.len() as u32));
        } else if gpu_request.resource_claim().is_some() {
            return;
        }
        let charged = if gpu_request.shares.is_some() { &replicas[..1] } else { replicas };
        let all = stack.is_some_and(|stack| stack.gives_all_memory).then_some(MemoryNeed::Share(10_000));
        let need = |replica: &usize| {
            gpu_request.memory_of_each.get(*replica).copied().or(gpu_request.memory).or(all)
        };
        self.memory =
            self.memory + charged.iter().filter_map(need).map(|need| need.of(requestable(gpu))).sum();
        let times = charged.len() as u64;
        self.cores += (u64::from(gpu_request.cores.unwrap_or(0)) * times * PARTS_OF_A_PERCENT).max(1);
    }
}

/// Each GPU of a set, with the positions of the replicas that are on it.
fn replicas_by_gpu(set: &[u8]) -> impl Iterator<Item = (u8, Vec<usize>)> {
    let is_first = move |&(position, gpu): &(usize, &u8)| !set[..position].contains(gpu);
    set.iter()
        .enumerate()
        .filter(is_first)
        .map(|(_, &gpu)| (gpu, set.iter().positions(|&other| other == gpu).collect()))
}

fn requestable(gpu: &ListedGpu) -> Memory {
    gpu.memory.unwrap_or(ANY_SIZE)
}
