//! Finds a place for a pod that has no room: beside the pod that it replaces, in place of pods of lower priority,
//! or where it harms only itself. They are tried in that order.

use std::{collections::HashSet, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{ledger::Exception, pod::Pod};

use super::{
    Action, Round,
    nodes::NodeView,
    pack::{Layout, Verdicts},
    progress::OfferKind,
    since,
};

/// How soon an overlap on a node is asked about again, and how soon one on any other node.
const OVERLAP_AGAIN: Duration = Duration::from_secs(10);
const OVERLAP_NEXT: Duration = Duration::from_millis(500);

impl Round<'_, '_> {
    pub fn make_exceptions(&mut self, layout: &mut Layout) {
        let is_asking = |pod: &usize| {
            self.progress[*pod].offer.as_ref().is_some_and(|o| matches!(o.kind, OfferKind::Overlap(_)))
        };
        // When a pod finds nothing, nor do the younger ones of its queue.
        let mut done: HashSet<_> =
            (0..self.pods.len()).filter(is_asking).map(|pod| self.progress[pod].queue).collect();
        for pod in self.unplaced() {
            let id = self.progress[pod].queue;
            if done.contains(&id) || self.queue(pod).is_none() {
                continue;
            }
            let found = self.overlap(layout, pod).or_else(|| self.eviction(layout, pod));
            let found = found.or_else(|| self.least_bad(layout, pod));
            done.extend((!matches!(found, Some((_, OfferKind::Exception(_))))).then_some(id));
            if let Some((node, kind)) = found {
                if matches!(kind, OfferKind::Eviction { .. }) {
                    self.end_lower_offers(layout, node, pod);
                }
                let place = Verdicts::new(&mut self.allowance).least_bad(layout, node, pod, kind.victims());
                self.offer(layout, pod, place, kind);
            }
        }
        for (applicant, progress) in self.pods.iter().zip(&*self.progress) {
            if let Some(OfferKind::Overlap(replaced)) = progress.offer.as_ref().map(|offer| &offer.kind) {
                self.actions
                    .push(Action::ReadRollout { pod: applicant.pod.clone(), replaced: replaced.clone() });
            }
        }
    }

    /// Whether an offer that takes an exception or an eviction still holds. It does while that is not known.
    pub fn exception_holds(&mut self, layout: &Layout, node: usize, pod: usize) -> bool {
        match self.progress[pod].offer.as_ref().map(|offer| &offer.kind) {
            Some(OfferKind::Eviction { .. }) => self.eviction_holds(layout, node, pod),
            _ if !layout.has_space(node, pod) => false,
            Some(OfferKind::Overlap(_) | OfferKind::Exception(Exception::Rollout)) => {
                self.replaceable(layout, node, pod).is_none_or(|replaced| replaced.is_some())
            }
            _ => {
                let summary = Verdicts::new(&mut self.allowance).summary(layout, node, pod);
                summary.is_none_or(|summary| summary.opening.only_self)
            }
        }
    }

    fn overlap(&mut self, layout: &Layout, pod: usize) -> Option<(usize, OfferKind)> {
        let (queue, now) = (self.queues.get_mut(&self.progress[pod].queue)?, self.now);
        queue.no_overlap.retain(|_, found: &mut Timestamp| since(*found, now) < OVERLAP_AGAIN);
        if self.pods[pod].pod.template.revision().is_none()
            || queue.no_overlap.values().any(|found| since(*found, now) < OVERLAP_NEXT)
        {
            return None;
        }
        let nodes = queue.openings.cells().filter(|(_, cell)| cell.opening.overlap).map(|(node, _)| node);
        let nodes = nodes.filter(|&node| !queue.no_overlap.contains_key(self.nodes.views[node].name()));
        let nodes = nodes.filter(|&node| is_possible(layout, node, pod)).collect_vec();
        nodes
            .into_iter()
            .find_map(|node| Some((node, OfferKind::Overlap(self.replaceable(layout, node, pod)??))))
    }

    fn replaceable(&mut self, layout: &Layout, node: usize, pod: usize) -> Option<Option<Vec<Arc<Pod>>>> {
        let (applicant, site) = (&self.pods[pod], layout.site(node));
        self.allowance.ask(applicant.namespace(), |judge| judge.replaceable(&site, applicant.pod), |_| true)
    }

    /// For a pod that has waited for its `maxWait`.
    fn least_bad(&mut self, layout: &Layout, pod: usize) -> Option<(usize, OfferKind)> {
        let waited = self
            .now
            .duration_since(self.pods[pod].pod.created.unwrap_or_default())
            .try_into()
            .unwrap_or_default();
        let cells = self
            .queues
            .get(&self.progress[pod].queue)
            .filter(|_| self.pods[pod].has_budget)?
            .openings
            .cells();
        let bearable =
            cells.filter(|(node, cell)| cell.is_bearable(waited) && is_possible(layout, *node, pod));
        let mut verdicts = Verdicts::new(&mut self.allowance);
        let mut nodes = bearable.sorted_by(|a, b| a.1.excess.total_cmp(&b.1.excess)).map(|(node, _)| node);
        let node =
            nodes.find(|&node| verdicts.summary(layout, node, pod).is_some_and(|s| s.opening.only_self))?;
        Some((node, OfferKind::Exception(Exception::Waited)))
    }
}

fn is_possible(layout: &Layout, node: usize, pod: usize) -> bool {
    layout.has_space(node, pod) && layout.flaws(node, pod, &Default::default()).is_some()
}

/// The places that the pod's workload holds. Two pods that overlap hold one.
pub(super) fn places(nodes: &[NodeView], pod: &Pod) -> u64 {
    let on_node = |node: &NodeView| {
        let site = &node.state.site;
        let siblings = site.residents.iter().filter(|other| other.template.is_sibling(&pod.template));
        let (old, new): (Vec<_>, Vec<_>) =
            siblings.partition(|other| other.template.is_other_revision(&pod.template));
        let overlapping =
            new.iter().filter(|new| site.exception(&new.uid) == Some(&Exception::Rollout)).count();
        (old.len() + new.len() - overlapping.min(old.len())) as u64
    };
    nodes.iter().map(on_node).sum()
}
