//! The objects of a large cluster, each as bulky as a real one.
//!
//! Every GPU node has four GPUs of four replicas, and eight pods drawn from 500 budgeted services. So a
//! newcomer meets two of them, and no node has room for a batch pod.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use serde_json::{Value, json};
use tailgate_sandbox::{GpuNode, TestPod};

pub const GPU_PODS_PER_NODE: usize = 8;
pub const OTHER_PODS_PER_NODE: usize = 20;
const NODES_PER_BUDGET: usize = 10;
const NAMESPACES: usize = 50;
const LIGHT: [(&str, &str); 6] = [
    ("fft", "200"),
    ("fft", "100"),
    ("fft", "60"),
    ("fft", "20"),
    ("builtin-search", "20"),
    ("builtin-search", "10"),
];
const MAX_DF: u32 = 3;

pub struct Fleet {
    pub nodes: usize,
}

/// Which workloads come to be reviewed.
#[derive(Clone, Copy, Debug)]
pub enum Arrivals {
    /// Light pods under a budget, which fit.
    Light,
    /// Batch pods, which fit nowhere.
    Heavy,
}

impl Fleet {
    fn services(&self) -> usize {
        self.nodes / NODES_PER_BUDGET
    }

    pub fn objects(&self) -> impl Iterator<Item = Value> {
        let nodes =
            (0..self.nodes).map(|number| GpuNode { gpus: 4, ..GpuNode::new(node(number)) }.manifest());
        let gpu_pods = (0..self.nodes * GPU_PODS_PER_NODE).map(|slot| self.gpu_pod(slot, 0));
        let others = (0..self.nodes * OTHER_PODS_PER_NODE).map(|slot| self.other_pod(slot));
        nodes.chain((0..self.services()).map(budget)).chain(gpu_pods).chain(others)
    }

    /// The pod in one of the fleet's places. A later `generation` is a pod of another service.
    pub fn gpu_pod(&self, slot: usize, generation: usize) -> Value {
        let service =
            Random::seed_from_u64((slot + (generation << 32)) as u64).random_range(0..self.services());
        let (class, rate) = LIGHT[service % LIGHT.len()];
        let pod =
            TestPod::gpu(&format!("service-{service}-7d9f8b6c5-{slot}-{generation}")).class(class, rate);
        running(replica(pod, &format!("service-{service}"), service), slot % self.nodes)
    }

    fn other_pod(&self, slot: usize) -> Value {
        let app = slot / 25;
        running(
            replica(TestPod::cpu(&format!("web-{app}-7d9f8b6c5-{slot}")), &format!("web-{app}"), app),
            slot % self.nodes,
        )
    }

    /// The AdmissionReview that creates a pod of a workload which the cluster has not seen.
    pub fn review(&self, arrivals: Arrivals, workload: usize) -> Value {
        let service = workload % self.services();
        let ((class, rate), app) = match arrivals {
            Arrivals::Light => (LIGHT[service % LIGHT.len()], format!("service-{service}")),
            Arrivals::Heavy => {
                ((["gemm8k", "gemm4k", "bf16-8k"][workload % 3], "max"), format!("batch-{workload}"))
            }
        };
        let pod =
            TestPod::gpu(&format!("{app}-new")).class(class, rate).label("variant", &workload.to_string());
        let pod = replica(pod, &app, service).0;
        let (kind, resource) = (
            json!({"group": "", "version": "v1", "kind": "Pod"}),
            json!({"group": "", "version": "v1", "resource": "pods"}),
        );
        let request = json!({
            "uid": format!("00000000-0000-4000-9000-{workload:012}"),
            "kind": kind,
            "resource": resource,
            "requestKind": kind,
            "requestResource": resource,
            "name": pod["metadata"]["name"],
            "namespace": pod["metadata"]["namespace"],
            "operation": "CREATE",
            "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
            "object": pod,
            "oldObject": null,
            "dryRun": false,
        });
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    }
}

fn node(number: usize) -> String {
    format!("gpu-{number:04}")
}

fn namespace(number: usize) -> String {
    format!("team-{}", number % NAMESPACES)
}

fn budget(service: usize) -> Value {
    let name = format!("service-{service}");
    json!({
        "apiVersion": "tailgate.dev/v1alpha1",
        "kind": "DegradationBudget",
        "metadata": {"name": name, "namespace": namespace(service), "generation": 1},
        "spec": {"selector": {"matchLabels": {"app": name}}, "maxDF": MAX_DF},
    })
}

/// Adds what a Deployment and the API server would.
fn replica(pod: TestPod, app: &str, team: usize) -> TestPod {
    let toleration =
        |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let token = json!({"sources": [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]});
    let mut pod = (pod.namespace(&namespace(team)).label("app", app).label("pod-template-hash", "7d9f8b6c5"))
        .spec(
            "tolerations",
            ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration),
        )
        .spec("volumes", [json!({"name": "kube-api-access", "projected": token})])
        .spec("schedulerName", "default-scheduler")
        .spec("restartPolicy", "Always")
        .spec("priority", 0);
    let env: Vec<_> =
        (0..8).map(|number| json!({"name": format!("SETTING_{number}"), "value": "some value"})).collect();
    let fields: Value = (0..8)
        .map(|number| (format!(r#"k:{{"name":"SETTING_{number}"}}"#), json!({"f:name": {}, "f:value": {}})))
        .collect();
    pod.0["spec"]["containers"][0]["env"] = env.into();
    let metadata = &mut pod.0["metadata"];
    metadata["generateName"] = format!("{app}-7d9f8b6c5-").into();
    metadata["creationTimestamp"] = "2025-01-01T00:00:00Z".into();
    metadata["managedFields"] =
        json!([{"manager": "kube-controller-manager", "operation": "Update", "fieldsV1": fields}]);
    metadata["ownerReferences"] = json!([{
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": format!("{app}-7d9f8b6c5"),
        "uid": format!("uid-of-{app}"),
        "controller": true,
    }]);
    pod
}

fn running(pod: TestPod, on: usize) -> Value {
    let mut pod = pod.spec("nodeName", node(on)).0;
    let since = "2025-01-01T00:00:05Z";
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": since}));
    let container = json!({
        "name": "main",
        "image": "none",
        "imageID": format!("sha256:{:064}", 0),
        "ready": true,
        "restartCount": 0,
        "state": {"running": {"startedAt": since}},
    });
    pod["status"] = json!({"phase": "Running", "startTime": since, "conditions": conditions, "containerStatuses": [container]});
    pod
}
