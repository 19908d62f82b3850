//! Tells host syncs from launch-bound code.
//!
//! Both give up their turns early. But after a sync the host stands still for a whole round, while launch-bound
//! code goes on launching, so only syncs cost more as the round grows. Runs beside more probes measure just that.
//! With one probe there is a weaker sign: syncs are the same in every request, and other turns come and go.

use itertools::Itertools;
use tailgate_api::profile::{Pass, WorkloadProfileSpec};
use tailgate_model::{Gpu, calibration::Draft};

use super::{pass::line, turns::ObservedPass};
use crate::stats::{Sorted, best, mean, round};

/// How much faster the host may have been beside the probe than alone, hiding syncs.
const HOST_DRIFT: f64 = 0.15;
/// Where turns are regular, launching must explain the lengths this much better than syncs alone do.
const SIMPLER: f64 = 0.02;

/// Takes a draft whose request is the pass, with every turn given up counted as a sync, and returns a better pass.
/// `lengths_ms` has its mean length beside each number of probes.
pub fn refine(
    gpu: &Gpu,
    draft: &WorkloadProfileSpec,
    seen: &[ObservedPass<'_>],
    lengths_ms: &[(usize, f64)],
) -> Pass {
    let pass = &draft.request;
    let alone = pass.back_to_back_ms.as_ref().unwrap_or(&pass.service_ms);
    let host_ms = alone.mean_of(|ms| ms - pass.work_in(ms));
    let given_up = alone.mean_of(|ms| pass.segments_in(ms));
    let surplus: Sorted =
        seen.iter().map(|seen| seen.given_up() - pass.segments.at(seen.work_ms())).collect();
    let regular = surplus.quantile(0.9) - surplus.quantile(0.1) < 0.5;
    let measured_twice = lengths_ms.iter().any(|&(probes, _)| probes > 1);
    if host_ms < 0.25 * alone.mean() || (regular && !measured_twice) {
        return pass.clone();
    }

    // Many servers sync a few times for their inputs, with no work, and then launch the whole model.
    let empty = mean(seen.iter().map(ObservedPass::empty_turns));
    let with = |&(segments, launch_share): &(f64, f64)| Pass {
        segments: line(pass.segments.base * segments / given_up, pass.segments.slope * segments / given_up),
        launch_share,
        longest_share: if launch_share > 0.0 && empty >= 0.5 && segments < empty + 2.5 {
            1.0
        } else {
            pass.longest_share
        },
        ..pass.clone()
    };
    let misfit = |candidate: &(f64, f64), slower: f64| {
        let spec = WorkloadProfileSpec { request: with(candidate), ..draft.clone() };
        Draft::new(gpu, &spec).map_or(f64::INFINITY, |draft| {
            let error = |&(probes, ms): &(usize, f64)| {
                (draft.beside_probes_ms(probes) / (ms + slower * host_ms)).ln()
            };
            mean(lengths_ms.iter().map(|length| error(length).powi(2))).sqrt()
        })
    };
    // No request can have had fewer turns than syncs.
    let most = (given_up + surplus.quantile(0.1)).round().max(1.0);
    let counts =
        (0..).map(|step| 1.15f64.powi(step).round()).take_while(|&count| count < most).chain([most]).dedup();
    let idle_ms = mean(seen.iter().map(|seen| seen.turns.iter().map(|turn| turn.idle_ms).sum()));
    let launching = round((1.0 - idle_ms / host_ms).clamp(0.0, 1.0), 2);
    let shares = if measured_twice { vec![1.0, 0.75, 0.5, 0.25, 0.0] } else { vec![1.0] };
    let shares = shares.into_iter().map(|share| round(share * launching, 2));
    let candidates =
        counts.cartesian_product(shares).chain(measured_twice.then_some((given_up, 0.0))).collect_vec();
    let cost = |candidate: &(f64, f64), slower| {
        misfit(candidate, slower) + if regular { SIMPLER * candidate.1 } else { 0.0 }
    };
    let choose =
        |slower| best(&candidates, |candidate| cost(candidate, slower)).map(|(candidate, _)| *candidate);
    let (Some(likely), Some(worst)) = (choose(0.0), choose(HOST_DRIFT)) else { return pass.clone() };
    // One probe cannot rule out a sync more than it found.
    let doubtful = if measured_twice { worst.0 } else { worst.0.max(likely.0 + 0.5).min(most) };
    Pass { segments_doubt: Some(round(doubtful / likely.0, 2)).filter(|&doubt| doubt > 1.0), ..with(&likely) }
}
