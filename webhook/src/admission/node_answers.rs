//! How each node stands to one pod. Only the answers of the nodes that have changed are worked out again.

use std::sync::Arc;

use tailgate_cluster::index::{Cursor, Index, NodeId};
use tailgate_verdict::{judge::Opening, site::Site};

/// Hundreds of workloads each have one of these, for thousands of nodes. So a node takes one byte.
#[derive(Default)]
pub struct NodeAnswers {
    cursor: Cursor,
    /// The different answers that there have been.
    distinct: Vec<Opening>,
    /// For each node that has been judged, the position of its answer in `distinct`, or `OUTDATED`.
    cells: Vec<u8>,
    outdated: Vec<NodeId>,
    /// The number of nodes. Those past the end of `cells` have never been judged.
    nodes: usize,
}

/// No position is this high: an `Opening` has eight flags, and some exclude each other.
const OUTDATED: u8 = u8::MAX;

impl NodeAnswers {
    /// Forgets the answers that no longer hold, and shows each to `forgotten`.
    pub fn sync(&mut self, index: &Index, mut forgotten: impl FnMut(NodeId, Opening)) {
        match index.changed_since(self.cursor) {
            Some(changed) => {
                for id in changed {
                    let Some(answer) = self.get(id) else { continue };
                    forgotten(id, answer);
                    self.cells[id] = OUTDATED;
                    self.outdated.push(id);
                }
            }
            None => {
                self.iter().for_each(|(id, answer)| forgotten(id, answer));
                *self = Self::default();
            }
        }
        (self.cursor, self.nodes) = (index.cursor(), index.records().len());
    }

    /// Up to `most` nodes that need an answer, for [`NodeAnswers::answer`] in this order.
    pub fn stale(&self, index: &Index, most: usize) -> Vec<Option<Arc<Site>>> {
        let ids = self.outdated.iter().rev().copied().chain(self.cells.len()..self.nodes);
        ids.take(most).map(|id| index.records()[id].site().cloned()).collect()
    }

    /// Records the answer for the next stale node.
    pub fn answer(&mut self, answer: Opening) {
        let position = self.distinct.iter().position(|known| *known == answer).unwrap_or_else(|| {
            self.distinct.push(answer);
            self.distinct.len() - 1
        });
        match self.outdated.pop() {
            Some(id) => self.cells[id] = position as u8,
            None => self.cells.push(position as u8),
        }
        if self.outdated.is_empty() {
            self.outdated.shrink_to_fit();
        }
    }

    pub fn is_complete(&self) -> bool {
        self.outdated.is_empty() && self.cells.len() == self.nodes
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, Opening)> + Clone {
        (0..self.cells.len()).filter_map(|id| Some((id, self.get(id)?)))
    }

    fn get(&self, id: NodeId) -> Option<Opening> {
        self.distinct.get(usize::from(*self.cells.get(id)?)).copied()
    }
}
