//! Plans the pods that have no offer, and makes offers where there is room.

use std::time::Duration;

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
    timings::{LONGEST_PLANNING, PLANNING, PLANNING_PER_POD},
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
    let (pods, without_chance): (Vec<_>, Vec<_>) = (cx.pods.keys().filter(is_due))
        .partition(|&pod| has_a_chance(&cx.pods[pod], queues.judged(progress[pod].queue)));
    without_chance.into_iter().for_each(|pod| progress[pod].leave_unplaced(cx.now));

    allowance.renew();
    let packing = pack(layout, &mut Verdicts::new(allowance), &pods);
    let of_namespace = pods.iter().counts_by(|&pod| cx.pods[pod].namespace());
    for pod in pods {
        let place = packing.layout.place(pod);
        let patience = match place {
            None if packing.undecided.binary_search(&pod).is_ok() => LONGEST_PLANNING,
            _ => patience(of_namespace[cx.pods[pod].namespace()]),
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
}

fn has_a_chance(view: &PodView, queue: Option<&Queue>) -> bool {
    let openings = queue.map(|queue| &queue.openings);
    !view.waiting.has_other_cause()
        && openings.is_none_or(|openings| openings.has_room() || openings.decision() == Decision::Hopeless)
}

/// How long a pod waits for a final plan that has so many pods of its namespace.
fn patience(pods: usize) -> Duration {
    (PLANNING + PLANNING_PER_POD * pods as u32).min(LONGEST_PLANNING)
}
