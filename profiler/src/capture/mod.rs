//! A capture is the raw record of an experiment: `capture.json`, and one CSV for each tenant of each run.
//!
//! It holds what was observed and nothing derived, so that a better model can be fitted to an old capture.
//! Readers ignore fields and columns that they do not know, which is how format 1 grows.

mod read;
mod rows;
mod write;

use std::fmt;

pub use read::ReadError;
pub use rows::{Pause, Request, Sample};
use serde::{Deserialize, Serialize};
use tailgate_api::{
    profile::CommandDigest,
    units::{Burst, Class, GpuSetup, Memory, ParseError, Rate, SharingMode},
};
pub use write::{WriteError, Writer};

/// The class of the kernel that spins on the GPU's clock and records when it was switched out.
pub const PROBE: &str = "probe";

const MANIFEST: &str = "capture.json";
const FORMAT: u32 = 1;
/// Format 1 with `sharing`. A reader that ignored that field would take MPS for time-slicing.
const MPS_FORMAT: u32 = 2;
/// Format 1 with tenants that yield. A reader that ignored that field would take their mixes for time-sliced ones.
const YIELD_FORMAT: u32 = 3;

/// A workload that fills an MPS client's part of the GPU with one kind of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Antagonist {
    Memory,
    Arithmetic,
}

impl Antagonist {
    pub const ALL: [Self; 2] = [Self::Memory, Self::Arithmetic];

    pub fn class(self) -> &'static str {
        match self {
            Self::Memory => "memory-antagonist",
            Self::Arithmetic => "arithmetic-antagonist",
        }
    }

    pub fn named(class: &Class) -> Option<Self> {
        Self::ALL.into_iter().find(|antagonist| antagonist.class() == class.as_str())
    }
}

/// A workload that fills the whole GPU, beside which a server's profile is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Neighbour {
    /// It always has work.
    Busy,
    /// It has short requests, and leaves the GPU idle most of the time.
    Light,
}

impl Neighbour {
    pub const ALL: [Self; 2] = [Self::Busy, Self::Light];

    pub fn class(self) -> &'static str {
        match self {
            Self::Busy => "busy-neighbour",
            Self::Light => "light-neighbour",
        }
    }

    pub fn named(class: &Class) -> Option<Self> {
        Self::ALL.into_iter().find(|neighbour| neighbour.class() == class.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    format: u32,
    pub gpu: Device,
    #[serde(default, skip_serializing_if = "SharingMode::is_time_slicing")]
    sharing: SharingMode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date: Option<jiff::Timestamp>,
    pub runs: Vec<Run>,
    /// Each is a server, and then one of the profiler's [`Neighbour`]s. They check its profile, and are never scored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Run>,
}

impl Capture {
    pub fn new(gpu: Device, date: Option<jiff::Timestamp>) -> Self {
        Self {
            format: FORMAT,
            gpu,
            sharing: SharingMode::TimeSlicing,
            date,
            runs: Vec::new(),
            checks: Vec::new(),
        }
    }

    #[must_use]
    pub fn under(self, sharing: SharingMode) -> Self {
        Self { format: if sharing.is_time_slicing() { FORMAT } else { MPS_FORMAT }, sharing, ..self }
    }

    pub fn sharing(&self) -> SharingMode {
        self.sharing
    }

    /// What its profiles hold for.
    pub fn setup(&self) -> Result<GpuSetup, ParseError> {
        Ok(GpuSetup { model: self.gpu.product.parse()?, sharing: self.sharing })
    }

    pub fn runs_of(&self, kind: Kind) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.kind == kind)
    }

    /// A class in each of its solo runs, with the run's length in seconds.
    pub(crate) fn solos(&self, class: &Class) -> impl Iterator<Item = (&Tenant, f64)> {
        let solos = self.runs_of(Kind::Solo).map(|run| (&run.tenants[0], run.seconds));
        solos.filter(move |(solo, _)| solo.class == *class)
    }

    /// The longest that the library saw a class take alone, up to the hour that a profile may hold.
    pub(crate) fn time_to_yield_ms(&self, class: &Class) -> Option<f64> {
        let times_ms = self.solos(class).filter_map(|(solo, _)| solo.activity?.time_to_yield_ms);
        times_ms.reduce(f64::max).map(|ms| ms.min(3_600_000.0))
    }
}

/// The GPU that every run of a capture used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// As the driver spells it: `NVIDIA H200`.
    pub product: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(rename = "memoryMiB", default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Two or more probes. Under MPS, one or more antagonists of one kind.
    Probe,
    /// One workload alone.
    Solo,
    /// A workload, back to back unless it has a rate, then one or more probes. Under MPS, antagonists.
    Turns,
    /// Workloads together.
    Mix,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub kind: Kind,
    pub seconds: f64,
    pub tenants: Vec<Tenant>,
    /// Why sampling stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    /// What may have spoilt the run: another process, throttling, MPS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    samples_file: Option<String>,
    /// The GPU's state over the run.
    #[serde(skip)]
    pub samples: Vec<Sample>,
}

impl Run {
    pub fn new(kind: Kind, seconds: f64, tenants: Vec<Tenant>) -> Self {
        let (warnings, samples) = (Vec::new(), Vec::new());
        Self { kind, seconds, tenants, stopped: None, warnings, samples_file: None, samples }
    }

    pub fn has_yielding(&self) -> bool {
        self.tenants.iter().any(|tenant| tenant.yields)
    }
}

/// One process of a run. A probe has `pauses`, a workload `requests`, and a batch command neither.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tenant {
    pub class: Class,
    file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rate: Option<Rate>,
    /// The user asked for this rate, where the profiler chooses the others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
    /// The mean number of requests that arrived together, where that is not 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<Burst>,
    /// Peak GPU memory, context included.
    #[serde(rename = "memoryMiB", default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// What ran: a command line without its values, or a built-in workload with its settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Known only where it ran as a container.
    #[serde(rename = "commandDigest", default, skip_serializing_if = "Option::is_none")]
    pub command_digest: Option<CommandDigest>,
    /// A command that serves no requests, and is seen only through the probe.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub batch: bool,
    /// It waited whenever another tenant had work in flight.
    #[serde(rename = "yield", default, skip_serializing_if = "std::ops::Not::not")]
    pub yields: bool,
    /// Known where the library of `tailgate run` was at work in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
    /// Requests that failed. They have no rows, so that no reader can time them as successes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failed: u64,
    #[serde(skip)]
    pub requests: Vec<Request>,
    #[serde(skip)]
    pub pauses: Vec<Pause>,
}

/// What a tenant's processes reported of a run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// Kernels, graphs and copies. It is the only measure of a batch command's speed.
    pub launches_per_second: f64,
    /// The share of the time in which it had work in flight or, if it yields, had to wait.
    pub busy_share: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_to_yield_ms: Option<f64>,
}

impl Tenant {
    pub fn new(class: Class, rate: Rate) -> Self {
        Self {
            class,
            file: String::new(),
            rate: rate.per_second().and(Some(rate)),
            named: false,
            burst: None,
            memory: None,
            command: None,
            image: None,
            command_digest: None,
            batch: false,
            yields: false,
            activity: None,
            failed: 0,
            requests: Vec::new(),
            pauses: Vec::new(),
        }
    }

    pub fn rate(&self) -> Rate {
        self.rate.unwrap_or(Rate::MAX)
    }

    /// Requests a second in a run of this length, or a batch command's launches a second.
    pub fn throughput(&self, seconds: f64) -> Option<f64> {
        match self.batch {
            true => self.activity.map(|activity| activity.launches_per_second),
            false => Some(self.requests.len() as f64 / seconds),
        }
    }

    /// Whether the two were typed alike.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.class, self.rate, self.burst, self.yields)
            == (&other.class, other.rate, other.burst, other.yields)
    }

    pub fn is_probe(&self) -> bool {
        self.class.as_str() == PROBE
    }

    /// Whether requests were sent while others were under way, as they are to a server.
    pub(crate) fn overlaps(&self) -> bool {
        self.requests.windows(2).any(|pair| pair[1].start_ms < pair[0].end_ms - 0.01)
    }

    /// It is neither a probe nor an antagonist.
    pub(crate) fn is_workload(&self) -> bool {
        !self.is_probe() && Antagonist::named(&self.class).is_none()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = (!self.batch && !self.is_probe()).then(|| self.rate());
        Label { class: &self.class, rate, burst: self.burst, yields: self.yields }.fmt(f)
    }
}

/// A tenant as it is typed.
pub(crate) struct Label<'a> {
    pub class: &'a Class,
    pub rate: Option<Rate>,
    pub burst: Option<Burst>,
    pub yields: bool,
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.class.fmt(f)?;
        self.rate.map_or(Ok(()), |rate| write!(f, "@{rate}"))?;
        self.burst.map_or(Ok(()), |burst| write!(f, ",burst={}", burst.get()))?;
        f.write_str(if self.yields { ",yield" } else { "" })
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[cfg(test)]
mod tests;
