//! Keeps the pods of a burst gated until the last has come, so that they are planned together.
//!
//! One `kubectl apply` reaches the API server as a stream of pods, at the pace of their controllers. Placed as they
//! come, workload after workload, they can take several GPUs more. A cluster with no budget waits too, since a folder's
//! budgets may be applied just after its workloads.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    context::Context,
    pods::ByPod,
    progress::{Progress, Stage},
    timings::{BURST, BURST_PER_POD, LONE_POD_WAIT, LONGEST_SILENCE, SILENCE_PER_POD},
};

/// A burst of this many pods is planned at once.
const MOST_PODS: usize = 200;

/// Sends pods on to be planned. While a burst is still coming, it returns the time that is left of it.
pub(crate) fn gather(cx: Context, progress: &mut ByPod<Progress>) -> Option<Duration> {
    let may_pack = cx.rules().settings().packs();
    let (mut burst, mut arrivals) = (Vec::new(), Vec::new());
    for (view, progress) in cx.pods.iter().zip(progress) {
        let Stage::Gathering { since } = progress.stage else { continue };
        if may_pack && progress.is_gated(view.waiting) {
            arrivals.push(since);
            burst.push(progress);
        } else {
            progress.stage = Stage::Planning { since: cx.now };
        }
    }
    let left = time_left(cx, &arrivals);
    if left.is_none() {
        burst.into_iter().for_each(|progress| progress.stage = Stage::Planning { since: cx.now });
    }
    left
}

fn time_left(cx: Context, arrivals: &[Timestamp]) -> Option<Duration> {
    let (&first, &last) = arrivals.iter().minmax().into_option().filter(|_| arrivals.len() < MOST_PODS)?;
    let count = arrivals.len() as u32;
    let silence = if count == 1 { LONE_POD_WAIT } else { (SILENCE_PER_POD * count).min(LONGEST_SILENCE) };
    let longest = BURST + BURST_PER_POD * count;
    let left = silence.saturating_sub(cx.since(last)).min(longest.saturating_sub(cx.since(first)));
    (!left.is_zero()).then_some(left)
}
