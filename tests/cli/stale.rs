//! Pods that are not what their profile was measured with, and the shipped classes that can be mistaken.

use serde_json::{Value, json};
use tailgate_api::profile::CommandDigest;
use tailgate_sandbox::{GpuNode, TestPod, assert_says, deployment, find, server_profile};

use crate::harness::{H200, ask, budget, node, on, run, settings, small_capture, tailgate};

fn must_match(aspects: Value) -> Value {
    settings(json!({"profilesMustMatch": aspects}))
}

/// A server waits for the GPU of a budgeted one, which is as it was profiled.
fn cluster(aspects: Value, image: &str, argument: &str) -> Vec<Value> {
    let server = |name| TestPod::gpu(name).label("app", name).class("server", "50");
    vec![
        must_match(aspects),
        node("gpu"),
        server_profile("serve:1"),
        budget("agent", 3),
        on("gpu", server("agent").running("serve:1", &["--small"])),
        deployment(server("new").running(image, &[argument]), 1),
    ]
}

#[test]
fn a_stale_profile_shows_everywhere_and_changes_no_verdict() {
    for (image, argument, words) in [
        ("serve:2", "--small", "with the image serve:1 (not serve:2)."),
        ("serve:1", "--large", "with another command or other arguments."),
    ] {
        let manifests = cluster(json!([]), image, argument);
        let checked = ask(&["check"], &manifests)["pods"][0].take();
        assert_eq!(checked["verdict"], "admitted");
        assert_says(&checked["explanation"], &["Its profile is stale", words]);
        let advice = ["default/new (1 pod)", words, "tailgate profile deployment/new@50 -n default --apply"];
        assert_says(run(&["top"], &manifests).stdout, &advice);
        assert_says(&find(&ask(&["doctor"], &manifests)["checks"], "name", "stale")["findings"], &advice);
    }
    let current = cluster(json!(["Image", "Command"]), "docker.io/library/serve:1", "--small");
    assert_eq!(ask(&["top"], &current)["stale"], json!([]));
    assert_eq!(run(&["doctor"], &current).code, 0);
    assert_eq!(run(&["check"], &current).stderr, "");
}

#[test]
fn another_driver_is_stale_too() {
    let node = GpuNode::new("gpu").label("nvidia.com/cuda.driver-version.full", "535.1.2").manifest();
    let manifests = [node, on("gpu", TestPod::agent("agent"))];
    let difference = json!({"aspect": "Driver", "profiled": "580.178.04", "found": "535.1.2"});
    assert_eq!(ask(&["top"], &manifests)["stale"][0]["differences"], json!([difference]));
    assert_says(run(&["explain", "agent"], &manifests).stdout, &["the driver 580.178.04 (not 535.1.2)"]);
}

#[test]
fn a_profile_that_must_match_counts_as_none() {
    let manifests = cluster(json!(["Command"]), "serve:1", "--large");
    let explained = ask(&["explain", "deployment/new"], &manifests)["pods"][0].take();
    assert_eq!(explained["verdict"], "held");
    assert_says(
        &explained["explanation"],
        &["does not count (profilesMustMatch)", "does not match the profile"],
    );
    assert_says(&explained["suggestions"], &["Run `tailgate profile deployment/new@50"]);
    assert_eq!(ask(&["top"], &manifests)["unprofiled"][0]["workload"], "default/new");
    let gpus = |manifests: &[Value]| ask(&["advise", "pack"], manifests)["gpus"].as_array().unwrap().len();
    assert_eq!((gpus(&manifests), gpus(&cluster(json!(["Image"]), "serve:1", "--large"))), (2, 1));
    run(&["check"], &[must_match(json!(["Tag"]))]).assert_refused("Tag");
}

#[test]
fn fit_carries_the_digest_into_the_profile_and_no_value_of_the_command() {
    let capture = small_capture();
    let manifest = capture.path().join("capture.json");
    let digest = CommandDigest::of(["--api-key", "hush", "--small"]);
    let record = format!(
        r#""class":"mine","image":"serve:1","command":"serve --api-key hush --small","commandDigest":{}"#,
        json!(digest)
    );
    let recorded = std::fs::read_to_string(&manifest).unwrap().replace(r#""class":"fft""#, &record);
    std::fs::write(manifest, recorded).unwrap();
    let profiles = tailgate("fit", &[capture.path()]).ok();
    assert!(profiles.contains("serve --api-key *** --small") && !profiles.contains("hush"), "{profiles}");

    let mut manifests: Vec<Value> = serde_saphyr::from_multiple(&profiles).unwrap();
    let pod =
        |name, size| TestPod::gpu(name).class("mine", "9").running("serve:1", &["--api-key", "new", size]).0;
    manifests.extend([node("gpu"), pod("same", "--small"), pod("other", "--large")]);
    let stale = ask(&["top"], &manifests)["stale"].take();
    assert_eq!((&stale[0]["workload"], &stale[1]), (&json!("default/other"), &Value::Null));
}

#[test]
fn a_built_in_workload_has_a_class_that_cannot_be_mistaken() {
    let predict = |tenant| run(&["predict", tenant, H200, "-o", "json"], &[]);
    let solo_ms = |tenant| predict(tenant).json()["tenants"][0]["soloMs"].as_f64().unwrap();
    let [pytorch, built_in] = ["fft@200", "builtin-fft@200"].map(solo_ms);
    assert!((0.7..0.8).contains(&pytorch) && (0.4..0.5).contains(&built_in), "{pytorch} and {built_in}");
    for class in ["fft", "decode", "gemm8k"] {
        assert_says(predict(class).stderr, &["a PyTorch program", &format!("builtin-{class}")]);
    }
    assert_eq!(predict("gemm").stderr + &predict("builtin-fft").stderr, "");
    assert_eq!(tailgate("predict fft builtin-fft --gpu NVIDIA-H100-80GB-HBM3", &[]).stderr, "");
}

#[test]
fn a_profile_that_would_replace_a_shipped_one_is_warned_of() {
    let capture = small_capture();
    let manifest = capture.path().join("capture.json");
    let renamed = std::fs::read_to_string(&manifest).unwrap().replace("\"gemm8k\"", "\"mine\"");
    std::fs::write(manifest, renamed).unwrap();
    for command in ["fit", "profile --from"] {
        let warnings = tailgate(command, &[capture.path()]).stderr;
        assert_says(
            &warnings,
            &["fft replaces the shipped one for NVIDIA-H200, which is of a PyTorch program"],
        );
        assert_eq!(warnings.matches("replaces the shipped").count(), 1, "{warnings}");
    }
}

#[test]
fn an_image_of_another_repository_never_gets_the_class() {
    let checked = ask(&["check"], &cluster(json!([]), "team/train:1", "--small"))["pods"][0].take();
    assert_eq!(checked["verdict"], "held");
    assert_says(&checked["explanation"], &["(not team/train:1), so its profile does not count."]);
}

#[test]
fn an_everyday_name_gives_a_pod_no_shipped_profile() {
    let stored: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../profiles/h200.yaml")).unwrap();
    for class in ["decode", "encoder", "search", "train"] {
        // An earlier release has left its shipped profiles in the cluster.
        let manifests = [&stored[..], &[node("gpu"), TestPod::gpu("llm").class(class, "5").0]].concat();
        let checked = run(&["check", "--strict"], &manifests);
        assert_says(&checked.stdout, &[&format!("class \"{class}\" has no profile")]);
        assert_eq!((checked.code, run(&["doctor"], &manifests).code), (1, 1), "{class}");
        assert_says(run(&["predict", class, H200], &[]).ok(), &[class]);
    }
}
