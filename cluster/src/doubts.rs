//! What can be read, and is probably not as its author meant.

use std::fmt;

use itertools::Itertools;
use tailgate_api::{
    budget::Budget,
    list,
    node::{Node, Pool},
    pod::{Obstacle, Pod},
    settings::Mode,
};
use tailgate_verdict::judge::Judge;

use crate::{
    Inventory,
    object::{PodObject, Uncovered},
};

/// A budget that protects nothing.
pub struct IdleBudget<'i> {
    pub budget: &'i Budget,
    pub advice: String,
}

impl fmt::Display for IdleBudget<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "budget {} selects no GPU pod. {}", self.budget, self.advice)
    }
}

impl Inventory {
    /// In words: about nodes, about pods, and about budgets.
    pub fn doubts(&self, judge: &Judge) -> Vec<String> {
        let no_nodes = (self.nodes.is_empty() && !self.pods.is_empty())
            .then(|| "the input has no GPU node; add what `kubectl get nodes -o yaml` prints".into());
        let of_nodes = (self.nodes.iter())
            .flat_map(|node| node.warnings.iter().map(|text| format!("node {}: {text}", node.name)));
        // Thousands of workloads on thousands of nodes must not cost their product.
        let pools = self.nodes.iter().flat_map(|node| &node.pools).unique().collect_vec();
        let tainted = self.nodes.iter().filter(|node| !node.taints.is_empty()).collect_vec();
        let of_pods = self.pods.iter().unique_by(|pod| pod.template.digest()).flat_map(|pod| {
            let cautions =
                judge.cautions(pod, self.nodes.iter()).into_iter().map(|caution| caution.to_string());
            let doubts =
                cautions.chain(self.unpredicted(judge, pod, &pools)).chain(Self::untolerated(pod, &tainted));
            let doubts = doubts.chain(judge.memory_doubt(pod, self.nodes.iter()));
            doubts.map(move |text| format!("{pod}: {text}"))
        });
        let of_budgets = self.idle_budgets().map(|idle| idle.to_string());
        no_nodes
            .into_iter()
            .chain(of_nodes)
            .chain(self.hostname_faults())
            .chain(of_pods)
            .chain(of_budgets)
            .collect()
    }

    /// The pod's class has profiles, but none that tells its budgets anything on these nodes.
    fn unpredicted(&self, judge: &Judge, pod: &Pod, pools: &[&Pool]) -> Option<String> {
        let policy = judge.rules().policy(&pod.template);
        let class = policy.declared.class.as_ref().filter(|class| self.catalog.classes().contains(class))?;
        let pools = pools.iter().filter(|pool| pod.template.replicas_in(pool) > 0);
        let models = pools.flat_map(|pool| pool.profiled_models()).unique().collect_vec();
        let profiles = models.iter().filter_map(|model| self.catalog.workload(class, model)).collect_vec();
        if profiles.is_empty() {
            return (!models.is_empty()).then(|| {
                format!("class {class} has no profile for {}, so its latency is not predicted", list(&models))
            });
        }
        let budget = policy
            .budgets
            .iter()
            .find(|budget| profiles.iter().all(|profile| !profile.has(budget.measure().metric)))?;
        Some(format!("class {class} has no {}, so budget {budget} only keeps it alone", budget.measure()))
    }

    fn untolerated(pod: &Pod, nodes: &[&Node]) -> Option<String> {
        if pod.node.is_some() {
            return None;
        }
        let asked = |node| match pod.constraints.obstacle(node)? {
            Obstacle::Taint(key) if pod.template.slots(&key) > 0 => Some(key),
            _ => None,
        };
        let key = nodes.iter().copied().find_map(asked)?;
        Some(format!(
            "it does not tolerate the taint {key}. Some clusters, GKE among them, add that toleration by themselves; here the manifest needs it"
        ))
    }

    pub fn idle_budgets(&self) -> impl Iterator<Item = IdleBudget<'_>> {
        let pods = self.pods.iter().chain(self.workloads.iter().map(|workload| &workload.pod));
        let pods = pods.unique_by(|pod| pod.template.digest()).collect_vec();
        self.budgets.iter().filter_map(move |budget| {
            if pods.iter().any(|pod| budget.selects(&pod.template)) {
                return None;
            }
            let elsewhere = pods.iter().find(|pod| budget.spec.selector.selects(&pod.template.labels));
            let keys = budget.spec.selector.match_labels.iter().flatten().map(|(key, _)| key);
            let beside = pods.iter().filter(|pod| *pod.namespace() == *budget.namespace);
            let seen = beside
                .cartesian_product(keys)
                .filter_map(|(pod, key)| Some(format!("{key}={}", pod.template.labels.get(key)?)));
            let advice = match (elsewhere, seen.unique().collect_vec()) {
                (Some(pod), _) => {
                    format!("A budget covers only its own namespace; its selector matches {pod}.")
                }
                (None, seen) if !seen.is_empty() => {
                    format!("Correct its selector; the GPU pods there have {}.", list(&seen))
                }
                (None, _) => "Correct its selector, or delete it if its workload is gone.".into(),
            };
            Some(IdleBudget { budget, advice })
        })
    }

    /// Why no pod is held, whatever its verdict.
    pub fn suspension(&self) -> Option<&'static str> {
        match (self.paused, self.settings.mode) {
            (true, _) => Some("tailgate is paused, so it holds no pod; `tailgate resume` ends that"),
            (_, Mode::Audit) => Some("tailgate is in audit mode, so it records breaches and holds no pod"),
            (_, Mode::Enforce) => None,
        }
    }
}

impl PodObject {
    /// In words: what cannot be read of its request to a stack, and the budgets that this leaves unkept.
    pub fn stack_doubts<'b>(&self, budgets: impl Iterator<Item = &'b Budget>) -> Vec<String> {
        let (meta, name) = (&self.metadata, self.metadata.name());
        let Some(via) = self.uncovered() else {
            let doubts = self.stack_request().into_iter().flat_map(|request| request.doubts);
            return doubts.map(|doubt| format!("{}/{name}: {doubt}", meta.namespace())).collect();
        };
        let what = match via {
            Uncovered::Dra => "whose DRA claims are not known to be for a whole NVIDIA GPU".into(),
            _ => format!("which has the annotations of {via}, and not its scheduler"),
        };
        let selects = |budget: &&Budget| {
            *budget.namespace == *meta.namespace() && budget.spec.selector.selects(meta.labels())
        };
        let warn = |budget| format!("budget {budget} selects {name}, {what}; that is not covered");
        budgets.filter(selects).map(warn).collect()
    }
}
