//! Checks GPU memory, which is counted for each physical GPU or MIG instance.

use std::{cmp::Reverse, iter};

use itertools::Itertools;
use tailgate_api::units::{Memory, MemoryNeed};

use super::{Breach, Harm, load::Footprint, pool_check::PoolCheck, seating::Group};

/// Stands in for a GPU of unknown size. Shares and guesses can be added up without knowing of what.
const ANY_SIZE: Memory = Memory::from_mib(10_000);

impl PoolCheck<'_> {
    pub fn total_memory(&self) -> Option<Memory> {
        self.judge.rules.gpu_memory(self.pool, self.setup.as_ref())
    }

    /// What a container counts for when nothing tells its memory.
    pub fn share(&self) -> Option<Memory> {
        self.total_memory().map(|total| self.pool.share_of(total))
    }

    /// Time-slicing isolates no memory, so the heaviest group that the subject can be in has to fit.
    pub fn memory_breach(&self, subject: usize, groups: impl Iterator<Item = Group>) -> Option<Breach> {
        let breaches = groups.filter_map(|group| {
            let (harm, members) = self.memory_harm(subject, group)?;
            let neighbours = self.pods(members.into_iter().filter(|&load| load != subject));
            Some(Breach { victim: self.pod(subject), harm, neighbours, enforced: true })
        });
        breaches.max_by(|a, b| a.excess().total_cmp(&b.excess()))
    }

    fn memory_harm(&self, subject: usize, group: Group) -> Option<(Harm, Vec<usize>)> {
        let footprint = |load: usize| self.loads[load].footprint();
        let is_amount = |load| {
            matches!(footprint(load), Footprint::Declared(MemoryNeed::Amount(_)) | Footprint::Profiled(_))
        };
        let has_amount = group.others(subject).chain([subject]).any(is_amount);
        let members = self.heaviest(subject, group);
        let Some(total) = self.total_memory() else {
            let is_doubtful = has_amount || self.memory_of(&members) > ANY_SIZE;
            return (is_doubtful && members.iter().any(|&load| load != subject))
                .then_some((Harm::UnknownMemory, members));
        };
        if let Some(harm) = self.over_mps_cap(subject, total) {
            return Some((harm, vec![subject]));
        }
        // With several GPUs, a pod's containers need not meet.
        let own = members.iter().copied().filter(|&load| load == subject);
        let own = own.take(if self.pool.gpus == 1 { usize::MAX } else { 1 }).collect_vec();
        let alone = self.memory_of(&own) > total;
        let members = if alone { own } else { members };
        let needed = self.memory_of(&members);
        let guessed = members.iter().any(|&load| matches!(footprint(load), Footprint::Guessed));
        (needed > total).then_some((Harm::Memory { needed, total, guessed, alone }, members))
    }

    fn heaviest(&self, subject: usize, Group { fixed, mut candidates, seats }: Group) -> Vec<usize> {
        let members = iter::once(subject).chain(fixed).collect_vec();
        if seats < candidates.len() {
            // A pod's second container adds nothing to a declared amount, so it must not take a seat.
            let declares = |load: usize| self.loads[load].footprint().counts_once();
            candidates.retain(|load| !(declares(*load) && members.contains(load)));
            candidates.dedup_by(|a, b| a == b && declares(*a));
            candidates.sort_by_key(|&load| Reverse(self.memory_of(&[load])));
        }
        members.into_iter().chain(candidates.into_iter().take(seats)).collect()
    }

    /// The memory of some containers on one GPU.
    pub fn memory_of(&self, members: &[usize]) -> Memory {
        let total = self.total_memory().unwrap_or(ANY_SIZE);
        let weight = |(position, load): (usize, &usize)| match self.loads[*load].footprint() {
            footprint if footprint.counts_once() && members[..position].contains(load) => Memory::default(),
            Footprint::Declared(need) => need.of(total),
            Footprint::Engines(engines) => self.engine_memory(*load, engines, total),
            Footprint::Profiled(memory) => memory,
            Footprint::Guessed
                if members[..position].iter().any(|&other| self.share_a_guess(*load, other)) =>
            {
                Memory::default()
            }
            Footprint::Guessed => self.pool.share_of(total),
        };
        members.iter().enumerate().map(weight).sum()
    }

    /// A guess is a replica's share of the GPU, and these two containers have the same replica.
    fn share_a_guess(&self, a: usize, b: usize) -> bool {
        let (ours, theirs) =
            (&self.loads[a].pod.template.gpu_request, &self.loads[b].pod.template.gpu_request);
        matches!(self.loads[b].footprint(), Footprint::Guessed)
            && ((a == b && ours.is_shared()) || (ours.holder.is_some() && ours.holder == theirs.holder))
    }
}
