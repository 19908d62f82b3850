//! Cases whose answer can be worked out by hand.

use tailgate_api::profile::Histogram;

use super::*;

const QUANTUM_MS: f64 = 2.091;
const SWITCH_MS: f64 = 0.1525;

#[test]
fn one_tenant_with_exponential_service_is_an_m_m_1_queue() {
    let samples = (0..100_000).map(|i| -(1.0 - (f64::from(i) + 0.5) / 100_000.0).ln()).map(|ms| ms.max(0.01));
    let workload = invented(&Histogram::of(samples).unwrap().to_string(), json!({}));
    for (load, percentile) in
        [(0.5, Percentile::P50), (0.3, Percentile::P95), (0.5, Percentile::P99), (0.7, Percentile::P99)]
    {
        let expected_ms = -(1.0 - percentile.fraction()).ln() / (1.0 - load);
        assert_near(estimate_ms(predict(&at(&workload, load * 1e3), &[], percentile)), expected_ms, 0.06);
    }
}

#[test]
fn one_tenant_with_constant_service_is_an_m_d_1_queue() {
    // Erlang's formula for the chance of waiting at most `wait`, with a service time of 1.
    let chance = |load: f64, wait: f64| {
        let term = |k: i32| {
            let x = load * (f64::from(k) - wait);
            x.powi(k) / (1..=k).map(f64::from).product::<f64>() * (-x).exp()
        };
        (1.0 - load) * (0..=wait as i32).map(term).sum::<f64>()
    };
    let workload = invented("1", json!({}));
    for (load, percentile) in [
        (0.6, Percentile::P50),
        (0.6, Percentile::P95),
        (0.3, Percentile::P99),
        (0.7, Percentile::P99),
        (0.3, Percentile::P999),
    ] {
        let mut waits = (0..).map(|step| f64::from(step) / 200.0);
        let wait = waits.find(|&wait| chance(load, wait) >= percentile.fraction()).unwrap();
        assert_near(estimate_ms(predict(&at(&workload, load * 1e3), &[], percentile)), 1.0 + wait, 0.05);
    }
}

#[test]
fn equal_tenants_with_long_requests_slow_down_by_1_07_times_their_number() {
    for service_ms in ["100", "60000"] {
        let tenant = at(&invented(service_ms, json!({})), "max");
        for count in [2, 3, 5, 10] {
            let prediction = p99(&tenant, &vec![tenant.clone(); count - 1]);
            assert_near(prediction.df().unwrap(), 1.07 * count as f64, 0.025);
        }
    }
}

#[test]
fn each_sync_waits_a_whole_round() {
    let tenant = at(&invented("4", json!({"request.segments": {"base": 8}})), "max");
    for count in [1, 3] {
        let round_ms = count as f64 * (QUANTUM_MS + SWITCH_MS) + SWITCH_MS;
        assert_near(estimate_ms(p99(&tenant, &busy(count))), 4.0 + 8.0 * round_ms, 0.01);
    }
}

#[test]
fn launch_bound_code_waits_about_one_round_in_all() {
    let eager = json!({"request.workMs": {"base": 1}, "request.launchShare": 1});
    let added_ms = estimate_ms(p99(&at(&invented("30", eager), 0.1), &busy(2))) - 30.0;
    assert!((1.0..2.0 * (QUANTUM_MS + SWITCH_MS) + 1.0).contains(&added_ms), "{added_ms}");
}

#[test]
fn a_seldom_request_waits_for_the_rest_of_a_quantum() {
    let tenant = at(&invented("0.2", json!({})), 0.01);
    for percentile in Percentile::ALL {
        let expected_ms = 0.2 + SWITCH_MS + percentile.fraction() * QUANTUM_MS;
        assert_near(estimate_ms(predict(&tenant, &busy(1), percentile)), expected_ms, 0.03);
    }
}

#[test]
fn a_seldom_tenant_is_sampled_beside_a_very_fast_one() {
    let (seldom, fast) = (at(&invented("1", json!({})), 0.01), at(&invented("0.01", json!({})), 30_000));
    let prediction = p99(&seldom, &[fast]);
    // A switch, its work, and the few short requests that were queued before it.
    assert!((1.0 + SWITCH_MS..1.25).contains(&estimate_ms(prediction)), "{prediction:?}");
    assert!(upper_ms(prediction) < 1.2 * estimate_ms(prediction), "{prediction:?}");
}

#[test]
fn a_rare_heavy_neighbour_reaches_only_the_percentiles_beyond_its_share_of_the_time() {
    let subject = at(&invented("0.02", json!({})), 5000);
    // It has the GPU for 0.4% of the time, with one request in five seconds.
    let rare = [at(&invented("20", json!({})), 0.2)];
    assert!(estimate_ms(p99(&subject, &rare)) < 0.1);
    let far_ms = estimate_ms(predict(&subject, &rare, Percentile::P999));
    assert!(far_ms > QUANTUM_MS, "{far_ms}");
}

#[test]
fn a_neighbour_whose_requests_last_for_minutes_counts_as_always_there() {
    let (subject, slow) = (measured("fft@200"), at(&invented("120000", json!({})), 0.001));
    assert_near(upper_ms(p99(&subject, &[slow])), upper_ms(p99(&subject, &busy(1))), 0.1);
}

#[test]
fn bursts_queue_behind_each_other() {
    let workload = invented("1", json!({}));
    let tenant = Tenant::profiled(workload, "1".parse().unwrap(), Burst::new(10.0).unwrap());
    // A request's place in its burst is geometric too.
    assert_near(estimate_ms(p99(&tenant, &[])), 0.01f64.ln() / 0.9f64.ln(), 0.08);
}

#[test]
fn dear_requests_set_the_tail_and_cheap_ones_the_median() {
    let tenant = at(&invented("0.2:970 21:30", json!({})), 0.1);
    assert!(estimate_ms(predict(&tenant, &busy(1), Percentile::P50)) < QUANTUM_MS);
    assert_near(estimate_ms(p99(&tenant, &busy(1))), 21.0 + 10.7 * (QUANTUM_MS + 2.0 * SWITCH_MS), 0.03);
}

#[test]
fn a_saturated_tenant_is_told_a_rate_that_it_sustains() {
    let workload = invented("1", json!({}));
    let capacity = 1e3 / (1.0 + 3.0 * (QUANTUM_MS + SWITCH_MS) + SWITCH_MS);
    let prediction = p99(&at(&workload, 200), &busy(3));
    assert!(prediction.solo.is_some() && prediction.shared.is_none());
    assert_near(prediction.throughput, capacity, 0.01);

    let rate = PREDICTOR.sustainable_rate(gpu(), &at(&workload, 200), &busy(3)).unwrap();
    assert!((0.75 * capacity..capacity).contains(&rate.per_second().unwrap()), "{rate}");
    assert!(p99(&at(&workload, rate), &busy(3)).shared.is_some());
}

#[test]
fn a_tenant_that_is_too_slow_alone_has_no_latency_and_fits_no_limit() {
    let prediction = p99(&measured("decode@200"), &[]);
    assert_eq!((prediction.solo, prediction.shared), (None, None));
    assert!(!Limit::default().allows(&prediction));
}
