//! Keeps the pods of a burst gated until the last has come, so that they are planned together.
//!
//! One `kubectl apply` reaches the API server as a stream of pods, at the pace of their controllers. Placed as they
//! come, workload after workload, they can take several GPUs more. A cluster with no budget waits too, since a folder's
//! budgets may be applied just after its workloads.

use std::time::Duration;

use itertools::Itertools;

use super::{Round, since};

/// How long a single pod waits for others. A controller makes a workload's next pod sooner.
const ALONE: Duration = Duration::from_millis(120);
/// The silence that ends a burst is this for each of its pods, up to the longest.
const SILENCE_EACH: Duration = Duration::from_millis(250);
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
/// A burst that never falls silent ends after this, and more for each pod: the time that a controller takes to
/// make one at its default rate limit. So a trickle of pods is not taken for a burst.
const BURST: Duration = Duration::from_secs(2);
const BURST_EACH: Duration = Duration::from_millis(50);
const MOST_PODS: usize = 200;

impl Round<'_, '_> {
    pub fn gather(&mut self) {
        let rules = self.allowance.rules;
        let may_pack = rules.settings().packs();
        for (applicant, progress) in self.pods.iter().zip(&mut *self.progress) {
            progress.is_gathered |=
                !may_pack || !progress.is_gated(applicant.waiting) || progress.offer.is_some();
        }
        let arrivals = self.progress.iter().filter(|p| !p.is_gathered).map(|p| p.first_seen).collect_vec();
        let Some((&first, &last)) = arrivals.iter().minmax().into_option() else { return };
        let count = arrivals.len().min(MOST_PODS) as u32;
        let silence = if count == 1 { ALONE } else { (SILENCE_EACH * count).min(LONGEST_SILENCE) };
        let longest = BURST + BURST_EACH * count;
        let left = (silence.saturating_sub(since(last, self.now)))
            .min(longest.saturating_sub(since(first, self.now)));
        if left.is_zero() || arrivals.len() >= MOST_PODS {
            self.progress.iter_mut().for_each(|progress| progress.is_gathered = true);
        } else {
            self.wake_after = self.wake_after.min(left);
        }
    }
}
