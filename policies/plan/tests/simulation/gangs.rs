//! Pods that start together or not at all.

use serde_json::json;

use crate::{
    Simulation,
    cluster::Cluster,
    situations::cluster,
    workload::{Workload, rules},
};

#[test]
fn a_gang_gets_room_whole_or_not_at_all() {
    for placement in ["Pack", "Scheduler"] {
        let mut cluster = cluster(5, json!({ "placement": placement }));
        let gangs = ["a", "b"].map(|name| Workload::large(name).times(4).ganged());
        // Their members come in turns.
        for replicas in 1..=4 {
            cluster.cluster.workloads = gangs.iter().map(|gang| gang.clone().times(replicas)).collect();
            (0..4).for_each(|_| cluster.tick());
        }
        cluster.run_for(20);
        assert_eq!(
            (cluster.nodes_of("a").contains('-'), &*cluster.nodes_of("b")),
            (false, "- - - -"),
            "{placement}"
        );
        assert!(cluster.words_of("b").1.contains("only a part of its gang"), "{:?}", cluster.words_of("b"));
        cluster.apply([Workload::large("single")]);
        assert_ne!(cluster.nodes_of("single"), "-");
        cluster.scale("a", 0);
        cluster.run_for(20);
        assert!(!cluster.nodes_of("b").contains('-'), "{placement}");
    }
}

#[test]
fn a_gang_that_would_harm_only_itself_starts_whole_after_its_max_wait() {
    let rules = rules(&[("agent", json!({ "maxDF": 3, "maxWait": "20s" }))], &json!({}));
    // Two members on one GPU would harm each other, so three never start.
    for (members, nodes) in [(2, "n00 n01"), (3, "- - -")] {
        let mut cluster = Simulation::new(0, Cluster::new(rules.clone(), [(1, 4); 2]));
        let job =
            Workload::new("job", "batch", json!({ "class": "gemm8k", "rate": "max", "gpuMemory": "60%" }));
        cluster.apply([job.times(2)]);
        cluster.apply([Workload::agent("gang").times(members).ganged()]);
        assert!(!cluster.nodes_of("gang").contains('n'));
        cluster.run_for(40);
        assert_eq!(cluster.nodes_of("gang"), nodes);
    }
}
