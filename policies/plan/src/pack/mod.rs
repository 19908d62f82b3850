//! Chooses the nodes for pods that wait together. The server and every command use this one function.
//!
//! First fit places the pods in the order of their turn. The improver then looks for a layout that has room for more of
//! them, and for one that keeps more GPUs empty. It is seeded, and counts verdicts and not time, so it finds the
//! same plan everywhere.

mod exhaustive;
mod first_fit;
mod group;
mod improve;
mod in_turn;
mod layout;
mod penalties;
mod verdicts;

pub(crate) use first_fit::{FirstFit, NodeOrder};
pub(crate) use layout::{Layout, Place, Replicas};
pub(crate) use penalties::Penalties;
pub(crate) use verdicts::{Payer, Verdicts};

use self::improve::Improver;
use crate::pods::PodIndex;

pub(crate) struct Packing<'a> {
    pub layout: Layout<'a>,
    /// The pods that have no place, and may have one once more verdicts are known.
    pub undecided: Vec<PodIndex>,
    /// It is what an unlimited allowance would have given.
    pub is_final: bool,
    /// No layout of these pods is cheaper.
    pub is_optimal: bool,
}

/// Adds `pods` to the layout. They are in the order of their turn.
pub(super) fn pack<'a>(base: &Layout<'a>, verdicts: &mut Verdicts, pods: &[PodIndex]) -> Packing<'a> {
    let earlier = std::mem::take(&mut verdicts.allowance.unanswered);
    let mut layout = base.clone();
    let undecided = in_turn::place(&mut layout, verdicts, pods);

    // Packing must not take the only node of a pod that the scheduler places, so such a pod is tried again too.
    let packs_any = pods.iter().any(|&pod| layout.pods[pod].is_packed);
    let is_movable = |&pod: &PodIndex| {
        let view = &layout.pods[pod];
        packs_any
            && view.gang.is_none()
            && layout.place(pod).is_none_or(|place| view.is_packed && !place.is_hopeless)
    };
    let (movable, fixed): (Vec<PodIndex>, Vec<PodIndex>) = pods.iter().copied().partition(is_movable);
    let mut is_optimal = movable.len() < 2;
    if !is_optimal && !verdicts.allowance.is_spent() {
        let mut base = base.clone();
        fixed
            .iter()
            .filter_map(|&pod| Some((pod, layout.place(pod)?)))
            .for_each(|(pod, at)| base.put(pod, at));
        let mut improver = Improver::new(verdicts, base);
        layout = improver.admit_more(layout, &movable);
        layout = improver.cheapen(layout, &movable);
        layout = improver.in_order(layout);
        is_optimal = improver.is_exhaustive;
    }
    let is_final = !verdicts.allowance.is_spent();
    verdicts.allowance.unanswered += earlier;
    Packing { layout, undecided, is_final, is_optimal }
}
