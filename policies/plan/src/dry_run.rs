//! Places pods on paper with the server's planner, and puts each pod's fate into words.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use itertools::Itertools;
use serde::{Serialize, Serializer};
use tailgate_api::{
    Name,
    ledger::Exception,
    pod::{Gpus, Owner, Pod},
};
use tailgate_verdict::{
    judge::{Judge, Standing},
    site::Site,
    words::{Judged, Ruling, Words},
    world::{WaitingPod, World},
};

use crate::{Fate, followers::Rounds, plan_once};

/// How many of the other nodes in use are looked at, to tell a pod why it is not there.
const PASSED_OVER: usize = 4;
/// A node on which the kubelet picks among several GPUs is not looked at if it has more pods than this.
const MOST_SEARCHED: usize = 12;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub namespace: Name,
    pub name: Name,
    pub verdict: Ruling,
    /// `None` unless placed.
    pub node: Option<Name>,
    pub explanation: String,
    /// Its own, beside the pods placed before it. `None` unless it is placed, predictable, and keeps up.
    pub df: Option<f64>,
    pub upper_df: Option<f64>,
    /// For batch work, its throughput as a share of that alone, once all are placed.
    pub speed: Option<f64>,
    /// `None` where the kubelet picks.
    #[serde(serialize_with = "index_or_text")]
    pub gpu: Option<Gpus>,
}

/// One GPU is written as its index, and several as text such as `0,1`.
fn index_or_text<S: Serializer>(gpus: &Option<Gpus>, serializer: S) -> Result<S::Ok, S::Error> {
    match gpus.as_ref().and_then(|gpus| gpus.indexes().iter().all_equal_value().ok()) {
        Some(index) => index.serialize(serializer),
        None => gpus.serialize(serializer),
    }
}

impl Placement {
    fn new(pod: &Pod, (verdict, explanation): (Ruling, String), placed: Option<(&Site, &Standing)>) -> Self {
        let standing = placed.map(|(_, standing)| standing);
        let forecast = standing.and_then(|standing| standing.forecast.as_ref());
        Self {
            namespace: pod.template.namespace.clone(),
            name: pod.name.clone(),
            verdict,
            node: standing.map(|standing| standing.node.clone()),
            explanation,
            df: standing.and_then(Standing::df).filter(|df| df.is_finite()),
            upper_df: forecast.and_then(|forecast| forecast.prediction.upper_df()),
            speed: standing.and_then(|standing| standing.speed),
            gpu: placed.and_then(|(site, _)| site.gpus_of(site.resident(&pod.uid)?)),
        }
    }
}

pub struct DryRun<'a> {
    judge: &'a Judge<'a>,
    world: World,
}

impl<'a> DryRun<'a> {
    /// The world's waiting pods are not placed yet.
    pub fn of(judge: &'a Judge<'a>, world: &World) -> Self {
        Self { judge, world: world.clone() }
    }

    /// The cluster with the pods that have been placed so far.
    pub fn world(&self) -> &World {
        &self.world
    }

    /// A pod that is bound already, if it is over its budget or its GPU's memory. Also one that names a node and
    /// is no resident there, if the node would refuse it.
    pub fn resident_over_budget(&self, pod: &Pod) -> Option<Placement> {
        let site = self.world.site(pod.node.as_ref()?)?;
        if site.resident(&pod.uid).is_none() {
            let verdict = self.judge.admit_pinned(site, pod).err()?;
            return Some(Placement::new(
                pod,
                (Ruling::Rejected, Words::new(self.judge, pod).pinned(site, &verdict)),
                None,
            ));
        }
        let standing =
            Some(self.judge.standing(site, pod)).filter(|standing| !standing.breaches.is_empty())?;
        Some(Placement::new(
            pod,
            Words::new(self.judge, pod).placed(site, &standing, &[]),
            Some((site, &standing)),
        ))
    }

    /// Places pods that wait together. They are given oldest first, and their placements are in the same order.
    pub fn place_all(&mut self, waiting: &[WaitingPod]) -> Vec<Placement> {
        let (mut rounds, mut placements, mut is_stalled) = (Rounds::of(waiting), Vec::new(), false);
        while !rounds.are_over() {
            let (positions, pods): (Vec<_>, Vec<_>) =
                rounds.next(&self.world, is_stalled).into_iter().unzip();
            let placed = self.place_round(&pods);
            is_stalled = placed.iter().all(|placement| placement.node.is_none());
            placements.extend(positions.into_iter().zip(placed));
        }
        placements.sort_by_key(|(position, _)| *position);
        placements.into_iter().map(|(_, placement)| placement).collect()
    }

    fn place_round(&mut self, waiting: &[WaitingPod]) -> Vec<Placement> {
        let mut placements = self.place_at_once(waiting);
        // Pods that reach a kubelet together may start in any order. Once they run, there may be room for more.
        let mut nodes = placements.iter().filter_map(|placement| placement.node.clone()).collect_vec();
        loop {
            let held =
                placements.iter().positions(|placement| placement.verdict == Ruling::Held).collect_vec();
            if held.is_empty() || !self.start_pods_on(nodes.drain(..)) {
                return placements;
            }
            let again = self.place_at_once(&held.iter().map(|&pod| waiting[pod].clone()).collect_vec());
            for (pod, placement) in held.into_iter().zip(again) {
                nodes.extend(placement.node.clone());
                placements[pod] = placement;
            }
        }
    }

    /// Returns whether that can change a verdict, as it can where the kubelet picks among several GPUs.
    fn start_pods_on(&mut self, nodes: impl Iterator<Item = Name>) -> bool {
        let sites = nodes.unique().map(|node| self.site(&node));
        let sites = sites
            .filter(|site| site.node.gpus().is_none() && site.node.pools.iter().any(|pool| pool.gpus > 1));
        let sites = sites.filter(|site| is_partly_used(site)).cloned().collect_vec();
        let has_any = !sites.is_empty();
        for mut site in sites {
            site.residents.iter_mut().for_each(|pod| Arc::make_mut(pod).started = true);
            self.world.set_site(site);
        }
        has_any
    }

    fn place_at_once(&mut self, waiting: &[WaitingPod]) -> Vec<Placement> {
        let planned = plan_once(self.judge, &self.world.nodes, waiting, self.judge.rules().packs());
        for node in self.world.nodes.iter_mut().filter(|node| !node.site.claims.is_empty()) {
            Arc::make_mut(&mut Arc::make_mut(node).site).claims.clear();
        }
        let planned_sites: HashMap<&Name, &Site> =
            planned.nodes.iter().map(|node| (node.name(), &*node.site)).collect();
        let in_use = self.world.sites().filter(|site| is_partly_used(site));
        let mut in_use: BTreeSet<Name> = in_use.map(|site| site.node.name.clone()).collect();
        let mut placements = HashMap::new();
        for (pod, fate) in &planned.pods {
            let placement = match fate {
                Fate::Waits { ruling: Ruling::Admitted, .. } if !self.world.nodes.is_empty() => {
                    let words = "held: a GPU node has room, and the scheduler would not take this pod to it.";
                    Placement::new(pod, (Ruling::Held, words.into()), None)
                }
                Fate::Waits { ruling, explanation } => {
                    Placement::new(pod, (*ruling, explanation.to_string()), None)
                }
                Fate::Placed { node, exception } => {
                    let mut placement = self.bind(pod, planned_sites[node], exception.clone());
                    placement
                        .explanation
                        .extend(self.passed_over(pod, in_use.iter().filter(|other| *other != node)));
                    if is_partly_used(self.site(node)) {
                        in_use.insert(node.clone())
                    } else {
                        in_use.remove(node)
                    };
                    placement
                }
            };
            placements.insert(Arc::as_ptr(pod), placement);
        }
        waiting.iter().map(|waiting| placements[&Arc::as_ptr(&waiting.pod)].clone()).collect()
    }

    fn site(&self, node: &str) -> &Site {
        self.world.site(node).expect("the plan has only the world's nodes")
    }

    /// Puts the pod on its node, and tells how it fares beside those that came before it.
    fn bind(&mut self, pod: &Pod, planned: &Site, exception: Option<Exception>) -> Placement {
        let before = self.site(&planned.node.name);
        let pod = planned.resident(&pod.uid).map_or(pod, |located| located);
        let mut breaches = self.judge.breaches(before, pod);
        let mut site = Site { arrivals: self.judge.arrivals(before, pod), ..before.with(pod) };
        // The planner has judged the whole group. By sampling error, a part of it can come out just over a limit.
        let is_noise = exception.is_none() && breaches.iter().any(|breach| breach.enforced);
        site.exceptions.extend(exception.map(|exception| (pod.uid.clone(), exception)));
        breaches.retain(|breach| breach.victim.uid != pod.uid && !is_noise);
        let judged = if is_noise { planned } else { &site };
        let standing = self.judge.standing(judged, pod);
        let mut words = Words::new(self.judge, pod).placed(judged, &standing, &breaches);
        let speed = self.judge.speed(planned, pod);
        if let Some(speed) = speed.filter(|&speed| standing.speed.is_some_and(|now| now - speed > 0.01)) {
            words.1 +=
                &format!("\nWith the pods that come after it, it runs at about {:.0}%.", 100.0 * speed);
        }
        let standing = Standing { speed, ..standing };
        let placement = Placement::new(pod, words, Some((&site, &standing)));
        self.world.set_site(site);
        placement
    }

    fn passed_over<'n>(&self, pod: &Pod, nodes: impl Iterator<Item = &'n Name>) -> Option<String> {
        let sites = nodes.take(PASSED_OVER).map(|node| self.site(node));
        // There, to tell whom the pod would harm takes a search for each resident.
        let is_big = |site: &Site| {
            site.node.gpus().is_none()
                && site.node.pools.iter().any(|pool| pool.gpus > 1)
                && site.residents.len() > MOST_SEARCHED
        };
        let closed = sites.filter(|site| !is_big(site) && self.judge.opening(site, pod).breached);
        let verdicts = closed.map(|site| (site, self.judge.assess(site, pod))).collect_vec();
        let judged: Vec<Judged> = verdicts.iter().map(|(site, verdict)| (*site, verdict)).collect();
        let words = Words::new(self.judge, pod);
        (!judged.is_empty()).then(|| format!("\nPassed over:{}", words.closed_nodes(&judged, judged.len())))
    }

    /// Why one more pod like this, of a new revision of its workload, would find no place; if it would not.
    /// A rolling update that ends no old pod before a new one runs would then never finish.
    pub fn surge_obstacle(&self, pod: &Pod) -> Option<String> {
        let owner = pod.template.owner.clone().map(|owner| Owner { revision: Some("next".into()), ..owner });
        let template = Arc::new(pod.template.edited(|spec| spec.owner = owner));
        let surge = Pod { template, ..pod.another_replica() };
        let sites = || self.world.sites();
        sites()
            .flat_map(|site| &site.residents)
            .find(|resident| resident.template.is_sibling(&pod.template))?;
        let mut verdicts = Vec::new();
        for site in sites() {
            let verdict = self.judge.assess(site, &surge);
            if verdict.is_open()
                || verdict.opening.overlap
                || (verdict.opening.too_slow && verdict.opening.only_self)
            {
                return None;
            }
            verdicts.push((&**site, verdict));
        }
        let eligible = verdicts.iter().filter(|(_, verdict)| verdict.opening.eligible);
        let judged: Vec<Judged> = eligible.map(|(site, verdict)| (*site, verdict)).collect();
        Some(Words::new(self.judge, &surge).closed_nodes(&judged, judged.len()))
    }

    /// Whether a pod like this would find a place once one of its workload's pods has ended.
    pub fn fits_in_place_of_one(&self, pod: &Pod) -> bool {
        self.world.sites().any(|site| {
            let old = site.residents.iter().find(|resident| resident.template.is_sibling(&pod.template));
            old.is_some_and(|old| {
                let opening =
                    self.judge.assess(&site.without(|resident| resident.uid == old.uid), pod).opening;
                opening.open || opening.only_self
            })
        })
    }
}

fn is_partly_used(site: &Site) -> bool {
    !site.residents.is_empty() && site.node.pools.iter().any(|pool| site.taken(&pool.resource) < pool.slots)
}
