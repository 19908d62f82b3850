//! Carries out moves for a command, one at a time and with the user's own rights.
//!
//! The command claims the new place and evicts. The controller keeps the claim and steers the replacement, so a
//! command that is interrupted leaves nothing behind.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ListParams, PostParams},
};
use tailgate_api::{Name, ledger::GpuLedger, pod::Pod};
use tailgate_cluster::{Cluster, Install, LiveError, describe_error, object::PodObject};
use tailgate_model::Predictor;
use tailgate_plan::Move;
use tailgate_verdict::{judge::Judge, world::World};
use tokio::time::sleep;

use crate::{
    events::{self, Reason, reference},
    eviction, status_of,
};

const POLL: Duration = Duration::from_millis(500);
/// How long a move waits for its workload to settle, and for a disruption budget to allow it.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the replacement may take to be Ready, and the old pod to end.
const STARTING: Duration = Duration::from_secs(900);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    #[error("no replacement would be steered to its place: {0}")]
    NotGuarded(&'static str),
    #[error("{0}")]
    Read(#[from] LiveError),
    #[error("{}", describe_error(&**.0))]
    Call(Box<kube::Error>),
    /// With the reason in words.
    #[error("{0}")]
    Stopped(String),
}

impl From<kube::Error> for MoveError {
    fn from(error: kube::Error) -> Self {
        Self::Call(error.into())
    }
}

pub struct Mover {
    client: Client,
    predictor: Predictor,
    /// When each move of the last minute began.
    starts: Vec<Instant>,
}

impl Mover {
    /// `client` must not retry calls.
    pub fn new(client: Client) -> Self {
        Self { client, predictor: Predictor::default(), starts: Vec::new() }
    }

    /// Returns when the pod is gone and its replacement is Ready. `tell` gets each stage in words.
    pub async fn carry_out(&mut self, step: &Move, tell: impl Fn(&str)) -> Result<(), MoveError> {
        let earlier = self.claim(step).await?;
        tell("its new place is claimed");
        if !eviction::send(&self.client, &step.pod, false).await? {
            return Err(MoveError::Stopped("a disruption budget protects it".into()));
        }
        if let Err(error) =
            events::send(&self.client, reference(&step.pod), Reason::Moved, &step.announcement()).await
        {
            tell(&format!("its event was not sent: {}", describe_error(&error)));
        }
        tell("evicted");
        let replacement = self.await_replacement(step, &earlier).await?;
        tell(&format!("{replacement} is Ready"));
        Ok(())
    }

    /// Returns the UIDs of the pods that the new node had before.
    async fn claim(&mut self, step: &Move) -> Result<Vec<Name>, MoveError> {
        let (ledgers, mut began) = (Api::<GpuLedger>::all(self.client.clone()), Instant::now());
        loop {
            // The ledger is read first, so that the write fails if a pod has come since.
            let (ledger, world) = (ledgers.get_opt(&step.to).await?, self.guarded_world().await?);
            self.starts.retain(|started| started.elapsed() < MINUTE);
            if let Some(first) = self
                .starts
                .first()
                .filter(|_| self.starts.len() >= world.rules.settings().moves_per_minute as usize)
            {
                sleep(MINUTE.saturating_sub(first.elapsed())).await;
                began = Instant::now();
                continue;
            }
            let judge = Judge::thorough(&world.rules, &self.predictor);
            let node = world.node(&step.to);
            let claim = node.and_then(|node| step.claim(&judge, node, Timestamp::now()));
            let is_known = |uid: &Name| node.is_some_and(|node| node.site.resident(uid).is_some());
            let obstacle = match ledger.zip(claim) {
                _ if !step.may_start(&world) => "it is gone, or a pod of its workload is starting or ending",
                None => "its new node has no room for it any more",
                Some((ledger, _)) if !ledger.spec.tenants.iter().all(|entry| is_known(&entry.uid)) => {
                    "pods keep coming to its new node"
                }
                Some(_) if !eviction::send(&self.client, &step.pod, true).await? => {
                    "a disruption budget protects it"
                }
                Some((mut ledger, claim)) => {
                    ledger.spec.claims.push(claim);
                    match ledgers.replace(&step.to, &PostParams::default(), &ledger).await {
                        Err(error) if status_of(&error) == Some(409) => {
                            "its new node's ledger keeps changing"
                        }
                        written => {
                            self.starts.push(Instant::now());
                            return Ok(written?.spec.tenants.into_iter().map(|entry| entry.uid).collect());
                        }
                    }
                }
            };
            if began.elapsed() >= PATIENCE {
                return Err(MoveError::Stopped(obstacle.into()));
            }
            sleep(POLL * 2).await;
        }
    }

    async fn guarded_world(&self) -> Result<World, MoveError> {
        let install =
            Install::find(&self.client).await?.ok_or(MoveError::NotGuarded("tailgate is not installed"))?;
        let cluster = Cluster::live(&self.client).await?;
        if let Some(why) = cluster.inventory.suspension() {
            return Err(MoveError::NotGuarded(why));
        }
        if !install.has_leader(&self.client).await? {
            return Err(MoveError::NotGuarded("no replica leads; `tailgate doctor` says why"));
        }
        Ok(cluster.world())
    }

    async fn await_replacement(&self, step: &Move, earlier: &[Name]) -> Result<Pod, MoveError> {
        let pods = Api::<PodObject>::namespaced(self.client.clone(), step.pod.namespace());
        let (ledgers, began) = (Api::<GpuLedger>::all(self.client.clone()), Instant::now());
        while began.elapsed() < STARTING {
            sleep(POLL).await;
            let ledger = ledgers.get(&step.to).await?.spec;
            let is_new =
                |pod: &Pod| pod.template.is_sibling(&step.pod.template) && !earlier.contains(&pod.uid);
            let mut entries = ledger.tenants.iter().map(|entry| entry.pod());
            let Some(new) = entries.find(is_new) else {
                if ledger.claims.iter().any(|claim| claim.replaced() == Some(&step.pod.uid)) {
                    continue;
                }
                return Err(MoveError::Stopped(self.why_no_replacement(step).await?));
            };
            let is_ready =
                pods.get_opt(&new.name).await?.is_some_and(|pod| pod.node().is_some() && pod.is_ready());
            let old = pods.get_opt(&step.pod.name).await?;
            if is_ready && old.is_none_or(|old| old.metadata.uid() != step.pod.uid || old.is_finished()) {
                return Ok(new);
            }
        }
        Err(MoveError::Stopped(format!(
            "its replacement is not Ready after {} minutes",
            STARTING.as_secs() / 60
        )))
    }

    /// What became of a replacement that did not take its place.
    async fn why_no_replacement(&self, step: &Move) -> kube::Result<String> {
        let pods = Api::<PodObject>::namespaced(self.client.clone(), step.pod.namespace());
        let listed = pods.list(&ListParams::default()).await?;
        let siblings = listed.iter().filter_map(|object| Some(object.gpu_pod()?.0));
        let newest = siblings
            .filter(|pod| pod.template.is_sibling(&step.pod.template) && pod.created > step.pod.created)
            .max_by_key(|pod| pod.created);
        Ok(match newest {
            Some(ref pod @ Pod { node: Some(ref node), .. }) => {
                format!("no replacement came to {}; the newest pod, {pod}, is on {node}", step.to)
            }
            Some(pod) => format!("its replacement {pod} waits, and `tailgate explain` says why"),
            None => "its controller made no replacement".into(),
        })
    }
}
