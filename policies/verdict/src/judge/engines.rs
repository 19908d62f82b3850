//! The memory of pods whose engines take a share of the GPU, and the cap that MPS puts on every pod.

use tailgate_api::{pod::Engines, units::Memory};

use super::{Harm, load::Footprint, pool_check::PoolCheck};

const CONTEXT: Memory = Memory::from_mib(512);

impl PoolCheck<'_> {
    /// What a pod's engines, and its other containers, take of a GPU with `total` memory.
    pub(super) fn engine_memory(&self, load: usize, engines: &Engines, total: Memory) -> Memory {
        // Such an engine wants its whole share free once its CUDA context exists. Alone, it has that.
        let contexts = CONTEXT.times(if engines.insists { engines.sources.len() as u64 } else { 0 });
        let own = (engines.of(total) + contexts).min(total.max(engines.of(total)));
        let all = own + self.pool.share_of(total).times(engines.other_containers.into());
        match self.mps_cap(load, total) {
            Some(cap) if !engines.insists => all.min(cap),
            // On a node with several GPUs, the pod's containers need not be on the same one.
            _ if self.pool.gpus > 1 => all.min(total),
            _ => all,
        }
    }

    /// The pod needs more than MPS lets it allocate, however empty the GPU is.
    pub(super) fn over_mps_cap(&self, load: usize, total: Memory) -> Option<Harm> {
        // A pod that borrows a GPU counts for all its memory only to keep others away. It does not allocate that.
        let cap = self.mps_cap(load, total).filter(|_| !self.loads[load].pod.template.gpu_request.is_loan)?;
        let needed = match self.loads[load].footprint() {
            Footprint::Declared(need) => need.of(total),
            Footprint::Engines(engines) => self.engine_memory(load, engines, total),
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
