//! The budgets that one pod affects on one node, and the neighbour that costs most.

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    budget::Budget,
    node::{Node, Pool},
    pod::Pod,
    units::rounded_up,
};
use tailgate_model::Limit;
use tailgate_verdict::{
    judge::{Breach, Forecast, Harm, Judge, Verdict},
    site::Site,
    words,
};

use crate::{Deciding, allowance};

/// One budget of one pod that the explained pod could meet, or of that pod itself.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stake {
    pub budget: String,
    pub pod: String,
    pub allows: String,
    /// Each DF is a number, `saturated`, or `None` where it cannot be predicted.
    pub df_without: Option<String>,
    pub df: Option<String>,
    pub upper_df: Option<String>,
    pub deciding: Option<Deciding>,
    pub broken: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Neighbour {
    pub pod: String,
    /// What the neighbour costs, and which pod pays, in words.
    pub cost: String,
}

pub fn budgets(judge: &Judge, site: &Site, pod: &Pod, verdict: &Verdict) -> Vec<Stake> {
    let (with, without) = (judge.with(site, pod), site.without(|other| other.uid == pod.uid));
    let stake = |subject: &Pod, budget: &Arc<Budget>| {
        let standing = judge.standing_by(&with, subject, budget.measure());
        let is_broken = |breach: &Breach| breach.victim.uid == subject.uid && breach.budget() == Some(budget);
        let breach = verdict.breaches.iter().find(|breach| is_broken(breach));
        let forecast = match breach.map(|breach| &breach.harm) {
            Some(Harm::Latency { forecast, .. }) => Some(forecast),
            _ => standing.forecast.as_ref(),
        };
        let before = without
            .resident(&subject.uid)
            .and_then(|_| judge.standing_by(&without, subject, budget.measure()).df());
        Stake {
            budget: budget.to_string(),
            pod: subject.to_string(),
            allows: allowance(Limit::of(budget)),
            df_without: before.map(words::df),
            df: forecast.map(Forecast::df).or(standing.df()).map(words::df),
            upper_df: forecast.and_then(|forecast| forecast.prediction.upper_df()).map(rounded_up),
            deciding: forecast.and_then(|forecast| Deciding::of(Limit::of(budget), &forecast.prediction)),
            broken: breach.is_some(),
        }
    };
    let neighbours = judge.standing(&with, pod).neighbours;
    let subjects = [pod].into_iter().chain(neighbours.iter().map(|pod| &**pod));
    let stakes = subjects.flat_map(|subject| {
        judge
            .rules()
            .policy(&subject.template)
            .budgets
            .iter()
            .map(|budget| stake(subject, budget))
            .collect_vec()
    });
    stakes.sorted_by_key(|stake| !stake.broken).collect()
}

/// The neighbour that does the most harm by itself: to the victim of the worst breach, or else to the pod.
pub fn costliest(judge: &Judge, site: &Site, pod: &Pod, verdict: &Verdict) -> Option<Neighbour> {
    let with = judge.with(site, pod);
    let worst = verdict.breaches.iter().max_by(|a, b| a.excess().total_cmp(&b.excess()));
    if let Some(breach) = worst.filter(|breach| breach.is_memory()) {
        let weighed =
            breach.neighbours.iter().filter_map(|other| Some((judge.footprint(&with, other)?, other)));
        let (memory, other) = weighed.max_by_key(|(memory, _)| *memory)?;
        return Some(Neighbour { pod: other.to_string(), cost: format!("takes {memory} of GPU memory") });
    }
    let victim = worst.map_or(pod, |breach| &breach.victim);
    // Each neighbour is tried alone with the victim. Leaving one out would rank none if the rest still saturate it.
    let pools = site.node.pools.iter().map(|pool| Pool { gpus: 1, ..pool.clone() }).collect();
    let one_gpu = Site::empty(Node { pools, ..Node::clone(&site.node) }).with(victim);
    let neighbours = judge.standing(&with, victim).neighbours;
    let paired = neighbours
        .iter()
        .filter_map(|other| Some((judge.standing(&one_gpu.with(other), victim).df()?, other)));
    let (df, other) = paired.max_by(|(a, _), (b, _)| a.total_cmp(b))?;
    let cost = format!("by itself takes {victim} to DF {}", words::df(df));
    Some(Neighbour { pod: other.to_string(), cost })
}
