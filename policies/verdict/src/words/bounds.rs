//! Tells a pod which bounds of its namespace it is past.

use tailgate_api::pod::Pod;

use super::Words;
use crate::rules::PastBound;

impl Words<'_> {
    /// A sentence for each.
    pub fn past_bounds(&self) -> Vec<String> {
        let past_bounds = self.judge.rules().past_bounds(self.pod);
        past_bounds.iter().map(|bound| format!("This pod is past a bound: {bound}.")).collect()
    }

    /// Whether the pod names a class that its namespace may not use, and so counts as having none.
    pub(super) fn has_forbidden_class(&self, pod: &Pod) -> bool {
        self.judge.rules().past_bounds(pod).iter().any(|bound| matches!(bound, PastBound::Class { .. }))
    }
}
