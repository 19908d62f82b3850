//! Notices what ends a copy early, and says it with the workload's own last lines.

use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::{
    ResourceExt,
    api::{ListParams, LogParams},
};
use tokio::time::{Instant, sleep};

use super::{CopyError, LEASE, START_LIMIT, WorkloadCopy, manifest::SIDECAR};
use crate::{
    experiment::ExperimentError,
    jobs::worker_job::{State, read_state},
    worker::Tail,
};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A server that has died refuses connections for up to this long before the kubelet says so.
const STATUS_LAG: Duration = Duration::from_secs(10);
/// The kubelet has tried a mount this often after about 15 s. What it needs, such as a Secret, is then missing.
const MOUNT_ATTEMPTS: i32 = 6;

impl WorkloadCopy {
    /// Returns why the experiment cannot go on.
    pub(super) async fn watch(&self, uid: &str) -> CopyError {
        let mut checked = Instant::now();
        loop {
            sleep(CHECK_EVERY).await;
            match self.loan.check(&self.job.client, uid).await {
                Ok(_) => checked = Instant::now(),
                Err(CopyError::Jobs(_)) if checked.elapsed() < LEASE => {}
                Err(error) => return error,
            }
            let Ok(Some(pod)) = self.job.pod().await else { continue };
            if let Some((_, how)) = self.ended_container(&pod) {
                return CopyError::Lost(how);
            }
            // The workers go on running beside a container that cannot start.
            if let State::Ended(_, why) =
                read_state(pod.name_any(), pod.status.clone().unwrap_or_default(), SIDECAR)
            {
                return CopyError::Lost(why);
            }
            let sidecar = statuses(&pod).find(|status| status.name == SIDECAR);
            if sidecar.is_some_and(|sidecar| sidecar.restart_count > 0) {
                return CopyError::Lost(format!("container {SIDECAR} has restarted"));
            }
            let has_started = sidecar.is_some_and(|sidecar| sidecar.container_id.is_some());
            let is_hopeless = |warning: &Event| {
                let cannot_mount =
                    warning.reason.as_deref() == Some("FailedMount") && warning.count >= Some(MOUNT_ATTEMPTS);
                cannot_mount || self.began.elapsed() > START_LIMIT
            };
            if !has_started && let Some(warning) = self.last_warning(&pod).await.filter(is_hopeless) {
                return CopyError::NoStart(warning.message.unwrap_or_default());
            }
        }
    }

    /// The first container that ended and should not have: its name, and how it ended.
    fn ended_container(&self, pod: &Pod) -> Option<(String, String)> {
        let ends = statuses(pod).filter(|status| status.name != SIDECAR).filter_map(|status| {
            let (name, ended) = (&status.name, status.state.as_ref()?.terminated.as_ref()?);
            let reason = ended.reason.as_deref().unwrap_or_default();
            let how = match ended.exit_code {
                0 if *name != self.original.container.name => return None,
                0 => format!("container {name} finished, and has to run for the whole experiment"),
                code => format!("container {name} exited with {code} ({reason})"),
            };
            Some((ended.finished_at.clone(), name.clone(), how))
        });
        ends.min_by(|a, b| a.0.cmp(&b.0)).map(|(_, name, how)| (name, how))
    }

    async fn until_a_container_has_ended(&self) {
        while self.job.pod().await.ok().flatten().is_some_and(|pod| self.ended_container(&pod).is_none()) {
            sleep(CHECK_EVERY).await;
        }
    }

    async fn last_warning(&self, pod: &Pod) -> Option<Event> {
        let about =
            ListParams::default().fields(&format!("involvedObject.name={},type=Warning", pod.name_any()));
        let events = self.job.api::<Event>().list(&about).await.ok()?;
        // The workers' startup probe fails on purpose.
        let warnings = events.into_iter().filter(|event| event.reason.as_deref() != Some("Unhealthy"));
        warnings.max_by_key(|event| event.last_timestamp.clone())
    }

    /// The failure with the workload's own last lines. `None` where those have nothing to add.
    pub(super) async fn explain(
        &self,
        trouble: Option<CopyError>,
        result: &Result<(), ExperimentError>,
    ) -> Option<ExperimentError> {
        let class = &self.original.class;
        let why = match (trouble, result) {
            (Some(trouble @ CopyError::NoStart(_)), _) => {
                return Some(ExperimentError::Worker(class.clone(), trouble.to_string()));
            }
            (Some(trouble), _) => trouble.to_string(),
            (None, Err(ExperimentError::Worker(whose, why))) if whose == class => why.clone(),
            (None, Err(error @ ExperimentError::Silent(..))) => {
                tokio::time::timeout(STATUS_LAG, self.until_a_container_has_ended()).await.ok();
                error.to_string()
            }
            _ => return None,
        };
        let mut lines = Tail::default();
        let mut cause = None;
        if let Ok(Some(pod)) = self.job.pod().await {
            let running =
                statuses(&pod).filter(|status| status.name != SIDECAR && status.container_id.is_some());
            let latest = running.map(|status| status.name.clone()).collect_vec();
            // While the workload waits for an init container, that container's log is shown.
            let own = &self.original.container.name;
            let (container, how) = self.ended_container(&pod).unzip();
            let container =
                container.or(latest.contains(own).then(|| own.clone())).or(latest.last().cloned());
            let params = LogParams { container, tail_lines: Some(100), ..LogParams::default() };
            let log = match params.container {
                Some(_) => self.job.api::<Pod>().logs(&pod.name_any(), &params).await.unwrap_or_default(),
                None => self.last_warning(&pod).await.and_then(|warning| warning.message).unwrap_or_default(),
            };
            log.lines().for_each(|line| lines.push(line));
            cause = how;
        }
        Some(ExperimentError::Worker(class.clone(), format!("{}{lines}", cause.unwrap_or(why))))
    }
}

/// Those of the init containers first.
fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists =
        pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    lists.flatten().flatten()
}
