//! Stands in for HAMi 2.10. As there, the scheduler is the real kube-scheduler, and calls an extender.
//!
//! The extender makes HAMi's calls in HAMi's order. It takes the first GPU that has the memory, whoever runs there.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use axum::{Json, Router, extract::State, routing::post};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{bind, live_pods, patch_metadata};
use crate::{GpuNode, Process, Sandbox, TestPod};

pub const REGISTER: &str = "hami.io/node-nvidia-register";
pub const ALLOCATED: &str = "hami.io/vgpu-devices-allocated";
pub const AVOID: &str = "nvidia.com/nouse-gpuuuid";
const NODE: &str = "hami.io/vgpu-node";
const SCHEDULER: &str = "hami-scheduler";

/// Runs until dropped.
pub struct Hami {
    _scheduler: Process,
    _extender: AbortOnDropHandle<std::io::Result<()>>,
}

/// The Node with its registration. Its GPUs are `GPU-<node>-<index>`.
pub fn node(node: &GpuNode) -> Value {
    let gpu = |index: u32| {
        let (id, product) = (format!("GPU-{}-{index}", node.name), node.model.replace('-', " "));
        json!({"id": id, "count": node.replicas, "devmem": node.memory_mib, "devcore": 100, "type": product, "mode": "hami-core", "health": true})
    };
    let mut manifest = GpuNode { gpus: 0, ..node.clone() }.manifest();
    manifest["metadata"]["annotations"][REGISTER] =
        Value::from_iter((0..node.gpus).map(gpu)).to_string().into();
    for amounts in ["capacity", "allocatable"] {
        manifest["status"][amounts]["nvidia.com/gpu"] = (node.gpus * node.replicas).to_string().into();
    }
    manifest
}

impl TestPod {
    /// As HAMi's webhook leaves it.
    pub fn by_hami(mut self, mib: u64) -> Self {
        self.0["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpumem"] = mib.to_string().into();
        self.spec("schedulerName", SCHEDULER)
    }
}

/// The GPU that the pod has been given, and the MiB that it has booked.
pub fn allocated(pod: &Pod) -> Option<(&str, u64)> {
    let mut fields = pod.annotations().get(ALLOCATED)?.trim_start_matches(';').split(',');
    Some((fields.next()?, fields.nth(1)?.parse().ok()?))
}

impl Sandbox {
    pub async fn add_hami(&self) -> Result<Hami> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let ignored = json!([{"name": "nvidia.com/gpu", "ignoredByScheduler": true}, {"name": "nvidia.com/gpumem", "ignoredByScheduler": true}]);
        let extender = json!({
            "urlPrefix": format!("http://{}", listener.local_addr()?),
            "filterVerb": "filter",
            "bindVerb": "bind",
            "nodeCacheCapable": true,
            "managedResources": ignored,
        });
        let answer =
            |result: Result<Value>| Json(result.unwrap_or_else(|e| json!({"Error": format!("{e:#}")})));
        let router = Router::new()
            .route(
                "/filter",
                post(async move |State(client), Json(call)| answer(filter(&client, call).await)),
            )
            .route(
                "/bind",
                post(async move |State(client), Json(call)| answer(lock_and_bind(&client, call).await)),
            )
            .with_state(self.client());
        Ok(Hami {
            _extender: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())),
            _scheduler: self.control_plane.start_scheduler(&self.supervisor, SCHEDULER, &[extender])?,
        })
    }
}

async fn filter(client: &Client, mut call: Value) -> Result<Value> {
    let wanted = &call["Pod"]["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpumem"];
    let wanted = wanted.as_str().map(|mib| mib.replace('k', "000").parse::<u64>()).transpose()?;
    let pod: Pod = serde_json::from_value(call["Pod"].take())?;
    let others = live_pods(client).await?;
    let booked: Vec<_> =
        others.iter().filter(|other| other.uid() != pod.uid()).filter_map(allocated).collect();
    let lists =
        |key: &str, id: &str| pod.annotations().get(key).map(|ids| ids.split(',').any(|its| its == id));
    let mut failed = BTreeMap::new();
    for name in serde_json::from_value::<Vec<String>>(call["NodeNames"].take())? {
        let node = Api::<Node>::all(client.clone()).get(&name).await?;
        let gpus: Vec<Value> =
            serde_json::from_str(node.annotations().get(REGISTER).map_or("[]", |text| text))?;
        let found = gpus.iter().find_map(|gpu| {
            let (id, all) = (gpu["id"].as_str()?, gpu["devmem"].as_u64()?);
            let there = booked.iter().filter(|(its, _)| *its == id).map(|(_, mib)| mib);
            let has_room = (there.clone().count() as u64) < gpu["count"].as_u64()?
                && there.sum::<u64>() + wanted.unwrap_or(all) <= all;
            let is_allowed =
                lists("nvidia.com/use-gpuuuid", id) != Some(false) && lists(AVOID, id) != Some(true);
            (has_room && is_allowed).then(|| format!("{id},NVIDIA,{},0:;", wanted.unwrap_or(all)))
        });
        if let Some(devices) = found {
            let annotations =
                json!({NODE: name, ALLOCATED: devices, "hami.io/vgpu-devices-to-allocate": devices});
            patch_metadata(client, &pod, json!({"annotations": annotations, "labels": {NODE: name}})).await?;
            return Ok(json!({"NodeNames": [name]}));
        }
        failed.insert(name, "1/1 CardInsufficientMemory");
    }
    Ok(json!({"FailedNodes": failed}))
}

async fn lock_and_bind(client: &Client, call: Value) -> Result<Value> {
    const LOCK: &str = "hami.io/mutex.lock";
    let field = |name: &str| call[name].as_str().with_context(|| format!("the call has no {name}"));
    let (node, namespace) = (field("Node")?, field("PodNamespace")?);
    let pod = Api::<Pod>::namespaced(client.clone(), namespace).get(field("PodName")?).await?;
    let nodes = Api::<Node>::all(client.clone());
    let lock = async |holder: Option<String>, version: Option<String>| {
        let metadata = json!({"resourceVersion": version, "annotations": {LOCK: holder}});
        nodes.patch(node, &PatchParams::default(), &Patch::Merge(json!({"metadata": metadata}))).await
    };
    let before = nodes.get(node).await?;
    anyhow::ensure!(!before.annotations().contains_key(LOCK), "node {node} has been locked");
    lock(Some(format!("{namespace},{}", pod.name_any())), before.resource_version()).await?;
    patch_metadata(client, &pod, json!({"annotations": {"hami.io/bind-phase": "allocating"}})).await?;
    let bound = bind(client, &pod, node).await;
    // After a binding that went through, HAMi's device plugin does this.
    lock(None, None).await?;
    bound.map(|()| json!({}))
}
