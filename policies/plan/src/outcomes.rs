//! Takes in what came of each action.

use jiff::Timestamp;

use crate::{
    action::{Action, Outcome},
    note::note_digest,
    offers::{exceptions, preemption},
    planner::Planner,
    progress::Nomination,
};

impl Planner {
    /// Every action that a step has returned must be reported once, before a step on a world that shows it.
    pub fn report(&mut self, action: &Action, outcome: &Outcome, now: Timestamp) {
        self.throttle.finish(action, outcome, now);
        if let Action::Eviction { call, .. } = action {
            self.victims.report(call, outcome, now);
        }
        self.mover.report(action, outcome, now);

        let Some(progress) = action.pod().and_then(|pod| self.progress.get_mut(&pod.uid)) else { return };
        let (queue, written) = (self.queues.get_mut(progress.queue), &mut progress.written);
        match (action, outcome) {
            (Action::Nominate { node, .. }, _) => {
                // A call that failed may have been carried out all the same.
                written.withdrawn = None;
                written.nomination =
                    (*outcome == Outcome::Done).then(|| Nomination { node: Some(node.clone()), when: now });
            }
            (Action::Withdraw { node, .. }, Outcome::Done) => {
                written.withdrawn = Some(node.clone());
                written.nomination = Some(Nomination { node: None, when: now });
            }
            (Action::Ungate { .. }, Outcome::Done) => written.ungated = Some(now),
            (Action::Note { ruling, explanation, .. }, Outcome::Done) => {
                written.note = Some((note_digest(*ruling, explanation), now));
            }
            (Action::Announce { cause, .. }, Outcome::Done) => written.held_event = Some(*cause),
            (Action::ReadRollout { replaced, places, .. }, _) => {
                let is_confirmed = exceptions::is_rolling_update(*places, outcome);
                exceptions::settle_overlap(progress, queue, replaced, is_confirmed, now);
            }
            (Action::Eviction { call, .. }, _) => {
                preemption::report(progress, queue, call, outcome, now);
            }
            _ => {}
        }
    }
}
