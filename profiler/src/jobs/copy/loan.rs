//! Borrowing one idle GPU.
//!
//! A loan is the copy's entry in the node's ledger. So it takes the right to write ledgers, it cannot race a
//! binding, and the server removes it when the pod is gone.

use std::{fmt, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{Api, Client, api::PostParams};
use serde_json::{from_value, json};
use tailgate_api::{
    Name, keys,
    ledger::{Entry, GpuLedger},
    list,
    node::{Node, Pool},
    pod::{GpuRequest, Gpus, Pod},
    report::{Facts, GpuReport},
    units::{GpuModel, SharingMode},
};
use tailgate_cluster::{
    Cluster, Install,
    index::site_by_ledger,
    ledgers::{LedgerClient, Swap},
};
use tailgate_verdict::{site::Site, world::NodeState};

use super::{CopyError, Original, POLL};
use crate::jobs::{failed, manifest::PROFILING};

/// How often to try a call that may conflict with a write of the server's, or come before its watch has caught up.
const TRIES: usize = 20;

/// A GPU that can be borrowed.
#[derive(Debug, Clone)]
pub struct Loan {
    pub(super) node: Arc<Node>,
    index: u8,
    /// `None` for a node's only GPU.
    uuid: Option<Name>,
    pub(super) resource: Name,
    model: Option<GpuModel>,
}

impl fmt::Display for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} of {}", self.index, self.node.name)?;
        self.model.iter().try_for_each(|model| write!(f, " ({model})"))
    }
}

impl Loan {
    /// Fails unless the user may borrow, and tailgate is installed and not paused. Returns its namespace.
    pub async fn check_possible(client: &Client) -> Result<String, CopyError> {
        // The API server would refuse too, but only once the copy exists.
        let asked = json!({"group": "tailgate.dev", "resource": "gpuledgers", "verb": "update"});
        let review: SelfSubjectAccessReview = from_value(json!({"spec": {"resourceAttributes": asked}}))?;
        let review = Api::all(client.clone()).create(&PostParams::default(), &review).await;
        let status = review.map_err(failed("ask for your rights"))?.status;
        status.filter(|status| status.allowed).ok_or(CopyError::NoRight)?;
        let install = Install::find(client).await?.filter(|install| !install.paused);
        Ok(install.ok_or(CopyError::Unguarded)?.namespace)
    }

    /// An idle GPU that the workload could run on, or that is on the node `only`.
    pub fn find(
        cluster: &Cluster,
        original: &Original,
        only: Option<&str>,
        mode: SharingMode,
    ) -> Result<Self, CopyError> {
        let (world, pod) = (cluster.world(), &original.pod);
        if let Some(name) = only.filter(|&name| world.nodes.iter().all(|node| **node.name() != *name)) {
            return Err(CopyError::NoNode(name.into()));
        }
        let is_allowed = |node: &&Arc<NodeState>| match only {
            Some(only) => **node.name() == *only,
            None => pod.constraints.obstacle(&node.site.node).is_none(),
        };
        let gpus = world.nodes.iter().filter(is_allowed);
        let gpus = gpus
            .flat_map(|node| Self::all(&node.site.node, pod, mode).into_iter().map(move |gpu| (gpu, node)));

        // The nodes that run the workload have its volumes and its image, and their model is the one to profile.
        let homes =
            world.nodes.iter().filter(|node| node.site.residents.iter().any(|pod| original.owns(pod)));
        let homes = homes.map(|node| &node.site.node).collect_vec();
        let models = homes.iter().flat_map(|node| &node.pools).flat_map(|pool| &pool.models).collect_vec();
        let cost = |(tenants, obstacle, gpu): &(Vec<Pod>, Option<String>, Self)| {
            let budgeted = tenants.iter().filter(|pod| !world.rules.policy(&pod.template).budgets.is_empty());
            let is_usual = gpu.model.as_ref().is_some_and(|model| models.contains(&model));
            let is_home = homes.iter().any(|home| home.name == gpu.node.name);
            (tenants.len(), budgeted.count(), obstacle.is_some(), !is_usual, !is_home)
        };
        let gpus = gpus.map(|(gpu, node)| (gpu.tenants(&node.site), obstacle(node, original), gpu));
        match gpus.min_by_key(cost).ok_or_else(|| CopyError::NoGpu(original.target.clone(), mode))? {
            (tenants, _, gpu) if !tenants.is_empty() => {
                let is_lent = tenants.iter().any(|pod| pod.template.labels.contains_key(PROFILING));
                let advice = if is_lent { ". That is being profiled, so wait for it to end" } else { "" };
                Err(CopyError::NoneIdle(gpu.to_string(), list(&tenants) + advice))
            }
            (_, Some(obstacle), gpu) => Err(CopyError::Unusable(gpu.to_string(), obstacle)),
            (_, None, gpu) => Ok(gpu),
        }
    }

    /// The node's GPUs that a pod can be sent to. The copy takes two replicas: its own, and the workers'.
    fn all(node: &Arc<Node>, pod: &Pod, mode: SharingMode) -> Vec<Self> {
        let mut gpu_request = pod.template.gpu_request.clone();
        // An MPS cap of the pod's own has no effect on a time-sliced GPU.
        gpu_request.lowers_mps_cap &= !mode.is_time_slicing();
        let is_plain = node.stack().is_none() && gpu_request == GpuRequest::default();
        let is_shared = |pool: &&Pool| {
            pool.sharing() == mode
                && pool.replicas > 1
                && pod.template.replicas_in(pool) > 0
                && !pool.resource.contains("mig-")
        };
        let Some(pool) = node.pools.iter().find(is_shared).filter(|_| is_plain) else { return Vec::new() };
        let gpu = |(index, uuid)| {
            let (resource, model) = (pool.resource.clone(), pool.models.first().cloned());
            Self { node: node.clone(), index, uuid, resource, model }
        };
        match node.gpus() {
            Some(gpus) => (0..=u8::MAX)
                .zip(gpus)
                .filter(|(_, gpu)| gpu.resource.as_ref() == Some(&pool.resource))
                .map(|(index, reported)| gpu((index, Some(reported.uuid.clone()))))
                .collect(),
            // A GPU's count may be a guess, or leave out one that has failed. So the slots must agree.
            None => {
                (pool.gpus == 1 && pool.slots == pool.replicas).then(|| gpu((0, None))).into_iter().collect()
            }
        }
    }

    /// The pods that are or may be on the GPU, and those that a place is kept for.
    fn tenants(&self, site: &Site) -> Vec<Pod> {
        let claimed = site.claims.iter().map(|claim| claim.pod.pod());
        let is_here = |pod: &Pod| site.gpus_of(pod).is_none_or(|gpus| gpus.indexes().contains(&self.index));
        site.residents.iter().map(|pod| Pod::clone(pod)).chain(claimed).filter(is_here).collect()
    }

    /// The workers' `--device`. A worker that got another GPU does not find this one, and so disturbs nobody.
    pub(super) fn device(&self) -> &str {
        self.uuid.as_deref().unwrap_or("0")
    }

    /// Enters the copy in the ledger if the GPU is still idle, and binds it.
    pub(super) async fn take(&self, client: &Client, copy: &Pod) -> Result<(), CopyError> {
        let (ledgers, node) = (LedgerClient::new(client.clone()), &self.node.name);
        let gpus = Gpus::new(copy.template.containers.iter().map(|_| self.index));
        let borrower = Pod { template: Arc::new(copy.template.on(gpus).borrowing()), ..copy.clone() };
        for left in (0..TRIES).rev() {
            let (mut ledger, site) = self.read(client).await?;
            if let Some(other) = self.tenants(&site).into_iter().find(|other| other.uid != copy.uid) {
                return Err(CopyError::Lost(format!("{other} has taken {self} meanwhile; try again")));
            }
            if site.has_lost_ledger {
                return Err(CopyError::Lost(format!("the ledger of {node} is being rebuilt; try again")));
            }
            ledger.spec.claims.retain(|claim| claim.pod.uid != copy.uid);
            ledger.spec.tenants.push(Entry::new(&borrower, None, Timestamp::now()));
            match ledgers.swap(&ledger).await.map_err(failed(format!("write the ledger of {node}")))? {
                Swap::Done(_) => break,
                Swap::Conflict if left > 0 => {}
                Swap::Conflict => {
                    return Err(CopyError::Lost(format!("the ledger of {node} keeps changing; try again")));
                }
            }
        }

        let annotations = self.uuid.as_ref().map(|_| json!({keys::CHOSEN_GPUS: self.index.to_string()}));
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": copy.name, "uid": copy.uid, "annotations": annotations},
            "target": {"name": node},
        });
        let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client.clone(), copy.namespace());
        let params = PostParams::default();
        let bind =
            || pods.create_subresource::<_, serde_json::Value>("binding", &copy.name, &params, &binding);
        // A server replica that has not seen the loan yet judges the copy like any pod, and may refuse it.
        for _ in 1..TRIES {
            if bind().await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(bind().await.map(drop).map_err(failed(format!("bind {copy} to {node}")))?)
    }

    /// Fails unless the copy has the GPU to itself. Returns whether it is known to have got it.
    ///
    /// The ledger does not hold an exempt pod, nor any during a pause or an audit. The copy gives way to those.
    pub(super) async fn check(&self, client: &Client, uid: &str) -> Result<bool, CopyError> {
        let (_, site) = self.read(client).await?;
        let lost = |why| Err(CopyError::Lost(why));
        if !site.resident(uid).is_some_and(|copy| copy.template.gpu_request.is_loan) {
            return lost(format!("the ledger no longer has the loan of {self}"));
        }
        let is_other = |pod: &Pod| *pod.uid != *uid && site.resident(&pod.uid).is_some();
        if let Some(other) = self.tenants(&site).into_iter().find(is_other) {
            return lost(format!("{other} has come onto {self}, and tailgate may not hold it"));
        }
        let Some(uuid) = &self.uuid else { return Ok(true) };
        let facts = site.facts.iter().filter_map(|facts| facts.pods.get(uid));
        let devices = facts.flat_map(|facts| facts.devices.values().flatten()).collect_vec();
        match devices.iter().find(|device| **device != uuid) {
            Some(other) => lost(format!("the kubelet gave the copy {other} in place of {self}")),
            None => Ok(devices.len() > 1),
        }
    }

    /// The ledger, and the node as the ledger and the agent's report describe it.
    async fn read(&self, client: &Client) -> Result<(GpuLedger, Site), CopyError> {
        let node = &self.node.name;
        let ledger = Api::<GpuLedger>::all(client.clone()).get(node).await;
        let ledger = ledger.map_err(failed(format!("read the ledger of {node}")))?;
        let report = Api::<GpuReport>::all(client.clone()).get_opt(node).await;
        let report = report.map_err(failed(format!("read the report of {node}")))?;
        let facts = report.map(|report| Facts { pods: report.spec.pods });
        let site = site_by_ledger(&self.node, ledger.spec.clone(), facts);
        Ok((ledger, site))
    }
}

/// Why the copy cannot use even an idle GPU of the node.
fn obstacle(state: &NodeState, original: &Original) -> Option<String> {
    let node = &state.site.node;
    let is_privileged =
        original.container.security_context.as_ref().is_some_and(|rights| rights.privileged == Some(true));
    if is_privileged && node.pools.iter().map(|pool| pool.gpus).sum::<u32>() > 1 {
        Some("a privileged container would also reach the other GPUs of its node".into())
    } else if node.is_restarting() {
        Some("its agent or its device plugin is restarting; try again".into())
    } else {
        state.lacks(&original.pod).map(|resource| format!("its node has too little {resource} free"))
    }
}
