//! The GPUs that a new profile saves.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    budget::Budget,
    pod::Pod,
    profile::{GpuProfile, ProfileError, WorkloadProfile},
    units::GpuSetup,
};
use tailgate_cluster::Cluster;
use tailgate_verdict::rules::Rules;

use crate::{Advisor, Hardware, pack::Alike, shape, top::ASSUMED_REPLICAS};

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
    /// `budget` replaces the cluster's of that name, and gives the workload its class. `edit` is what its owner has to
    /// do to a pod's template besides. This simulates for seconds.
    pub fn of(
        cluster: Cluster,
        budget: &Budget,
        edit: impl Fn(&Pod) -> Pod,
        gpu: &GpuProfile,
        workloads: &[WorkloadProfile],
    ) -> Result<Self, ProfileError> {
        let (setup, rules) = (&gpu.spec.setup, cluster.rules().clone());
        let mut renewed = rules.catalog().clone();
        renewed.insert_gpu(gpu)?;
        workloads.iter().try_for_each(|profile| renewed.insert_workload(profile))?;
        let under = |catalog| {
            let budgets = rules.budgets().map(|budget| Budget::clone(budget)).chain([budget.clone()]);
            Arc::new(Rules::new(catalog, budgets, rules.settings().clone()))
        };
        let mut advisor = Advisor::new(cluster, None);
        advisor.world.rules = under(renewed);

        let pools = advisor.cluster.nodes().flat_map(|node| &node.pools);
        let shared = pools.filter(|pool| pool.setups().contains(setup) && pool.replicas > 1);
        let replicas = shared.map(|pool| pool.replicas).max().unwrap_or(ASSUMED_REPLICAS);
        let hardware = Hardware { setup: setup.clone(), ..advisor.hardware(&setup.model) };
        let alike =
            Alike { hardware, has_any_model: false, replicas: Some(replicas), gpus_per_node: Some(1) };
        let all = advisor.cluster.pods().map(edit).collect_vec();
        let staying = all.iter().filter(|pod| !pod.terminating && !shape::is_on_mig(pod));
        let (own, others): (Vec<_>, Vec<_>) = staying.partition(|pod| budget.selects(&pod.template));
        let others = others.into_iter().filter(|pod| advisor.runs_on(pod, setup)).take(MOST_OTHERS);
        let pods = own.iter().copied().chain(others).collect_vec();
        let gpus_with = advisor.gpus_for(alike.clone(), &pods);
        advisor.world.rules = under(rules.catalog().clone());
        Ok(Self {
            own_pods: own.len(),
            other_pods: pods.len() - own.len(),
            replicas,
            gpus_without: advisor.gpus_for(alike, &pods),
            gpus_with,
        })
    }
}

impl Advisor {
    fn runs_on(&self, pod: &Pod, setup: &GpuSetup) -> bool {
        let site = self.site_of(pod);
        site.is_some_and(|site| site.node.pools.iter().any(|pool| pool.setups().contains(setup)))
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
        let cluster = Cluster::parse("fleet", &manifests.to_string()).unwrap();
        let budget = cluster.rules().budgets().next().unwrap().clone();
        let shipped = shipped::profiles();
        let mut gpu = shipped.gpus[0].clone();
        let mut fft = shipped.workloads.iter().find(|one| one.spec.class.as_str() == "fft").unwrap().clone();
        gpu.spec.setup = "NVIDIA-L4".parse().unwrap();
        fft.spec.setup = gpu.spec.setup.clone();
        let saving = Saving::of(cluster, &budget, Pod::clone, &gpu, &[fft]).unwrap();
        assert_eq!((saving.own_pods, saving.gpus_without, saving.gpus_with), (6, 6, 2));
    }
}
