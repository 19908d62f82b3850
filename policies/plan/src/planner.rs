//! One step of the planner: its phases in order, each with the state that it may change.

use std::{cell::LazyCell, collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tailgate_api::{Name, pod::Pod};
use tailgate_model::Predictor;
use tailgate_verdict::world::World;

use crate::{
    action::Action,
    allowance::Allowance,
    context::Context,
    disruption::Victims,
    moves::{MoveClaims, Mover, Replacements},
    nodes::Nodes,
    offers::{adopt, answers, exceptions, gathering, keep, make, preemption, priority},
    pods::{ByPod, PodView, QueueId},
    progress::{Progress, Stage},
    queue::Queues,
    steer::{avoidance, claims, gates::Window, markers::Markers, nominations, notes},
    throttle::Throttle,
    timings::LONGEST_STEP_PAUSE,
};

/// What is remembered between steps.
#[derive(Default)]
pub struct Planner {
    pub(crate) nodes: Nodes,
    /// By UID.
    pub(crate) progress: HashMap<Name, Progress>,
    pub(crate) queues: Queues,
    pub(crate) victims: Victims,
    pub(crate) mover: Mover,
    pub(crate) throttle: Throttle,
    markers: Markers,
    window: Window,
    replacements: Replacements,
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

impl Planner {
    /// Does a bounded amount of simulation, which may still take a second.
    pub fn step(&mut self, world: &World, predictor: &Predictor, now: Timestamp) -> Step {
        // A pod that no marker can hold, or that waits behind another's gate, has no use for ours.
        let living = world.waiting.iter().filter(|waiting| !waiting.pod.terminating);
        let (steered, others): (Vec<_>, Vec<_>) = living.partition(|w| w.key.is_some() && !w.gated_by_others);
        let mut pods = PodView::in_turn(&world.rules, world.rules.packs(), &world.nodes, steered);
        let mut by_pod = self.catch_up(world, &mut pods, now);

        let Self { nodes, queues, victims, mover, throttle, markers, window, replacements, .. } = self;
        let cx = Context { now, world, nodes, pods: &pods, throttle };
        let (progress, allowance) = (&mut by_pod, &mut Allowance::for_one_step(&world.rules, predictor));
        let (mut actions, mut move_claims, mut wake_after) =
            (Vec::new(), MoveClaims::new(), LONGEST_STEP_PAUSE);

        if world.guarding {
            markers.look_again(queues.refresh(cx, progress, allowance));
            answers::end_declined(cx, progress, queues);
            move_claims = replacements.steer(cx, progress, |uid| mover.is_evicting(uid));
            let mut layout = keep::keep(cx, progress, victims, allowance);
            wake_after = gathering::gather(cx, progress).map_or(wake_after, |left| left.min(wake_after));
            make::make(cx, progress, &mut layout, queues, allowance);
            markers.look_again(queues.refresh(cx, progress, allowance));
            exceptions::make(cx, progress, &mut layout, queues, victims, allowance);
            priority::displace_lower(cx, progress, &layout, queues, allowance);
            if priority::has_displaced(progress, &layout) {
                wake_after = Duration::ZERO;
            }
            actions.extend(exceptions::rollouts_to_read(cx, progress, &allowance.free_of_charge()));
            actions.extend(mover.step(cx, &layout, victims, &allowance.free_of_charge(), &mut move_claims));
            actions.extend(preemption::evict(cx, progress, victims));
        } else {
            // While tailgate is paused or uninstalled, nothing of its own may hold or steer a pod.
            progress.iter_mut().for_each(|progress| progress.stage = Stage::Gathering { since: now });
            (*queues, *replacements, *mover) = Default::default();
        }

        claims::decide(cx, progress, queues);
        nominations::reconsider(cx, progress, queues);
        actions.extend(claims::write(cx, progress, &move_claims));
        actions.extend(avoidance::write(cx, progress));
        actions.extend(nominations::write(cx, progress));
        let marking = markers.write(cx, progress, queues, allowance);
        actions.extend(marking.actions);
        actions.extend(window.lift_gates(cx, progress, queues, &marking.closing));
        answers::start_trials(cx, progress);
        let told = notes::write(cx, progress, queues, allowance);
        actions.extend(told.actions);

        let gated = others.iter().filter(|other| other.gated);
        actions.extend(gated.map(|other| Action::Ungate { pod: other.pod.clone() }));
        let strays = world.stray_markers.iter();
        actions.extend(strays.map(|node| Action::Mark { node: node.clone(), keys: [].into() }));

        self.queues.drop_unused();
        self.progress = pods.iter().map(|view| view.pod.uid.clone()).zip(by_pod).collect();
        Step {
            actions: self.throttle.start(actions, now),
            held: told.held,
            moves_wanted: self.mover.wanted,
            moves_made: self.replacements.departures,
            wake_after: if allowance.is_spent() { Duration::ZERO } else { wake_after },
        }
    }

    /// Forgets what the world has outdated, and returns what is remembered of each pod.
    fn catch_up(&mut self, world: &World, pods: &mut ByPod<PodView>, now: Timestamp) -> ByPod<Progress> {
        let changes = self.nodes.follow(world);
        self.markers.follow(&changes);
        self.victims.forget_old(now);
        let claims = LazyCell::new(|| adopt::claims_by_uid(&self.nodes));
        let recall = |view: &mut PodView| {
            let mut progress = self.progress.remove(&view.pod.uid).unwrap_or_else(|| {
                let offer = adopt::offer(view, &claims, now);
                Progress::new(offer.map_or(Stage::Gathering { since: now }, Stage::Offered))
            });
            progress.follow_reservation(view.waiting, now);
            progress.queue = QueueId::of(view);
            if let Some(declined) = progress.declined.as_ref().filter(|declined| declined.is_current(now)) {
                view.decline(&declined.nodes);
            }
            progress
        };
        let progress = pods.iter_mut().map(recall).collect();
        self.queues.follow(&changes, pods, &progress);
        progress
    }
}
