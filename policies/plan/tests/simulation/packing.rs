//! Which of the open places a pod gets, with the default settings.

use std::sync::Arc;

use itertools::Itertools;
use rand::RngExt;
use serde_json::json;
use tailgate_api::pod::Pod;
use tailgate_plan::{Fate, Goal, plan_once, rebalance, settle};
use tailgate_verdict::world::{NodeState, WaitingPod, World};

use crate::{
    Simulation,
    cluster::Cluster,
    workload::{Workload, rules},
};

fn cluster(nodes: impl IntoIterator<Item = (u32, u32)>) -> Simulation {
    Simulation::new(0, Cluster::new(rules(&[("agent", json!({ "maxDF": 3 }))], &json!({})), nodes))
}

/// The number of pods on each GPU in use. The plugin spreads a node's pods evenly.
fn loads(simulation: &Simulation) -> Vec<usize> {
    let on_node = simulation.cluster.nodes.iter().flat_map(|node| {
        let (pods, gpus) = (simulation.cluster.on(&node.node.name), node.node.pools[0].gpus as usize);
        let gpu = |(number, pod): (usize, &Arc<Pod>)| {
            pod.template.gpus().map_or(number % gpus, |gpus| gpus.indexes()[0].into())
        };
        pods.enumerate().map(gpu).counts().into_values()
    });
    on_node.sorted().collect()
}

#[test]
fn batch_work_gets_the_free_gpus_but_for_a_tenth() {
    for (gpus, chooses) in [(1, false), (4, false), (4, true)] {
        let mut simulation = cluster(vec![(gpus, 8); 20 / gpus as usize]);
        simulation.cluster.nodes.iter_mut().filter(|_| chooses).for_each(|node| node.lend());
        simulation.apply([Workload::batch("batch").times(12)]);
        assert_eq!(loads(&simulation), [1; 12]);
        simulation.apply([Workload::new("notebook", "notebook", json!({})).times(3)]);
        // Where the plugin picks the GPU, they are packed on one node and spread over its GPUs.
        assert_eq!(loads(&simulation).len(), if gpus == 1 || chooses { 13 } else { 15 });
        simulation.apply([Workload::batch("more").times(12)]);
        assert_eq!(
            (loads(&simulation).len(), simulation.cluster.waiting().count()),
            (18, 0),
            "{gpus} {chooses}"
        );
        assert!(loads(&simulation).iter().filter(|&&pods| pods > 2).count() <= 1, "{:?}", loads(&simulation));
        simulation.apply([Workload::agent("agent")]);
        assert!(!chooses || simulation.nodes_of("agent") != "-");
    }
}

#[test]
fn batch_work_is_never_held_to_keep_a_gpu_empty() {
    let mut simulation = cluster([(1, 2); 2]);
    simulation.apply([Workload::batch("batch").times(2)]);
    assert_eq!(loads(&simulation), [2]);
    simulation.apply([Workload::batch("more")]);
    assert_eq!(loads(&simulation), [1, 2]);
}

#[test]
fn a_pod_gets_as_many_gpus_as_slots() {
    let mut simulation = cluster([(1, 10), (8, 10)]);
    let mut wide = Workload::batch("wide");
    (wide.inputs.containers[0].replicas, wide.inputs.slots[0].1) = (8, 8);
    simulation.apply([wide]);
    assert_eq!(simulation.nodes_of("wide"), "n01");
}

#[test]
fn the_pod_with_fewer_choices_gets_its_node() {
    for is_planned in [true, false] {
        let mut simulation = cluster([(1, 4); 4]);
        let mut agent = Workload::agent("agent").near_a_pod_on("n00");
        agent.scheduling.depends_on_other_pods = !is_planned;
        simulation.apply([Workload::batch("batch").times(2), agent]);
        assert_eq!((&*simulation.nodes_of("agent"), simulation.cluster.waiting().count()), ("n00", 0));
    }
}

fn planned(simulation: &Simulation, workloads: impl Iterator<Item = Workload>) -> Vec<Arc<NodeState>> {
    let nodes =
        simulation.cluster.nodes.iter().map(|node| Arc::new(NodeState::new(Arc::new(node.site(&[])))));
    let waiting = workloads.map(|workload| WaitingPod::new(Arc::new(workload.pod(workload.name.clone()))));
    let plan = plan_once(&simulation.judge(), &nodes.collect_vec(), &waiting.collect_vec(), true);
    assert!(plan.pods.iter().all(|(_, fate)| matches!(fate, Fate::Placed { .. })));
    plan.nodes
}

#[test]
fn lighter_pods_take_no_more_gpus() {
    let simulation = cluster([(1, 10); 60]);
    let gpus = |rate_of: fn(u32) -> u32| {
        let agent = |number| {
            Workload::new(&format!("a{number}"), "agent", json!({ "class": "fft", "rate": rate_of(number) }))
        };
        planned(&simulation, (0..80).map(agent)).iter().filter(|node| !node.site.residents.is_empty()).count()
    };
    let (alike, lighter) = (gpus(|_| 300), gpus(|number| 300 - number * 37 % 80));
    assert!(lighter <= alike, "{lighter} against {alike}");
}

#[test]
fn advice_spreads_what_is_stacked_past_the_limit_and_then_rests() {
    let limited = |most: u32| rules(&[("agent", json!({ "maxDF": 3 }))], &json!({ "maxBusyPerGpu": most }));
    let mut simulation = Simulation::new(0, Cluster::new(limited(0), [(1, 4); 5]));
    let nodes = planned(&simulation, (0..4).map(|number| Workload::batch(&format!("batch{number}"))));
    simulation.cluster.rules = limited(1);
    let goal = Goal { packs: true, spreads: true, ..Goal::default() };
    let advise = |nodes| {
        rebalance(
            &simulation.judge(),
            &World::new(simulation.cluster.rules.clone(), nodes, Vec::new()),
            &goal,
        )
    };
    let advice = advise(nodes);
    assert_eq!((advice.moves.len(), advice.gpus_in_use), (3, (1, 4)));
    assert_eq!(advise(advice.nodes).moves, []);
}

#[test]
fn advice_that_is_followed_finds_nothing_more() {
    let mut simulation = cluster([(1, 5); 20]);
    let goal = Goal { packs: true, ..Goal::default() };
    let (mut at_rest, mut beyond_one_search) = (0, 0);
    for _ in 0..20 {
        // Only memory limits these pods, of which each node has two.
        let mut nodes = Vec::new();
        for (number, node) in simulation.cluster.nodes.iter().enumerate() {
            let pod = |replica| {
                let percent = [6, 11, 19, 28, 37, 48][simulation.random.random_range(0..6)];
                let workload =
                    Workload::new(&format!("w{percent}"), "w", json!({ "gpuMemory": format!("{percent}%") }));
                Pod {
                    node: Some(node.node.name.clone()),
                    ..workload.pod(format!("p{number}-{replica}").into())
                }
            };
            let site = (0..2).map(pod).fold(node.site(&[]), |site, pod| site.with(&pod));
            nodes.push(Arc::new(NodeState::new(Arc::new(site))));
        }
        let (judge, world) =
            (simulation.judge(), World::new(simulation.cluster.rules.clone(), nodes, Vec::new()));
        let mut advice = settle(&judge, &world, &goal);
        assert!(advice.moves.iter().map(|step| &step.pod.uid).all_unique());
        beyond_one_search += usize::from(advice.gpus_in_use < rebalance(&judge, &world, &goal).gpus_in_use);
        for site in advice.nodes.iter_mut().map(|node| Arc::make_mut(&mut Arc::make_mut(node).site)) {
            assert!(judge.broken(site).is_empty());
            site.residents.iter_mut().map(Arc::make_mut).for_each(|pod| pod.uid = pod.name.clone());
        }
        let followed = World { nodes: advice.nodes, ..world };
        assert_eq!(followed.sites().map(|site| site.residents.len()).sum::<usize>(), 40);
        assert_eq!(rebalance(&judge, &followed, &goal).moves.is_empty(), advice.is_complete);
        at_rest += usize::from(advice.is_complete);
    }
    assert!(at_rest >= 18 && beyond_one_search > 0, "{at_rest} {beyond_one_search}");
}
