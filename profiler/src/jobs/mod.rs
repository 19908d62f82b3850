//! Workers as Jobs on one node of a cluster.
//!
//! 1. The node is tainted, so that no other pod joins the experiment, unless it tolerates every taint. A node that
//!    has a GPU pod is refused, and so is a GPU with memory in use.
//! 2. Each worker is a Job with one GPU replica, by default in a new namespace. It takes orders from an annotation
//!    and reports as JSON lines in its log, so it needs no credentials and no network.
//! 3. Workers confirm by UUID that they share one GPU. One that lands on another stays there idle, and a new one is
//!    started. Each run starts at a time on the node's clock.
//! 4. [`release`] removes the Jobs, the namespace and the taint.
//!
//! The taint is also the lock, and the record of what to clean up, so `--clean-up` can undo a run that was killed.

mod apply;
pub mod copy;
mod manifests;
mod node;
mod worker_job;

use std::time::Duration;

pub use apply::apply;
use k8s_openapi::api::{batch::v1::Job, core::v1::Secret};
use kube::{Api, Client, ResourceExt, api::PostParams};
pub use node::release;
use tailgate_api::{node::Pool, units::Class};
use tailgate_cluster::LiveError;
use tokio::sync::mpsc::unbounded_channel;
use worker_job::WorkerJob;

use crate::{
    experiment::{Conditions, Link, Member, Plan, PlanError, Site, SiteError},
    workload::{Definition, Workload},
};

/// What a Secret holds at most.
const MAX_WORKLOAD_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum JobsError {
    #[error(transparent)]
    Settings(#[from] LiveError),
    #[error("cannot {step}")]
    Api { step: String, source: Box<kube::Error> },
    #[error(
        "node {0} offers no GPU in this mode; --sharing must be the node's: time-slicing, or mps:N with its replicas"
    )]
    NoGpu(String),
    #[error(
        "node {0} is being profiled already. If that run has died, free the node with \
         `tailgate profile --node {0} --clean-up`"
    )]
    Taken(String),
    #[error("node {node} is busy: its GPU is in use by {pods}. Move those pods, or choose another node")]
    Busy { node: String, pods: String },
    #[error("to run {0} in a cluster, give it a pod template, or a command and an image")]
    NoImage(Class),
    #[error("the request bodies of {0} take more than 1 MiB, which is the limit in a cluster")]
    TooLarge(Class),
    #[error(transparent)]
    Plan(#[from] PlanError),
}

fn failed(step: impl Into<String>) -> impl FnOnce(kube::Error) -> JobsError {
    move |source| JobsError::Api { step: step.into(), source: Box::new(source) }
}

#[derive(Debug, Clone)]
pub struct Options {
    pub node: String,
    /// A namespace that exists, for a template that needs its Secrets or volumes. By default, a new one.
    pub namespace: Option<String>,
    /// The image with tailgate and CUDA's libraries.
    pub image: String,
    pub runtime_class: Option<String>,
    pub dcgm_exporter: Option<String>,
    /// How long the kubelet takes to pass an order on. It is raised if that proves too short.
    pub lead: Duration,
}

/// A node that is ours until [`release`].
pub struct Jobs {
    client: Client,
    options: Options,
    namespace: String,
    node_uid: String,
    pool: Pool,
}

impl Jobs {
    /// Takes the node. On failure, the cluster is left as it was.
    pub async fn open(client: Client, options: Options, plan: &mut Plan) -> Result<Self, JobsError> {
        plan.definitions().try_for_each(check)?;
        let (node_uid, pool) = node::describe(&client, &options.node, plan.sharing()).await?;
        plan.narrow(pool.replicas as usize)?;
        let own = || format!("tailgate-profile-{:05x}", rand::random::<u32>() >> 12);
        let namespace = options.namespace.clone().unwrap_or_else(own);
        node::taint(&client, &options.node, &namespace).await?;
        let mut jobs = Self { client, options, namespace, node_uid, pool };
        if let Err(error) = jobs.prepare().await {
            release(&jobs.client, &jobs.options.node).await?;
            return Err(error);
        }
        Ok(jobs)
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The node is looked at after it is tainted, so that no pod can slip in between.
    async fn prepare(&mut self) -> Result<(), JobsError> {
        let exporter = node::check_idle(&self.client, &self.options.node).await?;
        self.options.dcgm_exporter = self.options.dcgm_exporter.take().or(exporter);
        if self.options.namespace.is_none() {
            let (namespaces, step) =
                (Api::all(self.client.clone()), format!("create namespace {}", self.namespace));
            namespaces.create(&PostParams::default(), &self.own_namespace()).await.map_err(failed(step))?;
        }
        Ok(())
    }
}

fn check(definition: &Definition) -> Result<(), JobsError> {
    let is_ours = matches!(definition.workload, Workload::Probe | Workload::Builtin(_));
    if !is_ours && (definition.image.is_none() || definition.workload.is_already_running()) {
        return Err(JobsError::NoImage(definition.class.clone()));
    }
    if serde_json::to_vec(&definition.workload).is_ok_and(|json| json.len() > MAX_WORKLOAD_BYTES) {
        return Err(JobsError::TooLarge(definition.class.clone()));
    }
    Ok(())
}

impl Site for Jobs {
    fn conditions(&self) -> Conditions {
        Conditions {
            slots: self.pool.replicas as usize,
            slots_elsewhere: self.pool.slots.saturating_sub(self.pool.replicas) as usize,
            lead: self.options.lead,
            refuse_busy: true,
            dcgm_exporter: self.options.dcgm_exporter.clone(),
        }
    }

    async fn launch(&mut self, Member { definition, .. }: &Member) -> Result<Link, SiteError> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let name = secrets.create(&PostParams::default(), &self.secret(definition)?).await?.name_any();
        let jobs = Api::<Job>::namespaced(self.client.clone(), &self.namespace);
        jobs.create(&PostParams::default(), &self.job(&name, definition)?).await?;

        let ((orders, to_send), (received, lines)) = (unbounded_channel(), unbounded_channel());
        let (client, namespace) = (self.client.clone(), self.namespace.clone());
        let job = WorkerJob { client, namespace, name, container: manifests::CONTAINER };
        Ok(Link { orders, lines, run: None, ended: tokio::spawn(job.run(to_send, received)) })
    }
}
