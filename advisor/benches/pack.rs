//! Packing against exhaustive search on small fleets, and the time that packing and rebalancing take for 5,000 pods.
//! Every case starts with no prediction cached.

#[path = "../tests/pack/fleet.rs"]
mod fleet;

use std::{collections::HashMap, time::Instant};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::json;
use tailgate_advisor::Advisor;
use tailgate_model::Predictor;

const CASES: usize = 100;
const PODS: usize = 5_000;

fn cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process can read its own usage");
    (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3
}

/// A packed cluster of which a third of the pods have ended, and one in a hundred has come to any node unchecked.
fn decayed(random: &mut Xoshiro256PlusPlus, workloads: usize) -> Advisor {
    let mut manifests = fleet::manifests(random, vec![PODS * 3 / 2 / workloads; workloads]);
    let plan = fleet::pack(&fleet::advisor(&manifests));
    let deployments = manifests.extract_if(.., |manifest| manifest["kind"] == "Deployment");
    let templates: HashMap<_, _> =
        deployments.map(|one| (one["metadata"]["name"].clone(), one["spec"]["template"].clone())).collect();
    let name = |node: usize| format!("gpu-{node:04}");
    let mut places: Vec<_> = plan
        .gpus
        .iter()
        .enumerate()
        .flat_map(|(node, gpu)| gpu.pods.iter().map(move |pod| (pod, node)))
        .collect();
    while places.len() > PODS {
        places.swap_remove(random.random_range(0..places.len()));
    }
    for (pod, node) in places {
        let pod = pod.trim_start_matches("default/");
        let (workload, _) = pod.rsplit_once('-').expect("a replica has a number");
        let stray = random.random_bool(0.01).then(|| random.random_range(0..plan.gpus.len()));
        let mut manifest = templates[&json!(workload)].clone();
        (manifest["apiVersion"], manifest["kind"]) = (json!("v1"), json!("Pod"));
        manifest["metadata"]["name"] = json!(pod);
        manifest["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": workload, "uid": workload, "controller": true}]);
        manifest["spec"]["nodeName"] = json!(name(stray.unwrap_or(node)));
        manifest["status"] = json!({"phase": "Running"});
        manifests.push(manifest);
    }
    let labels = json!({"tailgate.dev/gpu-model": fleet::GPU, "tailgate.dev/gpu-count": "1"});
    manifests.extend((0..plan.gpus.len()).map(|node| {
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name(node), "labels": labels},
            "status": {"capacity": {"nvidia.com/gpu": fleet::REPLICAS}},
        })
    }));
    fleet::advisor(&manifests)
}

fn main() {
    let (mut random, predictor) = (Xoshiro256PlusPlus::seed_from_u64(0), Predictor::default());
    for workloads in [5, 20, 100, 500] {
        let advisor = fleet::fleet(&mut random, vec![PODS / workloads; workloads]);
        let (started, cpu) = (Instant::now(), cpu_seconds());
        let plan = fleet::pack(&advisor);
        println!(
            "{workloads} workloads: {plan} {:.1?}, {:.1} s of CPU",
            started.elapsed(),
            cpu_seconds() - cpu
        );
        fleet::verify(&advisor, &plan, &predictor);
    }

    for workloads in [5, 20, 100] {
        let (advisor, started) = (decayed(&mut random, workloads), Instant::now());
        let advice = advisor.rebalance(true, None);
        println!(
            "{workloads} workloads, decayed: {advice} {} breaches stay; complete: {}; {:.1?}",
            advice.stuck.len(),
            advice.complete,
            started.elapsed()
        );
    }

    let (mut equal, mut worst) = (0, 0);
    for _ in 0..CASES {
        let advisor = fleet::small_fleet(&mut random, 10);
        let (plan, fewest) = (fleet::pack(&advisor), fleet::exhaustive(&advisor, &predictor));
        fleet::verify(&advisor, &plan, &predictor);
        assert!(plan.lower_bound <= fewest, "{plan} But {fewest} are enough.");
        equal += usize::from(plan.gpus.len() <= fewest);
        worst = worst.max(plan.gpus.len().saturating_sub(fewest));
    }
    println!(
        "up to 10 pods: as few GPUs as exhaustive search in {equal} of {CASES} cases; at worst {worst} more"
    );
    assert!(equal * 100 >= CASES * 95 && worst <= 1);
}
