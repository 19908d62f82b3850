//! Taking a node for an experiment, and giving it back.

use itertools::Itertools;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Namespace, Node, Pod, Secret, Taint},
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;
use tailgate_api::{node::Pool, settings::Settings, units::SharingMode};
use tailgate_cluster::{
    Install,
    object::{NodeObject, PodObject},
};

use super::{JobsError, failed, manifest::PROFILING};

const DCGM_PORT: i32 = 9400;

/// The node's UID, and its GPUs that are shared in this way.
pub async fn describe(
    client: &Client,
    name: &str,
    sharing: SharingMode,
) -> Result<(String, Pool), JobsError> {
    let object = Api::<NodeObject>::all(client.clone())
        .get(name)
        .await
        .map_err(failed(format!("read node {name}")))?;
    let shared = |pool: &Pool| pool.sharing() == sharing && !pool.resource.contains("mig-");
    let found = object.gpu_node(&settings(client).await?);
    found
        .and_then(|node| Some((node.uid.to_string(), node.pools.into_iter().find(shared)?)))
        .ok_or_else(|| JobsError::NoGpu(name.into()))
}

/// The chart's settings, which may describe the node. Profiling a node needs neither an install nor the right to see one.
async fn settings(client: &Client) -> Result<Settings, JobsError> {
    let read = async {
        match Install::find(client).await? {
            Some(install) => install.settings(client).await,
            None => Ok(Settings::default()),
        }
    };
    match read.await {
        Err(error) if error.is_forbidden() => Ok(Settings::default()),
        read => Ok(read?),
    }
}

pub async fn taint(client: &Client, name: &str, namespace: &str) -> Result<(), JobsError> {
    edit_taints(client, name, |taints| {
        if taints.iter().any(|taint| taint.key == PROFILING) {
            return Err(JobsError::Taken(name.into()));
        }
        let value = Some(namespace.into());
        taints.push(Taint { key: PROFILING.into(), value, effect: "NoSchedule".into(), time_added: None });
        Ok(())
    })
    .await
}

/// Taints are one list, so it is replaced only if nobody has changed the node since it was read.
async fn edit_taints(
    client: &Client,
    name: &str,
    edit: impl Fn(&mut Vec<Taint>) -> Result<(), JobsError>,
) -> Result<(), JobsError> {
    let nodes = Api::<Node>::all(client.clone());
    loop {
        let node = nodes.get(name).await.map_err(failed(format!("read node {name}")))?;
        let version = node.resource_version();
        let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
        edit(&mut taints)?;
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
        match nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.is_conflict() => {}
            patched => return patched.map(drop).map_err(failed(format!("change the taints of node {name}"))),
        }
    }
}

/// Refuses a node with GPU pods. Returns the page of its dcgm-exporter, if it has one.
pub async fn check_idle(client: &Client, name: &str) -> Result<Option<String>, JobsError> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
    let pods = Api::<Pod>::all(client.clone()).list(&on_node).await;
    let pods = pods.map_err(failed(format!("list the pods on node {name}")))?;
    let uses_gpu = |pod: &&Pod| {
        let object = serde_json::to_value(pod).and_then(serde_json::from_value::<PodObject>);
        !object.is_ok_and(|object| object.is_finished() || object.gpu_pod().is_none())
    };
    let named = |pod: &Pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
    match pods.iter().filter(uses_gpu).map(named).join(", ") {
        users if users.is_empty() => Ok(pods.iter().find_map(exporter_page)),
        users => Err(JobsError::Busy { node: name.into(), pods: users }),
    }
}

fn exporter_page(pod: &Pod) -> Option<String> {
    let names = ["app", "app.kubernetes.io/name"].into_iter().filter_map(|label| pod.labels().get(label));
    names.into_iter().find(|name| name.ends_with("dcgm-exporter"))?;
    let mut ports =
        pod.spec.as_ref()?.containers.iter().flat_map(|container| container.ports.iter().flatten());
    let port = ports
        .find(|port| port.name.as_deref() == Some("metrics"))
        .map_or(DCGM_PORT, |port| port.container_port);
    let address = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
    Some(format!("http://{}/metrics", std::net::SocketAddr::new(address, port.try_into().ok()?)))
}

/// Removes whatever an experiment on this node has left, and its taint last. Returns whether there was one.
pub async fn release(client: &Client, name: &str) -> Result<bool, JobsError> {
    let node =
        Api::<Node>::all(client.clone()).get(name).await.map_err(failed(format!("read node {name}")))?;
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let Some(taint) = taints.find(|taint| taint.key == PROFILING) else { return Ok(false) };
    if let Some(namespace) = taint.value.as_deref().filter(|namespace| !namespace.is_empty()) {
        let removed = remove_ours(client, namespace, &node.uid().unwrap_or_default()).await;
        removed.map_err(failed(format!("clean up namespace {namespace}")))?;
    }
    edit_taints(client, name, |taints| {
        taints.retain(|taint| taint.key != PROFILING);
        Ok(())
    })
    .await?;
    Ok(true)
}

async fn remove_ours(client: &Client, namespace: &str, node_uid: &str) -> kube::Result<()> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let Some(found) = namespaces.get_opt(namespace).await? else { return Ok(()) };
    let (how, ours) =
        (DeleteParams::background(), ListParams::default().labels(&format!("{PROFILING}={node_uid}")));
    Api::<Job>::namespaced(client.clone(), namespace).delete_collection(&how, &ours).await?;
    Api::<Secret>::namespaced(client.clone(), namespace).delete_collection(&how, &ours).await?;
    let is_ours = found.labels().get(PROFILING).is_some_and(|uid| uid == node_uid);
    if is_ours && found.metadata.deletion_timestamp.is_none() {
        namespaces.delete(namespace, &how).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exporter_is_known_by_its_label() {
        let page = |name: &str, address: &str| {
            let container = json!({"name": "a", "ports": [{"name": "metrics", "containerPort": 9401}]});
            let pod = json!({
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [container]},
                "status": {"podIP": address},
            });
            exporter_page(&serde_json::from_value(pod).unwrap())
        };
        assert_eq!(page("nvidia-dcgm-exporter", "::1").as_deref(), Some("http://[::1]:9401/metrics"));
        assert_eq!(page("nvidia-dcgm-exporter", ""), None);
        assert_eq!(page("node-exporter", "127.0.0.1"), None);
    }
}
