//! Tells a workload why its pod was rejected.
//!
//! A pod that is refused at CREATE does not exist, and `kubectl describe deployment` shows only `FailedCreate`.
//! So the explanation goes on the owner, until one of its pods gets in.

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    core::PartialObjectMeta,
};
use parking_lot::Mutex;
use serde_json::json;
use tailgate_api::{Name, keys};
use tailgate_cluster::object::Controller;

use crate::{Server, events::Reason};

/// A controller creates its pods in bursts, and retries at once. One look at its owner serves them all.
const GATHER: Duration = Duration::from_millis(500);
const MOST_PENDING: usize = 1024;

/// By namespace and controller: why its latest pod was rejected, or `None` if that got in.
type Pending = HashMap<(Name, Controller), Option<String>>;

#[derive(Clone, Default)]
pub struct Owners(Arc<Mutex<Pending>>);

impl Owners {
    pub fn start(server: &Arc<Server>) -> Self {
        let (owners, server) = (Self::default(), server.clone());
        let pending = owners.0.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(GATHER).await;
                let gathered = std::mem::take(&mut *pending.lock());
                for ((namespace, controller), rejection) in gathered {
                    let told = tell(&server, &namespace, controller.clone(), rejection.as_deref());
                    if server.attempt("owner", (&namespace, &controller.name), told).await.is_none() {
                        let mut pending = pending.lock();
                        if pending.len() < MOST_PENDING {
                            pending.entry((namespace, controller)).or_insert(rejection);
                        }
                    }
                }
            }
        });
        owners
    }

    pub fn note(&self, namespace: &Name, controller: Controller, rejection: Option<&str>) {
        let mut pending = self.0.lock();
        if pending.len() < MOST_PENDING {
            pending.insert((namespace.clone(), controller), rejection.map(str::to_owned));
        }
    }
}

async fn tell(
    server: &Server,
    namespace: &str,
    controller: Controller,
    rejection: Option<&str>,
) -> kube::Result<()> {
    let (mut next, mut chain) = (Some(controller), Vec::new());
    // The controller, and above a ReplicaSet its Deployment, or above a Job its CronJob.
    while let Some((owner, resource)) = next.take().filter(|_| chain.len() < 2).and_then(known_kind) {
        let api = Api::<DynamicObject>::namespaced_with(server.client.clone(), namespace, &resource);
        let found: Option<PartialObjectMeta<_>> = api.get_metadata_opt(&owner.name).await?;
        let Some(object) = found.filter(|object| object.metadata.uid.as_ref() == Some(&owner.uid)) else {
            break;
        };
        next = Controller::of(&object.metadata);
        // A Deployment copies its annotations to its ReplicaSet, but never takes one back.
        let gets_a_copy = rejection.is_some() && next.as_ref().is_some_and(|top| top.kind == "Deployment");
        let is_told =
            gets_a_copy || object.annotations().get(keys::EXPLANATION).map(String::as_str) == rejection;
        chain.push((owner, api, is_told));
    }
    for (owner, api, _) in chain.into_iter().rev().filter(|(.., is_told)| !is_told).collect::<Vec<_>>() {
        let patch = json!({ "metadata": { "annotations": { keys::EXPLANATION: rejection } } });
        api.patch_metadata(&owner.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        if let Some(rejection) = rejection {
            let about = ObjectReference {
                api_version: Some(owner.api_version),
                kind: Some(owner.kind),
                namespace: Some(namespace.into()),
                name: Some(owner.name),
                uid: Some(owner.uid),
                ..ObjectReference::default()
            };
            server.announce(about, Reason::Rejected, rejection).await;
        }
    }
    Ok(())
}

/// The kinds that the chart lets us annotate.
fn known_kind(owner: Controller) -> Option<(Controller, ApiResource)> {
    let group = match (owner.api_version.as_str(), owner.kind.as_str()) {
        ("apps/v1", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") => "apps",
        ("batch/v1", "Job" | "CronJob") => "batch",
        _ => return None,
    };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &owner.kind));
    crate::is_object_name(&owner.name).then_some((owner, resource))
}
