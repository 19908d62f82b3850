//! Situations in which a pod is evicted for another, or must not be.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tailgate_plan::{Action, EvictionCall};
use tailgate_verdict::words::Ruling;

use crate::{
    situations::{cluster, on},
    workload::Workload,
};

fn is_dry_run(action: &Action) -> bool {
    matches!(action, Action::Eviction { call: EvictionCall::DryRun(_), .. })
}

#[test]
fn a_pod_without_its_volume_evicts_nobody_and_is_told_why() {
    let mut cluster = cluster(2, json!({ "preemption": true }));
    cluster.apply([on("n00", Workload::batch("one")), on("n01", Workload::batch("two"))]);
    cluster.apply([Workload { volume_on: Some(Vec::new()), ..Workload::agent("agent").priority(1) }]);
    cluster.run_for(300);
    let (ruling, words) = cluster.words_of("agent");
    assert_eq!((ruling, cluster.cluster.evictions), (Ruling::Held, 0));
    assert!(words.contains("allows 3") && words.contains("persistentvolumeclaim not found"), "{words}");
}

#[test]
fn pods_are_evicted_only_from_a_node_that_the_scheduler_would_take() {
    let urgent = || Workload::agent("agent").priority(1);
    let cases = [
        urgent().with_volume_on("n39"),
        urgent().near_a_pod_on("n39"),
        Workload { needs_device: true, ..urgent() },
        Workload { needs_port: true, ..urgent() },
    ];
    for urgent in cases {
        let mut cluster = cluster(40, json!({ "preemption": true, "maxBusyPerGpu": 1 }));
        cluster.cluster.nodes[39].devices = 1;
        let listener =
            Workload::new("listener", "light", json!({ "class": "fft", "rate": 1, "gpuMemory": "60%" }));
        cluster.apply([Workload { needs_port: true, ..listener.times(39).priority(1) }]);
        cluster.apply([Workload::batch("batch").times(40)]);
        cluster.apply([urgent]);
        cluster.run_for(15);
        assert_eq!(
            (&*cluster.nodes_of("agent"), cluster.cluster.evictions, &cluster.violation),
            ("n39", 1, &None)
        );
    }
}

#[test]
fn one_eviction_serves_all_the_pods_that_it_makes_room_for() {
    let mut cluster = cluster(5, json!({ "preemption": true, "maxBusyPerGpu": 1 }));
    cluster.apply([Workload::batch("batch").times(5)]);
    let agent = Workload::new("agent", "agent", json!({ "class": "fft", "rate": 200, "gpuMemory": "45%" }));
    cluster.cluster.workloads.push(agent.times(5).priority(1));
    cluster.run_until(40, |simulation| {
        !simulation.nodes_of("agent").contains('-') && simulation.cluster.evictions > 0
    });
    assert!(!cluster.nodes_of("agent").contains('-'));
    assert_eq!(cluster.cluster.evictions, 3);
    assert!(!cluster.log.iter().any(|line| line.contains("kept for this pod")));
}

#[test]
fn evictions_stop_after_one_in_vain() {
    let mut cluster = cluster(3, json!({ "preemption": true }));
    cluster.apply([
        on("n00", Workload::batch("a")),
        on("n01", Workload::batch("b")),
        on("n02", Workload::batch("c").times(2)),
    ]);
    cluster.apply([Workload { volume_on: Some(vec!["n02"]), ..Workload::agent("agent").priority(1) }]);
    cluster.run_for(600);
    assert_eq!(cluster.cluster.evictions, 1);
    assert!(cluster.words_of("agent").1.contains("No more are evicted"), "{:?}", cluster.words_of("agent"));
}

#[test]
fn the_place_is_kept_while_a_disruption_budget_protects_the_last_victim() {
    let mut cluster = cluster(1, json!({ "preemption": true }));
    cluster.apply([Workload::batch("batch").times(2)]);
    cluster.cluster.workloads.push(Workload::agent("agent").priority(1));
    cluster.run_until(10, |simulation| simulation.cluster.evictions == 1).expect("one is evicted");
    cluster.cluster.disruptions = Some(0);
    cluster.run_for(60);
    assert_eq!((&*cluster.nodes_of("batch"), &*cluster.nodes_of("agent")), ("- n00", "-"));
    cluster.cluster.disruptions = None;
    cluster.run_for(30);
    assert_eq!((&*cluster.nodes_of("agent"), cluster.cluster.evictions), ("n00", 2));
}

#[test]
fn an_eviction_is_judged_again_when_the_node_changes_during_its_dry_run() {
    let mut cluster = cluster(1, json!({ "preemption": true }));
    cluster.faults.eviction_time = Duration::from_secs(3);
    cluster.apply([Workload::batch("batch")]);
    cluster.cluster.workloads.push(Workload::agent("agent").priority(1));
    cluster.run_until(10, |simulation| simulation.calls(is_dry_run) > 0).expect("it asks");
    // A pod of the agent's priority that names the node.
    cluster.cluster.workloads.push(Workload::batch("peer").priority(1));
    cluster.run_controllers();
    let peer = cluster.cluster.of("peer").next().expect("it was created").pod.uid.clone();
    Arc::make_mut(&mut cluster.cluster.pod_mut(&peer).expect("it exists").pod).node = Some("n00".into());
    cluster.run_for(60);
    assert_eq!(cluster.cluster.evictions, 0);
}

#[test]
fn a_missing_right_to_evict_is_told_to_the_pod() {
    let mut cluster = cluster(1, json!({ "preemption": true }));
    cluster.faults.forbidden = Some(is_dry_run);
    cluster.apply([Workload::batch("batch")]);
    cluster.apply([Workload::agent("agent").priority(1)]);
    assert!(cluster.words_of("agent").1.contains("would evict for it, and cannot: forbidden"));
}

#[test]
fn a_slow_eviction_delays_no_other_pod() {
    let mut cluster = cluster(2, json!({ "preemption": true }));
    cluster.faults.eviction_time = Duration::from_secs(9);
    cluster.apply([on("n00", Workload::batch("one")), on("n01", Workload::batch("two").priority(1))]);
    cluster.apply([Workload::agent("agent").priority(1)]);
    cluster.cluster.workloads.push(Workload::batch("other"));
    let took = cluster.run_until(30, |simulation| simulation.nodes_of("other") == "n01");
    assert!(took.is_some_and(|took| took < Duration::from_secs(1)), "{took:?}");
}

#[test]
fn a_new_leader_finishes_an_eviction_without_a_second() {
    let mut cluster = cluster(2, json!({ "preemption": true }));
    cluster.apply([on("n00", Workload::batch("one")), on("n01", Workload::batch("two"))]);
    cluster.cluster.workloads.push(Workload::agent("agent").priority(1));
    cluster.run_until(10, |simulation| simulation.cluster.evictions == 1).expect("one is evicted");
    cluster.change_leader(Duration::from_secs(6));
    cluster.run_for(30);
    assert_eq!(
        (&*cluster.nodes_of("agent"), cluster.cluster.evictions, cluster.unsettled()),
        ("n00", 1, None)
    );
}
