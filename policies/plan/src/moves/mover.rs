//! Decides when the controller searches for moves, and which of them start.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::Claim,
    pod::Pod,
    settings::{Mode, Rebalancing},
};
use tailgate_verdict::judge::Judge;

use super::{
    goal::Goal,
    replacements::MoveClaims,
    step::Move,
    under_way::{MoveEnd, MoveNeed, MoveRate, MoveSigns, MoveUnderWay, Readiness},
};
use crate::{
    action::{Action, MoveEvent, Outcome, Purpose},
    context::Context,
    disruption::Victims,
    nodes::{NodeIndex, OwnerId},
    pack::Layout,
    timings::{
        FAILED_MOVE_PAUSE, LEAST_AGE_TO_PACK, MOVE_SEARCH_PAUSE, NO_RETURN, PROTECTED_FROM_MOVES, since,
    },
};

/// For each namespace, so that the slow starts of one keep no other waiting.
const MOST_AT_ONCE: usize = 4;
/// The pause after a search is at least so many times as long as the search took.
const SEARCH_PAUSE_FACTOR: u32 = 10;

#[derive(Default)]
pub(crate) struct Mover {
    /// When the next search is due, or when the one under way was.
    search_due: Option<Timestamp>,
    /// What the last search found, until the next step. Moves start only from a fresh search.
    found: Option<Vec<Move>>,
    /// How many moves the last search found.
    pub wanted: usize,
    under_way: Vec<MoveUnderWay>,
    rate: MoveRate,
    /// By namespace.
    last_failures: HashMap<Name, Timestamp>,
    /// The revisions of workloads that lost a pod to a move and got no Ready one in its new place.
    failed: HashSet<u64>,
    /// By the UID of a replacement, the node that its predecessor was moved from, and when.
    origins: HashMap<Name, (Name, Timestamp)>,
    /// The UIDs of the pods that an audit has told of their move.
    told: HashSet<Name>,
    unsent: Vec<(Arc<Pod>, MoveEvent, String)>,
}

impl Mover {
    /// Returns the calls that are due, and adds the claims that are. `layout` has the offers, which go before any move.
    pub fn step(
        &mut self,
        cx: Context,
        layout: &Layout,
        victims: &Victims,
        judge: &Judge,
        claims: &mut MoveClaims,
    ) -> Vec<Action> {
        if cx.rules().settings().rebalance == Rebalancing::Never {
            *self = Self::default();
            return Vec::new();
        }
        self.origins.retain(|_, (_, when)| cx.since(*when) < NO_RETURN);
        self.last_failures.retain(|_, when| cx.since(*when) < FAILED_MOVE_PAUSE);
        if let Some(found) = self.found.take() {
            self.wanted = found.len();
            match cx.rules().settings().mode {
                Mode::Enforce => self.start(cx, found, layout, judge),
                Mode::Audit => self.only_tell(found),
            }
        }
        let mut actions = self.advance(cx, layout, judge, claims);
        actions.extend(self.search(cx, victims));
        let unsent = self.unsent.iter().cloned();
        actions.extend(unsent.map(|(pod, event, text)| Action::AnnounceMove { pod, event, text }));
        actions
    }

    pub fn report(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        match action {
            Action::FindMoves { .. } => {
                let took = self.search_due.map(|due| since(due, now)).unwrap_or_default();
                self.search_due = Some(now + MOVE_SEARCH_PAUSE.max(took * SEARCH_PAUSE_FACTOR));
                self.found = if let Outcome::Moves(moves) = outcome { Some(moves.clone()) } else { None };
            }
            Action::AnnounceMove { pod, .. } => self.unsent.retain(|(other, ..)| other != pod),
            Action::Eviction { call, purpose: Purpose::Move(step) } => {
                if let Some(moving) =
                    self.under_way.iter_mut().find(|other| other.step.pod.uid == step.pod.uid)
                {
                    moving.report(call, outcome, now);
                }
            }
            _ => {}
        }
    }

    pub fn is_evicting(&self, uid: &str) -> bool {
        self.under_way.iter().any(|moving| moving.is_evicting() && *moving.step.pod.uid == *uid)
    }

    fn search(&mut self, cx: Context, victims: &Victims) -> Option<Action> {
        // A new leader's first search waits until the ledgers tell who came in unchecked.
        let due = *self.search_due.get_or_insert(cx.now + MOVE_SEARCH_PAUSE);
        (cx.now >= due).then(|| Action::FindMoves {
            goal: Goal {
                packs: cx.rules().settings().rebalance == Rebalancing::Packing,
                only_enforced: true,
                created_before: Some(cx.now - LEAST_AGE_TO_PACK),
                protected: victims.protected(PROTECTED_FROM_MOVES, cx.now).cloned().collect(),
                failed: self.failed.clone(),
                origins: self.origins.iter().map(|(uid, (node, _))| (uid.clone(), node.clone())).collect(),
                ..Goal::default()
            },
        })
    }

    fn only_tell(&mut self, found: Vec<Move>) {
        for Move { pod, to, reason, .. } in found.iter().filter(|step| !self.told.contains(&step.pod.uid)) {
            let text = format!("Outside an audit it would move to {to}: {reason}");
            self.unsent.push((pod.clone(), MoveEvent::Proposed, text));
        }
        self.told = found.into_iter().map(|step| step.pod.uid.clone()).collect();
    }

    fn start(&mut self, cx: Context, found: Vec<Move>, layout: &Layout, judge: &Judge) {
        for step in found {
            let is_too_soon = self.rate.pause(cx.rules().settings().moves_per_minute, cx.now).is_some();
            if is_too_soon {
                return;
            }
            let in_namespace =
                self.under_way.iter().filter(|other| other.step.pod.namespace() == step.pod.namespace());
            if self.last_failures.contains_key(step.pod.namespace()) || in_namespace.count() >= MOST_AT_ONCE {
                continue;
            }
            let is_sibling = |other: &MoveUnderWay| other.step.pod.template.is_sibling(&step.pod.template);
            if !self.under_way.iter().any(is_sibling)
                && step.may_start(cx.world)
                && let Some((node, _)) = claim_for(cx, &step, layout, judge)
            {
                let residents = cx.nodes[node].state.site.residents.iter().map(|pod| pod.uid.clone());
                self.under_way.push(MoveUnderWay::new(step, residents.collect(), cx.now));
                self.rate.count(cx.now);
            }
        }
    }

    fn advance(
        &mut self,
        cx: Context,
        layout: &Layout,
        judge: &Judge,
        claims: &mut MoveClaims,
    ) -> Vec<Action> {
        let mut actions = Vec::new();
        for mut moving in std::mem::take(&mut self.under_way) {
            let need = moving.advance(&self.observe(cx, &moving), cx.now);
            let is_halted = self.last_failures.contains_key(moving.step.pod.namespace())
                || cx.rules().settings().mode != Mode::Enforce;
            match need {
                _ if is_halted && !moving.has_evicted() => continue,
                MoveNeed::Call(call) => {
                    actions.push(Action::Eviction { call, purpose: Purpose::Move(moving.step.clone()) })
                }
                MoveNeed::Claim => match claim_for(cx, &moving.step, layout, judge) {
                    Some((node, claim)) => claims.entry(node).or_default().push(claim),
                    None => continue,
                },
                MoveNeed::Wait => {}
                MoveNeed::End(MoveEnd::Done | MoveEnd::Overtaken | MoveEnd::Protected) => continue,
                MoveNeed::End(MoveEnd::Failed(why)) => {
                    let (Move { pod, from, to, .. }, minutes) =
                        (&*moving.step, FAILED_MOVE_PAUSE.as_secs() / 60);
                    let text = format!(
                        "The move from {from} to {to} failed: {why}. No pod of this namespace is moved for {minutes} minutes."
                    );
                    self.unsent.push((pod.clone(), MoveEvent::Failed, text));
                    self.last_failures.insert(pod.template.namespace.clone(), cx.now);
                    self.failed.extend(
                        OwnerId::of(pod).filter(|_| moving.has_evicted()).map(|owner| owner.revision),
                    );
                    continue;
                }
            }
            self.under_way.push(moving);
        }
        actions
    }

    /// Also remembers where each replacement's predecessor was.
    fn observe(&mut self, cx: Context, moving: &MoveUnderWay) -> MoveSigns {
        let Move { pod, from, to, .. } = &*moving.step;
        let old = cx.nodes.named(from).and_then(|view| view.state.site.resident(&pod.uid));
        let has_left = old.is_none_or(|old| old.terminating);
        let Some(node) = cx.nodes.named(to).map(|view| &view.state) else {
            return MoveSigns { has_left, is_claimed: false, replacement: None };
        };
        let new = node.site.residents.iter().filter(|other| moving.is_replacement(other)).collect_vec();
        for new in new.iter().filter(|_| from != to) {
            self.origins.entry(new.uid.clone()).or_insert((from.clone(), cx.now));
        }
        let readiness = |new: &Arc<Pod>| {
            if node.unready.contains(&new.uid) { Readiness::Starting } else { Readiness::Ready }
        };
        MoveSigns {
            has_left,
            is_claimed: node.site.claims.iter().any(|claim| claim.replaced() == Some(&pod.uid)),
            replacement: new.into_iter().map(readiness).max(),
        }
    }
}

fn claim_for(cx: Context, step: &Move, layout: &Layout, judge: &Judge) -> Option<(NodeIndex, Claim)> {
    let node = cx.nodes.index_of(&step.to)?;
    Some((node, step.claim(judge, &layout.state(node), cx.now)?))
}
