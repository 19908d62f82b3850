//! Keeps the verdict and the explanation of each waiting pod true.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tailgate_api::{Name, digest, pod::Pod};
use tailgate_verdict::{
    judge::Decision,
    words::{self, Ruling, Words},
    world::Attempt,
};

use super::{Action, Round, progress::WATCH_LAG, since};

/// How often a queue's words are worked out anew, at most, while its decision stays the same.
const REWORDING_PERIOD: Duration = Duration::from_millis(500);
/// A pod that has room is about to be bound, and gets its words then. If it is still waiting after this, it is
/// told that it has room. On Kubernetes 1.30 and 1.31 that also wakes the scheduler, which a marker's change does not.
const ADMITTED_NOTE_DELAY: Duration = Duration::from_millis(300);
/// A node that is open to a pod without a place is about to be claimed for another. Its words wait so long for that.
const CLAIM_DELAY: Duration = Duration::from_secs(1);

/// What the pods of one queue have been told.
#[derive(Default)]
pub(super) struct Notes {
    /// A node has changed since.
    pub is_stale: bool,
    since: Timestamp,
    /// By the digest of what differs among the pods.
    by_variant: HashMap<u64, Note>,
}

#[derive(Clone)]
struct Note {
    ruling: Ruling,
    explanation: Name,
    digest: u64,
}

impl Note {
    fn new(ruling: Ruling, explanation: String) -> Self {
        Self { ruling, digest: note_digest(ruling, &explanation), explanation: explanation.into() }
    }
}

pub(super) fn note_digest(ruling: Ruling, explanation: &str) -> u64 {
    words::digest(&[Some(ruling.as_str()), None, Some(explanation)])
}

impl Round<'_, '_> {
    /// Returns the pods that are held.
    pub fn write_notes(&mut self) -> Vec<Arc<Pod>> {
        self.allowance.renew();
        let (mut held, reads_held) = (Vec::new(), words::digest(&[Some(Ruling::Held.as_str())]));
        for pod in 0..self.pods.len() {
            let waiting = self.pods[pod].waiting;
            let Some(Note { ruling, explanation, digest }) = self.note(pod) else {
                let is_unplaced = self.progress[pod].usable_offer().is_none() && waiting.reserved.is_none();
                held.extend((is_unplaced && waiting.verdict == reads_held).then(|| waiting.pod.clone()));
                continue;
            };
            let progress = &self.progress[pod];
            let noted = progress.noted.filter(|(_, when)| since(*when, self.now) < WATCH_LAG);
            if noted.map_or(waiting.notes, |(written, _)| written) != digest {
                self.actions.push(Action::Note {
                    pod: waiting.pod.clone(),
                    ruling,
                    explanation: explanation.clone(),
                });
            }
            if ruling == Ruling::Held {
                held.push(waiting.pod.clone());
                self.actions.extend(
                    (!progress.is_announced)
                        .then(|| Action::Announce { pod: waiting.pod.clone(), explanation }),
                );
            }
        }
        held
    }

    /// `None` while there is nothing new to say.
    fn note(&mut self, pod: usize) -> Option<Note> {
        let (applicant, progress, now) = (&self.pods[pod], &self.progress[pod], self.now);
        let waiting = applicant.waiting;
        // An offer of a node that the scheduler has declined before is only another try.
        if let Some(offer) = progress.usable_offer().filter(|offer| !progress.has_ever_declined(&offer.node))
        {
            let reads_admitted = waiting.verdict == words::digest(&[Some(Ruling::Admitted.as_str())]);
            let has_old_words = !reads_admitted || progress.noted.is_some();
            let is_due =
                has_old_words && offer.ready.is_some_and(|ready| since(ready, now) >= ADMITTED_NOTE_DELAY);
            let judge = self.allowance.free_of_charge();
            return is_due.then(|| {
                Note::new(
                    Ruling::Admitted,
                    Words::new(&judge, applicant.pod).unplaced(Decision::Admitted, &[], 0),
                )
            });
        }
        let queue = self.queues.get_mut(&progress.queue).filter(|queue| queue.openings.is_complete())?;
        let is_refused = waiting.has_other_cause() || progress.declined.is_some();
        let has_waited = progress.unplaced_since.is_some_and(|unplaced| since(unplaced, now) >= CLAIM_DELAY);
        let is_settled = match &progress.offer {
            _ if waiting.reserved.is_some() => false,
            // Its own claim may not be gone yet.
            _ if progress
                .declined
                .as_ref()
                .is_some_and(|declined| since(declined.when, now) < REWORDING_PERIOD) =>
            {
                false
            }
            Some(offer) => !offer.is_usable() && !queue.openings.has_room(),
            None => {
                progress.unplaced_since.is_some() && (!queue.openings.has_room() || is_refused || has_waited)
            }
        };
        if !is_settled {
            return None;
        }

        let is_a_cause =
            |attempt: &&Attempt| queue.has_evicted_in_vain || queue.openings.is_explained_by(attempt);
        let refusal = waiting.attempt.as_ref().filter(is_a_cause);
        let decision = match queue.openings.decision().once_created() {
            // It would have had an offer if the least bad node were free.
            Decision::Hopeless => Decision::Held,
            decision => decision,
        };
        if queue.notes.is_stale && since(queue.notes.since, now) >= REWORDING_PERIOD {
            queue.notes = Notes { since: now, ..Notes::default() };
        }
        let variant = digest((decision as u8, refusal, &queue.no_eviction));
        if !queue.notes.by_variant.contains_key(&variant) {
            let judge = self.allowance.charge(applicant.namespace())?;
            let (ruling, text) = queue.openings.words(&judge, &self.nodes.views, decision, refusal);
            let text = queue.no_eviction.iter().fold(text, |text, why| format!("{text}\n{why}"));
            queue.notes.by_variant.insert(variant, Note::new(ruling, text));
        }
        queue.notes.by_variant.get(&variant).cloned()
    }
}
