//! Servers that batch and stream, batch commands, and where the bound is wide.

use itertools::Itertools;
use tailgate_api::units::{Metric, Rate};

use super::*;

fn streaming(batching: Value) -> Arc<Workload> {
    invented("5", json!({"stream": {"tokens": "11", "token": pass("1")}, "batching": batching}))
}

fn median_ms(tenant: &Tenant, neighbours: &[Tenant], metric: Metric) -> f64 {
    estimate_ms(PREDICTOR.predict(gpu(), tenant, neighbours, Measure { metric, percentile: Percentile::P50 }))
}

#[test]
fn a_stream_has_three_latencies_and_each_token_waits_a_round() {
    let tenant = at(&streaming(Value::Null), 0.1);
    for (metric, expected_ms) in Metric::ALL.into_iter().zip([15.0, 5.0, 1.0]) {
        assert_near(median_ms(&tenant, &[], metric), expected_ms, 0.01);
    }
    assert_near(median_ms(&tenant, &busy(2), Metric::TimeBetweenTokens), 1.0 + gpu().round_ms(2), 0.01);
}

#[test]
fn batching_lets_a_server_keep_up_until_its_batch_is_full() {
    let solo = |width: u32, rate| p99(&at(&streaming(json!({"width": width, "growth": 0})), rate), &[]).solo;
    assert!(solo(1, 100).is_none());
    assert!(solo(8, 100).is_some());
    assert!(solo(8, 600).is_none());
}

#[test]
fn a_new_thread_slows_the_request_that_is_under_way() {
    let latencies_ms = |batching: Value| {
        let workload =
            invented("10", json!({"request.workMs": {"base": 0, "slope": 0}, "batching": batching}));
        let draft = calibration::Draft::new(gpu(), &workload.spec).unwrap();
        draft.replay_beside_probes_ms(0, Rate::paced(1.0).unwrap(), &[0.0, 4.0], Metric::Response)
    };
    // They share the 12 ms in which both are under way, and the second ends when it would in a queue.
    let pool = latencies_ms(json!({"width": 4, "growth": 1, "threadSlowdown": 1}));
    let queue = latencies_ms(json!({"width": 4, "growth": 1}));
    for (found_ms, expected_ms) in pool.into_iter().chain(queue).zip_eq([16.0, 16.0, 10.0, 16.0]) {
        assert_near(found_ms, expected_ms, 0.01);
    }
}

#[test]
fn requests_that_join_singly_wait_for_each_other() {
    let first_token_ms = |singly: bool| {
        let tenant = at(&streaming(json!({"width": 16, "growth": 0, "joinSingly": singly})), 120);
        estimate_ms(PREDICTOR.predict(
            gpu(),
            &tenant,
            &[],
            Measure { metric: Metric::TimeToFirstToken, ..Measure::default() },
        ))
    };
    assert_near(first_token_ms(false), 10.0, 0.03);
    assert!(first_token_ms(true) > 20.0);
}

#[test]
fn a_prefill_delays_the_next_token_unless_they_share_a_pass() {
    let between_ms = |shared: bool| {
        let workload =
            detailed(&streaming(json!({"width": 64, "growth": 0})), json!({"prefillWithDecode": shared}));
        let measure = Measure { metric: Metric::TimeBetweenTokens, ..Measure::default() };
        estimate_ms(PREDICTOR.predict(gpu(), &at(&workload, 100), &[], measure))
    };
    assert_near(between_ms(true), 5.0, 0.01);
    assert!(between_ms(false) > 10.0);
}

#[test]
fn a_timer_holds_a_batch_open_until_it_is_full() {
    let workload =
        invented("5", json!({"request.workMs": {"base": 1}, "batching": {"width": 2, "growth": 0}}));
    let timed = detailed(&workload, json!({"batchTimerMs": 4}));
    assert_near(median_ms(&at(&timed, 0.1), &[], Metric::Response), 5.0, 0.01);
    // Full batches take 1 ms, where without a timer all 5 ms are work.
    assert!(median_ms(&at(&timed, 1000), &[], Metric::Response) < 3.0);
    assert_eq!(p99(&at(&workload, 1000), &[]).solo, None);
}

#[test]
fn launching_lies_in_the_one_segment_that_has_work() {
    let fields = json!({
        "request.segments": {"base": 5},
        "request.workMs": {"base": 1},
        "request.launchShare": 1,
        "request.longestShare": 1,
    });
    // Spread over the five segments, the 10 ms would all hide in their waits.
    let ms = median_ms(&at(&invented("11", fields), "max"), &busy(1), Metric::Response);
    assert!(ms > 10.0 + 4.0 * gpu().round_ms(1), "{ms}");
}

#[test]
fn a_batch_commands_busy_share_lowers_the_estimate_and_not_the_bound() {
    let job = invented("50", json!({"batch": true}));
    let beside = |job| {
        p99(
            &at(&invented("400", json!({"stream": {"tokens": "1", "token": pass("1")}})), "max"),
            &[at(job, "max")],
        )
    };
    let paced = detailed(&job, json!({"busyShare": 0.2}));
    let (full, paced) = (beside(&job), beside(&paced));
    assert!(estimate_ms(paced) < 0.8 * estimate_ms(full), "{paced:?} {full:?}");
    assert_near(upper_ms(paced), upper_ms(full), 0.01);
}

#[test]
fn overhead_delays_a_request_and_no_other() {
    let with = |overhead_ms: f64| {
        estimate_ms(p99(&at(&invented("1", json!({"overheadMs": overhead_ms})), 500), &[]))
    };
    assert_near(with(10.0), with(0.0) + 10.0, 0.02);
}

#[test]
fn a_batch_command_has_no_latency_and_no_rate_but_takes_its_turns() {
    let job = invented("50", json!({"batch": true}));
    assert!(Metric::ALL.iter().all(|&metric| !job.has(metric)));
    assert_eq!(p99(&at(&job, "max"), &[]).solo, None);
    assert_eq!(at(&job, 0.01), at(&job, "max"));
    let agent = measured("fft@60");
    assert_near(estimate_ms(p99(&agent, &[at(&job, 0.01)])), estimate_ms(p99(&agent, &busy(1))), 0.1);
}

#[test]
fn the_bound_is_wider_where_the_doubt_is_real() {
    let width = |service_ms: &str, fields: Value, rate: u32| {
        let prediction = p99(&at(&invented(service_ms, fields), rate), &busy(1));
        upper_ms(prediction) / estimate_ms(prediction)
    };
    let known = "9:500 11:500";
    let usual = width(known, json!({}), 5);
    assert!(usual < 1.25, "{usual}");
    let far = json!({"solo": [{"rate": 0.1, "requests": 1000, "p50Ms": 10, "p99Ms": 11}]});
    let unsure = json!({"request.segmentsDoubt": 8});
    for (doubt, wider) in [
        ("few samples", width("9:2 11:2", json!({}), 5)),
        ("a rate far from those measured", width(known, far, 5)),
        (
            "slow requests that the probe did not see",
            width("1:980 40:20", json!({"request.workMs": {"base": 1}}), 5),
        ),
        ("close to saturation", width(known, json!({}), 39)),
        ("syncs that launching may hide", width(known, unsure, 5)),
        ("measured mixes above the model", width(known, json!({"widening": 1.5}), 5)),
    ] {
        assert!(wider > 1.04 * usual, "{doubt}: {wider}, against {usual}");
    }
}

#[test]
fn the_bound_does_not_count_on_host_time_hiding_in_the_wait() {
    let tenant = at(
        &invented("16.8", json!({"request.segments": {"base": 8}, "request.workMs": {"base": 0.8}})),
        "max",
    );
    let prediction = p99(&tenant, &busy(1));
    assert_near(estimate_ms(prediction), 0.8 + 8.0 * gpu().round_ms(1), 0.01);
    assert!(upper_ms(prediction) > 0.8 + 8.0 * (2.0 + gpu().round_ms(1) / 2.0), "{prediction:?}");
}

#[test]
fn at_the_power_limit_a_servers_work_takes_longer_as_far_as_its_neighbours_fill_the_gpu() {
    let (cool, job) = (invented("20", json!({})), |fields| {
        at(&invented("50", fields), "max").yielding(Some(Default::default()))
    });
    let (server, hot) = (at(&cool, 0.01).signalling(), json!({"throttling": 1.2}));
    let [beside_cool, beside_hot] =
        [json!({}), hot.clone()].map(|fields| estimate_ms(p99(&server, &[job(fields)])));
    assert_near(beside_hot / beside_cool, 1.2, 0.01);

    let [cool, hot] = [cool.clone(), detailed(&cool, hot)].map(|workload| at(&workload, 0.01));
    let ratio = |neighbours: &[Tenant]| upper_ms(p99(&hot, neighbours)) / upper_ms(p99(&cool, neighbours));
    assert_eq!(ratio(&[]), 1.0);
    assert_near(ratio(&mix("fft@10")), 1.0, 0.02);
    assert_near(ratio(&busy(1)), 1.2, 0.05);
}

#[test]
fn gpu_work_that_a_batch_hides_in_its_launching_counts_beside_others() {
    let server = |work_growth: f64| {
        let batching = json!({"width": 4, "growth": 0, "workGrowth": work_growth});
        let fields = json!({"request.workMs": {"base": 2}, "request.launchShare": 1, "batching": batching});
        at(&invented("10", fields), 250)
    };
    let [sharing, own] = [0.0, 1.0].map(|work_growth| p99(&server(work_growth), &busy(2)));
    assert_eq!(sharing.solo, own.solo);
    assert!(estimate_ms(own) > 1.5 * estimate_ms(sharing), "{own:?} {sharing:?}");
}
