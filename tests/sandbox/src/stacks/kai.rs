//! Stands in for KAI 0.17's scheduler and binder, for pods with `gpu-fraction`.
//!
//! It makes the binder's calls in the binder's order. It fills the first GPU that has the fraction free, whoever runs
//! there. Of the scheduler's rules it knows gates, the nominated node, a node selector and tailgate's anti-affinity.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::DeleteParams;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{bind, is_on, live_pods, patch_metadata};
use crate::{Sandbox, TestPod, node_of};

pub const GROUP: &str = "runai-gpu-group";
pub const RESERVATIONS: &str = "kai-resource-reservation";
pub const SCALING: &str = "kai-scale-adjust";

impl TestPod {
    pub fn by_kai(mut self, fraction: &str) -> Self {
        self.0["spec"]["containers"][0]["resources"] = json!({});
        self.annotate("gpu-fraction", fraction)
            .label("kai.scheduler/queue", "team")
            .spec("schedulerName", "kai-scheduler")
    }
}

/// The pod that holds a group's GPU.
pub fn reservation(node: &str, group: &str) -> TestPod {
    TestPod::gpu(&format!("gpu-reservation-{group}"))
        .namespace(RESERVATIONS)
        .label(GROUP, group)
        .spec("nodeName", node)
}

/// The pod that shows an autoscaler that a fraction waits. It has that pod's affinity.
pub fn scaling(waiting: &str, affinity: &Value) -> TestPod {
    TestPod::gpu(&format!("default-{waiting}"))
        .namespace(SCALING)
        .label("shared-gpu-pod-name", waiting)
        .spec("affinity", affinity.clone())
}

impl Sandbox {
    /// It runs until dropped.
    pub async fn add_kai(&self) -> Result<AbortOnDropHandle<()>> {
        self.add_namespace(RESERVATIONS).await?;
        let client = self.client();
        let schedule = async move {
            loop {
                if let Err(error) = cycle(&client).await {
                    eprintln!("KAI: {error:#}");
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        Ok(AbortOnDropHandle::new(tokio::spawn(schedule)))
    }
}

fn fraction(pod: &Pod) -> Option<f64> {
    pod.annotations().get("gpu-fraction")?.parse().ok()
}

async fn cycle(client: &Client) -> Result<()> {
    let reservations = Api::<Pod>::namespaced(client.clone(), RESERVATIONS);
    let nodes = Api::<Node>::all(client.clone()).list(&Default::default()).await?.items;
    let pods = live_pods(client).await?;
    let (holders, tenants): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pod.namespace().unwrap_or_default() == RESERVATIONS);
    for idle in
        holders.iter().filter(|r| tenants.iter().all(|pod| pod.labels().get(GROUP) != r.labels().get(GROUP)))
    {
        reservations.delete(&idle.name_any(), &DeleteParams::default().grace_period(0)).await?;
    }
    let is_gated =
        |pod: &Pod| pod.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten()).next().is_some();
    for pod in
        tenants.into_iter().filter(|pod| fraction(pod).is_some() && node_of(pod).is_none() && !is_gated(pod))
    {
        let Some((node, group)) = place(pod, &nodes, &live_pods(client).await?) else { continue };
        let new = format!("{:016x}", RandomState::new().hash_one(()));
        if group.is_none() {
            reservations
                .create(&Default::default(), &serde_json::from_value(reservation(&node, &new).0)?)
                .await?;
        }
        patch_metadata(client, pod, json!({"labels": {GROUP: group.unwrap_or(new)}})).await?;
        if bind(client, pod, &node).await.is_err() {
            patch_metadata(client, pod, json!({"labels": {GROUP: null}})).await?;
            let failed = json!({"type": "PodBound", "status": "False", "reason": "BindingError"});
            let patch = Patch::Strategic(json!({"status": {"conditions": [failed]}}));
            let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            pods.patch_status(&pod.name_any(), &PatchParams::default(), &patch).await?;
        }
    }
    Ok(())
}

/// The node, and the group unless it is a new one.
fn place(pod: &Pod, nodes: &[Node], pods: &[Pod]) -> Option<(String, Option<String>)> {
    let manifest = json!(pod);
    let nominated = nodes.iter().filter(|node| manifest["status"]["nominatedNodeName"] == node.name_any());
    nominated.chain(nodes).find_map(|node| {
        let (name, selected) = (node.name_any(), &manifest["spec"]["nodeSelector"]["kubernetes.io/hostname"]);
        let there: Vec<_> = pods.iter().filter(|other| is_on(other, &name)).collect();
        if !(selected.is_null() || *selected == name) || there.iter().any(|other| repels(&manifest, other)) {
            return None;
        }
        let mut taken = BTreeMap::<&String, f64>::new();
        for (group, fraction) in
            there.iter().filter_map(|other| other.labels().get(GROUP).zip(fraction(other)))
        {
            *taken.entry(group).or_default() += fraction;
        }
        let wanted = fraction(pod)?;
        let group =
            taken.iter().find(|(_, taken)| **taken + wanted <= 1.0).map(|(group, _)| group.to_string());
        let has_limit = |other: &&&Pod| {
            json!(other)["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
        };
        let gpus: usize = node.labels().get("nvidia.com/gpu.count")?.parse().ok()?;
        (group.is_some() || there.iter().filter(has_limit).count() < gpus).then_some((name, group))
    })
}

fn repels(pod: &Value, other: &Pod) -> bool {
    let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let holds = |expression: &Value| {
        other.labels().contains_key(expression["key"].as_str().unwrap_or_default())
            == (expression["operator"] == "Exists")
    };
    let mut terms = terms.as_array().into_iter().flatten();
    terms.any(|term| {
        term["labelSelector"]["matchExpressions"].as_array().is_some_and(|all| all.iter().all(holds))
    })
}
