//! Asks the kubelet which devices each container got: `List` of the gRPC service `v1.PodResourcesLister`.
//!
//! Protobuf skips unknown fields, so the messages here have only those that the agent reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::Itertools;
use tailgate_api::Name;
use tonic::Code;

use crate::grpc;

const LIST: &str = "/v1.PodResourcesLister/List";
const TIMEOUT: Duration = Duration::from_secs(3);
/// The kubelet allows 100 calls a second, from all its clients together.
const RETRY_AFTER: Duration = Duration::from_millis(10);

/// By a pod's `namespace/name` and then its container's name, the GPU of each replica.
pub(crate) type Devices = BTreeMap<Name, BTreeMap<Name, Vec<Name>>>;

/// By a pod's `namespace/name`, each container that has replicas, with their resource.
pub(crate) type Listed = BTreeMap<Name, BTreeSet<(Name, Name)>>;

#[derive(Debug, thiserror::Error)]
#[error("the kubelet does not list devices at {}: {cause}", socket.display())]
pub(crate) struct ListError {
    socket: PathBuf,
    cause: String,
}

#[derive(prost::Message)]
struct Listing {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<PodResources>,
}

#[derive(prost::Message)]
struct PodResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<ContainerResources>,
}

#[derive(prost::Message)]
struct ContainerResources {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    devices: Vec<ContainerDevices>,
}

#[derive(prost::Message)]
struct ContainerDevices {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

pub(crate) async fn devices(socket: &Path) -> Result<Devices, ListError> {
    list(socket).await.map(gpus)
}

pub(crate) async fn listed(socket: &Path) -> Result<Listed, ListError> {
    let mut listed = Listed::new();
    for pod in list(socket).await?.pods {
        let served = pod.containers.iter().flat_map(|container| {
            container.devices.iter().map(|devices| ((*container.name).into(), (*devices.resource).into()))
        });
        let served: BTreeSet<_> = served.collect();
        // An old pod and a new one can be listed under the same name. Only what both have is surely the new one's.
        listed
            .entry(format!("{}/{}", pod.namespace, pod.name).into())
            .and_modify(|known| known.retain(|container| served.contains(container)))
            .or_insert(served);
    }
    Ok(listed)
}

async fn list(socket: &Path) -> Result<Listing, ListError> {
    let list = async {
        // It connects each time, because a kubelet that restarts makes a new socket.
        let channel = grpc::connect(socket).await?;
        loop {
            match grpc::call(channel.clone(), LIST, ()).await {
                Err(refusal) if refusal.code() == Code::ResourceExhausted => {
                    tokio::time::sleep(RETRY_AFTER).await
                }
                answer => return answer,
            }
        }
    };
    let cause = match tokio::time::timeout(TIMEOUT, list).await {
        Ok(Ok(listing)) => return Ok(listing),
        Ok(Err(status)) => status.message().into(),
        Err(_) => format!("no answer within {} s", TIMEOUT.as_secs()),
    };
    Err(ListError { socket: socket.into(), cause })
}

fn gpus(listing: Listing) -> Devices {
    let of_container = |container: &ContainerResources| {
        let devices = container.devices.iter().filter(|devices| is_gpu(&devices.resource));
        // A device is listed once for each NUMA node that it is near, and in no fixed order.
        let ids = devices.flat_map(|devices| &devices.ids).sorted().dedup();
        let gpus = ids.map(|id| Name::from(gpu_of(id))).collect_vec();
        let is_one_pool = container.devices.iter().map(|d| &d.resource).filter(|r| is_gpu(r)).all_equal();
        (is_one_pool && !gpus.is_empty()).then(|| (container.name.as_str().into(), gpus))
    };
    let by_name = listing.pods.iter().into_group_map_by(|pod| format!("{}/{}", pod.namespace, pod.name));
    // The kubelet gives no UIDs. While it lists an old pod beside a new one of that name, neither is known.
    let unique =
        by_name.into_iter().filter_map(|(name, pods)| Some((name, pods.into_iter().exactly_one().ok()?)));
    unique
        .map(|(name, pod)| (name.into(), pod.containers.iter().filter_map(of_container).collect()))
        .collect()
}

pub(crate) fn is_gpu(resource: &str) -> bool {
    resource.trim_end_matches(".shared") == "nvidia.com/gpu" || resource.starts_with("nvidia.com/mig-")
}

/// The GPU or MIG instance of a replica: NVIDIA's plugin appends `::3` to it, and GKE's `/vgpu3`.
pub(crate) fn gpu_of(id: &str) -> &str {
    id.split_once("::").or(id.split_once("/vgpu")).map_or(id, |(gpu, _)| gpu)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(name: &str, devices: &[(&str, &[&str])]) -> PodResources {
        let devices = devices.iter().map(|(resource, ids)| ContainerDevices {
            resource: resource.to_string(),
            ids: ids.iter().map(ToString::to_string).collect(),
        });
        let containers = vec![ContainerResources { name: "main".into(), devices: devices.collect() }];
        PodResources { name: name.into(), namespace: "n".into(), containers }
    }

    #[test]
    fn replicas_are_traced_to_their_gpus_and_what_is_in_doubt_is_left_out() {
        let gpu = "nvidia.com/gpu";
        let pods = vec![
            pod("unshared", &[(gpu, &["GPU-a"])]),
            pod("renamed", &[("nvidia.com/gpu.shared", &["GPU-b::1", "GPU-a::12", "GPU-a::3"])]),
            pod("numa", &[(gpu, &["GPU-a::1"]), (gpu, &["GPU-a::1"])]),
            pod("mig", &[("nvidia.com/mig-1g.10gb", &["MIG-c::0"]), ("example.com/nic", &["eth1"])]),
            pod("gke", &[(gpu, &["nvidia1/vgpu10"])]),
            pod("gke-mig", &[(gpu, &["nvidia0/gi2/vgpu0"])]),
            pod("two-pools", &[(gpu, &["GPU-a::0"]), ("nvidia.com/mig-1g.10gb", &["MIG-c::1"])]),
            pod("twice", &[(gpu, &["GPU-a::4"])]),
            pod("twice", &[(gpu, &["GPU-b::4"])]),
        ];
        let found = gpus(Listing { pods });
        let found =
            found.iter().filter_map(|(pod, c)| Some(format!("{pod} {}", c.get("main")?.iter().join(" "))));
        let expected = [
            "n/gke nvidia1",
            "n/gke-mig nvidia0/gi2",
            "n/mig MIG-c",
            "n/numa GPU-a",
            "n/renamed GPU-a GPU-a GPU-b",
            "n/unshared GPU-a",
        ];
        assert_eq!(found.collect_vec(), expected);
    }
}
