//! Keeps the rules' list of the pods that are past their namespace's bound on closed GPUs.

use std::collections::HashSet;

use tailgate_api::Name;
use tailgate_verdict::rules::Rules;

use super::Index;

impl Index {
    pub(super) fn past_closed_gpus(&self, rules: &Rules) -> HashSet<Name> {
        let pods = self.pods.values().map(|tracked| &*tracked.pod);
        rules.past_closed_gpus(pods, |node| Some(&*self.site(node)?.node))
    }

    /// New rules cost every cached verdict, so the UID of a pod that has gone stays in the list until it changes.
    pub(crate) fn has_outdated_bounds(&self) -> bool {
        let (listed, past) = (self.rules.unprotected(), self.past_closed_gpus(&self.rules));
        listed.symmetric_difference(&past).any(|uid| self.pods.contains_key(uid))
    }

    pub(crate) fn renew_rules(&mut self) {
        self.rulebook.outdate();
        self.publish_rules();
    }
}
