//! From the nodes' verdicts to one decision.
//!
//! The decision rests on counts alone, so a server can keep it current by re-judging only the nodes that changed.

use tailgate_api::{budget::Action, pod::Pod};

use super::{Breach, Harm};
use crate::memo::Opening;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// A node is open.
    Admitted,
    /// No GPU that it could get meets its budget even alone. It runs all the same, marked: were it to wait,
    /// an autoscaler would buy nodes for ever.
    Hopeless,
    /// No node is open, and it waits.
    Held,
    /// No node is open, and a Reject budget closes one.
    Rejected,
    /// No GPU that it could get has its memory even alone. It is refused, for the same reason as `Hopeless`.
    TooBig,
}

impl Decision {
    /// The decision for a pod that exists already. It is too late to refuse such a pod, so it waits.
    pub fn once_created(self) -> Self {
        if matches!(self, Self::Rejected | Self::TooBig) { Self::Held } else { self }
    }
}

impl Opening {
    pub(super) fn of(breaches: &[Breach], pod: &Pod) -> Self {
        let enforced = || breaches.iter().filter(|breach| breach.enforced);
        let own = |breach: &&Breach| breach.victim.uid == pod.uid;
        let open = enforced().next().is_none();
        Self {
            eligible: true,
            open,
            breached: !open,
            only_self: !open && enforced().all(|breach| own(&breach) && !breach.is_memory()),
            overlap: false,
            // A server does not have to be refused for a neighbour that may be evicted for it.
            rejects: enforced()
                .filter(|breach| {
                    !own(breach) || !breach.neighbours.iter().any(|other| other.template.asks_to_yield())
                })
                .any(|b| b.budget().is_some_and(|budget| budget.spec.action == Action::Reject)),
            too_slow: enforced().filter(own).any(Breach::is_too_slow_alone),
            too_big: enforced().any(|breach| matches!(breach.harm, Harm::Memory { alone: true, .. })),
        }
    }
}

/// How many nodes have each property of an [`Opening`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally([usize; 7]);

impl Tally {
    fn flags(o: Opening) -> [bool; 7] {
        [o.eligible, o.open, o.only_self, o.overlap, o.rejects, o.too_slow || o.too_big, o.too_big]
    }

    pub fn add(&mut self, opening: Opening) {
        self.0.iter_mut().zip(Self::flags(opening)).for_each(|(count, flag)| *count += usize::from(flag));
    }

    /// Takes back an opening that was added.
    pub fn remove(&mut self, opening: Opening) {
        self.0.iter_mut().zip(Self::flags(opening)).for_each(|(count, flag)| *count -= usize::from(flag));
    }

    pub fn decision(&self) -> Decision {
        let [eligible, open, only_self, overlap, rejects, unfit_alone, too_big] = self.0;
        if open > 0 {
            Decision::Admitted
        } else if eligible > 0 && too_big == eligible {
            Decision::TooBig
        } else if unfit_alone == eligible && only_self > 0 {
            Decision::Hopeless
        } else if rejects > 0 && overlap == 0 {
            Decision::Rejected
        } else {
            Decision::Held
        }
    }
}

impl FromIterator<Opening> for Tally {
    fn from_iter<I: IntoIterator<Item = Opening>>(openings: I) -> Self {
        let mut tally = Self::default();
        openings.into_iter().for_each(|opening| tally.add(opening));
        tally
    }
}
