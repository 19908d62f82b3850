//! The order in which an authority is replaced: add the new authority, serve under it, drop the old one.

use std::time::Duration;

use time::OffsetDateTime;

use crate::identity::{Certificate, Identity};

/// How long every API server is given to see a changed bundle.
const SETTLING: Duration = Duration::from_secs(5);
/// How long an authority that we no longer need stays trusted, for replicas that lag.
const OVERLAP: Duration = Duration::from_secs(60);

/// One replica's view.
pub struct Handover<'a> {
    pub served: &'a Identity,
    pub stored: &'a Identity,
    /// The time since any bundle last changed.
    pub quiet: Duration,
    pub now: OffsetDateTime,
}

impl Handover<'_> {
    /// What a webhook's bundle should become, unless it is right.
    pub fn amend(&self, bundle: &[Certificate]) -> Option<Vec<Certificate>> {
        let needed = union(&self.stored.authorities, &self.served.authorities);
        if trusts(bundle, self.stored) && trusts(bundle, self.served) {
            return (self.quiet >= OVERLAP && bundle.len() > needed.len()).then_some(needed);
        }
        Some(union(&needed, bundle.iter().filter(|other| other.not_after > self.now)))
    }

    /// Whether to serve the stored certificate in place of the current one.
    pub fn may_switch(&self, bundles: &[&[Certificate]]) -> bool {
        // Settling never takes more than half of what the current certificate has left.
        let left = Duration::try_from(self.served.leaf.not_after - self.now).unwrap_or_default();
        self.served.authorities == self.stored.authorities
            || (self.quiet >= SETTLING.min(left) && bundles.iter().all(|bundle| trusts(bundle, self.stored)))
    }

    /// Whether a replica that has just started can take calls.
    pub fn is_registered(&self, bundles: &[&[Certificate]]) -> bool {
        // Where another authority is trusted too, ours may be new, and others take the calls meanwhile.
        let is_settled =
            |bundle: &[_]| self.quiet >= SETTLING || bundle.len() == self.served.authorities.len();
        bundles.iter().all(|bundle| trusts(bundle, self.served) && is_settled(bundle))
    }
}

fn union<'a>(first: &[Certificate], second: impl IntoIterator<Item = &'a Certificate>) -> Vec<Certificate> {
    let more = second.into_iter().filter(|authority| !first.contains(authority));
    first.iter().cloned().chain(more.cloned()).collect()
}

fn trusts(bundle: &[Certificate], identity: &Identity) -> bool {
    identity.authorities.iter().all(|authority| bundle.contains(authority))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::issue::tests::fresh;

    fn view<'a>(served: &'a Identity, stored: &'a Identity, quiet: Duration) -> Handover<'a> {
        Handover { served, stored, quiet, now: OffsetDateTime::now_utc() }
    }

    #[test]
    fn a_new_authority_is_trusted_before_it_is_used_and_the_old_one_goes_last() {
        let (old, new) = (fresh().1, fresh().1);
        assert!(!view(&old, &new, OVERLAP).may_switch(&[&old.authorities]));

        let both = view(&old, &new, OVERLAP).amend(&old.authorities).unwrap();
        assert!(trusts(&both, &old) && trusts(&both, &new));
        assert!(!view(&old, &new, Duration::ZERO).may_switch(&[&both]));
        assert!(!view(&old, &new, SETTLING).may_switch(&[&both, &old.authorities]));
        assert!(view(&old, &new, SETTLING).may_switch(&[&both]));

        assert_eq!(view(&old, &new, OVERLAP).amend(&both), None);
        assert_eq!(view(&new, &new, SETTLING).amend(&both), None);
        assert_eq!(view(&new, &new, OVERLAP).amend(&both), Some(new.authorities.clone()));
    }

    #[test]
    fn a_replica_that_starts_during_a_handover_keeps_the_old_authority_and_waits() {
        let (old, new) = (fresh().1, fresh().1);
        let starting = view(&new, &new, Duration::ZERO);
        let both = starting.amend(&old.authorities).unwrap();
        assert!(trusts(&both, &old));
        assert!(!starting.is_registered(&[&both]));
        assert!(view(&new, &new, SETTLING).is_registered(&[&both]));
        assert!(starting.is_registered(&[&new.authorities]));
        assert!(!starting.is_registered(&[&[]]));
    }
}
