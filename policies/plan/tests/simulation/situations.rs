//! One situation each. Nodes have one GPU of four replicas, and a batch job takes an agent over its budget.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tailgate_api::{
    pod::{Pod, Strength},
    resources::Resources,
};
use tailgate_model::Predictor;
use tailgate_plan::{Action, Outcome, Planner};
use tailgate_verdict::{
    judge::{Breach, Judge},
    words::Ruling,
    world::{Capacity, NodeState, WaitingPod, World},
};

use crate::{
    Simulation,
    cluster::{Cluster, StoredNode},
    workload::{Workload, rules},
};

/// Batch jobs are stacked, unless the settings say otherwise.
pub fn cluster(nodes: usize, mut settings: Value) -> Simulation {
    settings.as_object_mut().expect("they are an object").entry("maxBusyPerGpu").or_insert(0.into());
    let rules = rules(&[("agent", json!({ "maxDF": 3, "maxWait": "Forever" }))], &settings);
    Simulation::new(0, Cluster::new(rules, vec![(1, 4); nodes]))
}

impl Simulation {
    /// Adds workloads together, and lets 5 s pass.
    pub fn apply(&mut self, workloads: impl IntoIterator<Item = Workload>) {
        self.cluster.workloads.extend(workloads);
        self.run_for(5);
    }

    pub fn scale(&mut self, name: &str, replicas: usize) {
        self.cluster
            .workloads
            .iter_mut()
            .filter(|w| *w.name == *name)
            .for_each(|workload| workload.replicas = replicas);
    }

    /// The sorted nodes of the workload's pods, with `-` for each that waits.
    pub fn nodes_of(&self, name: &str) -> String {
        self.cluster.of(name).map(|stored| stored.pod.node.as_deref().unwrap_or("-")).sorted().join(" ")
    }

    pub fn words_of(&self, name: &str) -> (Ruling, String) {
        let waiting = self.cluster.of(name).find(|stored| stored.pod.node.is_none()).expect("a pod waits");
        waiting.note.as_ref().map(|(ruling, text)| (*ruling, text.to_string())).expect("it has words")
    }

    pub fn calls(&self, counts: fn(&Action) -> bool) -> usize {
        self.server.made.iter().filter(|(_, action)| counts(action)).count()
    }
}

pub fn is_nomination(action: &Action) -> bool {
    matches!(action, Action::Nominate { .. })
}

fn is_marker(action: &Action) -> bool {
    matches!(action, Action::Mark { .. })
}

pub fn on(node: &'static str, workload: Workload) -> Workload {
    Workload { prefers: Some(node), ..workload }
}

#[test]
fn pods_are_packed_and_a_service_keeps_two_nodes() {
    let mut cluster = cluster(6, json!({}));
    cluster.apply([Workload::agent("agent").times(3), Workload::batch("batch").times(4)]);
    assert_eq!(cluster.nodes_of("agent"), "n00 n00 n01");
    assert_eq!(cluster.nodes_of("batch"), "n02 n02 n02 n02");
    assert_eq!(cluster.calls(is_marker), 0, "a nominated pod needs no marker");
}

#[test]
fn a_service_gives_up_its_second_node_for_a_pod_that_would_wait() {
    let mut cluster = cluster(2, json!({}));
    cluster.apply([Workload::agent("agent").times(2), Workload::batch("batch")]);
    assert_eq!((&*cluster.nodes_of("agent"), &*cluster.nodes_of("batch")), ("n00 n00", "n01"));
}

#[test]
fn wishes_come_before_packing() {
    let mut cluster = cluster(4, json!({}));
    let mut apart = Workload::batch("apart").times(2);
    apart.scheduling.apart = Some(Strength::Preferred);
    let mut spread = Workload::batch("spread");
    spread.scheduling.depends_on_other_pods = true;
    cluster.apply([apart, on("n03", Workload::batch("choosy"))]);
    assert_eq!((&*cluster.nodes_of("apart"), &*cluster.nodes_of("choosy")), ("n00 n03", "n03"));
    cluster.apply([spread]);
    assert_eq!((&*cluster.nodes_of("spread"), cluster.calls(is_nomination)), ("n01", 3));
}

#[test]
fn replicas_that_prefer_different_nodes_may_take_each_others_places() {
    let mut cluster = cluster(2, json!({}));
    let mut large = Workload::large("large");
    large.scheduling.other_scheduler = true;
    for (replicas, node) in [(1, "n01"), (2, "n00"), (3, "n00")] {
        cluster.cluster.workloads = vec![on(node, large.clone().times(replicas))];
        cluster.run_controllers();
    }
    // The markers cannot tell the first two apart, and their scheduler sends the first to the second's place.
    cluster.run_for(5);
    let nodes = cluster.cluster.of("large").map(|stored| stored.pod.node.as_deref()).collect_vec();
    assert_eq!(nodes, [Some("n00"), Some("n01"), None]);
}

#[test]
fn a_pod_that_is_packed_keeps_its_place_beside_one_that_is_not() {
    let mut cluster = cluster(1, json!({}));
    let mut spread = Workload::batch("spread").times(4);
    spread.scheduling.depends_on_other_pods = true;
    cluster.apply([Workload::batch("packed").times(2), spread]);
    assert_eq!((&*cluster.nodes_of("packed"), &*cluster.nodes_of("spread")), ("n00 n00", "- - n00 n00"));
}

#[test]
fn busy_pods_are_capped_while_a_gpu_is_free() {
    let mut cluster = cluster(2, json!({ "maxBusyPerGpu": 2 }));
    cluster.apply([Workload::batch("batch").times(3)]);
    assert_eq!(cluster.nodes_of("batch"), "n00 n00 n01");
    cluster.apply([Workload::batch("more").times(2)]);
    assert_eq!(cluster.nodes_of("more"), "n00 n01");
}

#[test]
fn nothing_is_nominated_unless_tailgate_packs() {
    let exempt = json!({ "exempt": { "namespaces": ["default"] } });
    let guarded =
        [json!({ "placement": "Scheduler" }), json!({ "mode": "Audit" }), exempt].map(|s| cluster(3, s));
    let without_budgets = Simulation::new(0, Cluster::new(rules(&[], &json!({})), [(1, 4); 3]));
    for mut cluster in guarded.into_iter().chain([without_budgets]) {
        cluster.apply([Workload::batch("batch").times(3)]);
        assert_eq!((&*cluster.nodes_of("batch"), cluster.calls(is_nomination)), ("n00 n01 n02", 0));
    }
}

#[test]
fn room_goes_by_priority_and_then_by_age() {
    for (placement, seed) in ["Pack", "Scheduler"].into_iter().cartesian_product(0..10) {
        let mut cluster = Simulation::new(seed, cluster(1, json!({ "placement": placement })).cluster);
        // Calls overtake each other.
        cluster.faults.call_time = 8;
        cluster.apply([Workload::large("first")]);
        cluster.apply([
            Workload::large("elder"),
            Workload::large("younger"),
            Workload::large("urgent").priority(1),
        ]);
        for (leaves, comes) in ["first", "urgent", "elder", "younger"].into_iter().tuple_windows() {
            cluster.scale(leaves, 0);
            cluster.run_for(15);
            assert_eq!(cluster.nodes_of(comes), "n00", "after {leaves}, with {placement} and seed {seed}");
        }
    }
}

#[test]
fn pods_that_the_scheduler_would_refuse_delay_nobody() {
    let mut cluster = cluster(1, json!({}));
    cluster.apply([Workload::large("first")]);
    cluster.apply([Workload { needs_device: true, ..Workload::large("stuck").times(10) }]);
    cluster.apply([Workload::large("fits")]);
    cluster.scale("first", 0);
    cluster.run_until(5, |simulation| simulation.nodes_of("fits") == "n00").expect("it has its turn at once");
    assert!(cluster.words_of("stuck").0 == Ruling::Held && cluster.violation.is_none());
}

#[test]
fn a_lone_pod_does_not_wait_for_the_burst_of_others() {
    let mut cluster = cluster(70, json!({}));
    cluster.cluster.workloads =
        vec![Workload::batch("urgent").in_namespace("other").times(0), Workload::batch("job").times(250)];
    cluster.run_for(1);
    cluster.scale("urgent", 1);
    let is_bound = |simulation: &Simulation| simulation.nodes_of("urgent").starts_with('n');
    cluster.run_until(1, is_bound).expect("it is bound within a second");
}

#[test]
fn a_neighbour_that_keeps_changing_causes_few_writes() {
    let mut cluster = cluster(1, json!({}));
    cluster.apply([Workload::agent("agent").times(2)]);
    cluster.apply([Workload::batch("held").times(200)]);
    cluster.run_for(20);
    let is_note = |action: &Action| matches!(action, Action::Note { .. });
    let before = cluster.calls(is_note);
    for replicas in [1, 3].into_iter().cycle().take(12) {
        cluster.scale("agent", replicas);
        cluster.run_for(1);
    }
    assert!((1..300).contains(&(cluster.calls(is_note) - before)), "{}", cluster.calls(is_note) - before);
}

#[test]
fn pods_that_cannot_run_do_not_take_the_turn_of_one_that_can() {
    let mut cluster = cluster(1, json!({}));
    cluster.apply([Workload::large("first")]);
    cluster.apply(["a", "b", "c"].map(|name| Workload { cpus: 1_000, ..Workload::large(name) }));
    cluster.apply([Workload::large("fits")]);
    cluster.scale("first", 0);
    let took = cluster.run_until(60, |simulation| simulation.nodes_of("fits") == "n00");
    assert!(took.is_some_and(|took| took < Duration::from_secs(5)), "{took:?}");
}

#[test]
fn the_turn_reaches_a_pod_behind_many_that_let_theirs_pass() {
    let mut cluster = cluster(2, json!({}));
    cluster.apply([on("n00", Workload::large("first")), on("n01", Workload::large("second"))]);
    cluster.apply([Workload { volume_on: Some(vec!["n01"]), ..Workload::large("tied").times(12) }]);
    cluster.apply([Workload::large("fits")]);
    cluster.scale("first", 0);
    cluster.run_until(13 * 16, |simulation| simulation.nodes_of("fits") == "n00").expect("it has its turn");
}

#[test]
fn a_pod_that_let_many_turns_pass_gets_the_next() {
    let mut cluster = cluster(1, json!({}));
    cluster.apply([Workload { volume_on: Some(Vec::new()), ..Workload::large("elder") }]);
    cluster.run_for(400);
    cluster.apply([Workload::large("first")]);
    cluster.run_until(30, |simulation| simulation.nodes_of("first") == "n00").expect("it takes the room");
    cluster.cluster.pods.iter_mut().for_each(|stored| Arc::make_mut(stored).volume_on = None);
    cluster.apply([Workload::large("younger")]);
    cluster.run_for(120);
    cluster.scale("first", 0);
    cluster.run_for(15);
    assert_eq!((&*cluster.nodes_of("elder"), &*cluster.nodes_of("younger")), ("n00", "-"));
}

#[test]
fn a_pod_that_is_kept_off_one_node_by_each_is_held_with_both_causes() {
    let mut cluster = cluster(2, json!({}));
    cluster.apply([on("n00", Workload::agent("agent"))]);
    cluster.apply([Workload { volume_on: Some(vec!["n00"]), ..Workload::batch("batch") }]);
    for _ in 0..30 {
        let (ruling, words) = cluster.words_of("batch");
        assert!(
            ruling == Ruling::Held && words.contains("allows 3") && words.contains("volume node affinity"),
            "{words}"
        );
        assert!(
            cluster.cluster.waiting().all(|stored| stored.nominated.is_none()),
            "an autoscaler would not see it"
        );
        cluster.run_for(7);
    }
    cluster.scale("agent", 0);
    cluster.run_for(15);
    assert_eq!(cluster.nodes_of("batch"), "n00");
}

#[test]
fn a_pod_that_markers_cannot_steer_is_nominated() {
    for placement in ["Pack", "Scheduler"] {
        let mut cluster = cluster(2, json!({ "placement": placement }));
        cluster.faults.forbidden = Some(is_marker);
        cluster.apply([on("n00", Workload::agent("agent"))]);
        cluster.apply([on("n00", Workload::batch("batch"))]);
        assert_eq!(cluster.nodes_of("batch"), "n01", "{placement}");
    }
}

#[test]
fn a_marker_costs_no_pod_its_place() {
    for (pod_limit, is_marked) in [(1, false), (2, false), (3, true)] {
        let mut cluster = cluster(1, json!({}));
        cluster.cluster.nodes[0].pod_limit = pod_limit;
        cluster.apply([Workload::agent("agent")]);
        cluster.apply([Workload::batch("batch")]);
        assert_eq!((cluster.calls(is_marker) > 0, cluster.words_of("batch").0), (is_marked, Ruling::Held));
    }
}

#[test]
fn like_jobs_share_their_markers() {
    let mut cluster = cluster(20, json!({ "placement": "Scheduler" }));
    cluster.apply([Workload::agent("agent").times(20)]);
    cluster.run_for(10);
    let before = cluster.calls(is_marker);
    let job = |number| {
        let mut job = Workload::batch("job");
        job.inputs.labels.insert("job-name".into(), format!("job-{number}"));
        job.times(number)
    };
    cluster.apply([job(1)]);
    for number in 2..=30 {
        *cluster.cluster.workloads.last_mut().expect("there is one") = job(number);
        cluster.tick();
    }
    cluster.run_for(5);
    assert_eq!((cluster.cluster.waiting().count(), cluster.calls(is_marker) - before), (30, 20));
}

#[test]
fn a_lasting_fault_makes_few_calls() {
    let mut cluster = cluster(40, json!({ "placement": "Scheduler" }));
    cluster.apply([Workload::agent("agent").times(40)]);
    cluster.run_for(20);
    cluster.faults.forbidden = Some(|_| true);
    cluster.apply([Workload::batch("batch").times(60)]);
    let before = cluster.calls(|_| true);
    cluster.run_for(60);
    assert!((60..600).contains(&(cluster.calls(|_| true) - before)), "{}", cluster.calls(|_| true) - before);
}

#[test]
fn a_held_event_that_failed_is_sent_again_and_then_no_more() {
    let is_event = |action: &Action| matches!(action, Action::Announce { .. });
    let mut cluster = cluster(1, json!({}));
    cluster.faults.forbidden = Some(is_event);
    cluster.apply([Workload::agent("agent")]);
    cluster.apply([Workload::batch("batch")]);
    let failed = cluster.calls(is_event);
    cluster.faults.forbidden = None;
    cluster.run_for(60);
    assert!(failed > 1 && cluster.calls(is_event) == failed + 1, "{failed}, {}", cluster.calls(is_event));
}

#[test]
fn a_replica_that_waited_for_its_siblings_hears_the_true_reason_once_they_run() {
    let mut cluster = cluster(1, json!({}));
    cluster.faults.call_time = 20;
    cluster.apply([Workload { replicas: 3, ..Workload::new("agent", "agent", json!({})) }]);
    cluster.run_for(60);
    let events = cluster.server.made.iter().filter_map(|(_, action)| match action {
        Action::Announce { pod, explanation, .. } => {
            Some((pod.uid.clone(), explanation.contains("is kept for")))
        }
        _ => None,
    });
    let is_kept = events.into_group_map().into_values().collect_vec();
    assert_eq!(is_kept, [[true, false]; 2]);
}

/// It counts steps, since each simulates a bounded number of verdicts.
#[test]
fn a_tenant_with_many_different_pods_does_not_stall_another() {
    let rules = rules(&[("agent", json!({ "maxDF": 3, "maxWait": "Forever" }))], &json!({}));
    let pod = |name: String, workload: Workload| Pod::new((*name).into(), name.into(), workload.template());
    let node = |(number, stored): (usize, &StoredNode)| {
        let agent = Workload::new("agent", "agent", json!({ "class": "fft", "rate": 200 + number }));
        let site = stored.site(&[]);
        // The last node is empty, and has too few CPUs for the first tenant's pods.
        let is_last = number == 12;
        let mut state = NodeState::new(Arc::new(if is_last {
            site
        } else {
            site.with(&pod(format!("agent-{number}"), agent))
        }));
        let allocatable = Resources::parse([("cpu", if is_last { "1" } else { "16" }), ("pods", "110")]);
        state.capacity = Arc::new(Capacity { allocatable, soft_taints: Vec::new() });
        Arc::new(state)
    };
    let nodes = Cluster::new(rules.clone(), [(1, 4); 13]).nodes.iter().enumerate().map(node).collect();
    let waiting = |pod: Pod, gated| {
        let mut waiting = WaitingPod::new(Arc::new(pod));
        (waiting.key, waiting.gated) = (Some(waiting.pod.template.steering_key().into()), gated);
        waiting
    };
    let held = (0..200).map(|number| {
        let busy = Workload::new("busy", "batch", json!({ "class": "gemm8k", "rate": 300 + number }));
        waiting(pod(format!("busy-{number}"), Workload { cpus: 2, ..busy }), false)
    });
    let mut other = Workload::batch("other");
    other.inputs.namespace = "other".into();
    let other =
        Pod { created: Some(Timestamp::UNIX_EPOCH + Duration::from_secs(1)), ..pod("other".into(), other) };
    let world = World::new(rules, nodes, held.chain([waiting(other, true)]).collect());

    let (mut planner, predictor, mut now) = (Planner::default(), Predictor::default(), Timestamp::UNIX_EPOCH);
    for _ in 0..12 {
        now += Duration::from_millis(400);
        let step = planner.step(&world, &predictor, now);
        step.actions.iter().for_each(|action| planner.report(action, &Outcome::Done, now));
        let is_placed = |action: &Action| matches!(action, Action::Nominate { pod, node } if &*pod.name == "other" && &**node == "n12");
        if step.actions.iter().any(is_placed) {
            return assert!(step.wake_after.is_zero(), "the first tenant's pods were all judged before");
        }
    }
    panic!("the other tenant's pod has no place after 12 steps");
}

/// A refusal at CREATE is final, so it must not rest on a first bound.
#[test]
fn a_pod_is_rejected_only_on_a_settled_bound() {
    let rules = rules(&[("agent", json!({ "maxLatency": "3.6ms", "action": "Reject" }))], &json!({}));
    let pod = |app: &str, (class, rate): (&str, u32)| {
        let name = format!("{app}-{class}-{rate}");
        let workload = Workload::new(&name, app, json!({ "class": class, "rate": rate, "gpuMemory": "1Gi" }));
        Pod::new(workload.name.clone(), workload.name.clone(), workload.template())
    };
    let classes = ["fft", "fft", "encoder", "encoder", "bf16-8k", "decode", "gemm4k"];
    let others = classes.into_iter().zip([200, 100, 50, 80, 20, 5, 10]);
    let empty = Cluster::new(rules.clone(), [(2, 4)]).nodes[0].site(&[]);
    let site = others.fold(empty, |site, other| site.with(&pod("other", other)));

    let (agent, cold) = (pod("agent", ("fft", 100)), Predictor::default());
    let judge = Judge::quick(&rules, &cold);
    assert!(judge.breaches(&site, &agent).iter().any(Breach::is_provisional), "the first bound admits it");
    assert!(judge.opening(&site, &agent).open);
}

#[test]
fn a_creation_time_that_lies_ahead_does_not_shorten_the_wait() {
    let rules = rules(&[("agent", json!({ "maxDF": 3, "maxWait": "20s" }))], &json!({}));
    let mut cluster = Simulation::new(0, Cluster::new(rules, [(1, 4)]));
    cluster.apply([Workload::batch("batch")]);
    cluster.apply([Workload::agent("agent")]);
    let stored = Arc::make_mut(cluster.cluster.pods.last_mut().expect("it was created"));
    let created = &mut Arc::make_mut(&mut stored.pod).created;
    *created = created.map(|created| created + Duration::from_secs(60));
    cluster.run_for(40);
    assert_eq!(cluster.nodes_of("agent"), "-");
    cluster.run_for(45);
    assert_eq!(cluster.nodes_of("agent"), "n00");
}
