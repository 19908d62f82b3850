//! How each node stands to one pod. Only the answers of the nodes that have changed are worked out again.

use std::sync::Arc;

use tailgate_cluster::index::{Cursor, Index, NodeId};
use tailgate_verdict::{judge::Opening, site::Site};

#[derive(Default)]
pub struct NodeAnswers {
    cursor: Cursor,
    /// The answer of each node, or `None` while it is stale.
    cells: Vec<Option<Opening>>,
    /// The nodes that need an answer. Each workload lists nearly every node here, so an ID takes half a [`NodeId`].
    stale: Vec<u32>,
}

impl NodeAnswers {
    /// Forgets the answers that no longer hold, and shows each to `forgotten`.
    pub fn sync(&mut self, index: &Index, mut forgotten: impl FnMut(NodeId, Opening)) {
        let known = self.cells.len();
        let mut forget = |id: NodeId| {
            if let Some(answer) = self.cells.get_mut(id).and_then(Option::take) {
                forgotten(id, answer);
                self.stale.push(id as u32);
            }
        };
        match index.changed_since(self.cursor) {
            Some(changed) => changed.for_each(&mut forget),
            None => (0..known).rev().for_each(&mut forget),
        }
        self.cells.resize(index.records().len(), None);
        self.stale.extend((known as u32..self.cells.len() as u32).rev());
        self.cursor = index.cursor();
    }

    /// Up to `most` nodes that need an answer, for [`NodeAnswers::answer`] in this order.
    pub fn stale(&self, index: &Index, most: usize) -> Vec<Option<Arc<Site>>> {
        self.stale.iter().rev().take(most).map(|&id| index.records()[id as NodeId].site().cloned()).collect()
    }

    /// Records the answer for the next stale node.
    pub fn answer(&mut self, answer: Opening) {
        if let Some(id) = self.stale.pop() {
            self.cells[id as NodeId] = Some(answer);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.stale.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, Opening)> + Clone {
        self.cells.iter().enumerate().filter_map(|(id, cell)| Some((id, (*cell)?)))
    }
}
