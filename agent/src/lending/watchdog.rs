//! Looks at each pod that has a role, keeps the holds that the server orders, and clears up after pods that are gone.
//!
//! It has a thread of its own, since all that it does may block.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use tailgate_api::{
    Name,
    ledger::{self, LedgerSpec},
    report::{Lapse, LibraryFacts},
};
use tailgate_yield::{Grant, Hold, Process, Role};
use tokio::sync::watch;

use super::{
    Lender,
    conduct::{Conduct, Pages},
};
use crate::{
    Reading, Sensor,
    pods::{NodePod, Pods},
};

/// With these, the report and the ledger, a job is held within 2 s.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOOKS_BETWEEN_READINGS: usize = 3;

/// By pod UID.
pub(crate) type Libraries = watch::Receiver<BTreeMap<Name, LibraryFacts>>;

struct Watchdog {
    lender: Lender,
    /// By pod UID.
    watched: BTreeMap<Name, Watched>,
}

struct Watched {
    conduct: Conduct,
    /// As they were at the last look.
    processes: Vec<Process>,
    /// The server's latest order, and when it came.
    order: Option<(ledger::Hold, Instant)>,
    hold: Option<Hold>,
}

pub(super) fn start(lender: Lender, pods: Pods, mut sensor: impl Sensor) -> Libraries {
    let (sender, libraries) = watch::channel(BTreeMap::new());
    let mut watchdog = Watchdog { lender, watched: BTreeMap::new() };
    thread::spawn(move || {
        for look in (0..LOOKS_BETWEEN_READINGS).cycle().take_while(|_| !sender.is_closed()) {
            // The report names what NVML fails at.
            let readings = (look == 0 && !watchdog.watched.is_empty()).then(|| sensor.read().ok()).flatten();
            // Grants are read first, so that the pod of each is known.
            if let (Ok(grants), Some(pods)) = (watchdog.lender.folders.grants(), pods.all()) {
                let facts = watchdog.look(grants.into_iter().collect(), &pods, readings.as_deref());
                sender.send_if_modified(|known| std::mem::replace(known, facts) != *known);
            }
            thread::sleep(LOOK_EVERY);
        }
    });
    libraries
}

impl Watchdog {
    fn look(
        &mut self,
        mut grants: BTreeMap<String, Grant>,
        pods: &[NodePod],
        readings: Option<&[Reading]>,
    ) -> BTreeMap<Name, LibraryFacts> {
        let (Lender { folders, ledger }, now) = (&self.lender, Instant::now());
        let is_gone =
            |uid: &String, _: &mut Grant| !pods.iter().any(|pod| *pod.uid == *uid && !pod.has_finished);
        for (uid, grant) in grants.extract_if(.., is_gone) {
            folders
                .remove(&uid, &grant)
                .unwrap_or_else(|error| tracing::warn!(uid, %error, "cannot clear up"));
        }

        let ledger = ledger.latest();
        let (mut before, mut looks) = (std::mem::take(&mut self.watched), Vec::new());
        for pod in pods.iter().filter(|pod| pod.is_running()) {
            let Some(role) = ledger.entry(&pod.uid).and_then(|entry| entry.template.role()) else { continue };
            let mut watched =
                before.remove(&pod.uid).unwrap_or_else(|| Watched::new(Conduct::new(role, now)));
            // The pod may have been given its grant, and have started, since the grants were read.
            match grants.get(&*pod.uid).copied().or_else(|| folders.grant_of(&pod.uid)) {
                Some(grant) => {
                    let (pages, at_work) =
                        watched.read(folders.pages_of(&grant).processes().unwrap_or_default());
                    watched.obey(&ledger, &pod.uid, now, || {
                        Hold::start(&folders.holds_for(&grant), grant.run).ok()
                    });
                    looks.push((pod.uid.clone(), grant, pages, at_work));
                }
                None => watched.conduct.lapse(Lapse::NotGiven),
            }
            self.watched.insert(pod.uid.clone(), watched);
        }

        for (uid, grant, pages, _) in &looks {
            let Some(Watched { conduct, .. }) = self.watched.get_mut(uid) else { continue };
            let others = looks.iter().filter(|(other, its, ..)| other != uid && its.gpu == grant.gpu);
            conduct.see_pages(pages, others.map(|(.., at_work)| at_work).sum(), now);
            if let Some(readings) = readings {
                let is_own =
                    |reading: &&Reading| reading.owner.as_ref().is_some_and(|owner| owner.pod == *uid);
                conduct.see_gpu(&Vec::from_iter(readings.iter().filter(is_own)), pages, now);
            }
        }
        self.watched.iter().map(|(uid, watched)| (uid.clone(), watched.conduct.facts.clone())).collect()
    }
}

impl Watched {
    fn new(conduct: Conduct) -> Self {
        Self { conduct, processes: Vec::new(), order: None, hold: None }
    }

    /// Also returns how many of the processes are those of a job at work.
    fn read(&mut self, processes: Vec<Process>) -> (Pages, u32) {
        let before = std::mem::replace(&mut self.processes, processes);
        let pairs =
            || self.processes.iter().filter_map(|now| Some((now, before.iter().find(|it| now.is(it))?)));
        let shares = pairs().filter_map(|(now, earlier)| Some((now.role, now.busy_share(earlier)?)));
        // A job's processes all wait at once, and a server's work at different times.
        let add = |sum: f64, (role, share)| if role == Role::Job { sum.max(share) } else { sum + share };
        let pages = Pages {
            pids: self.processes.iter().map(|process| process.pid).collect(),
            has_failed: self.processes.iter().any(Process::has_failed),
            busy_share: shares.fold(0.0, add).min(1.0),
            time_to_yield: self.processes.iter().filter_map(Process::time_to_yield).max(),
        };
        // A job with a deep queue is at work between its launches too.
        let at_work = self.processes.iter().filter(|it| it.role == Role::Job && it.time_to_yield().is_some());
        (pages, if self.hold.is_some() { 0 } else { at_work.count() as u32 })
    }

    fn obey(&mut self, ledger: &LedgerSpec, uid: &str, now: Instant, start: impl FnOnce() -> Option<Hold>) {
        self.order = ledger.holds.iter().find(|order| *order.uid == *uid).map(|order| {
            self.order.take().filter(|(known, _)| known == order).unwrap_or_else(|| (order.clone(), now))
        });
        let is_due = self.order.as_ref().is_some_and(|(_, came)| now - *came < ledger::Hold::LONGEST);
        let renewed = self.hold.take().filter(|hold| is_due && hold.renew().is_ok());
        self.hold = renewed.or_else(|| is_due.then(start)?);
        self.conduct.facts.held = self.hold.is_some();
    }
}
