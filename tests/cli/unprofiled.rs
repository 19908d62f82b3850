//! `top` on a cluster that has no profile and no budget.

use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, deployment, find, items};

use crate::harness::{ask, node, on, run};

fn l4(name: &str, gpus: u32) -> Value {
    GpuNode { model: "NVIDIA-L4".into(), gpus, ..GpuNode::new(name) }.manifest()
}

#[test]
fn workloads_are_ranked_by_what_a_profile_could_save() {
    let app = |name| TestPod::gpu(name).label("app", name);
    let manifests = [
        l4("gpu-1", 8),
        l4("gpu-2", 8),
        deployment(app("chat").running("vllm/vllm-openai:v0.10.0", &["--gpu-memory-utilization=0.9"]), 6),
        deployment(app("embed").annotate("tailgate.dev/rate", "80"), 2),
        deployment(app("router").namespace("agents"), 4),
        app("a; b").0,
        TestPod::batch("batch").0,
    ];
    let row = |one: &Value| json!([one["savesAtMostGpus"], one["limitedBy"], one["command"]]);
    assert_eq!(
        json!(items(&ask(&["top"], &manifests)["unprofiled"]).iter().map(row).collect::<Vec<_>>()),
        json!([
            [3.0, "slots", "tailgate profile deployment/router@RATE -n agents --apply"],
            [1.5, "slots", "tailgate profile deployment/embed@80 -n default --apply"],
            [0.75, "slots", "tailgate profile 'pod/a; b'@RATE -n default --apply"],
            [0.6, "memory", "tailgate profile deployment/chat@RATE -n default --apply"],
        ])
    );
    assert_says(run(&["top", "-n", "agents"], &manifests).stdout, &["3 (slots)", "deployment/router@RATE"]);
    assert_eq!(ask(&["top"], &[node("gpu-1"), TestPod::agent("profiled").0])["unprofiled"], json!([]));
}

#[test]
fn no_more_gpus_are_saved_than_there_are() {
    let saved = |manifests: &[Value]| -> f64 {
        let top = ask(&["top"], manifests);
        items(&top["unprofiled"]).iter().map(|one| one["savesAtMostGpus"].as_f64().unwrap()).sum()
    };
    let running = |pods: usize| (0..pods).map(|number| on("gpu-1", TestPod::gpu(&format!("pod-{number}"))));
    let on_eight = |pods: Vec<Value>| saved(&[vec![l4("gpu-1", 8)], pods].concat());
    // Each pod needs a quarter of a GPU, for its slot.
    assert_eq!(on_eight(running(16).collect()), 4.0);
    assert_eq!(on_eight(running(32).collect()), 0.0);
    assert_eq!(on_eight(vec![deployment(TestPod::gpu("many").label("app", "many"), 16)]), 4.0);
}

#[test]
fn a_wait_is_assumed_for_top_and_for_no_verdict() {
    let mut manifests = vec![l4("one", 1), l4("two", 2), l4("own", 1), on("own", TestPod::gpu("alone"))];
    for (node, pods) in [("one", 3), ("two", 4)] {
        manifests.extend((0..pods).map(|number| on(node, TestPod::gpu(&format!("{node}-{number}")))));
    }
    let top = ask(&["top"], &manifests);
    let wait = |pod| find(&top["unprofiled"], "workload", pod)["assumedWait"].clone();
    // A turn and a switch on the shipped GPUs take 2.2 to 2.3 ms.
    assert_eq!(wait("default/one-0"), json!({"ms": 4.6, "neighbours": 2, "gpuIsMeasured": false}));
    assert_eq!((&wait("default/two-0")["neighbours"], wait("default/alone")), (&json!(1), Value::Null));
    assert_eq!(find(&top["nodes"], "name", "one")["tenants"][0]["df"], Value::Null);
    assert_says(
        run(&["top"], &manifests).stdout,
        &["~4.6 ms beside 2", "an assumption that no verdict uses"],
    );

    let generous = tailgate_sandbox::budget("agent", json!({"maxLatency": "10s"}));
    manifests.extend([generous, TestPod::gpu("agent").label("app", "agent").0]);
    assert_eq!(find(&ask(&["check"], &manifests)["pods"], "name", "agent")["verdict"], "held");
}
