//! Jobs that yield borrow the servers' GPUs, and give them back.

use std::{collections::HashMap, time::Duration};

use serde_json::{Value, json};
use tailgate_api::Name;

use crate::{
    Simulation,
    cluster::Cluster,
    workload::{Workload, rules},
};

fn lending(nodes: impl IntoIterator<Item = (u32, u32)>, mut settings: Value) -> Simulation {
    settings["lending"] = true.into();
    let budgets = [
        ("server", json!({ "maxDF": 8, "maxWait": "Forever" })),
        ("private", json!({ "maxDF": 3, "maxWait": "Forever", "lend": "Never" })),
    ];
    let mut cluster = Cluster::new(rules(&budgets, &settings), nodes);
    cluster.nodes.iter_mut().for_each(|node| node.lend());
    Simulation::new(0, cluster)
}

#[test]
fn a_job_goes_where_it_runs_fastest() {
    let mut simulation = lending([(1, 4); 3], json!({}));
    let at = |name, rate: u32| {
        Workload::new(name, "server", json!({ "class": "fft", "rate": rate, "gpuMemory": "52%" }))
    };
    simulation.apply([at("busy", 300)]);
    simulation.apply([at("idle", 10)]);
    for (name, node) in [("first", "n02"), ("second", "n01"), ("third", "n00")] {
        simulation.apply([Workload::yielding(name)]);
        assert_eq!(simulation.nodes_of(name), node, "{name}");
    }
}

#[test]
fn the_fewest_jobs_are_evicted_for_a_server_that_may_have_its_gpu_back() {
    let private = Workload::new("new", "private", json!({ "class": "fft", "rate": 200, "gpuMemory": "1Gi" }));
    let budgeted_batch =
        Workload::new("new", "server", json!({ "class": "gemm8k", "rate": "max", "gpuMemory": "40%" }));
    let bounded = json!({ "namespaceBounds": { "*": { "closedGpus": 0 } } });
    for (case, replicas, settings, newcomer, evictions) in [
        ("memory", 4, json!({}), Workload::server("new"), 1),
        ("a slot", 2, json!({}), Workload::server("new"), 1),
        ("no job yields to it", 4, json!({}), private, 2),
        ("a lower priority", 4, json!({}), Workload::server("new").priority(-1), 0),
        ("no budget", 4, json!({}), Workload::large("new").priority(1), 0),
        ("batch work", 4, json!({}), budgeted_batch, 0),
        ("past closedGpus", 4, bounded, Workload::server("new"), 0),
    ] {
        let mut simulation = lending([(1, replicas)], settings);
        let mut job = Workload::yielding("job").times(2);
        job.scheduling.do_not_disrupt = true;
        simulation.apply([job]);
        simulation.apply([newcomer]);
        simulation.run_for(30);
        let found =
            (simulation.cluster.evictions, simulation.nodes_of("new") == "n00", simulation.unsettled());
        assert_eq!(found, (evictions, evictions > 0, None), "{case}");
    }
}

#[test]
fn a_server_goes_before_a_job_that_has_waited_longer() {
    let mut simulation = lending([(1, 1)], json!({}));
    simulation.apply([Workload::large("first")]);
    simulation.apply([Workload::yielding("job")]);
    simulation.apply([Workload::server("server")]);
    simulation.scale("first", 0);
    simulation.run_for(15);
    assert_eq!([simulation.nodes_of("server"), simulation.nodes_of("job")], ["n00", "-"]);
    // The scheduler may give the job the slot before the planner sees that it is free.
    assert!(simulation.cluster.evictions <= 1);
}

/// Each hour is played until all is at rest, and the rest of it is skipped.
#[test]
fn no_server_waits_long_for_a_job_on_a_day_with_a_morning_peak() {
    const SERVERS: [usize; 24] =
        [4, 4, 4, 4, 4, 4, 6, 16, 44, 48, 40, 32, 36, 40, 32, 28, 24, 30, 20, 12, 8, 6, 4, 4];
    let mut simulation = lending([(4, 4); 6], json!({}));
    simulation.cluster.grace = Duration::from_secs(30);
    (simulation.faults.watch_lag, simulation.faults.call_time) = (2, 3);
    simulation.cluster.workloads =
        vec![Workload::server("server").times(0), Workload::yielding("job").times(60)];
    let (mut waits, mut needed) = (HashMap::<Name, Duration>::new(), 0);
    for (hour, servers) in SERVERS.into_iter().enumerate() {
        needed += servers.saturating_sub(simulation.cluster.of("server").count()) * usize::from(hour > 0);
        simulation.scale("server", servers);
        simulation.run_until(50, |simulation| {
            for stored in simulation.cluster.of("server").filter(|stored| stored.pod.node.is_none()) {
                let created = stored.pod.created.expect("it exists");
                waits.insert(stored.pod.uid.clone(), simulation.now.duration_since(created).unsigned_abs());
            }
            false
        });
        assert_eq!((simulation.unsettled(), &simulation.violation), (None, &None), "at {hour}:00");
        let running = simulation.cluster.pods.iter().filter(|stored| stored.pod.node.is_some()).count();
        assert_eq!(running, 48, "at {hour}:00, jobs fill what the servers leave");
        simulation.now += Duration::from_secs(3550);
    }
    let longest = waits.values().max().expect("servers came");
    println!(
        "{} servers, {} evictions; the longest wait is {longest:?}",
        waits.len(),
        simulation.cluster.evictions
    );
    assert!(*longest <= simulation.cluster.grace + Duration::from_secs(10));
    assert_eq!(simulation.cluster.evictions, needed);
}
