//! Predictions from solo runs, against mixes measured on real GPUs. docs/benchmarks.md gives the figures.
//!
//! Each limit says how bad a figure may get, so a better model passes them all.

use std::fs;

use itertools::Itertools;
use serde_json::Value;

use crate::harness::tailgate;

struct Limits {
    median_error: f64,
    p90_error: f64,
    /// The least share of the latencies that lie under their bounds.
    under_upper: f64,
    breaches_admitted: f64,
    fits_refused: f64,
    /// The median error of the batch work's speeds.
    speed_error: f64,
}

fn check(capture: &str, limits: Limits) {
    // Where a bound is broken, `verify` exits 1.
    let report = tailgate(&format!("verify -o json captures/{capture}"), &[]).json();
    let summary = &report["summary"];
    let figure = |pointer: &str| summary.pointer(pointer).and_then(Value::as_f64).unwrap();
    let holds = [
        figure("/compared") > 0.0,
        figure("/medianError") <= limits.median_error,
        figure("/replayed/medianError") <= 1.5 * limits.median_error,
        figure("/p90Error") <= limits.p90_error,
        figure("/underUpper") >= limits.under_upper * figure("/compared"),
        figure("/budgets/breachesAdmitted") <= limits.breaches_admitted * figure("/budgets/breaches"),
        figure("/budgets/fitsRefused") <= limits.fits_refused * figure("/budgets/fits"),
        figure("/overloadsMissed") == 0.0,
        summary["speeds"]["medianError"].as_f64().is_none_or(|error| error <= limits.speed_error),
    ];
    assert!(holds.iter().all(|&holds| holds), "{holds:?} {summary}");
}

/// A test for each capture. Its figures are the fields of [`Limits`], in their order.
macro_rules! captures {
    ($($test:ident: $capture:literal, $median:literal, $p90:literal, $under:literal, $admitted:literal, $refused:literal, $speed:literal;)*) => {
        const CAPTURES: &[&str] = &[$($capture),*];
        $(#[test]
        fn $test() {
            let limits = Limits {
                median_error: $median,
                p90_error: $p90,
                under_upper: $under,
                breaches_admitted: $admitted,
                fits_refused: $refused,
                speed_error: $speed,
            };
            check($capture, limits);
        })*
    };
}

captures! {
    eight_pytorch_workloads: "h200", 0.06, 0.23, 0.93, 0.02, 0.1, 0.05;
    built_in_workloads_on_an_h200: "h200-builtins", 0.06, 0.25, 0.85, 0.02, 0.1, 0.05;
    built_in_workloads_on_an_h100: "h100-builtins", 0.07, 0.25, 0.9, 0.02, 0.1, 0.05;
    ladders_of_up_to_ten_tenants: "h100-ladders", 0.065, 0.2, 0.95, 0.02, 0.2, 0.05;
    servers_that_stream_and_batch: "h100-pytorch", 0.08, 0.2, 0.95, 0.02, 0.2, 0.05;
    public_servers_beside_a_trainer: "h200-servers", 0.08, 0.25, 0.95, 0.07, 0.2, 0.05;
    public_speech_servers: "h200-speech", 0.09, 0.22, 0.95, 0.03, 0.14, 0.05;
    public_servers_on_an_unsteady_host: "h200-stacks", 0.15, 0.6, 0.63, 0.42, 0.1, 0.05;
    launch_bound_servers_at_high_load: "h100-tagger", 0.1, 0.25, 0.9, 0.0, 0.23, 0.17;
    unseen_servers: "h200-unseen", 0.1, 0.3, 0.9, 0.02, 0.16, 0.05;
    unseen_servers_under_mps: "h200-mps2-unseen", 0.1, 0.2, 0.95, 0.0, 0.2, 0.06;
    built_in_workloads_under_mps_2: "h200-mps2", 0.06, 0.3, 0.95, 0.0, 0.12, 0.05;
    built_in_workloads_under_mps_4: "h200-mps4", 0.06, 0.2, 0.95, 0.0, 0.15, 0.05;
    servers_under_mps_2: "h200-mps2-servers", 0.1, 0.25, 0.97, 0.0, 0.2, 0.05;
    servers_under_mps_4: "h200-mps4-servers", 0.07, 0.2, 0.97, 0.0, 0.22, 0.05;
    public_servers_beside_jobs_that_yield: "h200-yielding-1", 0.14, 0.35, 0.95, 0.0, 0.16, 0.05;
    bursts_beside_jobs_that_yield: "h200-yielding-2", 0.19, 0.35, 0.65, 0.0, 0.1, 0.05;
    more_servers_beside_jobs_that_yield: "h200-yielding-3", 0.145, 0.2, 0.95, 0.0, 0.1, 0.05;
}

#[test]
fn every_shipped_capture_has_a_test() {
    let folders = fs::read_dir("captures").unwrap().flatten().filter(|entry| entry.path().is_dir());
    let names = folders.map(|folder| folder.file_name().into_string().unwrap());
    assert_eq!(names.filter(|name| !CAPTURES.contains(&name.as_str())).collect_vec(), [""; 0]);
}
