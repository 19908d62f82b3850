//! A broken limit: whose, by how much, and because of whom.

use std::sync::Arc;

use tailgate_api::{
    Name,
    budget::Budget,
    ledger::Exception,
    pod::Pod,
    units::{GpuSetup, Measure, Memory, Rate},
};
use tailgate_model::Prediction;

use crate::site::Site;

#[derive(Debug, Clone)]
pub struct Breach {
    /// The pod whose budget it is. For memory, the pod that was asked about.
    pub victim: Arc<Pod>,
    pub harm: Harm,
    /// The other pods in the worst group that the victim can meet on one GPU.
    pub neighbours: Vec<Arc<Pod>>,
    /// The breach closes the node. Otherwise it is only recorded, because the action is Annotate or the newcomer is
    /// unguarded.
    pub enforced: bool,
}

#[derive(Debug, Clone)]
pub enum Harm {
    Latency {
        budget: Arc<Budget>,
        forecast: Forecast,
    },
    /// The victim's latency cannot be predicted, so any neighbour may be too much.
    Unpredictable {
        budget: Arc<Budget>,
        why: Unpredictable,
    },
    /// The victim's observed latency is over its budget already.
    Observed {
        budget: Arc<Budget>,
    },
    /// Nothing tells a neighbour's memory, so it may take what the victim needs. This only keeps pods from meeting.
    GuessedNeighbour {
        budget: Arc<Budget>,
    },
    Memory {
        needed: Memory,
        total: Memory,
        /// Some of `needed` is a guess.
        guessed: bool,
        /// The victim does not fit even without neighbours.
        alone: bool,
    },
    /// A pod declares an amount of memory, and nothing tells how much the GPU has.
    UnknownMemory,
}

#[derive(Debug, Clone)]
pub struct Forecast {
    pub measure: Measure,
    pub prediction: Prediction,
    /// False for a safe bound that a thorough judge may lower.
    pub settled: bool,
    /// For a saturated pod, the rate at which it could keep up.
    pub sustainable: Option<Rate>,
}

impl Forecast {
    /// The estimated DF; infinite when saturated.
    pub fn df(&self) -> f64 {
        self.prediction.df().unwrap_or(f64::INFINITY)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unpredictable {
    NoClass,
    UnknownModel,
    NoProfile(GpuSetup),
    /// The profile does not have the budget's metric.
    NoMetric,
    /// A pod on its GPU has asked for this way of sharing it, which no profile describes.
    OtherSharing(Name),
    /// Under MPS, the pod sets its own share of the threads.
    OwnMpsCap,
    /// Under MPS, the caps of its GPU's processes may add up to more than the GPU.
    MpsOvercommitted,
}

impl Breach {
    pub fn budget(&self) -> Option<&Arc<Budget>> {
        match &self.harm {
            Harm::Latency { budget, .. }
            | Harm::Unpredictable { budget, .. }
            | Harm::Observed { budget }
            | Harm::GuessedNeighbour { budget } => Some(budget),
            Harm::Memory { .. } | Harm::UnknownMemory => None,
        }
    }

    /// The neighbours, and then the victim.
    pub fn group(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.neighbours.iter().chain([&self.victim])
    }

    pub fn is_memory(&self) -> bool {
        self.budget().is_none()
    }

    /// The pod is a neighbour in this breach of another's budget, and came in under an exception or unchecked.
    pub fn blames(&self, site: &Site, pod: &Pod) -> bool {
        let came_by_exception = match site.exception(&pod.uid) {
            Some(Exception::Unchecked) => pod.created >= self.victim.created,
            exception => exception.is_some(),
        };
        came_by_exception
            && !self.is_memory()
            && self.neighbours.iter().any(|neighbour| neighbour.uid == pod.uid)
    }

    /// Whether the breach rests on a bound that a thorough judge may lower.
    pub fn is_provisional(&self) -> bool {
        matches!(&self.harm, Harm::Latency { forecast, .. } if !forecast.settled)
    }

    pub(crate) fn is_too_slow_alone(&self) -> bool {
        let Harm::Latency { budget, forecast } = &self.harm else { return false };
        forecast.prediction.solo.is_none_or(|solo| budget.spec.max_latency.is_some_and(|most| solo > most.0))
    }

    /// How far over the limit it is, as a multiple of the limit. A breach with no figure is worse than
    /// any that has one, and worse with each neighbour.
    pub fn excess(&self) -> f64 {
        const BEYOND_FIGURES: f64 = 1e9;
        let unbounded = BEYOND_FIGURES + self.neighbours.len() as f64;
        match &self.harm {
            Harm::Latency { budget, forecast } => {
                let Some(shared) = forecast.prediction.shared else { return unbounded };
                let by_df =
                    forecast.prediction.upper_df().zip(budget.spec.max_df).map(|(df, most)| df / most.get());
                let by_latency = budget.spec.max_latency.map(|most| shared.upper.div_duration_f64(most.0));
                by_df.into_iter().chain(by_latency).reduce(f64::max).unwrap_or(unbounded)
            }
            Harm::Memory { needed, total, .. } => needed.mib() as f64 / total.mib().max(1) as f64,
            Harm::Unpredictable { .. }
            | Harm::Observed { .. }
            | Harm::GuessedNeighbour { .. }
            | Harm::UnknownMemory => unbounded,
        }
    }

    /// Whether both breaches are of the same limit of the same pod.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.victim.uid == other.victim.uid
            && self.budget().map(|b| &b.name) == other.budget().map(|b| &b.name)
    }
}

/// Adds breaches, and keeps only the worst for each limit.
pub(super) fn merge(breaches: &mut Vec<Breach>, more: impl IntoIterator<Item = Breach>) {
    for breach in more {
        match breaches.iter_mut().find(|known| known.is_same(&breach)) {
            Some(known) if known.excess() < breach.excess() => *known = breach,
            Some(_) => {}
            None => breaches.push(breach),
        }
    }
}
