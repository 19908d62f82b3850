//! Holds and evicts the yielding pods that do not keep their side, and tells those that starve.
//!
//! Holds and offences are written into the node's ledger. The agent reads the first, and every replica the second.

mod trial;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::{
    Name,
    ledger::{Hold, LedgerSpec},
    offender::Offender,
    pod::Pod,
    settings::Mode,
};
use tailgate_cluster::{
    eviction::Eviction,
    index::{Cursor, Index},
};
use tailgate_verdict::{
    judge::{Fault, Judge},
    rules::Rules,
    site::Site,
};
use tokio::task::JoinSet;

use self::trial::Trials;
use super::pace::{Every, Pace};
use crate::{
    Server, blocking,
    events::{Reason, reference},
    ledger::Commit,
};

const LEAST_PAUSE: Duration = Duration::from_millis(50);
/// Every node that lends is looked at this often, for what only time changes.
const PERIOD: Duration = Duration::from_secs(1);
/// A job starves when it has had to wait for this share of the time, for this long.
const STARVED: (u32, Duration) = (95, Duration::from_secs(600));

type Faults = Vec<(Arc<Pod>, Fault)>;

/// What is remembered of a node between passes.
#[derive(Default)]
struct Memory {
    /// The last verdict, with what it was on.
    harmful: Option<(Arc<Rules>, Arc<Site>, Faults)>,
    trials: Trials,
    /// By UID, the jobs that have to leave, and whether each has been told.
    leaving: HashMap<Name, (Fault, bool)>,
    /// By UID, since when a job has starved. `None` once it has been told.
    starving: HashMap<Name, Option<Instant>>,
}

pub async fn run(server: &Arc<Server>) {
    let (mut pace, mut cursor) = (Pace::new(&server.watched, LEAST_PAUSE, PERIOD / 4), Cursor::default());
    let (mut tick, mut due) = (Every::new(PERIOD), BTreeSet::new());
    // A node is in one or the other. Each has a task of its own, so that no verdict delays another node's hold.
    let (mut resting, mut passes) = (HashMap::<Name, Memory>::new(), JoinSet::new());
    let mut at_work = BTreeSet::new();
    loop {
        while let Some(pass) = passes.try_join_next() {
            let (node, memory): (Name, _) =
                pass.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
            at_work.remove(&node);
            resting.insert(node, memory);
        }
        {
            let index = server.watched.read();
            due.extend(
                index.take_changed(&mut cursor).into_iter().map(|id| index.records()[id].name.clone()),
            );
            due.extend(tick.is_due().then(|| resting.keys().cloned()).into_iter().flatten());
            for node in due.extract_if(.., |node| !at_work.contains(node)).collect_vec() {
                let mut memory = resting.remove(&node).unwrap_or_default();
                if has_work(&index, &node) {
                    let server = server.clone();
                    at_work.insert(node.clone());
                    passes.spawn(async move {
                        reconcile(&server, &node, &mut memory).await;
                        (node, memory)
                    });
                }
            }
        }
        pace.wait().await;
    }
}

fn has_work(index: &Index, node: &str) -> bool {
    let ledger = index.record(node).and_then(|record| record.ledger());
    index.site(node).is_some_and(|site| site.jobs().next().is_some())
        || ledger.is_some_and(|ledger| !ledger.spec.holds.is_empty() || !ledger.spec.offenders.is_empty())
}

async fn reconcile(server: &Arc<Server>, node: &Name, memory: &mut Memory) {
    let (rules, site, is_guarding) = {
        let index = server.watched.read();
        let Some(site) = index.site(node) else { return };
        (index.rules().clone(), site.clone(), index.is_guarding())
    };
    if is_guarding && rules.settings().mode == Mode::Enforce {
        // A lapse is not made to wait for a simulation.
        let mut faults = site.lapsed_jobs();
        if faults.iter().all(|(job, _)| memory.leaving.contains_key(&job.uid)) {
            faults.extend(memory.harmful(server, &rules, &site).await);
            faults.extend(memory.trials.advance(server, &rules, &site).await);
        }
        memory.leaving.retain(|uid, _| site.resident(uid).is_some());
        for (job, fault) in faults {
            memory.leaving.entry(job.uid.clone()).or_insert((fault, false));
        }
        memory.tell_the_starving(server, &site);
    } else {
        *memory = Memory::default();
    }

    // An offence is written first, or the job's replacement would take its place.
    let Some(mut edit) = server.edit_ledger(node) else { return };
    memory.write(&mut edit.spec, &site, Timestamp::now());
    if edit.is_changed()
        && server.attempt("ledger", ("", node), server.commit(edit)).await != Some(Commit::Done)
    {
        return;
    }
    for job in site.jobs() {
        if let Some((fault, is_told)) = memory.leaving.get_mut(&job.uid) {
            evict(server, job, *fault, is_told).await;
        }
    }
}

async fn evict(server: &Server, job: &Pod, fault: Fault, is_told: &mut bool) {
    if !std::mem::replace(is_told, true) {
        tracing::info!(%job, %fault, "holding and evicting");
        server
            .announce(reference(job), Reason::FailedToYield, &format!("Held and evicted, because {fault}."))
            .await;
    }
    // One that a disruption budget has come to protect stays held, and is tried again.
    let eviction = server.attempt("eviction", (job.namespace(), &job.name), server.evictions.evict(job));
    if eviction.await == Some(Eviction::Allowed) {
        server.metrics.evictions.inc();
    }
}

impl Memory {
    async fn harmful(&mut self, server: &Arc<Server>, rules: &Arc<Rules>, site: &Arc<Site>) -> Faults {
        let known = self.harmful.take().filter(|(r, s, _)| Arc::ptr_eq(r, rules) && Arc::ptr_eq(s, site));
        let (server, rules, site) = (server.clone(), rules.clone(), site.clone());
        let judge = move || {
            let faults = Judge::thorough(&rules, &server.predictor).harmful_jobs(&site);
            (rules, site, faults)
        };
        let verdict = if let Some(known) = known { known } else { blocking(judge).await };
        self.harmful.insert(verdict).2.clone()
    }

    fn write(&self, ledger: &mut LedgerSpec, site: &Site, now: Timestamp) {
        // The hold on a job that is to leave is renewed before it lapses. A trial ends sooner than that.
        let is_young =
            |hold: &Hold| now.duration_since(hold.since).unsigned_abs() < Hold::LONGEST - 2 * PERIOD;
        let hold = |uid: &Name| {
            let known = ledger.holds.iter().find(|hold| hold.uid == *uid && is_young(hold));
            known.cloned().unwrap_or_else(|| Hold { uid: uid.clone(), since: now })
        };
        ledger.holds = self.leaving.keys().chain(self.trials.held()).sorted().dedup().map(hold).collect();

        ledger.offenders.retain(|offender| offender.until > now);
        for (uid, (fault, _)) in self.leaving.iter().filter(|(_, (_, is_told))| !is_told) {
            if let Some((job, offence)) = site.resident(uid).zip(fault.offence()) {
                ledger.record(Offender::new(&job.template, offence, now));
            }
        }
    }

    fn tell_the_starving(&mut self, server: &Server, site: &Site) {
        let (percent, length) = STARVED;
        let mut before = std::mem::take(&mut self.starving);
        for job in
            site.jobs().filter(|job| site.library(job).is_some_and(|seen| seen.busy_percent >= Some(percent)))
        {
            let mut since = before.remove(&job.uid).unwrap_or_else(|| Some(Instant::now()));
            if since.take_if(|since| since.elapsed() >= length).is_some() {
                let message = format!(
                    "For {} minutes the servers of its GPU have left this pod under {}% of the time. Its replacement \
                     would go to the GPU where it runs fastest.",
                    length.as_secs() / 60,
                    100 - percent
                );
                server.announce_soon(reference(job), Reason::Starved, message);
            }
            self.starving.insert(job.uid.clone(), since);
        }
    }
}
