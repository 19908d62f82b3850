//! A cluster as it was read once.

use std::{collections::BTreeMap, sync::Arc};

use tailgate_api::{
    Name,
    budget::Budget,
    keys,
    ledger::Exception,
    node::Node,
    pod::Pod,
    report::Facts,
    settings::{Exempt, Settings},
};
use tailgate_model::Catalog;
use tailgate_verdict::site::Site;

use crate::{shipped, stacks::locate_residents};

#[derive(Clone)]
pub struct Inventory {
    /// The shipped profiles, under those that were read.
    pub catalog: Catalog,
    pub budgets: Vec<Budget>,
    pub settings: Settings,
    /// `tailgate pause` is in force.
    pub paused: bool,
    /// The GPU nodes.
    pub nodes: Vec<Node>,
    /// The GPU pods that have not finished, in input order, with workloads expanded into their replicas.
    pub pods: Vec<Pod>,
    /// The workloads among the manifests that ask for a GPU.
    pub workloads: Vec<Workload>,
    /// From the ledgers: by node, why pods were let in over a budget.
    pub exceptions: BTreeMap<Name, Vec<(Name, Exception)>>,
    /// From the node agents, by node.
    pub facts: BTreeMap<Name, Arc<Facts>>,
    /// What was read and is doubtful, in words.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Workload {
    pub kind: Name,
    pub name: Name,
    /// One of its pods, not bound.
    pub pod: Pod,
    /// Its rolling update ends no old pod before a new one runs.
    pub must_surge: bool,
}

impl Default for Inventory {
    fn default() -> Self {
        Self {
            catalog: shipped::profiles().catalog.clone(),
            budgets: Vec::new(),
            settings: Settings { exempt: chart_exemptions(), ..Settings::default() },
            paused: false,
            nodes: Vec::new(),
            pods: Vec::new(),
            workloads: Vec::new(),
            exceptions: BTreeMap::new(),
            facts: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }
}

/// Those of an install with the chart's default values.
fn chart_exemptions() -> Exempt {
    Exempt { namespaces: vec![keys::NAME.into(), "kube-system".into()], workloads: Vec::new() }
}

impl Inventory {
    pub(crate) fn sites(&self) -> impl Iterator<Item = (Name, Arc<Site>)> {
        let site = |node: &Node| Site {
            exceptions: self.exceptions.get(&node.name).cloned().unwrap_or_default(),
            facts: self.facts.get(&node.name).cloned(),
            ..Site::empty(node.clone())
        };
        let mut sites: BTreeMap<_, _> =
            self.nodes.iter().map(|node| (node.name.clone(), site(node))).collect();
        for pod in &self.pods {
            if let Some(site) = pod.node.as_ref().and_then(|node| sites.get_mut(node)) {
                site.residents.push(Arc::new(pod.clone()));
            }
        }
        sites.values_mut().for_each(locate_residents);
        sites.into_iter().map(|(name, site)| (name, Arc::new(site)))
    }

    /// The pods without a node, in input order.
    pub fn waiting(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| pod.node.is_none() && !pod.terminating)
    }

    /// The extra pods that a rolling update of the workload starts: one, or for a DaemonSet one on each node.
    pub fn surge_pods<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = Pod> + 'a {
        let is_daemon = &*workload.kind == "DaemonSet";
        let pinned = self.nodes.iter().filter(move |_| is_daemon).filter_map(|node| workload.pinned_to(node));
        let constraints = pinned.chain((!is_daemon).then(|| workload.pod.constraints.clone()));
        constraints.map(|constraints| Pod { constraints, ..workload.pod.clone() })
    }
}
