//! What can be read, and is probably not as its author meant.

use std::{fmt, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    budget::Budget,
    list,
    node::{Node, Pool},
    pod::{Obstacle, Pod, Tie},
    settings::Mode,
};
use tailgate_verdict::{caution::cautions, rules::Rules};

use crate::{
    Cluster,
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

impl Cluster {
    /// Warnings about the nodes, the pods and the budgets.
    pub fn doubts(&self) -> Vec<String> {
        let no_nodes = (self.index.gpu_nodes() == 0 && self.index.gpu_pods() > 0)
            .then(|| "the input has no GPU node; add what `kubectl get nodes -o yaml` prints".into());
        let of_nodes = self
            .nodes()
            .flat_map(|node| node.warnings.iter().map(|text| format!("node {}: {text}", node.name)));
        // Thousands of workloads on thousands of nodes must not cost their product.
        let pools = self.nodes().flat_map(|node| &node.pools).unique().collect_vec();
        let tainted = self.nodes().filter(|node| !node.taints.is_empty()).collect_vec();
        let of_pods = self.pods().unique_by(|pod| pod.template.digest()).flat_map(|pod| {
            let cautions =
                cautions(self.rules(), pod, self.nodes()).into_iter().map(|caution| caution.to_string());
            let doubts = cautions
                .chain(self.unpredicted(pod, &pools))
                .chain(Self::untolerated(pod, &tainted))
                .chain(self.follows_nobody(pod))
                .chain(self.fails_if_evicted(pod));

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
    fn unpredicted(&self, pod: &Pod, pools: &[&Pool]) -> Option<String> {
        let policy = self.rules().policy(&pod.template);
        let class = policy
            .declared
            .class
            .as_ref()
            .filter(|class| self.rules().catalog().classes().contains(class))?;
        let pools = pools.iter().filter(|pool| pod.template.replicas_in(pool) > 0);
        let setups = pools.flat_map(|pool| pool.setups()).unique().collect_vec();
        let profiles =
            setups.iter().filter_map(|setup| self.rules().catalog().workload(class, setup)).collect_vec();
        if profiles.is_empty() {
            return (!setups.is_empty()).then(|| {
                format!("class {class} has no profile for {}, so its latency is not predicted", list(&setups))
            });
        }
        let budget = policy
            .budgets
            .iter()
            .find(|budget| profiles.iter().all(|profile| !profile.has(budget.measure().metric)))?;
        Some(format!("class {class} has no {}, so budget {budget} only keeps it alone", budget.measure()))
    }

    /// A manifest's pod may have to be near one that the files leave out, or that has no GPU and no node yet.
    fn follows_nobody(&self, pod: &Pod) -> Option<String> {
        let has_affinity = pod.dependencies.as_ref().is_some_and(|of| !of.affinity.is_empty());
        let is_tied = pod.constraints.ties.iter().any(|tie| matches!(tie, Tie::Within(_)));
        let is_new = pod.node.is_none() && pod.created.is_none();
        (has_affinity && is_new && !is_tied && !self.pods().any(|other| pod.must_be_near(other))).then(|| {
            "its required pod affinity is not judged: it selects no GPU pod of the input, and no pod with a node".into()
        })
    }

    fn fails_if_evicted(&self, pod: &Pod) -> Option<String> {
        (pod.template.asks_to_yield() && self.is_fragile(pod)).then(|| {
            "it yields, so it may be evicted for a server, and that would fail its Job. Give the Job restartPolicy: Never and \
             podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}"
                .into()
        })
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
        let pods = self.pods().chain(self.workloads.iter().map(|workload| &workload.pod));
        let pods = pods.unique_by(|pod| pod.template.digest()).collect_vec();
        self.rules().budgets().filter_map(move |budget| {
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
        match (self.paused, self.rules().settings().mode) {
            (true, _) => Some("tailgate is paused, so it holds no pod; `tailgate resume` ends that"),
            (_, Mode::Audit) => Some("tailgate is in audit mode, so it records breaches and holds no pod"),
            (_, Mode::Enforce) => None,
        }
    }
}

impl PodObject {
    /// Warnings about what cannot be read of the pod's request to a stack, and about the budgets that then go unkept.
    pub fn stack_doubts(&self, rules: &Rules) -> Vec<String> {
        let (meta, name) = (&self.metadata, self.metadata.name());
        let Some(via) = self.uncovered() else {
            let doubts = self.stack_request().into_iter().flat_map(|request| request.doubts);
            return doubts.map(|doubt| format!("{}/{name}: {doubt}", meta.namespace())).collect();
        };
        let what = match via {
            Uncovered::Dra => "whose DRA claims are not known to be for a whole NVIDIA GPU".into(),
            Uncovered::Hami | Uncovered::Kai => {
                format!("which has the annotations of {via}, and not its scheduler")
            }
        };
        let selects = |budget: &&Arc<Budget>| {
            *budget.namespace == *meta.namespace() && budget.spec.selector.selects(meta.labels())
        };
        let warn = |budget| format!("budget {budget} selects {name}, {what}; that is not covered");
        rules.budgets().filter(selects).map(warn).collect()
    }
}
