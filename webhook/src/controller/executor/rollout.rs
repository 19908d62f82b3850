//! Reads from a pod's controllers whether it is part of a rolling update.

use std::sync::Arc;

use k8s_openapi::{
    api::apps::v1::{Deployment, ReplicaSet},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{Api, ResourceExt};
use tailgate_api::pod::Pod;
use tailgate_cluster::object::Controller;
use tailgate_plan::Outcome;

use crate::{Server, is_object_name};

pub async fn read(server: &Server, pod: &Pod, replaced: &[Arc<Pod>]) -> kube::Result<Outcome> {
    let is_newer = is_newer(server, pod, replaced).await?;
    Ok(Outcome::Rollout { is_newer, least_available: least_available(server, pod).await? })
}

/// The old ReplicaSet of a stalled rollout also gets new pods, and they replace nothing.
async fn is_newer(server: &Server, pod: &Pod, replaced: &[Arc<Pod>]) -> kube::Result<bool> {
    let Some(own) = revision(server, pod).await? else {
        // Other controllers create pods of their current revision only.
        return Ok(controller(server, pod).is_some_and(|owner| owner.kind != "ReplicaSet"));
    };
    for old in replaced {
        if revision(server, old).await?.is_some_and(|other| other >= own) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn controller(server: &Server, pod: &Pod) -> Option<Arc<Controller>> {
    server.watched.read().pod(&pod.uid)?.controller.clone()
}

async fn revision(server: &Server, pod: &Pod) -> kube::Result<Option<u64>> {
    let set =
        controller(server, pod).filter(|owner| owner.kind == "ReplicaSet" && is_object_name(&owner.name));
    let (Some(set), None) = (set, pod.template.generation()) else { return Ok(pod.template.generation()) };
    let set = Api::<ReplicaSet>::namespaced(server.direct.clone(), pod.namespace())
        .get_metadata_opt(&set.name)
        .await?;
    let annotations = ["deployment.kubernetes.io/revision", "rollout.argoproj.io/revision"];
    Ok(set.and_then(|set| annotations.iter().find_map(|key| set.annotations().get(*key)?.parse().ok())))
}

/// The pods that a Deployment keeps running during an update. Other controllers set no such bound.
async fn least_available(server: &Server, pod: &Pod) -> kube::Result<u64> {
    let owner = pod.template.owner.as_ref();
    let Some(owner) = owner.filter(|owner| &*owner.kind == "Deployment" && is_object_name(&owner.name))
    else {
        return Ok(0);
    };
    let deployments = Api::<Deployment>::namespaced(server.direct.clone(), pod.namespace());
    let Some(spec) = deployments.get_opt(&owner.name).await?.and_then(|found| found.spec) else {
        return Ok(0);
    };
    let wanted = i64::from(spec.replicas.unwrap_or(1));
    let spared = match spec.strategy.and_then(|strategy| strategy.rolling_update?.max_unavailable) {
        Some(IntOrString::Int(pods)) => pods.into(),
        Some(IntOrString::String(share)) => wanted * share.trim_end_matches('%').parse().unwrap_or(0) / 100,
        None => 0,
    };
    Ok((wanted - spared).try_into().unwrap_or(0))
}
