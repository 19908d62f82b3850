//! Predictions from solo runs, against mixes measured on real GPUs. docs/benchmarks.md gives the figures.

use serde_json::Value;

use crate::harness::tailgate;

fn verified(capture: &str) -> Value {
    serde_json::from_str(&tailgate(&format!("verify -o json captures/{capture}"), &[]).ok()).unwrap()
}

#[track_caller]
fn assert_accurate(report: &Value, median_error: f64, under_upper: f64) {
    let (summary, figure) = (&report["summary"], |name: &str| report["summary"][name].as_f64().unwrap());
    assert!(figure("medianError") <= median_error, "{summary}");
    assert!(figure("underUpper") >= under_upper * figure("compared"), "{summary}");
    assert_eq!(figure("overloadsMissed"), 0.0);
}

/// Holds each budget against `upperDf`. At most 2% of the breaches, of those with enough samples, may be admitted.
#[track_caller]
fn assert_judges(report: &Value, budgets: [f64; 5], enough: u32, most_refused: f64) {
    let (mut admitted, mut refused) = (Vec::new(), Vec::new());
    for tenant in
        report["tenants"].as_array().unwrap().iter().filter(|t| t["measured"]["overloaded"] == false)
    {
        let upper_df = tenant["upperDf"].as_f64().unwrap();
        for budget in budgets {
            if tenant["measuredDf"].as_f64().unwrap() <= budget {
                refused.push(upper_df > budget)
            } else if tenant["measured"]["samples"].as_f64().unwrap() >= enough.into() {
                admitted.push(upper_df <= budget)
            }
        }
    }
    let share = |wrong: &[bool]| wrong.iter().filter(|&&wrong| wrong).count() as f64 / wrong.len() as f64;
    let (admitted, refused) = (share(&admitted), share(&refused));
    assert!(admitted <= 0.02 && refused <= most_refused, "{admitted} {refused}");
}

#[test]
fn eight_classes_in_thirty_mixes_on_an_h200() {
    let report = verified("h200");
    assert_accurate(&report, 0.065, 0.93);
    assert!(report["summary"]["p90Error"].as_f64().unwrap() <= 0.23, "{}", report["summary"]);
    assert_judges(&report, [1.5, 2.0, 3.0, 5.0, 10.0], 0, 0.08);
}

#[test]
fn public_serving_stacks_beside_a_trainer() {
    // One of its 45 latencies is far over its bound, so `verify` exits 1.
    let report = tailgate("verify -o json captures/h200-servers", &[]).json();
    assert_accurate(&report, 0.1, 0.93);
    assert!(report["summary"]["p90Error"].as_f64().unwrap() <= 0.4, "{}", report["summary"]);
    assert_judges(&report, [1.25, 1.5, 2.0, 3.0, 5.0], 300, 0.15);
    assert_eq!(report["summary"]["baselinesOff"], 0);
}

/// The model is known to do worse on these. They may get better, but not worse.
#[test]
fn speech_servers_and_other_stacks() {
    for (capture, median_error, under_upper, most_admitted) in
        [("h200-speech", 0.1, 0.92, 2.0), ("h200-stacks", 0.15, 0.68, 16.0)]
    {
        let summary = &tailgate(&format!("verify -o json captures/{capture}"), &[]).json()["summary"];
        let figure = |pointer: &str| summary.pointer(pointer).and_then(Value::as_f64).unwrap();
        assert!(figure("/medianError") <= median_error, "{summary}");
        assert!(figure("/underUpper") >= under_upper * figure("/compared"), "{summary}");
        assert!(figure("/budgets/breachesAdmitted") <= most_admitted, "{summary}");
    }
}

#[test]
fn servers_that_stream_and_batch_beside_a_training_loop() {
    let report = verified("h100-pytorch");
    assert_accurate(&report, 0.15, 0.9);
    assert!(
        report["tenants"].as_array().unwrap().iter().any(|tenant| tenant["metric"] == "TimeBetweenTokens")
    );
}

#[test]
fn ladders_of_up_to_ten_tenants() {
    let report = verified("h100-ladders");
    assert_accurate(&report, 0.065, 0.93);
    assert_judges(&report, [1.5, 2.0, 3.0, 5.0, 10.0], 0, 0.13);
}

#[test]
fn servers_and_built_in_workloads_under_mps() {
    for (capture, most_refused) in [("h200-mps2-servers", 0.2), ("h200-mps4-servers", 0.32)] {
        let report = verified(capture);
        assert_accurate(&report, 0.1, 0.97);
        assert_judges(&report, [1.25, 1.5, 2.0, 3.0, 5.0], 0, most_refused);
        let count = |name: &str| report["summary"]["budgets"][name].as_f64().unwrap();
        assert!(count("breaches") > 0.0 && count("breachesAdmitted") == 0.0);
        assert!(count("fitsRefused") <= most_refused * count("fits"));
    }
}
