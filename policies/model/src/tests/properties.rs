//! What must hold of any mix. The mixes are random and seeded.

use proptest::{
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::simulation::{Case, Enough, Simulation};

/// A class, at a rate that takes this share of the GPU alone, or back to back.
#[derive(Debug, Clone, Copy)]
struct Load(&'static str, Option<f64>);

impl Load {
    fn tenant(self) -> Tenant {
        let workload = H200.workload(&self.0.parse().unwrap(), gpu().setup()).unwrap();
        self.1.map_or_else(|| at(workload, "max"), |share| at(workload, share * 1e3 / workload.service_ms()))
    }
}

fn load() -> impl Strategy<Value = Load> {
    let classes =
        select(&["fft", "encoder", "bf16-8k", "gemm4k", "gemm8k", "decode", "resnet-eager", "train"][..]);
    let shares = select(&[Some(0.0001), Some(0.005), Some(0.02), Some(0.05), Some(0.1), None][..]);
    (classes, shares).prop_map(|(class, share)| Load(class, share))
}

fn loads() -> impl Strategy<Value = Vec<Load>> {
    prop::collection::vec(load(), 0..4)
}

fn tenants(loads: &[Load]) -> Vec<Tenant> {
    loads.iter().map(|load| load.tenant()).collect()
}

/// The upper bound, and the standard error of the simulation behind it.
fn bound_ms(subject: Load, others: &[Load], last: Option<Tenant>) -> (f64, f64) {
    let (subject, neighbours) =
        (subject.tenant(), tenants(others).into_iter().chain(last).collect::<Vec<_>>());
    let mut simulation =
        Simulation::new(gpu(), &subject, &neighbours.chunks(1).collect::<Vec<_>>(), Case::Worst);
    let capacity = simulation.rough_capacity();
    let worst = simulation.latency(Measure::default(), capacity, Enough::default());
    worst.map_or((f64::INFINITY, 0.0), |worst| (worst.upper_ms(), worst.standard_error_ms))
}

/// Whether one bound is at least another, but for sampling error and the width of the tally's buckets.
fn covers(high: (f64, f64), low: (f64, f64)) -> bool {
    1.02 * high.0 + 4.0 * high.1.hypot(low.1) >= low.0
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::with_cases(cases()) })]

    #[test]
    fn the_answer_depends_on_neither_order_nor_cache(subject in load(), others in loads()) {
        let (subject, mut others) = (subject.tenant(), tenants(&others));
        let first = p99(&subject, &others);
        others.reverse();
        prop_assert_eq!(first, Predictor::default().predict(gpu(), &subject, &others, Measure::default()));
    }

    #[test]
    fn a_tenant_is_cleared_just_when_its_bound_is_within_the_limit(subject in load(), others in loads(), more in load()) {
        let (subject, others) = (subject.tenant(), tenants(&[others, vec![more]].concat()));
        let bound = p99(&subject, &others).shared.map(|shared| shared.upper);
        let (crowd, remembering) = (Crowd { fixed: others, candidates: Vec::new(), seats: 0 }, Predictor::default());
        for factor in [3.0, 1.001, 0.999] {
            let limit = Limit { df: None, latency: Some(bound.unwrap_or(std::time::Duration::from_secs(3600)).mul_f64(factor)) };
            for predictor in [&Predictor::default(), &remembering] {
                let rough = predictor.rough_bound(gpu(), &subject, &crowd, Measure::default(), limit, Effort::Quick);
                let is_cleared = limit.allows(&rough.expect("it may simulate").prediction);
                prop_assert_eq!(is_cleared, bound.is_some() && factor > 1.0, "at {} of {:?}", factor, bound);
            }
        }
    }

    #[test]
    fn alone_df_is_exactly_one(subject in load(), percentile in select(&Percentile::ALL[..])) {
        let prediction = predict(&subject.tenant(), &[], percentile);
        prop_assert_eq!((prediction.df(), prediction.upper_df()), (Some(1.0), Some(1.0)));
    }

    #[test]
    fn solo_estimate_and_bound_are_in_order(subject in load(), others in loads()) {
        let prediction = p99(&subject.tenant(), &tenants(&others));
        prop_assert!(prediction.shared.is_none_or(|s| prediction.solo <= Some(s.estimate) && s.estimate <= s.upper));
    }

    #[test]
    fn one_more_neighbour_never_lowers_the_bound(subject in load(), others in loads(), more in load()) {
        let (before, after) = (bound_ms(subject, &others, None), bound_ms(subject, &others, Some(more.tenant())));
        prop_assert!(covers(after, before), "{before:?} fell to {after:?}");
    }

    #[test]
    fn a_busier_neighbour_never_lowers_the_bound(subject in load(), others in loads(), calm in load(), flat_out: bool) {
        let busier = Load(calm.0, calm.1.filter(|_| !flat_out).map(|share| 2.0 * share));
        let [before, after] = [calm, busier].map(|last| bound_ms(subject, &others, Some(last.tenant())));
        prop_assert!(covers(after, before), "{before:?} fell to {after:?}");
    }

    #[test]
    fn no_profiled_neighbour_costs_more_than_an_unknown_one(subject in load(), others in loads(), known in load()) {
        let [known, unknown] = [known.tenant(), Tenant::busy()].map(|last| bound_ms(subject, &others, Some(last)));
        prop_assert!(covers(unknown, known), "{known:?} is over {unknown:?}");
    }
}

/// Few by default, because each case is several simulations. `PROPTEST_CASES` asks for more.
fn cases() -> u32 {
    std::env::var("PROPTEST_CASES").ok().and_then(|cases| cases.parse().ok()).unwrap_or(24)
}

#[test]
fn the_extremes_that_a_profile_may_hold_end_without_a_panic() {
    let most = json!({"width": 1024, "growth": 1});
    let extremes = [
        invented("0.0001", json!({"request.workMs": {"base": 0}})),
        invented(
            "3600000",
            json!({"request.segments": {"base": 1e6, "slope": 1000}, "request.segmentsDoubt": 1000}),
        ),
        invented(
            "0.0001:4294967295 3600000:1",
            json!({"request.launchShare": 1, "request.workMs": {"base": 0}}),
        ),
        invented("1", json!({"stream": {"tokens": "100000", "token": pass("0.0001")}, "batching": most})),
        invented(
            "1",
            json!({"overheadMs": 3.6e6, "widening": 1000, "wakeUp": {"extraMs": 3.6e6, "halfAfterMs": 0.001}}),
        ),
    ];
    for (workload, rate) in itertools::iproduct!(&extremes, ["0.000001", "1000000000", "max"]) {
        let (extreme, usual) = (at(workload, rate), measured("fft@200"));
        for prediction in [p99(&extreme, &[usual.clone(), extreme.clone()]), p99(&usual, &[extreme])] {
            assert!(prediction.throughput.is_finite(), "{prediction:?}");
            assert!(prediction.df().is_none_or(|df| df >= 1.0 && df.is_finite()), "{prediction:?}");
        }
    }
}
