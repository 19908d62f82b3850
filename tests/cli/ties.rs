//! What ties a pod to some nodes besides its GPU: other pods, volumes, and the nodes' other resources.

use itertools::Itertools;
use serde_json::{Value, json};
use tailgate_sandbox::{TestPod, assert_says, deployment, items};

use crate::harness::{ask, budget, node, on};

/// Each pod as `name node`, and the warnings.
fn check(objects: &[Value]) -> (String, String) {
    let report = ask(&["check"], objects);
    let place =
        |pod: &Value| format!("{} {}", pod["name"].as_str().unwrap(), pod["node"].as_str().unwrap_or("-"));
    (items(&report["pods"]).iter().map(place).join(", "), report["warnings"].to_string())
}

fn near(app: &str, pod: TestPod) -> TestPod {
    let term =
        json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"});
    pod.spec("affinity", json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}))
}

fn asking(resource: &str, amount: &str, mut pod: TestPod) -> TestPod {
    pod.0["spec"]["containers"][0]["resources"]["limits"][resource] = amount.into();
    pod
}

fn offering(name: &str, resource: &str, amount: &str) -> Value {
    let mut node = node(name);
    node["status"]["allocatable"][resource] = amount.into();
    node
}

#[test]
fn a_pod_follows_the_waiting_pod_that_it_has_to_be_near() {
    let among = |pods: &[Value]| check(&[&[node("a"), node("b"), budget("agent", 3)], pods].concat());
    let (agent, job) = (TestPod::agent("agent").only_on("b").0, near("agent", TestPod::batch("job")).0);
    let light = near("agent", TestPod::agent("light").label("app", "other")).0;
    assert_eq!(among(&[light, agent.clone()]).0, "light b, agent b");
    assert_eq!(among(&[job.clone(), agent]).0, "job -, agent b", "beside it, the job would break its budget");
    assert_says(among(&[job]).1, &["its required pod affinity is not judged"]);

    let together = deployment(near("agent", TestPod::agent("agent")), 5);
    assert_eq!(among(&[together]).0, "agent-0 a, agent-1 a, agent-2 a, agent-3 a, agent-4 -");
}

#[test]
fn a_running_pods_anti_affinity_keeps_out_the_pods_that_it_selects() {
    let term =
        json!({"labelSelector": {"matchLabels": {"app": "job"}}, "topologyKey": "kubernetes.io/hostname"});
    let apart = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    for resident in [TestPod::cpu("database"), TestPod::agent("agent")] {
        let place = |resident: TestPod, app| {
            let resident = on("a", resident.spec("affinity", apart.clone()));
            let placed = check(&[node("a"), resident, TestPod::batch("new").label("app", app).0]).0;
            placed.rsplit(", ").next().unwrap().to_owned()
        };
        assert_eq!(place(resident.clone(), "job"), "new -");
        assert_eq!(place(resident.clone(), "other"), "new a");
        assert_eq!(place(resident.namespace("elsewhere"), "job"), "new a");
    }
}

#[test]
fn a_stateful_sets_pod_goes_to_its_volume() {
    let mut set = deployment(TestPod::batch("db"), 1);
    (set["kind"], set["spec"]["volumeClaimTemplates"]) =
        ("StatefulSet".into(), json!([{"metadata": {"name": "data"}}]));
    let term =
        json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["b"]}]});
    let object = |kind: &str, name: &str, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let volume = object(
        "PersistentVolume",
        "disk",
        json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}),
    );
    let claim = object("PersistentVolumeClaim", "data-db-0", json!({"volumeName": "disk"}));
    assert_eq!(check(&[node("a"), node("b"), set, volume, claim]).0, "db-0 b");
}

#[test]
fn overhead_counts_and_so_does_what_a_shrinking_pod_still_has() {
    let node = offering("a", "cpu", "8");
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "vm"}, "overhead": {"podFixed": {"cpu": "5"}}});
    let pods = deployment(TestPod::batch("job").spec("runtimeClassName", "vm"), 2);
    assert_eq!(check(&[node.clone(), class, pods]).0, "job-0 a, job-1 -");

    let mut shrinking = on("a", asking("cpu", "1", TestPod::cpu("web")));
    let name = shrinking["spec"]["containers"][0]["name"].clone();
    shrinking["status"] =
        json!({"containerStatuses": [{"name": name, "resources": {"requests": {"cpu": "7"}}}]});
    assert_eq!(check(&[node, shrinking, asking("cpu", "2", TestPod::batch("job")).0]).0, "job -");
}

#[test]
fn no_remedy_sends_a_pod_to_a_node_that_lacks_its_device() {
    let with_device = |pod| asking("rdma/ib", "1", pod);
    let nodes = [offering("a", "rdma/ib", "2"), offering("b", "rdma/ib", "0")];
    let pods = [on("a", with_device(TestPod::agent("agent"))), with_device(TestPod::batch("job")).0];
    let explained =
        &ask(&["explain", "job"], &[&nodes[..], &pods, &[budget("agent", 3)]].concat())["pods"][0];
    assert!(items(&explained["nodes"]).iter().all(|node| node["open"] == false), "{explained}");
    let changes = items(&explained["suggestions"]).iter().map(|remedy| &remedy["change"]).collect_vec();
    assert!(changes.contains(&&json!("addGpu")) && !changes.contains(&&json!("move")), "{explained}");
}

#[test]
fn what_the_files_leave_out_is_named() {
    let member = TestPod::batch("one").label("kueue.x-k8s.io/pod-group-name", "g");
    let member = member.annotate("kueue.x-k8s.io/pod-group-total-count", "3");
    assert_says(check(&[node("a"), member.0]).1, &["the pod group default/g has 3 pods"]);
    let model = json!({"modelFormat": {"name": "vllm"}, "runtime": "ours"});
    let service = json!({"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": {"name": "llm"}, "spec": {"predictor": {"model": model}}});
    assert_says(check(&[node("a"), service]).1, &["its runtime ours is not among the files"]);
}

#[test]
fn no_strategy_is_advised_for_a_pod_that_fits_nowhere() {
    let sized = |memory: &str| TestPod::batch("llm").annotate("tailgate.dev/gpu-memory", memory);
    let mut running = on("a", sized("100Gi").label("pod-template-hash", "abc"));
    running["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "llm-abc", "uid": "x", "controller": true}]);
    for (memory, words) in [("110Gi", "This strategy works"), ("200Gi", "No strategy helps")] {
        assert_says(check(&[node("a"), running.clone(), deployment(sized(memory), 1)]).1, &[words]);
    }
}
