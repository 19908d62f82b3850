//! Where workers run. An experiment sees only lines going to a worker and coming back, so it is the same
//! experiment on a GPU machine and in a cluster.

use std::time::Duration;

use tailgate_yield::RunId;
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    task::JoinHandle,
};

use super::Member;

pub type SiteError = Box<dyn std::error::Error + Send + Sync>;

/// What an experiment has to know of its site.
#[derive(Debug, Clone)]
pub struct Conditions {
    /// How many workers fit on the GPU at once.
    pub slots: usize,
    /// How many may land on the node's other GPUs, at worst, before one lands on ours.
    pub slots_elsewhere: usize,
    /// How long an order takes to reach a worker.
    pub lead: Duration,
    /// Whether another process on the GPU is a reason to stop, or only to warn.
    pub refuse_busy: bool,
    pub dcgm_exporter: Option<String>,
}

pub struct Link {
    /// Dropping it ends the worker.
    pub orders: UnboundedSender<String>,
    /// Reports, among whatever else the worker prints. Closed when the worker is gone.
    pub lines: UnboundedReceiver<String>,
    /// Finishes once the worker has left the GPU.
    pub ended: JoinHandle<()>,
    /// What its processes' pages go by, where the site has given it the library of its role.
    pub run: Option<RunId>,
}

pub trait Site {
    fn conditions(&self) -> Conditions;

    /// Starts a worker, and gives it its workload.
    fn launch(&mut self, member: &Member) -> impl Future<Output = Result<Link, SiteError>>;
}
