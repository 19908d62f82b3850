use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::*;
use crate::capture::{Device, Sample};

/// Thirty seconds of a serial server at 20 requests a second. A request's cost follows from its number and its arrival.
fn solo(cost_ms: impl Fn(usize, f64) -> f64) -> Run {
    let mut tenant = Tenant::new("a".parse().unwrap(), "20".parse().unwrap());
    let (mut random, mut arrival_ms, mut end_ms) = (Xoshiro256PlusPlus::seed_from_u64(1), 0.0, 0.0_f64);
    while arrival_ms < 29_000.0 {
        arrival_ms += 50.0 * random.sample::<f64, _>(Exp1);
        end_ms = end_ms.max(arrival_ms) + cost_ms(tenant.requests.len(), arrival_ms);
        tenant.requests.push(Request { arrival_ms, start_ms: arrival_ms, end_ms, ..Request::default() });
    }
    tenant.named = true;
    Run::new(Kind::Solo, 30.0, vec![tenant])
}

fn capture(runs: Vec<Run>) -> Capture {
    let mut capture = Capture::new(Device { product: "T4".into(), driver: None, memory: None }, None);
    capture.runs = runs;
    capture
}

fn cause(run: &Run) -> Option<String> {
    Unsteady::of(run, &capture(Vec::new())).map(|cause| cause.to_string())
}

/// The number of requests that are left, and the slowest of them.
fn left(run: Run) -> (usize, f64) {
    let (steady, _) = capture(vec![run]).steady();
    let latencies = steady.runs.iter().flat_map(|run| &run.tenants[0].requests).map(Request::response_ms);
    (latencies.clone().count(), latencies.fold(0.0, f64::max))
}

#[test]
fn a_few_stalls_are_cut_out_with_the_queues_that_they_left() {
    let run = solo(|number, _| if [100, 250, 500].contains(&number) { 700.0 } else { 5.0 });
    assert_eq!(cause(&run).unwrap(), "it stalled for 700 ms");
    let (count, slowest_ms) = left(run);
    assert!(count > 500 && slowest_ms < 20.0, "{count}, {slowest_ms}");
}

#[test]
fn compilations_die_away_and_what_keeps_coming_is_the_servers_own() {
    assert!(left(solo(|number, _| if number % 20 == 0 && number < 200 { 300.0 } else { 5.0 })).1 < 20.0);
    let regular = solo(|number, _| if number % 50 == 0 { 300.0 } else { 5.0 });
    assert_eq!(cause(&regular), None);
    assert!(left(regular).1 >= 300.0);
}

#[test]
fn a_rare_request_that_keeps_the_gpu_busy_is_no_stall() {
    let mut run = solo(|number, _| if number == 100 { 700.0 } else { 5.0 });
    let dear = run.tenants[0].requests[100].clone();
    let sample = |tick: u32| {
        let at_ms = f64::from(tick) * 100.0;
        let percent = if (dear.start_ms..dear.end_ms).contains(&at_ms) { 100.0 } else { 10.0 };
        Sample { at_ms, utilisation_percent: Some(percent), ..Sample::default() }
    };
    run.samples = (0..300).map(sample).collect();
    assert_eq!(cause(&run), None);
}

#[test]
fn a_slow_stretch_is_cut_out_and_requests_of_unequal_cost_are_not() {
    let slow = solo(|_, at_ms| if (10e3..19e3).contains(&at_ms) { 9.0 } else { 5.0 });
    assert_eq!(cause(&slow).unwrap(), "it ran 1.8 times slower than usual");
    let (count, slowest_ms) = left(slow);
    assert!((300..450).contains(&count), "{count}, {slowest_ms}");
    assert_eq!(cause(&solo(|number, _| [2.0, 9.0, 20.0][number * 7 % 11 % 3])), None);
}

#[test]
fn a_whole_run_can_be_slow_against_the_others() {
    let (usual, slow) = (solo(|_, _| 4.0), solo(|_, _| 12.0));
    assert_eq!(cause(&slow), None);
    assert!(matches!(
        Unsteady::of(&slow, &capture(vec![usual])),
        Some(Unsteady::Slowed { factor: 2.9..3.1 })
    ));
}

#[test]
fn requests_that_are_sent_late_show_a_starved_host() {
    let mut run = solo(|_, _| 5.0);
    run.tenants[0].requests.iter_mut().step_by(3).for_each(|request| request.arrival_ms -= 80.0);
    assert!(cause(&run).unwrap().starts_with("the host is starved of CPU"));
    assert_eq!(left(run).0, 0);
}
