//! What counts against a place that is open to a pod.

use tailgate_api::pod::Dislike;

/// The fields are in the order of their weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Penalties {
    pub dislike: Dislike,
    /// The replicas on the node, for a pod that prefers to be apart from them.
    pub siblings: u32,
    /// It breaks a limit that is not enforced.
    pub breaks: bool,
    /// It puts all the replicas of a budgeted workload on one node.
    pub together: bool,
    /// It puts more always-busy pods on a GPU than the settings ask for.
    pub crowds: bool,
}

impl Penalties {
    pub const ALL: Self = Self {
        dislike: (u32::MAX, u32::MAX),
        siblings: u32::MAX,
        breaks: true,
        together: true,
        crowds: true,
    };

    /// The worse of the two in each respect.
    pub fn or(self, other: Self) -> Self {
        Self {
            dislike: self.dislike.max(other.dislike),
            siblings: self.siblings.max(other.siblings),
            breaks: self.breaks || other.breaks,
            together: self.together || other.together,
            crowds: self.crowds || other.crowds,
        }
    }

    pub(super) fn amounts(self) -> [u32; 6] {
        let Self { dislike, siblings, breaks, together, crowds } = self;
        [dislike.0, dislike.1, siblings, breaks.into(), together.into(), crowds.into()]
    }

    /// Those of the penalties that are worse than the tolerated ones.
    pub fn beyond(self, tolerated: Self) -> Self {
        Self {
            dislike: if self.dislike > tolerated.dislike { self.dislike } else { Dislike::default() },
            siblings: if self.siblings > tolerated.siblings { self.siblings } else { 0 },
            breaks: self.breaks && !tolerated.breaks,
            together: self.together && !tolerated.together,
            crowds: self.crowds && !tolerated.crowds,
        }
    }

    pub fn is_within(self, most: Self) -> bool {
        self.or(most) == most
    }
}
