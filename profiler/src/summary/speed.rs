//! How fast batch work ran in each mix, and how soon it yields.

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::units::Rate;

use super::{ratio, run_title};
use crate::{
    capture::{Capture, Kind, Run, Tenant},
    stats::mean,
};

/// A tenant that runs back to back, or a batch command, in one mix. Or one that yields, alone.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Speed {
    /// The run's index in the capture.
    pub run: usize,
    pub mix: String,
    pub tenant: String,
    /// Its throughput ÷ its throughput alone, for each copy. A command's throughput is its launches.
    pub speed: Option<f64>,
    /// The share of the time that it waited for servers.
    pub held_share: Option<f64>,
    pub time_to_yield_ms: Option<f64>,
}

impl Speed {
    pub const HEADER: [&str; 5] = ["MIX", "BATCH TENANT", "SPEED", "HELD", "TIME TO YIELD"];

    pub(super) fn all(capture: &Capture) -> Vec<Self> {
        let is_shown = |run: &Run| run.kind == Kind::Mix || (run.kind == Kind::Solo && run.has_yielding());
        let runs = capture.runs.iter().enumerate().filter(|(_, run)| is_shown(run));
        let batch = runs.flat_map(|(index, run)| {
            let tenants = run.tenants.iter().filter(|tenant| tenant.rate() == Rate::MAX);
            tenants.unique_by(ToString::to_string).map(move |tenant| Self::of(capture, index, tenant))
        });
        batch.filter(|row| row.speed.is_some() || row.held_share.is_some()).collect()
    }

    fn of(capture: &Capture, index: usize, tenant: &Tenant) -> Self {
        let run = &capture.runs[index];
        let yielding = tenant.activity.filter(|_| tenant.yields);
        Self {
            run: index,
            mix: if run.kind == Kind::Solo { "alone".into() } else { run_title(run) },
            tenant: tenant.to_string(),
            speed: Self::measured(capture, &[run], tenant),
            held_share: yielding.map(|activity| activity.busy_share),
            time_to_yield_ms: yielding.and_then(|activity| activity.time_to_yield_ms),
        }
    }

    /// The mean speed of a tenant's copies in these runs. `None` without a solo run, or a count of a command's launches.
    pub(crate) fn measured(capture: &Capture, runs: &[&Run], tenant: &Tenant) -> Option<f64> {
        let throughput = |runs: &[&Run]| {
            let copies = runs.iter().flat_map(|run| run.tenants.iter().map(move |copy| (copy, run.seconds)));
            let rates = copies
                .filter(|(copy, _)| copy.is_like(tenant))
                .map(|(copy, seconds)| copy.throughput(seconds));
            rates.collect::<Option<Vec<_>>>().map(mean)
        };
        ratio(throughput(runs), throughput(&capture.runs_of(Kind::Solo).collect_vec()))
    }
}
