//! Keeps the verdict and the explanation of each waiting pod true.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{digest, pod::Pod};
use tailgate_verdict::{
    judge::Decision,
    words::{self, Ruling, Words},
    world::Attempt,
};

use crate::{
    action::Action,
    allowance::Allowance,
    context::Context,
    note::{Note, Notes},
    offer::Offer,
    pods::{ByPod, PodView},
    progress::{Progress, Stage},
    queue::{Queue, Queues},
    timings::{ADMITTED_NOTE_DELAY, HELD_NOTE_DELAY, REWORDING_PERIOD, REWRITING_PER_POD, WATCH_LAG},
};

#[derive(Default)]
pub(crate) struct Told {
    pub actions: Vec<Action>,
    pub held: Vec<Arc<Pod>>,
}

pub(crate) fn write(
    cx: Context,
    progress: &ByPod<Progress>,
    queues: &mut Queues,
    allowance: &mut Allowance,
) -> Told {
    let mut told = Told::default();
    if !cx.world.guarding {
        return told;
    }
    allowance.renew();
    let in_namespace = cx.pods.iter().counts_by(PodView::namespace);
    for (view, progress) in cx.pods.iter().zip(progress) {
        // While evictions keep failing, each new try would hide their cause.
        let is_hindered =
            queues.judged(progress.queue).is_some_and(|queue| queue.preemption.hindrance.is_some());
        let making_room =
            progress.offer().filter(|offer| !offer.victims().is_empty() && offer.needs_claim && !is_hindered);
        // An offer of a node that the scheduler has declined before is only another try, so the pod still reads held.
        let note = match progress.usable_offer().filter(|offer| !progress.has_ever_declined(&offer.node)) {
            Some(offer) => with_room(cx, view, progress, offer, allowance),
            None if let Some(offer) = making_room => {
                let words = Words::new(&allowance.free_of_charge(), view.pod).making_room(&offer.node);
                Some(Note::new(Ruling::Held, words))
            }
            None => (queues.judged_mut(progress.queue).filter(|queue| is_settled(cx, view, progress, queue)))
                .and_then(|queue| without_room(cx, view, queue, allowance)),
        };
        let Some(Note { ruling, explanation, digest, cause }) = note else {
            let has_no_place = progress.usable_offer().is_none() && view.waiting.reserved.is_none();
            told.held.extend((has_no_place && reads(view, Ruling::Held)).then(|| view.pod.clone()));
            continue;
        };
        let recent = progress.written.note.filter(|(_, when)| cx.since(*when) < WATCH_LAG);
        let pause = REWRITING_PER_POD * in_namespace[view.namespace()] as u32;
        let is_early =
            reads(view, ruling) && progress.written.note.is_some_and(|(_, when)| cx.since(when) < pause);
        if !is_early && recent.map_or(view.waiting.notes, |(written, _)| written) != digest {
            told.actions.push(Action::Note {
                pod: view.pod.clone(),
                ruling,
                explanation: explanation.clone(),
            });
        }
        if ruling == Ruling::Held {
            told.held.push(view.pod.clone());
            if progress.written.held_event < Some(cause) {
                told.actions.push(Action::Announce { pod: view.pod.clone(), explanation, cause });
            }
        }
    }
    told
}

fn reads(view: &PodView, ruling: Ruling) -> bool {
    view.waiting.verdict == words::digest(&[Some(ruling.as_str())])
}

/// `None` while the pod is about to be bound, or if it has read `admitted` all along.
fn with_room(
    cx: Context,
    view: &PodView,
    progress: &Progress,
    offer: &Offer,
    allowance: &Allowance,
) -> Option<Note> {
    let is_outdated = !reads(view, Ruling::Admitted) || progress.written.note.is_some();
    let is_late = offer.trial.began.is_some_and(|began| cx.since(began) >= ADMITTED_NOTE_DELAY);
    (is_outdated && is_late).then(|| {
        let judge = allowance.free_of_charge();
        Note::new(Ruling::Admitted, Words::new(&judge, view.pod).unplaced(Decision::Admitted, &[], 0))
    })
}

/// What keeps the pod waiting is not about to change.
fn is_settled(cx: Context, view: &PodView, progress: &Progress, queue: &Queue) -> bool {
    // The claim of an offer that has just been declined may not be gone yet.
    if progress.declined.as_ref().is_some_and(|declined| cx.since(declined.when) < REWORDING_PERIOD) {
        return false;
    }
    match &progress.stage {
        Stage::Gathering { .. } | Stage::Planning { .. } | Stage::Reserved => false,
        Stage::Offered(offer) => !offer.is_usable() && !queue.openings.has_room(),
        Stage::Unplaced { since, .. } => {
            let is_refused = view.waiting.has_other_cause() || progress.declined.is_some();
            !queue.openings.has_room() || is_refused || cx.since(*since) >= HELD_NOTE_DELAY
        }
    }
}

/// `None` when the allowance is spent.
fn without_room(cx: Context, view: &PodView, queue: &mut Queue, allowance: &mut Allowance) -> Option<Note> {
    let Queue { openings, notes, preemption, .. } = queue;
    let is_a_cause =
        |attempt: &&Attempt| preemption.has_evicted_in_vain() || openings.is_explained_by(attempt);
    let refusal = view.waiting.attempt.as_ref().filter(is_a_cause);
    let decision = match openings.decision().once_created() {
        // It would have had an offer if the least bad node were free.
        Decision::Hopeless => Decision::Held,
        decision => decision,
    };
    if notes.is_stale && notes.renewed.is_none_or(|renewed| cx.since(renewed) >= REWORDING_PERIOD) {
        *notes = Notes { renewed: Some(cx.now), ..Notes::default() };
    }
    let variant = digest((decision as u8, refusal, &preemption.hindrance));
    if let Some(note) = notes.by_variant.get(&variant) {
        return Some(note.clone());
    }
    let mut note = openings.words(&allowance.charge(view.namespace())?, cx.nodes, decision, refusal);
    if let Some(why) = &preemption.hindrance {
        note = Note { cause: note.cause, ..Note::new(note.ruling, format!("{}\n{why}", note.explanation)) };
    }
    notes.by_variant.insert(variant, note.clone());
    Some(note)
}
