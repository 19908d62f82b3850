//! The planner: it decides everything about the pods that wait for a node, and which running pods move.
//!
//! [`Planner::step`] reads a [`World`] and the time, and returns [`Action`]s. It does no I/O and reads no clock.
//! The server carries the actions out and reports each [`Outcome`]. The commands [`rehearse`] the same plan.
//!
//! A place that it has chosen for a pod is an *offer*. Each step does this, with a file for each part:
//!
//! | Part | What it does |
//! |---|---|
//! | `answers` | Ends the offers that the scheduler has turned down |
//! | `offers` | Keeps the offers that still hold, and has `pack` make new ones for the pods that `gathering` has let through |
//! | `exceptions`, `evictions` | Find a place for a pod that has no room |
//! | `moves` | Keeps the places that are claimed for moved pods, and starts the controller's own moves. Their search is an action, since it takes seconds |
//! | `claims`, `avoidance`, `nominations`, `markers`, `gates`, `notes` | Compare the cluster with the offers, and ask for the difference |
//! | `throttle` | Picks the actions that start now: one at a time for each object, with backoff |
//!
//! An action is asked for at every step until the world shows it done. So a failed write, a restart or a new leader
//! needs no code of its own: a new leader reads the offers back from the claims and the nominations.
//!
//! A mistake here costs time or GPUs, and breaks no budget: each binding is still checked against the node's ledger.

mod action;
mod allowance;
mod answers;
mod applicant;
mod avoidance;
mod claims;
mod dry_run;
mod evictions;
mod exceptions;
mod gates;
mod gathering;
mod markers;
mod moves;
mod nodes;
mod nominations;
mod notes;
mod offers;
mod openings;
mod outcomes;
mod pack;
mod paper;
mod progress;
mod queue;
mod throttle;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub use action::{Action, MoveEvent, Outcome};
pub use dry_run::{DryRun, Placement};
use jiff::Timestamp;
pub use moves::{Goal, Move, Rebalanced, Unmended, rebalance};
pub use paper::{Fate, Rehearsed, rehearse};
use tailgate_api::{Name, pod::Pod};
use tailgate_model::Predictor;
use tailgate_verdict::world::World;

use self::{
    allowance::Allowance,
    applicant::Applicant,
    evictions::Victims,
    gates::Window,
    markers::Markers,
    moves::{Mover, Replacements},
    nodes::Nodes,
    openings::Openings,
    progress::Progress,
    queue::{Queue, QueueId},
    throttle::Throttle,
};

/// The longest time between two steps. The end of a wait, a backoff or a timeout is noticed within it.
const TICK: Duration = Duration::from_millis(250);

/// What is remembered between steps.
#[derive(Default)]
pub struct Planner {
    nodes: Nodes,
    /// By UID.
    progress: HashMap<Name, Progress>,
    queues: HashMap<QueueId, Queue>,
    victims: Victims,
    markers: Markers,
    window: Window,
    replacements: Replacements,
    mover: Mover,
    throttle: Throttle,
}

pub struct Step {
    /// They may be carried out in any order, and at once.
    pub actions: Vec<Action>,
    pub held: Vec<Arc<Pod>>,
    /// How many moves the last search found.
    pub moves_wanted: usize,
    /// How many moved pods have left their nodes since the last step.
    pub moves_made: usize,
    /// When the next step is due, unless the world changes or an action ends before.
    pub wake_after: Duration,
}

/// One step while it is worked out. Pods and nodes are named by their positions.
struct Round<'a, 'p> {
    now: Timestamp,
    world: &'a World,
    is_guarding: bool,
    nodes: &'a Nodes,
    /// In the order of their turn.
    pods: &'a [Applicant<'a>],
    progress: &'p mut [Progress],
    queues: &'p mut HashMap<QueueId, Queue>,
    /// The queues whose nodes have been judged in this step. The others are dropped when it ends.
    refreshed: HashSet<QueueId>,
    victims: &'p Victims,
    markers: &'p mut Markers,
    window: &'p mut Window,
    replacements: &'p mut Replacements,
    mover: &'p mut Mover,
    throttle: &'p Throttle,
    allowance: Allowance<'a>,
    actions: Vec<Action>,
    wake_after: Duration,
    has_more_to_do: bool,
}

impl Planner {
    /// Does a bounded amount of simulation, which may still take a second.
    pub fn step(&mut self, world: &World, predictor: &Predictor, now: Timestamp) -> Step {
        // A pod that no marker can hold, or that waits behind another's gate, has no use for ours.
        let living = world.waiting.iter().filter(|waiting| !waiting.pod.terminating);
        let (steered, others): (Vec<_>, Vec<_>) = living.partition(|w| w.key.is_some() && !w.gated_by_others);
        let mut pods = Applicant::in_turn(&world.rules, world.rules.packs(), steered);
        let mut progress = self.follow(world, &mut pods, now);
        let mut round = Round {
            now,
            world,
            is_guarding: world.guarding,
            nodes: &self.nodes,
            pods: &pods,
            progress: &mut progress,
            queues: &mut self.queues,
            refreshed: HashSet::new(),
            victims: &self.victims,
            markers: &mut self.markers,
            window: &mut self.window,
            replacements: &mut self.replacements,
            mover: &mut self.mover,
            throttle: &self.throttle,
            allowance: Allowance::new(&world.rules, predictor, true),
            actions: Vec::new(),
            wake_after: TICK,
            has_more_to_do: false,
        };
        if world.guarding {
            round.plan()
        } else {
            round.stand_aside()
        }
        let held = round.write();

        let Round { mut actions, wake_after, has_more_to_do, allowance, refreshed, .. } = round;
        actions.extend(
            others.iter().filter(|other| other.gated).map(|other| Action::Ungate { pod: other.pod.clone() }),
        );
        actions.extend(
            world.stray_markers.iter().map(|node| Action::Mark { node: node.clone(), keys: [].into() }),
        );
        self.queues.retain(|id, _| refreshed.contains(id));
        let seen = progress.into_iter().map(|progress| Progress { is_new: false, ..progress });
        self.progress = pods.iter().map(|applicant| applicant.pod.uid.clone()).zip(seen).collect();
        let wake_after = if has_more_to_do || allowance.is_spent() { Duration::ZERO } else { wake_after };
        let (moves_wanted, moves_made) = (self.mover.wanted, self.replacements.departures);
        Step { actions: self.throttle.start(actions, now), held, moves_wanted, moves_made, wake_after }
    }

    /// Forgets what the world has outdated, and returns what is remembered of each pod.
    fn follow(&mut self, world: &World, pods: &mut [Applicant], now: Timestamp) -> Vec<Progress> {
        let changed = self.nodes.follow(world);
        match &changed {
            None => self.markers.look_again_at_all(),
            Some(changed) => changed.iter().for_each(|&node| {
                self.markers.look_again(node);
                self.queues.values_mut().for_each(|queue| queue.openings.forget(node));
            }),
        }
        self.victims.forget_old(now);
        let (mut progress, mut kept) = (Vec::new(), HashMap::new());
        for applicant in pods {
            let mut known = self.progress.remove(&applicant.pod.uid).unwrap_or_else(|| Progress::new(now));
            known.queue = QueueId::of(applicant);
            if let Some(mut queue) = self.queues.remove(&known.queue) {
                if changed.is_none() {
                    queue.openings = Openings::new(applicant, world.nodes.len());
                }
                kept.insert(known.queue, queue);
            }
            known
                .declined
                .iter()
                .filter(|d| d.is_current(now))
                .for_each(|declined| applicant.decline(&declined.nodes));
            progress.push(known);
        }
        self.queues = kept;
        progress
    }
}

impl Round<'_, '_> {
    /// Decides who gets which place.
    fn plan(&mut self) {
        self.adopt_offers();
        self.refresh_queues();
        self.read_answers();
        self.steer_replacements();
        let mut layout = self.keep_offers();
        self.gather();
        self.make_offers(&mut layout);
        self.refresh_queues();
        self.make_exceptions(&mut layout);
        self.displace(&layout);
        self.move_pods(&layout);
    }

    /// While tailgate is paused or uninstalled, nothing of its own may hold or steer a pod.
    fn stand_aside(&mut self) {
        self.progress.iter_mut().for_each(|progress| progress.offer = None);
        self.queues.clear();
        (*self.replacements, *self.mover) = Default::default();
    }

    /// Adds the actions that make the cluster follow the plan. Returns the pods that are held.
    fn write(&mut self) -> Vec<Arc<Pod>> {
        self.write_claims();
        self.evict();
        self.write_avoidance();
        self.nominate();
        let closing = self.write_markers();
        self.lift_gates(&closing);
        if self.is_guarding { self.write_notes() } else { Vec::new() }
    }
}

/// A clock that was set back ends a wait early, and never draws it out.
fn since(earlier: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(earlier).unsigned_abs()
}
