//! Servers beside jobs that yield.

use std::time::Duration;

use itertools::Itertools;

use super::*;

fn job(time_to_yield_ms: f64) -> Tenant {
    Tenant::busy().yielding(Some(Duration::from_secs_f64(time_to_yield_ms / 1e3)))
}

fn added_ms(server: &Tenant, neighbours: &[Tenant]) -> f64 {
    estimate_ms(p99(server, neighbours)) - estimate_ms(p99(server, &[]))
}

/// Ten syncs, each after so much host time.
fn syncing(gap_ms: f64) -> Tenant {
    let fields = json!({"request.workMs": {"base": 1}, "request.segments": {"base": 10}});
    at(&invented(&(1.0 + 10.0 * gap_ms).to_string(), fields), 0.01).signalling()
}

#[test]
fn the_time_to_yield_is_the_measured_one_or_the_profiles_or_two_milliseconds() {
    let profiled = at(&invented("1", json!({"timeToYieldMs": 0.5})), "max");
    let time =
        |tenant: Tenant, measured| tenant.yielding(measured).time_to_yield().map(|time| time.as_micros());
    assert_eq!(time(Tenant::busy(), None), Some(2000));
    assert_eq!(time(profiled.clone(), None), Some(500));
    assert_eq!(time(profiled, Some(Duration::from_millis(7))), Some(7000));
    assert!([job(1.0), job(2.0), Tenant::busy(), Tenant::busy().signalling()].iter().all_unique());
}

#[test]
fn a_request_waits_for_a_wake_up_one_stretch_and_a_switch() {
    let server = at(&invented("1", json!({})), 0.01).signalling();
    assert_near(added_ms(&server, &[job(0.15)]), 0.1 + 0.15 + gpu().spec.switch_ms, 0.05);
}

#[test]
fn it_waits_again_only_after_a_host_gap_that_outlasts_the_lease() {
    let [short, long] = [0.2, 2.0].map(|gap_ms| added_ms(&syncing(gap_ms), &[job(0.5)]));
    assert!(short < 0.9 && (4.1..7.5).contains(&long), "{short}, {long}");
}

#[test]
fn a_long_kernel_takes_turns_with_the_server_until_it_ends() {
    let server = syncing(0.05);
    let [quick, slow, endless] = [0.5, 8.0, 1e6].map(|ms| added_ms(&server, &[job(ms)]));
    assert!(quick < 1.0 && (7.0..10.0).contains(&slow), "{quick}, {slow}");
    assert_near(endless, added_ms(&server, &busy(1)), 0.05);
}

#[test]
fn to_a_tenant_that_does_not_signal_the_job_is_always_busy() {
    let (server, other) = (measured("fft@200"), measured("encoder@100").signalling());
    let train = measured("train@max").yielding(None);
    assert_eq!(p99(&server, &[train, other.clone()]), p99(&server, &[Tenant::busy(), other]));
}

#[test]
fn signalling_changes_nothing_where_nobody_yields() {
    let signalling = |names| mix(names).into_iter().map(Tenant::signalling).collect_vec();
    let others = "encoder@100 decode@25 train@max";
    assert_eq!(p99(&signalling("fft@50")[0], &signalling(others)), p99(&measured("fft@50"), &mix(others)));
}

#[test]
fn another_job_a_slower_one_or_another_server_raises_the_bound() {
    let other = measured("fft@100").signalling();
    for server in mix("fft@1 fft@200 decode@25 resnet-eager@40").into_iter().map(Tenant::signalling) {
        let bound = |neighbours: &[Tenant]| upper_ms(p99(&server, neighbours));
        let rising = [bound(&[]), bound(&[job(0.5)]), bound(&[job(2.0)]), bound(&[job(2.0), job(2.0)])];
        // One percent is the sampling error of a queue.
        assert!(rising.is_sorted_by(|low, high| 0.99 * low <= *high), "{rising:?}");
        assert!(bound(&[job(2.0), other.clone()]) >= rising[2]);
    }
}

#[test]
fn a_search_covers_every_group_of_jobs_and_servers() {
    let server = measured("encoder@100").signalling();
    let candidates = [job(0.5), job(20.0), measured("fft@200").signalling(), measured("decode@10"), job(2.0)];
    let groups = candidates.iter().cloned().combinations(2);
    let worst_ms = groups.map(|group| upper_ms(p99(&server, &group))).fold(0.0, f64::max);
    let crowd = Crowd { fixed: Vec::new(), candidates: candidates.map(|own| vec![own]).into(), seats: 2 };
    for (factor, fits) in [(0.98, false), (1.02, true)] {
        let limit = Limit { df: None, latency: Some(Duration::from_secs_f64(factor * worst_ms / 1e3)) };
        let found = PREDICTOR.worst(gpu(), &server, &crowd, Measure::default(), limit, Effort::Thorough);
        assert_eq!(limit.allows(&found.unwrap().prediction), fits);
    }
}
