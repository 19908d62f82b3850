//! The leader: its watches, which lag, its planner, and its calls, which take time and may fail.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use rand::RngExt;
use tailgate_api::{Name, resources::Resources};
use tailgate_plan::{
    Action,
    EvictionCall::{DryRun, Evict},
    Outcome, Planner, Purpose, rebalance,
};
use tailgate_verdict::{
    words::digest,
    world::{Capacity, NodeState, WaitingPod, World},
};

use crate::{
    PREDICTOR, Simulation, TICK,
    cluster::{CPUS, StoredNode, StoredPod},
    workload::DEVICE,
};

#[derive(Default)]
pub struct Faults {
    /// In ticks.
    pub watch_lag: usize,
    /// The longest that a call takes, in ticks.
    pub call_time: u32,
    /// The share of calls that fail. Half of those are carried out all the same.
    pub failed_calls: f64,
    /// The share of the bindings that tailgate allows and another webhook refuses.
    pub foreign_refusals: f64,
    /// The calls that always fail.
    pub forbidden: Option<fn(&Action) -> bool>,
    /// How long each call to evict takes.
    pub eviction_time: Duration,
    pub plant: Option<Plant>,
}

/// A mistake that the simulation has to catch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plant {
    BindingsUnchecked,
    MarkersNeverOpened,
    MarkersNeverDeleted,
    ClaimsNeverDropped,
    NominationsNeverWithdrawn,
    GatesNeverLifted,
    NotesNeverWritten,
    /// The victims are evicted, and no place is kept.
    VictimsReplacedAtOnce,
}

#[derive(Default)]
pub struct Server {
    planner: Planner,
    /// Nobody leads before this.
    leads_from: Timestamp,
    /// The pods and the nodes of the last ticks, the oldest first.
    watch: VecDeque<(Vec<Arc<StoredPod>>, Vec<StoredNode>)>,
    /// The nodes as the answers to its own writes showed them.
    answers: Vec<StoredNode>,
    nodes: Vec<Arc<NodeState>>,
    /// Each with when it ends, and whether the leader that made it is still there.
    calls: Vec<(Timestamp, Action, bool)>,
    /// Every call, with when it was made.
    pub made: Vec<(Timestamp, Action)>,
}

impl Simulation {
    /// The next leader remembers nothing. The calls of the last still arrive.
    pub fn change_leader(&mut self, gap: Duration) {
        (self.server.planner, self.server.leads_from) = (Planner::default(), self.now + gap);
        self.server.answers.clear();
        self.server.calls.iter_mut().for_each(|(.., is_awaited)| *is_awaited = false);
        self.note("the leader changes".into());
    }

    pub fn run_server(&mut self) {
        let now = self.now;
        for (_, action, is_awaited) in
            self.server.calls.extract_if(.., |(ends, ..)| *ends <= now).collect::<Vec<_>>()
        {
            let outcome = self.call(&action);
            if !matches!(outcome, Outcome::Moves(_)) {
                self.note(format!("{}: {outcome:?}", describe(&action)));
            }
            if is_awaited {
                self.server.planner.report(&action, &outcome, now);
            }
        }
        let watch = &mut self.server.watch;
        watch.push_back((self.cluster.pods.clone(), self.cluster.nodes.clone()));
        watch.drain(..watch.len().saturating_sub(self.faults.watch_lag + 1));
        if now < self.server.leads_from {
            return;
        }
        let world = self.world();
        // Simulating takes no virtual time, so that a history does not depend on what is cached.
        for _ in 0..1_000 {
            let step = self.server.planner.step(&world, &PREDICTOR, now);
            for action in step.actions {
                let is_eviction = matches!(action, Action::Eviction { .. });
                let extra = if is_eviction { self.faults.eviction_time } else { Duration::ZERO };
                let ends = now + TICK * self.random.random_range(0..=self.faults.call_time) + extra;
                self.check_action(&action);
                self.server.made.push((now, action.clone()));
                self.server.calls.push((ends, action, true));
            }
            if !step.wake_after.is_zero() {
                return;
            }
        }
        self.violation.get_or_insert("rest: the planner never rests".into());
    }

    fn world(&mut self) -> World {
        let Server { watch, answers, nodes, .. } = &mut self.server;
        let (pods, watched) = &watch[0];
        let newest = watched.iter().map(|node| {
            let answer = answers.iter().rfind(|a| a.node.name == node.node.name && a.version > node.version);
            StoredNode { node: node.node.clone(), ..answer.unwrap_or(node).clone() }
        });
        let newest: Vec<_> = newest.collect();
        let state = |(position, node): (usize, &StoredNode)| {
            let mut state = NodeState::new(Arc::new(node.site(pods)));
            let mut allocatable =
                Resources::parse([("cpu", &*CPUS.to_string()), ("pods", &*node.pod_limit.to_string())]);
            allocatable
                .add(&Resources::parse((node.devices > 0).then_some((DEVICE, &*node.devices.to_string()))));
            (state.capacity, state.marker) =
                (Arc::new(Capacity { allocatable, soft_taints: Vec::new() }), node.marker.clone());
            let unready = state.site.residents.iter().filter(|pod| !pod.started);
            (state.unready, state.has_ledger) = (unready.map(|pod| pod.uid.clone()).collect(), true);
            let known =
                nodes.get(position).filter(|known| known.site == state.site && known.marker == state.marker);
            known.cloned().unwrap_or_else(|| Arc::new(state))
        };
        *nodes = newest.iter().enumerate().map(state).collect();
        let waiting = pods.iter().filter(|stored| stored.pod.node.is_none()).map(|stored| {
            let mut pod = WaitingPod::new(stored.pod.clone());
            let (ruling, explanation) =
                stored.note.as_ref().map(|(ruling, text)| (ruling.as_str(), &**text)).unzip();
            let reserved =
                newest.iter().find(|node| node.tenants.iter().any(|entry| entry.uid == stored.pod.uid));
            (pod.key, pod.gated, pod.reserved) =
                (stored.key.clone(), stored.gated, reserved.map(|n| n.node.name.clone()));
            (pod.nominated, pod.attempt) = (stored.nominated.clone(), stored.attempt.clone());
            (pod.verdict, pod.notes) = (digest(&[ruling]), digest(&[ruling, None, explanation, None]));
            pod
        });
        let mut world = World::new(self.cluster.rules.clone(), nodes.clone(), waiting.collect());
        world.guarding = !self.cluster.is_paused;
        world
    }

    fn call(&mut self, action: &Action) -> Outcome {
        let fails = self.random.random_bool(self.faults.failed_calls);
        if self.faults.forbidden.is_some_and(|is_forbidden| is_forbidden(action)) {
            return Outcome::Failed("forbidden".into());
        }
        let outcome = (!fails || self.random.random_bool(0.5)).then(|| self.carry_out(action));
        outcome.filter(|_| !fails).unwrap_or_else(|| Outcome::Failed("timed out".into()))
    }

    fn carry_out(&mut self, action: &Action) -> Outcome {
        let (plant, cluster) = (self.faults.plant, &mut self.cluster);
        let is_planted = |fault| plant == Some(fault);
        match action {
            Action::Claim { site, claims } => {
                let node = cluster.node_mut(&site.node.name);
                let is_current = node.claims == site.claims
                    && node.tenants.iter().all(|e| site.resident(&e.uid).is_some());
                if is_current && !(is_planted(Plant::ClaimsNeverDropped) && claims.is_empty()) {
                    node.claims = claims.clone();
                }
                self.server.answers.push(node.clone());
                return if is_current { Outcome::Done } else { Outcome::Stale };
            }
            Action::Mark { node, keys } => {
                let node = cluster.node_mut(node);
                let old = node.marker.iter().flatten().filter(|_| is_planted(Plant::MarkersNeverOpened));
                let keys = keys.iter().chain(old).cloned().collect();
                node.marker = Some(keys).filter(|keys: &BTreeSet<Name>| {
                    !keys.is_empty() || is_planted(Plant::MarkersNeverDeleted)
                });
                self.server.answers.push(node.clone());
                cluster.events += 1;
            }
            Action::Nominate { pod, node } => {
                cluster.pod_mut(&pod.uid).into_iter().for_each(|p| p.nominated = Some(node.clone()))
            }
            Action::Withdraw { pod, .. } if !is_planted(Plant::NominationsNeverWithdrawn) => {
                cluster.pod_mut(&pod.uid).into_iter().for_each(|stored| stored.nominated = None);
                cluster.events += 1;
            }
            Action::Ungate { pod } if !is_planted(Plant::GatesNeverLifted) => {
                cluster.pod_mut(&pod.uid).into_iter().for_each(|stored| stored.gated = false);
            }
            Action::Note { pod, ruling, explanation } if !is_planted(Plant::NotesNeverWritten) => {
                cluster
                    .pod_mut(&pod.uid)
                    .into_iter()
                    .for_each(|p| p.note = Some((*ruling, explanation.clone())));
            }
            Action::Eviction { call: DryRun(victims), .. } => {
                if let Some(protected) = cluster.disruptions.and_then(|allowed| victims.get(allowed)) {
                    return Outcome::Protected(protected.uid.clone());
                }
            }
            Action::Eviction { call: Evict(victim), .. } => return self.evict(&victim.uid),

            Action::FindMoves { goal } => {
                let world = self.world();
                return Outcome::Moves(rebalance(&self.judge(), &world, goal).moves);
            }
            _ => {}
        }
        Outcome::Done
    }

    fn evict(&mut self, victim: &Name) -> Outcome {
        let cluster = &mut self.cluster;
        if cluster.pod_mut(victim).is_none_or(|stored| stored.ends.is_some()) {
            return Outcome::Done;
        }
        if cluster.disruptions == Some(0) {
            return Outcome::Protected(victim.clone());
        }
        cluster.disruptions = cluster.disruptions.map(|allowed| allowed - 1);
        cluster.evictions += 1;
        if self.faults.plant == Some(Plant::VictimsReplacedAtOnce) {
            // The same pod under a new UID, as if its replacement had taken the place back.
            let stored = cluster.pod_mut(victim).expect("it was found");
            Arc::make_mut(&mut stored.pod).uid = format!("{victim}+").into();
            return Outcome::Done;
        }
        cluster.delete(victim, self.now);

        Outcome::Done
    }
}

fn describe(action: &Action) -> String {
    match action {
        Action::Claim { site, claims } => {
            format!(
                "claim {} for {:?}",
                site.node.name,
                claims.iter().map(|claim| &claim.pod.name).collect::<Vec<_>>()
            )
        }
        Action::Mark { node, keys } => format!("mark {node} with {keys:?}"),
        Action::Nominate { pod, node } => format!("nominate {pod} to {node}"),
        Action::Withdraw { pod, node } => format!("withdraw {pod} from {node}"),
        Action::Ungate { pod } => format!("ungate {pod}"),
        Action::Note { pod, explanation, .. } => format!("tell {pod} {explanation:?}"),
        Action::Announce { pod, .. } => format!("announce that {pod} is held"),
        Action::Eviction { call: DryRun(victims), purpose } => {
            format!("check {} evictions for {}", victims.len(), purpose.pod())
        }
        Action::Eviction {
            call: Evict(victim),
            purpose: Purpose::Preemption(pod) | Purpose::Reclaim(pod),
        } => {
            format!("evict {victim} for {pod}")
        }
        Action::Eviction { call: Evict(victim), purpose: Purpose::Move(step) } => {
            format!("move {victim} to {}", step.to)
        }
        Action::AnnounceMove { pod, text, .. } => format!("tell {pod} {text:?}"),
        other => format!("{other:?}"),
    }
}
