//! Random fleets on H200s shared ten ways: the GPUs that the cluster takes, against a plan and against first fit.
//!
//! `FLEETS=24 cargo test -p tailgate-plan --test simulation fleets -- --nocapture` prints more of them.

use std::{ops::RangeInclusive, sync::Arc};

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use tailgate_api::pod::Pod;
use tailgate_plan::{Fate, plan_once};
use tailgate_verdict::{
    rules::Rules,
    site::Site,
    world::{NodeState, WaitingPod},
};

use crate::{
    Simulation,
    cluster::Cluster,
    setting,
    workload::{Workload, rules},
};

const SERVERS: [(&str, u32); 5] =
    [("fft", 200), ("search", 100), ("encoder", 100), ("decode", 24), ("resnet-eager", 30)];

pub struct Fleet {
    rules: Arc<Rules>,
    pub workloads: Vec<Workload>,
}

impl Fleet {
    /// Workloads of 2 to 12 pods. One in three is a batch job. `settings` are chart values.
    pub fn new(seed: u64, count: RangeInclusive<usize>, settings: &Value) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut workloads, mut budgets) = (Vec::new(), Vec::new());
        let names = (0..random.random_range(count)).map(|number| format!("w{number}")).collect_vec();
        for name in &names {
            let memory = format!("{}Gi", [2, 3, 6, 8, 24, 45].choose(&mut random).expect("there are sizes"));
            let declared = if random.random_bool(1.0 / 3.0) {
                json!({ "class": (["gemm8k", "train"].choose(&mut random)), "rate": "max", "gpuMemory": memory })
            } else {
                let (class, rate) = SERVERS.choose(&mut random).expect("there are servers");
                let max_df = [2, 3, 3, 5, 10].choose(&mut random);
                budgets.push((&**name, json!({ "maxDF": max_df, "maxWait": "Forever" })));
                json!({ "class": class, "rate": rate / random.random_range(1..=2), "gpuMemory": memory })
            };
            workloads.push(Workload::new(name, name, declared).times(random.random_range(2..=12)));
        }
        // With no budget at all, nothing would be packed.
        budgets.push(("other", json!({ "maxDF": 3 })));
        Self { rules: rules(&budgets, settings), workloads }
    }

    fn pods(&self) -> Vec<Arc<Pod>> {
        let pods = self.workloads.iter().flat_map(|workload| vec![workload.template(); workload.replicas]);
        pods.enumerate()
            .map(|(uid, template)| Arc::new(Pod::new(uid.to_string().into(), "".into(), template)))
            .collect()
    }

    pub fn cluster(&self, nodes: usize) -> Simulation {
        Simulation::new(0, Cluster::new(self.rules.clone(), vec![(1, 10); nodes]))
    }

    /// The GPUs in use and the pods that wait, when the workloads come in groups of `together`.
    fn applied(&self, nodes: usize, together: usize) -> (usize, usize) {
        let mut simulation = self.cluster(nodes);
        for workloads in self.workloads.chunks(together) {
            simulation.cluster.workloads.extend(workloads.iter().cloned());
            simulation.run_for(12);
        }
        assert_eq!((simulation.unsettled(), &simulation.violation), (None, &None));
        let cluster = &simulation.cluster;
        (
            cluster.pods.iter().filter_map(|stored| stored.pod.node.as_ref()).unique().count(),
            cluster.waiting().count(),
        )
    }

    /// The same as `check` and `advise pack` find them.
    pub fn planned(&self, nodes: usize) -> (usize, usize) {
        let simulation = self.cluster(nodes);
        let nodes =
            simulation.cluster.nodes.iter().map(|node| Arc::new(NodeState::new(Arc::new(node.site(&[])))));
        let waiting = self.pods().into_iter().map(WaitingPod::new).collect_vec();
        let plan = plan_once(&simulation.judge(), &nodes.collect_vec(), &waiting, true);
        let used = plan.nodes.iter().filter(|node| !node.site.residents.is_empty()).count();
        (used, plan.pods.iter().filter(|(_, fate)| matches!(fate, Fate::Waits { .. })).count())
    }

    /// Written apart from the planner: each pod on the first node that is open, with a service's last pod kept off
    /// the node of all its others if `spreads`.
    fn first_fit(&self, spreads: bool) -> usize {
        let (pods, simulation) = (self.pods(), self.cluster(1));
        let mut sites: Vec<Site> = Vec::new();
        for pod in &pods {
            let siblings = |pods: &[Arc<Pod>]| {
                pods.iter().filter(|other| other.template.is_sibling(&pod.template)).count()
            };
            let is_service = spreads && !self.rules.policy(&pod.template).budgets.is_empty();
            let takes = |site: &Site| {
                !(is_service && siblings(&site.residents) + 1 == siblings(&pods))
                    && simulation.judge().assess(site, pod).is_open()
            };
            match sites.iter().position(takes) {
                Some(position) => sites[position] = sites[position].with(pod),
                None => sites.push(simulation.cluster.nodes[0].site(&[]).with(pod)),
            }
        }
        sites.len()
    }
}

#[test]
fn fleets_take_what_the_plan_says_and_no_more_than_first_fit() {
    let mut totals = [0; 5];
    println!(
        "seed pods | plan, at once | one by one, first fit, without two nodes | held on too few: check, cluster"
    );
    for seed in 0..setting("FLEETS").unwrap_or(3) {
        let fleet = Fleet::new(seed, 4..=7, &json!({ "maxBusyPerGpu": 0 }));
        let pods = fleet.pods().len();
        let ((plan, _), (at_once, waiting)) = (fleet.planned(pods), fleet.applied(pods, usize::MAX));
        let (one_by_one, first_fit, plain) =
            (fleet.applied(pods, 1).0, fleet.first_fit(true), fleet.first_fit(false));
        let few = plan * 2 / 3;
        let (checked, held) = (fleet.planned(few).1, fleet.applied(few, usize::MAX).1);
        println!(
            "{seed:4} {pods:4} | {plan:3} {at_once:3} | {one_by_one:3} {first_fit:3} {plain:3} | {checked:3} {held:3}"
        );
        assert!(waiting == 0 && at_once <= plan + (plan / 10).max(1), "seed {seed}");
        assert!(one_by_one <= first_fit, "seed {seed}");
        assert_eq!(fleet.planned(3_000).0, plan, "seed {seed}: spare nodes make the plan worse");
        assert_eq!(checked, held, "seed {seed}");
        totals
            .iter_mut()
            .zip([plan, at_once, one_by_one, first_fit, plain])
            .for_each(|(total, gpus)| *total += gpus);
    }
    println!("in all: {totals:?}");
}
