//! Time-slicing, MPS and MIG side by side, for one mix and one budget.

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    pod::Declared,
    units::{SharingMode, rounded},
};

use super::{Bottleneck, Ladder, MOST_RUNGS, PluginConfig, Question, Rung};
use crate::{Advisor, Hardware};

/// The kinds of sharing. Where two take equally many tenants, the earlier is preferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Mig,
    Shared(SharingMode),
}

/// One way to share the GPU.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mode {
    #[serde(skip)]
    kind: Kind,
    /// `time-slicing`, `mps:4` or `mig:1g.10gb`.
    pub sharing: String,
    pub measured: bool,
    /// The most on one GPU that keep the budget. `None` unless it is measured.
    pub tenants: Option<usize>,
    /// The tenants that the figures are for. Where the mix itself is over the budget, it is the mix.
    pub figures_for: Option<usize>,
    /// The latency of the budgeted tenant that fares worst: with the GPU to itself in this mode, and then shared.
    pub solo_ms: Option<f64>,
    pub shared_ms: Option<f64>,
    pub df: Option<f64>,
    /// Requests answered each second by the tenants that run back to back beside a server.
    pub batch_throughput: Option<f64>,
    /// Under MPS: the latency with as many tenants time-sliced, where that is no worse for any of them. MPS then seats
    /// more only because its DF counts from a slower baseline, and it is not recommended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_sliced_ms: Option<f64>,
    pub gives_up: &'static str,
    /// The command that would measure this mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<PluginConfig>,
}

impl Advisor {
    /// Every mode that has profiles for the mix, and one of each kind that has none.
    pub fn modes(&self, question: &Question) -> Vec<Mode> {
        let product = &question.hardware.setup.model;
        let sliced = question.under(SharingMode::TimeSlicing);
        let mut modes = vec![self.mode(&sliced)];
        let profiled = self.world.rules.catalog().setups();
        let profiled = profiled.filter(|setup| setup.model == *product && !setup.sharing.is_time_slicing());
        let mps =
            profiled.map(|setup| question.under(setup.sharing)).filter(|question| self.is_measured(question));
        modes.extend(mps.map(|question| self.mode(&question)).sorted_by_key(|mode| mode.kind));
        if modes.len() == 1 {
            // The fewest replicas at which it would gain anything.
            let replicas = (modes[0].tenants.unwrap_or(1) + 1).max(question.mix.len()).min(MOST_RUNGS);
            modes.extend(SharingMode::mps(replicas as u32).map(|mode| self.mode(&question.under(mode))));
        }
        modes.extend(self.mig_mode(&sliced));
        modes
    }

    /// A class that has no profile in any mode is an unknown neighbour in all of them.
    fn is_measured(&self, Question { hardware, mix, .. }: &Question) -> bool {
        let catalog = self.world.rules.catalog();
        let mut classes = mix.iter().filter_map(|declared| declared.class.as_ref());
        catalog.gpu(&hardware.setup).is_some()
            && classes.all(|class| {
                catalog.workload(class, &hardware.setup).is_some() || !catalog.classes().contains(class)
            })
    }

    fn mode(&self, question: &Question) -> Mode {
        let sharing = question.hardware.setup.sharing;
        let gives_up = match sharing.is_time_slicing() {
            true => "each host sync waits for the neighbours' turns; memory is not isolated",
            false => "a pod has only its part even of an idle GPU; one client's fault can end the others",
        };
        let unmeasured = Mode::unmeasured(Kind::Shared(sharing), sharing.to_string(), gives_up);
        if !self.is_measured(question) {
            return Mode { command: Some(self.command(&question.mix, sharing)), ..unmeasured };
        }
        let (advice, ladder) = (self.replicas(question), Ladder::new(self, question));
        let shown = advice.replicas.max(question.mix.len()).min(advice.frontier.len());
        let (alone, rung) = (&advice.frontier[0], &advice.frontier[shown - 1]);
        let batch_throughput = ladder.batch_throughput(shown);
        let may_lose = !sharing.is_time_slicing() && rung.limited_by.is_none() && shown > 1;
        Mode {
            measured: true,
            tenants: Some(if alone.limited_by.is_some() { 0 } else { advice.replicas }),
            figures_for: Some(shown),
            solo_ms: rung.shared_ms.zip(rung.df).map(|(ms, df)| ms / df),
            shared_ms: rung.shared_ms,
            df: rung.df,
            batch_throughput,
            time_sliced_ms: may_lose.then(|| self.time_sliced_ms(question, rung, batch_throughput)).flatten(),
            config: advice.config,
            ..unmeasured
        }
    }

    fn time_sliced_ms(&self, question: &Question, mps: &Rung, batch_throughput: Option<f64>) -> Option<f64> {
        let sliced =
            Some(question.under(SharingMode::TimeSlicing)).filter(|sliced| self.is_measured(sliced))?;
        let ladder = Ladder::new(self, &sliced);
        let rung = ladder.rung(mps.tenants);
        let is_no_worse = rung.limited_by == Some(Bottleneck::Latency)
            && rung.upper_ms? <= mps.upper_ms?
            && ladder.batch_throughput(mps.tenants) >= batch_throughput;
        rung.shared_ms.filter(|_| is_no_worse)
    }

    fn mig_mode(&self, question: &Question) -> Option<Mode> {
        let mig = Ladder::new(self, question).mig()?;
        let gives_up = "instances are slower, of fixed size, and changed only on a drained node";
        let unmeasured = Mode::unmeasured(Kind::Mig, format!("mig:{}", mig.profile), gives_up);
        // The profile that was looked up is of one class, and says nothing of the others of a mix.
        if !mig.measured || !question.mix.iter().all_equal() {
            return Some(unmeasured);
        }
        let most_ms = question.limit.latency.map_or(f64::INFINITY, |most| most.as_secs_f64() * 1e3);
        let instances = mig.instances as usize;
        Some(Mode {
            measured: true,
            tenants: Some(if mig.solo_ms.is_some_and(|ms| ms <= most_ms) { instances } else { 0 }),
            figures_for: Some(instances),
            solo_ms: mig.solo_ms,
            shared_ms: mig.solo_ms,
            df: mig.solo_ms.and(Some(1.0)),
            config: Some(PluginConfig::mig(&question.hardware.setup.model, &mig.profile)),
            ..unmeasured
        })
    }

    fn command(&self, mix: &[Declared], sharing: SharingMode) -> String {
        let catalog = self.world.rules.catalog();
        let known = mix.iter().filter_map(|declared| {
            let class = declared.class.as_ref().filter(|class| catalog.classes().contains(class))?;
            Some(declared.rate.map_or(class.to_string(), |rate| format!("{class}@{rate}")))
        });
        format!("tailgate profile --sharing {sharing} --alone {}", known.unique().join(" "))
    }
}

impl Question {
    fn under(&self, sharing: SharingMode) -> Self {
        let hardware = Hardware { setup: self.hardware.setup.model.under(sharing), ..self.hardware.clone() };
        Self { hardware, ..self.clone() }
    }
}

impl Mode {
    pub fn is_mps(&self) -> bool {
        matches!(self.kind, Kind::Shared(SharingMode::Mps(_)))
    }

    pub const HEADER: [&str; 6] =
        ["SHARING", "TENANTS/GPU", "ALONE-MS", "SHARED-MS", "DF", "BATCH-REQUESTS/S"];

    /// The one with the most tenants. Among equals, the one that isolates best, and then that with the larger parts.
    pub fn best(modes: &[Self]) -> Option<&Self> {
        let shared = modes.iter().filter(|mode| mode.tenants > Some(1) && mode.time_sliced_ms.is_none());
        shared.min_by_key(|mode| (std::cmp::Reverse(mode.tenants), mode.kind))
    }

    pub fn is(&self, sharing: SharingMode) -> bool {
        self.kind == Kind::Shared(sharing)
    }

    /// A warning, where the setting offers more slots than keep the budget.
    pub fn spare_slots(&self) -> Option<String> {
        let (Kind::Shared(SharingMode::Mps(slots)), Some(tenants)) = (self.kind, self.tenants) else {
            return None;
        };
        (tenants < slots as usize).then(|| {
            format!(
                "The setting offers {slots} slots. It takes a DegradationBudget to stop at {tenants} tenants."
            )
        })
    }

    pub fn cells(&self) -> Vec<String> {
        let tenants = match self.tenants.zip(self.figures_for) {
            None => "unmeasured".into(),
            Some((tenants, shown)) if tenants < shown => format!("{tenants} (figures for {shown})"),
            Some((tenants, _)) => tenants.to_string(),
        };
        let figures = [self.solo_ms, self.shared_ms, self.df, self.batch_throughput];
        let mut cells = vec![self.sharing.clone(), tenants];
        cells.extend(figures.map(|figure| figure.map_or("-".into(), rounded)));
        if self.measured && self.shared_ms.is_none() {
            cells[3] = "saturated".into();
        }
        cells
    }

    /// Notes on what each kind of sharing gives up, on how to measure the modes that are not measured, and on those
    /// that only seem better.
    pub fn notes(modes: &[Self]) -> impl Iterator<Item = String> {
        let seeming = modes.iter().filter_map(|mode| {
            Some(format!(
                "{} gains nothing: as many tenants time-sliced have {} ms. To share that far, raise the maxDF.",
                mode.sharing,
                rounded(mode.time_sliced_ms?)
            ))
        });
        let costs = modes.iter().unique_by(|mode| mode.gives_up).map(|mode| {
            let (name, remedy) = match (mode.kind, &mode.command) {
                (Kind::Mig, _) if !mode.measured => ("MIG", " Tailgate cannot measure an instance.".into()),
                (Kind::Mig, _) => ("MIG", String::new()),
                (Kind::Shared(sharing), command) => (
                    if sharing.is_time_slicing() { "Time-slicing" } else { "MPS" },
                    command
                        .iter()
                        .map(|command| {
                            format!(" To measure it (with -f for workloads of your own):\n  {command}")
                        })
                        .collect(),
                ),
            };
            format!("{name}: {}.{remedy}", mode.gives_up)
        });
        costs.chain(seeming)
    }

    fn unmeasured(kind: Kind, sharing: String, gives_up: &'static str) -> Self {
        Self {
            kind,
            sharing,
            measured: false,
            tenants: None,
            figures_for: None,
            solo_ms: None,
            shared_ms: None,
            df: None,
            batch_throughput: None,
            time_sliced_ms: None,
            gives_up,
            command: None,
            config: None,
        }
    }
}
