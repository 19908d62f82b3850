//! Plans the pods that have no offer, and makes offers where there is room.

use std::collections::HashSet;

use itertools::Itertools;
use tailgate_api::ledger::Exception;
use tailgate_verdict::judge::Decision;

use super::give;
use crate::{
    allowance::Allowance,
    context::Context,
    offer::OfferKind,
    pack::{Layout, Verdicts, pack},
    pods::{ByPod, PodIndex, PodView},
    progress::{Progress, Stage},
    queue::{Queue, Queues},
    timings::{LONGEST_PLANNING, PLANNING_PER_POD},
};

pub(crate) fn make(
    cx: Context,
    progress: &mut ByPod<Progress>,
    layout: &mut Layout,
    queues: &Queues,
    allowance: &mut Allowance,
) {
    let is_due =
        |&pod: &PodIndex| matches!(progress[pod].stage, Stage::Planning { .. } | Stage::Unplaced { .. });
    let due = cx.pods.keys().filter(is_due).collect_vec();
    let is_chanceless = |&pod: &PodIndex| !has_a_chance(&cx.pods[pod], queues.judged(progress[pod].queue));
    let stuck_gangs: HashSet<_> =
        due.iter().filter_map(|pod| cx.pods[*pod].gang.filter(|_| is_chanceless(pod))).collect();
    let (without_chance, pods): (Vec<_>, Vec<_>) = (due.into_iter()).partition(|pod| {
        is_chanceless(pod) || cx.pods[*pod].gang.is_some_and(|gang| stuck_gangs.contains(&gang))
    });
    without_chance.into_iter().for_each(|pod| progress[pod].leave_unplaced(cx.now));

    allowance.renew();
    let packing = pack(layout, &mut Verdicts::new(allowance), &pods);
    let in_lane = pods.iter().counts_by(|&pod| cx.pods[pod].lane);
    for pod in pods {
        let place = packing.layout.place(pod);
        let patience = match place {
            None if packing.undecided.binary_search(&pod).is_ok() => LONGEST_PLANNING,
            _ => (PLANNING_PER_POD * (in_lane[&cx.pods[pod].lane] as u32 - 1)).min(LONGEST_PLANNING),
        };
        if cx.since(progress[pod].join_plan(cx.now)) < patience && !packing.is_final {
            continue;
        }
        match place {
            Some(place) if place.is_hopeless => {
                give(cx, &mut progress[pod], layout, pod, place, OfferKind::Exception(Exception::Hopeless));
            }
            Some(place) => give(cx, &mut progress[pod], layout, pod, place, OfferKind::Room),
            None => progress[pod].leave_unplaced(cx.now),
        }
    }
    end_offers_to_part_of_a_gang(cx, progress);
}

/// A member may lose its place, or come after the others were planned.
fn end_offers_to_part_of_a_gang(cx: Context, progress: &mut ByPod<Progress>) {
    let unplaced = cx.pods.iter().zip(&*progress).filter(|(_, progress)| progress.unplaced_since().is_some());
    let incomplete: HashSet<_> = unplaced.filter_map(|(view, _)| view.gang).collect();
    for (view, progress) in cx.pods.iter().zip(progress) {
        progress.end_offer_if(cx.now, |_| view.gang.is_some_and(|gang| incomplete.contains(&gang)));
    }
}

fn has_a_chance(view: &PodView, queue: Option<&Queue>) -> bool {
    let openings = queue.map(|queue| &queue.openings);
    !view.waiting.has_other_cause()
        && openings.is_none_or(|openings| openings.has_room() || openings.decision() == Decision::Hopeless)
}
