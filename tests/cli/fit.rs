//! `fit` and `verify`, on the real captures.

use std::fs;

use crate::harness::{part_of_capture, save, small_capture, tailgate};

#[test]
fn the_shipped_profiles_are_what_fit_makes_of_the_captures() {
    let shipped = [
        ("h100.yaml", "captures/h100-builtins"),
        ("h200-builtins.yaml", "captures/h200-builtins"),
        ("h200-mps2.yaml", "captures/h200-mps2"),
        ("h200-mps4.yaml", "captures/h200-mps4"),
        ("h200.yaml", "captures/h200-builtins captures/h200"),
    ];
    assert_eq!(fs::read_dir("profiles").unwrap().count(), shipped.len());
    for (file, captures) in shipped {
        let command = format!("fit --shipped {captures}");
        let same = tailgate(&command, &[]).ok() == fs::read_to_string(format!("profiles/{file}")).unwrap();
        assert!(same, "run: tailgate {command} > profiles/{file}");
    }
}

#[test]
fn mixes_that_exceed_the_model_fail_verify_and_widen_the_bound() {
    let capture = small_capture();
    let drawing = capture.path().join("verify.svg");
    assert!(tailgate("verify --svg", &[&drawing, capture.path()]).ok().ends_with("The bounds hold.\n"));
    assert!(fs::read_to_string(drawing).unwrap().contains("<circle"));

    // Beside gemm8k, every answer of fft@60 now comes 10 ms later.
    for file in ["29-0.csv", "57-0.csv"] {
        let compressed = fs::read(capture.path().join(format!("{file}.zst"))).unwrap();
        let rows = String::from_utf8(zstd::decode_all(&*compressed).unwrap()).unwrap();
        let later = rows.lines().skip(1).map(|row| {
            let cells: Vec<f64> = row.split(',').map(|cell| cell.parse().unwrap()).collect();
            format!("{},{},{}\n", cells[0] - 10.0, cells[1], cells[2])
        });
        save(&capture, file, &format!("arrival_ms,start_ms,end_ms\n{}", later.collect::<String>()));
    }
    let failed = tailgate("verify", &[capture.path()]);
    assert_eq!(failed.code, 1);
    assert!(
        failed.stdout.contains("OVER") && failed.stdout.contains("The bounds do not hold"),
        "{}",
        failed.stdout
    );

    let fitted = tailgate("fit", &[capture.path()]);
    assert!(fitted.stderr.starts_with("note: the bound of fft is widened 2."), "{}", fitted.stderr);
    assert_eq!(fitted.stdout.matches("widening:").count(), 1);
    assert_eq!(fitted.stdout.matches("measuredDF:").count(), 2);
    tailgate("verify -f", &[&save(&capture, "profiles.yaml", &fitted.ok()), capture.path()]).ok();
}

#[test]
fn verify_says_when_a_baseline_hides_a_df_and_when_a_bound_is_useless() {
    let capture = small_capture();
    let profiles = tailgate("fit", &[capture.path()]).ok();
    let verify =
        |profiles: String| tailgate("verify -f", &[&save(&capture, "p.yaml", &profiles), capture.path()]);

    // Every latency is under this bound, but the DFs are not under theirs.
    let slow = verify(profiles.replace("  class: fft\n", "  class: fft\n  overheadMs: 3\n"));
    assert_eq!(slow.code, 1);
    for words in
        ["DF OVER", " 0 over it by", "Baseline: fft@200 alone", "That makes its DFs too low", "unsafe"]
    {
        assert!(slow.stdout.contains(words), "{words}: {}", slow.stdout);
    }

    let wide = verify(profiles.replace("  request:\n", "  widening: 3\n  request:\n")).ok();
    assert!(wide.ends_with("most are too loose to be useful.\n"), "{wide}");
    let short = tailgate("verify --percentile p99.9", &[capture.path()]).ok();
    assert!(short.contains("a p99.9 takes 3000 samples") && short.ends_with("--max-time.\n"), "{short}");
}

#[test]
fn verify_gives_intervals_the_error_with_real_arrivals_and_speeds() {
    let capture = small_capture();
    let report = tailgate("verify -o json", &[capture.path()]).json();
    let paced = report["tenants"].as_array().unwrap().iter().find(|row| row["rate"] == 60).unwrap();
    let figure = |pointer: &str| paced.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(["/measured/atLeastMs", "/measured/ms", "/measured/atMostMs"].map(figure).is_sorted(), "{paced}");
    assert!(
        ["/measuredDfInterval/0", "/measuredDf", "/measuredDfInterval/1"].map(figure).is_sorted(),
        "{paced}"
    );
    assert!((figure("/replayedMs") / figure("/measured/ms") - 1.0).abs() < 0.1, "{paced}");

    let table = tailgate("verify", &[capture.path()]).ok();
    for words in
        ["REPLAYED", "PREDICTED-SPEED", "Error of the p99 with the real arrivals", "Error of the speeds"]
    {
        assert!(table.contains(words), "{words}: {table}");
    }
}

#[test]
fn a_capture_without_probes_verifies_yielding_and_makes_no_profile() {
    let verified = tailgate("verify -o json captures/h200-yielding-1", &[]);
    assert!(verified.stderr.contains("only its mixes with `,yield` are checked"), "{}", verified.stderr);
    let speeds = verified.json()["speeds"].as_array().unwrap().clone();
    assert!(speeds.len() == 9 && speeds.iter().all(|speed| speed["yield"] == true), "{speeds:?}");
    tailgate("fit captures/h200-yielding-1", &[]).assert_refused("there is no probe run");
}

#[test]
fn a_class_with_runs_missing_is_left_out_and_named() {
    let capture = part_of_capture(|kind, classes| match kind {
        "solo" => ["fft", "gemm8k"].contains(&classes[0]),
        "turns" => ["fft", "train"].contains(&classes[0]),
        kind => kind == "probe",
    });
    let fitted = tailgate("fit", &[capture.path()]);
    assert!(fitted.stderr.contains("gemm8k is left out: it has no turns run"), "{}", fitted.stderr);
    assert!(fitted.stderr.contains("train is left out: it has no solo run"), "{}", fitted.stderr);
    assert_eq!(fitted.ok().matches("kind: WorkloadProfile").count(), 1);
    tailgate("verify", &[capture.path()]).assert_refused("has no mix");
}

#[test]
fn what_cannot_be_fitted_is_refused_with_the_cause() {
    tailgate("fit captures/none", &[]).assert_refused("cannot read captures/none/capture.json");
    tailgate("fit", &[part_of_capture(|kind, _| kind == "turns").path()])
        .assert_refused("there is no probe run");
    let no_solos = part_of_capture(|kind, _| kind == "turns" || kind == "probe");
    tailgate("fit", &[no_solos.path()]).assert_refused("no class can be fitted");
    let probes = part_of_capture(|kind, _| kind == "probe");
    tailgate("fit captures/h100-builtins", &[probes.path()]).assert_refused("fit each GPU model by itself");
}
