//! `advise pack` sizes a fleet.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod, assert_says, deployment, find, items};
use tempfile::TempDir;

use crate::harness::{H200, ask, budget, node, on, run, save};

/// The GPUs and the batch work of one row.
fn row(plan: &Value, name: &str) -> (u64, f64) {
    let row = find(&plan["comparison"], "name", name);
    (row["gpus"].as_u64().unwrap(), row["batchWork"].as_f64().unwrap())
}

fn gpus(arguments: &[&str], manifests: &[Value]) -> usize {
    items(&ask(&[&["advise", "pack"], arguments].concat(), manifests)["gpus"]).len()
}

fn app(name: &str) -> TestPod {
    TestPod::gpu(name).label("app", name)
}

fn job(pod: TestPod, parallelism: usize, suspend: bool) -> Value {
    let spec = json!({"parallelism": parallelism, "suspend": suspend, "template": pod.0});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": pod.0["metadata"]["name"]}, "spec": spec})
}

#[test]
fn stacked_batch_work_is_no_saving() {
    let example = ["advise", "pack", H200, "-f", "examples/fleet"];
    let plan = ask(&example, &[]);
    assert_eq!((row(&plan, "one GPU per pod"), row(&plan, "slot counting").0), ((40, 12.0), 4));
    assert!(find(&plan["comparison"], "name", "slot counting")["podsOverBudget"].as_u64() >= Some(20));
    assert_eq!(find(&plan["comparison"], "name", "tailgate")["podsOverBudget"], 0);
    assert_eq!((row(&plan, "tailgate"), row(&plan, "two pools")), ((16, 12.0), (16, 12.0)));
    assert_eq!(items(&plan["gpus"]).iter().flat_map(|gpu| items(&gpu["pods"])).unique().count(), 40);

    let settings = json!({"settings.yaml": "maxBusyPerGpu: 3"});
    let stacked = ask(
        &example,
        &[
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tailgate"}, "data": settings}),
        ],
    );
    let (gpus, work) = row(&stacked, "tailgate");
    assert!(
        gpus <= 8 && work < 4.5 && row(&stacked, "two pools").0 <= gpus + 1,
        "{:#}",
        stacked["comparison"]
    );
}

#[test]
fn lending_saves_a_quarter_of_the_example_at_equal_work() {
    let example = ["advise", "pack", H200, "-f", "examples/lending"];
    let plan = ask(&[&example[..], &["--yield", "--price=2"]].concat(), &[]);
    let ((lending, work), (pools, same_work)) = (row(&plan, "tailgate"), row(&plan, "two pools"));
    assert!(4 * lending <= 3 * pools && work == same_work, "{:#}", plan["comparison"]);
    let need = find(&plan["needs"], "what", "yielding");
    assert_eq!(
        (&need["gpusWithout"], &need["costPerMonthWithout"]),
        (&json!(pools), &json!(pools as f64 * 1460.0))
    );
    assert_says(&ask(&example, &[])["notes"], &["would yield with --yield"]);
}

#[test]
fn suspended_jobs_count_and_so_do_servers_at_their_peak() {
    let scaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "agent"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "agent"}, "maxReplicas": 5},
    });
    let manifests = [
        budget("agent", 1),
        deployment(TestPod::agent("agent"), 2),
        scaler,
        job(TestPod::batch("queued"), 3, true),
    ];
    assert_eq!((gpus(&[H200], &manifests), gpus(&[H200, "--at-peak"], &manifests)), (5, 8));
    assert_eq!(gpus(&[H200, "--spare"], &manifests), 6);
}

#[test]
fn selectors_cpus_and_wide_pods_take_nodes_of_their_own() {
    let selecting = |pool: &str| app(pool).spec("nodeSelector", json!({"pool": pool})).0;
    assert_eq!(gpus(&[H200], &[selecting("a"), selecting("b"), app("any").0]), 2);
    assert_eq!(gpus(&[H200], &[TestPod::with_containers("wide", [("main", 8)]).0]), 8);

    let hungry = |cpus: u32| {
        let mut pod = app("hungry");
        pod.0["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": cpus});
        [node("gpu-1"), deployment(pod, 4)]
    };
    assert_eq!((gpus(&[], &hungry(1)), gpus(&[], &hungry(30))), (1, 2));
    let ran = run(&["advise", "pack"], &hungry(100));
    assert_eq!(ran.code, 1);
    assert_says(ran.stdout, &["too little cpu", "default/hungry"]);
}

#[test]
fn it_plans_for_the_nodes_that_there_are_and_says_what_choosing_would_save() {
    let big = GpuNode { gpus: 4, replicas: 10, ..GpuNode::new("big") };
    let pods =
        [budget("agent", 3), deployment(TestPod::agent("agent"), 6), job(TestPod::batch("job"), 2, false)];
    let plan = ask(&["advise", "pack"], &[&pods[..], &[big.manifest(), on("big", app("old"))]].concat());
    assert_eq!((&plan["nodes"][0]["gpusPerNode"], row(&plan, "today").0), (&json!(4), 4));

    let tight = [budget("agent", 1), deployment(TestPod::agent("agent"), 2), deployment(app("light"), 40)];
    let on_nodes = |node: GpuNode| ask(&["advise", "pack"], &[&tight[..], &[node.manifest()]].concat());
    assert_says(&on_nodes(big.clone())["notes"], &["(agent.chooseGpu), 8 GPUs would do"]);
    assert_eq!(
        find(&on_nodes(big.label("tailgate.dev/allocation", "chosen"))["needs"], "what", "choosing")["gpusWithout"],
        12
    );
}

#[test]
fn the_cheapest_shape_wins_and_others_take_what_it_cannot() {
    let shape = |name, gpus, price| {
        GpuNode { gpus, ..GpuNode::new(name) }
            .label("tailgate.dev/price", price)
            .label("size", name)
            .manifest()
    };
    let folder = TempDir::new().unwrap();
    let shapes = |nodes: &[Value]| {
        format!("--shapes={}", save(&folder, "shapes.json", &json!(nodes).to_string()).display())
    };
    let pods =
        [job(TestPod::batch("job"), 8, false), app("picky").spec("nodeSelector", json!({"size": "small"})).0];
    let plan = ask(&["advise", "pack", &shapes(&[shape("small", 1, "4"), shape("big", 4, "10")])], &pods);
    let nodes =
        items(&plan["nodes"]).iter().map(|nodes| json!([nodes["count"], nodes["shape"]])).collect_vec();
    assert_eq!(nodes, [json!([2, "big"]), json!([1, "small"])]);
    let costs =
        items(&plan["alternatives"]).iter().map(|plan| plan["costPerMonth"].as_f64().unwrap() / 730.0);
    assert_eq!(costs.collect_vec(), [24.0, 36.0]);

    run(&["advise", "pack", &shapes(&[shape("small", 1, "4,50")])], &pods)
        .assert_refused("shapes.json: node small: tailgate.dev/price");
    run(&["advise", "pack", &shapes(&[shape("small", 1, "4"), node("other")])], &pods)
        .assert_refused("other has no label");
    run(&["advise", "pack", &shapes(&[])], &pods).assert_refused("there is no Node");
}

#[test]
fn pack_keeps_to_replicas_and_says_what_it_assumed() {
    let mut manifests = vec![deployment(TestPod::gpu("plain").label("app", "plain"), 25)];
    let plan = ask(&["advise", "pack", H200], &manifests);
    assert_eq!((items(&plan["gpus"]).len(), &plan["lowerBound"]), (3, &json!(3)));
    assert_says(&plan["notes"], &["counts as one replica's share", "always busy"]);
    assert_eq!(items(&ask(&["advise", "pack", H200, "--replicas=4"], &manifests)["gpus"]).len(), 7);

    manifests.push(TestPod::gpu("huge").annotate("tailgate.dev/gpu-memory", "200Gi").0);
    let ran = run(&["advise", "pack", H200], &manifests);
    assert_eq!(ran.code, 1);
    assert_says(ran.stdout, &["26 pods on 4 GPUs", "Cannot be met: default/huge"]);
}
