//! What `top` finds, as the terminal, JSON and the report all show it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    Name, list,
    units::{GpuModel, Memory, SharingMode},
};
use tailgate_verdict::words;

use super::{Exposure, Gain};
use crate::{Deciding, counted};

/// Enough for 8 GPUs of 64 replicas.
const MOST_CELLS: usize = 512;

/// How each node shares its GPUs, where that is not by time-slicing.
pub type Modes = BTreeMap<Name, SharingMode>;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Top {
    pub totals: Totals,
    /// One for each GPU resource of each node.
    pub nodes: Vec<PoolRow>,
    /// Servers that share a GPU with batch jobs.
    pub exposed: Vec<Exposure>,
    /// Absent unless some batch work could yield, and does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gain_by_lending: Option<Gain>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub gpus: usize,
    pub pods: usize,
    pub over_budget: usize,
    pub waiting: usize,
    pub free_slots: usize,
    pub unusable_slots: usize,
    pub stranded_gpus: usize,
    pub lent_gpus: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRow {
    pub name: Name,
    pub resource: Name,
    pub model: Option<GpuModel>,
    pub gpus: u32,
    pub replicas: u32,
    pub cordoned: bool,
    /// The memory of all its GPUs together.
    #[serde(rename = "memoryMiB")]
    pub memory: Option<Memory>,
    pub tenants: Vec<PodRow>,
    pub by_gpu: Vec<GpuRow>,
    /// Otherwise `by_gpu` is one of the ways in which the kubelet may have spread the pods.
    pub gpus_are_known: bool,
    pub free_slots: u32,
    /// The free slots that no sampled pod could take.
    pub unusable_slots: u32,
    /// The idle GPUs that the cluster's widest pod could not use.
    pub stranded_gpus: u32,
    pub room: Vec<Room>,
}

#[derive(Debug, Serialize)]
pub struct GpuRow {
    pub pods: Vec<String>,
    /// The share of its time that no pod uses. `None` where a pod has no profile.
    pub idle: Option<f64>,
    /// The share that jobs use while they yield to its servers.
    pub lent: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodRow {
    pub pod: String,
    pub class: String,
    pub slots: u32,
    /// Its GPUs, where the node agent reports them.
    pub devices: Vec<Name>,
    /// Its DF in the worst group that it can be in. `None` when it is saturated, or is not predicted.
    pub df: Option<f64>,
    pub upper_df: Option<f64>,
    /// What its tightest budget is held against.
    pub deciding: Option<Deciding>,
    pub saturated: bool,
    /// For batch work, its throughput as a share of that alone.
    pub speed: Option<f64>,
    /// It waits for the servers of its GPU.
    pub yields: bool,
    /// What its budgets allow.
    pub budget: Option<String>,
    /// `None` when neither declared nor profiled.
    #[serde(rename = "memoryMiB")]
    pub memory: Option<Memory>,
    pub state: Slot,
    /// The pod is in the namespace that was asked about.
    #[serde(skip)]
    pub shown: bool,
}

#[derive(Debug, Serialize)]
pub struct Room {
    /// The workload that these pods are like.
    pub like: String,
    pub pods: u32,
}

/// One cell of the heat map.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Slot {
    OverBudget,
    Tight,
    WithinBudget,
    NoBudget,
    /// Only a cell is that. The state of such a pod is `NoBudget`.
    Yields,
    Free,
    Unusable,
    Stranded,
}

impl Slot {
    pub const ALL: [Self; 8] = [
        Self::OverBudget,
        Self::Tight,
        Self::WithinBudget,
        Self::NoBudget,
        Self::Yields,
        Self::Free,
        Self::Unusable,
        Self::Stranded,
    ];

    pub fn meaning(self) -> &'static str {
        match self {
            Self::OverBudget => "over budget",
            Self::Tight => "near its budget",
            Self::WithinBudget => "within budget",
            Self::NoBudget => "no budget",
            Self::Yields => "yields",
            Self::Free => "free",
            Self::Unusable => "free but unusable",
            Self::Stranded => "stranded",
        }
    }
}

impl PodRow {
    pub const HEADER: [&str; 7] = ["NODE", "POD", "CLASS", "PREDICTED", "BUDGET", "MEMORY", "STATE"];

    pub fn cells(&self, row: &PoolRow) -> Vec<String> {
        // The first block of a GPU's UUID tells the GPUs of a node apart.
        let devices = self.devices.iter().map(|id| format!(" {}", id.get(..12).unwrap_or(id))).join("");
        vec![
            format!("{}{devices}", row.name),
            self.pod.clone(),
            self.class.clone(),
            self.predicted(),
            self.budget.clone().unwrap_or_else(|| "-".into()),
            self.memory.map_or("?".into(), |memory| memory.to_string()),
            self.slot().meaning().into(),
        ]
    }

    pub(crate) fn slot(&self) -> Slot {
        if self.yields && self.state == Slot::NoBudget { Slot::Yields } else { self.state }
    }

    /// The figure that matters to the pod: `DF 1.4 (up to 1.6)`, `12 ms (up to 15)`, `speed 0.48`, `saturated`, or `?`.
    pub(crate) fn predicted(&self) -> String {
        if let Some(speed) = self.speed.filter(|_| self.deciding.is_none()) {
            return format!("speed {speed:.2}");
        }
        match (self.deciding, self.df) {
            (Some(deciding), _) => deciding.to_string(),
            (None, Some(df)) => format!("DF {}", words::df(df)),
            (None, None) if self.saturated => words::df(f64::INFINITY),
            (None, None) => "?".into(),
        }
    }
}

impl PoolRow {
    /// A cell for each slot, with its tenant if it has one.
    pub fn slots(&self) -> Vec<(Slot, Option<&PodRow>)> {
        let cells = |slot, count: u32| std::iter::repeat_n((slot, None), count as usize);
        let stranded = (self.stranded_gpus * self.replicas).min(self.free_slots);
        let unusable = self.unusable_slots.min(self.free_slots - stranded);
        (self.tenants.iter())
            .flat_map(|tenant| std::iter::repeat_n((tenant.slot(), Some(tenant)), tenant.slots as usize))
            .chain(cells(Slot::Free, self.free_slots - stranded - unusable))
            .chain(cells(Slot::Unusable, unusable))
            .chain(cells(Slot::Stranded, stranded))
            .take(MOST_CELLS)
            .collect()
    }

    /// `2 × NVIDIA-H200`.
    pub fn hardware(&self) -> String {
        format!("{} × {}", self.gpus, self.model.as_ref().map_or("unknown", GpuModel::as_str))
    }

    /// `1 × NVIDIA-H200 mps:4`.
    pub fn hardware_and_mode(&self, modes: &Modes) -> String {
        modes.get(&self.name).map_or(self.hardware(), |mode| format!("{} {mode}", self.hardware()))
    }

    /// `12 GiB of 140 GiB`, with a `+` if some tenant's is not known.
    pub fn memory_in_words(&self) -> String {
        let used: Memory = self.tenants.iter().filter_map(|tenant| tenant.memory).sum();
        let more = if self.tenants.iter().any(|tenant| tenant.memory.is_none()) { "+" } else { "" };
        format!("{used}{more} of {}", self.memory.map_or("?".into(), |memory| memory.to_string()))
    }

    pub fn room_in_words(&self) -> String {
        let room =
            self.room.iter().filter(|room| room.pods > 0).map(|room| format!("{} {}", room.pods, room.like));
        match room.collect_vec() {
            room if !room.is_empty() => list(&room),
            _ if self.cordoned => "none: cordoned".into(),
            _ if self.free_slots > self.unusable_slots => counted(self.free_slots as usize, "slot"),
            _ => "none".into(),
        }
    }
}

impl std::fmt::Display for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { gpus, pods, over_budget, waiting, free_slots, unusable_slots, stranded_gpus, lent_gpus } =
            *self;
        write!(
            f,
            "{} on {}: {over_budget} over budget; {waiting} more waiting. ",
            counted(pods, "pod"),
            counted(gpus, "GPU")
        )?;
        write!(f, "{}, {unusable_slots} unusable.", counted(free_slots, "free slot"))?;
        if stranded_gpus > 0 {
            write!(
                f,
                " {} stranded: idle, but too few on a node for the widest pod.",
                counted(stranded_gpus, "GPU")
            )?;
        }
        if lent_gpus > 0.0 {
            write!(f, " Jobs that yield use {lent_gpus:.1} GPUs of the servers' idle time.")?;
        }
        Ok(())
    }
}
