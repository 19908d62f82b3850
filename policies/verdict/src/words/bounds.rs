//! Tells a pod which bounds of its namespace it is past.

use tailgate_api::pod::Pod;

use super::Words;
use crate::tenancy::PastBound;

impl Words<'_> {
    /// A sentence for each.
    pub fn past_bounds(&self) -> Vec<String> {
        let past_bounds = self.judge.rules().past_bounds(self.pod);
        past_bounds.iter().map(|bound| format!("This pod is past a bound: {bound}.")).collect()
    }

    /// It counts as having no class, although it names one.
    pub(super) fn has_forbidden_class(&self, pod: &Pod) -> bool {
        self.judge.rules().past_bounds(pod).iter().any(|bound| matches!(bound, PastBound::Class { .. }))
    }
}
