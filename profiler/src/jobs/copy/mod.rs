//! Profiles a workload of the cluster: a copy of its pod, on one borrowed GPU.
//!
//! One Job owns all that is created, and its deadline is extended for as long as the command lives. So Kubernetes
//! itself cleans up after a command that was killed.

mod loan;
mod manifest;
mod original;
mod reach;
mod requests;
mod site;
mod target;
mod trouble;

use std::{path::Path, time::Duration};

use k8s_openapi::api::{apps::v1::Deployment, batch::v1::Job};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
pub use loan::Loan;
use manifest::SIDECAR;
pub use manifest::WORKERS_TAKE;
pub use original::Original;
use serde_json::{from_value, json};
use site::Sidecar;
use tailgate_api::{
    Name, keys,
    units::{ParseError, SharingMode},
};
use tailgate_cluster::{LiveError, object::PodObject};
pub use target::Target;
use tokio::time::{Instant, sleep, timeout};

use super::{
    JobsError, failed,
    worker_job::{POLL, State, WorkerJob, stored},
};
use crate::{
    experiment::{self, Ended, Event, ExperimentError, Plan},
    workload::WorkloadError,
};

/// How long the copy outlives a command that was killed.
const LEASE: Duration = Duration::from_secs(30);
/// After this long, a copy counts as failed if the agent has not reported its GPU, or if the kubelet warns of it and
/// its workers have not started.
const START_LIMIT: Duration = Duration::from_secs(90);

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(
        "{0:?} is not a workload. Write deployment/NAME, statefulset/NAME, job/NAME, cronjob/NAME or pod/NAME, \
         and then @RATE"
    )]
    Target(String),
    #[error("{0} cannot be profiled: {1}")]
    Unfit(Target, String),
    #[error(
        "you may not borrow a GPU. That takes the ClusterRole tailgate-profiler, which comes with the chart"
    )]
    NoRight,
    #[error("tailgate is paused or not installed, so nothing would keep other pods off a borrowed GPU")]
    Unguarded,
    #[error(
        "there is no GPU to borrow for {0}. It takes a node that the workload may run on, which \
         the device plugin shares by {1} (--sharing names another mode), and which has only one GPU or agent.chooseGpu"
    )]
    NoGpu(Target, SharingMode),
    #[error("--node: the cluster has no GPU node named {0:?}")]
    NoNode(String),
    #[error("no GPU that the workload may run on is idle. The cheapest to free is {0}, which has {1}")]
    NoneIdle(String, String),
    #[error("{0} is idle, but {1}")]
    Unusable(String, String),
    /// The copy has ended, or the GPU is no longer its alone.
    #[error("{0}")]
    Lost(String),
    #[error("the copy did not start: {0}")]
    NoStart(String),
    #[error(transparent)]
    Jobs(#[from] JobsError),
    #[error(transparent)]
    Live(#[from] LiveError),
    #[error(transparent)]
    Unit(#[from] ParseError),
    #[error(transparent)]
    Workload(#[from] WorkloadError),
    #[error("cannot read the pod template")]
    Template(#[from] serde_json::Error),
}

#[derive(Debug, Clone, Default)]
pub struct CopyOptions {
    /// Any image with tailgate as its entrypoint.
    pub image: String,
    /// Mounts claims as the workload does, and not read-only.
    pub writable: bool,
    pub runtime_class: Option<String>,
    pub dcgm_exporter: Option<String>,
    /// How long the kubelet takes to pass an order on.
    pub lead: Duration,
}

/// The image of the server in the cluster. The probe needs nothing but the driver, so that will do for the workers.
pub async fn server_image(client: &Client, namespace: &str) -> Option<String> {
    let server = Api::<Deployment>::namespaced(client.clone(), namespace).get(keys::NAME).await.ok()?;
    server.spec?.template.spec?.containers.into_iter().next()?.image
}

/// A copy of a workload, from before it is created until it is gone.
pub struct WorkloadCopy {
    original: Original,
    loan: Loan,
    options: CopyOptions,
    job: WorkerJob,
    began: Instant,
}

impl WorkloadCopy {
    pub fn new(client: Client, original: Original, loan: Loan, options: CopyOptions) -> Self {
        let job = WorkerJob::new(client, original.pod.namespace(), &original.class, SIDECAR);
        Self { original, loan, options, job, began: Instant::now() }
    }

    /// As [`experiment::run`]. The plan has the original's class, and no other workload of the user's.
    pub async fn run(
        self,
        plan: Plan,
        folder: &Path,
        tell: impl FnMut(Event),
        interrupt: impl Future<Output = ()>,
    ) -> Result<Ended, CopyError> {
        let mut interrupt = std::pin::pin!(interrupt);
        let work = async {
            let uid = tokio::select! {
                started = self.start(&plan) => started?,
                () = &mut interrupt => return Ok(Ended { capture: None, result: Err(ExperimentError::Interrupted) }),
            };
            let (mut site, relay) = Sidecar::new(&self.job, &self.options);
            let mut trouble = None;
            let stop = async {
                trouble = tokio::select! { () = interrupt => None, why = relay => Some(CopyError::Lost(why)), why = self.watch(&uid) => Some(why) };
            };
            let mut ended = experiment::run(&mut site, plan, folder, tell, stop).await;
            if let Some(error) = self.explain(trouble, &ended.result).await {
                ended.result = Err(error);
            }
            Ok(ended)
        };
        let ended = tokio::select! { ended = work => ended, never = self.renew() => never };
        // If this fails, the Job's deadline removes it.
        let _ = timeout(LEASE, self.job.remove()).await;
        ended
    }

    /// Returns the pod's UID once it is known to have the GPU.
    async fn start(&self, plan: &Plan) -> Result<Name, CopyError> {
        let own = plan.definitions().find(|definition| definition.class == self.original.class);
        // The workload's own container starts its command.
        let workload =
            own.map(|own| stored(own, |program| program.command.clear())).transpose()?.unwrap_or_default();
        self.job.create(self.original.job(&self.job.name, &self.loan, &self.options), &workload).await?;

        let client = &self.job.client;
        let mut uid = None;
        loop {
            let state = self.job.state(uid.is_some()).await.map_err(failed("read the copy's pod"))?;
            match (state, &uid) {
                (State::Ended(_, why), _) => return Err(CopyError::NoStart(why)),
                (State::Held(why), None) if self.began.elapsed() > LEASE / 2 => {
                    return Err(CopyError::NoStart(why));
                }
                (State::Held(_), None) => {}
                (_, None) => {
                    let pod = self.job.pod().await.map_err(failed("read the copy's pod"))?;
                    let pod = from_value::<PodObject>(json!(pod))?.gpu_pod();
                    let (pod, _) = pod.ok_or_else(|| CopyError::NoStart("its pod is gone".into()))?;
                    self.loan.take(client, &pod).await?;
                    uid = Some(pod.uid);
                }
                (_, Some(uid)) if self.loan.check(client, uid).await? => return Ok(uid.clone()),
                _ if self.began.elapsed() > START_LIMIT => {
                    return Err(CopyError::NoStart("the node agent does not report its GPU".into()));
                }
                _ => {}
            }
            sleep(POLL).await;
        }
    }

    /// Keeps extending the Job's deadline. Failures are ignored: if they go on, the Job ends and the run with it.
    async fn renew<T>(&self) -> T {
        loop {
            sleep(LEASE / 10).await;
            let patch = json!({"spec": {"activeDeadlineSeconds": (self.began.elapsed() + LEASE).as_secs()}});
            let (jobs, how) = (self.job.api::<Job>(), PatchParams::default());
            let _ = timeout(LEASE / 5, jobs.patch_metadata(&self.job.name, &how, &Patch::Merge(patch))).await;
        }
    }
}

#[cfg(test)]
mod tests;
