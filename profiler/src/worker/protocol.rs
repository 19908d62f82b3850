//! What a worker is told and what it reports, one JSON value on each line.
//!
//! Its first line of input is its [`Workload`](crate::workload::Workload), and the rest are [`Order`]s.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tailgate_api::units::{Burst, Rate};

use crate::{
    capture::{Pause, Request, Sample},
    gpu::{Identity, Process},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    Run(RunOrder),
    /// Ends the run early.
    Stop,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunOrder {
    /// On the clock of the GPU's machine, which all workers share. That is how they start together.
    pub start: Timestamp,
    /// Traffic flows for this long before the start, unrecorded.
    pub warm_up: Duration,
    pub length: Duration,
    pub rate: Rate,
    pub burst: Option<Burst>,
    /// Of its arrivals.
    pub seed: u64,
    /// Whether this worker samples the GPU. One of each run does.
    pub watch: bool,
    pub dcgm_exporter: Option<String>,
}

/// Lines are numbered from 1, because a pod's log may be read twice, and may lose lines when it is rotated.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub number: u64,
    pub report: Report,
}

/// What may have spoilt the run whose `Done` comes next. It has no number, since reading it twice does no harm.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Warning {
    pub warning: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Report {
    /// The GPU as the worker found it.
    Hello(Found),
    /// The process group of the user's command, for whoever has to end it should the worker be killed.
    Spawned(i32),
    /// The workload is loaded. It added this memory and these processes to the GPU.
    Ready {
        memory_mib: f64,
        processes: Vec<Process>,
        now: Timestamp,
    },
    /// It has the order to run.
    Began,
    Requests(Vec<Request>),
    Done(Done),
    /// The worker's last line.
    Failed(String),
    /// The same, where the fault lies in the request that it was told to send.
    WrongRequest(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub gpu: Identity,
    pub memory_mib: f64,
    pub processes: Vec<Process>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    /// The order came this much too late for a warm-up, so nothing ran.
    pub late: Option<Duration>,
    /// When the worker stopped offering load.
    pub ran_ms: f64,
    pub failed: u64,
    pub first_failure: Option<String>,
    pub pauses: Vec<Pause>,
    pub watched: Watched,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watched {
    pub samples: Vec<Sample>,
    /// Every process that was seen on the GPU.
    pub processes: Vec<Process>,
    /// How much more memory was in use than before the run: at most, and at its end.
    pub peak_growth_mib: f64,
    pub last_growth_mib: f64,
    pub dcgm_failure: Option<String>,
}
