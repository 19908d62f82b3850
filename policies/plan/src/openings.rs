//! The verdict on every node for one kind of waiting pod. Markers, exceptions and explanations are made from this.

use std::time::Duration;

use itertools::Itertools;
use tailgate_api::pod::{Obstacle, Pod};
use tailgate_verdict::{
    judge::{Decision, Judge, Opening, Summary, Tally, obstacle},
    rules::Shape,
    words::{NODES_SHOWN, Ruling, Words, telling},
    world::Attempt,
};
use typed_index_collections::TiSlice;

use crate::{
    allowance::Allowance,
    nodes::{ByNode, Changes, NodeIndex, NodeView, OwnerId},
    note::{Cause, Note},
    pods::PodView,
};

pub(crate) struct Openings {
    /// It stands for every pod of the kind.
    pod: Pod,
    shape: Shape,
    owner: Option<OwnerId>,
    /// The pods get room only together with the rest of their gang.
    is_gang: bool,
    /// `None` until the node has been judged.
    cells: ByNode<Option<Cell>>,
    unjudged: Vec<NodeIndex>,
    tally: Tally,
    /// How many nodes have room.
    open: usize,
    /// How many are closed to the pod and lack its CPU or memory as well.
    doubly_closed: usize,
}

/// The verdict on one node. Every claim there counts as another pod's.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell {
    pub opening: Opening,
    /// It lacks CPU, or another resource that is no GPU.
    pub is_short: bool,
    /// A marker has to keep the scheduler off it.
    pub needs_marker: bool,
    /// It is full, and the scheduler's own preemption would make room.
    pub is_preemptible: bool,
    pub excess: f32,
    /// How many seconds a pod waits before it may harm itself here; see [`Verdict::patience`](tailgate_verdict::judge::Verdict::patience).
    patience: f32,
}

impl Cell {
    pub fn has_room(&self) -> bool {
        self.opening.open && !self.is_short
    }

    /// A pod that has waited so long may harm itself here.
    pub fn is_bearable(&self, waited: Duration) -> bool {
        self.opening.only_self && waited.as_secs_f32() >= self.patience
    }
}

impl Openings {
    pub fn new(view: &PodView, nodes: usize) -> Self {
        Self {
            pod: view.pod.another_replica(),
            shape: view.shape,
            owner: view.owner,
            is_gang: view.gang.is_some(),
            cells: vec![None; nodes].into(),
            unjudged: (0..nodes).rev().map(NodeIndex::from).collect(),
            tally: Tally::default(),
            open: 0,
            doubly_closed: 0,
        }
    }

    /// Forgets the verdicts on the nodes that have changed.
    pub fn follow(&mut self, changes: &Changes, view: &PodView) {
        match changes {
            Changes::Only(nodes) => nodes.iter().for_each(|&node| self.forget(node)),
            Changes::All { nodes } => *self = Self::new(view, *nodes),
        }
    }

    fn forget(&mut self, node: NodeIndex) {
        if let Some(cell) = self.cells[node].take() {
            self.tally.remove(cell.opening);
            self.open -= usize::from(cell.has_room());
            self.doubly_closed -= usize::from(cell.is_short && cell.needs_marker);
            self.unjudged.push(node);
        }
    }

    /// Judges the nodes that need it, for as long as the allowance lasts, and returns them.
    pub fn refresh(
        &mut self,
        nodes: &TiSlice<NodeIndex, NodeView>,
        allowance: &mut Allowance,
    ) -> Vec<NodeIndex> {
        let mut judged = Vec::new();
        while let Some(&node) = self.unjudged.last()
            && let Some(cell) = self.judge(&nodes[node], allowance)
        {
            self.tally.add(cell.opening);
            self.open += usize::from(cell.has_room());
            self.doubly_closed += usize::from(cell.is_short && cell.needs_marker);
            self.cells[node] = Some(cell);
            judged.extend(self.unjudged.pop());
        }
        judged
    }

    pub fn is_complete(&self) -> bool {
        self.unjudged.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.open > 0
    }

    pub fn has_room_on(&self, node: NodeIndex) -> bool {
        self.cell(node).is_some_and(Cell::has_room)
    }

    pub fn decision(&self) -> Decision {
        match self.tally.decision() {
            Decision::Admitted if !self.has_room() => Decision::Held,
            decision => decision,
        }
    }

    pub fn cell(&self, node: NodeIndex) -> Option<&Cell> {
        self.cells[node].as_ref()
    }

    pub fn cells(&self) -> impl Iterator<Item = (NodeIndex, &Cell)> + Clone {
        self.cells.iter_enumerated().filter_map(|(node, cell)| Some((node, cell.as_ref()?)))
    }

    fn judge(&self, node: &NodeView, allowance: &mut Allowance) -> Option<Cell> {
        let (site, pod) = (&node.state.site, &self.pod);
        let is_other_revision = |other: &OwnerId| {
            self.owner.is_some_and(|own| own.workload == other.workload && own.revision != other.revision)
        };
        let obstacle = obstacle(site, pod);
        let is_plain =
            obstacle.is_none() && site.claims.is_empty() && !node.owners.iter().any(is_other_revision);
        let question = |judge: &Judge| match is_plain {
            true => (judge.summary(node.signature, site, pod), None),
            false => {
                let is_full = obstacle.as_ref().is_some_and(Obstacle::is_full);
                let after_preemption = is_full.then(|| judge.fits_after_ordinary_preemption(site, pod));
                (judge.assess(&site.beyond_claims(), pod).summary(), after_preemption.flatten())
            }
        };
        let remembered = is_plain.then(|| allowance.rules.memo.summary(node.signature, self.shape)).flatten();
        let (Summary { opening, excess, patience, .. }, after_preemption) = match remembered {
            Some(summary) => (summary, None),
            None => allowance.ask(&pod.template.namespace, question, |(summary, _)| summary.settled)?,
        };
        Some(Cell {
            opening,
            is_short: node.free.lacks(&pod.template.scheduling().requests).is_some(),
            // A full node needs none, unless the scheduler would evict there in vain.
            needs_marker: opening.breached || after_preemption == Some(false),
            is_preemptible: after_preemption == Some(true),
            excess,
            patience: patience.map_or(f32::INFINITY, |wait| wait.as_secs_f32()),
        })
    }

    /// The scheduler's answer tells of something that keeps the pod waiting besides the budgets and the replicas.
    pub fn is_explained_by(&self, attempt: &Attempt) -> bool {
        attempt.other_cause().is_some()
            || self.has_room()
            || self.doubly_closed > 0
            || !self.pod.constraints.ties.is_empty()
    }

    /// What to tell a pod of this kind that has no place. `refusal` is the scheduler's answer, if that is a cause.
    pub fn words(
        &self,
        judge: &Judge,
        nodes: &TiSlice<NodeIndex, NodeView>,
        decision: Decision,
        refusal: Option<&Attempt>,
    ) -> Note {
        let closed =
            self.cells().filter(|(_, cell)| !cell.has_room()).map(|(node, cell)| (node, cell.opening));
        let judged = telling(closed, NODES_SHOWN).into_iter().sorted().map(|node| {
            let site = nodes[node].state.site.beyond_claims();
            let mut verdict = judge.assess(&site, &self.pod);
            if let Some(resource) =
                nodes[node].free.lacks(&self.pod.template.scheduling().requests).filter(|_| verdict.is_open())
            {
                (verdict.obstacle, verdict.opening.open) =
                    (Some(Obstacle::NoResource(resource.clone())), false);
            }
            (site, verdict)
        });
        let judged = judged.collect_vec();
        let judged = judged.iter().map(|(site, verdict)| (site, verdict)).collect_vec();

        let words = Words::new(judge, &self.pod);
        let is_kept_off = || {
            refusal.is_some_and(|attempt| attempt.other_cause().is_none())
                && self.cells().any(|(_, cell)| cell.needs_marker)
        };
        let (ruling, text) = if self.has_room() && self.is_gang {
            (Ruling::Held, words.without_its_gang())
        } else if self.has_room() && is_kept_off() {
            let open = self.cells().filter(|(_, cell)| cell.has_room()).map(|(node, _)| nodes[node].name());
            (Ruling::Held, words.overlooked(&open.collect_vec(), &judged, nodes.len() - self.open))
        } else {
            (decision.into(), words.unplaced(decision, &judged, nodes.len()))
        };
        let text = match refusal {
            Some(Attempt::Unschedulable(message)) => format!("{text}\nThe scheduler says: {message}"),
            _ => text,
        };
        let is_kept = judged.iter().any(|(_, verdict)| verdict.kept_for.is_some());
        Note { cause: if is_kept { Cause::Passing } else { Cause::Lasting }, ..Note::new(ruling, text) }
    }
}
