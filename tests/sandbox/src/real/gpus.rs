//! A real node's pretend GPUs: which of them a container got, and what NVML says that it takes.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::Value;
use tokio::process::Command;

use super::RealNode;
use crate::{GpuNode, output, repository};

/// The UUID of a node's GPU, as the device plugin and NVML give it. The first has the index 0.
pub fn gpu_uuid(index: u32) -> String {
    format!("GPU-00000000-0000-4000-8000-{index:012}")
}

impl RealNode {
    /// The UUIDs in the `NVIDIA_VISIBLE_DEVICES` that the runtime started a container with. They are known for
    /// init containers too, and after the pod is gone.
    pub fn gpus_of(&self, pod: &Pod, container: &str) -> Result<Vec<String>> {
        Ok(serde_json::from_value(self.record(pod, container)?["gpus"].take())?)
    }

    /// From now on NVML reports that the container's first process takes this much of each of its GPUs.
    pub fn use_gpus(&self, pod: &Pod, container: &str, memory_mib: u64, busy_percent: u32) -> Result<()> {
        let pid = self.pid_of(pod, container)?;
        let line = |gpu| format!("{gpu} {pid} {memory_mib} {busy_percent}\n");
        let lines: String = self.gpus_of(pod, container)?.iter().map(line).collect();
        let mut table = std::fs::File::options().append(true).open(self.path("/run/gpus/processes"))?;
        Ok(table.write_all(lines.as_bytes())?)
    }

    /// The id that the container's first process has on the node.
    pub fn pid_of(&self, pod: &Pod, container: &str) -> Result<u32> {
        let record = self.record(pod, container)?;
        let bundle = record["bundle"].as_str().context("the record names no bundle")?;
        Ok(std::fs::read_to_string(self.path(bundle).join("init.pid"))?.trim().parse()?)
    }

    /// What `node/runtime` wrote down when it created the container.
    fn record(&self, pod: &Pod, container: &str) -> Result<Value> {
        let record =
            self.path(&format!("/run/gpus/containers/{}.{container}", pod.uid().unwrap_or_default()));
        let missing = || format!("{container} of {} has not started on {}", pod.name_any(), self.name());
        Ok(serde_json::from_slice(&std::fs::read(record).with_context(missing)?)?)
    }
}

pub(super) async fn build_driver(
    folder: &Path,
    GpuNode { gpus, model, memory_mib, .. }: &GpuNode,
) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for (library, source) in [("libnvidia-ml.so.1", "nvml.c"), ("libcuda.so.1", "cuda.c")] {
        let mut compiler = Command::new("cc");
        compiler.args([
            format!("-DGPUS={gpus}"),
            format!("-DMODEL={model:?}"),
            format!("-DMIB={memory_mib}"),
        ]);
        compiler.args(["-shared", "-fPIC", "-Wall", "-o"]).arg(folder.join(library));
        output(compiler.arg(repository().join("tests/sandbox/node").join(source)), "").await?;
    }
    Ok(())
}
