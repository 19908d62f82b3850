//! The memory of pods whose engines take a share of the GPU, and the cap that MPS puts on every pod.

use tailgate_api::{
    keys,
    node::Node,
    pod::{Engines, Pod},
    units::{Memory, MemoryNeed},
};

use super::{Harm, Judge, load::Footprint, pool_check::PoolCheck};

/// A declaration may be this many percent of the GPU under the engines' share, for rounding.
const MAY_BE_UNDER: u64 = 2;
/// It may be this many over, for the context and what else lies outside that share.
const MAY_BE_OVER: u64 = 10;

impl Judge<'_> {
    /// The pod's engines, if nothing is declared in their place.
    pub fn engines<'p>(&self, pod: &'p Pod) -> Option<&'p Engines> {
        let engines = pod.template.engines.as_ref().filter(|engines| !engines.overruled)?;
        (!self.rules.policy(&pod.template).has_memory_from_budget()).then_some(engines)
    }

    /// A warning, if the memory that is declared for a pod is not what its engines take on one of these nodes.
    pub fn memory_doubt<'n>(&self, pod: &Pod, nodes: impl Iterator<Item = &'n Node>) -> Option<String> {
        let engines = pod.template.engines.as_ref().filter(|_| self.engines(pod).is_none())?;
        let declared = self.rules.policy(&pod.template).declared.gpu_memory?;
        let disagree = |total: Memory| {
            let (declared, taken) = (declared.of(total).mib(), engines.need().of(total).mib());
            let percent = total.mib() / 100;
            declared.saturating_add(MAY_BE_UNDER * percent) < taken
                || declared > taken.saturating_add(MAY_BE_OVER * percent)
        };
        let amount = match declared {
            MemoryNeed::Share(_) => disagree(Memory::from_mib(Engines::WHOLE.into())).then(String::new)?,
            MemoryNeed::Amount(_) => {
                let pools =
                    nodes.filter(|node| pod.constraints.obstacle(node).is_none()).flat_map(|n| &n.pools);
                let mut sizes =
                    pools.filter(|pool| pod.template.replicas_in(pool) > 0).filter_map(|pool| pool.memory);
                let total = sizes.find(|total| disagree(*total))?;
                format!(", which is {} of {total}", engines.need().of(total))
            }
        };
        Some(format!(
            "its {} of {declared} counts, but disagrees with what it takes: {}{amount}",
            keys::GPU_MEMORY,
            engines.sources.join(", and ")
        ))
    }
}

impl PoolCheck<'_> {
    /// What a pod's declared `need` comes to on a GPU with `total` memory.
    pub(super) fn declared_memory(&self, load: usize, need: MemoryNeed, total: Memory) -> Memory {
        let pod = self.loads[load].pod;
        // The node agent may have corrected the need.
        let Some(engines) = self.judge.engines(pod).filter(|engines| engines.need() == need) else {
            return need.of(total);
        };
        let all = engines.of(total) + self.pool.share_of(total).times(engines.other_containers.into());
        match self.mps_cap(load, total) {
            Some(cap) if !engines.insists => all.min(cap),
            // Its containers need not be on one GPU.
            _ if self.pool.gpus > 1 => all.min(total),
            _ => all,
        }
    }

    /// The pod needs more than MPS lets it allocate, however empty the GPU is.
    pub(super) fn over_mps_cap(&self, load: usize, total: Memory) -> Option<Harm> {
        // A pod that borrows a GPU counts for all its memory only to keep others away. It does not allocate that.
        let cap = self.mps_cap(load, total).filter(|_| !self.loads[load].pod.template.gpu_request.is_loan)?;
        let needed = match self.loads[load].footprint() {
            Footprint::Declared(need) => self.declared_memory(load, need, total),
            Footprint::Profiled(each) => each.times(self.loads[load].containers(self.pool).count() as u64),
            Footprint::Guessed => return None,
        };
        (needed > cap).then_some(Harm::Memory { needed, total: cap, guessed: false, alone: true })
    }

    /// Under MPS, each process may allocate the GPU's memory ÷ its replicas.
    fn mps_cap(&self, load: usize, total: Memory) -> Option<Memory> {
        let load = self.loads.get(load).filter(|_| self.pool.mps)?;
        let multiplies = self.site.node.multiplies_mps_caps();
        let parts =
            load.containers(self.pool).map(|container| if multiplies { container.replicas } else { 1 });
        let shares = u64::from(parts.sum::<u32>()) * load.contexts.len() as u64;
        Some(Memory::from_mib(total.times(shares).mib() / u64::from(self.pool.replicas.max(1))).min(total))
    }
}
