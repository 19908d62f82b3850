//! Whether any node is open to a new pod, in a time that does not grow with the cluster.
//!
//! Replicas share one search of the nodes. It stops at the first open node, and a later review judges only the
//! nodes that have changed since. In a large cluster some node always has, so there a workload that is held gets
//! its last answer, and the search catches up off the request path. That is safe: a held pod is created too,
//! and the controller then keeps its verdict current.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use quick_cache::{Weighter, sync::Cache};
use tailgate_api::pod::Pod;
use tailgate_cluster::index::NodeId;
use tailgate_verdict::{
    judge::{Decision, Judge, Tally},
    rules::Rules,
    words::{NODES_SHOWN, Words, telling},
};
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};

use super::node_answers::NodeAnswers;
use crate::Server;

/// The most nodes that one review judges on the async runtime.
const INLINE: usize = 32;
/// The nodes that are judged between two looks at the index.
const BATCH: usize = 256;
/// With more GPU nodes than this, a cluster is large.
pub const LARGE: usize = 100;
/// The nodes that a new pod's explanation names there. The controller gives it the full explanation a moment later.
const NODES_SHOWN_IF_LARGE: usize = 1;
/// The age from which a held workload's last answer is renewed.
const RENEWED: Duration = Duration::from_secs(2);
/// A workload that nobody has asked about for this long gets a fresh answer.
const FORGOTTEN: Duration = Duration::from_secs(60);
/// After a renewal the next waits this many times as long as it took, so renewals get a tenth of a core.
const REST: u32 = 9;

/// How many workloads' searches are kept. A pod that takes more than the usual memory counts as several.
const WORKLOADS: usize = 512;
const USUAL_MEMORY: usize = 128 << 10;

#[derive(Clone)]
struct ByMemory;

impl Weighter<u64, Arc<SharedSearch>> for ByMemory {
    fn weight(&self, _: &u64, search: &Arc<SharedSearch>) -> u64 {
        1 + (search.memory / USUAL_MEMORY) as u64
    }
}

pub struct Previews {
    hasher: RandomState,
    by_workload: Cache<u64, Arc<SharedSearch>, ByMemory>,
    renewer: Arc<Semaphore>,
}

/// The search that all the replicas of one workload share.
struct SharedSearch {
    memory: usize,
    search: Arc<Mutex<NodeSearch>>,
    held: parking_lot::Mutex<Option<Held>>,
}

/// A workload's last answer, if that was to hold it.
struct Held {
    preview: Preview,
    rules: Arc<Rules>,
    found: Instant,
    asked: Instant,
}

impl Default for Previews {
    fn default() -> Self {
        Self {
            hasher: RandomState::new(),
            by_workload: Cache::with_weighter(WORKLOADS, WORKLOADS as u64, ByMemory),
            renewer: Semaphore::new(1).into(),
        }
    }
}

#[derive(Clone)]
pub struct Preview {
    pub decision: Decision,
    pub explanation: Arc<str>,
    /// Some node is closed to the pod where the scheduler would not know it.
    pub needs_markers: bool,
}

impl Previews {
    /// `None` past the deadline. The search goes on, for the next replica, and keeps up to `memory` bytes of the pod.
    pub async fn get(
        &self,
        server: &Arc<Server>,
        pod: &Pod,
        memory: usize,
        deadline: Duration,
    ) -> Option<Preview> {
        let workload = self.hasher.hash_one((pod.template.digest(), &pod.constraints));
        let new = || {
            Ok::<_, ()>(Arc::new(SharedSearch {
                memory,
                search: Arc::new(Mutex::new(NodeSearch::new(pod))),
                held: None.into(),
            }))
        };
        let workload = self.by_workload.get_or_insert_with(&workload, new).ok()?;
        if let Some(preview) = workload.last_answer(server, &self.renewer) {
            return Some(preview);
        }
        let find = async {
            let mut search = workload.search.clone().lock_owned().await;
            let rules = server.watched.read().rules().clone();
            match search.step(server, false) {
                Some(preview) => workload.remember(preview, rules),
                None => workload.finish(search, server).await,
            }
        };
        tokio::time::timeout(deadline, find).await.ok()
    }
}

impl SharedSearch {
    fn last_answer(self: &Arc<Self>, server: &Arc<Server>, renewer: &Arc<Semaphore>) -> Option<Preview> {
        let rules = {
            let index = server.watched.read();
            (index.gpu_nodes() > LARGE).then(|| index.rules().clone())?
        };
        let mut held = self.held.lock();
        let held = held
            .as_mut()
            .filter(|held| Arc::ptr_eq(&held.rules, &rules) && held.asked.elapsed() < FORGOTTEN)?;
        held.asked = Instant::now();
        if held.found.elapsed() > RENEWED
            && let Ok(permit) = renewer.clone().try_acquire_owned()
            && let Ok(search) = self.search.clone().try_lock_owned()
        {
            let (workload, server, started) = (self.clone(), server.clone(), Instant::now());
            tokio::spawn(async move {
                workload.finish(search, &server).await;
                tokio::time::sleep(started.elapsed() * REST).await;
                drop(permit);
            });
        }
        Some(held.preview.clone())
    }

    async fn finish(
        self: Arc<Self>,
        mut search: OwnedMutexGuard<NodeSearch>,
        server: &Arc<Server>,
    ) -> Preview {
        let finish = move |server: &Server| {
            let rules = server.watched.read().rules().clone();
            self.remember(search.finish(server), rules)
        };
        server.simulate(finish).await
    }

    fn remember(&self, preview: Preview, rules: Arc<Rules>) -> Preview {
        let held = Held { preview: preview.clone(), rules, found: Instant::now(), asked: Instant::now() };
        *self.held.lock() = (preview.decision == Decision::Held).then_some(held);
        preview
    }
}

struct NodeSearch {
    pod: Pod,
    answers: NodeAnswers,
    tally: Tally,
    needs_markers: bool,
    explained: Option<Explained>,
}

/// An explanation, which holds for as long as what it speaks of is unchanged.
struct Explained {
    preview: Preview,
    nodes: Vec<NodeId>,
    checked: usize,
}

impl NodeSearch {
    fn new(pod: &Pod) -> Self {
        Self {
            pod: pod.another_replica(),
            answers: NodeAnswers::default(),
            tally: Tally::default(),
            needs_markers: false,
            explained: None,
        }
    }

    fn finish(&mut self, server: &Server) -> Preview {
        loop {
            if let Some(preview) = self.step(server, true) {
                return preview;
            }
        }
    }

    /// Judges some nodes. `None` if there is more to do.
    fn step(&mut self, server: &Server, may_simulate: bool) -> Option<Preview> {
        let index = server.watched.read();
        self.answers.sync(&index, |id, opening| {
            self.tally.remove(opening);
            self.explained.take_if(|explained| explained.nodes.contains(&id));
        });
        let (rules, checked) = (index.rules().clone(), index.gpu_nodes());
        let wanted = if self.tally.decision() == Decision::Admitted {
            0
        } else if may_simulate {
            BATCH
        } else {
            INLINE
        };
        let stale = self.answers.stale(&index, wanted);
        drop(index);

        let judge = Judge::quick(&rules, &server.predictor);
        for site in &stale {
            let ask =
                |judge: &Judge| site.as_ref().map(|site| judge.opening(site, &self.pod)).unwrap_or_default();
            let opening =
                if may_simulate { ask(&judge) } else { Judge::cached(&rules, &server.predictor, ask)? };
            self.needs_markers |= opening.breached;
            self.answers.answer(opening);
            self.tally.add(opening);
            if opening.open {
                break;
            }
        }

        let decision = self.tally.decision();
        let is_current =
            |explained: &Explained| explained.preview.decision == decision && explained.checked == checked;
        if decision != Decision::Admitted && !self.answers.is_complete() {
            return None;
        }
        if !self.explained.as_ref().is_some_and(is_current) {
            self.explained = Some(
                (may_simulate || decision == Decision::Admitted)
                    .then(|| self.explain(server, &judge, checked))?,
            );
        }
        self.explained
            .as_ref()
            .map(|explained| Preview { needs_markers: self.needs_markers, ..explained.preview.clone() })
    }

    fn explain(&self, server: &Server, judge: &Judge, checked: usize) -> Explained {
        let decision = self.tally.decision();
        let shown = if checked > LARGE { NODES_SHOWN_IF_LARGE } else { NODES_SHOWN };
        let nodes =
            if decision == Decision::Admitted { Vec::new() } else { telling(self.answers.iter(), shown) };
        let index = server.watched.read();
        let sites: Vec<_> = nodes.iter().filter_map(|&id| index.records()[id].site().cloned()).collect();
        drop(index);
        let explanation =
            Words::new(judge, &self.pod).unplaced_among(decision, sites.iter().map(|s| &**s), checked).into();
        Explained {
            preview: Preview { decision, explanation, needs_markers: self.needs_markers },
            nodes,
            checked,
        }
    }
}
