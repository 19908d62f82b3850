//! MPS, on the shipped profiles and the real captures.

use std::fs;

use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, items};
use tempfile::TempDir;

use crate::harness::{H200, ask, budget, on, run, save, tailgate};

/// The first tenant's row.
fn predicted(sharing: &str, tenants: &str) -> Value {
    let arguments = ["predict", H200, "--sharing", sharing].into_iter().chain(tenants.split(' '));
    ask(&arguments.collect::<Vec<_>>(), &[])["tenants"][0].take()
}

fn figure(row: &Value, name: &str) -> f64 {
    row[name].as_f64().unwrap()
}

fn mps_node(replicas: u32) -> Value {
    GpuNode { replicas, ..GpuNode::new("a") }.label("nvidia.com/gpu.sharing-strategy", "mps").manifest()
}

fn agent() -> TestPod {
    TestPod::agent("agent").class("builtin-fft", "200")
}

fn job() -> TestPod {
    TestPod::gpu("job").class("builtin-gemm8k", "max")
}

#[test]
fn alone_is_under_the_cap_and_each_further_neighbour_costs_more() {
    let alone = predicted("mps:4", "search@100");
    assert_eq!((&alone["df"], &alone["upperDf"]), (&json!(1.0), &json!(1.0)));
    let solo_ms =
        ["time-slicing", "mps:2", "mps:4"].map(|mode| figure(&predicted(mode, "search@100"), "soloMs"));
    assert!(solo_ms.is_sorted(), "{solo_ms:?}");

    let neighbours = [
        "builtin-fft@10",
        "builtin-fft@max",
        "builtin-fft@max,contexts=2",
        "builtin-fft@max,contexts=3",
        "unknown,contexts=3",
    ];
    let rows = neighbours.map(|beside| predicted("mps:4", &format!("search@100 {beside}")));
    for name in ["df", "upperDf"] {
        assert!(rows.iter().map(|row| figure(row, name)).is_sorted_by(|a, b| a < b), "{rows:#?}");
    }
}

#[test]
fn what_no_profile_bounds_is_not_predicted() {
    let refusal = |arguments: &str| {
        let ran = tailgate(&format!("predict --gpu NVIDIA-H200 {arguments}"), &[]);
        assert_eq!(ran.code, 2);
        ran.stderr
    };
    assert_says(refusal("--sharing mps:2 search gemm gemm"), &["caps add up to more than the GPU"]);
    assert_says(
        refusal("--sharing mps:3 search"),
        &["only for time-slicing, mps:2, mps:4", "--sharing mps:3"],
    );
    assert_says(
        refusal("--sharing mps:4 encoder"),
        &["class encoder has no profile", "--sharing time-slicing"],
    );
    assert_says(refusal("--sharing mps:1 search"), &["from 2 to 48"]);
}

#[test]
fn a_verdict_on_an_mps_node_rests_on_the_profile_for_its_replicas() {
    let check = |replicas, max_df: f64, resident: TestPod, pod: TestPod| {
        let input = [mps_node(replicas), budget("agent", max_df), on("a", resident), pod.0];
        ask(&["check"], &input)["pods"][0].take()
    };
    let upper_df = figure(&predicted("mps:4", "builtin-fft@200 builtin-gemm8k@max"), "upperDf");
    let admitted = check(4, upper_df + 0.001, job(), agent());
    assert_eq!(admitted["verdict"], "admitted");
    assert_says(&admitted["explanation"], &["MPS with 4 replicas"]);
    assert_eq!(check(4, 3.0, TestPod::gpu("unknown"), agent())["verdict"], "admitted");

    let mut capped = agent();
    capped.0["spec"]["containers"][0]["env"] =
        json!([{"name": "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "value": "5"}]);
    let held = [
        (check(4, upper_df - 0.001, job(), agent()), "MPS with 4 replicas"),
        (check(3, 100.0, job(), agent()), "no profile for NVIDIA-H200-MPS-3"),
        (check(4, 100.0, job(), TestPod::agent("agent")), "no profile for NVIDIA-H200-MPS-4"),
        (
            check(4, 100.0, job().annotate("tailgate.dev/contexts", "4"), agent()),
            "add up to more than the GPU",
        ),
        (check(4, 100.0, job(), capped), "an MPS cap of its own"),
    ];
    for (pod, words) in held {
        assert_eq!(pod["verdict"], "held", "{words}");
        assert_says(&pod["explanation"], &[words]);
    }

    let input = [mps_node(4), budget("agent", 2), on("a", job()), on("a", agent())];
    assert!(run(&["top"], &input).ok().contains("1 × NVIDIA-H200 mps:4"));
    assert_eq!(ask(&["top"], &input)["sharing"], json!({"a": "mps:4"}));
}

#[test]
fn advice_sets_the_modes_side_by_side_and_prints_the_setting_of_the_best() {
    let question = ["advise", "replicas", H200, "--max-df=2", "builtin-fft@200", "builtin-gemm8k@max"];
    let advice = ask(&question, &[]);
    let modes = items(&advice["modes"]);
    let seats: Vec<_> = modes.iter().map(|mode| json!([mode["sharing"], mode["tenants"]])).collect();
    assert_eq!(json!(seats), json!([["time-slicing", 1], ["mps:2", 2], ["mps:4", 4], ["mig:1g.18gb", null]]));
    assert_eq!(modes[1]["sharedMs"], predicted("mps:2", "builtin-fft@200 builtin-gemm8k@max")["sharedMs"]);
    assert_eq!(
        modes[1]["batchThroughput"],
        predicted("mps:2", "builtin-gemm8k@max builtin-fft@200")["throughput"]
    );
    assert_eq!((&advice["replicas"], &advice["recommended"]), (&json!(1), &modes[2]));

    let setting = |more: &[&str]| {
        let text = run(&[&question, more].concat(), &[]).ok();
        let map: Value = serde_saphyr::from_str(&text[text.find("# Apply this").unwrap()..]).unwrap();
        let config: Value = serde_saphyr::from_str(map["data"]["any"].as_str().unwrap()).unwrap();
        config["sharing"]["mps"]["resources"][0]["replicas"].clone()
    };
    assert_eq!(setting(&[]), 4);
    assert_eq!(setting(&["--sharing=mps:2"]), 2);
    // A quarter of the GPU is too slow for this.
    assert_eq!(setting(&["--max-latency=1.2ms"]), 2);

    let unmeasured = &ask(&["advise", "replicas", H200, "--max-df=1.1", "encoder@100"], &[])["modes"][1];
    assert_eq!(unmeasured["command"], "tailgate profile --sharing mps:2 --alone encoder@100");
}

#[test]
fn mps_is_not_recommended_for_its_slower_baseline() {
    let question = ["advise", "replicas", H200, "--max-df=2", "builtin-fft@200"];
    let advice = ask(&question, &[]);
    let (sliced, mps) = (&advice["modes"][0], &advice["modes"][2]);
    assert!(figure(mps, "tenants") > figure(sliced, "tenants"));
    assert!(figure(mps, "timeSlicedMs") < figure(mps, "sharedMs"));
    assert_eq!(&advice["recommended"], sliced);
    assert_says(run(&question, &[]).ok(), &["mps:4 gains nothing", "timeSlicing"]);
}

#[test]
fn advice_for_another_mode_than_the_nodes_says_so() {
    let ran = run(&["advise", "pack"], &[mps_node(4), agent().0]);
    assert_says(ran.stderr, &["this is for time-slicing", "--sharing mps:4"]);
}

#[test]
fn a_second_replica_raises_the_memory_cap_only_on_gke() {
    let mut pod = job().annotate("tailgate.dev/gpu-memory", "60Gi").0;
    pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 2}});
    let mut on_gke = mps_node(4);
    on_gke["metadata"]["labels"]["cloud.google.com/gke-gpu-sharing-strategy"] = "mps".into();
    let verdict = |node| ask(&["check"], &[node, pod.clone()])["pods"][0]["verdict"].take();
    assert_eq!([mps_node(4), on_gke.clone()].map(verdict), ["held", "admitted"]);

    // The two nodes then differ in nothing else, and must not share a remembered verdict.
    let mut stock = mps_node(4);
    stock["metadata"]["labels"]["tailgate.dev/allocation"] = "Packed".into();
    on_gke["metadata"]["name"] = "b".into();
    on_gke["metadata"]["labels"]["kubernetes.io/hostname"] = "b".into();
    assert_eq!(ask(&["check"], &[stock, on_gke, pod])["pods"][0]["node"], "b");
}

#[test]
fn a_nodes_model_does_not_pick_the_mode() {
    let node = GpuNode::new("a").label("tailgate.dev/gpu-model", "NVIDIA-H200-MPS-4").manifest();
    let input = [node, budget("agent", 2), on("a", agent()), job().0];
    assert_eq!(ask(&["check"], &input)["pods"][0]["verdict"], "held");
}

#[test]
fn one_modes_measurements_are_never_taken_for_the_others() {
    let folder = TempDir::new().unwrap();
    let refusal = |line: &str, path: &std::path::Path| {
        let ran = tailgate(line, &[path]);
        assert_eq!(ran.code, 2, "{}", ran.stdout);
        ran.stderr
    };
    let renamed = |file: &str, from: &str, to: &str| {
        let text = fs::read_to_string(format!("profiles/{file}")).unwrap();
        refusal("predict --gpu NVIDIA-H200 search -f", &save(&folder, file, &text.replace(from, to)))
    };
    assert_says(renamed("h200-mps4.yaml", "H200-MPS-4", "H200"), &["spec.gpuModel", "measured under MPS"]);
    assert_says(renamed("h200.yaml", "NVIDIA-H200", "NVIDIA-H200-MPS-4"), &["contention"]);
    // Version 0.1.0 reads no other format than 1, and predicts nothing without a GpuProfile.
    assert!(!fs::read_to_string("profiles/h200-mps4.yaml").unwrap().contains("kind: GpuProfile"));

    for entry in fs::read_dir("captures/h200-mps2").unwrap().flatten() {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let mut capture: Value =
        serde_json::from_slice(&fs::read("captures/h200-mps2/capture.json").unwrap()).unwrap();
    assert_eq!(std::mem::replace(&mut capture["format"], 1.into()), 2);
    assert_says(
        refusal("fit", &save(&folder, "capture.json", &capture.to_string())),
        &["sharing: format 1 is for"],
    );

    // Two antagonists now take twice as long as one, as they do where MPS is off.
    capture["format"] = 2.into();
    save(&folder, "capture.json", &capture.to_string());
    for file in ["01-0.csv", "01-1.csv"] {
        save(&folder, file, "arrival_ms,start_ms,end_ms\n0,0,2.4\n");
    }
    assert_says(refusal("fit", folder.path()), &["did not run side by side"]);
}
