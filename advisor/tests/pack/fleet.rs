//! Random fleets, and the exhaustive search that plans are held against. The benchmark uses these too.

use std::{collections::HashMap, sync::Arc};

use rand::{RngExt, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use tailgate_advisor::{
    Advisor,
    pack::{Alike, NodeShape, Plan, Sizing, Supply},
};
use tailgate_api::{
    node::{Node, Pool},
    pod::Pod,
};
use tailgate_cluster::Cluster;
use tailgate_model::Predictor;
use tailgate_verdict::{judge::Judge, site::Site};

pub const GPU: &str = "NVIDIA-H200";
pub const REPLICAS: u32 = 10;
const SERVERS: [(&str, u32); 6] =
    [("fft", 200), ("encoder", 100), ("decode", 24), ("resnet-eager", 30), ("bf16-8k", 50), ("gemm4k", 50)];

/// So many Deployments, each of as many pods as `replicas` says. One in four is a batch job.
pub fn fleet(random: &mut Xoshiro256PlusPlus, replicas: impl IntoIterator<Item = usize>) -> Advisor {
    advisor(&[manifests(random, replicas), vec![stacking()]].concat())
}

pub fn advisor(manifests: &[Value]) -> Advisor {
    let cluster = Cluster::parse("fleet", &json!(manifests).to_string()).expect("the fleet is valid");
    Advisor::new(cluster.with_test_workloads(), None)
}

pub fn manifests(random: &mut Xoshiro256PlusPlus, replicas: impl IntoIterator<Item = usize>) -> Vec<Value> {
    let mut documents = Vec::new();
    for (number, replicas) in replicas.into_iter().enumerate() {
        let (name, is_batch) = (format!("w{number}"), random.random_bool(0.25));
        let (class, rate) = *SERVERS.choose(random).expect("there are servers");
        let rate = (rate / random.random_range(1..=2)).to_string();
        let (class, rate) = if is_batch { ("gemm8k", "max") } else { (class, &*rate) };
        let memory = format!("{}Gi", [2, 2, 8, 20, 45, 70].choose(random).expect("there are sizes"));
        let annotations = json!({"tailgate.dev/class": class, "tailgate.dev/rate": rate, "tailgate.dev/gpu-memory": memory});
        documents.push(deployment(
            &name,
            replicas,
            &json!({"labels": {"app": name}, "annotations": annotations}),
        ));
        let max_df = *[1.5, 2.0, 3.0, 5.0, 10.0].choose(random).expect("there are limits");
        documents.extend((!is_batch).then(|| budget(&name, max_df)));
    }
    documents
}

/// `metadata` is that of its pods.
pub fn deployment(name: &str, replicas: usize, metadata: &Value) -> Value {
    let spec = json!({"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "template": {"metadata": metadata, "spec": spec}},
    })
}

pub fn budget(app: &str, max_df: f64) -> Value {
    json!({
        "apiVersion": "tailgate.dev/v1alpha1", "kind": "DegradationBudget", "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, "maxDF": max_df},
    })
}

/// From 4 to `most` pods, in workloads of up to 3.
pub fn small_fleet(random: &mut Xoshiro256PlusPlus, most: usize) -> Advisor {
    let (mut left, mut replicas) = (random.random_range(4..=most), Vec::new());
    while left > 0 {
        let count = random.random_range(1..=left.min(3));
        replicas.push(count);
        left -= count;
    }
    fleet(random, replicas)
}

/// For nodes like those of the input, or else for nodes with one GPU.
pub fn sizing(advisor: &Advisor) -> Sizing {
    let hardware = advisor.hardware(&GPU.parse().expect("it is a model"));
    Alike { hardware, has_any_model: false, replicas: Some(REPLICAS), gpus_per_node: None }.into()
}

pub fn pack(advisor: &Advisor) -> Plan {
    advisor.pack(&sizing(advisor))
}

/// The settings under which batch work is stacked like any other, so that only budgets and memory set the GPUs.
pub fn stacking() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tailgate"}, "data": {"settings.yaml": "maxBusyPerGpu: 0"}})
}

/// A node, as a shape or in a cluster. `labels` are added to those of feature discovery.
pub fn node(name: &str, (gpus, replicas): (u32, u32), cpus: u32, labels: &Value) -> Value {
    let mut all = json!({"nvidia.com/gpu.product": GPU, "nvidia.com/gpu.count": gpus.to_string(), "nvidia.com/gpu.replicas": replicas.to_string()});
    labels.as_object().into_iter().flatten().for_each(|(key, value)| all[key] = value.clone());
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": all},
        "status": {"allocatable": {"nvidia.com/gpu": gpus * replicas, "cpu": cpus, "pods": 110}},
    })
}

pub fn offered(nodes: &[Value]) -> Sizing {
    let shapes = NodeShape::offered(advisor(nodes).cluster()).expect("the shapes are valid");
    Sizing { supply: Supply::Offered(shapes), lends: false, spare: 0, price: None }
}

pub fn gpu<'p>(pods: impl Iterator<Item = &'p Pod>) -> Site {
    let pools = vec![Pool::time_sliced(GPU.parse().expect("it is a model"), 1, REPLICAS)];
    Site {
        residents: pods.cloned().map(Arc::new).collect(),
        ..Site::empty(Node { pools, ..Node::default() })
    }
}

/// Panics unless the plan has each pod once, and breaks no limit.
pub fn verify(advisor: &Advisor, plan: &Plan, predictor: &Predictor) {
    let rules = advisor.cluster().rules();
    let mut pods: HashMap<_, _> = advisor.cluster().pods().map(|pod| (pod.to_string(), pod)).collect();
    for planned in &plan.gpus {
        let site = gpu(planned.pods.iter().map(|name| pods.remove(name).expect("each pod is planned once")));
        let broken = Judge::thorough(rules, predictor).broken(&site);
        assert!(
            broken.is_empty() && planned.pods.len() <= REPLICAS as usize,
            "{planned:?} breaks {broken:?}"
        );
    }
    assert!(pods.is_empty(), "{:?} are left out", pods.keys());
}

/// The GPUs that the pods take if each goes to the first that is open to it. It shares no code with the planner.
#[allow(dead_code, reason = "the benchmark has no use for it")]
pub fn first_fit(advisor: &Advisor, predictor: &Predictor) -> usize {
    let judge = Judge::thorough(advisor.cluster().rules(), predictor);
    let mut gpus: Vec<Site> = Vec::new();
    for replicas in
        advisor.cluster().pods().collect::<Vec<_>>().chunk_by(|a, b| a.template.is_sibling(&b.template))
    {
        // A GPU that has refused one replica refuses the next.
        let mut open = 0;
        for pod in replicas {
            while gpus.get(open).is_some_and(|gpu| !judge.opening(gpu, pod).open) {
                open += 1;
            }
            gpus.resize(gpus.len().max(open + 1), gpu([].into_iter()));
            gpus[open] = gpus[open].with(pod);
        }
    }
    gpus.len()
}

/// The fewest GPUs, over every partition of the pods that has each service on two. Every group is judged, unless a
/// part of it is out of memory or a third over a budget: that is more than twice the error that the planner allows for.
pub fn exhaustive(advisor: &Advisor, predictor: &Predictor) -> usize {
    let (rules, pods) = (advisor.cluster().rules(), advisor.cluster().pods().collect::<Vec<_>>());
    let judge = Judge::thorough(rules, predictor);
    let members = |set: usize| (0..pods.len()).filter(move |pod| set >> pod & 1 == 1);
    let replicas_of = |pod: &Pod| -> usize {
        (0..pods.len()).filter(|&other| pods[other].template.is_sibling(&pod.template)).map(|n| 1 << n).sum()
    };
    let budgeted = pods.iter().copied().filter(|pod| !rules.policy(&pod.template).budgets.is_empty());
    let services: Vec<_> = budgeted.map(replicas_of).filter(|replicas| replicas.count_ones() > 1).collect();
    let (mut hopeful, mut fits, mut fewest) = (vec![true], vec![true], vec![0]);
    for set in 1..1usize << pods.len() {
        let is_judged = members(set).all(|pod| hopeful[set ^ (1 << pod)])
            && services.iter().all(|&replicas| replicas & set != replicas);
        let breach = is_judged.then(|| judge.first_breach(&gpu(members(set).map(|pod| pods[pod])))).flatten();
        fits.push(is_judged && breach.is_none());
        hopeful.push(is_judged && breach.is_none_or(|breach| !breach.is_memory() && breach.excess() < 1.33));
        let groups = (1..=set).filter(|&group| group & set == group && fits[group]);
        fewest.push(groups.map(|group| fewest[set ^ group] + 1).min().expect("each pod fits alone"));
    }
    fewest[fewest.len() - 1]
}
