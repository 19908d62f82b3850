use itertools::Itertools;

use super::{Demand, source::SourceFile};
use crate::Cluster;

const GPU: &str = "resources: {limits: {nvidia.com/gpu: 1}}";

/// `GPU` stands for a container's request, and `POD` for a pod template with one.
fn object(version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace("POD", "{spec: {containers: [{name: c, GPU}]}}").replace("GPU", GPU);
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: w}}\nspec: {spec}\n")
}

fn read(text: &str, demand: Demand) -> Cluster {
    Cluster::default().add(&[SourceFile { name: "in.yaml".into(), text: text.into() }], demand).unwrap()
}

/// Each role with its number of pods.
fn roles(cluster: &Cluster) -> String {
    let roles = cluster.pods().map(|pod| pod.name.rsplit_once('-').unwrap().0);
    roles.dedup_with_count().map(|(count, role)| format!("{count} {role}")).join(", ")
}

#[test]
fn each_kind_makes_its_pods_as_written_and_at_its_peak() {
    let kserve = |spec| object("serving.kserve.io/v1beta1", "InferenceService", spec);
    let workflow = |main: &str| {
        let spec = format!(
            "{{entrypoint: main, templates: [{{name: main, {main}}}, {{name: a, script: {{GPU}}}}]}}"
        );
        object("argoproj.io/v1alpha1", "Workflow", &spec)
    };
    let hpa = |kind: &str| {
        let spec = format!("{{maxReplicas: 3, scaleTargetRef: {{kind: {kind}, name: w}}}}");
        object("autoscaling/v2", "HorizontalPodAutoscaler", &spec)
    };
    let lws = object(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "{replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: POD}}",
    );
    let deployment =
        |replicas: u32| object("apps/v1", "Deployment", &format!("{{replicas: {replicas}, template: POD}}"));
    let torch = object(
        "kubeflow.org/v1",
        "PyTorchJob",
        "{pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 3, template: POD}}}",
    );
    #[rustfmt::skip]
    let cases = [
        (kserve("{predictor: {minReplicas: 0, maxReplicas: 3, model: {GPU}}, transformer: {containers: [{GPU}]}}"), "1 w-predictor, 1 w-transformer", "3 w-predictor, 1 w-transformer"),
        (object("ray.io/v1", "RayService", "{rayClusterConfig: {headGroupSpec: {template: POD}, workerGroupSpecs: [{groupName: g, replicas: 1, maxReplicas: 2, numOfHosts: 2, template: POD}]}}"), "1 w-head, 2 w-g", "1 w-head, 4 w-g"),
        (object("ray.io/v1", "RayCluster", "{workerGroupSpecs: [{groupName: g, replicas: 0, minReplicas: 2, template: POD}]}"), "2 w-g", "2 w-g"),
        (object("ray.io/v1", "RayJob", "{suspend: true, rayClusterSpec: {headGroupSpec: {template: POD}}}"), "", ""),
        (lws + &hpa("LeaderWorkerSet"), "2 w-leader, 4 w-worker", "3 w-leader, 6 w-worker"),
        (object("argoproj.io/v1alpha1", "Rollout", "{template: POD}") + &hpa("Rollout"), "1 w", "3 w"),
        (deployment(1) + &hpa("Deployment").replace("maxReplicas", "minReplicas: 2, maxReplicas"), "2 w", "3 w"),
        (deployment(0) + &object("argoproj.io/v1alpha1", "Rollout", "{replicas: 2, workloadRef: {kind: Deployment, name: w}}") + &hpa("Rollout"), "2 w", "3 w"),
        (deployment(2) + &hpa("StatefulSet"), "2 w", "2 w"),
        (deployment(1) + &object("keda.sh/v1alpha1", "ScaledObject", "{maxReplicaCount: 5, scaleTargetRef: {name: w}}"), "1 w", "5 w"),
        (workflow("steps: [[{template: a, withItems: [1, 2]}, {template: a}], [{template: a}], [{template: main}]]"), "3 w-a", "3 w-a"),
        (workflow("parallelism: 2, steps: [[{template: a, withSequence: {count: '9'}}]]"), "2 w-a", "2 w-a"),
        (workflow("dag: {tasks: [{name: x, template: a}, {name: y, template: a, depends: x}, {name: z, template: a, dependencies: [x]}]}"), "2 w-a", "2 w-a"),
        (workflow("steps: []"), "", ""),
        (object("serving.knative.dev/v1", "Service", "{template: {metadata: {annotations: {autoscaling.knative.dev/minScale: '2', autoscaling.knative.dev/max-scale: '4'}}, spec: {containers: [{GPU}]}}}"), "2 w", "4 w"),
        (torch.clone(), "1 w-master, 3 w-worker", "1 w-master, 3 w-worker"),
        (torch + "status: {conditions: [{type: Succeeded, status: 'True'}]}", "", ""),
        (object("trainer.kubeflow.org/v1alpha1", "TrainJob", "{trainer: {numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 1}}}}"), "2 w-node", "2 w-node"),
        (object("jobset.x-k8s.io/v1alpha2", "JobSet", "{replicatedJobs: [{name: j, replicas: 2, template: {spec: {parallelism: 2, template: POD}}}]}"), "4 w-j", "4 w-j"),
    ];
    for (text, written, peak) in cases {
        let [as_written, at_peak] =
            [false, true].map(|at_peak| read(&text, Demand { at_peak, suspended: false }));
        assert_eq!((roles(&as_written).as_str(), roles(&at_peak).as_str()), (written, peak), "{text}");
        if text.contains("spec: {suspend: true") {
            assert!(as_written.warnings[0].contains("it is suspended"));
            assert_eq!(roles(&read(&text, Demand { at_peak: false, suspended: true })), "1 w-head");
        } else {
            assert_eq!(
                (as_written.warnings.is_empty(), &at_peak.warnings),
                (written == peak, &vec![]),
                "{text}"
            );
        }
    }
}

#[test]
fn a_pod_that_is_put_together_has_all_its_parts() {
    let spec = "{predictor: {labels: {app: a}, nodeSelector: {pool: p}, model: {args: [--gpu_memory_utilization=0.4], GPU}}}";
    let text = object("serving.kserve.io/v1beta1", "InferenceService", spec)
        .replace("{name: w}", "{name: w, namespace: n, annotations: {tailgate.dev/rate: '5'}}");
    let pod = read(&text, Demand::default()).pods().next().unwrap().clone();
    let labels = pod.template.labels.iter().map(|(key, value)| format!("{key}={value}")).join(" ");
    assert_eq!(labels, "app=a component=predictor serving.kserve.io/inferenceservice=w");
    assert_eq!((pod.namespace(), &*pod.constraints.node_selector["pool"]), ("n", "p"));
    assert_eq!(
        serde_json::json!(pod.template.declared),
        serde_json::json!({ "rate": 5, "gpuMemory": "40%" })
    );
}

#[test]
fn a_dump_of_a_cluster_counts_each_pod_once() {
    let owned = |kind: &str| {
        format!("ownerReferences: [{{apiVersion: v, kind: {kind}, name: w, uid: u, controller: true}}]")
    };
    let service = object("serving.kserve.io/v1beta1", "InferenceService", "{predictor: {model: {GPU}}}");
    let made = object("apps/v1", "Deployment", "{template: POD}")
        .replace("name: w", &format!("name: d, {}", owned("InferenceService")));
    assert_eq!(roles(&read(&(service + &made), Demand::default())), "1 d");

    let job = object("kubeflow.org/v1", "TFJob", "{tfReplicaSpecs: {Worker: {replicas: 3, template: POD}}}");
    let pod = object("v1", "Pod", "{containers: [{GPU}]}")
        .replace("name: w", &format!("name: p-0, {}", owned("TFJob")));
    assert_eq!(roles(&read(&(job + &pod), Demand::default())), "2 w-worker, 1 p");
}

#[test]
fn users_extend_the_table() {
    let table = |pods: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: tailgate-kinds}}\ndata:\n  kinds.yaml: |\n    \
             - {{group: example.com, kinds: {{Model: spec}}, pods: [{pods}]}}\n"
        ) + &object("example.com/v1", "Model", "{copies: 2, server: POD}")
    };
    let cluster = read(&table("{template: server, count: [copies | 1]}"), Demand::default());
    assert_eq!((roles(&cluster).as_str(), cluster.warnings), ("2 w", vec![]));
    assert_eq!(
        read(&table("{template: sever}"), Demand::default()).warnings,
        [
            "Model w seems to ask for a GPU in spec.server.spec.containers[0].resources.limits.nvidia.com/gpu, and that is skipped"
        ]
    );
    for (text, error) in [
        (
            table("{templat: server}"),
            "in.yaml:5: ConfigMap tailgate-kinds: data.kinds.yaml: unknown field `templat`",
        ),
        (
            table("{count: [copies]}"),
            "in.yaml:5: ConfigMap tailgate-kinds: data.kinds.yaml: each item of pods needs",
        ),
        (table("{template: server, count: [size]}"), "in.yaml:11: Model w: spec: size is missing"),
        (
            table("{template: server, count: [copies]}").replace("copies: 2", "copies: two"),
            "in.yaml:11: Model w: spec.copies: \"two\" is not",
        ),
        (
            object("serving.kserve.io/v1beta1", "InferenceService", "{predictor: {model: {GPU}}}")
                .replace("gpu: 1", "gpu: 0.5"),
            "in.yaml:5: InferenceService w: spec.predictor.model.resources: \"0.5\" is not a whole number",
        ),
        (
            object("autoscaling/v2", "HorizontalPodAutoscaler", "{scaleTargetRef: {name: w}}"),
            "in.yaml:5: HorizontalPodAutoscaler w: spec.maxReplicas",
        ),
    ] {
        let found = Cluster::parse("in.yaml", &text).err().unwrap().to_string();
        assert!(found.starts_with(error), "{found}");
    }
}

#[test]
fn a_pod_has_the_label_that_its_controller_gives_to_its_role() {
    let ray = "{workerGroupSpecs: [{groupName: g, replicas: 1, template: POD}]}";
    let torch = "{pytorchReplicaSpecs: {Master: {template: POD}}}";
    for (text, label, value) in [
        (object("ray.io/v1", "RayCluster", ray), "ray.io/group", "g"),
        (object("kubeflow.org/v1", "PyTorchJob", torch), "training.kubeflow.org/replica-type", "master"),
    ] {
        assert_eq!(read(&text, Demand::default()).pods().next().unwrap().template.labels[label], value);
    }
}

#[test]
fn whatever_else_seems_to_ask_for_a_gpu_is_named() {
    for (kind, spec, is_named) in [
        ("Model", "{resources: {requests: {nvidia.com/mig-1g.5gb: '1'}}}", true),
        ("Model", "{serving: {num_gpus: 2}}", true),
        ("Model", "{gpusPerNode: 8}", true),
        ("Model", "{accelerator: {type: l4, count: 1}}", true),
        ("Model", "{resourceProfile: nvidia-gpu-l4:1}", true),
        ("Application", "{helm: {values: 'limits: {nvidia.com/gpu: 1}'}}", true),
        ("Model", "{gpu: {quantity: 0}, gpuMemoryUtilization: 0.4}", false),
        ("Model", "{tolerations: [{key: nvidia.com/gpu}], nodeSelector: {gpu: '1'}}", false),
        ("NodePool", "{limits: {nvidia.com/gpu: 8}}", false),
    ] {
        let warnings = read(&object("example.com/v1", kind, spec), Demand::default()).warnings;
        assert_eq!(warnings.len(), usize::from(is_named), "{spec}");
    }
}
