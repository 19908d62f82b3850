//! One pod's verdict in full: each node, each budget at stake, and what would change the answer.

mod remedies;
mod stakes;
mod what_if;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use itertools::Itertools;
pub use remedies::{Change, Raised, Remedy};
use serde::Serialize;
pub use stakes::{Neighbour, Stake};
use tailgate_api::{
    Name,
    pod::{Obstacle, Pod},
};
use tailgate_plan::{DryRun, Placement};
use tailgate_verdict::{
    caution::cautions,
    judge::{Judge, Verdict},
    site::Site,
    words::{NODES_SHOWN, Ruling, Words},
    world::{WaitingPod, World},
};

use crate::{Advisor, in_parallel, shape};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub namespace: Name,
    pub name: Name,
    pub verdict: Ruling,
    /// Where it runs, or where it would be placed.
    pub node: Option<Name>,
    /// As the pod's annotation has it.
    pub explanation: String,
    /// For batch work that has a place, its throughput as a share of that alone.
    pub speed: Option<f64>,
    /// How many pods of its workload have each verdict.
    pub replicas: Vec<Replicas>,
    /// The nodes that are nearest to taking the pod come first. A pod that runs has only its own node.
    pub nodes: Vec<NodeReport>,
    /// Each of these changes would let the pod in by itself.
    pub suggestions: Vec<Remedy>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Replicas {
    pub verdict: Ruling,
    pub pods: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: Name,
    pub open: bool,
    pub reason: String,
    /// Worked out for the first few nodes, unless all are asked for.
    pub budgets: Vec<Stake>,
    pub costliest_neighbour: Option<Neighbour>,
}

/// A pod with its verdict.
struct Case<'p> {
    pod: &'p Pod,
    verdict: Ruling,
    node: Option<Name>,
    explanation: String,
    speed: Option<f64>,
}

impl Advisor {
    /// Explains one pod of each workload among `pods`: the first that is not admitted, if there is one.
    ///
    /// Waiting pods are placed together as `check` places them, so the two agree.
    pub fn explain<'p>(&self, pods: &'p [Pod], every_node: bool) -> Vec<Explanation> {
        let judge = self.judge();
        let mut waiting = self.world.waiting.clone();
        let known: HashSet<_> = self.world.waiting.iter().map(|waiting| &waiting.pod.uid).collect();
        let new = pods.iter().filter(|pod| pod.node.is_none() && !known.contains(&pod.uid));
        waiting.extend(new.map(|pod| WaitingPod::new(Arc::new(pod.clone()))));
        let mut dry_run = DryRun::of(&judge, &self.world);
        let uids = waiting.iter().map(|waiting| &waiting.pod.uid);
        let placements: HashMap<_, _> = uids.zip(dry_run.place_all(&waiting)).collect();

        let case = |pod: &'p Pod| {
            let Some(node) = &pod.node else {
                let Placement { verdict, node, explanation, speed, .. } = placements.get(&pod.uid)?.clone();
                return Some(Case { pod, verdict, node, explanation, speed });
            };
            let site = self.world.site(node)?;
            let (verdict, explanation) = on_its_node(&judge, site, pod);
            Some(Case {
                pod,
                verdict,
                node: (verdict != Ruling::Rejected).then(|| node.clone()),
                explanation,
                speed: judge.speed(site, pod),
            })
        };
        let cases = pods.iter().sorted_by_key(|pod| pod.node.is_some()).filter_map(case).collect_vec();
        let workloads = cases.iter().map(|case| shape::workload(case.pod)).unique().collect_vec();
        let mut by_workload = cases.into_iter().into_group_map_by(|case| shape::workload(case.pod));
        let explain = |mut cases: Vec<Case>| {
            let case =
                cases.remove(cases.iter().position(|case| case.verdict != Ruling::Admitted).unwrap_or(0));
            // A waiting pod finds the cluster with the other waiting pods in their places.
            let mut world = if case.pod.node.is_some() { &self.world } else { dry_run.world() }.clone();
            let own = case.node.as_ref().filter(|_| case.pod.node.is_none());
            if let Some(site) = own.and_then(|node| world.site(node)) {
                world.set_site(site.without(|resident| resident.uid == case.pod.uid));
            }
            self.detail(case, &world, cases.iter().map(|other| other.verdict).collect(), every_node)
        };
        workloads.iter().filter_map(|workload| by_workload.remove(workload)).map(explain).collect()
    }

    fn detail(&self, case: Case, world: &World, others: Vec<Ruling>, every_node: bool) -> Explanation {
        let Case { pod, verdict, node, explanation, speed } = case;
        let sites = world.sites().filter(|site| pod.node.as_ref().is_none_or(|own| *own == site.node.name));
        let mut judged: Vec<(&Site, Verdict)> = in_parallel(sites, |site| match pod.node {
            Some(_) => (&**site, self.judge().assess_binding(site, pod)),
            None => (&**site, assess(&self.judge(), world, site, pod)),
        });
        judged.sort_by(|(_, a), (_, b)| {
            let distance = |v: &Verdict| (!v.is_open(), v.obstacle.is_some(), !v.opening.eligible);
            distance(a).cmp(&distance(b)).then(a.excess().total_cmp(&b.excess()))
        });
        let nodes = in_parallel(judged.iter().enumerate(), |(position, (site, verdict))| {
            let judge = self.judge();
            let is_detailed = verdict.obstacle.is_none() && (every_node || position < NODES_SHOWN);
            NodeReport {
                name: verdict.node.clone(),
                open: verdict.is_open(),
                reason: Words::new(&judge, pod).reason(verdict),
                budgets: if is_detailed { stakes::budgets(&judge, site, pod, verdict) } else { Vec::new() },
                costliest_neighbour: is_detailed
                    .then(|| stakes::costliest(&judge, site, pod, verdict))
                    .flatten(),
            }
        });
        let cautions = cautions(&self.world.rules, pod, self.cluster.nodes());
        let is_pending = verdict == Ruling::Admitted && pod.node.is_none() && pod.created.is_some();
        let pending = is_pending.then(|| {
            "it has no node yet, and tailgate does not hold it; if it stays Pending, `kubectl describe` has the \
             scheduler's reason"
                .into()
        });
        let verdicts = others.into_iter().chain([verdict]).sorted_by_key(|verdict| verdict.as_str());
        Explanation {
            namespace: pod.template.namespace.clone(),
            name: pod.name.clone(),
            verdict,
            node,
            explanation,
            speed,
            replicas: verdicts.dedup_with_count().map(|(pods, verdict)| Replicas { verdict, pods }).collect(),
            nodes,
            suggestions: match verdict {
                Ruling::Admitted => Vec::new(),
                _ => remedies::find(self, world, pod, &judged),
            },
            warnings: cautions.iter().map(ToString::to_string).chain(pending).collect(),
        }
    }
}

/// The verdict on a newcomer, for which the node also needs the CPUs, devices and ports.
fn assess(judge: &Judge, world: &World, site: &Site, pod: &Pod) -> Verdict {
    let mut verdict = judge.assess(site, pod);
    if let Some(resource) = world.node(&site.node.name).and_then(|node| node.lacks(pod)) {
        verdict.obstacle.get_or_insert(Obstacle::NoResource(resource));
        verdict.opening.open = false;
    }
    verdict
}

/// The verdict on a pod that runs on the site, or that names it and has yet to be created.
fn on_its_node(judge: &Judge, site: &Site, pod: &Pod) -> (Ruling, String) {
    let words = Words::new(judge, pod);
    if site.resident(&pod.uid).is_some() {
        let breaches = site.residents.iter().flat_map(|other| judge.standing(site, other).breaches);
        let harmed = breaches.filter(|breach| breach.blames(site, pod)).collect_vec();
        return words.placed(site, &judge.standing(site, pod), &harmed);
    }
    match judge.admit_pinned(site, pod) {
        Err(verdict) => (Ruling::Rejected, words.pinned(site, &verdict)),
        Ok(_) => {
            let mut harmed = judge.breaches(site, pod);
            harmed.retain(|breach| breach.victim.uid != pod.uid);
            let site = site.with(pod);
            words.placed(&site, &judge.standing(&site, pod), &harmed)
        }
    }
}
