//! The moves that end the breaches and free GPUs, as the controller would find them.

use std::fmt;

use serde::{Serialize, Serializer};
use tailgate_api::{Name, pod::Gpus};
use tailgate_plan::{Goal, Move, Rebalanced, settle};

use crate::{
    Advisor, counted, in_parallel,
    pack::{Price, Stuck},
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rebalance {
    #[serde(serialize_with = "listed")]
    pub moves: Vec<Move>,
    /// How many fewer are in use afterwards. Ending a breach may take more.
    pub gpus_freed: usize,
    pub nodes_freed: usize,
    pub gpus_before: usize,
    pub gpus_after: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_per_month: Option<f64>,
    pub stuck: Vec<Stuck>,
    /// Otherwise another search, after these moves, may find more.
    pub complete: bool,
}

impl Advisor {
    /// The moves that end breaches, and with `packs` also those that only free GPUs.
    pub fn rebalance(&self, packs: bool, price: Option<Price>) -> Rebalance {
        let goal = Goal { packs, spreads: packs, ..self.goal() };
        let Rebalanced { moves, unmended, gpus_in_use: (before, after), nodes_in_use, is_complete, .. } =
            self.moves(&goal);
        Rebalance {
            moves,
            gpus_freed: before.saturating_sub(after),
            nodes_freed: nodes_in_use.0.saturating_sub(nodes_in_use.1),
            gpus_before: before,
            gpus_after: after,
            saving_per_month: price.map(|price| price.per_month(before.saturating_sub(after))),
            stuck: unmended.into_iter().map(Stuck::from).collect(),
            complete: is_complete,
        }
    }

    pub(crate) fn goal(&self) -> Goal {
        let fragile = self
            .cluster
            .pods()
            .filter(|pod| self.cluster.is_fragile(pod))
            .map(|pod| pod.uid.clone())
            .collect();
        Goal { namespace: self.namespace.as_deref().map(Name::from), fragile, ..Goal::default() }
    }

    pub(crate) fn moves(&self, goal: &Goal) -> Rebalanced {
        // The search has one thread, so its first predictions are made here, on every core, and cached.
        in_parallel(&self.world.nodes, |node| drop(self.judge().broken(&node.site)));
        settle(&self.judge(), &self.world, goal)
    }
}

impl fmt::Display for Rebalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { gpus_before: before, gpus_after: after, .. } = *self;
        if self.moves.is_empty() {
            return write!(f, "No moves. {} in use.", counted(before, "GPU"));
        }
        write!(f, "{}. GPUs in use: {before} now, {after} afterwards.", counted(self.moves.len(), "move"))?;
        if self.gpus_freed + self.nodes_freed > 0 {
            write!(
                f,
                " That frees {} and {}",
                counted(self.gpus_freed, "GPU"),
                counted(self.nodes_freed, "node")
            )?;
            self.saving_per_month.map_or(Ok(()), |saving| write!(f, ", and saves {saving:.0} a month"))?;
            f.write_str(".")?;
        }
        Ok(())
    }
}

fn listed<S: Serializer>(moves: &[Move], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Listed<'a> {
        pod: String,
        from: &'a str,
        to: &'a str,
        gpu: Option<Gpus>,
        reason: &'a str,
    }
    serializer.collect_seq(moves.iter().map(|Move { pod, from, to, gpus, reason, .. }| Listed {
        pod: pod.to_string(),
        from,
        to,
        gpu: *gpus,
        reason,
    }))
}
