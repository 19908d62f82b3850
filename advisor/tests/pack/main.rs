//! Plans on random fleets.

mod fleet;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use tailgate_model::Predictor;
use tailgate_verdict::words::Ruling;

#[test]
fn a_small_fleet_gets_the_fewest_gpus_and_a_true_bound() {
    let (mut random, predictor) = (Xoshiro256PlusPlus::seed_from_u64(1), Predictor::default());
    for case in 0..6 {
        let advisor = fleet::small_fleet(&mut random, 7);
        let (plan, fewest) = (fleet::pack(&advisor), fleet::exhaustive(&advisor, &predictor));
        fleet::verify(&advisor, &plan, &predictor);
        assert_eq!((plan.gpus.len(), plan.lower_bound), (fewest, fewest), "case {case}");
    }
}

#[test]
fn a_large_fleet_keeps_every_budget_on_fewer_gpus_than_first_fit() {
    let predictor = Predictor::default();
    let (mut planned, mut first_fit) = (0, 0);
    for seed in 2..6 {
        let advisor = fleet::fleet(&mut Xoshiro256PlusPlus::seed_from_u64(seed), [700, 301, 55, 444]);
        let (plan, plain) = (fleet::pack(&advisor), fleet::first_fit(&advisor, &predictor));
        fleet::verify(&advisor, &plan, &predictor);
        println!("seed {seed}: {plan} First fit takes {plain}.");
        // Ten pods fill a GPU's slots.
        assert!((150..=plan.gpus.len()).contains(&plan.lower_bound), "seed {seed}: {plan}");
        assert!(plan.gpus.len() <= plain, "seed {seed}: {plan} First fit takes {plain}.");
        (planned, first_fit) = (planned + plan.gpus.len(), first_fit + plain);
    }
    assert!(planned * 100 <= first_fit * 95, "{planned} GPUs, and first fit takes {first_fit}");
}

#[test]
fn whatever_is_planned_is_admitted_on_those_nodes() {
    for seed in 0..10 {
        let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let replicas: Vec<_> = (0..4).map(|_| random.random_range(1..=6)).collect();
        let mut manifests = fleet::manifests(random, replicas);
        for workload in manifests.iter_mut().filter(|manifest| manifest["kind"] == "Deployment") {
            let pod = &mut workload["spec"]["template"];
            pod["spec"]["containers"][0]["resources"]["requests"] =
                json!({"cpu": *[1, 1, 12].choose(random).unwrap()});
            if random.random_bool(0.3) {
                pod["spec"]["nodeSelector"] = json!({"pool": *["a", "b"].choose(random).unwrap()});
            }
            if pod["metadata"]["annotations"]["tailgate.dev/rate"] == "max" {
                pod["metadata"]["labels"]["tailgate.dev/yield"] = random.random_bool(0.7).to_string().into();
            }
        }
        let pickers =
            [json!({}), json!({"tailgate.dev/allocation": "chosen"}), json!({"tailgate.dev/yield": "true"})];
        let shapes = ["a", "b"].map(|pool| {
            let mut labels = pickers[random.random_range(0..3)].clone();
            (labels["pool"], labels["tailgate.dev/price"]) =
                (pool.into(), random.random_range(3..30).to_string().into());
            let size = ([1, 2, 4][random.random_range(0..3)], [4, 10][random.random_range(0..2)]);
            fleet::node(pool, size, 32, &labels)
        });
        let plan = fleet::advisor(&manifests).pack(&fleet::offered(&shapes));
        assert!(plan.unmet.is_empty() && plan.lower_bound <= plan.gpus.len(), "seed {seed}: {plan:#?}");

        for nodes in &plan.nodes {
            let shape = &shapes[usize::from(&*nodes.shape == "b")];
            manifests.extend((0..nodes.count).map(|number| {
                let mut node: Value = shape.clone();
                node["metadata"]["name"] = format!("{}-{number:03}", nodes.shape).into();
                node
            }));
        }
        let placements = fleet::advisor(&manifests).placements();
        assert_eq!(placements.len(), plan.pods, "seed {seed}");
        let held = placements.iter().find(|pod| pod.verdict != Ruling::Admitted);
        assert!(held.is_none(), "seed {seed}: {:?} leave {held:#?}", plan.nodes);
    }
}
