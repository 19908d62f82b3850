//! Node objects as the kubelet, NVIDIA's device plugin and its feature discovery would publish them.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};

use crate::Sandbox;

/// A pretend node. Change it with struct update syntax: `GpuNode { gpus: 8, ..GpuNode::new("a") }`.
#[derive(Clone, Debug)]
pub struct GpuNode {
    pub name: String,
    /// The product label, less `-SHARED`.
    pub model: String,
    /// With 0 it is a CPU node, and has none of NVIDIA's labels.
    pub gpus: u32,
    /// Per GPU.
    pub replicas: u32,
    pub memory_mib: u64,
    /// These win over the usual ones.
    pub labels: BTreeMap<String, String>,
}

impl GpuNode {
    /// One H200, shared four ways.
    pub fn new(name: impl Into<String>) -> Self {
        let (name, model) = (name.into(), "NVIDIA-H200".into());
        Self { name, model, gpus: 1, replicas: 4, memory_mib: 143_771, labels: BTreeMap::new() }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    pub fn manifest(&self) -> Value {
        let mut labels = json!({"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"});
        let mut capacity = json!({"cpu": "64", "memory": "512Gi", "ephemeral-storage": "1Ti", "pods": "110"});
        if self.gpus > 0 {
            let (suffix, strategy) =
                if self.replicas > 1 { ("-SHARED", "time-slicing") } else { ("", "none") };
            labels["nvidia.com/gpu.product"] = format!("{}{suffix}", self.model).into();
            labels["nvidia.com/gpu.count"] = self.gpus.to_string().into();
            labels["nvidia.com/gpu.replicas"] = self.replicas.to_string().into();
            labels["nvidia.com/gpu.memory"] = self.memory_mib.to_string().into();
            labels["nvidia.com/gpu.sharing-strategy"] = strategy.into();
            capacity["nvidia.com/gpu"] = (self.gpus * self.replicas).to_string().into();
        }
        for (key, value) in &self.labels {
            labels[key] = value.as_str().into();
        }
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": labels},
            "status": {
                "capacity": capacity,
                "allocatable": capacity,
                "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            },
        })
    }
}

impl Sandbox {
    /// Writes the report of an agent that lends the node's GPUs.
    pub async fn report_lending(&self, node: &GpuNode) -> Result<()> {
        let gpu = |index| json!({"uuid": format!("GPU-{}-{index}", node.name), "resource": "nvidia.com/gpu"});
        let choosing =
            json!({"state": "Working", "lends": true, "gpus": (0..node.gpus).map(gpu).collect::<Vec<_>>()});
        let report = json!({
            "apiVersion": "tailgate.dev/v1alpha1",
            "kind": "GpuReport",
            "metadata": {"name": node.name},
            "spec": {"renewed": Timestamp::now().to_string(), "validFor": "10m", "choosing": choosing},
        });
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("tailgate.dev", "v1alpha1", "GpuReport"));
        let reports = Api::<DynamicObject>::all_with(self.client(), &kind);
        reports.patch(&node.name, &PatchParams::apply("sandbox"), &Patch::Apply(report)).await?;
        Ok(())
    }

    pub async fn add_node(&self, node: &GpuNode) -> Result<()> {
        let node: Node = serde_json::from_value(node.manifest())?;
        Api::all(self.client()).create(&Default::default(), &node).await?;
        Ok(())
    }
}
