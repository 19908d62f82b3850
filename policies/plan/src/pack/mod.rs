//! Chooses the nodes for pods that wait together. The server and every command use this one function.
//!
//! First fit places the pods in the order of their turn. A search then looks for a layout that has room for more of
//! them, and for one that keeps more GPUs empty. It is seeded, and counts verdicts and not time, so it finds the
//! same plan everywhere.

mod exact;
mod fill;
mod first_fit;
mod layout;
mod search;
mod verdicts;

pub(super) use layout::{Layout, Penalties, Place, Replicas};
pub(super) use verdicts::Verdicts;

use self::search::Search;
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
    let earlier = std::mem::take(&mut verdicts.allowance.refused);
    let mut layout = base.clone();
    let undecided = first_fit::place(&mut layout, verdicts, pods);

    let is_movable =
        |&pod: &PodIndex| layout.pods[pod].is_packed && layout.place(pod).is_none_or(|p| !p.is_hopeless);
    let (movable, fixed): (Vec<PodIndex>, Vec<PodIndex>) = pods.iter().copied().partition(is_movable);
    let mut is_optimal = movable.len() < 2;
    if !is_optimal && !verdicts.allowance.is_spent() {
        let mut base = base.clone();
        fixed
            .iter()
            .filter_map(|&pod| Some((pod, layout.place(pod)?)))
            .for_each(|(pod, at)| base.put(pod, at));
        let mut search = Search::new(verdicts, base);
        layout = search.admit_more(layout, &movable);
        layout = search.cheapen(layout, &movable);
        layout = search.in_order(layout);
        is_optimal = search.is_exhaustive;
    }
    let is_final = !verdicts.allowance.is_spent();
    verdicts.allowance.refused += earlier;
    Packing { layout, undecided, is_final, is_optimal }
}
