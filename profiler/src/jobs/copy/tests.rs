use serde_json::{Value, from_value, json};
use tailgate_api::{
    profile::object_name,
    units::{Class, SharingMode},
};
use tailgate_cluster::Cluster;

use super::{CopyError, CopyOptions, Loan, Original};
use crate::workload::{Description, Prompts, Workload};

fn read(target: &str, yaml: &str) -> Result<Original, CopyError> {
    Original::read(serde_saphyr::from_str(yaml).unwrap(), target.parse()?)
}

/// The `fields` go into its one container.
fn with(target: &str, fields: &str) -> Result<Original, CopyError> {
    let pod =
        format!("{{containers: [{{name: a, resources: {{limits: {{nvidia.com/gpu: '1'}}}}, {fields}}}]}}");
    let spec = format!(
        "{{selector: {{matchLabels: {{app: a}}}}, template: {{metadata: {{labels: {{app: a}}}}, spec: {pod}}}}}"
    );
    read(target, &format!("{{metadata: {{name: a, namespace: ns}}, spec: {spec}}}"))
}

/// Nodes with a name, labels and GPUs of four replicas, and pods with a node and a GPU.
fn loan(nodes: &[(&str, Value, u32)], pods: &[(&str, &str)], fields: &str) -> Result<Loan, CopyError> {
    let node = |(name, labels, gpus): &(&str, Value, u32)| {
        let (mut labels, amounts) = (labels.clone(), json!({"nvidia.com/gpu": gpus * 4, "cpu": 2}));
        (labels["nvidia.com/gpu.count"], labels["nvidia.com/gpu.replicas"]) = (json!(gpus), json!(4));
        let status = json!({"capacity": amounts, "allocatable": amounts});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
    };
    let pod = |(number, (node, gpu)): (usize, &(&str, &str))| {
        let annotations = (!gpu.is_empty()).then(|| json!({"tailgate.dev/gpu": gpu}));
        let metadata = json!({"name": format!("p{number}"), "annotations": annotations});
        let containers = json!([{"name": "a", "resources": {"limits": {"nvidia.com/gpu": 1}}}]);
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": containers}})
    };
    let objects: Value = nodes.iter().map(node).chain(pods.iter().enumerate().map(pod)).collect();
    let cluster = Cluster::parse("nodes", &objects.to_string()).unwrap();
    Loan::find(&cluster, &with("deploy/a", fields)?, None, SharingMode::default())
}

#[test]
fn only_a_gpu_that_is_known_to_be_idle_is_borrowed() {
    let found = |nodes: &[_], pods: &[_]| {
        loan(nodes, pods, "image: a").map_or_else(|error| error.to_string(), |loan| loan.to_string())
    };
    let (chosen, single) = (("a", json!({"tailgate.dev/allocation": "Chosen"}), 2), ("b", json!({}), 1));
    let all = [chosen, single, ("c", json!({}), 8)];
    assert_eq!(found(&all, &[("a", "0"), ("b", "0")]), "GPU 1 of a");
    assert_eq!(found(&all, &[("a", "")]), "GPU 0 of b");
    assert_eq!(
        found(&all, &[("a", "0"), ("a", "0"), ("a", "1"), ("b", "0"), ("b", "0")]),
        "no GPU that the workload may run on is idle. The cheapest to free is GPU 1 of a, which has default/p2"
    );
    assert!(found(&all[2..], &[]).ends_with("only one GPU or agent.chooseGpu"));
    let mps_cap = "env: [{name: CUDA_MPS_ACTIVE_THREAD_PERCENTAGE, value: '10'}]";
    assert_eq!(loan(&all[1..], &[], mps_cap).unwrap().to_string(), "GPU 0 of b");
    let privileged = |nodes| loan(nodes, &[], "securityContext: {privileged: true}");
    assert_eq!(privileged(&all).unwrap().to_string(), "GPU 0 of b");
    assert!(privileged(&all[..1]).unwrap_err().to_string().contains("would also reach the other GPUs"));
}

#[test]
fn the_port_and_the_readiness_probe_are_found() {
    let probe = "readinessProbe: {httpGet: {path: /up, port: admin}}";
    let ports =
        "ports: [{name: metrics, containerPort: 1}, {containerPort: 2}, {name: admin, containerPort: 3}";
    for (target, fields, said, expected) in [
        ("deploy/a", format!("{ports}]"), json!({}), "http://127.0.0.1:2/v1 -"),
        (
            "sts/a@5",
            format!("{ports}], {probe}"),
            json!({"body": 1}),
            "http://127.0.0.1:3/ http://127.0.0.1:3/up",
        ),
        (
            "Deployments.apps/a",
            format!("{ports}, {{name: http, containerPort: 4}}], {probe}"),
            json!({"url": "/predict"}),
            "http://127.0.0.1:4/predict http://127.0.0.1:3/up",
        ),
        (
            "deploy/a",
            "livenessProbe: {tcpSocket: {port: 5}}".into(),
            json!({"url": "http://[::1]:{port}"}),
            "http://[::1]:5 -",
        ),
        (
            "deploy/a",
            format!("{ports}]"),
            json!({"ready": "http://127.0.0.1:{port}/up"}),
            "http://127.0.0.1:2/v1 http://127.0.0.1:2/up",
        ),
        ("job/a", format!("{ports}]"), json!({}), "batch"),
        ("deploy/a", "image: a".into(), json!({}), "batch"),
        ("job/a@5", "image: a".into(), json!({}), "job/a cannot be profiled: it declares no port"),
    ] {
        let said: Description = from_value(said).unwrap();
        let found = match with(target, &fields)
            .unwrap()
            .define(said, &Prompts::default())
            .map(|found| found.workload)
        {
            Ok(Workload::Server(server)) => format!("{} {}", server.url, server.ready.unwrap_or("-".into())),
            Ok(_) => "batch".into(),
            Err(error) => error.to_string(),
        };
        assert!(found.starts_with(expected), "{target} with {fields}: {found}");
    }
}

const STATEFUL_SET: &str = "
metadata: {name: llm, namespace: ns}
spec:
  selector: {matchLabels: {app: llm}}
  volumeClaimTemplates: [{metadata: {name: cache}}]
  template:
    metadata: {labels: {app: llm}, annotations: {note: kept, tailgate.dev/class: old}}
    spec:
      serviceAccountName: llm
      subdomain: llm
      hostNetwork: true
      priorityClassName: system-node-critical
      newerThanTailgate: true
      imagePullSecrets: [{name: registry}]
      volumes:
        - {name: keys, projected: {sources: [{secret: {name: projected}}]}}
        - {name: tls, secret: {secretName: mounted}}
        - {name: host, hostPath: {path: /models}}
      initContainers: [{name: fetch, envFrom: [{secretRef: {name: whole}}], volumeMounts: [{name: cache, mountPath: /c}]}]
      containers:
        - {name: proxy, image: proxy}
        - name: engine
          image: engine
          args: [--model, m]
          env: [{name: A, valueFrom: {secretKeyRef: {name: one, key: a}}}, {name: NVIDIA_VISIBLE_DEVICES, value: all}]
          ports: [{containerPort: 80, hostPort: 80}]
          livenessProbe: {tcpSocket: {port: 80}}
          resources: {limits: {nvidia.com/gpu.shared: '2', memory: 1Gi}}
          volumeMounts: [{name: cache, mountPath: /c}, {name: host, mountPath: /h}]
";

#[test]
fn a_copy_keeps_what_it_runs_and_loses_what_would_make_it_a_replica() {
    let (original, loan) =
        (read("sts/llm", STATEFUL_SET).unwrap(), loan(&[("a", json!({}), 1)], &[], "image: a").unwrap());
    let template = |writable| {
        original.job("copy", &loan, &CopyOptions { writable, ..CopyOptions::default() })["spec"]["template"]
            .take()
    };
    let (copy, writable) = (template(false), template(true).to_string());
    assert_eq!(copy["metadata"]["labels"], json!({"tailgate.dev/profiling": "ns.llm_statefulset"}));
    let (spec, annotations) = (&copy["spec"], &copy["metadata"]["annotations"]);
    assert_eq!(json!([annotations["note"], annotations["tailgate.dev/class"]]), json!(["kept", null]));
    let fields = ["serviceAccountName", "newerThanTailgate", "subdomain", "hostNetwork", "priorityClassName"];
    assert_eq!(json!(fields.map(|field| &spec[field])), json!(["llm", true, null, null, null]));
    let engine = json!({
        "name": "engine",
        "image": "engine",
        "args": ["--model", "m"],
        "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "one", "key": "a"}}}],
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"nvidia.com/gpu": "1", "memory": "1Gi"}},
        "volumeMounts": [{"name": "cache", "mountPath": "/c", "readOnly": true}, {"name": "host", "mountPath": "/h"}],
    });
    assert_eq!(spec["containers"][1], engine);
    assert_eq!(spec["initContainers"][1]["volumeMounts"][0]["readOnly"], true);
    assert_eq!(
        spec["volumes"][3]["persistentVolumeClaim"],
        json!({"claimName": "cache-llm-0", "readOnly": true})
    );
    assert!(!writable.contains("readOnly"), "{writable}");
}

#[test]
fn a_profile_records_the_image_and_the_command_that_the_pods_have() {
    for original in [read("sts/llm", STATEFUL_SET).unwrap(), with("job/a", "image: entrypoint").unwrap()] {
        let definition = original.define(Description::default(), &Prompts::default()).unwrap();
        let (template, container) = (&original.pod.template, &original.pod.template.containers[0]);
        assert_eq!(definition.image.as_deref(), Some(&*container.image));
        assert_eq!(definition.command_digest(), Some(template.command(&container.name)));
    }
}

#[test]
fn all_that_a_copy_can_reach_is_named() {
    let original = read("sts/llm", STATEFUL_SET).unwrap();
    let expected = [
        "Service account: llm",
        "Secrets: mounted, one, projected, whole",
        "Volumes: claim cache-llm-0 (read-only), hostPath /models (writable)",
    ];
    assert_eq!(original.mounts(false), expected);
    assert!(original.mounts(true)[2].contains("cache-llm-0 (writable)"));
    let policy = |name, selector| {
        from_value(json!({"metadata": {"name": name}, "spec": {"podSelector": selector}})).unwrap()
    };
    let of = |app| json!({"matchLabels": {"app": app}});
    let policies = [policy("all", json!({})), policy("own", of("llm")), policy("other", of("web"))];
    assert_eq!(original.lost_policies(&policies), ["own"]);
}

#[test]
fn a_job_without_labels_of_its_own_is_known_to_own_its_pods() {
    let spec = "{containers: [{name: a, resources: {limits: {nvidia.com/gpu: '1'}}}]}";
    let job = format!("{{metadata: {{name: a, namespace: ns}}, spec: {{template: {{spec: {spec}}}}}}}");
    let pod_of = |job: &str| {
        let owner = format!("{{apiVersion: batch/v1, kind: Job, name: {job}, uid: '1', controller: true}}");
        let metadata = format!("{{name: {job}-x, namespace: ns, ownerReferences: [{owner}]}}");
        read("pod/x", &format!("{{metadata: {metadata}, spec: {spec}}}")).unwrap().pod
    };
    let job = read("job/a", &job).unwrap();
    assert!(job.selector.is_none() && job.owns(&pod_of("a")) && !job.owns(&pod_of("b")));
}

#[test]
fn a_pod_has_the_class_of_its_workload_and_no_two_workloads_share_one() {
    let pod = "
      metadata:
        name: a-77-x
        namespace: ns
        labels: {app: a, pod-template-hash: '77'}
        ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: a-77, uid: '1', controller: true}]
      spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: '1'}}}]}";
    let (of_pod, deployment) = (read("pod/a-77-x", pod).unwrap(), with("deploy/a", "image: a").unwrap());
    assert_eq!((of_pod.class.as_str(), &of_pod.selector), ("ns.a", &deployment.selector));
    assert_eq!(of_pod.class, deployment.class);
    let error = read("pod/a", &pod.replace("nvidia.com/gpu", "cpu")).unwrap_err().to_string();
    assert_eq!(error, "pod/a cannot be profiled: it asks the device plugin for no GPU");

    let of_run = pod.replace("kind: ReplicaSet, name: a-77", "kind: Job, name: nightly-29978419");
    let spec = "{containers: [{name: a, resources: {limits: {nvidia.com/gpu: '1'}}}]}";
    let cron_job = format!(
        "{{metadata: {{namespace: ns}}, spec: {{jobTemplate: {{spec: {{template: {{spec: {spec}}}}}}}}}}}"
    );
    let (of_run, cron_job) = (read("pod/a-77-x", &of_run).unwrap(), read("cj/nightly", &cron_job).unwrap());
    assert_eq!([of_run.class.as_str(), cron_job.class.as_str()], ["ns.nightly_cronjob"; 2]);
    assert!(cron_job.owns(&of_run.pod));

    let long = "n".repeat(62);
    let workloads = [("a", "b-c"), ("a-b", "c"), ("b", "c"), (&long, "a"), (&long, "b")];
    let names = itertools::iproduct!(workloads, ["Deployment", "Job"]).map(|((namespace, name), kind)| {
        object_name(Some(&Class::of_workload(namespace, kind, name).unwrap()), &"L4".parse().unwrap())
    });
    assert!(itertools::Itertools::all_unique(&mut { names }));
}
