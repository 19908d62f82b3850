//! The commands say what the server would do.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Ran, TestPod, assert_says, budget, deployment, items};

use crate::harness::{settings, with_input};

fn run(command: &str, objects: &[Value]) -> Ran {
    let arguments = command.split(' ').chain(["-o", "json", "-f", "-"]).collect_vec();
    with_input(&arguments, &objects.iter().join("\n---\n"))
}

/// The exit code, and each pod with its verdict and its node.
fn fates(command: &str, objects: &[Value]) -> (i32, String) {
    let ran = run(command, objects);
    let fate = |pod: &Value| format!("{} {} {}", pod["name"], pod["verdict"], pod["node"]).replace('"', "");
    (ran.code, items(&ran.json()["pods"]).iter().map(fate).join(", "))
}

fn node(name: &str) -> Value {
    GpuNode::new(name).manifest()
}

fn strict() -> Value {
    budget("agent", json!({ "maxDF": 3 }))
}

fn taking(name: &str, memory: &str) -> TestPod {
    TestPod::gpu(name).label("app", name).annotate("tailgate.dev/gpu-memory", memory)
}

#[test]
fn the_charts_defaults_apply_unless_the_input_has_others() {
    let mut objects = vec![
        node("a"),
        strict(),
        TestPod::agent("agent").0,
        TestPod::batch("burn").namespace("kube-system").0,
    ];
    assert_eq!(fates("check", &objects), (1, "agent admitted a, burn over-budget a".into()));
    objects.push(settings(json!({ "exempt": { "namespaces": [] } })));
    assert_eq!(fates("check", &objects), (1, "agent admitted a, burn held null".into()));

    let mut objects = vec![node("a"), node("b"), strict(), TestPod::batch("one").0, TestPod::batch("two").0];
    assert_eq!(fates("check", &objects).1, "one admitted a, two admitted a");
    for values in [json!({ "placement": "Scheduler" }), json!({ "maxBusyPerGpu": 1 })] {
        objects.push(settings(values));
        assert_eq!(fates("check", &objects).1, "one admitted a, two admitted b");
    }
    objects.push(settings(json!({ "placement": "pack" })));
    run("check", &objects).assert_refused("Pack");
}

#[test]
fn explain_and_check_agree_on_a_pod_that_runs_over_its_budget() {
    let on_a = |pod: TestPod| pod.spec("nodeName", "a").0;
    let objects = [node("a"), strict(), on_a(TestPod::agent("agent")), on_a(TestPod::batch("batch"))];
    for command in ["check", "explain"] {
        assert_eq!(fates(command, &objects), (1, "agent over-budget a".into()), "{command}");
    }
}

#[test]
fn a_plan_counts_undeclared_memory_and_a_services_second_node() {
    let gpus = |objects: &[Value]| {
        items(&run("advise pack --gpu NVIDIA-H200 --replicas 4", objects).json()["gpus"]).len()
    };
    assert_eq!(
        gpus(&[taking("large", "120Gi").0, deployment(TestPod::gpu("small").label("app", "small"), 3)]),
        2
    );
    assert_eq!(gpus(&[deployment(TestPod::agent("agent"), 2)]), 1);
    assert_eq!(gpus(&[deployment(TestPod::agent("agent"), 2), strict()]), 2);
}

#[test]
fn new_pods_that_name_a_node_past_its_slots_are_rejected() {
    let objects = [node("a"), deployment(taking("encode", "2Gi").spec("nodeName", "a"), 5)];
    for command in ["check", "explain"] {
        assert_eq!(fates(command, &objects), (1, "encode-4 rejected null".into()), "{command}");
    }
    assert_says(run("check", &objects).stdout, &["no free replica"]);
}

#[test]
fn room_goes_by_priority_class_and_the_listing_keeps_its_order() {
    let class = json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": "urgent" }, "value": 9 });
    let objects = [
        node("a"),
        taking("backfill", "100Gi").0,
        taking("checkout", "100Gi").spec("priorityClassName", "urgent").0,
        class,
    ];
    assert_eq!(fates("check", &objects), (1, "backfill held null, checkout admitted a".into()));
}

#[test]
fn cpu_soft_taints_and_preferences_come_before_packing() {
    let mut avoided = node("a");
    avoided["spec"] = json!({ "taints": [{ "key": "spot", "effect": "PreferNoSchedule" }] });
    let hungry = |name: &str| {
        let mut pod = TestPod::batch(name);
        pod.0["spec"]["containers"][0]["resources"]["requests"] = json!({ "cpu": "40" });
        pod.0
    };
    let choosy = TestPod::batch("choosy").prefer(&["d"]).0;
    let objects = [
        avoided,
        node("b"),
        node("c"),
        node("d"),
        strict(),
        hungry("one"),
        hungry("two"),
        hungry("three"),
        choosy,
    ];
    assert_eq!(
        fates("check", &objects).1,
        "one admitted b, two admitted c, three admitted d, choosy admitted d"
    );
    let objects = [node("a"), hungry("one"), hungry("two")];
    assert_says(run("check", &objects).stdout, &["a: not enough cpu"]);
}

#[test]
fn top_refines_a_first_bound_and_shows_where_a_waiting_pod_goes() {
    let residents = [
        ("builtin-search", "100"),
        ("resnet-eager", "20"),
        ("builtin-decode", "5"),
        ("builtin-search", "50"),
        ("fft", "100"),
    ];
    let resident = |(number, (class, rate))| {
        taking(&format!("r{number}"), "2Gi").class(class, rate).spec("nodeName", "a").0
    };
    let mut objects = residents.into_iter().enumerate().map(resident).collect_vec();
    objects.extend([
        GpuNode { gpus: 2, ..GpuNode::new("a") }.manifest(),
        taking("agent", "2Gi").class("fft", "200").0,
    ]);
    let with_budget = |max_df: f64| {
        [&objects[..], &[budget("agent", json!({ "maxDF": max_df, "action": "Reject" }))]].concat()
    };

    // The least budget that admits the agent is one that only the refined bound keeps.
    let limits = (20..60).map(|tenths| f64::from(tenths) / 10.0).collect_vec();
    let least = limits[limits.partition_point(|&limit| run("check", &with_budget(limit)).code != 0)];
    let top = run("top", &with_budget(least)).json();
    let room = items(&top["nodes"][0]["room"]).iter().find(|room| room["like"] == "default/agent").cloned();
    assert!(room.is_some_and(|room| room["pods"] != 0), "{top:#}");
    assert_eq!((&top["waiting"][0]["name"], &top["waiting"][0]["node"]), (&json!("agent"), &json!("a")));
}

#[test]
fn where_the_gpu_is_chosen_the_example_fleet_fits_on_one_node() {
    let node = GpuNode { gpus: 8, replicas: 10, ..GpuNode::new("a") };
    let check = |node: GpuNode| run("check -f examples/fleet", &[node.manifest()]);
    let report = check(node.label("tailgate.dev/allocation", "Chosen"));
    let pods = report.json()["pods"].take();
    assert_eq!((report.code, items(&pods).len()), (0, 40));
    let gpus = items(&pods).iter().into_group_map_by(|pod| pod["gpu"].as_u64().unwrap());
    assert!(
        gpus.values().all(|pods| pods.len() <= 10 && pods.iter().map(|pod| &pod["namespace"]).all_equal())
    );
}

#[test]
fn a_chosen_gpu_is_believed_only_of_a_pod_that_has_its_node() {
    let node = GpuNode { gpus: 3, ..GpuNode::new("a") }.label("tailgate.dev/allocation", "Chosen").manifest();
    let on = |gpu: &str, pod: TestPod| pod.annotate("tailgate.dev/gpu", gpu);
    let mut wide = TestPod::batch("wide");
    wide.0["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 2.into();
    let resident = on("1", TestPod::agent("agent").spec("nodeName", "a"));
    let mut objects = vec![
        node,
        strict(),
        resident.0,
        on("1", TestPod::batch("batch")).0,
        TestPod::agent("second").0,
        wide.0,
    ];
    let report = run("check", &objects).json();
    assert_eq!(
        items(&report["pods"]).iter().map(|pod| &pod["gpu"]).collect_vec(),
        [&json!(0), &json!(1), &json!("0,2")]
    );
    assert_says(&report["pods"][0]["explanation"], &["It is on GPU 0."]);
    assert_eq!(run("top", &objects).json()["nodes"][0]["tenants"][0]["devices"], json!(["1"]));

    objects[2] = TestPod::agent("agent").spec("nodeName", "a").0;
    assert_says(run("check", &objects).stdout, &["held", "The GPU of default/agent is not known"]);
    objects[2] = on("first", TestPod::agent("agent").spec("nodeName", "a")).0;
    run("check", &objects).assert_refused("tailgate.dev/gpu");
}

#[test]
fn thousands_of_pods_fill_their_nodes_exactly() {
    let mut objects = (0..500).map(|number| node(&format!("gpu-{number}"))).collect_vec();
    objects.extend([strict(), deployment(taking("agent", "2Gi").class("fft", "200"), 2_001)]);
    let report = run("check", &objects).json();
    let verdicts =
        items(&report["pods"]).iter().map(|pod| pod["verdict"].as_str().unwrap()).dedup_with_count();
    assert_eq!(verdicts.collect_vec(), [(2_000, "admitted"), (1, "held")]);
    assert!(items(&report["pods"]).iter().all(|pod| pod.get("gpu") == Some(&Value::Null)));
}
