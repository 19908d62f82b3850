//! What one class asks of one GPU model.
//!
//! The unit is the *pass*: what a worker does for one request, or for one token of a stream. A pass is a chain
//! of segments, each ending in a host sync, after which the context must wait for its turn again.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommandDigest, Contention, Histogram};
use crate::units::{Burst, Class, GpuSetup, Memory, Metric, Percentile, Rate};

/// The most solo runs, and the most mixes, that a profile lists.
pub const MAX_EVIDENCE: usize = 64;

/// One class on one GPU model, as `tailgate fit` found it from runs alone and beside probes.
#[derive(Debug, Clone, PartialEq, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tailgate.dev",
    version = "v1alpha1",
    kind = "WorkloadProfile",
    category = "tailgate",
    derive = "PartialEq",
    doc = "What one workload class asks of one GPU model. Written by `tailgate fit`.",
    printcolumn = r#"{"name": "Class", "type": "string", "jsonPath": ".spec.class"}"#,
    printcolumn = r#"{"name": "GPU", "type": "string", "jsonPath": ".spec.gpuModel"}"#,
    printcolumn = r#"{"name": "Rate", "type": "string", "jsonPath": ".spec.solo[0].rate"}"#,
    printcolumn = r#"{"name": "Solo-p99-ms", "type": "number", "jsonPath": ".spec.solo[0].p99Ms"}"#,
    printcolumn = r#"{"name": "Memory-MiB", "type": "integer", "jsonPath": ".spec.memoryMiB"}"#,
    printcolumn = r#"{"name": "Measured-DF", "type": "string", "jsonPath": ".spec.measuredDF"}"#,
    printcolumn = r#"{"name": "Widening", "type": "number", "jsonPath": ".spec.widening"}"#,
    printcolumn = r#"{"name": "Worst-beside", "type": "string", "priority": 1, "jsonPath": ".spec.mixes[0].beside"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadProfileSpec {
    /// The value of tailgate.dev/class on the pods that this describes.
    pub class: Class,
    /// The product name, such as NVIDIA-H200. Under MPS the replicas follow it, as in NVIDIA-H200-MPS-4.
    #[serde(rename = "gpuModel")]
    pub setup: GpuSetup,
    /// Peak GPU memory, context included.
    #[serde(rename = "memoryMiB", default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// The mean number of requests that arrive together, for pods that declare none. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<Burst>,
    /// What was measured.
    #[serde(default)]
    pub source: Source,
    /// A batch command. It serves no requests, and repeats its pass for ever.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub batch: bool,
    /// The work for one request, up to its answer or its first token.
    pub request: Pass,
    /// The further tokens of a streamed answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<Stream>,
    /// How it serves several requests at once. Without this it serves them one by one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batching: Option<Batching>,
    /// The time that each request spends outside the worker, where it delays no other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3_600_000))]
    pub overhead_ms: Option<f64>,
    /// How much slower a request is after a pause. Absent when no paced run was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_up: Option<WakeUp>,
    /// The part of a request's host time in which its batch stays open for others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3_600_000))]
    pub batch_timer_ms: Option<f64>,
    /// The pass for new requests also makes a token for those under way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prefill_with_decode: bool,
    /// The share of the time that a batch command keeps the GPU busy alone, where its host is the limit. It is
    /// seen only briefly, so the upper bound does not count on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.01, max = 1))]
    pub busy_share: Option<f64>,
    /// The longest that it runs before it can yield the GPU. Known where it was profiled with `,yield`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 3_600_000))]
    pub time_to_yield_ms: Option<f64>,
    /// How many times slower the GPU's clock was, at its limit of power or heat, while this kept it busy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10))]
    pub throttling: Option<f64>,
    /// How much other MPS clients slow it, and it them. An MPS profile has this, and no other does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contention: Option<Contention>,
    /// Each brings a simulated latency alone into the interval that was measured at one of the rates in `solo`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Correction>,
    /// Multiplies the upper bound, because measured mixes exceeded the model's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub widening: Option<f64>,
    /// The rate of pods that declare none. The default is the highest paced rate in `solo`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_rate: Option<Rate>,
    /// The runs alone that it kept up with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub solo: Vec<Solo>,
    /// The range of the DFs in `mixes`, for people.
    #[serde(rename = "measuredDF", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub measured_df: Option<String>,
    /// The mixes that it was measured in, worst first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub mixes: Vec<MeasuredMix>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub command: Option<String>,
    /// Tells the measured container's command and arguments from any others.
    #[serde(default, rename = "commandDigest", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub command_digest: Option<CommandDigest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub image: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub driver: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub date: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pass {
    /// Its length alone and without wake-up, as `value:count` pairs.
    pub service_ms: Histogram,
    /// The same in a back-to-back run, where that was measured besides paced ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub back_to_back_ms: Option<Histogram>,
    /// Its GPU work, as a function of its length. The rest of the length is host time.
    pub work_ms: Line,
    /// Its segments, as a function of its GPU work.
    pub segments: Line,
    /// The segments that the upper bound assumes, as a multiple, where the runs leave their number in doubt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1000))]
    pub segments_doubt: Option<f64>,
    /// The share of the work that is in its longest segment.
    #[serde(default)]
    #[schemars(range(min = 0, max = 1))]
    pub longest_share: f64,
    /// The share of the host time in which it launches work, and which goes on while it waits for a turn.
    #[serde(default)]
    #[schemars(range(min = 0, max = 1))]
    pub launch_share: f64,
}

impl Pass {
    /// The GPU work in a pass that takes this long alone.
    pub fn work_in(&self, service_ms: f64) -> f64 {
        self.work_ms.at(service_ms).clamp(0.0, service_ms)
    }

    pub fn segments_in(&self, service_ms: f64) -> f64 {
        self.segments.at(self.work_in(service_ms)).max(1.0)
    }

    /// About how many turns it takes, on average.
    pub fn turns(&self, quantum_ms: f64) -> f64 {
        self.service_ms.mean_of(|ms| self.segments_in(ms).max((self.work_in(ms) / quantum_ms).ceil()))
    }
}

/// A straight line: base + slope × x.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub base: f64,
    #[serde(default)]
    pub slope: f64,
}

impl Line {
    pub fn at(self, x: f64) -> f64 {
        self.base + self.slope * x
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stream {
    /// The tokens in an answer, the first included, as `value:count` pairs.
    pub tokens: Histogram,
    /// The work for each token after the first.
    pub token: Pass,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batching {
    /// The most requests that it serves at once.
    #[schemars(range(min = 1, max = 1024))]
    pub width: u32,
    /// What each further request adds to a pass, as a share of the pass.
    #[schemars(range(min = 0, max = 1))]
    pub growth: f64,
    /// What each further request adds to the GPU work of a pass, where that is more than `growth`. A launch-bound
    /// pass hides it, as far as it has time for launching.
    #[serde(rename = "workGrowth", default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub work_growth: Option<f64>,
    /// Set for a pool of threads, where a new request slows those that are under way. Among others, a request takes
    /// this many times its host time, as when the threads wait for one interpreter lock.
    #[serde(rename = "threadSlowdown", default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0.1, max = 4))]
    pub thread_slowdown: Option<f64>,
    /// New requests join a stream's batch one by one, each with a first pass of its own.
    #[serde(rename = "joinSingly", default, skip_serializing_if = "std::ops::Not::not")]
    pub join_singly: bool,
}

impl Batching {
    pub const SERIAL: Self =
        Self { width: 1, growth: 0.0, work_growth: None, thread_slowdown: None, join_singly: false };
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WakeUp {
    /// The host time that a request adds after a long pause.
    #[schemars(range(min = 0, max = 3_600_000))]
    pub extra_ms: f64,
    /// The pause after which half of that is added.
    #[schemars(range(min = 0.001, max = 3_600_000))]
    pub half_after_ms: f64,
    /// The share of it that comes after the first launch, and so overlaps the wait for a turn.
    #[serde(default)]
    #[schemars(range(min = 0, max = 1))]
    pub launch_share: f64,
}

impl WakeUp {
    /// An S-curve: a short pause costs nothing, and beyond some length the host is as cold as it gets.
    #[inline]
    pub fn after(self, pause_ms: f64) -> f64 {
        let half = self.half_after_ms * self.half_after_ms;
        self.extra_ms * (1.0 - half / (half + pause_ms * pause_ms))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Solo {
    pub rate: Rate,
    pub requests: u32,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MeasuredMix {
    pub rate: Rate,
    /// Its neighbours, each as class@rate.
    #[schemars(length(max = 1024))]
    pub beside: String,
    /// Its p99 in the mix ÷ its p99 alone.
    pub df: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub rate: Rate,
    pub metric: Metric,
    pub percentile: Percentile,
    pub factor: f64,
    /// The run was too short to rule the simulated latency out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub short: bool,
}
