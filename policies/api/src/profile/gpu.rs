//! How one GPU model slices its time. It is fitted from runs of two and three probes together.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{GpuSetup, Memory};

/// The round-robin scheduler of one GPU model, as `tailgate fit` found it from probes.
#[derive(Debug, Clone, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tailgate.dev",
    version = "v1alpha1",
    kind = "GpuProfile",
    category = "tailgate",
    derive = "PartialEq",
    doc = "How one GPU model slices its time. Written by `tailgate fit`.",
    printcolumn = r#"{"name": "GPU", "type": "string", "jsonPath": ".spec.gpuModel"}"#,
    printcolumn = r#"{"name": "Quantum-ms", "type": "number", "jsonPath": ".spec.quantumMs"}"#,
    printcolumn = r#"{"name": "Switch-ms", "type": "number", "jsonPath": ".spec.switchMs"}"#,
    printcolumn = r#"{"name": "Memory-MiB", "type": "integer", "jsonPath": ".spec.memoryMiB"}"#,
    printcolumn = r#"{"name": "Driver", "type": "string", "jsonPath": ".spec.driver"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuProfileSpec {
    /// The product name, such as NVIDIA-H200.
    #[serde(rename = "gpuModel")]
    pub setup: GpuSetup,
    /// The longest that one context keeps the GPU while another waits.
    #[schemars(range(min = 0.01, max = 1000))]
    pub quantum_ms: f64,
    /// The time lost when the GPU changes context.
    #[schemars(range(min = 0, max = 100))]
    pub switch_ms: f64,
    /// The whole GPU's memory.
    #[serde(rename = "memoryMiB", default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// The driver version that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub driver: Option<String>,
}

impl GpuProfileSpec {
    /// An MPS client's part of a GPU, which it never has to give up.
    pub fn without_turns(setup: GpuSetup) -> Self {
        Self { setup, quantum_ms: 1000.0, switch_ms: 0.0, memory: None, driver: None }
    }
}
