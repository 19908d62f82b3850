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
use tailgate_advisor::Advisor;
use tailgate_api::{Name, node::Node};
use tailgate_cluster::Inventory;
use tailgate_model::Predictor;

const CASES: usize = 100;
const PODS: usize = 5_000;

fn cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process can read its own usage");
    (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3
}

/// A packed cluster of which a third of the pods have ended, and one in a hundred has come to any node unchecked.
fn decayed(random: &mut Xoshiro256PlusPlus, workloads: usize) -> Inventory {
    let mut inventory = fleet::fleet(random, vec![PODS * 3 / 2 / workloads; workloads]);
    let (plan, name) = (fleet::pack(&inventory), |node: usize| Name::from(format!("gpu-{node:04}")));
    let places =
        plan.gpus.iter().enumerate().flat_map(|(node, gpu)| gpu.pods.iter().map(move |pod| (pod, node)));
    let places: HashMap<_, _> = places.collect();
    while inventory.pods.len() > PODS {
        inventory.pods.swap_remove(random.random_range(0..inventory.pods.len()));
    }
    for pod in &mut inventory.pods {
        let stray = random.random_bool(0.01).then(|| random.random_range(0..plan.gpus.len()));
        (pod.node, pod.started) = (Some(name(stray.unwrap_or(places[&pod.to_string()]))), true);
    }
    let node = Node::clone(&fleet::gpu([].into_iter()).node);
    inventory.nodes =
        (0..plan.gpus.len()).map(|number| Node { name: name(number), ..node.clone() }).collect();
    inventory
}

fn main() {
    let (mut random, predictor) = (Xoshiro256PlusPlus::seed_from_u64(0), Predictor::default());
    for workloads in [5, 20, 100, 500] {
        let inventory = fleet::fleet(&mut random, vec![PODS / workloads; workloads]);
        let (started, cpu) = (Instant::now(), cpu_seconds());
        let plan = fleet::pack(&inventory);
        println!(
            "{workloads} workloads: {plan} {:.1?}, {:.1} s of CPU",
            started.elapsed(),
            cpu_seconds() - cpu
        );
        fleet::verify(&inventory, &plan, &predictor);
    }

    for workloads in [5, 20, 100] {
        let (inventory, started) = (decayed(&mut random, workloads), Instant::now());
        let advice = Advisor::new(inventory, None).rebalance(true, None);
        println!(
            "{workloads} workloads, decayed: {advice} {} breaches stay; complete: {}; {:.1?}",
            advice.stuck.len(),
            advice.complete,
            started.elapsed()
        );
    }

    let (mut equal, mut worst) = (0, 0);
    for _ in 0..CASES {
        let inventory = fleet::small_fleet(&mut random, 10);
        let (plan, fewest) = (fleet::pack(&inventory), fleet::exhaustive(&inventory, &predictor));
        fleet::verify(&inventory, &plan, &predictor);
        assert!(plan.lower_bound <= fewest, "{plan} But {fewest} are enough.");
        equal += usize::from(plan.gpus.len() <= fewest);
        worst = worst.max(plan.gpus.len().saturating_sub(fewest));
    }
    println!(
        "up to 10 pods: as few GPUs as exhaustive search in {equal} of {CASES} cases; at worst {worst} more"
    );
    assert!(equal * 100 >= CASES * 95 && worst <= 1);
}
