//! The controller moves running pods.
//!
//! `PODS=500 TURNOVERS=10 cargo test -p tailgate-plan --test simulation turnovers -- --nocapture` prints the
//! figures for a large fleet.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IteratorRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use tailgate_api::budget::Budget;
use tailgate_model::Catalog;
use tailgate_plan::Action;
use tailgate_verdict::rules::Rules;

use crate::{
    Simulation,
    fleets::Fleet,
    setting,
    situations::{cluster, on},
    workload::{Workload, rules},
};

/// The workloads share n00, and then the agents get a budget.
fn breached(workloads: Vec<Workload>, mut settings: Value) -> Simulation {
    settings["maxBusyPerGpu"] = 0.into();
    let mut simulation = cluster(4, settings.clone());
    simulation.cluster.nodes[0].devices = 4;
    simulation.cluster.rules = rules(&[("other", json!({ "maxDF": 3 }))], &settings);
    simulation.apply(workloads.into_iter().map(|workload| on("n00", workload)));
    assert_eq!(simulation.cluster.on(&"n00".into()).count(), simulation.cluster.pods.len());
    simulation.cluster.rules = rules(&[("agent", json!({ "maxDF": 3, "maxWait": "Forever" }))], &settings);
    simulation
}

fn breaches() -> Value {
    json!({ "rebalance": "Breaches" })
}

fn elsewhere(workload: Workload) -> Workload {
    workload.in_namespace("other")
}

fn has_said(simulation: &Simulation, words: &str) -> usize {
    simulation.log.iter().filter(|line| line.contains(words)).count()
}

fn assert_at_rest(simulation: &Simulation, evictions: usize) {
    let state = (simulation.cluster.evictions, simulation.unsettled(), &simulation.violation);
    assert_eq!(state, (evictions, None, &None), "{}", simulation.log.join("\n"));
}

#[test]
fn a_breach_ends_with_the_fewest_evictions_and_only_where_asked() {
    let workloads = || vec![Workload::agent("a"), Workload::agent("b"), Workload::batch("batch")];
    for placement in ["Pack", "Scheduler"] {
        let mut simulation =
            breached(workloads(), json!({ "rebalance": "Breaches", "placement": placement }));
        simulation.run_for(60);
        assert_eq!(simulation.nodes_of("batch"), "n01");
        assert_at_rest(&simulation, 1);
    }
    for (settings, told) in [(json!({}), 0), (json!({ "rebalance": "Breaches", "mode": "Audit" }), 1)] {
        let mut simulation = breached(workloads(), settings);
        simulation.run_for(60);
        assert_eq!(has_said(&simulation, "it would move to n01"), told);
        assert_at_rest(&simulation, 0);
    }
}

#[test]
fn a_budget_moves_only_its_own_namespaces_pods() {
    let workloads = vec![Workload::agent("a"), Workload::agent("b"), elsewhere(Workload::batch("batch"))];
    let mut simulation = breached(workloads, breaches());
    simulation.run_for(60);
    assert_eq!(["a", "b", "batch"].map(|name| simulation.nodes_of(name)), ["n01", "n01", "n00"]);
    assert_at_rest(&simulation, 2);
}

#[test]
fn a_pod_that_came_in_unchecked_moves_whatever_its_namespace() {
    let mut simulation = cluster(2, breaches());
    simulation.apply([on("n00", Workload::agent("agent"))]);
    simulation.cluster.is_paused = true;
    simulation.apply([on("n00", elsewhere(Workload::batch("batch").priority(5)))]);
    simulation.cluster.is_paused = false;
    simulation.run_for(30);
    assert_eq!(["agent", "batch"].map(|name| simulation.nodes_of(name)), ["n00", "n01"]);
    assert_at_rest(&simulation, 1);
}

#[test]
fn a_disruption_budget_is_honoured_and_no_claim_waits_for_it() {
    let mut simulation = breached(vec![Workload::agent("agent"), Workload::batch("batch")], breaches());
    simulation.cluster.disruptions = Some(0);
    simulation.run_for(100);
    assert_at_rest(&simulation, 0);
    assert_eq!(simulation.calls(|action| matches!(action, Action::Claim { .. })), 0);
    simulation.cluster.disruptions = None;
    simulation.run_for(60);
    assert_at_rest(&simulation, 1);
}

#[test]
fn the_next_pod_of_a_workload_waits_until_the_replacement_is_ready() {
    let mut pinned = vec![Workload::batch("batch").times(2), Workload::agent("agent")];
    pinned[1].scheduling.do_not_disrupt = true;
    let mut simulation = breached(pinned, breaches());
    simulation.cluster.starts_nothing = true;
    simulation.run_for(30);
    simulation.change_leader(Duration::ZERO);
    simulation.run_for(60);
    assert_eq!((&*simulation.nodes_of("batch"), simulation.cluster.evictions), ("n00 n01", 1));
    simulation.cluster.starts_nothing = false;
    simulation.run_for(30);
    assert_eq!(simulation.nodes_of("batch"), "n01 n01");
    assert_at_rest(&simulation, 2);
}

#[test]
fn moves_keep_to_their_rate() {
    let agents = ["a", "b", "c"].map(Workload::agent).into_iter();
    let workloads = agents.chain([elsewhere(Workload::batch("batch"))]).collect();
    let mut simulation = breached(workloads, json!({ "rebalance": "Breaches", "movesPerMinute": 2 }));
    simulation.run_for(55);
    assert_at_rest(&simulation, 2);
    simulation.run_for(30);
    assert_at_rest(&simulation, 3);
}

#[test]
fn moving_stops_when_a_replacement_does_not_take_its_place() {
    let tied = |name| Workload { volume_on: Some(vec!["n00"]), ..Workload::batch(name) };
    let mut workloads = vec![tied("batch").times(2), Workload::agent("agent")];
    workloads[1].scheduling.do_not_disrupt = true;
    let mut simulation = breached(workloads, breaches());
    simulation.run_for(1500);
    assert_eq!((has_said(&simulation, "failed: no replacement came"), simulation.cluster.evictions), (1, 1));
    assert!(
        simulation
            .cluster
            .nodes
            .iter()
            .all(|node| node.claims.iter().all(|claim| claim.replaced().is_none()))
    );
}

#[test]
fn a_pod_that_is_tied_to_its_node_stays() {
    let mut pinned = Workload::agent("agent");
    pinned.scheduling.is_pinned = true;
    for agent in [
        Workload { needs_device: true, ..Workload::agent("agent") },
        Workload::agent("agent").with_volume_on("n00"),
        Workload::agent("agent").near_a_pod_on("n00"),
        Workload::agent("agent").times(2).ganged(),
        pinned,
    ] {
        let mut simulation = breached(vec![agent, elsewhere(Workload::batch("batch"))], breaches());
        simulation.run_for(30);
        assert_at_rest(&simulation, 0);
    }
}

#[test]
fn a_job_is_the_last_to_move() {
    let mut job = Workload::batch("job");
    job.inputs.owner.as_mut().expect("it has one").kind = "Job".into();
    let mut simulation = breached(vec![Workload::agent("agent"), job], breaches());
    simulation.run_for(30);
    assert_eq!(["agent", "job"].map(|name| simulation.nodes_of(name)), ["n01", "n00"]);
}

#[test]
fn nobody_is_moved_while_a_profile_or_a_label_is_missing() {
    let mut simulation = cluster(4, breaches());
    let light = Workload::new("light", "light", json!({ "class": "search", "rate": 1 }));
    simulation.apply([on("n00", Workload::agent("agent").times(2)), on("n00", light)]);
    let (rules, node) = (simulation.cluster.rules.clone(), simulation.cluster.nodes[0].node.clone());
    let budgets = rules.budgets().map(|budget| Budget::clone(budget));
    simulation.cluster.rules = Arc::new(Rules::new(Catalog::default(), budgets, rules.settings().clone()));
    simulation.run_for(10);
    simulation.cluster.rules = rules;
    Arc::make_mut(&mut simulation.cluster.nodes[0].node).pools[0].models.clear();
    simulation.run_for(10);
    simulation.cluster.nodes[0].node = node;
    assert_at_rest(&simulation, 0);
}

#[test]
fn the_team_whose_budget_understated_a_pod_is_the_one_that_moves() {
    let mut simulation = cluster(2, breaches());
    let describing = json!({ "maxDF": 100, "workload": { "gpuMemory": "1Gi" } });
    simulation.cluster.rules = rules(&[("large", describing)], &breaches());
    simulation.apply([on("n00", Workload::large("understated"))]);
    simulation.apply([on("n00", elsewhere(Workload::large("innocent")))]);
    simulation.cluster.rules = rules(&[("agent", json!({ "maxDF": 3 }))], &breaches());
    simulation.run_for(30);
    assert_eq!(["understated", "innocent"].map(|name| simulation.nodes_of(name)), ["n01", "n00"]);
}

#[test]
fn a_leader_that_is_lost_at_any_moment_of_a_move_causes_no_second_eviction() {
    for ticks in 0..80 {
        let mut simulation = breached(vec![Workload::agent("agent"), Workload::batch("batch")], breaches());
        (simulation.faults.call_time, simulation.faults.watch_lag) = (6, ticks % 5);
        (0..ticks).for_each(|_| simulation.tick());
        simulation.change_leader(Duration::from_millis(ticks as u64 % 3 * 1500));
        simulation.run_for(50);
        assert_ne!(simulation.nodes_of("agent"), simulation.nodes_of("batch"), "after {ticks} ticks");
        assert_at_rest(&simulation, 1);
    }
}

#[test]
fn packing_frees_nodes_keeps_a_service_on_two_and_then_rests() {
    let mut simulation = cluster(6, json!({ "placement": "Scheduler", "rebalance": "Packing" }));
    simulation.apply([Workload::agent("agent").times(3), Workload::batch("batch").times(3)]);
    assert_eq!(in_use(&simulation), 6);
    simulation.run_for(400);
    assert_eq!(simulation.nodes_of("agent").split(' ').unique().count(), 2);
    assert_eq!(in_use(&simulation), 3);
    assert_at_rest(&simulation, 3);
}

fn in_use(simulation: &Simulation) -> usize {
    simulation.cluster.pods.iter().filter_map(|stored| stored.pod.node.as_ref()).unique().count()
}

#[test]
fn after_turnovers_the_fleet_is_as_tight_as_a_fresh_plan() {
    let (pods, turnovers) = (setting("PODS").unwrap_or(50) as usize, setting("TURNOVERS").unwrap_or(2));
    let seed = setting("SEED").unwrap_or(1);
    let run = |rebalance| {
        let settings = json!({ "rebalance": rebalance, "movesPerMinute": 60, "maxBusyPerGpu": 0 });
        let mut fleet = Fleet::new(seed, pods / 25 + 3..=pods / 25 + 3, &settings);
        let (mut simulation, count) = (fleet.cluster(pods * 3 / 5), fleet.workloads.len());
        fleet.workloads.iter_mut().for_each(|workload| workload.replicas = pods / count);
        simulation.cluster.workloads = fleet.workloads.clone();
        simulation.run_for(pods as u64 / 20 + 20);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        for _ in 0..turnovers {
            turn_over(&mut simulation, &mut random);
            simulation.run_for(if rebalance == "Never" { 10 } else { 240 });
        }
        assert_eq!((simulation.cluster.waiting().count(), &simulation.violation), (0, &None));
        fleet.workloads = simulation.cluster.workloads.clone();
        (in_use(&simulation), fleet.planned(pods).0, simulation.cluster.evictions)
    };
    let ((without, ..), (with, fresh, moves)) = (run("Never"), run("Packing"));
    println!(
        "{pods} pods, {turnovers} turnovers: {without} GPUs; with {moves} moves {with}; a fresh plan {fresh}"
    );
    assert!(with <= fresh + fresh.div_ceil(10) && with <= without);
}

/// As many pods as there are end, each at random, and as many begin. Each turnover favours other workloads.
fn turn_over(simulation: &mut Simulation, random: &mut Xoshiro256PlusPlus) {
    let workloads = &simulation.cluster.workloads;
    let lots =
        (0..workloads.len()).flat_map(|workload| vec![workload; random.random_range(1..=4)]).collect_vec();
    for _ in 0..workloads.iter().map(|workload| workload.replicas).sum() {
        let cluster = &mut simulation.cluster;
        let shares = cluster.workloads.iter().enumerate().filter(|(_, workload)| workload.replicas > 2);
        let shares = shares.flat_map(|(position, workload)| vec![position; workload.replicas]).collect_vec();
        let (shrinks, grows) =
            (shares[random.random_range(0..shares.len())], lots[random.random_range(0..lots.len())]);
        let name = cluster.workloads[shrinks].name.clone();
        let ending = cluster.of(&name).choose(&mut simulation.random).map(|stored| stored.pod.uid.clone());
        ending.inspect(|uid| cluster.delete(uid, simulation.now));
        cluster.workloads[shrinks].replicas -= 1;
        cluster.workloads[grows].replicas += 1;
        // Slowly enough that most pods are planned alone.
        (0..6).for_each(|_| simulation.tick());
    }
}
