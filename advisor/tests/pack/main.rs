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
