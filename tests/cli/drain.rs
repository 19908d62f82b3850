//! `advise drain`.

use serde_json::json;
use tailgate_sandbox::{GpuNode, TestPod, assert_says, deployment, find, items};

use crate::harness::{ask, budget, node, on, run};

#[test]
fn it_says_where_pods_would_go_and_fails_for_those_that_would_wait() {
    let manifests = [
        node("gpu-1"),
        node("gpu-2"),
        node("gpu-3"),
        GpuNode { gpus: 0, ..GpuNode::new("cpu") }.manifest(),
        budget("agent", 3),
        on("gpu-1", TestPod::agent("first")),
        on("gpu-2", TestPod::agent("second")),
        on("gpu-3", TestPod::batch("job")),
    ];
    let one = ask(&["advise", "drain", "gpu-1"], &manifests);
    let first = find(&one["pods"], "name", "first");
    assert_eq!(
        (&one["fits"], &first["from"], &first["node"]),
        (&json!(true), &json!("gpu-1"), &json!("gpu-2"))
    );
    assert_says(run(&["advise", "drain", "cpu"], &manifests).ok(), &["No GPU pod has to leave cpu"]);

    // Three slots are free beside the job, and the budget rules them out.
    let both = run(&["advise", "drain", "gpu-1", "node/gpu-2"], &manifests);
    assert_eq!(both.code, 1);
    assert_says(
        both.stdout,
        &["default/first", "default/second", "would wait", "budget default/agent", "2 of 2 pods"],
    );
    run(&["advise", "drain", "gpu1"], &manifests).assert_refused("did you mean gpu-1?");
}

#[test]
fn pods_that_wait_for_a_node_are_placed_before_it_goes() {
    let manifests =
        [node("gpu-1"), node("gpu-2"), budget("agent", 1), deployment(TestPod::agent("agent"), 2)];
    let advice = ask(&["advise", "drain", "gpu-2"], &manifests);
    assert_eq!((&advice["fits"], items(&advice["pods"]).len()), (&json!(false), 1));
}

#[test]
fn a_volume_that_the_input_leaves_out_is_pointed_out() {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let manifests =
        [node("gpu-1"), node("gpu-2"), on("gpu-1", TestPod::batch("job").spec("volumes", volumes))];
    assert_says(run(&["advise", "drain", "gpu-1"], &manifests).ok(), &["may not follow: default/job."]);
}
