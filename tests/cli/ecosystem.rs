//! What engines, controllers and other schedulers really do with a pod, as `check` has to know it from files.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{
    GpuNode, TestPod, assert_says, deployment, items,
    stacks::{dra, hami},
};

use crate::harness::{budget, node, on, run, settings, with_input};

/// The verdicts in the order of their pods' names, and all that is printed.
fn check(objects: &[Value]) -> (String, String) {
    let ran = run(&["check", "-o=json"], objects);
    let report = ran.json();
    let pods = items(&report["pods"]).iter().sorted_by_key(|pod| pod["name"].as_str());
    (pods.filter_map(|pod| pod["verdict"].as_str()).join(" "), ran.stdout)
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A GPU pod whose container has these fields.
fn with(name: &str, fields: Value) -> TestPod {
    let mut pod = TestPod::gpu(name);
    for (field, value) in fields.as_object().unwrap() {
        pod.0["spec"]["containers"][0][field] = value.clone();
    }
    pod
}

fn env(name: &str, value: &str) -> Value {
    json!([{"name": name, "value": value}])
}

#[test]
fn two_engines_share_a_gpu_only_if_both_would_start() {
    let nim = "registry.example/nim/meta/llama-3.3-70b:2";
    let script = |line: &str| json!(["bash", "-c", line]);
    for (container, both_fit) in [
        (json!({"image": nim}), false),
        (json!({"image": nim, "env": env("NIM_KVCACHE_PERCENT", "0.4")}), true),
        (json!({"image": nim, "env": env("NIM_PASSTHROUGH_ARGS", "--gpu-memory-utilization=0.4")}), true),
        (json!({"image": "registry.example/nim/nvidia/nv-embedqa-e5-v5:1"}), true),
        (json!({"image": "kserve/huggingfaceserver:v0.15-gpu"}), false),
        (json!({"command": ["lmdeploy", "serve", "api_server"]}), false),
        (json!({"command": ["lmdeploy", "serve", "--cache-max-entry-count", "0.3"]}), true),
        (json!({"command": ["text-generation-launcher", "--cuda-memory-fraction=0.45"]}), false),
        (json!({"command": ["vllm", "serve", "--gpu-memory-utilization=0.5"]}), false),
        (json!({"command": ["vllm", "serve", "--gpu-memory-utilization=0.49"]}), true),
        (json!({"image": "tensorflow/serving", "env": env("TF_FORCE_GPU_ALLOW_GROWTH", "True")}), false),
        (
            json!({"command": script(r#"sh -c "eval 'vllm serve $MORE'""#), "env": env("MORE", "-q --gpu-memory-utilization .2")}),
            true,
        ),
        (json!({"command": script(r#"A+=(--gpu-memory-utilization 0.2); vllm serve "${A[@]}""#)}), true),
        (json!({"command": script(r#"A="--gpu-memory-utilization 0.3"; A+=" -q"; vllm serve $A"#)}), true),
        (
            json!({"command": script(r#"A="--gpu-memory-utilization 0.3"; A+=" --gpu-memory-utilization 0.9"; vllm serve $A"#)}),
            false,
        ),
        (
            json!({"command": script("for m in a b; do vllm serve $m --gpu-memory-utilization 0.3 & done")}),
            false,
        ),
        (json!({"command": script("while true; do vllm serve --gpu-memory-utilization 0.3; done &")}), true),
        (json!({"command": ["vllm", "serve"], "env": env("UNUSED", "--gpu-memory-utilization 0.2")}), false),
    ] {
        let (verdicts, words) = check(&[node("a"), deployment(with("llm", container.clone()), 2)]);
        assert_eq!(
            verdicts,
            if both_fit { "admitted admitted" } else { "admitted held" },
            "{container}: {words}"
        );
    }
}

#[test]
fn an_inference_service_runs_the_engine_of_its_runtime() {
    let service = |name, format: &str| {
        let model = json!({"modelFormat": {"name": format}, "resources": {"limits": {"nvidia.com/gpu": 1}}});
        object("serving.kserve.io/v1beta1", "InferenceService", name, json!({"predictor": {"model": model}}))
    };
    let runtime = |share: &str| {
        let container =
            json!({"name": "kserve-container", "image": "sglang", "args": ["--mem-fraction-static", share]});
        let spec = json!({"supportedModelFormats": [{"name": "ours", "autoSelect": true}], "containers": [container]});
        object("serving.kserve.io/v1alpha1", "ClusterServingRuntime", "ours", spec)
    };
    let verdicts = |format, more: &[Value]| {
        check(&[&[node("n"), service("a", format), service("b", format)], more].concat()).0
    };
    assert_eq!(verdicts("ours", &[runtime("0.7")]), "admitted held");
    assert_eq!(verdicts("ours", &[runtime("0.3")]), "admitted admitted");
    assert_eq!(verdicts("huggingface", &[]), "admitted held");
}

#[test]
fn runtime_classes_and_flavors_add_their_placement() {
    let mut tainted = GpuNode::new("b").label("pool", "spot").manifest();
    tainted["spec"]["taints"] = json!([{"key": "spot", "effect": "NoSchedule"}]);
    let (labels, tolerations) = (json!({"pool": "spot"}), json!([{"key": "spot", "operator": "Exists"}]));
    let mut class = object("node.k8s.io/v1", "RuntimeClass", "spot", Value::Null);
    class.as_object_mut().unwrap().remove("spec");
    class["scheduling"] = json!({"nodeSelector": labels, "tolerations": tolerations});
    let kueue = |kind, spec| object("kueue.x-k8s.io/v1beta2", kind, "spot", spec);
    let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": [{"name": "spot"}]}]);
    let cluster = [
        node("a"),
        tainted,
        class,
        kueue("ResourceFlavor", json!({"nodeLabels": labels, "tolerations": tolerations})),
        kueue("ClusterQueue", json!({"resourceGroups": groups})),
        kueue("LocalQueue", json!({"clusterQueue": "spot"})),
    ];
    let pod = || TestPod::gpu("job");
    for pod in [pod().spec("runtimeClassName", "spot"), pod().label("kueue.x-k8s.io/queue-name", "spot")] {
        assert_says(check(&[&cluster[..], &[pod.0]].concat()).1, &["admitted on b"]);
    }
}

#[test]
fn a_cron_job_whose_job_runs_makes_no_second_pod() {
    let job = json!({"template": TestPod::gpu("nightly").0});
    let cron_job = object("batch/v1", "CronJob", "nightly", json!({"jobTemplate": {"spec": job}}));
    let mut job = object("batch/v1", "Job", "nightly-1", job);
    job["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": "1"}]);
    assert_eq!(check(&[node("a"), cron_job.clone(), job.clone()]).0, "admitted");
    job["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    assert_says(check(&[node("a"), cron_job, job]).1, &["nightly-0"]);
}

#[test]
fn comments_change_nothing_and_the_last_of_a_repeated_key_counts() {
    let comments = "  # - name: old\n".repeat(500);
    let container = "{name: main, resources: {limits: {nvidia.com/gpu: 1}}}";
    let pod = format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: first\n  name: last\nspec:\n  containers:\n{comments}  - {container}\n"
    );
    let printed = with_input(&["check", "-o=json", "-f", "-"], &format!("{pod}---\n{}", node("a"))).ok();
    assert_says(printed, &["\"last\"", ":5: the key \\\"name\\\" is repeated"]);
}

#[test]
fn a_pod_that_would_never_start_is_not_admitted() {
    let term =
        json!({"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": "kubernetes.io/hostname"});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let apart = deployment(TestPod::gpu("apart").label("app", "apart").spec("affinity", affinity), 2);
    let (verdicts, words) = check(&[node("a"), apart]);
    assert_eq!(verdicts, "admitted held");
    assert_says(words, &["its anti-affinity forbids"]);

    let two = with("two", json!({"resources": {"limits": {"nvidia.com/gpu": 2}}})).0;
    let under_mps = GpuNode::new("a").label("nvidia.com/gpu.sharing-strategy", "mps");
    let on_gke = GpuNode::new("a").label("cloud.google.com/gke-gpu-sharing-strategy", "time-sharing");
    for node in [under_mps, on_gke] {
        let (verdicts, words) = check(&[node.manifest(), two.clone()]);
        assert_eq!(verdicts, "held");
        assert_says(words, &["its device plugin refuses"]);
    }
}

#[test]
fn a_pod_that_reaches_a_gpu_unasked_is_a_neighbour_and_never_vanishes() {
    let unasked = || with("unasked", json!({"resources": {}, "env": env("NVIDIA_VISIBLE_DEVICES", "all")}));
    for gpus in [1, 4] {
        let node = GpuNode { gpus, ..GpuNode::new("a") }.manifest();
        let (verdicts, words) =
            check(&[node, budget("agent", 3), on("a", unasked()), TestPod::agent("agent").0]);
        assert_eq!(verdicts, "held", "{words}");
        assert_says(words, &["(default/unasked) reaches a GPU without asking"]);
    }
    assert_says(check(&[node("a"), deployment(unasked(), 1)]).1, &["through NVIDIA_VISIBLE_DEVICES"]);
    let foreign = with("foreign", json!({"resources": {"limits": {"aliyun.com/gpu-mem": 4}}})).0;
    assert_says(check(&[node("a"), foreign]).1, &["asks for aliyun.com/gpu-mem"]);
}

#[test]
fn a_pod_that_only_waits_for_others_to_start_is_admitted() {
    let sized = |name, memory| TestPod::gpu(name).annotate("tailgate.dev/gpu-memory", memory);
    let node = GpuNode { gpus: 2, ..GpuNode::new("a") }.manifest();
    let pods = [deployment(sized("large", "70%"), 2), deployment(sized("small", "5%"), 1)];
    assert_eq!(check(&[&[node], &pods[..]].concat()).0, "admitted admitted admitted");
}

#[test]
fn hami_adds_up_containers_and_heeds_types_and_cordons() {
    let mut cluster = hami::node(&GpuNode::new("a"));
    let booking = |name, mib: u32| json!({"name": name, "resources": {"limits": {"nvidia.com/gpumem": mib}}});
    let pair = |second| {
        TestPod::gpu("pair").spec("containers", json!([booking("a", 100_000), booking("b", second)])).0
    };
    assert_eq!(check(&[cluster.clone(), pair(30_000)]).0, "admitted");
    assert_eq!(check(&[cluster.clone(), pair(60_000)]).0, "held");

    let pod = || TestPod::gpu("pod").by_hami(1000);
    for (key, types, verdict) in
        [("use", "a100, h200", "admitted"), ("use", "A100", "held"), ("nouse", "H200", "held")]
    {
        let pod = pod().annotate(&format!("nvidia.com/{key}-gputype"), types);
        assert_eq!(check(&[cluster.clone(), pod.0]).0, verdict, "{key} {types}");
    }
    let too_big = run(&["explain"], &[cluster.clone(), TestPod::gpu("big").by_hami(200_000).0]);
    assert_says(too_big.stdout, &["its request to HAMi (nvidia.com/gpumem)"]);

    let listed = cluster["metadata"]["annotations"]["hami.io/node-nvidia-register"].as_str().unwrap();
    let uuid = serde_json::from_str::<Value>(listed).unwrap()[0]["id"].clone();
    cluster["metadata"]["annotations"]["hami.io/device-cordon"] = uuid;
    assert_eq!(check(&[cluster, pod().0]).0, "held");
}

#[test]
fn a_taint_rule_drains_the_gpus_that_it_selects() {
    let gpus = GpuNode::new("a");
    let cluster = [dra::bare(&gpus).manifest(), dra::class(), dra::slice(&gpus), TestPod::gpu("pod").0];
    for (selector, effect, verdict) in [
        (json!({"pool": "a", "device": "gpu-0"}), "NoExecute", "held"),
        (json!({"driver": dra::DRIVER}), "NoSchedule", "held"),
        (json!({"driver": dra::DRIVER}), "None", "admitted"),
        (json!({"pool": "b"}), "NoSchedule", "admitted"),
        (Value::Null, "NoSchedule", "admitted"),
    ] {
        let spec = json!({"deviceSelector": selector, "taint": {"key": "drain", "effect": effect}});
        let rule = object("resource.k8s.io/v1", "DeviceTaintRule", "drain", spec);
        assert_eq!(check(&[&cluster[..], &[rule]].concat()).0, verdict, "{selector} {effect}");
    }
}

#[test]
fn lending_can_be_tried_on_files_and_doctor_names_a_job_that_cannot_yield() {
    let job = |value| {
        TestPod::gpu("job").label("tailgate.dev/yield", value).annotate("tailgate.dev/gpu-memory", "9Gi")
    };
    let chosen = GpuNode::new("a").label("tailgate.dev/allocation", "Chosen").manifest();
    let cluster = [chosen, budget("agent", 8), settings(json!({"lending": true})), TestPod::agent("agent").0];
    assert_eq!(check(&[&cluster[..], &[job("true").0]].concat()).0, "admitted admitted");
    assert_says(check(&[&cluster[..], &[job("True").0]].concat()).1, &["counts only as a label"]);
    let doctor = run(&["doctor"], &[node("a"), on("a", job("true"))]);
    assert_says(doctor.stdout, &["default/job asks to yield, and counts as always busy"]);
}
