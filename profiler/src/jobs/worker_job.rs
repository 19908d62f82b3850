//! Starts one Job and talks to its worker: orders go to its pod's annotation, and reports come from its log.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Event, Pod, PodStatus, Secret},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, LogParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, from_value, json};
use tailgate_api::units::Class;
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    time::{Instant, sleep, timeout},
};

use super::{JobsError, failed, manifest::ORDER};
use crate::{
    worker::orders::WORKLOAD_FILE,
    workload::{Definition, Program},
};

/// What a Secret holds at most.
const MAX_WORKLOAD_BYTES: usize = 1 << 20;
pub const POLL: Duration = Duration::from_millis(200);
/// How long a pod may go uncreated or unscheduled, and the API server unreachable.
const TROUBLE_LIMIT: Duration = Duration::from_secs(45);
/// A container that waits for one of these reasons will never start.
const PERMANENT_WAITS: [&str; 4] =
    ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError"];

pub struct WorkerJob {
    pub client: Client,
    pub namespace: String,
    /// Of both the Job and its Secret.
    pub name: String,
    /// The one that takes the orders.
    pub container: &'static str,
}

pub enum State {
    Starting,
    /// Its pod is not created or not scheduled, for a reason that may pass.
    Held(String),
    Running(String),
    /// The pod's name, and how it ended.
    Ended(String, String),
}

/// A workload as its Secret holds it. Its headers may have keys in them, so it goes into no other object.
pub fn stored(
    Definition { class, workload, .. }: &Definition,
    edit: impl FnMut(&mut Program),
) -> Result<String, JobsError> {
    let mut workload = workload.clone();
    workload.program_mut().into_iter().for_each(edit);
    let json = serde_json::to_string(&workload)?;
    if json.len() > MAX_WORKLOAD_BYTES { Err(JobsError::TooLarge(class.clone())) } else { Ok(json) }
}

impl WorkerJob {
    pub fn new(client: Client, namespace: &str, class: &Class, container: &'static str) -> Self {
        let class = class.as_str().to_ascii_lowercase().replace(['_', '.'], "-");
        let name = format!("profile-{class:.40}-{:05x}", rand::random::<u32>() >> 12);
        Self { client, namespace: namespace.into(), name, container }
    }

    /// Creates the Job as it is, with any fields that are newer than tailgate, and then a Secret that it owns.
    pub async fn create(&self, job: Value, workload: &str) -> Result<(), JobsError> {
        let (resource, how) = (ApiResource::erase::<Job>(&()), PostParams::default());
        let creating = |kind| failed(format!("create a {kind} in namespace {}", self.namespace));
        let jobs = Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &resource);
        let job = jobs.create(&how, &from_value(job)?).await.map_err(creating("Job"))?;
        let metadata =
            json!({"name": self.name, "labels": job.labels(), "ownerReferences": [job.owner_ref(&resource)]});
        let secret = from_value(json!({"metadata": metadata, "stringData": {WORKLOAD_FILE: workload}}))?;
        self.api::<Secret>().create(&how, &secret).await.map(drop).map_err(creating("Secret"))
    }

    pub async fn run(self, mut orders: UnboundedReceiver<String>, lines: UnboundedSender<String>) {
        tokio::select! {
            () = self.forward(&mut orders) => {}
            ending = self.follow(&lines) => drop(lines.send(format!("job {}/{}: {ending}", self.namespace, self.name))),
        }
        drop(lines);
        // Whatever is left here goes when the node is released.
        let _ = timeout(TROUBLE_LIMIT, self.remove()).await;
    }

    pub async fn forward(&self, orders: &mut UnboundedReceiver<String>) {
        while let Some(order) = orders.recv().await {
            // If it never gets through, the experiment finds that the worker does not answer.
            let _ = timeout(TROUBLE_LIMIT, async {
                while self.annotate(&order).await.is_err() {
                    sleep(POLL).await;
                }
            })
            .await;
        }
    }

    pub fn api<K: Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn pod(&self) -> kube::Result<Option<Pod>> {
        let of_job = ListParams::default().labels(&format!("job-name={}", self.name));
        Ok(self.api::<Pod>().list(&of_job).await?.into_iter().next())
    }

    async fn annotate(&self, order: &str) -> kube::Result<()> {
        let Some(pod) = self.pod().await? else { return Ok(()) };
        let patch = Patch::Merge(json!({"metadata": {"annotations": {ORDER: order}}}));
        self.api::<Pod>().patch(&pod.name_any(), &PatchParams::default(), &patch).await.map(drop)
    }

    /// Passes the log on until the worker is gone, and returns why it is.
    pub async fn follow(&self, lines: &UnboundedSender<String>) -> String {
        let (mut last_healthy, mut has_run) = (Instant::now(), false);
        loop {
            let trouble = match self.state(has_run).await {
                Ok(State::Starting) => None,
                Ok(State::Held(why)) => Some(why),
                Ok(State::Running(pod)) => {
                    has_run = true;
                    self.read_log(&pod, lines)
                        .await
                        .err()
                        .map(|error| format!("cannot read its log: {error}"))
                }
                Ok(State::Ended(pod, how)) => {
                    let _ = self.read_log(&pod, lines).await;
                    return how;
                }
                Err(error) => Some(format!("cannot read its pod: {error}")),
            };
            match trouble {
                Some(why) if last_healthy.elapsed() > TROUBLE_LIMIT => return why,
                Some(_) => {}
                None => last_healthy = Instant::now(),
            }
            sleep(POLL).await;
        }
    }

    /// Reads from the log's start each time. Reports are numbered, so the reader drops those that it has had.
    async fn read_log(&self, pod: &str, lines: &UnboundedSender<String>) -> kube::Result<()> {
        let params =
            LogParams { container: Some(self.container.into()), follow: true, ..LogParams::default() };
        let pods = self.api::<Pod>();
        let mut log = std::pin::pin!(pods.log_stream(pod, &params).await?.lines());
        while let Some(Ok(line)) = log.next().await {
            let _ = lines.send(line);
        }
        Ok(())
    }

    pub async fn state(&self, has_run: bool) -> kube::Result<State> {
        let Some(pod) = self.pod().await? else {
            if has_run {
                return Ok(State::Ended(self.name.clone(), "its pod was deleted".into()));
            }
            let refusals = format!("involvedObject.name={},reason=FailedCreate", self.name);
            let events = self.api::<Event>().list(&ListParams::default().fields(&refusals)).await?;
            let why = events.into_iter().filter_map(|event| event.message).next_back();
            return Ok(State::Held(why.unwrap_or_else(|| "no pod was created".into())));
        };
        Ok(read_state(pod.name_any(), pod.status.unwrap_or_default(), self.container))
    }

    /// Returns once the pod is gone, so that its slot and its memory are free for the next.
    pub async fn remove(&self) -> kube::Result<()> {
        self.api::<Job>().delete(&self.name, &DeleteParams::background()).await?;
        // One that the Job owns may be gone already.
        let _ = self.api::<Secret>().delete(&self.name, &DeleteParams::default()).await;
        while self.pod().await?.is_some() {
            sleep(POLL).await;
        }
        Ok(())
    }
}

pub fn read_state(pod: String, status: PodStatus, ours: &str) -> State {
    let explain = |reason: &Option<String>, message: &Option<String>| {
        [reason, message].into_iter().flatten().cloned().collect::<Vec<_>>().join(": ")
    };
    let containers =
        [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
    // A sidecar runs while its pod is still Pending.
    let mut is_running = status.phase.as_deref() == Some("Running");
    for container in containers {
        let Some(state) = &container.state else { continue };
        is_running |= container.name == ours && state.running.is_some();
        if let Some(waiting) = &state.waiting
            && waiting.reason.as_deref().is_some_and(|reason| PERMANENT_WAITS.contains(&reason))
        {
            return State::Ended(pod, explain(&waiting.reason, &waiting.message));
        }
        if let Some(ended) = state.terminated.as_ref().filter(|ended| ended.exit_code != 0) {
            let why = explain(&ended.reason, &ended.message);
            return State::Ended(
                pod,
                format!("container {} exited with {} ({why})", container.name, ended.exit_code),
            );
        }
    }
    let unscheduled =
        status.conditions.iter().flatten().find(|c| c.type_ == "PodScheduled" && c.status != "True");
    match (status.phase.as_deref(), unscheduled) {
        (Some(phase @ ("Succeeded" | "Failed")), _) => State::Ended(
            pod,
            format!("its pod ended as {phase} {}", explain(&status.reason, &status.message)),
        ),
        _ if is_running => State::Running(pod),
        (_, Some(condition)) => State::Held(explain(&condition.reason, &condition.message)),
        (_, None) => State::Starting,
    }
}
