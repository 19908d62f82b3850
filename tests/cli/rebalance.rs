//! `advise rebalance` on files.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, items};

use crate::harness::{ask, budget, node, on, run, settings};

/// A running pod of the controller that its name, up to the dash, names.
fn owned(node: &str, kind: &str, pod: TestPod) -> Value {
    let mut pod = on(node, pod);
    let owner = pod["metadata"]["name"].as_str().unwrap().split('-').next().unwrap().to_owned();
    pod["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": true}]);
    pod
}

fn replica(node: &str, pod: TestPod) -> Value {
    owned(node, "ReplicaSet", pod)
}

fn made(day: u8, mut object: Value) -> Value {
    object["metadata"]["creationTimestamp"] = format!("2026-01-{day:02}T00:00:00Z").into();
    object
}

/// Batch work may be stacked in it.
fn cluster(nodes: &[&str], objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    nodes
        .iter()
        .map(|name| node(name))
        .chain([
            budget("agent", 3),
            settings(json!({"maxBusyPerGpu": 0, "exempt": {"namespaces": ["kube-system"]}})),
        ])
        .chain(objects)
        .collect()
}

fn moves(cluster: &[Value]) -> Vec<String> {
    let advice = ask(&["advise", "rebalance"], cluster);
    let step = |step: &Value| ["pod", "from", "to"].map(|field| step[field].as_str().unwrap()).join(" ");
    items(&advice["moves"]).iter().map(step).collect()
}

#[test]
fn the_pod_that_came_last_moves_and_a_lower_priority_before_it() {
    let pair = |agent, batch, priority| {
        let batch = made(batch, replica("a", TestPod::batch("job-1").spec("priority", priority)));
        cluster(&["a", "b"], [made(agent, replica("a", TestPod::agent("router-1"))), batch])
    };
    assert_eq!(moves(&pair(1, 2, 0)), ["default/job-1 a b"]);
    assert_eq!(moves(&pair(2, 1, 0)), ["default/router-1 a b"]);
    assert_eq!(moves(&pair(1, 2, 10)), ["default/router-1 a b"]);
}

#[test]
fn a_budget_that_came_last_moves_its_own_pods_however_many() {
    let with = |budget: Value| {
        let agents = ["one-1", "two-1"].map(|name| made(2, replica("a", TestPod::agent(name))));
        let job = made(3, replica("a", TestPod::batch("job-1").namespace("other")));
        moves(&cluster(&["a", "b"], agents.into_iter().chain([job, budget])))
            .into_iter()
            .sorted()
            .collect_vec()
    };
    let own = ["default/one-1 a b", "default/two-1 a b"];
    assert_eq!(with(made(1, budget("agent", 3))), ["other/job-1 a b"]);
    assert_eq!(with(made(4, budget("agent", 3))), own);
    let mut edited = made(1, budget("agent", 3));
    edited["metadata"]["generation"] = 2.into();
    assert_eq!(with(edited), own);
}

#[test]
fn some_pods_never_move_and_the_breach_says_why() {
    let job = || TestPod::batch("job-1");
    let marked = |key, value| (replica("a", job().annotate(key, value)), "is marked not to be disrupted");
    for (pod, why) in [
        (on("a", job()), "has no controller"),
        (owned("a", "Node", job()), "has no controller"),
        (owned("a", "DaemonSet", job()), "belongs to a DaemonSet"),
        (replica("a", job().namespace("kube-system")), "is exempt"),
        (replica("a", job().only_on("a")), "fits on no other node"),
        marked("tailgate.dev/do-not-disrupt", "true"),
        marked("karpenter.sh/do-not-disrupt", "true"),
        marked("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ] {
        let ran =
            run(&["advise", "rebalance"], &cluster(&["a", "b"], [on("a", TestPod::agent("router")), pod]));
        assert_eq!(ran.code, 1, "{}", ran.stdout);
        assert_says(ran.stdout, &["No moves.", "No move helps on a", &format!("job-1 {why}")]);
    }
}

#[test]
fn nodes_are_freed_until_the_cluster_is_packed() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let pod = |(number, node): (usize, &str)| match number {
        0..3 => replica(node, TestPod::agent(&format!("router-{number}"))),
        _ => replica(node, TestPod::batch(&format!("job-{number}"))),
    };
    let mut objects = cluster(&names, names.into_iter().enumerate().map(pod));
    let advice = ask(&["advise", "rebalance", "--price=2"], &objects);
    assert_eq!((&advice["gpusFreed"], &advice["savingPerMonth"]), (&json!(3), &json!(4380.0)));
    assert_eq!(items(&advice["moves"]).len(), 3, "the routers keep two nodes: {advice:#}");
    assert_eq!(ask(&["advise", "rebalance", "--breaches-only"], &objects)["moves"], json!([]));
    for step in items(&advice["moves"]) {
        let is_moved = |pod: &&mut Value| {
            step["pod"].as_str().unwrap().strip_prefix("default/") == pod["metadata"]["name"].as_str()
        };
        objects.iter_mut().find(is_moved).unwrap()["spec"]["nodeName"] = step["to"].clone();
    }
    assert_eq!(run(&["check"], &objects).code, 0);
    assert_eq!(moves(&objects), [""; 0]);
    run(&["advise", "rebalance", "--apply"], &objects).assert_refused("takes no -f");
}

#[test]
fn no_gpu_is_saved_at_the_cost_of_a_job_its_data_or_its_last_ready_replica() {
    let job = |name: &str| TestPod::batch(name);
    let volume = |source: Value| replica("b", job("job-2").spec("volumes", json!([source])));
    let with = |first: Value, second: Value| {
        moves(&cluster(&["a", "b"], [first, on("a", job("bare")), second])).len()
    };
    let first = || replica("a", job("job-1"));
    let mut unready = first();
    unready["status"] = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    assert_eq!(with(first(), volume(json!({"name": "shm", "emptyDir": {"medium": "Memory"}}))), 1);
    assert_eq!(with(first(), volume(json!({"name": "cache", "emptyDir": {}}))), 0);
    assert_eq!(with(first(), volume(json!({"name": "data", "hostPath": {"path": "/data"}}))), 0);
    assert_eq!(with(owned("a", "Job", job("job-1")), owned("b", "Job", job("job-2"))), 0);
    assert_eq!(with(unready, replica("b", job("job-2"))), 0);
}

#[test]
fn a_pod_moves_on_to_make_room_for_another() {
    let sized = |node, name: &str, share: &str| {
        replica(node, TestPod::batch(name).annotate("tailgate.dev/gpu-memory", share))
    };
    let fixed =
        |node: &str, share: &str| on(node, TestPod::batch(node).annotate("tailgate.dev/gpu-memory", share));
    let pods = [fixed("a", "70%"), fixed("b", "40%"), sized("b", "job-1", "25%"), sized("c", "job-2", "50%")];
    assert_eq!(moves(&cluster(&["a", "b", "c"], pods)), ["default/job-1 b a", "default/job-2 c b"]);
}

#[test]
fn where_tailgate_chooses_pods_move_between_the_gpus_of_one_node() {
    let mut node = GpuNode { gpus: 4, ..GpuNode::new("a") }.manifest();
    node["metadata"]["labels"]["tailgate.dev/allocation"] = "Chosen".into();
    let pod = |pod: TestPod, gpu| replica("a", pod.annotate("tailgate.dev/gpu", gpu));
    let pods = [
        pod(TestPod::agent("router-1"), "0"),
        pod(TestPod::batch("job-1"), "0"),
        pod(TestPod::batch("job-2"), "1"),
        pod(TestPod::batch("job-3"), "2"),
    ];
    let advice = ask(&["advise", "rebalance"], &cluster(&[], [node].into_iter().chain(pods)));
    let moved = items(&advice["moves"])
        .iter()
        .map(|step| (step["pod"].as_str().unwrap(), step["gpu"].as_str().unwrap()));
    assert_eq!(moved.collect_vec(), [("default/job-1", "1"), ("default/job-3", "1")]);
    assert_eq!((&advice["gpusFreed"], &advice["nodesFreed"]), (&json!(1), &json!(0)));
}
