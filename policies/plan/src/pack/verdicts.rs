//! The verdicts that one plan has asked for.
//!
//! Simulations are what packing costs. One more neighbour never helps, so a group that contains a refused group
//! is refused without asking. A group is never accepted without a verdict of its own.

use std::collections::HashMap;

use itertools::Itertools;
use tailgate_api::Name;
use tailgate_verdict::{
    judge::{Fit, Judge, Signature, Summary},
    rules::Shape,
};

use super::layout::{Layout, Place};
use crate::{allowance::Allowance, nodes::NodeIndex, pods::PodIndex};

pub struct Verdicts<'a, 'r> {
    pub allowance: &'a mut Allowance<'r>,
    known: HashMap<(Signature, Shape), Fit>,
    /// The sorted groups that a node has refused. The key is the node before any pod was added, and a shape in them.
    refused: HashMap<(Signature, Shape), Vec<Vec<Shape>>>,
    /// How many different verdicts have been asked for. A search is limited by this, and not by time or by what
    /// was cached, so that it finds the same plan in the server and in a command.
    pub work: usize,
    /// How many have been looked up.
    pub lookups: usize,
}

impl<'a, 'r> Verdicts<'a, 'r> {
    pub fn new(allowance: &'a mut Allowance<'r>) -> Self {
        Self { allowance, known: HashMap::new(), refused: HashMap::new(), work: 0, lookups: 0 }
    }

    /// The answer to this very question, if this plan has asked it.
    pub fn asked(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Fit> {
        self.lookups += 1;
        self.known.get(&(layout.signature(node), layout.pods[pod].shape)).copied()
    }

    pub fn is_ruled_out(&self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> bool {
        self.refused.get(&(layout.nodes[node].signature, layout.pods[pod].shape)).is_some_and(|refused| {
            let group = group(layout, node, pod);
            refused.iter().any(|part| contains(&group, part))
        })
    }

    /// The verdict that the binding will get in the end. `None` when the pod's namespace has had its share.
    pub fn settled(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Fit> {
        self.fit(layout, node, pod, layout.pods[pod].namespace())
    }

    /// The same for a search, which serves every namespace and so has a share of its own.
    pub fn for_search(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Fit> {
        self.fit(layout, node, pod, &Name::default())
    }

    pub fn summary(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex) -> Option<Summary> {
        let (signature, pod_view) = (layout.signature(node), &layout.pods[pod]);
        self.allowance.rules.memo.summary(signature, pod_view.shape).or_else(|| {
            let site = layout.site(node);
            let question = |judge: &Judge| judge.summary(signature, &site, pod_view.pod);
            self.allowance.ask(pod_view.namespace(), question, |summary| summary.settled)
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

    fn fit(&mut self, layout: &Layout, node: NodeIndex, pod: PodIndex, namespace: &Name) -> Option<Fit> {
        if let Some(known) = self.asked(layout, node, pod) {
            return Some(known);
        }
        let (signature, pod_view, view) = (layout.signature(node), &layout.pods[pod], &layout.nodes[node]);
        let fit = self.allowance.rules.memo.fit(signature, pod_view.shape).or_else(|| {
            let site = layout.site(node);
            let question = |judge: &Judge| judge.fit(signature, &site, pod_view.pod);
            self.allowance.ask(namespace, question, |fit| *fit != Fit::Unsettled)
        })?;
        // Where the kubelet picks among several GPUs, one verdict is a search among the groups that can meet.
        let is_search = view.state.site.node.gpus().is_none() && layout.pod_count(node) >= view.gpus as usize;
        self.work += if is_search { view.gpus as usize } else { 1 };
        self.known.insert((signature, pod_view.shape), fit);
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
