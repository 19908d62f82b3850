//! Carries out moves for a command, one at a time and with the user's own rights.
//!
//! It drives the same [`MoveUnderWay`] as the controller, by polling. The controller keeps the claim and steers the
//! replacement, so a command that is interrupted leaves nothing behind.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::{Api, Client, api::ListParams};
use tailgate_api::{ledger::GpuLedger, pod::Pod};
use tailgate_cluster::{
    Cluster, Install, LiveError, describe_error,
    eviction::EvictionClient,
    ledgers::{LedgerClient, Swap},
    object::PodObject,
};
use tailgate_model::Predictor;
use tailgate_plan::{
    EvictionCall, Move, MoveEnd, MoveFailure, MoveNeed, MoveRate, MoveSigns, MoveUnderWay, Outcome, Purpose,
    Readiness,
};
use tailgate_verdict::{judge::Judge, world::World};
use tokio::time::sleep;

use crate::{
    events::{self, Reason, reference},
    evictions,
};

const POLL: Duration = Duration::from_millis(500);
/// How long a move waits for its workload to settle, and for a disruption budget to allow it.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long the old pod may take to end.
const LONGEST_ENDING: Duration = Duration::from_secs(900);
const PROTECTED: &str = "a disruption budget protects it, or its Job would fail";

#[derive(Debug, thiserror::Error)]
pub enum MoveError {
    #[error("no replacement would be steered to its place: {0}")]
    NotGuarded(&'static str),
    #[error("{0}")]
    Read(#[from] LiveError),
    #[error("{}", describe_error(&**.0))]
    Call(Box<kube::Error>),
    /// The move was not made, for this reason.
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
    ledgers: LedgerClient,
    evictions: EvictionClient,
    predictor: Predictor,
    rate: MoveRate,
}

/// How one attempt at a move ends, unless moving stops.
enum Attempt {
    Done,
    /// Nothing was changed, and this obstacle may pass.
    Hindered(&'static str),
}

impl Mover {
    /// `client` must not retry calls.
    pub fn new(client: Client) -> Self {
        let (ledgers, evictions) = (LedgerClient::new(client.clone()), EvictionClient::new(client.clone()));
        Self { client, ledgers, evictions, predictor: Predictor::default(), rate: MoveRate::default() }
    }

    /// Returns when the pod is gone and its replacement is Ready. `tell` gets each stage in words.
    pub async fn carry_out(&mut self, step: &Move, tell: impl Fn(&str)) -> Result<(), MoveError> {
        let mut began = Instant::now();
        loop {
            // The ledger is read first, so that the claim fails if a pod has come since.
            let (ledger, world) = (self.ledgers.read(&step.to).await?, self.guarded_world().await?);
            if let Some(pause) = self.rate.pause(world.rules.settings().moves_per_minute, Timestamp::now()) {
                sleep(pause).await;
                began = Instant::now();
                continue;
            }
            let attempt = match self.with_claim(step, ledger, &world) {
                Ok(ledger) => self.drive(step, &ledger, &tell).await?,
                Err(obstacle) => Attempt::Hindered(obstacle),
            };
            match attempt {
                Attempt::Done => return self.await_ending(&step.pod).await,
                Attempt::Hindered(why) if began.elapsed() >= PATIENCE => {
                    return Err(MoveError::Stopped(why.into()));
                }
                Attempt::Hindered(_) => sleep(POLL * 2).await,
            }
        }
    }

    /// The new node's ledger with the move's claim added, or why the move cannot start now.
    fn with_claim(
        &self,
        step: &Move,
        ledger: Option<GpuLedger>,
        world: &World,
    ) -> Result<GpuLedger, &'static str> {
        const NO_ROOM: &str = "its new node has no room for it any more";
        if !step.may_start(world) {
            return Err("it is gone, or a pod of its workload is starting or ending");
        }
        let (mut ledger, node) = ledger.zip(world.node(&step.to)).ok_or(NO_ROOM)?;
        let judge = Judge::thorough(&world.rules, &self.predictor);
        ledger.spec.claims.push(step.claim(&judge, node, Timestamp::now()).ok_or(NO_ROOM)?);
        let knows_all = ledger.spec.tenants.iter().all(|entry| node.site.resident(&entry.uid).is_some());
        knows_all.then_some(ledger).ok_or("pods keep coming to its new node")
    }

    /// `claimed` is the ledger that is written when the move needs its claim.
    async fn drive(
        &mut self,
        step: &Move,
        claimed: &GpuLedger,
        tell: &impl Fn(&str),
    ) -> Result<Attempt, MoveError> {
        let residents = claimed.spec.tenants.iter().map(|entry| entry.uid.clone()).collect();
        let (mut moving, mut has_claimed) =
            (MoveUnderWay::new(step.clone(), residents, Timestamp::now()), false);
        let stop = |why: &str| Err(MoveError::Stopped(why.into()));
        loop {
            let (signs, replacement) = self.observe(&moving).await?;
            match moving.advance(&signs, Timestamp::now()) {
                MoveNeed::Call(call) => {
                    let outcome =
                        evictions::send(&self.evictions, &call, &Purpose::Move(moving.step.clone())).await?;
                    if let (EvictionCall::Evict(_), Outcome::Done) = (&call, &outcome) {
                        self.announce(step, tell).await;
                    }
                    moving.report(&call, &outcome, Timestamp::now());
                }
                MoveNeed::Claim => {
                    if let Swap::Conflict = self.ledgers.swap(claimed).await? {
                        return Ok(Attempt::Hindered("its new node's ledger keeps changing"));
                    }
                    has_claimed = true;
                    self.rate.count(Timestamp::now());
                    tell("its new place is claimed");
                }
                MoveNeed::Wait => sleep(POLL).await,
                MoveNeed::End(MoveEnd::Done) => {
                    replacement.inspect(|replacement| tell(&format!("{replacement} is Ready")));
                    return Ok(Attempt::Done);
                }
                MoveNeed::End(MoveEnd::Protected) if !has_claimed => return Ok(Attempt::Hindered(PROTECTED)),
                MoveNeed::End(MoveEnd::Protected) => return stop(PROTECTED),
                MoveNeed::End(MoveEnd::Overtaken) => {
                    return stop("it has gone, or another pod has taken its new place");
                }
                MoveNeed::End(MoveEnd::Failed(MoveFailure::NoReplacement)) => {
                    return stop(&self.why_no_replacement(step).await?);
                }
                MoveNeed::End(MoveEnd::Failed(failure)) => return stop(&failure.to_string()),
            }
        }
    }

    /// Reads only one ledger and two pods, since it may be repeated for minutes. Also returns the replacement.
    async fn observe(&self, moving: &MoveUnderWay) -> kube::Result<(MoveSigns, Option<Pod>)> {
        let Move { pod, to, .. } = &*moving.step;
        let ledger = self.ledgers.read(to).await?.map(|ledger| ledger.spec).unwrap_or_default();
        let new = ledger.tenants.iter().map(|entry| entry.pod()).find(|other| moving.is_replacement(other));
        let replacement = match &new {
            Some(new) => Some(match self.read_pod(new).await? {
                Some(object) if object.node().is_some() && object.is_ready() => Readiness::Ready,
                _ => Readiness::Starting,
            }),
            None => None,
        };
        let signs = MoveSigns {
            has_left: self.read_pod(pod).await?.is_none_or(|old| old.metadata.0.deletion_timestamp.is_some()),
            is_claimed: ledger.claims.iter().any(|claim| claim.replaced() == Some(&pod.uid)),
            replacement,
        };
        Ok((signs, new))
    }

    /// `None` once the pod has ended.
    async fn read_pod(&self, pod: &Pod) -> kube::Result<Option<PodObject>> {
        let object =
            Api::<PodObject>::namespaced(self.client.clone(), pod.namespace()).get_opt(&pod.name).await?;
        Ok(object.filter(|object| object.metadata.uid() == pod.uid && !object.is_finished()))
    }

    async fn announce(&self, step: &Move, tell: &impl Fn(&str)) {
        if let Err(error) =
            events::send(&self.client, reference(&step.pod), Reason::Moved, &step.announcement()).await
        {
            tell(&format!("its event was not sent: {}", describe_error(&error)));
        }
        tell("evicted");
    }

    /// The next move may need the place that the pod still holds.
    async fn await_ending(&self, pod: &Pod) -> Result<(), MoveError> {
        let began = Instant::now();
        while self.read_pod(pod).await?.is_some() {
            if began.elapsed() >= LONGEST_ENDING {
                let minutes = LONGEST_ENDING.as_secs() / 60;
                return Err(MoveError::Stopped(format!("it has not ended after {minutes} minutes")));
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn guarded_world(&self) -> Result<World, MoveError> {
        let install =
            Install::find(&self.client).await?.ok_or(MoveError::NotGuarded("tailgate is not installed"))?;
        let cluster = Cluster::live(&self.client).await?;
        if let Some(why) = cluster.suspension() {
            return Err(MoveError::NotGuarded(why));
        }
        if !install.has_leader(&self.client).await? {
            return Err(MoveError::NotGuarded("no replica leads; `tailgate doctor` says why"));
        }
        Ok(cluster.world())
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
