//! What a pod without a node is told, from a few nodes of a cluster of any size.

use std::cmp::Reverse;

use itertools::Itertools;
use tailgate_api::{Name, list};

use super::{Judged, Ruling, Words};
use crate::{
    judge::{Decision, Opening},
    site::Site,
};

/// The `most` nodes that tell best why a pod has no place.
pub fn telling<N: Ord + Copy>(openings: impl Iterator<Item = (N, Opening)>, most: usize) -> Vec<N> {
    let interest = |o: &Opening| (o.rejects || o.overlap, o.only_self, o.breached, o.eligible);
    let ranked = openings.k_smallest_by_key(most, |(node, opening)| (Reverse(interest(opening)), *node));
    ranked.map(|(node, _)| node).collect()
}

impl Words<'_> {
    /// As [`Self::unplaced`], for sites that have not been judged yet.
    pub fn unplaced_among<'s>(
        &self,
        decision: Decision,
        sites: impl IntoIterator<Item = &'s Site>,
        checked: usize,
    ) -> String {
        let sites = sites.into_iter().sorted_by_key(|site| &site.node.name);
        let verdicts = sites.map(|site| (site, self.judge.assess(site, self.pod))).collect_vec();
        self.unplaced(
            decision,
            &verdicts.iter().map(|(site, verdict)| (*site, verdict)).collect_vec(),
            checked,
        )
    }

    /// Explains a pod whose place is being cleared.
    pub fn making_room(&self, node: &str) -> String {
        format!(
            "{}: its place on {node} is kept, and it starts when the pods that leave for it have ended.",
            Ruling::Held.as_str()
        )
    }

    /// Explains a pod that would have room by itself.
    pub fn without_its_gang(&self) -> String {
        format!(
            "{}: there is room for only a part of its gang.\nIt starts when all the members have room.",
            Ruling::Held.as_str()
        )
    }

    /// Explains a pod that the scheduler does not take to the `open` nodes. `closed` may be any part of the other
    /// nodes.
    pub fn overlooked(&self, open: &[&Name], closed: &[Judged], others: usize) -> String {
        format!(
            "{}: the scheduler does not take it to {}, where there is room, and no other GPU node has any.{}\n\
             It starts when either changes.",
            Ruling::Held.as_str(),
            list(open),
            self.closed_nodes(closed, others)
        )
    }
}
