//! Starts the controller's own moves, and follows each until its replacement is Ready.
//!
//! A move is a dry run of the eviction, a claim, the eviction, and the wait. A new leader resumes no move: the
//! claim for a pod that was not evicted times out, and a move that has evicted its pod needs no further call.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::Claim,
    pod::Pod,
    settings::{Mode, Rebalancing},
};

use super::{
    super::{Action, MoveEvent, Outcome, Round, pack::Layout, since},
    Goal, Move,
};

const MOST_AT_ONCE: usize = 4;
/// The pause between two searches: at least this, and so many times as long as the last one took.
const SEARCH_PERIOD: Duration = Duration::from_secs(2);
const SEARCH_PAUSE_FACTOR: u32 = 10;
/// A younger pod is not moved to free a GPU. That keeps a replacement from being moved again at once.
const LEAST_AGE: Duration = Duration::from_secs(120);
/// How long a pod does not go back to the node that it was moved from.
const NO_RETURN: Duration = Duration::from_secs(3600);
/// How long a pod that a disruption budget protects is left out of the search.
const SKIP_PROTECTED: Duration = Duration::from_secs(30);
/// How long the calls of each stage may fail.
const STAGE_TIMEOUT: Duration = Duration::from_secs(45);
const READY_TIMEOUT: Duration = Duration::from_secs(900);
/// How long nothing is moved after a move has failed.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(600);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Mover {
    /// When the last search began, and when the next is due.
    search: Option<(Timestamp, Timestamp)>,
    /// What it found, until the next step. Moves start only from a fresh search.
    found: Option<Vec<Move>>,
    /// How many moves it found.
    pub wanted: usize,
    under_way: Vec<UnderWay>,
    starts: Vec<Timestamp>,
    stopped: Option<Timestamp>,
    /// By UID.
    protected: HashMap<Name, Timestamp>,
    origins: HashMap<Name, (Name, Timestamp)>,
    /// The pods that an audit has told of their move.
    told: HashSet<Name>,
    unsent: Vec<(Arc<Pod>, MoveEvent, String)>,
}

struct UnderWay {
    step: Move,
    stage: Stage,
    since: Timestamp,
    /// The workload's pods on the new node that are no replacement.
    earlier: Vec<Name>,
    /// Why the last call failed.
    cause: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Checking,
    Claiming,
    Evicting,
    Replacing,
}

enum Status {
    GoesOn,
    /// It is done, or was given up before it cost anything.
    Ended,
    Failed(String),
}

impl Mover {
    pub fn is_evicting(&self, uid: &str) -> bool {
        self.under_way.iter().any(|moving| moving.stage == Stage::Evicting && *moving.step.pod.uid == *uid)
    }

    pub fn report(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        let (pod, stage, next) = match (action, outcome) {
            (Action::FindMoves { .. }, _) => {
                let took = self.search.map_or(Duration::ZERO, |(began, _)| since(began, now));
                self.search = Some((now, now + SEARCH_PERIOD.max(took * SEARCH_PAUSE_FACTOR)));
                self.found = if let Outcome::Moves(moves) = outcome { Some(moves.clone()) } else { None };
                return;
            }
            (Action::AnnounceMove { pod, .. }, _) => return self.unsent.retain(|(other, ..)| other != pod),
            (Action::CheckEviction { pod, .. }, _) => (pod, Stage::Checking, Stage::Claiming),
            (Action::Move { step }, _) => (&step.pod, Stage::Evicting, Stage::Replacing),
            _ => return,
        };
        let is_its = |moving: &UnderWay| moving.step.pod.uid == pod.uid && moving.stage == stage;
        let Some(position) = self.under_way.iter().position(is_its) else { return };
        match outcome {
            Outcome::Failed(cause) => self.under_way[position].cause = Some(cause.clone()),
            Outcome::Protected(uid) => {
                self.protected.insert(uid.clone(), now);
                self.under_way.remove(position);
            }
            _ => self.under_way[position].enter(next, now),
        }
    }

    fn forget_old(&mut self, now: Timestamp) {
        self.starts.retain(|when| since(*when, now) < MINUTE);
        self.protected.retain(|_, when| since(*when, now) < SKIP_PROTECTED);
        self.origins.retain(|_, (_, when)| since(*when, now) < NO_RETURN);
        self.stopped.take_if(|when| since(*when, now) >= PAUSE_AFTER_FAILURE);
    }
}

impl UnderWay {
    fn enter(&mut self, stage: Stage, now: Timestamp) {
        (self.stage, self.since, self.cause) = (stage, now, None);
    }
}

impl Round<'_, '_> {
    /// `layout` has the offers, which go before any move.
    pub(crate) fn move_pods(&mut self, layout: &Layout) {
        let rebalancing = self.allowance.rules.settings().rebalance;
        if rebalancing == Rebalancing::Never {
            *self.mover = Mover::default();
            return;
        }
        self.mover.forget_old(self.now);
        if let Some(found) = self.mover.found.take() {
            self.mover.wanted = found.len();
            match self.allowance.rules.settings().mode {
                Mode::Enforce => self.start(found, layout),
                Mode::Audit => self.only_tell(found),
            }
        }
        for mut moving in std::mem::take(&mut self.mover.under_way) {
            match self.advance(&mut moving, layout) {
                Status::GoesOn => self.mover.under_way.push(moving),
                Status::Ended => {}
                Status::Failed(why) => {
                    let Move { pod, from, to, .. } = moving.step;
                    let minutes = PAUSE_AFTER_FAILURE.as_secs() / 60;
                    let text = format!(
                        "The move from {from} to {to} failed: {why}. Nothing is moved for {minutes} minutes."
                    );
                    self.mover.unsent.push((pod, MoveEvent::Failed, text));
                    self.mover.stopped = Some(self.now);
                }
            }
        }
        self.search(rebalancing);
        let unsent = self.mover.unsent.iter().cloned();
        self.actions.extend(unsent.map(|(pod, event, text)| Action::AnnounceMove { pod, event, text }));
    }

    fn search(&mut self, rebalancing: Rebalancing) {
        let (mover, now) = (&mut *self.mover, self.now);
        // A new leader's first search waits until the ledgers tell who came in unchecked.
        let (began, due) = mover.search.get_or_insert((now, now + SEARCH_PERIOD));
        if now >= *due {
            *began = (*began).max(*due);
            let goal = Goal {
                packs: rebalancing == Rebalancing::Packing,
                only_enforced: true,
                created_before: Some(now - LEAST_AGE),
                protected: mover.protected.keys().cloned().collect(),
                origins: mover.origins.iter().map(|(uid, (node, _))| (uid.clone(), node.clone())).collect(),
                ..Goal::default()
            };
            self.actions.push(Action::FindMoves { goal });
        }
    }

    fn only_tell(&mut self, found: Vec<Move>) {
        let told =
            std::mem::replace(&mut self.mover.told, found.iter().map(|step| step.pod.uid.clone()).collect());
        for Move { pod, to, reason, .. } in found.into_iter().filter(|step| !told.contains(&step.pod.uid)) {
            self.mover.unsent.push((
                pod,
                MoveEvent::Proposed,
                format!("Outside an audit it would move to {to}: {reason}"),
            ));
        }
    }

    fn start(&mut self, found: Vec<Move>, layout: &Layout) {
        let most = self.allowance.rules.settings().moves_per_minute as usize;
        for step in found {
            let Mover { under_way, starts, stopped, .. } = &*self.mover;
            if stopped.is_some() || under_way.len() >= MOST_AT_ONCE || starts.len() >= most {
                return;
            }
            let is_sibling = |other: &Pod| other.template.is_sibling(&step.pod.template);
            let is_due =
                !under_way.iter().any(|other| is_sibling(&other.step.pod)) && step.may_start(self.world);
            let Some((node, _)) = is_due.then(|| self.claim_for(&step, layout)).flatten() else { continue };
            let residents = self.nodes.views[node].state.site.residents.iter();
            let earlier =
                residents.filter(|other| is_sibling(other)).map(|other| other.uid.clone()).collect();
            self.mover.starts.push(self.now);
            self.mover.under_way.push(UnderWay {
                step,
                stage: Stage::Checking,
                since: self.now,
                earlier,
                cause: None,
            });
        }
    }

    fn claim_for(&self, step: &Move, layout: &Layout) -> Option<(usize, Claim)> {
        let node = self.nodes.position(&step.to)?;
        Some((node, step.claim(&self.allowance.free_of_charge(), &layout.state(node), self.now)?))
    }

    fn advance(&mut self, moving: &mut UnderWay, layout: &Layout) -> Status {
        let (pod, now) = (moving.step.pod.clone(), self.now);
        let claims = self.nodes.get(&moving.step.to).map_or(&[][..], |view| &view.state.site.claims);
        let is_claimed = claims.iter().any(|claim| claim.replaced() == Some(&pod.uid));
        let old = self.nodes.get(&moving.step.from).and_then(|view| view.state.site.resident(&pod.uid));
        let has_left = old.is_none_or(|old| old.terminating);
        match moving.stage {
            Stage::Claiming if is_claimed => moving.enter(Stage::Evicting, now),
            Stage::Evicting if has_left => moving.enter(Stage::Replacing, now),
            _ => {}
        }
        let is_enforcing = self.allowance.rules.settings().mode == Mode::Enforce;
        match moving.stage {
            Stage::Replacing => return self.await_replacement(moving, is_claimed),
            _ if has_left || !is_enforcing || self.mover.stopped.is_some() => return Status::Ended,
            Stage::Claiming if since(moving.since, now) >= STAGE_TIMEOUT => {
                return Status::Failed("its new place could not be claimed".into());
            }
            _ if since(moving.since, now) >= STAGE_TIMEOUT => {
                let cause = moving.cause.as_deref().unwrap_or("the API server did not answer");
                return Status::Failed(format!("it could not be evicted ({cause})"));
            }
            Stage::Checking => {
                self.actions.push(Action::CheckEviction { pod: pod.clone(), victims: vec![pod] })
            }
            Stage::Claiming => {
                let Some((node, claim)) = self.claim_for(&moving.step, layout) else {
                    return Status::Ended;
                };
                self.replacements.wanted.entry(node).or_default().push(claim);
            }
            Stage::Evicting if !is_claimed => return Status::Ended,
            Stage::Evicting => self.actions.push(Action::Move { step: moving.step.clone() }),
        }
        Status::GoesOn
    }

    fn await_replacement(&mut self, moving: &UnderWay, is_claimed: bool) -> Status {
        let Move { pod, from, to, .. } = &moving.step;
        let node = self.nodes.get(to).map(|view| &view.state);
        let new = node.iter().flat_map(|node| &node.site.residents).filter(|other| {
            other.template.is_sibling(&pod.template)
                && !other.terminating
                && !moving.earlier.contains(&other.uid)
        });
        let new = new.map(|other| &other.uid).collect_vec();
        for &uid in new.iter().filter(|_| from != to) {
            self.mover.origins.entry(uid.clone()).or_insert((from.clone(), self.now));
        }
        match node {
            Some(node) if new.iter().any(|uid| !node.unready.contains(uid)) => Status::Ended,
            _ if new.is_empty() && !is_claimed => {
                Status::Failed("no replacement came to its new place".into())
            }
            _ if !new.is_empty() && since(moving.since, self.now) >= READY_TIMEOUT => {
                Status::Failed("its replacement has not become Ready".into())
            }
            _ => Status::GoesOn,
        }
    }
}
