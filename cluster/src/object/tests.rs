use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use tailgate_api::{node::Node, settings::Settings};

use super::*;

/// `labels` is `key=value` pairs. Keys without a slash are NVIDIA's, and so are the resources.
fn node(labels: &str, resources: &[(&str, u32, u32)], settings: &Settings) -> Node {
    let label = |pair: &str| {
        let (key, value) = pair.split_once('=').unwrap();
        let key = if key.contains('/') {
            key.replace("gke/", "cloud.google.com/gke-").replace("aws/", "karpenter.k8s.aws/instance-gpu-")
        } else {
            format!("nvidia.com/{key}")
        };
        (key, Value::from(value))
    };
    let amounts = |pick: fn(&(&str, u32, u32)) -> u32| {
        Value::from_iter(resources.iter().map(|r| (format!("nvidia.com/{}", r.0), pick(r).to_string())))
    };
    let object = json!({
        "metadata": { "name": "n", "labels": Value::from_iter(labels.split_whitespace().map(label)) },
        "status": { "capacity": amounts(|r| r.1), "allocatable": amounts(|r| r.2) },
    });
    NodeObject::deserialize(object).unwrap().gpu_node(settings).unwrap()
}

fn summary(node: &Node) -> String {
    let pools = node.pools.iter().map(|pool| {
        let model = pool.models.first().map_or("?", |model| model.as_str());
        let memory = pool.memory.map_or("?".into(), |memory| memory.mib().to_string());
        format!(
            "{}x{} {model} {memory} {:?}{}",
            pool.gpus,
            pool.replicas,
            pool.allocation,
            if pool.mps { " MPS" } else { "" }
        )
    });
    format!("{}{}", { pools }.join(" + "), " !".repeat(node.warnings.len()))
}

#[test]
fn nodes() {
    let gpu = |capacity| vec![("gpu", capacity, capacity)];
    #[rustfmt::skip]
    let cases = [
        ("time-sliced", "gpu.product=L4-SHARED gpu.count=2 gpu.replicas=4 gpu.memory=23034", gpu(8), "2x4 L4 23034 Distributed"),
        ("renamed, the old name at 0", "gpu.product=L4 gpu.count=2 gpu.replicas=4", vec![("gpu", 0, 0), ("gpu.shared", 8, 8)], "2x4 L4 23034 Distributed"),
        ("renamed, the old capacity lingering", "gpu.product=L4 gpu.count=2 gpu.replicas=4", vec![("gpu", 2, 0), ("gpu.shared", 8, 8)], "2x4 L4 23034 Distributed"),
        ("unshared", "gpu.product=L4 gpu.count=8 gpu.replicas=1", gpu(8), "8x1 L4 23034 Distributed"),
        ("more capacity than the labels allow", "gpu.product=L4 gpu.count=1 gpu.replicas=1", gpu(50), "1x50 L4 23034 Distributed !"),
        ("sharing not applied yet", "gpu.product=L4-SHARED gpu.count=4 gpu.replicas=4", gpu(4), "4x1 L4 23034 Distributed"),
        ("no labels yet", "", gpu(4), "1x4 ? ? Distributed ! !"),
        ("an unhealthy GPU", "gpu.product=L4 gpu.count=4 gpu.replicas=4", vec![("gpu", 16, 12)], "4x4 L4 23034 Distributed !"),
        ("an unhealthy GPU that is not shared", "gpu.product=L4 gpu.count=4 gpu.replicas=1", vec![("gpu", 4, 3)], "3x1 L4 23034 Distributed !"),
        ("the plugin restarting", "gpu.product=L4 gpu.count=2 gpu.replicas=4", vec![("gpu", 8, 0)], "2x4 L4 23034 Distributed !"),
        ("the kubelet restarted without the plugin", "gpu.product=L4 gpu.count=2 gpu.replicas=4", vec![("gpu", 0, 0)], "2x4 L4 23034 Distributed !"),
        ("the same after a renaming", "gpu.product=L4 gpu.count=2 gpu.replicas=4", vec![("gpu", 0, 0), ("gpu.shared", 0, 0)], "2x4 L4 23034 Distributed !"),
        ("MPS", "gpu.product=L4-SHARED gpu.count=1 gpu.replicas=4 gpu.sharing-strategy=mps", gpu(4), "1x4 L4 23034 Distributed MPS"),
        ("the single strategy without MIG", "mig.strategy=single gpu.product=A100 gpu.count=1 gpu.replicas=1", gpu(1), "1x1 A100 ? Distributed"),
        ("MIG single, time-sliced", "mig.strategy=single gpu.product=A100-MIG-1g.5gb-SHARED gpu.count=7 gpu.replicas=2 gpu.memory=4864", gpu(14), "7x2 A100-MIG-1G.5GB 4864 Distributed"),
        ("MIG invalid", "gpu.product=A100-MIG-INVALID gpu.count=0 gpu.replicas=0 gpu.memory=0", gpu(2), "1x2 ? ? Distributed ! !"),
        (
            "MIG mixed",
            "gpu.product=A100 gpu.count=1 gpu.replicas=1 mig-1g.5gb.product=A100-MIG-1g.5gb mig-1g.5gb.count=7 mig-1g.5gb.replicas=3 mig-1g.5gb.memory=4864",
            vec![("gpu", 1, 1), ("mig-1g.5gb.shared", 21, 21)],
            "1x1 A100 ? Distributed + 7x3 A100-MIG-1G.5GB 4864 Distributed",
        ),
        ("MIG mixed, which counts the GPUs that are cut up", "gpu.product=A100 gpu.count=8 gpu.replicas=4 mig-1g.5gb.count=42", gpu(8), "2x4 A100 ? Distributed"),
        ("GKE partitions", "gke/accelerator=nvidia-l4 gke/gpu-partition-size=1g.5gb gpu.product=L4 gpu.count=1", gpu(7), "7x1 NVIDIA-L4-MIG-1G.5GB 4864 Packed"),
        ("GKE time-sharing", "gke/accelerator=nvidia-l4 gke/gpu-sharing-strategy=time-sharing gke/max-shared-clients-per-gpu=3", gpu(6), "2x3 NVIDIA-L4 23034 Packed"),
        ("GKE unshared", "gke/accelerator=nvidia-h200-141gb", gpu(8), "8x1 NVIDIA-H200 143771 Packed"),
        ("GKE's capitals", "gke/accelerator=nvidia-b200 gke/gpu-sharing-strategy=MPS gke/max-shared-clients-per-gpu=2", gpu(16), "8x2 NVIDIA-B200 183359 Packed MPS"),
        ("GKE's smaller A100", "gke/accelerator=nvidia-tesla-a100", gpu(1), "1x1 NVIDIA-A100-SXM4-40GB 40960 Packed"),
        ("Karpenter", "aws/name=t4 aws/count=4 aws/memory=16384", gpu(8), "4x2 TESLA-T4 15360 Distributed"),
        ("Karpenter's larger A100", "aws/name=a100 aws/count=8 aws/memory=81920", gpu(8), "8x1 NVIDIA-A100-SXM4-80GB 81920 Distributed"),
        ("a part of a GPU", "aws/name=l4 aws/count=0 aws/memory=2861", gpu(1), "1x1 ? 2861 Distributed"),
        ("Karpenter under MIG", "aws/name=h100 aws/count=8 aws/memory=81920", vec![("mig-1g.10gb", 1, 1)], "1x1 NVIDIA-H100-80GB-HBM3-MIG-1G.10GB 9728 Distributed"),
        ("EKS Auto Mode", "eks.amazonaws.com/instance-gpu-name=l40s eks.amazonaws.com/instance-gpu-count=4", gpu(12), "4x3 NVIDIA-L40S 46068 Distributed"),
        ("an EKS node group", "node.kubernetes.io/instance-type=g5.12xlarge", gpu(8), "4x2 NVIDIA-A10G 23028 Distributed"),
        ("an AKS node pool", "node.kubernetes.io/instance-type=Standard_NC80adis_H100_v5", gpu(8), "2x4 NVIDIA-H100-NVL 95830 Distributed"),
        ("an A100 of either size", "karpenter.azure.com/sku-gpu-name=A100 karpenter.azure.com/sku-gpu-count=2", gpu(4), "2x2 A100 ? Distributed"),
        ("memory in bytes", "gpu.product=X gpu.count=1 gpu.replicas=2 gpu.memory=51527024640", gpu(2), "1x2 X 49140 Distributed"),
        ("several models", "gpu.product=T4 gpu.count=1 gpu.replicas=2 gpu.memory=15360", gpu(6), "1x6 ? ? Distributed !"),
        ("several models, or sharing that the labels miss", "gpu.product=T4 gpu.count=1 gpu.replicas=1 gpu.memory=15360", gpu(3), "1x3 T4 ? Distributed !"),
        ("whole and shared", "gpu.product=L4 gpu.count=4 gpu.replicas=4", vec![("gpu", 3, 3), ("gpu.shared", 4, 4)], "3x1 L4 23034 Distributed + 1x4 L4 23034 Distributed"),
        ("whole and shared, by a cloud's count", "aws/name=l4 aws/count=4", vec![("gpu", 2, 2), ("gpu.shared", 6, 6)], "2x1 NVIDIA-L4 23034 Distributed + 2x3 NVIDIA-L4 23034 Distributed"),
        ("both names for the same GPUs", "gpu.product=L4 gpu.count=2 gpu.replicas=4", vec![("gpu", 2, 2), ("gpu.shared", 8, 8)], "2x4 L4 23034 Distributed + 2x4 L4 23034 Distributed"),
        ("described by labels", "tailgate.dev/gpu-model=L4 tailgate.dev/gpu-count=2 tailgate.dev/gpu-memory=24Gi tailgate.dev/allocation=packed", vec![("gpu.shared", 4, 4)], "2x2 L4 24576 Packed"),
        ("described by the chart", "example.com/pool=edge", gpu(4), "2x2 T4 15360 Distributed"),
        ("a label that cannot be read", "gpu.product=L4 gpu.count=1 gpu.replicas=2 tailgate.dev/gpu-count=two", gpu(2), "1x2 L4 23034 Distributed !"),
    ];
    let described = json!({ "nodes": [{ "matchLabels": { "example.com/pool": "edge" }, "model": "T4", "gpus": 2, "memory": "15Gi" }] });
    let settings = Settings::deserialize(described).unwrap();
    for (case, labels, resources, expected) in cases {
        assert_eq!(summary(&node(labels, &resources, &settings)), expected, "{case}");
    }
}

#[test]
fn a_node_without_its_plugin_has_no_replica_to_give() {
    for capacity in [8, 0] {
        let node = node("gpu.count=2 gpu.replicas=4", &[("gpu", capacity, 0)], &Settings::default());
        assert_eq!(node.pools[0].slots, 0);
    }
}

#[test]
fn a_node_whose_labels_tell_no_capacity_keeps_its_gpus_while_pods_use_them() {
    let mut index = crate::index::Index::new("tailgate");
    let with_capacity = |capacity: u32| {
        let labels = json!({ "cloud.google.com/gke-accelerator": "nvidia-l4" });
        let status = json!({ "capacity": { "nvidia.com/gpu": capacity } });
        NodeObject::deserialize(json!({ "metadata": { "name": "n", "labels": labels }, "status": status }))
            .unwrap()
    };
    let spec =
        json!({ "nodeName": "n", "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 1 } } }] });
    index.apply_pod(&PodObject::deserialize(json!({ "metadata": { "uid": "p" }, "spec": spec })).unwrap());
    index.apply_node(&with_capacity(8));
    index.apply_node(&with_capacity(0));
    let pool = &index.site("n").unwrap().node.pools[0];
    assert_eq!((pool.gpus, pool.slots), (8, 0));

    index.remove_pod("p");
    index.apply_node(&with_capacity(0));
    assert!(index.site("n").is_none());
}

#[test]
fn pods() {
    let asking = |name: &str, gpus: Value| json!({ "name": name, "resources": { "limits": { "nvidia.com/gpu": gpus } } });
    let one = |name: &str| asking(name, json!(1));
    let sidecar = json!({ "name": "side", "restartPolicy": "Always", "resources": { "limits": { "nvidia.com/gpu": "1" } } });
    let finished = json!({ "initContainerStatuses": [{ "name": "init", "state": { "terminated": { "exitCode": 0 } } }] });
    #[rustfmt::skip]
    let cases = [
        ("a number", json!({ "containers": [one("a")] }), json!(null), "a in 1"),
        ("a string", json!({ "containers": [asking("a", json!("1"))] }), json!(null), "a in 1"),
        ("zero", json!({ "containers": [asking("a", json!(0))] }), json!(null), "none"),
        ("no resources", json!({ "containers": [{ "name": "a", "resources": null }] }), json!(null), "none"),
        ("the renamed resource", json!({ "containers": [{ "name": "a", "resources": { "requests": { "nvidia.com/gpu.shared": 1 }, "limits": { "nvidia.com/gpu.shared": 1 } } }] }), json!(null), "a in 1"),
        ("two containers", json!({ "containers": [one("a"), one("b")] }), json!(null), "a b in 2"),
        ("two replicas", json!({ "containers": [asking("a", json!(2))] }), json!(null), "a in 2"),
        ("an init container", json!({ "initContainers": [one("init")] }), json!(null), "init in 1"),
        ("a finished init container", json!({ "initContainers": [one("init")] }), finished.clone(), " in 1"),
        ("a sidecar", json!({ "initContainers": [sidecar] }), json!({ "phase": "Running" }), "side in 1"),
        ("an init container after a sidecar", json!({ "initContainers": [sidecar, one("init")] }), json!(null), "side init in 2"),
        ("an app after an init container", json!({ "initContainers": [one("init")], "containers": [one("a")] }), finished, "a in 1, reused"),
    ];
    for (case, spec, status, expected) in cases {
        let object = PodObject::deserialize(json!({ "spec": spec, "status": status })).unwrap();
        let read = object.gpu_pod().map_or("none".into(), |(pod, _)| {
            let tenants = pod.template.containers.iter().map(|container| &container.name).join(" ");
            format!(
                "{tenants} in {}{}",
                pod.template.slots[0].1,
                if pod.template.reuses_device { ", reused" } else { "" }
            )
        });
        assert_eq!(read, expected, "{case}");
    }
}

#[test]
fn replicas_share_a_key_and_nothing_else_does() {
    let key = |metadata: Value| {
        let spec = json!({ "containers": [{ "resources": { "limits": { "nvidia.com/gpu": 1 } } }] });
        PodObject::deserialize(json!({ "metadata": metadata, "spec": spec }))
            .unwrap()
            .gpu_pod()
            .unwrap()
            .0
            .template
            .steering_key()
    };
    let replica = |name: &str| {
        key(json!({ "name": name, "labels": { "app": "a", "statefulset.kubernetes.io/pod-name": name } }))
    };
    assert_eq!(replica("a-0"), replica("a-1"));
    let others = [
        replica("a-0"),
        key(json!({ "labels": { "app": "b" } })),
        key(json!({ "labels": { "app": "a" }, "namespace": "other" })),
        key(json!({ "labels": { "app": "a" }, "annotations": { "tailgate.dev/rate": "5" } })),
    ];
    assert!(others.iter().all_unique());
}
