//! Divides a pass into GPU work and host time.
//!
//! Service times vary for two reasons that behave very differently on a shared GPU: requests of unequal cost, and
//! a host that is not steady. The probe sees only the first, so comparing the two spreads tells them apart.

use itertools::Itertools;
use tailgate_api::profile::{Histogram, Line, Pass};

use super::turns::ObservedPass;
use crate::stats::{Sorted, mean, median, regression, round};

/// A pass of even cost in which every turn given up is a sync. `None` without samples.
pub fn even(service_ms: &[f64], seen: &[ObservedPass<'_>]) -> Option<Pass> {
    let work_ms = mean(seen.iter().map(ObservedPass::work_ms));
    let longest_ms = mean(seen.iter().map(ObservedPass::longest_segment_ms));
    Some(Pass {
        service_ms: Histogram::of(service_ms.iter().copied()).filter(|_| !seen.is_empty())?,
        back_to_back_ms: None,
        work_ms: line(work_ms, 0.0),
        segments: line(mean(seen.iter().map(ObservedPass::given_up)).max(1.0), 0.0),
        segments_doubt: None,
        longest_share: if work_ms > 0.0 { round((longest_ms / work_ms).min(1.0), 2) } else { 0.0 },
        launch_share: 0.0,
    })
}

/// Lets the work and the segments follow the service time, as far as the probe shows that they do.
pub fn allow_unequal_cost(pass: &mut Pass, service_ms: &[f64], seen: &[ObservedPass<'_>]) {
    const POINTS: u32 = 500;
    let services: Sorted = service_ms.iter().copied().collect();
    let works: Sorted = seen.iter().map(ObservedPass::work_ms).collect();
    let fractions = (0..POINTS).map(|point| (f64::from(point) + 0.5) / f64::from(POINTS));
    let points = fractions.map(|at| (services.quantile(at), works.quantile(at))).collect_vec();
    // A weighted median, because the two runs never hold quite the same share of costly requests.
    let (x0, y0) = (services.quantile(0.05), works.quantile(0.05));
    let rises = points.iter().filter(|(x, _)| *x > x0).map(|(x, y)| ((y - y0) / (x - x0), x - x0));
    let rises = rises.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    let mut half = rises.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let middle = rises.iter().find(|(_, weight)| {
        half -= weight;
        half <= 0.0
    });
    let varies = works.quantile(0.998) > 1.2 * works.quantile(0.05);
    let Some(slope) = middle.map(|&(slope, _)| slope.min(1.0)).filter(|&slope| varies && slope > 0.1) else {
        return;
    };
    pass.work_ms = line(median(points.iter().map(|(x, y)| y - slope * x)), slope);

    let (per_work, explained) =
        regression(&seen.iter().map(|seen| (seen.work_ms(), seen.given_up())).collect_vec());
    if per_work > 0.0 && explained > 0.5 {
        let base = mean(seen.iter().map(|seen| seen.given_up() - per_work * seen.work_ms()));
        pass.segments = line(base, per_work.min(1000.0));
    }
}

/// In a pass with one sync, the host time between its CUDA events is spent launching.
pub fn overlap_launching(pass: &mut Pass, outside_events_ms: f64) {
    let host_ms = pass.service_ms.mean_of(|ms| ms - pass.work_in(ms));
    if host_ms > 0.0 && pass.service_ms.mean_of(|ms| pass.segments_in(ms)) < 1.5 {
        pass.launch_share = round((1.0 - outside_events_ms / host_ms).clamp(0.0, 1.0), 2);
    }
}

pub fn line(base: f64, slope: f64) -> Line {
    Line { base: round(base, 4), slope: round(slope, 4) }
}
