//! The efficiency frontier: what one GPU gives with one tenant, with two, and so on, and where a budget stops it.

mod ladder;
mod mig;
mod modes;
mod plugin_config;

pub use mig::Mig;
pub use modes::Mode;
pub use plugin_config::PluginConfig;
use serde::Serialize;
use tailgate_api::{
    pod::{Declared, Pod},
    units::{Df, GpuModel, GpuSetup, Measure, Memory, Span, rounded, rounded_up},
};
use tailgate_model::{Limit, Prediction};

use self::ladder::Ladder;
use crate::{Advisor, Hardware, allowance, counted, in_parallel, pack::Price};

/// The frontier always goes this far, and further while the budget holds.
const FEWEST_RUNGS: usize = 10;
/// The most replicas that GKE allows.
const MOST_RUNGS: usize = 48;

/// The tenants that take turns to join the GPU, and the budget that they are held to.
#[derive(Debug, Clone)]
pub struct Question {
    pub hardware: Hardware,
    pub mix: Vec<Declared>,
    /// The positions in the mix of the tenants that yield. The others are then their servers.
    pub yielding: Vec<usize>,
    pub measure: Measure,
    pub limit: Limit,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    pub gpu: GpuModel,
    pub mix: Vec<String>,
    pub measure: Measure,
    #[serde(skip)]
    pub limit: Limit,
    pub replicas: usize,
    /// What keeps the count from being higher, in words.
    pub reason: String,
    pub frontier: Vec<Rung>,
    /// How to set the count. Nothing is shared at 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<PluginConfig>,
    /// What to do instead, where time-slicing cannot meet the budget.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mig: Option<Mig>,
    pub notes: Vec<String>,
}

/// One GPU with a given number of tenants.
///
/// The latencies are those of the budgeted tenant that fares worst, and `None` when it is saturated.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rung {
    pub tenants: usize,
    pub shared_ms: Option<f64>,
    pub upper_ms: Option<f64>,
    pub df: Option<f64>,
    pub upper_df: Option<f64>,
    #[serde(skip)]
    pub prediction: Option<Prediction>,
    /// Requests answered each second by all the tenants.
    pub throughput: f64,
    /// What is declared or profiled.
    #[serde(rename = "memoryMiB")]
    pub memory: Option<Memory>,
    /// `None` within every limit.
    pub limited_by: Option<Bottleneck>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bottleneck {
    Latency,
    Saturation,
    Memory,
}

/// What one limit costs.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    #[serde(rename = "maxDF", skip_serializing_if = "Option::is_none")]
    pub max_df: Option<Df>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_latency: Option<Span>,
    /// It is 0 where not even a whole GPU keeps the limit.
    pub tenants: usize,
    pub shared_ms: Option<f64>,
    pub df: Option<f64>,
    pub gpus: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_month: Option<f64>,
    /// What stops one more tenant. `None` where it is the replica count.
    pub limited_by: Option<Bottleneck>,
}

impl Advisor {
    pub fn replicas(&self, question: &Question) -> Advice {
        let ladder = Ladder::new(self, question);
        let most = question.most_tenants();
        let mut frontier =
            in_parallel(1..=FEWEST_RUNGS.max(question.mix.len()).min(most), |tenants| ladder.rung(tenants));
        while frontier.len() < most && frontier.iter().all(|rung| rung.limited_by.is_none()) {
            frontier.push(ladder.rung(frontier.len() + 1));
        }
        let stop = frontier.iter().find(|rung| rung.limited_by.is_some());
        let replicas = stop.map_or(frontier.len(), |rung| rung.tenants - 1).max(1);
        let GpuSetup { model: gpu, sharing } = question.hardware.setup.clone();
        let mig = (replicas == 1 && sharing.is_time_slicing()).then(|| ladder.mig()).flatten();
        Advice {
            gpu,
            mix: ladder.pods.iter().map(|pod| pod.name.to_string()).collect(),
            measure: question.measure,
            limit: question.limit,
            replicas,
            reason: match stop {
                Some(rung) => rung.reason(question),
                None if sharing.is_time_slicing() => format!("The frontier ends at {replicas}."),
                None => "That fills every slot.".into(),
            },
            config: (replicas > 1).then(|| PluginConfig::new(&question.hardware.setup, replicas)),
            alternatives: if replicas == 1 && sharing.is_time_slicing() {
                alternatives(&frontier[0], question, mig.as_ref())
            } else {
                Vec::new()
            },
            mig,
            notes: ladder.notes(),
            frontier,
        }
    }

    /// What each limit costs for so many pods, with at most `replicas` on a GPU; and the notes on that.
    pub fn costs(
        &self,
        question: &Question,
        limits: &[Limit],
        (pods, replicas): (usize, usize),
        price: Option<Price>,
    ) -> (Vec<Cost>, Vec<String>) {
        let replicas = replicas.min(question.hardware.mps_replicas().map_or(replicas, |most| most as usize));
        let cost = |&limit: &Limit| {
            let question = Question { limit, ..question.clone() };
            let ladder = Ladder::new(self, &question);
            // A DF is 1 alone, so only a latency can be out of reach.
            let mut rungs = (if limit.latency.is_some() { 1 } else { 2 }..=replicas).map(|n| ladder.rung(n));
            let stop = rungs.find(|rung| rung.limited_by.is_some());
            let tenants = stop.as_ref().map_or(replicas, |rung| rung.tenants - 1);
            let Rung { shared_ms, df, .. } = ladder.rung(tenants.max(1));
            let gpus = (tenants > 0).then(|| pods.div_ceil(tenants));
            Cost {
                max_df: limit.df,
                max_latency: limit.latency.map(Span),
                tenants,
                shared_ms,
                df,
                gpus,
                cost_per_month: price.zip(gpus).map(|(price, gpus)| price.per_month(gpus)),
                limited_by: stop.and_then(|rung| rung.limited_by),
            }
        };
        let ladder = Ladder::new(self, question);
        let alone = ladder.rung(1);
        let place =
            if question.hardware.mps_replicas().is_some() { "under its cap" } else { "on a whole GPU" };
        let unfit =
            alone.limited_by.map(|_| format!("Not even one fits {place}. {}", alone.reason(question)));
        (in_parallel(limits, cost), unfit.into_iter().chain(ladder.notes()).collect())
    }

    /// How many of the cluster's pods have the class, and the rate if one is given.
    pub fn pods_like(&self, like: &Declared) -> usize {
        let is_like = |pod: &&Pod| {
            let declared = &self.world.rules.policy(&pod.template).declared;
            declared.class == like.class && declared.rate.zip(like.rate).is_none_or(|(a, b)| a == b)
        };
        self.shown_pods().filter(is_like).count()
    }
}

impl Question {
    fn most_tenants(&self) -> usize {
        self.hardware.mps_replicas().map_or(MOST_RUNGS.max(self.mix.len()), |replicas| replicas as usize)
    }
}

impl Bottleneck {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Saturation => "saturation",
            Self::Memory => "memory",
        }
    }
}

impl Rung {
    pub const HEADER: [&str; 7] =
        ["TENANTS", "REQUESTS/S", "LATENCY-MS", "DF", "UPPER-DF", "MEMORY", "LIMIT"];

    pub fn cells(&self) -> Vec<String> {
        let figures = [Some(self.throughput), self.shared_ms, self.df].map(|f| f.map(rounded));
        let rest = [
            self.upper_df.map(rounded_up),
            self.memory.map(|memory| memory.to_string()),
            self.limited_by.map(|by| by.as_str().into()),
        ];
        let cells = [Some(self.tenants.to_string())].into_iter().chain(figures).chain(rest);
        cells.map(|cell| cell.unwrap_or_else(|| "-".into())).collect()
    }

    fn reason(&self, question: &Question) -> String {
        let (tenants, measure) = (counted(self.tenants, "tenant"), question.measure);
        match (self.limited_by, self.upper_ms.zip(self.upper_df)) {
            (Some(Bottleneck::Memory), _) => match self.memory.zip(question.hardware.memory) {
                Some((needed, total)) => {
                    let cap =
                        question.hardware.mps_replicas().map(|parts| format!(", in {parts} equal parts"));
                    let cap = cap.unwrap_or_default();
                    format!("Memory sets the limit: {needed} for {tenants}, and the GPU has {total}{cap}.")
                }
                None => format!("Memory sets the limit: it cannot be shown to suffice for {tenants}."),
            },
            (_, Some((ms, df))) => format!(
                "Latency sets the limit: with {tenants}, {measure} may reach {} ms (DF {}), and the budget allows {}.",
                rounded(ms),
                rounded_up(df),
                allowance(question.limit)
            ),
            _ => format!("Saturation sets the limit: with {tenants}, a queue grows without end."),
        }
    }
}

fn alternatives(alone: &Rung, question: &Question, mig: Option<&Mig>) -> Vec<String> {
    if alone.limited_by.is_some() {
        return vec![
            "Even a whole GPU does not meet it: raise the budget, lower the demand, or use a larger GPU."
                .into(),
        ];
    }
    let latency = alone.shared_ms.map(|ms| format!(": {} {} ms, DF 1", question.measure, rounded(ms)));
    let whole = format!("A whole GPU for each pod{}.", latency.unwrap_or_default());
    let none = || format!("MIG: no smaller instance of {} is known to fit.", question.hardware.setup);
    vec![whole, mig.map_or_else(none, ToString::to_string)]
}
