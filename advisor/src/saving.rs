//! The GPUs that a new profile saves.

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    budget::Budget,
    pod::Pod,
    profile::{GpuProfile, ProfileError, WorkloadProfile},
    units::GpuModel,
};
use tailgate_cluster::Cluster;

use crate::{Advisor, Hardware, single_gpu::SingleGpu, top::ASSUMED_REPLICAS};

/// The other pods that are packed with a workload's own. More would seldom change the difference, and take long.
const MOST_OTHERS: usize = 100;

/// The GPUs that the pods take when packed anew under one budget, without the new profiles and with them.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saving {
    /// The pods that the budget selects.
    pub own_pods: usize,
    /// The others on that GPU model that were packed with them.
    pub other_pods: usize,
    /// The most pods on one GPU.
    pub replicas: u32,
    pub gpus_without: usize,
    pub gpus_with: usize,
}

impl Saving {
    /// `budget` replaces the cluster's of that name, and gives the workload its class. This simulates for seconds.
    pub fn of(
        mut cluster: Cluster,
        budget: &Budget,
        gpu: &GpuProfile,
        workloads: &[WorkloadProfile],
    ) -> Result<Self, ProfileError> {
        let model = &gpu.spec.gpu_model;
        cluster.inventory.budgets.push(budget.clone());
        let without = Advisor::of(cluster.clone(), None);
        cluster.inventory.catalog.insert_gpu(gpu)?;
        workloads.iter().try_for_each(|profile| cluster.inventory.catalog.insert_workload(profile))?;
        let with = Advisor::of(cluster, None);

        let pools = with.inventory.nodes.iter().flat_map(|node| &node.pools);
        let shared = pools.filter(|pool| pool.profiled_models().contains(model) && pool.replicas > 1);
        let replicas = shared.map(|pool| pool.replicas).max().unwrap_or(ASSUMED_REPLICAS);
        let hardware = Hardware { model: model.clone(), ..with.hardware(&model.split_mode().0) };
        let one_gpu = SingleGpu::shared(&hardware, replicas);
        let staying = with.inventory.pods.iter().filter(|pod| !pod.terminating && one_gpu.slots(pod) > 0);
        let (own, others): (Vec<_>, Vec<_>) = staying.partition(|pod| budget.selects(&pod.template));
        let others = others.into_iter().filter(|pod| with.runs_on(pod, model)).take(MOST_OTHERS);
        let pods = own.iter().copied().chain(others).collect_vec();
        let gpus = |advisor: &Advisor| advisor.pack_afresh(&one_gpu, &pods).0.len();
        Ok(Self {
            own_pods: own.len(),
            other_pods: pods.len() - own.len(),
            replicas,
            gpus_without: gpus(&without),
            gpus_with: gpus(&with),
        })
    }
}

impl Advisor {
    fn runs_on(&self, pod: &Pod, model: &GpuModel) -> bool {
        let site = self.site_of(pod);
        site.is_some_and(|site| site.node.pools.iter().any(|pool| pool.profiled_models().contains(model)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tailgate_cluster::shipped;

    use super::*;

    #[test]
    fn a_light_server_needs_two_gpus_with_a_profile_and_one_for_each_pod_without() {
        let template = json!({
            "metadata": {"labels": {"app": "router"}},
            "spec": {"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]},
        });
        let manifests = json!([
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "router"},
             "spec": {"replicas": 6, "template": template}},
            {"apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": "router"},
             "spec": {"selector": {"matchLabels": {"app": "router"}}, "maxDF": 3, "workload": {"class": "fft", "rate": 20}}},
        ]);
        let mut cluster = Cluster::parse("fleet", &manifests.to_string()).unwrap();
        let budget = cluster.inventory.budgets.remove(0);
        let shipped = shipped::profiles();
        let mut gpu = shipped.gpus[0].clone();
        let mut fft = shipped.workloads.iter().find(|one| one.spec.class.as_str() == "fft").unwrap().clone();
        gpu.spec.gpu_model = "NVIDIA-L4".parse().unwrap();
        fft.spec.gpu_model = gpu.spec.gpu_model.clone();
        let saving = Saving::of(cluster, &budget, &gpu, &[fft]).unwrap();
        assert_eq!((saving.own_pods, saving.gpus_without, saving.gpus_with), (6, 6, 2));
    }
}
