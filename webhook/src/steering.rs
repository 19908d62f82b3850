//! The writes to a waiting pod that steer it. The controller makes them, and so does a pause.

use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tailgate_api::{Name, keys, pod::Pod};
use tailgate_cluster::{object::PodObject, stacks::hami};

use crate::status_of;

#[derive(Clone, Copy)]
pub struct PodRef<'a> {
    namespace: &'a str,
    name: &'a str,
    uid: Option<&'a str>,
}

impl<'a> From<&'a std::sync::Arc<Pod>> for PodRef<'a> {
    fn from(pod: &'a std::sync::Arc<Pod>) -> Self {
        Self { namespace: pod.namespace(), name: &pod.name, uid: Some(&pod.uid) }
    }
}

impl<'a> From<&'a PodObject> for PodRef<'a> {
    fn from(PodObject { metadata, .. }: &'a PodObject) -> Self {
        Self { namespace: metadata.namespace(), name: metadata.name(), uid: metadata.0.uid.as_deref() }
    }
}

pub async fn lift_gate(client: &Client, pod: PodRef<'_>) -> kube::Result<()> {
    let gates = json!({ "schedulingGates": [{ "name": keys::GATE, "$patch": "delete" }] });
    let patch = Patch::Strategic(json!({ "metadata": { "uid": pod.uid }, "spec": gates }));
    let pods = Api::<PodObject>::namespaced(client.clone(), pod.namespace);
    unless_overtaken(pods.patch_metadata(pod.name, &PatchParams::default(), &patch).await)
}

/// Sets the node that the scheduler tries first, or clears it.
///
/// The scheduler sets the same field when it preempts. With server-side apply the API server knows who set it
/// last, and clears it only if that was tailgate.
pub async fn set_nomination(client: &Client, pod: PodRef<'_>, node: Option<&str>) -> kube::Result<()> {
    let status = node.map_or(json!({}), |node| json!({ "nominatedNodeName": node }));
    let metadata = json!({ "name": pod.name, "uid": pod.uid });
    let patch =
        Patch::Apply(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status }));
    let pods = Api::<PodObject>::namespaced(client.clone(), pod.namespace);
    unless_overtaken(pods.patch_status(pod.name, &PatchParams::apply(keys::NAME).force(), &patch).await)
}

/// Tells HAMi to avoid these GPUs. The annotation has the user's entries too, so it is read first.
pub async fn set_avoidance(client: &Client, pod: PodRef<'_>, gpus: &[Name]) -> kube::Result<()> {
    let pods = Api::<PodObject>::namespaced(client.clone(), pod.namespace);
    let live = pods.get_opt(pod.name).await?;
    let Some(live) = live.filter(|live| live.metadata.0.uid.as_deref() == pod.uid) else { return Ok(()) };
    let patch = Patch::Merge(hami::avoidance(&live.metadata, gpus));
    unless_overtaken(pods.patch_metadata(pod.name, &PatchParams::default(), &patch).await)
}

/// A write is no failure if the pod is gone, if another has its name, or if it is past the point of the write:
/// someone else has lifted its last gate, or it is bound.
pub fn unless_overtaken<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(error) if matches!(status_of(&error), Some(404 | 409)) => Ok(()),
        // An admission policy refuses with the same code.
        Err(kube::Error::Api(status)) if status.code == 422 && !status.message.contains("denied") => Ok(()),
        result => result.map(drop),
    }
}
