//! Random histories: workloads come and go while calls fail and leaders change, and then all must come to rest.

use std::{sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use tailgate_api::{node::Taint, units::Rate};
use tailgate_plan::Action;

use crate::{
    Simulation,
    cluster::Cluster,
    server::{Faults, Plant},
    setting,
    workload::{Workload, rules},
};

const HISTORIES: u64 = 300;
const TURMOIL_TICKS: usize = 400;
/// In seconds. A pod that markers cannot steer, and that its volume keeps from its place, tries one node after
/// another, each for 15 s.
const SETTLING: u64 = 150;
const NODES: [&str; 5] = ["n00", "n01", "n02", "n03", "n04"];

#[test]
fn random_histories_come_to_rest() {
    let seeds = setting("SEED").map_or(0..setting("HISTORIES").unwrap_or(HISTORIES), |seed| seed..seed + 1);
    let (mut failures, mut bound, mut evictions) = (Vec::new(), 0, 0);
    for seed in seeds.clone() {
        let mut history = History::new(seed, None);
        failures.extend(history.run().err().map(|why| format!("SEED={seed}: {why}")));
        let log = &history.simulation.log;
        bound += log.iter().filter(|line| line.contains("is tried: Ok")).count();
        evictions += history.simulation.cluster.evictions;
        if setting("SEED").is_some() {
            println!("{}", log.join("\n"));
        }
    }
    println!("{} histories, {bound} bindings, {evictions} evictions", seeds.count());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn planted_faults_are_caught() {
    let plants = [
        (Plant::BindingsUnchecked, "breach"),
        (Plant::MarkersNeverOpened, "stuck"),
        (Plant::MarkersNeverDeleted, "leak"),
        (Plant::ClaimsNeverDropped, "leak"),
        (Plant::NominationsNeverWithdrawn, "leak"),
        (Plant::GatesNeverLifted, "leak"),
        (Plant::NotesNeverWritten, "words"),
        (Plant::VictimsReplacedAtOnce, "evictions"),
    ];
    for (plant, rule) in plants {
        let is_caught =
            |&seed: &u64| History::new(seed, Some(plant)).run().is_err_and(|why| why.starts_with(rule));
        // The scheduler clears most nominations by itself, so few histories show one that is never withdrawn.
        let seed = (0..10 * HISTORIES).find(is_caught);
        println!("{plant:?} is caught by seed {seed:?}");
        assert!(seed.is_some(), "{plant:?} was not caught");
    }
}

struct History {
    simulation: Simulation,
    settings: Value,
    max_wait: &'static str,
}

impl History {
    fn new(seed: u64, plant: Option<Plant>) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let placement = if random.random_bool(0.75) { "Pack" } else { "Scheduler" };
        let rebalance = if seed % 4 == 3 { "Breaches" } else { "Never" };
        let lending = seed % 3 == 1;
        let mut settings = json!({
            "placement": placement, "preemption": random.random_bool(0.5), "rebalance": rebalance, "lending": lending,
        });
        if random.random_bool(0.3) {
            settings["maxBusyPerGpu"] = random.random_range(0..=2).into();
        }
        let sizes = [(1, 4), (1, 4), (1, 4), (1, 4), (1, 4), (2, 2), (2, 3), (4, 2)];
        let sizes = (0..random.random_range(2..=NODES.len()))
            .map(|_| *sizes.choose(&mut random).expect("there are sizes"));
        let mut cluster = Cluster::new(Arc::default(), sizes.collect::<Vec<_>>());
        for node in &mut cluster.nodes {
            node.devices = random.random_range(0..=2);
            if lending && random.random_bool(0.8) {
                node.lend();
            }
        }
        if random.random_bool(0.15) {
            cluster.nodes[0].pod_limit = 3;
        }
        let faults = Faults {
            watch_lag: *[0, 1, 4, 12].choose(&mut random).expect("there are lags"),
            call_time: random.random_range(0..=6),
            failed_calls: *[0.0, 0.05, 0.3].choose(&mut random).expect("there are shares"),
            foreign_refusals: if random.random_bool(0.3) { 0.1 } else { 0.0 },
            forbidden: match random.random_range(0..12) {
                0 => Some(|action| matches!(action, Action::Mark { .. })),
                1 => Some(|action| matches!(action, Action::Eviction { .. })),
                // With neither nominations nor markers, nothing could steer a pod.
                2 if cluster.nodes[0].pod_limit > 3 => {
                    Some(|action| matches!(action, Action::Nominate { .. }))
                }
                _ => None,
            },
            eviction_time: Duration::ZERO,
            plant,
        };
        let max_wait = if random.random_bool(0.25) { "5s" } else { "Forever" };
        let mut history =
            Self { simulation: Simulation { faults, ..Simulation::new(seed, cluster) }, settings, max_wait };
        history.set_budget(3.0);
        history
    }

    fn set_budget(&mut self, max_df: f64) {
        let budget = json!({ "maxDF": max_df, "maxWait": self.max_wait });
        self.simulation.cluster.rules = rules(
            &[("agent", budget), ("server", json!({ "maxDF": 8, "maxWait": self.max_wait }))],
            &self.settings,
        );
    }

    fn run(&mut self) -> Result<(), String> {
        for _ in 0..TURMOIL_TICKS {
            if self.simulation.random.random_bool(0.08) {
                self.disturb();
            }
            self.simulation.tick();
        }
        let simulation = &mut self.simulation;
        if simulation.random.random_bool(0.2) {
            simulation.cluster.is_paused = true;
            simulation.note("tailgate is paused".into());
            return settle(simulation, 30);
        }
        (simulation.faults.failed_calls, simulation.faults.foreign_refusals) = (0.0, 0.0);
        let (evictions, calmed) = (simulation.cluster.evictions, simulation.now);
        let settled = settle(simulation, SETTLING);
        // Each waiting pod may clear a node for itself, and one more in vain.
        let most = simulation
            .cluster
            .workloads
            .iter()
            .filter(|w| w.inputs.priority > 0 || self.settings["lending"] == true)
            .map(|w| 4 * (w.replicas + 1));
        // A breach moves each pod once at most.
        let moves = if self.settings["rebalance"] == "Never" { 0 } else { simulation.cluster.pods.len() };
        if simulation.cluster.evictions - evictions > most.sum::<usize>() + moves {
            return Err(format!("evictions: {} do not end", simulation.cluster.evictions));
        }
        settled?;
        simulation.evicted_in_vain(calmed).map_or(Ok(()), Err)?;
        simulation.cluster.workloads.iter_mut().for_each(|workload| workload.replicas = 0);
        settle(simulation, 45)
    }

    fn disturb(&mut self) {
        let Simulation { random, cluster, now, .. } = &mut self.simulation;
        let nodes = &NODES[..cluster.nodes.len()];
        match random.random_range(0..20) {
            0..7 if cluster.workloads.len() < 7 => {
                let kinds =
                    [Workload::agent, Workload::agent, Workload::batch, Workload::batch, Workload::large];
                let of_lending = [
                    Workload::server,
                    Workload::server,
                    Workload::yielding,
                    Workload::yielding,
                    Workload::yielding,
                ];
                let kind = [kinds, of_lending]
                    [usize::from(self.settings["lending"] == true && random.random_bool(0.7))];
                let mut workload =
                    kind[random.random_range(0..kind.len())](&format!("w{}", cluster.workloads.len()))
                        .times(random.random_range(1..=4))
                        .priority(if random.random_bool(0.25) { 10 } else { 0 });
                let node = nodes[random.random_range(0..nodes.len())];
                match random.random_range(0..22) {
                    0 => workload.volume_on = Some(Vec::new()),
                    1 => workload.volume_on = nodes.choose(random).map(|&node| vec![node]),
                    2 => workload.cpus = random.random_range(8..=20),
                    3 | 4 => workload.prefers = nodes.choose(random).copied(),
                    5 | 6 => workload.scheduling.depends_on_other_pods = true,
                    7 => workload = workload.with_volume_on(node),
                    8 => workload = workload.near_a_pod_on(node),
                    9 => workload.needs_device = true,
                    10 => workload.needs_port = true,
                    11 => workload = workload.ganged(),
                    12 | 13
                        if workload.inputs.declared.rate.is_some_and(|rate| rate.per_second().is_some()) =>
                    {
                        workload.inputs.declared.rate =
                            Rate::paced(f64::from(random.random_range(1..=4u8)) * 40.0);
                    }
                    _ => {}
                }
                cluster.workloads.push(workload);
            }
            0..11 => {
                let Some(uid) = cluster.pods.choose(random).map(|stored| stored.pod.uid.clone()) else {
                    return;
                };
                cluster.delete(&uid, *now);
            }
            11..15 if !cluster.workloads.is_empty() => {
                let position = random.random_range(0..cluster.workloads.len());
                cluster.workloads[position].replicas = random.random_range(0..=4);
            }
            15 => {
                let position = random.random_range(0..nodes.len());
                let taints = &mut Arc::make_mut(&mut cluster.nodes[position].node).taints;
                *taints = if taints.is_empty() { vec![Taint::cordon()] } else { Vec::new() };
                cluster.events += 1;
            }
            16 => {
                let max_df = *[1.0, 3.0, 3.0, 40.0].choose(random).expect("there are limits");
                self.set_budget(max_df);
            }
            17 => {
                let gap = Duration::from_millis(random.random_range(0..3_000));
                self.simulation.change_leader(gap);
            }
            18 => cluster.disruptions = random.random_bool(0.3).then_some(1),
            _ => {}
        }
    }
}

/// Runs until nothing has been wrong for 3 s on end.
fn settle(simulation: &mut Simulation, seconds: u64) -> Result<(), String> {
    let (mut calm, mut last) = (0, String::new());
    let took = simulation.run_until(seconds, |simulation| {
        match simulation.unsettled() {
            Some(why) => (calm, last) = (0, why),
            None => calm += 1,
        }
        calm >= 60
    });
    simulation.violation.clone().or(took.is_none().then_some(last)).map_or(Ok(()), Err)
}
