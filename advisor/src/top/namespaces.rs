//! What each namespace takes, so that it can be charged for, and who waits.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{Name, list};
use tailgate_plan::Placement;
use tailgate_verdict::tenancy::Usage;

use super::{Slot, Top};
use crate::{Advisor, in_parallel};

#[derive(Debug, Serialize)]
pub struct NamespaceUsage {
    pub namespace: Name,
    #[serde(flatten)]
    pub usage: Usage,
}

impl Advisor {
    /// By name.
    pub fn namespaces(&self) -> Vec<NamespaceUsage> {
        let sites = self.world.sites().filter(|site| site.residents.iter().any(|pod| self.shows(pod)));
        let mut totals = BTreeMap::<Name, Usage>::new();
        for (namespace, usage) in in_parallel(sites, |site| self.judge().usage(site)).into_iter().flatten() {
            *totals.entry(namespace).or_default() += usage;
        }
        totals.retain(|namespace, _| self.shows_namespace(namespace));
        totals.into_iter().map(|(namespace, usage)| NamespaceUsage { namespace, usage }).collect()
    }
}

impl NamespaceUsage {
    pub const HEADER: [&str; 8] =
        ["NAMESPACE", "SLOTS", "CLOSED SLOTS", "GPUS", "LENT", "BORROWED", "OVER BUDGET", "WAITING"];

    /// A row for each namespace that has a pod, be it one that waits.
    pub fn rows(all: &[Self], top: &Top, waiting: &[Placement]) -> Vec<Vec<String>> {
        let over =
            top.nodes.iter().flat_map(|row| &row.tenants).filter(|tenant| tenant.state == Slot::OverBudget);
        let over = over.filter_map(|tenant| Some(tenant.pod.split_once('/')?.0)).counts();
        let waits = waiting.iter().counts_by(|pod| &*pod.namespace);
        let mut usages: BTreeMap<_, _> =
            waits.keys().map(|&namespace| (namespace, Usage::default())).collect();
        usages.extend(all.iter().map(|one| (&*one.namespace, one.usage)));
        let row = |(namespace, usage): (&str, Usage)| {
            let pods = [&over, &waits].map(|counts| counts.get(namespace).map_or(0.0, |&pods| pods as f64));
            let figures = [usage.slots, usage.closed_slots, usage.gpus].map(Some).into_iter();
            let rare = [usage.lent_gpus, usage.borrowed_gpus]
                .into_iter()
                .chain(pods)
                .map(|n| (n > 0.0).then_some(n));
            let cell = |figure: Option<f64>| {
                figure.map_or("-".into(), |n| ((n * 100.0).round() / 100.0).to_string())
            };
            [namespace.into()].into_iter().chain(figures.chain(rare).map(cell)).collect()
        };
        usages.into_iter().map(row).collect()
    }
}

pub const WAITING_HEADER: [&str; 3] = ["WAITING", "VERDICT", "GOES TO"];

/// A row for each verdict and node, with the pods that have it.
pub fn waiting_rows(waiting: &[Placement]) -> Vec<Vec<String>> {
    let pods = waiting
        .iter()
        .map(|pod| ((pod.verdict.as_str(), &pod.node), format!("{}/{}", pod.namespace, pod.name)));
    let rows = pods.into_group_map().into_iter().sorted();
    rows.map(|((verdict, node), pods)| {
        vec![list(&pods), verdict.into(), node.as_deref().unwrap_or("-").into()]
    })
    .collect()
}
