//! A number of GPUs that no packing can go below.
//!
//! Shapes are sorted into sets, such that no pod can share a GPU with a pod of another set. Each set then
//! needs GPUs of its own: enough for its slots, its memory, its batch work and its most demanding shape. A GPU does
//! no more than one job's work.
//!
//! The bound assumes that one more neighbour never lowers an upper bound by more than its sampling error, taken as
//! 15%. It is loose where latency limits many kinds of pod. A fleet of up to 12 pods seldom needs it, because
//! the planner searches that to the end, within a fixed amount of work.

use std::{cmp::Reverse, collections::HashMap, iter::repeat_n};

use itertools::Itertools;
use tailgate_api::{Name, pod::Pod};
use tailgate_verdict::{rules::Rules, site::Site};

use super::{fresh::Fleet, unbound::plain};
use crate::{
    Advisor, in_parallel,
    shape::{self, width},
    single_gpu::SingleGpu,
};

/// How many pairs of shapes are simulated. The others count as able to share.
const MOST_PAIRS: usize = 200;
/// A latency within this multiple of its limit may, by sampling error alone, be within it in a larger group.
const NOISE: f64 = 1.15;

/// What the pods of one shape need.
struct Need<'p> {
    example: &'p Pod,
    /// In GPUs.
    slots: f64,
    memory: f64,
    work: f64,
    /// The share of one GPU's memory that each pod takes.
    memory_each: f64,
    /// The GPUs that they need even with no other pod there.
    gpus: usize,
}

/// Some of these pods of one shape are replicas under a budget, which keep two nodes.
pub fn is_spread(rules: &Rules, pods: &[&Pod]) -> bool {
    let mut pairs = pods.iter().map(|pod| &pod.template).tuple_windows();
    pairs.any(|(a, b)| a.is_sibling(b) && !a.is_other_revision(b))
        && !rules.policy(&pods[0].template).budgets.is_empty()
}

pub fn lower_bound(advisor: &Advisor, fleet: &Fleet) -> usize {
    if fleet.is_optimal && fleet.gpus() == fleet.nodes.len() {
        return fleet.gpus();
    }
    let judge = advisor.judge();
    let pods = fleet.sites().flat_map(|site| site.residents.iter().map(move |pod| (site, pod)));
    let speeds = pods.clone().filter_map(|(site, pod)| Some((&pod.uid, judge.speed(site, pod)?))).collect();
    let pools = fleet.nodes.iter().flat_map(|(shape, _)| &shape.node().pools);
    let bound = match pools
        .clone()
        .unique_by(|pool| (&pool.models, pool.replicas, pool.memory, pool.mps))
        .exactly_one()
    {
        Ok(pool) => {
            // Leaving out the pods with several GPUs keeps the bound true.
            let pods = pods.map(|(_, pod)| plain(pod)).filter(|pod| width(pod) == 1).collect_vec();
            let shapes = shape::group(judge.rules(), &pods);
            on_one_model(advisor, &SingleGpu::like(pool), pool.replicas, &shapes, &speeds)
        }
        Err(_) => pods.count().div_ceil(pools.map(|pool| pool.replicas as usize).max().unwrap_or(1)),
    };
    bound.clamp(1, fleet.gpus())
}

fn on_one_model(
    advisor: &Advisor,
    gpu: &SingleGpu,
    replicas: u32,
    shapes: &[Vec<&Pod>],
    speeds: &HashMap<&Name, f64>,
) -> usize {
    // A group that is refused narrowly proves nothing about the larger ones, unless there is only one shape.
    let margin = if shapes.len() == 1 { 1.0 } else { NOISE };
    let is_refused = |site: Site| {
        advisor
            .judge()
            .first_breach(&site)
            .is_some_and(|breach| breach.is_memory() || breach.excess() >= margin)
    };
    let needs = in_parallel(shapes, |pods| {
        let (example, judge) = (pods[0], advisor.judge());
        let site = gpu.with([example]);
        let known = judge.footprint(&site, &site.residents[0]).zip(site.node.pools[0].memory);
        let memory_each =
            known.map_or(0.0, |(need, total)| (need.mib() as f64 / total.mib().max(1) as f64).min(1.0));
        let counts = (2..=pods.len().min(replicas as usize)).collect_vec();
        let most = 1 + counts.partition_point(|&count| !is_refused(gpu.with(repeat_n(example, count))));
        Need {
            example,
            slots: pods.len() as f64 / f64::from(replicas),
            memory: pods.len() as f64 * memory_each,
            work: pods.iter().filter_map(|pod| speeds.get(&pod.uid)).sum(),
            memory_each,
            gpus: pods.len().div_ceil(most).max(if is_spread(judge.rules(), pods) { 2 } else { 1 }),
        }
    });

    let (mut sets, mut pairs) = (Vec::<Vec<&Need>>::new(), 0);
    for need in needs.iter().sorted_by_key(|need| Reverse(gpus(&[need]))) {
        let mut may_share = |other: &&Need| {
            need.memory_each + other.memory_each <= 1.0 + 1e-6 && {
                pairs += 1;
                pairs > MOST_PAIRS || !is_refused(gpu.with([other.example, need.example]))
            }
        };
        let compatible = sets.iter().positions(|set| set.iter().any(&mut may_share)).take(2).collect_vec();
        match compatible[..] {
            [] => sets.push(vec![need]),
            [set] => sets[set].push(need),
            // Leaving pods out keeps the bound true.
            _ => {}
        }
    }
    gpus(&needs.iter().collect_vec()).max(sets.iter().map(|set| gpus(set)).sum())
}

fn gpus(needs: &[&Need]) -> usize {
    let total =
        |of: fn(&Need) -> f64| (needs.iter().map(|need| of(need)).sum::<f64>() - 1e-6).ceil() as usize;
    needs
        .iter()
        .map(|need| need.gpus)
        .chain([total(|n| n.slots), total(|n| n.memory), total(|n| n.work)])
        .max()
        .unwrap_or(0)
}
