//! Which pods of a node can end up on the same GPU.
//!
//! The scheduler picks the node; the kubelet picks the GPU, later, and not in the order of binding. The stock
//! plugin takes a least-loaded GPU, so with N replicas on G GPUs no GPU that takes a tenant ends up with more
//! than ceil(N / G). Short of that bound, any group is possible. Where the node agent reports the true GPUs, or
//! tailgate has chosen them, only the other tenants are free to go anywhere.
//!
//! That bound holds for the moment at which a pod comes. So the pods that share a GPU now are at most as many as the
//! bound was when the last of them came, however many pods have come or gone since. The ledger keeps that as each pod's
//! [`Arrival`]. A resident is judged in just these groups, which are those that its node's bindings were judged in.

use std::collections::BTreeMap;

use tailgate_api::{
    ledger::Arrival,
    node::{Allocation, Pool},
};

use super::load::PodLoad;

/// Pods are named by their index among the loads, once for each of their containers.
pub(super) struct Seating {
    gpus: Vec<GpuSeats>,
    /// The containers whose GPU is not known.
    unlocated: Vec<usize>,
    /// The most replicas that a GPU can have once it has taken an unlocated container.
    pub level: u32,
    /// Of each load. Empty where the order of arrival tells nothing.
    arrivals: Vec<Arrival>,
}

/// One GPU, or all the GPUs on which nobody is known to be.
#[derive(Default)]
struct GpuSeats {
    tenants: Vec<usize>,
    /// The replicas in use.
    load: u32,
    /// The replicas of the pods that are not terminating.
    staying: u32,
}

/// The groups that a subject can be in on one GPU: `fixed`, and any `seats` of the `candidates`.
#[derive(Clone)]
pub(super) struct Group {
    pub fixed: Vec<usize>,
    pub candidates: Vec<usize>,
    pub seats: usize,
}

impl Seating {
    pub fn new(pool: &Pool, allocation: Allocation, loads: &[PodLoad]) -> Self {
        let mut known: BTreeMap<&str, GpuSeats> = BTreeMap::new();
        let (mut unlocated, mut unplaced) = (Vec::new(), 0u32);
        for (index, load) in loads.iter().enumerate() {
            let mut unreported = load.pod.template.replicas_in(pool);
            for (position, container) in load.containers(pool).enumerate() {
                // A pod that got another GPU than the chosen one counts where it really is.
                let reported = load.facts.and_then(|facts| facts.devices.get(&container.name));
                let devices =
                    reported.into_iter().chain(load.chosen.get(position)).find(|devices| !devices.is_empty());
                let Some(devices) = devices.filter(|_| pool.gpus > 1) else {
                    unlocated.push(index);
                    continue;
                };
                for (position, device) in devices.iter().enumerate() {
                    let gpu = known.entry(device).or_default();
                    gpu.load += 1;
                    gpu.staying += u32::from(!load.pod.terminating);
                    gpu.tenants.extend((!devices[..position].contains(device)).then_some(index));
                }
                unreported = unreported
                    .saturating_sub(devices.len() as u32)
                    .max(u32::from(unlocated.contains(&index)));
            }
            unplaced = unplaced.saturating_add(unreported);
        }
        let mut gpus: Vec<_> = known.into_values().collect();
        let vacant = pool.gpus.saturating_sub(gpus.len() as u32);
        let packed = allocation == Allocation::Packed || loads.iter().any(|g| g.pod.template.reuses_device);
        let level = match pool.gpus {
            // These pods take no replica each, so the replicas do not bound their number.
            _ if loads.iter().any(|load| load.pod.template.gpu_request.is_shared()) => {
                loads.iter().fold(0, |sum: u32, load| sum.saturating_add(load.pod.template.replicas_in(pool)))
            }
            // A node's only GPU has all its pods, even if they are more than its replicas.
            1 if pool.replicas > 1 => unplaced,
            _ if packed => pool.replicas,
            _ => {
                let room = |level: u32| {
                    let beside_known: u64 =
                        gpus.iter().map(|t| u64::from(level.saturating_sub(t.load))).sum();
                    beside_known + u64::from(level) * u64::from(vacant)
                };
                (1..pool.replicas).find(|&level| room(level) >= unplaced.into()).unwrap_or(pool.replicas)
            }
        };
        // A binding that has failed still counts on its GPU, so a pod may come although every seat looks taken.
        let fewest =
            gpus.iter().map(|gpu| gpu.staying).min().filter(|_| vacant == 0 && !unlocated.is_empty());
        let level = fewest.map_or(level, |fewest| level.max(fewest + 1));
        gpus.extend((vacant > 0).then(GpuSeats::default));
        let has_history = !packed && vacant == pool.gpus && loads.iter().any(|load| load.arrival.is_some());
        let arrivals = loads.iter().filter(|_| has_history);
        let arrivals =
            arrivals.map(|load| load.arrival.unwrap_or(Arrival { turn: u32::MAX, level })).collect();
        Self { gpus, unlocated, level, arrivals }
    }

    pub fn is_unlocated(&self, load: usize) -> bool {
        self.unlocated.contains(&load)
    }

    /// The groups around one container of `subject` that a pod which comes now can bring about; with a `joiner`, only
    /// those that it joins.
    pub fn groups(&self, subject: usize, joiner: Option<usize>) -> impl Iterator<Item = Group> {
        self.gpus.iter().filter_map(move |gpu| gpu.group(subject, joiner, self.level, self.unlocated.clone()))
    }

    /// Groups that take in all those that a resident can be in now. They may take in more.
    pub fn widest_groups(&self, subject: usize) -> Vec<Group> {
        let level = self.since(subject).map(|(_, arrival)| arrival.level).max().unwrap_or(self.level);
        self.gpus.iter().filter_map(|gpu| gpu.group(subject, None, level, self.unlocated.clone())).collect()
    }

    /// Just the groups that a resident can be in now, one for each pod that may have joined it last. `None` where
    /// they are the widest.
    pub fn exact_groups(&self, subject: usize) -> Option<Vec<Group>> {
        let groups = self.since(subject).filter_map(|(last, Arrival { turn, level })| {
            let earlier = self.unlocated.iter().copied().filter(|&load| self.arrivals[load].turn <= turn);
            GpuSeats::default().group(subject, Some(last), level, earlier.collect())
        });
        (!self.arrivals.is_empty()).then(|| groups.collect())
    }

    /// The subject, and the loads that came with it or later.
    fn since(&self, subject: usize) -> impl Iterator<Item = (usize, Arrival)> {
        self.arrivals
            .iter()
            .copied()
            .enumerate()
            .filter(move |(_, other)| other.turn >= self.arrivals[subject].turn)
    }
}

impl GpuSeats {
    fn group(
        &self,
        subject: usize,
        joiner: Option<usize>,
        level: u32,
        candidates: Vec<usize>,
    ) -> Option<Group> {
        let seats = level.saturating_sub(self.staying) as usize;
        let mut group = Group { fixed: self.tenants.clone(), candidates, seats };
        if !take(&mut group.fixed, subject) {
            group.seat(subject)?;
        }
        if let Some(joiner) = joiner.filter(|joiner| *joiner != subject && !group.fixed.contains(joiner)) {
            group.seat(joiner)?;
            group.fixed.push(joiner);
        }
        if group.seats == 0 {
            group.candidates.clear();
        }
        Some(group)
    }
}

impl Group {
    fn seat(&mut self, load: usize) -> Option<()> {
        self.seats = self.seats.checked_sub(1)?;
        take(&mut self.candidates, load).then_some(())
    }

    /// The other pods that `subject` can meet here.
    pub fn others(&self, subject: usize) -> impl Iterator<Item = usize> {
        self.fixed.iter().chain(&self.candidates).copied().filter(move |&load| load != subject)
    }
}

fn take(loads: &mut Vec<usize>, load: usize) -> bool {
    loads.iter().position(|&listed| listed == load).map(|position| loads.remove(position)).is_some()
}
