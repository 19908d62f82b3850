use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::*;
use crate::capture::Activity;

/// One server with exponential service times of 1 ms, and Poisson arrivals at `load` a millisecond.
fn queue(seed: u64, load: f64, seconds: f64) -> Tenant {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut tenant = Tenant::new("a".parse().unwrap(), Rate::paced(1e3 * load).unwrap());
    let (mut arrival_ms, mut end_ms) = (0.0, 0.0);
    loop {
        arrival_ms += random.sample::<f64, _>(Exp1) / load;
        let start_ms = arrival_ms.max(end_ms);
        end_ms = start_ms + random.sample::<f64, _>(Exp1);
        if end_ms > seconds * 1e3 {
            return tenant;
        }
        tenant.requests.push(Request { arrival_ms, start_ms, end_ms, ..Request::default() });
    }
}

#[test]
fn the_interval_holds_the_true_p99_of_a_queue() {
    let load = 0.5;
    let true_p99 = 100f64.ln() / (1.0 - load);
    let holds = |seed: &u64| {
        let latencies = queue(*seed, load, 10.0).requests.iter().map(Request::response_ms).collect_vec();
        let p99 = Estimate::of(&latencies, 0.99).unwrap();
        (p99.low..p99.high.unwrap()).contains(&true_p99)
    };
    let held = (0..100).filter(holds).count();
    assert!(held >= 88, "{held} of 100");
}

#[test]
fn few_samples_bound_no_p99() {
    assert_eq!(Estimate::of(&[], 0.99), None);
    let few = Estimate::of(&[1.0; 367], 0.99).unwrap();
    assert!(few.high.is_none() && !few.is_within(100.0));
    let enough = Estimate::of(&[1.0; 368], 0.99).unwrap();
    assert!(enough.is_within(0.01) && !enough.is_within(0.0));
}

#[test]
fn a_queue_that_grows_is_told_from_a_long_one() {
    for seed in 0..10 {
        assert!(keeps_up(&queue(seed, 0.9, 5.0), 5.0));
        assert!(keeps_up(&queue(seed, 0.001, 5.0), 5.0));
        assert!(!keeps_up(&queue(seed, 1.15, 5.0), 5.0));
        assert!(!keeps_up(&queue(seed, 5.0, 5.0), 5.0));
    }
}

#[test]
fn a_mix_is_held_against_the_solo_run_at_the_same_rate() {
    let tenant = |rate: &str, count, ms, gpu_ms| {
        let mut tenant = Tenant::new("a".parse().unwrap(), rate.parse().unwrap());
        tenant.requests = vec![Request { end_ms: ms, gpu_ms: Some(gpu_ms), ..Request::default() }; count];
        tenant
    };
    let mut capture = Capture::new(Device { product: "T4".into(), driver: None, memory: None }, None);
    capture.runs = vec![
        Run::new(Kind::Solo, 1.0, vec![tenant("max", 1000, 1.0, 1.0)]),
        Run::new(Kind::Solo, 1.0, vec![tenant("10", 10, 2.0, 1.0)]),
        Run::new(Kind::Mix, 2.0, vec![tenant("10", 15, 8.0, 0.5), tenant("10", 15, 8.0, 0.5)]),
        Run::new(Kind::Mix, 2.0, vec![tenant("500", 0, 0.0, 0.0), tenant("max", 1000, 3.0, 1.0)]),
    ];
    let summary = Summary::of(&capture);
    let lines = summary.rows[2..].iter().map(|row| row.cells().join(" | ")).collect_vec();
    let expected = [
        "2 × a@10 | a@10 | 8 | 8 | 8 | too few | 1 | 7.5 | -25.0% | 4 | 0.5",
        "a@500 + a@max | a@500 | - | - | - | too few | - | 0 | - | saturated | -",
        "a@500 + a@max | a@max | 3 | 3 | 3 | 3 to 3 | 1 | 500 | -50.0% | 3 | 1",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn a_speed_is_requests_or_launches_against_those_alone() {
    let builtin = |count| {
        let mut tenant = Tenant::new("a".parse().unwrap(), Rate::MAX);
        tenant.requests = vec![Request { end_ms: 1.0, ..Request::default() }; count];
        tenant
    };
    let command = |launches_per_second, busy_share| {
        let mut tenant = Tenant::new("b".parse().unwrap(), Rate::MAX);
        (tenant.batch, tenant.yields) = (true, true);
        tenant.activity = Some(Activity { launches_per_second, busy_share, time_to_yield_ms: Some(0.5) });
        tenant
    };
    let mut capture = Capture::new(Device { product: "T4".into(), driver: None, memory: None }, None);
    capture.runs = vec![
        Run::new(Kind::Solo, 1.0, vec![builtin(100)]),
        Run::new(Kind::Solo, 1.0, vec![command(1000.0, 0.0)]),
        Run::new(Kind::Mix, 2.0, vec![builtin(80), builtin(100)]),
        Run::new(Kind::Mix, 2.0, vec![queue(0, 0.1, 2.0), command(800.0, 0.2)]),
    ];
    let summary = Summary::of(&capture);
    let expected = [
        "alone | b,yield | 100% | 0% | 0.5 ms",
        "2 × a@max | a@max | 45% | - | -",
        "a@100 + b,yield | b,yield | 80% | 20% | 0.5 ms",
    ];
    assert_eq!(summary.speeds.iter().map(|speed| speed.cells().join(" | ")).collect_vec(), expected);
}
