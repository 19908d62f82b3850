//! Judges the bound pods of one node, for their annotations and for the statuses of its ledger and their budgets.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use itertools::Itertools;
use tailgate_api::{
    Name,
    budget::Budget,
    ledger::LedgerStatus,
    node::Pool,
    pod::{Pod, TemplateSpec},
    units::Class,
};
use tailgate_cluster::index::{Index, Ledger, NodeId, Notes, Tracked};
use tailgate_verdict::{
    judge::{Breach, Forecast, Harm, Judge, Standing},
    site::Site,
    stale::Staleness,
    words::{self, Ruling, Words},
};

use super::notes::{Note, is_marked};
use crate::events::Reason;

/// A node as the index had it.
pub struct NodeToAssess {
    id: NodeId,
    site: Arc<Site>,
    bound: Vec<Tracked>,
    /// `None` while there is no ledger to write a status to.
    ledger: Option<Arc<Ledger>>,
    /// The UIDs of the pods that were over budget at the last assessment.
    was_over: Vec<Name>,
}

pub struct Assessment {
    pub id: NodeId,
    pub node: Name,
    pub notes: Vec<Note>,
    /// The ledger's status, if it has to change.
    pub ledger: Option<LedgerStatus>,
    pub covered: Vec<Covered>,
    /// The UIDs of the pods that are marked over budget.
    pub over_budget: Vec<Name>,
    /// How many pods need more memory than their GPU has left.
    pub short_of_memory: usize,
    /// The class of each pod whose profile is stale.
    pub stale: Vec<Class>,
    pub written: Written,
}

/// What a node looks like once its assessment is written. The index logs those writes as changes too, and a node that
/// still looks like this needs no new assessment.
pub struct Written {
    site: Weak<Site>,
    ledger: LedgerStatus,
    /// The notes of each bound pod. A pod that is ending gets no more, and has `None`.
    notes: Vec<Option<Notes>>,
}

impl Written {
    pub fn is_current(&self, index: &Index, id: NodeId) -> bool {
        let record = &index.records()[id];
        let notes = |pod: &Arc<Pod>| Some(index.pod(&pod.uid).filter(|_| !pod.terminating)?.notes);
        record.site().is_some_and(|site| std::ptr::eq(Arc::as_ptr(site), self.site.as_ptr()))
            && record.ledger().is_some_and(|ledger| ledger.status.as_ref() == Some(&self.ledger))
            && record.bound().iter().map(notes).eq(self.notes.iter().copied())
    }
}

/// One bound pod under one budget.
pub struct Covered {
    pub budget: Arc<Budget>,
    pub pod: Arc<Pod>,
    /// `None` when it cannot be predicted.
    pub forecast: Option<Forecast>,
    pub is_over: bool,
    pub staleness: Option<Arc<Staleness>>,
}

impl NodeToAssess {
    pub fn of(index: &Index, id: NodeId, was_over: Vec<Name>) -> Option<Self> {
        let record = index.records().get(id)?;
        let bound = record.bound().iter().filter_map(|pod| index.pod(&pod.uid)).cloned().collect();
        Some(Self { id, site: record.site()?.clone(), bound, ledger: record.ledger().cloned(), was_over })
    }

    pub fn assess(self, judge: &Judge) -> Assessment {
        // A reservation may come to nothing, so nobody is marked for it.
        let site =
            &self.site.without(|resident| !self.bound.iter().any(|tracked| tracked.pod.uid == resident.uid));
        let standings: HashMap<&Name, Standing> =
            self.bound.iter().map(|t| (&t.pod.uid, judge.standing(site, &t.pod))).collect();
        let breaches =
            self.bound.iter().flat_map(|tracked| &standings[&tracked.pod.uid].breaches).collect_vec();
        let (mut notes, mut covered, mut over_budget) = (Vec::new(), Vec::new(), Vec::new());
        let (mut digests, mut stale) = (Vec::new(), Vec::new());
        for tracked in &self.bound {
            let (pod, standing) = (&tracked.pod, &standings[&tracked.pod.uid]);
            let harmed = breaches
                .iter()
                .filter(|breach| breach.blames(site, pod))
                .map(|&breach| breach.clone())
                .collect_vec();
            let (ruling, explanation) = Words::new(judge, pod).placed(site, standing, &harmed);
            let mut note = Note {
                about: tracked.clone(),
                ruling,
                df: standing.df().map(words::df),
                speed: standing.speed.map(words::speed),
                explanation,
                event: None,
            };
            let was_over = self.was_over.contains(&pod.uid);
            if ruling == Ruling::OverBudget {
                over_budget.push(pod.uid.clone());
                note.event = (!was_over).then_some(Reason::OverBudget);
            } else if was_over && is_marked(tracked, Ruling::OverBudget) {
                note.event = Some(Reason::WithinBudget);
            }
            digests.push((!pod.terminating).then(|| note.digest()));
            notes.extend((note.is_unwritten() && !pod.terminating).then_some(note));

            let staleness = judge.rules().staleness(pod, Some(&site.node)).map(Arc::new);
            stale.extend(staleness.as_ref().map(|staleness| staleness.class.clone()));
            for budget in &judge.rules().policy(&pod.template).budgets {
                let forecast =
                    standing.forecast.clone().filter(|forecast| forecast.measure == budget.measure());
                covered.push(Covered {
                    budget: budget.clone(),
                    pod: pod.clone(),
                    forecast: forecast.or_else(|| judge.standing_by(site, pod, budget.measure()).forecast),
                    is_over: standing.breaches.iter().any(|breach| breach.budget() == Some(budget)),
                    staleness: staleness.clone(),
                });
            }
        }
        let status = ledger_status(judge, &self.site, over_budget.len());
        let written = Written { site: Arc::downgrade(&self.site), ledger: status.clone(), notes: digests };
        let ledger =
            self.ledger.is_some_and(|ledger| ledger.status.as_ref() != Some(&status)).then_some(status);
        let node = site.node.name.clone();
        let short_of_memory = breaches.iter().filter(|breach| breach.budget().is_none()).count();
        Assessment { id: self.id, node, notes, ledger, covered, over_budget, short_of_memory, stale, written }
    }
}

/// The notes for the pods on a node whose GPUs tailgate cannot see. They would still read `held` otherwise.
pub fn uncovered_notes(index: &Index, id: NodeId) -> impl Iterator<Item = Note> {
    let record = index.records().get(id).filter(|record| record.site().is_none());
    let notes = record.into_iter().flat_map(|record| record.bound()).filter_map(|pod| {
        index.claimant(&pod.uid)?;
        Some(Note {
            about: index.pod(&pod.uid)?.clone(),
            ruling: Ruling::Admitted,
            df: None,
            speed: None,
            explanation:
                "admitted unchecked: it gets its GPU through DRA, and tailgate sees no whole GPU in the \
                          node's ResourceSlices. No budget is kept there."
                    .into(),
            event: None,
        })
    });
    notes.filter(Note::is_unwritten)
}

fn ledger_status(judge: &Judge, site: &Site, over_budget: usize) -> LedgerStatus {
    let free = |pool: &Pool| site.free_replicas(pool);
    let describe = |pool: &Pool| {
        let model = pool.models.first().map_or("unknown model", |model| model.as_str());
        format!(
            "{} × {model}, {} {}replicas each",
            pool.gpus,
            pool.replicas,
            if pool.mps { "MPS " } else { "" }
        )
    };
    let breaches_of_unprofiled = |pool: &Pool| {
        let spec = TemplateSpec::one_replica(pool.resource.clone());
        judge.breaches(site, &Pod::unnamed(Arc::new(spec.into())))
    };
    let with_room = site
        .node
        .pools
        .iter()
        .filter(|pool| free(pool) > 0 && !site.node.is_cordoned())
        .map(breaches_of_unprofiled)
        .collect_vec();
    let takes_nobody = |breach: &Breach| {
        breach.enforced && matches!(breach.harm, Harm::Unpredictable { .. } | Harm::Observed { .. })
    };
    let room_for = if with_room.iter().any(|breaches| !breaches.iter().any(|breach| breach.enforced)) {
        "any pod"
    } else if with_room.iter().any(|breaches| !breaches.iter().any(takes_nobody)) {
        "light pods at most"
    } else {
        "none"
    };
    LedgerStatus {
        gpus: site.node.pools.iter().map(describe).join("; "),
        tenants: site.residents.len() as u32,
        free_replicas: site.node.pools.iter().map(free).sum(),
        over_budget: over_budget as u32,
        room_for: room_for.into(),
        models: (site.node.pools.iter().find(|pool| pool.models.len() > 1 && site.node.stack().is_none()))
            .map(|pool| pool.models.iter().map(|model| model.as_str().into()).collect()),
    }
}
