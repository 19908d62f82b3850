//! DRA, HAMi and KAI in files.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, TestPod, assert_says, deployment, items,
    stacks::{dra, hami, kai},
};

use crate::harness::{ask, budget, node, on, run, settings, tailgate};

/// Each pod that `check` lists, as `name verdict`, and the whole report.
fn check(base: &[Value], more: &[Value]) -> (String, Value) {
    let report = ask(&["check"], &[base, more, &[budget("agent", 3)]].concat());
    let word = |pod: &Value, field: &str| pod[field].as_str().unwrap().to_owned();
    let pods =
        items(&report["pods"]).iter().map(|pod| format!("{} {}", word(pod, "name"), word(pod, "verdict")));
    (pods.sorted().join(", "), report)
}

fn gpus(gpus: u32, replicas: u32) -> GpuNode {
    GpuNode { gpus, replicas, ..GpuNode::new("a") }
}

/// The node, the class and the template `gpu`. The slice comes last.
fn by_dra(node: &GpuNode) -> Vec<Value> {
    vec![
        dra::bare(node).manifest(),
        dra::class(),
        dra::template(&dra::claim("gpu", json!({}))),
        dra::slice(node),
    ]
}

/// A running pod, and the claim by which it has a GPU of the node `a`.
fn allocated(pod: TestPod, device: &str) -> [Value; 2] {
    let name = pod.0["metadata"]["name"].as_str().unwrap().to_owned();
    let mut claim = dra::claim(&name, json!({}));
    let result = json!({"request": "gpu", "driver": dra::DRIVER, "pool": "a", "device": device});
    claim["status"] = json!({"allocation": {"devices": {"results": [result]}}});
    let mut pod = on("a", pod.from_template("gpu"));
    pod["status"]["resourceClaimStatuses"] = json!([{"name": "gpu", "resourceClaimName": name}]);
    [pod, claim]
}

#[test]
fn dra_backs_a_plain_limit_only_where_a_class_says_so() {
    let (mut cluster, pods) = (by_dra(&gpus(2, 1)), [TestPod::agent("agent").0, TestPod::batch("job").0]);
    assert_eq!(check(&cluster, &pods).0, "agent admitted, job admitted");
    assert_eq!(check(&by_dra(&gpus(1, 1)), &pods).0, "agent admitted, job held");
    cluster[1]["spec"]["extendedResourceName"].take();
    assert_eq!(check(&cluster, &pods).0, "agent held, job held");
}

#[test]
fn a_limit_under_a_name_of_the_class_is_a_gpu() {
    let mut cluster = [by_dra(&gpus(1, 4)), allocated(TestPod::agent("agent"), "gpu-0").into()].concat();
    cluster[1]["spec"]["extendedResourceName"] = "example.com/gpu".into();
    for name in ["example.com/gpu", "deviceclass.resource.kubernetes.io/gpu.nvidia.com"] {
        let mut pods = [TestPod::agent("b").0, TestPod::batch("job").0];
        pods.iter_mut()
            .for_each(|pod| pod["spec"]["containers"][0]["resources"]["limits"] = json!({name: 1}));
        assert_eq!(check(&cluster, &pods).0, "b admitted, job held");
    }
}

#[test]
fn pods_that_name_one_claim_share_its_gpu_and_one_share() {
    let mut cluster = [by_dra(&gpus(2, 1)), vec![dra::claim("team", json!({}))]].concat();
    let pods =
        [TestPod::agent("a"), TestPod::agent("b"), TestPod::batch("job")].map(|pod| pod.with_claim("team").0);
    for _ in 0..2 {
        let (verdicts, report) = check(&cluster, &pods);
        assert_eq!(verdicts, "a admitted, b admitted, job held");
        assert_says(report, &["only the GPU of the claim default/team"]);
        cluster[3]["spec"]["devices"][0]["capacity"].take();
    }
}

#[test]
fn claims_are_judged_on_the_gpus_that_they_have() {
    let cluster = [by_dra(&gpus(2, 4)), allocated(TestPod::agent("agent"), "gpu-0").into()].concat();
    assert_eq!(check(&cluster, &allocated(TestPod::batch("job"), "gpu-0")).0, "agent over-budget");
    assert_eq!(check(&cluster, &allocated(TestPod::batch("job"), "gpu-1")).0, "");
    assert_eq!(check(&cluster, &allocated(TestPod::batch("job"), "unlisted")).0, "agent over-budget");

    let jobs = deployment(TestPod::batch("job").from_template("gpu"), 5);
    assert_eq!(check(&cluster, &[jobs]).0.matches("admitted").count(), 4, "one GPU, of four shares");
    let job = TestPod::batch("job").from_template("other").0;
    let with =
        |exactly: Value| check(&cluster, &[dra::template(&dra::claim("other", exactly)), job.clone()]).0;
    assert_eq!(with(dra::only("GPU-a-1")), "job admitted");
    assert_eq!(with(dra::only("GPU-a-0")), "job held");
    assert_eq!(
        with(json!({"selectors": [{"cel": {"expression": "true"}}]})),
        "job held",
        "it may get either"
    );
    assert_eq!(with(json!({"count": 2})), "job held");
    let all = [dra::template(&dra::claim("other", json!({"allocationMode": "All"}))), job.clone()];
    let agent = TestPod::agent("agent").from_template("gpu").0;
    assert_eq!(check(&[by_dra(&gpus(2, 4)), all.into()].concat(), &[agent]).0.matches("held").count(), 1);
    assert_eq!(with(json!({"capacity": {"requests": {"shares": "4"}}})), "job admitted");
    assert_eq!(with(json!({"capacity": {"requests": {"shares": "5"}}})), "job held");
}

#[test]
fn a_way_of_sharing_that_was_not_profiled_is_unknown() {
    let configured = |sharing: Value| {
        let mut claim = dra::claim("team", json!({}));
        let parameters = json!({"kind": "GpuConfig", "sharing": sharing});
        claim["spec"]["devices"]["config"] =
            json!([{"opaque": {"driver": dra::DRIVER, "parameters": parameters}}]);
        let pods = ["a", "b"].map(|name| TestPod::agent(name).with_claim("team").0);
        check(&[by_dra(&gpus(1, 1)), vec![claim]].concat(), &pods)
    };
    let sliced =
        |interval: &str| json!({"strategy": "TimeSlicing", "timeSlicingConfig": {"interval": interval}});
    assert_eq!(configured(sliced("Default")).0, "a admitted, b admitted");
    for (sharing, words) in
        [(sliced("Long"), "the interval Long"), (json!({"strategy": "MPS"}), "through MPS")]
    {
        let (verdicts, report) = configured(sharing);
        assert_eq!(verdicts, "a admitted, b held");
        assert_says(report, &[words]);
    }
}

#[test]
fn what_cannot_be_read_of_dra_is_named() {
    let cluster = [by_dra(&gpus(1, 4)), allocated(TestPod::agent("agent"), "gpu-0").into()].concat();
    let (verdicts, report) = check(&cluster, &[TestPod::batch("job").with_claim("absent").0]);
    assert_eq!(verdicts, "job held");
    assert_says(&report["warnings"], &["ResourceClaim absent is missing"]);

    for class in ["fpga.example.com", "mig.nvidia.com"] {
        let claim = dra::claim("other", json!({"deviceClassName": class}));
        let (verdicts, report) = check(&cluster, &[claim, TestPod::agent("odd").with_claim("other").0]);
        assert_eq!(verdicts, "");
        assert_says(&report["warnings"], &["budget default/agent selects odd", "not covered", class]);
    }
    let mut old = dra::claim("old", json!({}));
    old["apiVersion"] = "resource.k8s.io/v1beta1".into();
    assert_says(&check(&cluster, &[old]).1["warnings"], &["write it as resource.k8s.io/v1"]);
    let bad = dra::claim("bad", json!({"count": "two"}));
    run(&["check"], &[bad]).assert_refused("spec.devices.requests");
}

#[test]
fn hami_tells_the_gpu_in_either_format() {
    let current = hami::node(&gpus(2, 10));
    let mut old = current.clone();
    let gpu = |index: u8, rest: &str| format!("GPU-a-{index},10,143771,100,NVIDIA-NVIDIA H200,0,true{rest}:");
    old["metadata"]["annotations"][hami::REGISTER] = (gpu(0, "") + &gpu(1, ",1,hami-core")).into();
    let given = |pod: TestPod, text: &str| on("a", pod.by_hami(2048).annotate(hami::ALLOCATED, text));
    let agent = given(TestPod::agent("agent"), "GPU-a-0,NVIDIA,2048,20:;");
    for node in [current, old] {
        let cluster = [node, agent.clone()];
        let beside = |text: &str| check(&cluster, &[given(TestPod::batch("job"), text)]);
        assert_eq!(beside("GPU-a-0,NVIDIA,2048,80:;").0, "agent over-budget");
        assert_eq!(beside("GPU-a-1,NVIDIA,2048,80:;").0, "");
        let (verdicts, report) = beside("{\"v\": 3}");
        assert_eq!(verdicts, "agent over-budget");
        assert_says(&report["warnings"], &["hami.io/vgpu-devices-allocated cannot be read"]);

        // Init containers have an entry from 2.9, and none before.
        for text in ["GPU-a-1,NVIDIA,2048,0:;", ";GPU-a-1,NVIDIA,2048,0:;"] {
            let job = TestPod::batch("job").spec("initContainers", json!([{"name": "fetch"}]));
            assert_eq!(check(&cluster, &[given(job, text)]).0, "", "{text}");
        }
        let fetching = TestPod::with_containers("job", [("init", 1), ("main", 1)]).class("gemm8k", "max");
        let mut fetching = given(fetching, "GPU-a-0,NVIDIA,2048,0:;GPU-a-1,NVIDIA,2048,0:;");
        fetching["status"] = json!({"phase": "Pending"});
        assert_eq!(check(&cluster, &[fetching]).0, "agent over-budget");

        let job = TestPod::batch("job").by_hami(2048);
        assert_eq!(check(&cluster, std::slice::from_ref(&job.0)).0, "job admitted");
        assert_eq!(check(&cluster, &[job.clone().annotate(hami::AVOID, "GPU-a-1").0]).0, "job held");
        assert_eq!(check(&cluster, &[job.annotate("nvidia.com/use-gpuuuid", "GPU-a-0").0]).0, "job held");
    }
}

#[test]
fn hami_books_memory_and_cores() {
    let asking = |name: &str, limits: Value| {
        let mut pod = TestPod::cpu(name).0;
        pod["spec"]["containers"][0]["resources"]["limits"] = limits;
        pod
    };
    let mut cluster = [hami::node(&gpus(1, 10))];
    let pair = |cluster: &[Value], limits: Value| {
        check(cluster, &["a", "b"].map(|name| asking(name, limits.clone()))).0
    };
    assert_eq!(pair(&cluster, json!({"nvidia.com/gpumem-percentage": 50})), "a admitted, b admitted");
    assert_eq!(pair(&cluster, json!({"nvidia.com/gpumem-percentage": 51})), "a admitted, b held");
    assert_eq!(pair(&cluster, json!({"nvidia.com/gpu": 1})), "a admitted, b held", "it gets all memory");
    assert_eq!(
        pair(&cluster, json!({"nvidia.com/gpumem": 1, "nvidia.com/gpucores": 100})),
        "a admitted, b held"
    );
    let (verdicts, report) = check(&cluster, &[asking("huge", json!({"nvidia.com/gpumem": "200k"}))]);
    assert_eq!(verdicts, "huge rejected");
    assert_says(report, &["195 GiB", "Lower its request for GPU memory"]);

    let mut unlike = hami::node(&gpus(2, 10));
    let register = &mut unlike["metadata"]["annotations"][hami::REGISTER];
    *register = register
        .as_str()
        .unwrap()
        .replacen("143771", "15360", 1)
        .replacen("NVIDIA H200", "Tesla T4", 1)
        .into();
    assert_eq!(pair(&[unlike], json!({"nvidia.com/gpumem": 80_000})), "a admitted, b held");

    // Memory that HAMi has scaled up is not there.
    let register = &mut cluster[0]["metadata"]["annotations"][hami::REGISTER];
    *register = register.as_str().unwrap().replace("143771", "287542").into();
    assert_eq!(pair(&cluster, json!({"nvidia.com/gpumem": 100_000})), "a admitted, b held");
}

#[test]
fn hamis_memory_follows_its_settings_and_its_allocations() {
    let node = hami::node(&gpus(1, 10));
    let whole = |name: &str| TestPod::gpu(name).spec("schedulerName", "hami-scheduler");
    let under = |hami: Value, pods: &[Value]| check(&[node.clone(), settings(json!({"hami": hami}))], pods).0;
    let in_gib = ["a", "b"].map(|name| TestPod::gpu(name).by_hami(80).0);
    assert_eq!(under(json!({}), &in_gib), "a admitted, b admitted");
    assert_eq!(under(json!({"memoryFactor": 1024}), &in_gib), "a admitted, b held");
    assert_eq!(
        under(json!({"defaultMemory": 8192}), &[whole("a").0, whole("b").0]),
        "a admitted, b admitted"
    );

    // With no settings, a running pod's allocation tells.
    let given =
        |pod: TestPod, mib: u32| on("a", pod.annotate(hami::ALLOCATED, &format!("GPU-a-0,NVIDIA,{mib},0:;")));
    let beside = |running: Value| under(json!({}), &[running, TestPod::gpu("b").by_hami(80_000).0]);
    assert_eq!(beside(given(TestPod::gpu("a").by_hami(80), 81_920)), "b held");
    assert_eq!(beside(given(whole("a"), 8192)), "b admitted");
    assert_eq!(beside(given(whole("a"), 143_771)), "b held");

    let mut scaled = node.clone();
    let register = &mut scaled["metadata"]["annotations"][hami::REGISTER];
    *register = register.as_str().unwrap().replace("143771", "287542").into();
    assert_eq!(check(&[scaled], &[given(whole("a"), 287_542)]).0, "", "it has all that there is");
}

#[test]
fn the_pods_of_a_group_share_the_claim_that_was_made_for_it() {
    let [first, mut claim] = allocated(TestPod::agent("first"), "gpu-0");
    claim["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "scheduling.k8s.io/v1alpha3", "kind": "PodGroup", "name": "g", "uid": "g"}]);
    let member = |pod: TestPod| {
        let mut pod = pod.from_template("gpu").0;
        pod["status"] = json!({"resourceClaimStatuses": first["status"]["resourceClaimStatuses"]});
        pod
    };
    let cluster = |gpus: GpuNode| [by_dra(&gpus), vec![first.clone(), claim.clone()]].concat();
    assert_eq!(check(&cluster(gpus(1, 1)), &[member(TestPod::agent("second"))]).0, "second admitted");
    assert_eq!(check(&cluster(gpus(2, 1)), &[member(TestPod::batch("job"))]).0, "job held");
}

#[test]
fn a_registration_that_cannot_be_read_is_named_and_frees_nothing() {
    let mut cluster = [gpus(2, 10).manifest(), on("a", TestPod::agent("agent").by_hami(2048))];
    cluster[0]["metadata"]["annotations"][hami::REGISTER] = "{\"v\": 3}".into();
    let (verdicts, report) =
        check(&cluster, &[TestPod::batch("job").by_hami(2048).0, TestPod::agent("b").by_hami(2048).0]);
    assert_eq!(verdicts, "b admitted, job held");
    assert_says(&report["warnings"], &["hami.io/node-nvidia-register cannot be read"]);
}

#[test]
fn kai_groups_are_gpus_and_reservations_are_no_tenants() {
    let (agent, job) = (TestPod::agent("agent").by_kai("0.25"), TestPod::batch("job").by_kai("0.5"));
    assert_eq!(
        check(&[gpus(1, 1).manifest()], &[agent.0.clone(), job.0.clone()]).0,
        "agent admitted, job held"
    );

    let cluster =
        [gpus(2, 1).manifest(), on("a", agent.label(kai::GROUP, "x")), kai::reservation("a", "x").0];
    assert_eq!(check(&cluster, &[on("a", job.clone().label(kai::GROUP, "x"))]).0, "agent over-budget");
    assert_eq!(check(&cluster, &[on("a", job.clone().label(kai::GROUP, "y"))]).0, "");
    assert_eq!(
        check(&cluster, &[on("a", job.clone())]).0,
        "agent over-budget",
        "without a group it is anywhere"
    );
    assert_eq!(check(&cluster, &[job.0]).0, "job held", "KAI may pick the agent's GPU");
    assert_eq!(
        check(&cluster, &[TestPod::batch("job").by_kai("0.8").0]).0,
        "job admitted",
        "there it has no room"
    );
    let whole = deployment(TestPod::batch("whole"), 2);
    assert_eq!(check(&cluster, &[whole]).0, "whole-0 admitted, whole-1 held");
}

#[test]
fn in_the_example_each_pod_goes_to_a_node_of_its_own_stack() {
    let report = tailgate("check -o json -f examples/stacks", &[]).json();
    assert_eq!(items(&report["pods"]).len(), 4);
    for pod in items(&report["pods"]) {
        let (stack, _) = pod["name"].as_str().unwrap().split_once('-').unwrap();
        assert_eq!(pod["node"], format!("by-{stack}"));
    }
}

#[test]
fn every_command_reads_a_cluster_with_several_stacks() {
    let hami = hami::node(&GpuNode::new("by-hami"));
    let cluster = [by_dra(&gpus(1, 4)), vec![node("stock"), hami]].concat();
    let pods = [TestPod::agent("claim").from_template("gpu").0, TestPod::batch("booked").by_hami(2048).0];
    for command in [&["top"][..], &["explain"], &["advise", "pack"], &["advise", "rebalance"], &["doctor"]] {
        let ran = run(command, &[&cluster[..], &pods, &allocated(TestPod::agent("agent"), "gpu-0")].concat());
        assert_eq!((ran.code, ran.stderr.as_str()), (0, ""), "{command:?}: {}", ran.stdout);
    }
}
