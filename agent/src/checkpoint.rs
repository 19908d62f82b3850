//! The GPUs of plain init containers, which the kubelet's list omits. Only its checkpoint file has them.
//!
//! The file's format is internal to the kubelet, so a file that cannot be read is ignored.

use std::{collections::BTreeMap, path::Path};

use itertools::Itertools;
use serde::Deserialize;
use tailgate_api::Name;

use crate::kubelet::{gpu_of, is_gpu};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Checkpoint {
    data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Data {
    pod_device_entries: Option<Vec<DeviceEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DeviceEntry {
    #[serde(rename = "PodUID")]
    pod: String,
    container_name: String,
    resource_name: String,
    /// By NUMA node.
    #[serde(rename = "DeviceIDs")]
    ids: BTreeMap<String, Vec<String>>,
}

impl Checkpoint {
    /// `folder` is the kubelet's `device-plugins`.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(folder.join("kubelet_internal_checkpoint")).ok()?).ok()
    }

    /// The GPU of each of the container's replicas.
    pub fn gpus(&self, pod_uid: &str, container: &str) -> Option<Vec<Name>> {
        let entries = self.data.pod_device_entries.iter().flatten();
        let of_container = entries.filter(|entry| entry.pod == pod_uid && entry.container_name == container);
        let entry = of_container.filter(|entry| is_gpu(&entry.resource_name)).exactly_one().ok()?;
        Some(entry.ids.values().flatten().sorted().dedup().map(|id| gpu_of(id).into()).collect())
    }
}
