//! Nodes and manifests as people really have them. Each input in `field/` shows one sort.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, Ran, TestPod, assert_says, deployment, find, items};
use tempfile::TempDir;

use crate::harness::{ask, budget, node, on, run, save, tailgate, with_input};

fn on_case(command: &str, case: &str) -> Ran {
    tailgate(&format!("{command} -f"), &[&Path::new("tests/cli/field").join(case)])
}

fn verdicts(report: &Value) -> String {
    let counts = items(&report["pods"]).iter().map(|pod| pod["verdict"].as_str().unwrap()).sorted();
    counts.dedup_with_count().map(|(count, verdict)| format!("{count} {verdict}")).join(", ")
}

fn vllm(name: &str, share: &str) -> TestPod {
    let mut pod = TestPod::gpu(name);
    pod.0["spec"]["containers"][0]["command"] = json!(["vllm", "serve", "--gpu-memory-utilization", share]);
    pod
}

#[test]
fn each_case_gets_its_verdicts_and_says_why() {
    #[rustfmt::skip]
    let cases: [(&str, &str, &[&str]); 14] = [
        ("autoscaler-peak", "1 admitted", &["HorizontalPodAutoscaler chat", "--at-peak"]),
        ("custom-gpu-fields", "", &["VLLMRuntime support-chat", "SparkApplication clicks-etl", "spec.executor.gpu"]),
        ("custom-workloads", "8 admitted, 1 held", &["ranker-predictor-0", "tune-gpu-1", "shards-leader-0"]),
        ("engine-shares", "2 admitted, 2 held", &["SGLang takes 55%", "vLLM takes 90%", "XLA_PYTHON_CLIENT_MEM_FRACTION"]),
        ("gke-spellings", "3 admitted, 1 held", &["shared through MPS with"]),
        ("hostname-labels", "", &["gpu-1, gpu-2: they share the label", "gpu-3: the label kubernetes.io/hostname is missing"]),
        ("karpenter-labels", "12 admitted", &[]),
        ("label-unusable", "4 admitted, 2 held", &["the GPU has 22.5 GiB", "the GPU has 48 GiB"]),
        ("mig-sizes", "1 admitted, 1 rejected", &["would need 40 GiB"]),
        ("mixed-models", "1 admitted", &["other GPU models"]),
        ("mps-cap", "1 admitted, 1 rejected", &["Under MPS", "19.9 GiB"]),
        ("unhealthy-gpus", "1 held", &["GPUs are unhealthy"]),
        ("validator", "", &[]),
        ("whole-and-shared", "5 admitted", &[]),
    ];
    for (case, expected, words) in cases {
        let ran = on_case("check -o json", &format!("{case}.yaml"));
        let is_fine = !expected.contains("held") && !expected.contains("rejected");
        assert_eq!((verdicts(&ran.json()).as_str(), ran.code == 0), (expected, is_fine), "{case}");
        assert_says(ran.stdout, words);
    }
    assert_eq!(
        verdicts(&on_case("check --at-peak -o json", "autoscaler-peak.yaml").json()),
        "2 admitted, 2 held"
    );
    let advise = "advise replicas --gpu NVIDIA-GH200-480GB --max-df 1.1 --memory 8Gi ranker@200";
    assert_says(on_case(advise, "mig-advice.yaml").ok(), &["MIG 1g.12gb, 7 to a GPU"]);
}

#[test]
fn what_is_not_rendered_is_refused_with_the_command_that_renders_it() {
    for part in ["", "chat/templates", "chat/templates/chat.yaml", "chat/Chart.yaml"] {
        let ran = on_case("check", &format!("helm-chart/{part}"));
        ran.assert_refused("`helm template ");
        assert_says(ran.stderr, &["helm-chart/chat` into"]);
    }
    for part in ["kustomization", "kustomization/kustomization.yaml"] {
        on_case("check", part).assert_refused("`kustomize build tests/cli/field/kustomization`");
    }
    let folder = TempDir::new().unwrap();
    save(&folder, "all.json", &json!([node("gpu-1"), TestPod::gpu("a").0]).to_string());
    save(&folder, "kustomization.yaml", "resources: [./all.json]");
    assert_says(tailgate("check -f", &[folder.path()]).ok(), &["1 admitted"]);
    save(&folder, "kustomization.yaml", "resources: [all.json]\nnamespace: other");
    tailgate("check -f", &[folder.path()]).assert_refused("kustomize build");
}

#[test]
fn a_declaration_wins_over_the_engine_with_a_warning() {
    let declaring = |name, memory| vllm(name, "0.6").annotate("tailgate.dev/gpu-memory", memory).0;
    let pods = [node("gpu-1"), declaring("low", "10Gi"), declaring("right", "61%")];
    let report = ask(&["check"], &pods);
    assert_eq!((verdicts(&report).as_str(), items(&report["warnings"]).len()), ("2 admitted", 1));
    assert_says(&report["warnings"], &["default/low", "10Gi counts, but disagrees", "84.2 GiB"]);
}

#[test]
fn the_engines_of_one_pod_add_up_only_where_they_must_share_a_gpu() {
    let mut pod = vllm("two", "0.6").0;
    let mut second = pod["spec"]["containers"][0].clone();
    second["name"] = "second".into();
    pod["spec"]["containers"].as_array_mut().unwrap().push(second);
    let unshared = GpuNode { gpus: 2, replicas: 1, ..GpuNode::new("gpu-1") }.manifest();
    assert_eq!(verdicts(&ask(&["check"], &[node("gpu-1"), pod.clone()])), "1 rejected");
    assert_eq!(verdicts(&ask(&["check"], &[unshared, pod])), "1 admitted");
}

#[test]
fn beside_an_unhealthy_replica_new_pods_may_meet_and_running_ones_stay_as_judged() {
    let mut ailing = GpuNode { gpus: 2, ..GpuNode::new("gpu-1") }.manifest();
    ailing["status"]["allocatable"]["nvidia.com/gpu"] = "7".into();
    let router = [ailing, budget("agent", 3), on("gpu-1", TestPod::agent("router"))];
    let with = |pod: Value| verdicts(&ask(&["check"], &[&router[..], &[pod]].concat()));
    assert_eq!(with(TestPod::batch("job").0), "1 held");
    assert_eq!(with(on("gpu-1", TestPod::batch("job"))), "");
}

#[test]
fn no_tenant_can_pose_as_the_operators_validator() {
    let real = include_str!("field/validator.yaml");
    let elsewhere = "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: tailgate}\n\
                     data: {settings.yaml: 'exempt: {workloads: [nvidia/ClusterPolicy/cluster-policy]}'}\n";
    let check = |text: String| verdicts(&with_input(&["check", "-o", "json", "-f", "-"], &text).json());
    for poser in [
        real.replace("namespace: gpu-operator", "namespace: team"),
        real.replace("serviceAccountName: nvidia-operator-validator", "serviceAccountName: default"),
        real.replace("name: plugin-validation,", "name: sidecar, restartPolicy: Always,"),
        real.replace("name: done,", "name: done, resources: {limits: {nvidia.com/gpu: 1}},"),
        real.to_owned() + elsewhere,
    ] {
        assert_eq!(check(poser.clone()), "1 over-budget", "{poser}");
    }
    assert_eq!(check(real.replace("namespace: gpu-operator", "namespace: nvidia") + elsewhere), "");
}

#[test]
fn no_command_prints_a_control_character_from_its_input() {
    let hostile = "a\u{1b}[2J\u{7}\u{7f}\u{9b}\r\u{202e}\nadmitted";
    let mut gpu = node(hostile);
    gpu["metadata"]["labels"]["tailgate.dev/gpu-count"] = hostile.into();
    let mut manifests = vec![gpu, budget("agent", 3), deployment(TestPod::batch(hostile), 1)];
    manifests.extend(
        [TestPod::agent(hostile), TestPod::batch("job").namespace(hostile)].map(|pod| on(hostile, pod)),
    );
    let commands = ["check", "explain", "top", "doctor", "advise pack"];
    let formats = commands.into_iter().cartesian_product(["table", "json"]);
    let mut runs = formats
        .map(|(line, format)| run(&[line.split(' ').collect(), vec!["-o", format]].concat(), &manifests))
        .collect_vec();
    runs.push(on_case("check", "escape-sequences.yaml"));
    for ran in runs {
        assert_says(ran.stdout.clone() + &ran.stderr, &["u001b[2J"]);
        assert_is_plain(&ran);
        assert!(!ran.stdout.contains("\nadmitted"), "{}", ran.stdout);
    }
    assert_is_plain(&with_input(&["check", "-f", hostile], ""));
    assert_is_plain(&with_input(&["check", "-o", hostile], ""));
    let report = ask(&["check"], &[node("gpu-1"), TestPod::gpu("né").0]);
    assert_eq!(find(&report["pods"], "name", "né")["verdict"], "admitted");
}

#[track_caller]
fn assert_is_plain(ran: &Ran) {
    let printed = ran.stdout.clone() + &ran.stderr;
    assert!(!printed.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{printed:?}");
}
