//! What an experiment under MPS needs on this machine.

use anyhow::{Context, bail};
use tailgate_profiler::{
    experiment::{MpsDaemon, Plan},
    gpu::{Gpu, Nvidia},
};

/// A daemon for this GPU, if the plan is for MPS.
pub async fn daemon(plan: &Plan, device: &str) -> anyhow::Result<Option<MpsDaemon>> {
    let Some(replicas) = plan.sharing().mps_replicas() else { return Ok(None) };
    if let Some(running) = plan.definitions().find(|definition| definition.workload.is_already_running()) {
        bail!(
            "{}: a server that is running already is no client of the MPS daemon that this starts; give its command",
            running.class
        );
    }
    let gpu = Nvidia::open(device).context("MPS cannot be had on this machine")?;
    Ok(Some(MpsDaemon::start(gpu.identity(), replicas).await?))
}
