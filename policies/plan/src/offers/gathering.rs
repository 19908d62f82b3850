//! Keeps the pods of a burst gated until the last has come, so that they are planned together.
//!
//! One `kubectl apply` reaches the API server as a stream of pods, at the pace of their controllers. Placed as they
//! come, workload after workload, they can take several GPUs more. A cluster with no budget waits too, since a folder's
//! budgets may be applied just after its workloads.

use std::{collections::HashMap, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    context::Context,
    pods::{ByPod, GangId, PodIndex},
    progress::{Progress, Stage},
    timings::{
        BURST, BURST_PER_POD, LONE_POD_WAIT, LONGEST_GANG_WAIT, LONGEST_SILENCE, OTHER_LANES_PER_POD,
        SILENCE_PER_POD,
    },
};

/// A burst of this many pods is planned at once.
const MOST_PODS: usize = 200;

/// Sends pods on to be planned. While some still wait for others, it returns the time until the first stop waiting.
pub(crate) fn gather(cx: Context, progress: &mut ByPod<Progress>) -> Option<Duration> {
    let gathering = progress.iter_enumerated().filter_map(|(pod, progress)| match progress.stage {
        Stage::Gathering { since } => Some((pod, since)),
        _ => None,
    });
    let gathering = gathering.collect_vec();
    let may_pack = cx.rules().settings().packs();
    let is_in_burst = |pod: PodIndex| may_pack && progress[pod].is_gated(cx.pods[pod].waiting);
    let lanes =
        gathering.iter().filter(|(pod, _)| is_in_burst(*pod)).map(|&(pod, since)| (cx.pods[pod].lane, since));
    let lanes = lanes.into_group_map();
    let of_all = burst_left(cx, &lanes.values().flatten().copied().collect_vec());
    let by_lane: HashMap<_, _> =
        lanes.iter().map(|(lane, arrivals)| (lane, lane_left(cx, arrivals, of_all))).collect();

    // The first member of a gang of unknown size looks like a lone pod.
    let gang_of = |pod: PodIndex| {
        cx.pods[pod]
            .gang
            .or(GangId::of(cx.pods[pod].pod).filter(|_| progress[pod].is_gated(cx.pods[pod].waiting)))
    };
    let gangs =
        gathering.iter().filter_map(|&(pod, since)| Some((gang_of(pod)?, (pod, since)))).into_group_map();
    let by_gang: HashMap<_, _> = gangs.iter().map(|(gang, members)| (gang, gang_left(cx, members))).collect();

    let left = |pod: PodIndex| {
        let of_lane = is_in_burst(pod).then(|| by_lane[&cx.pods[pod].lane]);
        of_lane.max(gang_of(pod).map(|gang| by_gang[&gang])).unwrap_or_default()
    };
    let waits = gathering.iter().map(|&(pod, _)| (pod, left(pod))).collect_vec();
    for &(pod, _) in waits.iter().filter(|(_, left)| left.is_zero()) {
        progress[pod].stage = Stage::Planning { since: cx.now };
    }
    waits.into_iter().map(|(_, left)| left).filter(|left| !left.is_zero()).min()
}

/// A lane waits for the burst of all lanes, but for the others' pods only in proportion to its own.
fn lane_left(cx: Context, arrivals: &[Timestamp], of_all: Duration) -> Duration {
    let silence = arrivals.iter().max().map(|&last| cx.since(last)).unwrap_or_default();
    let for_others = (OTHER_LANES_PER_POD * arrivals.len() as u32).saturating_sub(silence);
    of_all.min(for_others.max(burst_left(cx, arrivals)))
}

fn burst_left(cx: Context, arrivals: &[Timestamp]) -> Duration {
    let Some((&first, &last)) = arrivals.iter().minmax().into_option().filter(|_| arrivals.len() < MOST_PODS)
    else {
        return Duration::ZERO;
    };
    let count = arrivals.len() as u32;
    let silence = if count == 1 { LONE_POD_WAIT } else { (SILENCE_PER_POD * count).min(LONGEST_SILENCE) };
    let longest = BURST + BURST_PER_POD * count;
    silence.saturating_sub(cx.since(last)).min(longest.saturating_sub(cx.since(first)))
}

/// A gang waits for its missing members, but not for ever: its size also counts those that use no GPU.
fn gang_left(cx: Context, members: &[(PodIndex, Timestamp)]) -> Duration {
    let Some(&(pod, last)) = members.iter().max_by_key(|(_, since)| *since) else { return Duration::ZERO };
    let present = cx.pods.iter().filter(|other| other.pod.is_in_gang_with(cx.pods[pod].pod)).count();
    let patience = match cx.pods[pod].pod.gang.as_ref().and_then(|gang| gang.size) {
        Some(size) if present >= size as usize || cx.pods[pod].gang.is_none() => Duration::ZERO,
        Some(_) => LONGEST_GANG_WAIT,
        None => LONGEST_SILENCE,
    };
    patience.saturating_sub(cx.since(last))
}
