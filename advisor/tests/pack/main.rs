//! Plans on random fleets.

mod fleet;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use tailgate_model::Predictor;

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
fn a_large_fleet_keeps_every_budget() {
    let advisor = fleet::fleet(&mut Xoshiro256PlusPlus::seed_from_u64(2), [700, 301, 55, 444]);
    let plan = fleet::pack(&advisor);
    fleet::verify(&advisor, &plan, &Predictor::default());
    assert!((150..=plan.gpus.len()).contains(&plan.lower_bound), "{plan}");
    assert!(plan.gpus.len() < 1500, "{plan}");
}
