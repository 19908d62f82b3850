//! The bounds on namespaces, and what each namespace takes.

use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, find, items};

use crate::harness::{ask, budget, node, on, run};

fn bounds(bounds: Value) -> Value {
    let data = json!({"settings.yaml": json!({"namespaceBounds": bounds}).to_string()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tailgate"}, "data": data})
}

#[test]
fn a_pod_counts_within_its_namespaces_classes_and_rates_and_is_told() {
    let liar = TestPod::gpu("liar").namespace("team").class("fft", "1");
    for (set, verdict, words) in [
        (json!({}), "admitted", "default/agent"),
        (
            json!({"team": {"classes": ["gemm8k"]}}),
            "held",
            "only the classes gemm8k (namespaceBounds: classes)",
        ),
        (json!({"*": {"leastRate": "max"}, "default": {}}), "held", "no rate below max"),
        (json!({"team": {"classes": ["fft"], "leastRate": 2}}), "admitted", "(namespaceBounds: leastRate)"),
    ] {
        let manifests = [
            bounds(set),
            node("gpu"),
            budget("agent", 2),
            on("gpu", TestPod::agent("agent")),
            liar.0.clone(),
        ];
        let checked = ask(&["check"], &manifests)["pods"][0].take();
        assert_eq!(checked["verdict"], verdict, "{checked}");
        assert_says(&checked["explanation"], &[words]);
        assert!(!checked.to_string().contains("has no tailgate.dev/class"), "{checked}");
    }
    run(&["check"], &[bounds(json!({"team": {"closedGPUs": 1}}))]).assert_refused("closedGPUs");
}

#[test]
fn budgets_close_no_more_gpus_than_the_bound_and_are_charged_for_those() {
    let greedy = |name| TestPod::gpu(name).label("app", "greedy");
    let cluster = |set| {
        let newcomer = TestPod::batch("newcomer").namespace("team").0;
        let residents = [on("gpu-1", greedy("first")), on("gpu-2", greedy("second"))];
        [&[bounds(set), node("gpu-1"), node("gpu-2"), budget("greedy", 100), newcomer][..], &residents]
            .concat()
    };
    let takes =
        |manifests: &[Value]| find(&ask(&["top"], manifests)["namespaces"], "namespace", "default").clone();

    let free = cluster(json!({}));
    assert_eq!(ask(&["check"], &free)["pods"][0]["verdict"], "held");
    assert_eq!(takes(&free), json!({"namespace": "default", "slots": 2.0, "closedSlots": 6.0, "gpus": 2.0}));

    let bounded = cluster(json!({"default": {"closedGpus": 1}}));
    assert_eq!(find(&ask(&["check"], &bounded)["pods"], "name", "newcomer")["node"], "gpu-2");
    assert_eq!(
        takes(&bounded),
        json!({"namespace": "default", "slots": 2.0, "closedSlots": 3.0, "gpus": 2.0})
    );
    assert_says(run(&["explain", "second"], &bounded).stdout, &["may close only 1 of the GPUs"]);
    assert_says(run(&["top"], &bounded).stdout, &["CLOSED SLOTS"]);
}

#[test]
fn a_gpu_in_use_is_charged_whole_to_those_on_it() {
    let big = GpuNode { gpus: 8, replicas: 10, ..GpuNode::new("big") }.manifest();
    let mut manifests = vec![big, node("shared"), node("closed"), node("empty"), budget("agent", 2)];
    manifests.extend((0..5).map(|number| on("big", TestPod::batch(&format!("job-{number}")).namespace("a"))));
    let light = |name, namespace| TestPod::gpu(name).namespace(namespace).class("fft", "1");
    manifests.extend([on("shared", light("one", "a")), on("shared", light("two", "b"))]);
    // The budget closes two slots, so its namespace pays for three of the four.
    manifests.extend([on("closed", TestPod::agent("agent")), on("closed", light("three", "b"))]);
    let top = ask(&["top"], &manifests);
    let gpus: Vec<_> = items(&top["namespaces"]).iter().map(|usage| &usage["gpus"]).collect();
    assert_eq!(gpus, [5.5, 0.75, 0.75], "{:#}", top["namespaces"]);
}
