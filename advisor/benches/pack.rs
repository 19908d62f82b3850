//! What the advisor's questions cost, how good its plans are, and what lending saves on random fleets.
//!
//! Every case starts with no prediction cached. Name parts to run only those: `cargo bench --bench pack -- top lending`.

#[path = "../tests/pack/fleet.rs"]
mod fleet;

use std::{collections::HashMap, time::Instant};

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use tailgate_advisor::pack::{Sizing, Strategy};
use tailgate_model::Predictor;

const CASES: usize = 100;
const PODS: usize = 5_000;

fn cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process can read its own usage");
    (usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3
}

/// A packed cluster of which a third of the pods have ended, and one in a hundred has come to any node unchecked.
fn decayed(random: &mut Xoshiro256PlusPlus, pods: usize, workloads: usize) -> Vec<Value> {
    let mut manifests = fleet::manifests(random, vec![pods * 3 / 2 / workloads; workloads]);
    manifests.push(fleet::stacking());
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
    while places.len() > pods {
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
    manifests.extend(
        (0..plan.gpus.len()).map(|node| fleet::node(&name(node), (1, fleet::REPLICAS), 64, &json!({}))),
    );
    manifests
}

/// Prints what `work` returns, and what it took.
fn timed(title: &str, work: impl FnOnce() -> String) {
    let (started, cpu) = (Instant::now(), cpu_seconds());
    let result = work();
    println!("{title}: {result} {:.1?}, {:.1} s of CPU", started.elapsed(), cpu_seconds() - cpu);
}

fn main() {
    let parts: [(_, fn(&mut Xoshiro256PlusPlus)); 6] = [
        ("pack", pack),
        ("shapes", shapes),
        ("rebalance", rebalance),
        ("top", top),
        ("lending", lending),
        ("exhaustive", exhaustive),
    ];
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (_, part) in
        parts.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|word| word == name))
    {
        part(&mut Xoshiro256PlusPlus::seed_from_u64(0));
    }
}

fn pack(random: &mut Xoshiro256PlusPlus) {
    for workloads in [5, 20, 100, 500] {
        let advisor = fleet::fleet(random, vec![PODS / workloads; workloads]);
        timed(&format!("{workloads} workloads"), || fleet::pack(&advisor).to_string());
    }
}

fn shapes(random: &mut Xoshiro256PlusPlus) {
    let shapes = [
        (1, 10, "4", ""),
        (1, 4, "3.9", ""),
        (2, 10, "7.5", ""),
        (4, 10, "14", "chosen"),
        (8, 10, "27", "chosen"),
    ];
    let nodes = shapes.map(|(gpus, replicas, price, allocation)| {
        let allocation = if allocation.is_empty() { "distributed" } else { allocation };
        let labels = json!({"tailgate.dev/price": price, "tailgate.dev/allocation": allocation});
        fleet::node(&format!("{gpus}x{replicas}"), (gpus, replicas), 24 * gpus, &labels)
    });
    for workloads in [5, 20] {
        let advisor = fleet::advisor(&fleet::manifests(random, vec![PODS / workloads; workloads]));
        timed(&format!("{workloads} workloads on five shapes"), || {
            advisor.pack(&fleet::offered(&nodes)).to_string()
        });
    }
}

fn rebalance(random: &mut Xoshiro256PlusPlus) {
    for (pods, workloads) in [(50, 10), (500, 100), (500, 10), (PODS, 100), (PODS, 5)] {
        let advisor = fleet::advisor(&decayed(random, pods, workloads));
        timed(&format!("{pods} pods of {workloads} workloads, decayed"), || {
            let advice = advisor.rebalance(true, None);
            format!("{advice} {} breaches stay; complete: {};", advice.stuck.len(), advice.complete)
        });
    }
}

/// About 100 nodes with 100 workloads, asked about as the two commands ask.
fn top(random: &mut Xoshiro256PlusPlus) {
    let manifests = decayed(random, 267, 100);
    timed("top", || {
        let advisor = fleet::advisor(&manifests);
        drop((advisor.placements(), advisor.namespaces(), advisor.unprofiled(), advisor.stale()));
        advisor.top().totals.to_string()
    });
    timed("report", || {
        let advisor = fleet::advisor(&manifests);
        format!("{} bytes,", advisor.report(&fleet::sizing(&advisor), jiff::Timestamp::UNIX_EPOCH).len())
    });
}

/// Fleets of the workloads of examples/lending, with other numbers, rates and budgets.
fn lending(random: &mut Xoshiro256PlusPlus) {
    const SERVERS: [(&str, f64); 4] = [("llm", 8.0), ("rerank", 30.0), ("route", 100.0), ("speech", 20.0)];
    let profiles = include_str!("../../examples/lending/profiles.yaml");
    let profiles: Vec<Value> = serde_saphyr::from_multiple(profiles).expect("the example is valid");
    let mut savings = Vec::new();
    for _ in 0..20 {
        let mut manifests = profiles.clone();
        for (class, rate) in SERVERS {
            let rate = rate * [0.5, 1.0, 1.0, 2.0].choose(random).expect("there are rates");
            let declared = json!({"tailgate.dev/class": format!("example-{class}"), "tailgate.dev/rate": rate.to_string()});
            let metadata = json!({"labels": {"app": class}, "annotations": declared});
            manifests.push(fleet::deployment(class, random.random_range(2..=10), &metadata));
            manifests.push(fleet::budget(class, [1.25, 1.5, 2.0, 3.0, 5.0][random.random_range(0..5)]));
        }
        for class in ["epochs", "lora"] {
            let labels =
                json!({"tailgate.dev/class": format!("example-{class}"), "tailgate.dev/yield": "true"});
            manifests.push(fleet::deployment(class, random.random_range(1..=10), &json!({"labels": labels})));
        }
        let advisor = fleet::advisor(&manifests);
        let plan = advisor.pack(&Sizing { lends: true, ..fleet::sizing(&advisor) });
        let pools = plan.strategy(Strategy::TWO_POOLS).expect("every plan has the row");
        println!(
            "{} GPUs against {}, at a batch work of {:.1}",
            plan.gpus.len(),
            pools.gpus,
            pools.batch_work
        );
        savings.push(100.0 - 100.0 * plan.gpus.len() as f64 / pools.gpus as f64);
    }
    savings.sort_by(f64::total_cmp);
    println!("lending saves {:.0} to {:.0}%, and {:.0}% at the median", savings[0], savings[19], savings[10]);
}

fn exhaustive(random: &mut Xoshiro256PlusPlus) {
    let predictor = Predictor::default();
    let (mut equal, mut worst) = (0, 0);
    for _ in 0..CASES {
        let advisor = fleet::small_fleet(random, 10);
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
