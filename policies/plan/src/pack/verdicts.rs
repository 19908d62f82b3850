//! The verdicts that one plan has asked for.
//!
//! Simulations are what packing costs. One more neighbour never helps, so a group that contains a refused group
//! is refused without asking. A group is never accepted without a verdict of its own.

use std::collections::HashMap;

use itertools::Itertools;
use tailgate_api::Name;
use tailgate_verdict::{
    judge::{Crowding, Fit, Judge, Signature, Summary},
    rules::Shape,
};

use super::layout::{Layout, Place};
use crate::{allowance::Allowance, nodes::NodeIndex, pods::PodIndex};

pub struct Verdicts<'a, 'r> {
    pub allowance: &'a mut Allowance<'r>,
    pub payer: Payer,
    known: HashMap<(Signature, Shape), Fit>,
    crowdings: HashMap<(Signature, Shape), Crowding>,
    /// The sorted groups that a node has refused. The key is the node before any pod was added, and a shape in them.
    refused: HashMap<(Signature, Shape), Vec<Vec<Shape>>>,
    pub effort: Effort,
}

/// What a plan has cost so far. The improver is limited by this, and not by time or by what was cached, so that it finds
/// the same plan in the server and in a command.
#[derive(Clone, Copy, Default)]
pub struct Effort {
    /// How many different verdicts have been asked for.
    pub work: usize,
    /// How often a node has been looked at.
    pub lookups: usize,
}

impl Effort {
    pub fn plus(self, more: Self) -> Self {
        Self { work: self.work + more.work, lookups: self.lookups + more.lookups }
    }

    pub fn has_reached(self, limit: Self) -> bool {
        self.work >= limit.work || self.lookups >= limit.lookups
    }
}

/// Whose share of the allowance a simulation takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payer {
    /// The pod's namespace pays.
    Namespace,
    /// The improver serves every namespace, and so has a share of its own.
    Improver,
    /// A search for moves pays nothing for an empty node, so that it can always end a breach with one.
    Moves,
}

impl<'a, 'r> Verdicts<'a, 'r> {
    pub fn new(allowance: &'a mut Allowance<'r>) -> Self {
        Self {
            allowance,
            payer: Payer::Namespace,
            known: HashMap::new(),
            crowdings: HashMap::new(),
            refused: HashMap::new(),
            effort: Effort::default(),
        }
    }

    /// The answer to this very question, if this plan has asked it.
    pub fn known(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Fit> {
        self.effort.lookups += 1;
        self.known.get(&(layout.signature(node), layout.pods[pod].shape)).copied()
    }

    pub fn is_ruled_out(&self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> bool {
        self.refused.get(&(layout.nodes[node].signature, layout.pods[pod].shape)).is_some_and(|refused| {
            let group = group(layout, node, pod);
            refused.iter().any(|part| contains(&group, part))
        })
    }

    /// No place on the node has less crowding. It takes no simulation.
    pub fn crowding(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Crowding {
        let (signature, view) = (layout.signature(node), &layout.pods[pod]);
        let work_out = || self.allowance.free_of_charge().crowding(&layout.site(node), view.pod);
        *self.crowdings.entry((signature, view.shape)).or_insert_with(work_out)
    }

    pub fn summary(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Summary> {
        let (signature, waiting) = (layout.signature(node), &layout.pods[pod]);
        self.allowance.rules.memo.summary(signature, waiting.shape).or_else(|| {
            let site = layout.site(node);
            let question = |judge: &Judge| judge.summary(signature, &site, waiting.pod);
            self.allowance.ask(waiting.namespace(), question, |summary| summary.settled)
        })
    }

    /// The least bad GPUs for a pod that takes an exception, once the victims are gone.
    pub fn least_bad(&self, layout: &Layout, node: NodeIndex, pod: PodIndex, victims: &[Name]) -> Place {
        let chosen = layout.nodes[node].state.site.node.gpus().and_then(|_| {
            let site = layout.site(node).without(|resident| victims.contains(&resident.uid));
            self.allowance.free_of_charge().choose(&site, layout.pods[pod].pod)
        });
        Place::on(node, chosen.and_then(|pod| pod.template.gpus()))
    }

    /// The verdict that the binding will get in the end. `None` when the payer has had its share.
    pub fn fit(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Fit> {
        if let Some(known) = self.known(layout, node, pod) {
            return Some(known);
        }
        let (signature, waiting, view) = (layout.signature(node), &layout.pods[pod], &layout.nodes[node]);
        let fit = self.allowance.rules.memo.fit(signature, waiting.shape).or_else(|| {
            let question = |judge: &Judge| judge.fit(signature, &layout.site(node), waiting.pod);
            let namespace = match self.payer {
                Payer::Namespace => waiting.namespace(),
                Payer::Moves if layout.pod_count(node) == 0 => {
                    return Some(question(&self.allowance.free_of_charge()));
                }
                Payer::Improver | Payer::Moves if self.allowance.is_spent() => return None,
                Payer::Improver | Payer::Moves => &Name::default(),
            };
            self.allowance.ask(namespace, question, |fit| *fit != Fit::Unsettled)
        })?;
        // Where the kubelet picks among several GPUs, one verdict is a search among the groups that can meet.
        let is_search = view.state.site.node.gpus().is_none() && layout.pod_count(node) >= view.gpus as usize;
        self.effort.work += if is_search { view.gpus as usize } else { 1 };
        self.known.insert((signature, waiting.shape), fit);
        // Where GPUs are chosen, the same pods may fit when they come in another order.
        if fit == Fit::No && layout.nodes[node].state.site.node.gpus().is_none() {
            let group = group(layout, node, pod);
            for &shape in group.iter().dedup() {
                self.refused.entry((layout.nodes[node].signature, shape)).or_default().push(group.clone());
            }
        }
        Some(fit)
    }
}

fn group(layout: &Layout, node: NodeIndex, pod: PodIndex) -> Vec<Shape> {
    layout.added(node).iter().chain([&pod]).map(|&pod| layout.pods[pod].shape).sorted_unstable().collect()
}

/// Both are sorted.
fn contains(group: &[Shape], part: &[Shape]) -> bool {
    let mut rest = group.iter();
    part.len() <= group.len() && part.iter().all(|wanted| rest.any(|shape| shape == wanted))
}
