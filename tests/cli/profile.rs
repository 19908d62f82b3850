//! `tailgate profile` from outside, without a GPU. Whole experiments are tested in profiler/tests.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::Value;
use tailgate_sandbox::Ran;
use tempfile::TempDir;

use crate::harness::command;

const CAPTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/captures/h100-builtins");

fn profile(folder: &Path, arguments: &[&str]) -> Result<Ran> {
    Ok(command().current_dir(folder).arg("profile").args(arguments).output()?.into())
}

#[test]
fn what_cannot_run_says_why_and_writes_nothing() -> Result<()> {
    let folder = TempDir::new()?;
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/workloads/workloads.yaml");
    for (arguments, expected) in [
        // No machine has this GPU: either the driver is missing, or the device.
        (&["fft", "gemm", "--device", "GPU-none"][..], "error: found no "),
        (&["-f", examples, "--device", "GPU-none"], "error: found no "),
        (&[], "name what to profile"),
        (&["ftt"], "ftt: no such workload"),
        (&["--mix", "fft"], "a mix needs two tenants or more"),
        (&["fft,yield", "gemm,yield"], "has no server to yield to"),
        (&["fft@10", "gemm,yield", "--sharing", "mps:2"], "`,yield` cannot be measured under MPS"),
        (&["fft@10", "gemm,yield", "--node", "gpu-1"], "`,yield` cannot be measured with --node"),
        (&["fft", "--ladder", "11"], "11 is not in 1..=10"),
        (&["fft", "--max-time", "0s"], "--max-time must be from 100ms to 1h"),
        (&["fft", "--out", CAPTURE], "already holds a capture"),
        (&["-f", "absent.yaml"], "cannot read absent.yaml"),
        (&["-f", examples, "training@5"], "a batch command takes no requests"),
        (&["--", "true"], "name your workload's class first"),
        (&["fft", "--body", "{}"], "which needs --url"),
        (&["fft", "-n", "agents"], "need --node, or a workload such as deployment/router"),
        (
            &["service/router@5"],
            "Write deployment/NAME, statefulset/NAME, job/NAME, cronjob/NAME or pod/NAME",
        ),
        (&["deployment/router@fast"], "\"fast\" is not a rate"),
        (&["deployment/router", "gemm"], "deployment/router is profiled alone"),
        (&["a", "--url", "http://127.0.0.1:1", "--ladder", "2"], "a cannot run twice in a mix"),
        (&["a", "--url", "http://127.0.0.1:1", "-H", "a"], "--header: write it as 'Name: value'"),
    ] {
        profile(folder.path(), arguments)?.assert_refused(expected);
        assert_eq!(fs::read_dir(folder.path())?.count(), 0);
    }
    Ok(())
}

#[test]
fn a_capture_becomes_figures_a_report_and_profiles() -> Result<()> {
    let folder = TempDir::new()?;
    let capture = folder.path().join("capture");
    fs::create_dir(&capture)?;
    for file in fs::read_dir(CAPTURE)? {
        let file = file?;
        fs::write(capture.join(file.file_name()), fs::read(file.path())?)?;
    }
    let read = |name: &str| fs::read_to_string(capture.join(name));
    let with_markup = read("capture.json")?.replace("built-in fft", "<script>alert(1)</script>");
    fs::write(capture.join("capture.json"), with_markup)?;

    let stdout = profile(folder.path(), &["--from", "capture", "-o", "json"])?.ok();
    assert_eq!(stdout, read("summary.json")?);
    let summary: Value = serde_json::from_str(&stdout)?;
    let rows = summary["rows"].as_array().context("no rows")?;
    assert_eq!(read("summary.csv")?.lines().count(), 1 + rows.len());
    let fft = rows.iter().find(|row| row["mix"] == "fft@200 + gemm@max").context("no such mix")?;
    assert!(fft["df"].as_f64() > Some(10.0) && fft["eventDf"].as_f64() < Some(1.0), "{fft}");
    assert!(read("profiles.yaml")?.contains("kind: WorkloadProfile"));

    let page = read("report.html")?.replace("xmlns=\"http://www.w3.org/2000/svg\"", "");
    assert!(page.contains("&lt;script&gt;alert(1)") && page.contains("<svg"));
    assert!(page.contains("Batch work") && summary["speeds"][0]["speed"].as_f64() < Some(1.0));
    for outside in ["<script", "http:", "https:", "src=", "href=", "NaN"] {
        assert!(!page.contains(outside), "the page has {outside}");
    }
    Ok(())
}
