//! One sentence for one obstacle, breach or forecast.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{
    budget::Budget,
    keys, list,
    pod::{GpuRequest, Holder},
    pod::{Obstacle, Pod},
    resources::HOST_PORT,
    units::{Millis, rounded, rounded_up},
};

use super::Words;
use crate::judge::{Breach, Forecast, Harm, Standing, Unpredictable, Verdict};

impl Words<'_> {
    /// Why a node is closed: its obstacle, or its worst breach.
    pub fn reason(&self, verdict: &Verdict) -> String {
        if let Some(obstacle) = &verdict.obstacle {
            return match obstacle {
                Obstacle::NoResource(port) if port.starts_with(HOST_PORT) => format!("its {port} is taken."),
                Obstacle::Volume => "ruled out by the pod's volume node affinity.".into(),
                Obstacle::PodAffinity => {
                    "ruled out by an affinity or anti-affinity between this pod and others.".into()
                }
                Obstacle::NoResource(resource) => format!("not enough {resource}."),
                Obstacle::NodeSelector => "ruled out by the pod's nodeSelector.".into(),
                Obstacle::NodeAffinity if self.pod.template.gpu_request.holder == Some(Holder::Reservation) => {
                    "ruled out by the pod's node affinity, or by KAI: it needs the node's label nvidia.com/gpu.memory \
                     for an amount of memory, and keeps a pod in its node pool.".into()
                }
                Obstacle::OwnReplica => "has a replica of this pod, which its anti-affinity forbids.".into(),
                Obstacle::OneReplicaOnly => {
                    "its device plugin refuses a container that asks for more than one GPU.".into()
                }
                Obstacle::NodeAffinity => "ruled out by the pod's node affinity.".into(),
                Obstacle::Restarting => "its agent or its device plugin is restarting.".into(),
                Obstacle::LostLedger => {
                    "its ledger could not be read, and bindings may still be under way.".into()
                }
                Obstacle::Taint(key) => format!("has the taint {key}, which the pod does not tolerate."),
                Obstacle::Cordoned => "cordoned.".into(),
                Obstacle::Booked { books_all: true } => {
                    "no GPU is empty, and a pod that names no amount of GPU memory books all of one.".into()
                }
                Obstacle::Booked { books_all: false } => {
                    let GpuRequest { sharing, only_products, never_products, .. } = &self.pod.template.gpu_request;
                    let names_products = !(only_products.is_empty() && never_products.is_empty());
                    let unlike = sharing.as_ref().map(|way| format!(", or are not shared through {way}"));
                    let unlike = unlike.or(names_products.then(|| ", or are of another GPU type".into()));
                    format!(
                        "too few GPUs are free: they lack the shares, memory or cores that it asks for{}.",
                        unlike.unwrap_or_default()
                    )
                }
                Obstacle::NoFreeReplica => "no free replica.".into(),
            };
        }
        if let Some(waiting) = &verdict.kept_for {
            // Replicas share one explanation, so the pod that is ahead may be the very one that reads it.
            if waiting.template.is_sibling(&self.pod.template) {
                return "its room is kept for a pod of this workload.".into();
            }
            return format!("its room is kept for {}, which is ahead in the queue.", self.name(waiting));
        }
        // Harm to others comes first, because no waiting time gets the pod past it.
        let rank = |breach: &Breach| (breach.is_memory(), breach.victim.uid != self.pod.uid);
        let by_weight =
            |a: &&Breach, b: &&Breach| rank(b).cmp(&rank(a)).then(b.excess().total_cmp(&a.excess()));
        let Some(worst) = verdict.enforced().min_by(by_weight) else { return "open.".into() };
        let others =
            verdict.enforced().filter(|breach| breach.victim.uid != worst.victim.uid && !breach.is_memory());
        let others = others.map(|breach| self.name(&breach.victim)).unique().collect_vec();
        let over = if worst.is_memory() { "over budget" } else { "over" };
        let also =
            if others.is_empty() { String::new() } else { format!(" Also {over}: {}.", list(&others)) };
        format!("{}{also}", self.threat(worst))
    }

    /// A breach that placing or editing the pod would cause.
    pub fn threat(&self, breach: &Breach) -> String {
        if let Some(borrower) = breach.neighbours.iter().find(|pod| pod.template.gpu_request.is_loan) {
            return format!("its GPU is lent to {} for some minutes of profiling.", self.name(borrower));
        }
        let (victim, is_own) = (self.name(&breach.victim), breach.victim.uid == self.pod.uid);
        match &breach.harm {
            Harm::Latency { budget, .. } if self.is_hidden(&budget.namespace) => {
                format!("would take {victim} over its budget.")
            }
            Harm::Latency { budget, forecast } if breach.is_too_slow_alone() && is_own => {
                format!("this pod {} even alone; {}.", alone(forecast), self.allowance(budget))
            }
            Harm::Latency { budget, forecast } => {
                let beside = if is_own {
                    format!("beside {}, ", self.names(&breach.neighbours))
                } else {
                    String::new()
                };
                format!("{beside}would take {victim} {}.", self.overrun(budget, forecast))
            }
            Harm::Observed { budget } => {
                format!(
                    "{victim} is observed to be over {} already, so its GPU takes no more.",
                    self.budget(budget)
                )
            }
            Harm::Memory { needed, total, guessed, .. } => format!(
                "would need {needed} of GPU memory{}{}, and the GPU has {total}.",
                self.together(
                    &breach.group().filter(|other| other.uid != self.pod.uid).cloned().collect_vec()
                ),
                if *guessed { " (partly a guess)" } else { "" },
            ),
            Harm::Unpredictable { .. } | Harm::GuessedNeighbour { .. } | Harm::UnknownMemory => {
                self.standing_breach(breach)
            }
        }
    }

    /// A breach as it stands.
    pub fn standing_breach(&self, breach: &Breach) -> String {
        let victim = self.name(&breach.victim);
        match &breach.harm {
            Harm::Latency { budget, .. } if self.is_hidden(&budget.namespace) => {
                format!("{victim} is over its budget.")
            }
            Harm::Unpredictable { budget, .. } if self.is_hidden(&budget.namespace) => {
                format!("{victim} needs a GPU to itself.")
            }
            Harm::Latency { budget, forecast } if breach.is_too_slow_alone() => {
                format!("{victim} {} even alone; {}.", alone(forecast), self.allowance(budget))
            }
            Harm::Latency { budget, forecast } => {
                format!("{victim} goes {}.", self.overrun(budget, forecast))
            }
            Harm::Unpredictable { budget, why } => {
                let why = match why {
                    Unpredictable::NoClass if self.has_forbidden_class(&breach.victim) => {
                        "its namespace may not name its class".into()
                    }
                    Unpredictable::NoClass => format!("it has no {} label", keys::CLASS),
                    Unpredictable::UnknownModel => "the node does not tell its GPU model".into(),
                    // Without a `GpuProfile`, even a profile that matches predicts nothing.
                    Unpredictable::NoProfile(setup)
                        if self.judge.rules().catalog().gpu(setup).is_some()
                            && self.is_unmatched(&breach.victim, setup) =>
                    {
                        format!("it does not match its class's profile for {setup}")
                    }
                    Unpredictable::NoProfile(setup) => format!("its class has no profile for {setup}"),
                    Unpredictable::NoMetric => format!("its profile has no {}", budget.measure()),
                    Unpredictable::OtherSharing(way) => {
                        format!("the GPU is shared through {way}, which is not predicted")
                    }
                    Unpredictable::OwnMpsCap => {
                        "it sets an MPS cap of its own (CUDA_MPS_ACTIVE_THREAD_PERCENTAGE)".into()
                    }
                    Unpredictable::MpsOvercommitted => {
                        "the MPS caps of its GPU's processes may add up to more than the GPU".into()
                    }
                };
                format!(
                    "{victim} needs a GPU to itself, because {} covers it and {why}.",
                    self.budget(budget)
                )
            }
            Harm::Observed { budget } => format!("{victim} is observed to be over {}.", self.budget(budget)),
            Harm::Memory { needed, total, guessed, .. } => format!(
                "{victim} needs {needed} of GPU memory{}{}, and the GPU has {total}.",
                self.together(&breach.neighbours),
                if *guessed { " (partly a guess)" } else { "" },
            ),
            Harm::GuessedNeighbour { budget } => format!(
                "{victim} is under {}, and nothing tells the GPU memory of {}. To share its GPU, declare {} or name a \
                 profiled class.",
                self.budget(budget),
                self.names(&breach.neighbours),
                keys::GPU_MEMORY
            ),
            Harm::UnknownMemory => format!(
                "GPU memory cannot be shown to suffice{}: the node does not tell its size (label it {}).",
                self.together(&breach.neighbours),
                keys::NODE_MEMORY
            ),
        }
    }

    /// How the pod fares, and beside whom.
    pub(super) fn situation(&self, standing: &Standing) -> String {
        let budgets = &self.judge.rules().policy(&self.pod.template).budgets;
        let allowed = budgets.iter().filter(|_| standing.breaches.is_empty());
        let allowed: String = allowed.map(|budget| format!("; {}", self.allowance(budget))).collect();
        let neighbours = self.names(&standing.neighbours);
        match &standing.forecast {
            Some(forecast) if standing.neighbours.is_empty() => {
                format!("has a GPU to itself (DF 1), where it {}{allowed}.", alone(forecast))
            }
            None if standing.neighbours.is_empty() => format!("has a GPU to itself (DF 1){allowed}."),
            Some(_) if !standing.breaches.iter().all(Breach::is_memory) => {
                format!("shares a GPU with {neighbours}.")
            }
            Some(forecast) => format!("beside {neighbours}, it goes {}{allowed}.", change(forecast)),
            None => format!("shares a GPU with {neighbours}; its own latency is not predicted."),
        }
    }

    fn names(&self, pods: &[Arc<Pod>]) -> String {
        let pods = pods.iter().unique_by(|pod| (&pod.uid, &pod.name));
        let (hidden, shown): (Vec<_>, Vec<_>) = pods.partition(|pod| self.is_hidden(pod.namespace()));
        let hidden = match hidden[..] {
            [] => None,
            [only] => Some(self.name(only)),
            _ => Some(format!("{} pods of other namespaces", hidden.len())),
        };
        list(&shown.into_iter().map(|pod| self.name(pod)).chain(hidden).unique().collect_vec())
    }

    fn together(&self, neighbours: &[Arc<Pod>]) -> String {
        if neighbours.is_empty() {
            String::new()
        } else {
            format!(" together with {}", self.names(neighbours))
        }
    }

    fn budget(&self, budget: &Budget) -> String {
        if self.is_hidden(&budget.namespace) { "its budget".into() } else { format!("budget {budget}") }
    }

    /// The change and the limit, with the figure that is over a `maxLatency`.
    fn overrun(&self, budget: &Budget, forecast: &Forecast) -> String {
        let upper = forecast.prediction.shared.map(|shared| shared.upper).filter(|_| forecast.settled);
        let over = upper.filter(|upper| budget.spec.max_latency.is_some_and(|most| *upper > most.0));
        let over = over.map(|upper| format!(", and may reach {}", Millis(upper))).unwrap_or_default();
        format!("{}{over}; {}", change(forecast), self.allowance(budget))
    }

    fn allowance(&self, budget: &Budget) -> String {
        let limits = budget.spec.max_df.map(|df| df.to_string()).into_iter();
        let mut limits = limits.chain(budget.spec.max_latency.map(|latency| Millis(latency.0).to_string()));
        format!("{} allows {}", self.budget(budget), limits.join(" and "))
    }
}

fn alone(forecast: &Forecast) -> String {
    match forecast.prediction.solo {
        Some(solo) => format!("has {} {}", forecast.measure, Millis(solo)),
        None => format!("cannot keep up with its rate{}", could_keep_up(forecast)),
    }
}

/// `from p99 0.9 ms to 11.1 ms (DF 12.7, up to 14.6)`.
fn change(forecast: &Forecast) -> String {
    let Forecast { measure, prediction, .. } = forecast;
    let from = prediction.solo.map(|solo| format!("from {measure} {} ", Millis(solo))).unwrap_or_default();
    match (prediction.shared, prediction.upper_df()) {
        (Some(shared), Some(upper)) if !forecast.settled => {
            format!(
                "{from}to at most {} (DF up to {}, a first bound)",
                Millis(shared.upper),
                rounded_up(upper)
            )
        }
        (Some(shared), Some(upper)) => {
            format!(
                "{from}to {} (DF {}, up to {})",
                Millis(shared.estimate),
                rounded(forecast.df()),
                rounded_up(upper)
            )
        }
        _ => format!("{from}to saturated: its queue grows without end{}", could_keep_up(forecast)),
    }
}

fn could_keep_up(forecast: &Forecast) -> String {
    let rate = forecast.sustainable.and_then(|rate| rate.per_second());
    rate.map(|rate| format!(" (it could keep up with {} requests a second)", rounded(rate)))
        .unwrap_or_default()
}
