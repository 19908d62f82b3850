//! Verdicts in words.
//!
//! Whoever is refused did not write the budget and has never heard of DF. So each explanation says whom it
//! protects, by how much, because of what, and what to do.

mod assumptions;
mod bounds;
mod lending;
mod reasons;
mod sources;
mod stale;
mod waiting;
mod warnings;

use std::{
    fmt::Write,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    iter,
};

use itertools::Itertools;
use tailgate_api::{
    Name, keys,
    ledger::Exception,
    list,
    pod::Pod,
    settings::Mode,
    units::{Span, rounded},
};
pub use waiting::telling;

use crate::{
    judge::{Breach, Decision, Judge, Standing, Verdict},
    site::Site,
};

/// The most nodes that an explanation goes into.
pub const NODES_SHOWN: usize = 12;

/// Ends what a held pod is told.
pub const ASK_EXPLAIN: &str =
    " With rights to read the cluster, `tailgate explain` says what would let it in.";

/// The value of the verdict annotation, and of `check`'s verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ruling {
    Admitted,
    Held,
    Rejected,
    OverBudget,
}

impl Ruling {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Held => "held",
            Self::Rejected => "rejected",
            Self::OverBudget => "over-budget",
        }
    }
}

impl From<Decision> for Ruling {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Admitted => Self::Admitted,
            Decision::Hopeless => Self::OverBudget,
            Decision::Held => Self::Held,
            Decision::Rejected | Decision::TooBig => Self::Rejected,
        }
    }
}

/// A DF as the annotation and the statuses show it.
pub fn df(value: f64) -> String {
    if value.is_finite() { rounded(value) } else { "saturated".into() }
}

/// A speed as the annotation shows it.
pub fn speed(value: f64) -> String {
    format!("{value:.2}")
}

/// Stands for the values of some annotations, whose text would take too much memory to keep for every pod.
pub fn digest(values: &[Option<&str>]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(values)
}

/// Speaks to the owner of one pod.
pub struct Words<'a> {
    judge: &'a Judge<'a>,
    pod: &'a Pod,
}

/// A node's verdict, with the site that it is about.
pub type Judged<'s> = (&'s Site, &'s Verdict);

impl<'a> Words<'a> {
    pub fn new(judge: &'a Judge<'a>, pod: &'a Pod) -> Self {
        Self { judge, pod }
    }

    /// Why a pod without a node waits or is refused. `nodes` may be any part of the `checked` nodes.
    pub fn unplaced(&self, decision: Decision, nodes: &[Judged], checked: usize) -> String {
        let ruling = Ruling::from(decision).as_str();
        let mut text = match decision {
            Decision::Admitted => {
                return format!("{ruling}: a GPU node has room.");
            }
            Decision::Hopeless => {
                format!("{ruling}: no GPU meets this pod's budget even alone, so it does not wait.")
            }
            Decision::TooBig => {
                format!("{ruling}: no GPU that this pod could get has enough memory ({checked} checked).")
            }
            Decision::Held | Decision::Rejected if checked == 0 => format!("{ruling}: there is no GPU node."),
            Decision::Held | Decision::Rejected => {
                format!("{ruling}: no GPU node has room ({checked} checked).")
            }
        };
        text += &self.closed_nodes(nodes, checked);
        let patience = nodes.iter().filter_map(|(_, verdict)| verdict.patience()).min();
        let outlook = match (decision, patience) {
            (Decision::Held, _) if nodes.iter().any(|(_, verdict)| verdict.opening.overlap) => {
                "It starts when a node has room or, in a rolling update, beside the pod that it replaces."
                    .into()
            }
            (Decision::Held, Some(wait)) => format!(
                "It starts when a node has room. After {} it runs all the same, on the least bad node where it harms \
                 only itself.",
                Span(wait)
            ),
            (Decision::Held, None) if checked > 0 && nodes.iter().all(|(_, node)| !node.opening.eligible) => {
                "Its own spec rules out every GPU node, so it waits for a node that suits it.".into()
            }
            (Decision::Held, None) => format!("It starts when a node has room.{ASK_EXPLAIN}"),
            (Decision::Rejected, _) => {
                "The budget's action is Reject, so it does not wait: try again when a node has room. A workload's controller does that by itself.".into()
            }
            (Decision::TooBig, _) => {
                let because = self.too_big_because(nodes);
                let setting = match (self.judge.rules().policy(&self.pod.template).engines(&self.pod.template), self.pod.template.gpu_request.memory) {
                    (Some(_), _) => "engine's share",
                    (None, Some(requested)) if self.pod.template.declared.gpu_memory.is_none_or(|m| m == requested) => {
                        "request for GPU memory"
                    }
                    (None, _) => keys::GPU_MEMORY,
                };
                return format!("{text}\n{because}Lower its {setting}, or add a larger GPU.");
            }
            _ => {
                "It goes to the least bad node. Raise the budget, lower its rate or add a faster GPU.".into()
            }
        };
        let breaches =
            nodes.iter().flat_map(|(site, verdict)| verdict.enforced().map(move |breach| (*site, breach)));
        let sentences = [outlook]
            .into_iter()
            .chain(self.past_bounds())
            .chain(self.stale(nodes.iter().filter(|(_, v)| v.opening.eligible).map(|(site, _)| &*site.node)))
            .chain(self.unhealthy(nodes))
            .chain(self.borrowers(nodes))
            .chain(self.in_the_way(nodes))
            .chain(self.assumptions_behind(breaches));
        format!("{text}\n{}", { sentences }.join(" "))
    }

    /// Why a pod that names its node is refused.
    pub fn pinned(&self, site: &Site, verdict: &Verdict) -> String {
        let outlook = "A pod with a nodeName cannot wait, or go to another node.";
        format!("{}: {}", Ruling::Rejected.as_str(), self.refused(site, verdict, outlook))
    }

    /// Why the pod may not be bound to the node that was chosen for it.
    pub fn refused(&self, site: &Site, verdict: &Verdict, outlook: &str) -> String {
        let assumed = self.assumptions_behind(verdict.enforced().map(|breach| (site, breach)));
        let reason = format!("{}: {}", verdict.node, self.reason(verdict));
        let stale = self.stale(iter::once(&*site.node));
        [reason, outlook.to_owned()]
            .into_iter()
            .chain(self.past_bounds())
            .chain(stale)
            .chain(assumed)
            .join(" ")
    }

    /// A line for each reason, with the nodes that it closes. Each line starts with a line break.
    pub fn closed_nodes(&self, nodes: &[Judged], checked: usize) -> String {
        let closed = nodes.iter().map(|(_, verdict)| *verdict).filter(|verdict| !verdict.is_open());
        let (breached, blocked): (Vec<_>, Vec<_>) = closed.partition(|verdict| verdict.obstacle.is_none());
        let mut untold = checked.saturating_sub(nodes.len()) + breached.len().saturating_sub(NODES_SHOWN);
        let mut lines: Vec<(String, Vec<&Name>)> = Vec::new();
        for verdict in breached.into_iter().take(NODES_SHOWN).chain(blocked) {
            let reason = self.reason(verdict);
            match lines.iter().position(|(known, _)| *known == reason) {
                Some(line) => lines[line].1.push(&verdict.node),
                None if lines.len() < NODES_SHOWN + 6 => lines.push((reason, vec![&verdict.node])),
                None => untold += 1,
            }
        }
        let mut text: String =
            lines.iter().map(|(reason, nodes)| format!("\n  {}: {reason}", list(nodes))).collect();
        if untold > 0 {
            let _ = write!(text, "\n  {untold} more nodes have no room either.");
        }
        text
    }

    /// How a pod fares on its node. `harmed` are the breaches of others that it is to blame for.
    pub fn placed(&self, site: &Site, standing: &Standing, harmed: &[Breach]) -> (Ruling, String) {
        let breaches = || standing.breaches.iter().chain(harmed);
        let ruling = if breaches().next().is_none() { Ruling::Admitted } else { Ruling::OverBudget };
        let mut text = format!("{} on {}: {}", ruling.as_str(), standing.node, self.situation(standing));
        for breach in breaches().take(NODES_SHOWN) {
            let _ = write!(text, "\n  {}", self.standing_breach(breach));
        }
        let excuse = (ruling == Ruling::OverBudget).then(|| self.excuse(site, breaches()));
        let own = self.judge.assumptions(site, self.pod);
        let own = own.iter().map(|assumption| self.assumed(self.pod, assumption, false));
        let own = own.chain(self.engine_share(self.pod)).chain(self.mode(site));
        let others = standing.forecast.iter().flat_map(|_| self.busy_neighbours(site, &standing.neighbours));
        let warnings = site.node.warnings.iter().map(|warning| format!("On {}, {warning}.", site.node.name));
        let notes = self
            .gpu(site)
            .into_iter()
            .chain(self.too_few_gpus(site))
            .chain(self.lending(site, standing))
            .chain(excuse)
            .chain(self.past_bounds())
            .chain(self.stale(iter::once(&*site.node)))
            .chain(own)
            .chain(others)
            .chain(warnings)
            .join(" ");
        (ruling, if notes.is_empty() { text } else { format!("{text}\n{notes}") })
    }

    fn excuse<'b>(&self, site: &Site, mut breaches: impl Iterator<Item = &'b Breach> + Clone) -> String {
        let rules = self.judge.rules();
        let replacing = |(_, exception): &&(Name, Exception)| *exception == Exception::Rollout;
        let in_rollout = site.exceptions.iter().filter(replacing).filter_map(|(uid, _)| site.resident(uid));
        let why = match site.exception(&self.pod.uid) {
            _ if rules.settings().mode == Mode::Audit => "Tailgate is in audit mode, so it holds no pod.",
            _ if rules.policy(&self.pod.template).unguarded => "An administrator has exempted this workload.",
            _ if { in_rollout }.any(|new| new.template.is_sibling(&self.pod.template)) => {
                "In this rolling update a new pod overlaps the one that it replaces, until that one is gone."
            }
            _ if rules.unprotected().contains(&self.pod.uid) => "This is only recorded.",
            _ if breaches.clone().all(|breach| rules.unprotected().contains(&breach.victim.uid)) => {
                "That budget is past its namespace's bound on closed GPUs, so this is only recorded."
            }
            Some(Exception::Waited) => {
                "It waited for its budget's maxWait, and then took the least bad node."
            }
            Some(Exception::Hopeless) => {
                "No GPU that it could get meets its budget even alone, so it did not wait."
            }
            Some(Exception::Unsteered) => {
                "It was created while tailgate was not asked, so it could not be held."
            }
            Some(Exception::Unchecked) => {
                "It was placed while tailgate was not asked. Nothing is evicted for that."
            }
            _ if breaches.all(|breach| !breach.enforced) => {
                "The budget's action is Annotate, so this is only recorded."
            }
            _ => "Nothing is evicted for this: move a pod, or raise the budget.",
        };
        why.into()
    }

    /// The pods of lower priority that close a node.
    fn in_the_way(&self, nodes: &[Judged]) -> Option<String> {
        let breaches = nodes.iter().flat_map(|(_, verdict)| verdict.enforced());
        let involved = breaches.flat_map(|breach| breach.group());
        let lower = involved
            .filter(|pod| pod.template.priority < self.pod.template.priority && !self.may_reclaim(pod));
        let names = lower.map(|pod| self.name(pod)).unique().collect_vec();
        let fate = match self.judge.rules().settings().preemption {
            true => "evicted only if that would let it in, and no PodDisruptionBudget forbids it",
            false => "preemption is off",
        };
        (!names.is_empty()).then(|| format!("In its way, at a lower priority: {}; {fate}.", list(&names)))
    }

    fn is_hidden(&self, namespace: &str) -> bool {
        self.judge.rules().settings().hide_other_namespaces && namespace != self.pod.namespace()
    }

    fn name(&self, pod: &Pod) -> String {
        if pod.uid == self.pod.uid {
            "this pod".into()
        } else if self.is_hidden(pod.namespace()) {
            "a pod of another namespace".into()
        } else {
            pod.to_string()
        }
    }
}
