//! `advise replicas`, `advise budget`, and the moves of `advise pack`.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{TestPod, assert_says, deployment, find, items};

use crate::harness::{H200, ask, budget, node, on, run};

fn replicas(arguments: &[&str]) -> Value {
    ask(&[&["advise", "replicas", H200], arguments].concat(), &[])
}

#[test]
fn the_count_is_the_last_whose_upper_bound_is_within_budget_as_predict_has_it() {
    let advice = replicas(&["--max-df=3", "fft@200"]);
    let (count, frontier) = (advice["replicas"].as_u64().unwrap() as usize, items(&advice["frontier"]));
    assert!(count >= 2 && frontier.len() >= 10, "{advice:#}");
    assert_eq!(frontier[0]["df"], 1.0);
    for (tenants, is_within) in [(count, true), (count + 1, false)] {
        let predicted = &ask(&[vec!["predict", H200], vec!["fft@200"; tenants]].concat(), &[])["tenants"][0];
        let rung = &frontier[tenants - 1];
        assert_eq!((&rung["tenants"], &rung["sharedMs"]), (&json!(tenants), &predicted["sharedMs"]));
        assert_eq!(predicted["upperDf"].as_f64().unwrap() <= 3.0, is_within);
    }
    assert_eq!(frontier[count - 1]["throughput"], 200.0 * count as f64);
    assert_says(&advice["reason"], &["Latency sets the limit"]);

    for installer in ["devicePlugin", "gpuOperator"] {
        let map: Value = serde_saphyr::from_str(advice["config"][installer].as_str().unwrap()).unwrap();
        let config: Value = serde_saphyr::from_str(map["data"]["any"].as_str().unwrap()).unwrap();
        assert_eq!(
            config["sharing"]["timeSlicing"]["resources"],
            json!([{"name": "nvidia.com/gpu", "replicas": count}])
        );
    }
    let gke = run(&["advise", "replicas", H200, "--max-df=3", "--for=gke", "fft@200"], &[]).stdout;
    assert_says(gke, &["type=nvidia-h200-141gb", &format!("max-shared-clients-per-gpu={count}")]);
}

#[test]
fn memory_limits_the_count_only_when_it_is_known() {
    let known = replicas(&["--max-df=20", "--memory=40Gi", "fft@200"]);
    assert_eq!((&known["replicas"], &known["frontier"][3]["limitedBy"]), (&json!(3), &json!("memory")));
    let unknown = replicas(&["--max-df=20", "resnet-eager@1"]);
    assert!(unknown["replicas"].as_u64().unwrap() > 10, "{unknown:#}");
    assert_says(&unknown["notes"], &["sets no limit"]);
}

#[test]
fn where_two_cannot_share_there_is_no_config_map_but_there_are_alternatives() {
    let ran = run(&["advise", "replicas", H200, "--max-df=2", "--memory=20Gi", "fft@200", "gemm8k@max"], &[]);
    assert_eq!(ran.code, 0);
    assert!(!ran.stdout.contains("ConfigMap"));
    assert_says(ran.stdout, &["Recommended: 1", "cannot meet", "A whole GPU", "MIG 1g.35gb", "unmeasured"]);
}

#[test]
fn a_job_that_yields_can_share_with_a_server_that_no_other_job_can() {
    let pair = |job| replicas(&["--max-df=10", "fft@200", job])["frontier"][1].take();
    let predicted = &ask(&["predict", H200, "fft@200", "gemm8k@max,yield"], &[])["tenants"][0];
    assert_eq!(pair("gemm8k@max")["limitedBy"], "latency");
    let yielding = pair("gemm8k@max,yield");
    assert_eq!((&yielding["limitedBy"], &yielding["sharedMs"]), (&Value::Null, &predicted["sharedMs"]));
}

#[test]
fn a_mig_instance_that_was_profiled_is_not_called_unmeasured() {
    let shipped =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/profiles/h200.yaml")).unwrap();
    let mut profiles: Vec<Value> = serde_saphyr::from_multiple(&shipped).unwrap();
    profiles.iter_mut().for_each(|profile| profile["spec"]["gpuModel"] = "NVIDIA-H200-MIG-1g.18gb".into());
    let advice = ask(&["advise", "replicas", H200, "--max-df=1", "fft@200"], &profiles);
    assert_eq!((&advice["mig"]["profile"], &advice["mig"]["measured"]), (&json!("1g.18gb"), &json!(true)));
    assert!(advice["mig"]["soloMs"].is_number() && advice["config"].is_null());
}

#[test]
fn a_looser_budget_never_costs_more() {
    let fleet = [deployment(TestPod::agent("router"), 30)];
    let advice = ask(&["advise", "budget", H200, "--price=2", "fft@200"], &fleet);
    let gpus = items(&advice["budgets"]).iter().map(|cost| cost["gpus"].as_u64().unwrap()).collect_vec();
    assert!(gpus[0] == 30 && gpus.is_sorted_by(|a, b| a >= b) && gpus[gpus.len() - 1] < 10, "{gpus:?}");
    assert_eq!(advice["budgets"][0]["costPerMonth"], 30.0 * 2.0 * 730.0);
    let at_three = items(&advice["budgets"]).iter().find(|cost| cost["maxDF"] == 3.0).unwrap();
    assert_eq!(at_three["tenants"], replicas(&["--max-df=3", "fft@200"])["replicas"]);
}

#[test]
fn budgets_in_milliseconds_are_priced_too() {
    let advice = ask(&["advise", "budget", H200, "--pods=40", "--max-latency=0.1ms,2ms", "fft@200"], &[]);
    let [unreachable, two] = items(&advice["budgets"]) else { panic!("{advice:#}") };
    assert_eq!((&unreachable["tenants"], &unreachable["gpus"]), (&json!(0), &Value::Null));
    assert_eq!(two["maxLatency"], "2ms");
    assert_eq!(two["tenants"], replicas(&["--max-latency=2ms", "fft@200"])["replicas"]);
}

#[test]
fn check_shows_whom_a_changed_budget_would_affect() {
    let running = [
        node("gpu-1"),
        budget("agent", 50),
        on("gpu-1", TestPod::agent("router")),
        on("gpu-1", TestPod::batch("job")),
    ];
    assert_eq!(ask(&["check"], &running)["pods"], json!([]));
    let changed = ask(&["check"], &[&running[..], &[budget("agent", 2)]].concat());
    assert_eq!(find(&changed["pods"], "verdict", "over-budget")["name"], "router");
}

#[test]
fn the_moves_end_every_breach() {
    let pods = [
        ("gpu-1", TestPod::agent("a")),
        ("gpu-1", TestPod::agent("b")),
        ("gpu-1", TestPod::batch("x")),
        ("gpu-2", TestPod::agent("c")),
        ("gpu-2", TestPod::batch("y")),
        ("gpu-2", TestPod::batch("z")),
    ];
    let cluster = |moves: &Value| {
        let place = |(from, pod): &(&str, TestPod)| {
            let name = format!("default/{}", pod.0["metadata"]["name"].as_str().unwrap());
            let step = items(moves).iter().rfind(|step| step["pod"] == name);
            on(step.map_or(*from, |step| step["to"].as_str().unwrap_or("new")), pod.clone())
        };
        let nodes = ["gpu-1", "gpu-2"].into_iter().chain((!items(moves).is_empty()).then_some("new"));
        nodes.map(node).chain([budget("agent", 5)]).chain(pods.iter().map(place)).collect_vec()
    };
    let moves = ask(&["advise", "pack"], &cluster(&json!([])))["moves"].take();
    assert_eq!(items(&moves).len(), 2, "{moves:#}");
    assert_eq!(run(&["check"], &cluster(&json!([]))).code, 1);
    assert_eq!(run(&["check"], &cluster(&moves)).code, 0, "{moves:#}");
}

#[test]
fn bad_input_is_named() {
    let cases: [(&[&str], &str); 6] = [
        (&["replicas", H200, "--max-df=2", "ftt@200"], "did you mean fft?"),
        (&["replicas", H200, "--max-df=1,5", "fft"], "--max-df"),
        (&["replicas", "--max-df=2", "fft"], "give --gpu"),
        (&["pack", "--gpu=NVIDIA H2000"], "no GpuProfile for NVIDIA-H2000"),
        (&["pack", H200, "--replicas=0"], "--replicas"),
        (&["pack", H200, "--price=$3"], "plain number"),
    ];
    for (arguments, expected) in cases {
        let ran = run(&[&["advise"], arguments].concat(), &[]);
        assert_eq!((ran.code, &*ran.stdout), (2, ""));
        assert_says(ran.stderr, &[expected]);
    }
}
