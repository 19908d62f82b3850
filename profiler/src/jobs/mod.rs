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
mod manifest;
mod node;
mod worker_job;

use std::{io, path::PathBuf, time::Duration};

pub use apply::{Applied, apply};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, api::PostParams};
use manifest::{
    ORDERS_FOLDER, PROFILING, Placement, for_each_container, list, orders_mount, our_container, remove,
    replace_gpus,
};
pub use node::release;
use serde_json::{Value, from_value, json};
use tailgate_api::{node::Pool, units::Class};
use tailgate_cluster::LiveError;
use tokio::sync::mpsc::unbounded_channel;
use worker_job::WorkerJob;

use crate::{
    experiment::{Conditions, Link, Member, Plan, PlanError, Site, SiteError},
    workload::Definition,
};

const CONTAINER: &str = "worker";
const PROGRAM_FOLDER: &str = "/tailgate/bin";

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
    #[error(
        "nothing was applied, since {name} would be replaced by a worse profile: {why}. Profile it again on a host with \
         CPU to spare, at a rate that it keeps up with. To replace it all the same, run `kubectl apply -f {}`",
        file.display()
    )]
    Worse { name: String, why: String, file: PathBuf },
    #[error("cannot save the profile that would be replaced as {}", path.display())]
    Save { path: PathBuf, source: io::Error },
    #[error("cannot make the Job")]
    Manifest(#[from] serde_json::Error),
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
        plan.definitions().try_for_each(|definition| stored(definition).map(drop))?;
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
            let namespace = from_value(
                json!({"metadata": {"name": self.namespace, "labels": {PROFILING: self.node_uid}}}),
            )?;
            let created =
                Api::<Namespace>::all(self.client.clone()).create(&PostParams::default(), &namespace).await;
            created.map_err(failed(format!("create namespace {}", self.namespace)))?;
        }
        Ok(())
    }

    /// The user's image runs as it is. An init container puts tailgate beside it, and the worker becomes the first
    /// container's command, from where it starts the user's, exactly as on a GPU machine.
    fn job(&self, name: &str, definition: &Definition) -> Value {
        let Options { node, image, runtime_class, .. } = &self.options;
        let container = definition
            .image
            .as_ref()
            .map_or_else(|| our_container(CONTAINER, image), |own| json!({"image": own}));
        let plain = json!({"spec": {"automountServiceAccountToken": false, "containers": [container]}});
        let template = definition.template.as_ref().map_or(plain, |template| json!(template));
        let placement =
            Placement { name, label: &self.node_uid, node, runtime_class: runtime_class.as_deref() };
        let mut job = manifest::job(&template, &placement);

        let spec = &mut job["spec"]["template"]["spec"];
        list(spec, "tolerations").push(json!({"operator": "Exists", "effect": "NoSchedule"}));
        // One replica in all, or another container could become a tenant.
        for_each_container(spec, |container| replace_gpus(container, None));
        let (mut program, mut mounts) = ("tailgate".to_owned(), vec![orders_mount()]);
        if definition.image.is_some() {
            program = format!("{PROGRAM_FOLDER}/tailgate");
            mounts.push(json!({"name": "tailgate-bin", "mountPath": PROGRAM_FOLDER}));
            let mut copier = our_container("tailgate", image);
            copier["command"] = json!(["tailgate", "worker", "--copy-to", program]);
            copier["volumeMounts"] = json!(mounts[1..]);
            list(spec, "initContainers").push(copier);
            list(spec, "volumes").push(json!({"name": "tailgate-bin", "emptyDir": {}}));
        }
        if let Some(worker) = list(spec, "containers").first_mut() {
            remove(worker, &["args"]);
            worker["name"] = CONTAINER.into();
            worker["command"] = json!([program, "worker", "--orders", ORDERS_FOLDER]);
            worker["resources"]["limits"][&*self.pool.resource] = "1".into();
            list(worker, "volumeMounts").extend(mounts);
        }
        job
    }
}

fn stored(definition: &Definition) -> Result<String, JobsError> {
    let workload = &definition.workload;
    if !workload.is_tailgates() && (definition.image.is_none() || workload.is_already_running()) {
        return Err(JobsError::NoImage(definition.class.clone()));
    }
    // The folder of the user's file is not in the image.
    worker_job::stored(definition, |program| program.folder = None)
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
        let job = WorkerJob::new(self.client.clone(), &self.namespace, &definition.class, CONTAINER);
        job.create(self.job(&job.name, definition), &stored(definition)?).await?;
        let ((orders, to_send), (received, lines)) = (unbounded_channel(), unbounded_channel());
        Ok(Link { orders, lines, run: None, ended: tokio::spawn(job.run(to_send, received)) })
    }
}
