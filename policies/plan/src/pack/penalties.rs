//! What counts against a place that is open to a pod.

use tailgate_api::pod::Dislike;
use tailgate_verdict::judge::Crowding;

/// The fields are in the order of their weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Penalties {
    /// How many fewer GPUs than slots a container may get.
    pub missing_gpus: u32,
    pub dislike: Dislike,
    /// The replicas on the node, for a pod that prefers to be apart from them.
    pub siblings: u32,
    /// It breaks a limit that is not enforced.
    pub breaks: bool,
    /// It puts all the replicas of a budgeted workload on one node.
    pub together: bool,
    /// It takes one of the GPUs that stay empty for servers.
    pub takes_spare: bool,
    pub crowds: Crowding,
}

impl Penalties {
    /// What a place for one more pod is worth. A pod that needs several GPUs still gets them where it can.
    pub const FOR_ROOM: Self = Self {
        missing_gpus: 0,
        dislike: (u32::MAX, u32::MAX),
        siblings: u32::MAX,
        breaks: true,
        together: true,
        takes_spare: true,
        crowds: Crowding::MAX,
    };

    /// The worse of the two in each respect.
    pub fn or(self, other: Self) -> Self {
        Self {
            missing_gpus: self.missing_gpus.max(other.missing_gpus),
            dislike: self.dislike.max(other.dislike),
            siblings: self.siblings.max(other.siblings),
            breaks: self.breaks || other.breaks,
            together: self.together || other.together,
            takes_spare: self.takes_spare || other.takes_spare,
            crowds: self.crowds.max(other.crowds),
        }
    }

    /// Those of the penalties that are worse than the tolerated ones.
    pub fn beyond(self, tolerated: Self) -> Self {
        fn over<T: Ord + Default>(own: T, tolerated: T) -> T {
            if own > tolerated { own } else { T::default() }
        }
        Self {
            missing_gpus: over(self.missing_gpus, tolerated.missing_gpus),
            dislike: over(self.dislike, tolerated.dislike),
            siblings: over(self.siblings, tolerated.siblings),
            breaks: over(self.breaks, tolerated.breaks),
            together: over(self.together, tolerated.together),
            takes_spare: over(self.takes_spare, tolerated.takes_spare),
            crowds: over(self.crowds, tolerated.crowds),
        }
    }

    pub fn is_within(self, most: Self) -> bool {
        self.or(most) == most
    }
}

/// The lower of two costs is that of the better layout.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// The sums of the fields of [`Penalties`], up to `together`.
    wishes: [i64; 6],
    /// How many of the GPUs that should stay empty for servers are not, whichever pods took them.
    pub(super) spares_taken: u64,
    crowding: i64,
    /// The GPUs of the nodes that were empty and are not any more.
    pub(super) gpus: u64,
    /// Of the GPUs that tailgate chooses, those that were empty and are not any more.
    chosen_gpus: i64,
}

impl Cost {
    /// Adds a place, or with a `sign` of -1 takes it away.
    pub(super) fn count(&mut self, penalties: Penalties, opens: u8, sign: i64) {
        let Penalties { missing_gpus, dislike, siblings, breaks, together, takes_spare: _, crowds } =
            penalties;
        let wishes = [missing_gpus, dislike.0, dislike.1, siblings, breaks.into(), together.into()];
        self.wishes.iter_mut().zip(wishes).for_each(|(sum, amount)| *sum += sign * i64::from(amount));
        self.crowding += sign * i64::from(crowds);
        self.chosen_gpus += sign * i64::from(opens);
    }
}
