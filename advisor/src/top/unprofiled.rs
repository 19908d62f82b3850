//! Where profiling should begin. These figures rest on no profile, so no verdict ever reads them.

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    node::{Allocation, Pool},
    pod::Pod,
    units::{GpuSetup, MemoryNeed},
};
use tailgate_cluster::shipped;
use tailgate_verdict::site::Site;

use super::{ASSUMED_REPLICAS, exposure::Role};
use crate::{Advisor, in_parallel, shape, single_gpu::SingleGpu};

/// A server that has no profile, and so keeps its latency only on a GPU of its own.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unprofiled {
    pub workload: String,
    pub model: Option<GpuSetup>,
    pub pods: usize,
    /// Of the GPUs that its pods have, or can get, if it proves so light that only slots and memory limit it.
    pub saves_at_most_gpus: f64,
    pub limited_by: Limiter,
    /// The worst of its pods that have neighbours.
    pub assumed_wait: Option<AssumedWait>,
    pub command: String,
}

/// What limits the sharing of a workload that is light.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limiter {
    Slots,
    /// Its GPUs are not shared yet, so [`ASSUMED_REPLICAS`] stands for their slots.
    AssumedSlots,
    Memory,
}

/// What each host sync of a request waits, if every neighbour is always busy.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AssumedWait {
    pub ms: f64,
    pub neighbours: usize,
    /// Otherwise the GPU is taken to slice its time as the shipped ones do.
    pub gpu_is_measured: bool,
}

/// A pod with the GPUs that it has, or else the first that it could get.
struct Located<'a> {
    pod: &'a Pod,
    site: &'a Site,
    pool: &'a Pool,
}

impl Located<'_> {
    /// Its part of the GPUs that it is on. `None` while it waits.
    fn gpus(&self) -> Option<f64> {
        self.site.resident(&self.pod.uid)?;
        let gpus = self.site.occupancy(self.pool).into_iter();
        let own = gpus.filter(|pods| pods.iter().any(|pod| pod.uid == self.pod.uid));
        Some(own.map(|pods| 1.0 / pods.len() as f64).sum())
    }
}

impl Advisor {
    /// Sorted by what a profile could save, and then by their pods. Batch jobs are left out: they count as always busy with a profile too.
    pub fn unprofiled(&self) -> Vec<Unprofiled> {
        let pods = self.shown_pods().filter(|pod| !pod.terminating);
        let servers = pods.filter(|pod| self.role(pod) != Some(Role::Batch));
        let lacking = servers.filter_map(|pod| self.locate(pod)).filter(|Located { pod, site, pool }| {
            let counts = |model| self.world.rules.profile(&pod.template, &model, site.node.driver.as_deref());
            pool.setups().next().and_then(counts).is_none()
        });
        let groups = lacking.into_group_map_by(|one| (shape::workload(one.pod), one.pool.setups().next()));
        let for_waiting_pod = self.gpus_for_a_waiting_pod();
        let mut found = in_parallel(groups, |((workload, model), pods)| {
            let (shares, limiters): (Vec<_>, Vec<_>) = pods.iter().map(|one| self.least_share(one)).unzip();
            let waits = pods.iter().filter_map(|one| self.assumed_wait(one));
            let has: f64 = pods.iter().map(|one| one.gpus().unwrap_or(for_waiting_pod)).sum();
            let saves = (has - shares.iter().sum::<f64>()).max(0.0);
            Unprofiled {
                workload,
                model,
                pods: pods.len(),
                saves_at_most_gpus: (saves * 100.0 + 1e-6).floor() / 100.0,
                limited_by: limiters[0],
                assumed_wait: waits.max_by_key(|wait| wait.neighbours),
                command: shape::profile_command(&self.world.rules, pods[0].pod, pods[0].pool.sharing()),
            }
        });
        found.sort_by(|a, b| {
            let by_name = (b.pods, &a.workload, &a.model).cmp(&(a.pods, &b.workload, &b.model));
            b.saves_at_most_gpus.total_cmp(&a.saves_at_most_gpus).then(by_name)
        });
        found
    }

    /// A waiting pod can get a GPU to itself, unless too few are empty for all that wait.
    fn gpus_for_a_waiting_pod(&self) -> f64 {
        let gpus =
            self.world.sites().flat_map(|site| site.node.pools.iter().flat_map(|pool| site.occupancy(pool)));
        (gpus.filter(Vec::is_empty).count() as f64 / self.world.waiting.len().max(1) as f64).min(1.0)
    }

    /// `None` for a pod on MIG, since instances cannot be profiled.
    fn locate<'a>(&'a self, pod: &'a Pod) -> Option<Located<'a>> {
        let on = |site: &'a Site| {
            let mut whole =
                site.node.pools.iter().filter(|pool| pool.resource.starts_with(SingleGpu::RESOURCE));
            Some(Located { pod, site, pool: whole.find(|pool| pod.template.replicas_in(pool) > 0)? })
        };

        match &pod.node {
            Some(node) => on(self.world.site(node)?),
            None => self
                .world
                .sites()
                .filter(|site| pod.constraints.obstacle(&site.node).is_none())
                .find_map(|site| on(site)),
        }
    }

    /// The part of a GPU that the pod takes however light it is.
    fn least_share(&self, Located { pod, pool, .. }: &Located) -> (f64, Limiter) {
        let (replicas, limiter) = match pool.may_share(pod) && pool.replicas > 1 {
            true => (pool.replicas, Limiter::Slots),
            false => (ASSUMED_REPLICAS, Limiter::AssumedSlots),
        };
        let slots = f64::from(pod.template.replicas_in(pool)) / f64::from(replicas);
        let total = pool.memory.or_else(|| self.hardware(pool.models.first()?).memory);
        let declared = self.world.rules.policy(&pod.template).declared.gpu_memory;
        let memory = match declared.or(pod.template.gpu_request.memory) {
            Some(MemoryNeed::Share(hundredths)) => f64::from(hundredths) / 1e4,
            Some(MemoryNeed::Amount(amount)) => {
                total.map_or(0.0, |total| amount.mib() as f64 / total.mib() as f64)
            }
            None => 0.0,
        };
        (memory.max(slots), if memory > slots { Limiter::Memory } else { limiter })
    }

    fn assumed_wait(&self, Located { pod, site, pool }: &Located) -> Option<AssumedWait> {
        site.resident(&pod.uid).filter(|_| !pool.mps)?;
        let possible = self.judge().standing(site, pod).neighbours.len();
        // A pod whose GPU is not known can meet any other pod, but not all of them at once.
        let is_spread = pool.allocation == Allocation::Distributed && site.node.gpus().is_none();
        let tenants = match (site.gpus_of(pod), is_spread) {
            (Some(_), _) => u32::MAX,
            (None, true) => site.taken(&pool.resource).div_ceil(pool.gpus),
            (None, false) => pool.replicas,
        };
        let neighbours = possible.min(tenants.saturating_sub(1) as usize);
        let measured =
            pool.models.first().and_then(|model| self.world.rules.catalog().gpu(&model.time_sliced()));
        let catalog = &shipped::profiles().catalog;
        let assumed = catalog.setups().filter_map(|model| catalog.gpu(model)).filter(|_| measured.is_none());
        let assumed = assumed.filter(|gpu| gpu.setup().sharing.is_time_slicing());
        let ms = assumed.chain(measured).map(|gpu| gpu.round_ms(neighbours)).reduce(f64::max)?;
        let ms = (ms * 10.0).round() / 10.0;
        (neighbours > 0).then_some(AssumedWait { ms, neighbours, gpu_is_measured: measured.is_some() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tailgate_cluster::Cluster;

    use crate::Advisor;

    #[test]
    fn a_pod_under_mps_is_to_be_profiled_under_mps() {
        let labels = json!({
            "nvidia.com/gpu.product": "NVIDIA-H200",
            "nvidia.com/gpu.count": "1",
            "nvidia.com/gpu.replicas": "4",
            "nvidia.com/gpu.sharing-strategy": "mps",
        });
        let amounts = json!({"nvidia.com/gpu": 4});
        let containers = json!([{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]);
        let manifests = json!([
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": labels},
             "status": {"capacity": amounts, "allocatable": amounts}},
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "chat"},
             "spec": {"nodeName": "a", "containers": containers}},
        ]);
        let advisor = Advisor::new(Cluster::parse("nodes", &manifests.to_string()).unwrap(), None);
        assert_eq!(
            advisor.unprofiled()[0].command,
            "tailgate profile pod/chat@RATE -n default --sharing mps:4 --apply"
        );
    }
}
