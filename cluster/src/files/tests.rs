use itertools::Itertools;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{Cluster, object::PodObject};

const BUDGET: &str = "apiVersion: tailgate.dev/v1alpha1\nkind: DegradationBudget\nmetadata: {name: b}\nspec:\n  selector: {}\n";
const SPEC: &str = "{containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}";
const NODES: &str = "kind: List\nitems:\n- {apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {nvidia.com/gpu: 4}}}\n\
                     - {apiVersion: v1, kind: Node, metadata: {name: b}, status: {capacity: {nvidia.com/gpu: 4}}}\n\
                     - {apiVersion: v1, kind: Node, metadata: {name: cpu}}\n---\n";

fn workload(kind: &str, fields: &str) -> String {
    let group = if kind.ends_with("Job") { "batch" } else { "apps" };
    let spec = format!("{{{fields} template: {{spec: {SPEC}}}}}");
    let spec = if kind == "CronJob" { format!("{{jobTemplate: {{spec: {spec}}}}}") } else { spec };
    format!("apiVersion: {group}/v1\nkind: {kind}\nmetadata: {{name: w}}\nspec: {spec}\n")
}

#[test]
fn workloads_expand_into_their_replicas() {
    let running = format!(
        "---\napiVersion: v1\nkind: Pod\nspec: {SPEC}\nmetadata: {{name: w-abc-x, labels: {{pod-template-hash: abc}}, \
         ownerReferences: [{{apiVersion: apps/v1, kind: ReplicaSet, name: w-abc, uid: u, controller: true}}]}}"
    );
    for (text, names) in [
        (workload("Deployment", ""), "w-0"),
        (workload("Deployment", "replicas: 0,"), ""),
        (workload("StatefulSet", "replicas: 3,"), "w-0 w-1 w-2"),
        (workload("DaemonSet", ""), "w-0 w-1"),
        (workload("Job", "parallelism: 3, completions: 2,"), "w-0 w-1"),
        (workload("Job", "suspend: true,"), ""),
        (workload("Job", "suspend: true,").replace("name: w", "name: w, labels: {kueue.x-k8s.io/queue-name: q}"), "w-0"),
        (workload("CronJob", "parallelism: 2,"), "w-0 w-1"),
        (workload("Deployment", "replicas: 2,") + &running, "w-0 w-abc-x"),
        (workload("Deployment", "replicas: 3,") + "---\n" + &workload("Deployment", ""), "w-0"),
        ("apiVersion: example.com/v1\nkind: Deployment\nspec: 7\n---\n# only a comment\n---\nimage: {tag: x}".into(), ""),
    ] {
        let cluster = Cluster::parse("in.yaml", &format!("{NODES}{text}")).unwrap();
        assert_eq!(cluster.pods().map(|pod| &pod.name).join(" "), names, "{text}");
    }
}

#[test]
fn an_autoscaler_that_aims_above_the_counted_rate_is_a_warning() {
    let declared = "template: {metadata: {annotations: {tailgate.dev/class: fft, tailgate.dev/rate: '50'}}, ";
    let server = workload("Deployment", "").replace("template: {", declared);
    let scaler = |version: &str, kind: &str, rules: String| {
        let spec = format!("{{scaleTargetRef: {{name: w}}, maxReplicas: 1, {rules}}}");
        format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: s}}\nspec: {spec}\n")
    };
    let by_metric = |name: &str, target: &str| {
        let rule = format!("{{pods: {{metric: {{name: {name}}}, target: {{averageValue: {target}}}}}}}");
        scaler("autoscaling/v2", "HorizontalPodAutoscaler", format!("metrics: [{rule}]"))
    };
    let trigger = "triggers: [{metadata: {query: 'sum(rate(http_requests_total[1m]))', threshold: '80'}}]";
    for (scaler, warns) in [
        (by_metric("http_requests_per_second", "80"), true),
        (by_metric("rps", "80000m"), true),
        (by_metric("rps", "50"), false),
        (by_metric("num_requests_waiting", "80"), false),
        (scaler("keda.sh/v1alpha1", "ScaledObject", trigger.into()), true),
    ] {
        let warnings = Cluster::parse("in.yaml", &format!("{server}{scaler}")).unwrap().warnings.join("\n");
        assert_eq!(
            warnings.contains("aims at 80 requests a second for each pod, and each counts at 50"),
            warns,
            "{scaler}"
        );
    }
}

#[test]
fn a_mistake_is_named_with_its_file_line_and_field() {
    let pod =
        |metadata: &str| format!("apiVersion: v1\nkind: Pod\nspec: {SPEC}\nmetadata:\n  name: p\n{metadata}");
    for (text, error) in [
        (
            format!("{BUDGET}  maxDF: 1,5"),
            "in.yaml:6: DegradationBudget b: spec.maxDF: \"1,5\" is not a degradation factor",
        ),
        (
            format!("---\n# empty\n---\n{BUDGET}  maxDf: 2"),
            "in.yaml:9: DegradationBudget b: spec.maxDf: unknown field `maxDf`; did you mean `maxDF`?",
        ),
        (
            format!("{BUDGET}  maxDF: 2\n  action: reject"),
            "in.yaml:7: DegradationBudget b: spec.action: unknown variant `reject`; did you mean `Reject`?",
        ),
        (
            format!("{BUDGET}  maxLatency: 10"),
            "in.yaml:6: DegradationBudget b: spec.maxLatency: \"10\" is not a length of time",
        ),
        (BUDGET.into(), "in.yaml:4: DegradationBudget b: spec: a budget needs a limit"),
        (format!("{BUDGET}maxDF: 2"), "in.yaml:6: DegradationBudget b: maxDF: unknown field `maxDF`"),
        (
            BUDGET.replace("Degradation", "Degredation"),
            "in.yaml:2: DegredationBudget b: kind: tailgate has no kind \"DegredationBudget\"; did you mean",
        ),
        (
            BUDGET.replace("v1alpha1", "v1"),
            "in.yaml:1: DegradationBudget b: apiVersion: \"tailgate.dev/v1\" is not",
        ),
        (
            pod("  annotations:\n    tailgate.dev/rate: 200/s"),
            "in.yaml:7: Pod p: metadata.annotations.tailgate.dev/rate: \"200/s\" is not a rate",
        ),
        (
            pod("").replace("gpu: 1", "gpu: 0.5"),
            "in.yaml:3: Pod p: spec.containers[0].resources: \"0.5\" is not a whole number of GPUs",
        ),
        (workload("Deployment", "replicas: many,"), "in.yaml:4: Deployment w: spec.replicas: invalid type"),
        (
            workload("Deployment", "replicas: 2000000000,"),
            "in.yaml:4: Deployment w: spec: the input has more than 100000 GPU pods",
        ),
        (workload("Deploymnet", ""), "in.yaml:2: Deploymnet w: kind: did you mean Deployment?"),
        (workload("Jobs", ""), "in.yaml:2: Jobs w: kind: did you mean Job?"),
        (workload("Job.", ""), "in.yaml:2: Job. w: kind: a kind has only ASCII letters"),
        (
            format!("{BUDGET}  percentile: 99"),
            "in.yaml:6: DegradationBudget b: spec.percentile: \"99\" is not a percentile; write p50",
        ),
        (workload("Job", "").replace("batch/", ""), "in.yaml:1: Job w: apiVersion: must be batch/v1"),
        ("a: 1\nb: [\nc: 2".into(), "in.yaml:"),
    ] {
        let found = Cluster::parse("in.yaml", &text).err().unwrap().to_string();
        assert!(found.starts_with(error), "{found}");
    }
}

#[test]
fn a_declaration_that_would_not_be_read_gets_a_warning() {
    for (metadata, warning) in [
        ("annotations: {tailgate.dev/rates: '5'}", "did you mean tailgate.dev/rate?"),
        ("annotations: {tailgate.dev/gpu-mem: 1Gi}", "did you mean tailgate.dev/gpu-memory?"),
        ("labels: {tailgate.dev/rate: '5'}", "make it an annotation"),
        ("annotations: {tailgate.dev/rate: 5}", "write \"5\""),
    ] {
        let text = format!("apiVersion: v1\nkind: Pod\nspec: {SPEC}\nmetadata: {{name: p, {metadata}}}");
        let warnings = Cluster::parse("in.yaml", &text).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].ends_with(warning), "{warnings:?}");
    }
}

#[test]
fn files_read_alike_however_they_were_saved() {
    let clean = format!("{NODES}{BUDGET}  maxDF: 1.5 # µ\n---\n{}", workload("Job", ""));
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect_vec();
    let folder = tempfile::tempdir().unwrap();
    for bytes in [
        windows.clone().into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(&clean, u16::to_le_bytes),
    ] {
        std::fs::write(folder.path().join("in.YML"), bytes).unwrap();
        let (read, expected) =
            (Cluster::read(&[folder.path().into()]).unwrap(), Cluster::parse("", &clean).unwrap());
        assert!(read.rules().budgets().eq(expected.rules().budgets()));
        assert!(read.nodes().eq(expected.nodes()) && read.pods().eq(expected.pods()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_manifests_are_read_or_refused_by_name(edits in prop::collection::vec((any::<prop::sample::Index>(), 0..6usize, "[-:{}\\[\\],&*!|>%@\"'#\n 0-9a-z.]{0,4}"), 1..4)) {
        let mut text = format!("{NODES}{BUDGET}  maxDF: 2\n  maxWait: 5m\n  workload: {{rate: 2, gpuMemory: 1Gi}}\n---\n{}", workload("Deployment", "replicas: 2,"));
        for (at, cut, new) in edits {
            let at = at.index(text.len());
            text.replace_range(at..(at + cut).min(text.len()), &new);
        }
        if let Err(error) = Cluster::parse("in.yaml", &text) {
            prop_assert!(error.to_string().starts_with("in.yaml"));
        }
    }

    #[test]
    fn any_annotation_is_read_or_reported(text in "[0-9]{0,40}[.,]?[0-9]{0,40}([eE][-+]?[0-9]{1,3}|[KMGTPE]i?|[mun%]|\\PC{0,3})", key in prop::sample::select(&tailgate_api::keys::DECLARED[1..])) {
        let spec = serde_json::json!({ "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 1 } } }] });
        let object = serde_json::json!({ "metadata": { "annotations": { key: text } }, "spec": spec });
        let (pod, errors) = serde_json::from_value::<PodObject>(object).unwrap().gpu_pod().unwrap();
        prop_assert!(!errors.is_empty() || pod.template.declared != Default::default());
        // What the ledger stores, another replica must read back the same.
        let stored = serde_json::to_value(&pod.template).unwrap();
        let read: tailgate_api::pod::Template = serde_json::from_value(stored).unwrap();
        prop_assert_eq!(&read.with_scheduling(pod.template.scheduling().clone()), &*pod.template);
    }
}
