//! The checks that need only nodes, pods, profiles and budgets, and so work on manifests too.

use std::collections::BTreeMap;

use itertools::Itertools;
use tailgate_api::{
    keys, list, nearest,
    node::{Node, NodeWarning},
    settings::{Aspect, Exempt},
    units::{Class, GpuSetup},
};
use tailgate_cluster::IdleBudget;

use super::Finding;
use crate::{Advisor, shape};

/// Fails if a budget, a profile or an agent's report is ignored, a budget selects a pod that tailgate does not cover,
/// or an exemption has the wrong kind.
pub(super) fn objects(advisor: &Advisor) -> Vec<Finding> {
    let finding = |warning: &String| Finding::new(warning, "Correct or remove the object that is named.");
    let wrong_kind = |entry: &String| {
        let (namespace, _, name) = entry.split('/').collect_tuple()?;
        let pods = || advisor.cluster.pods().filter(|pod| pod.namespace() == namespace);
        let owner =
            pods().filter_map(|pod| pod.template.owner.as_ref()).find(|owner| *owner.name == *name)?;
        let problem = format!("The exemption {entry} names no workload.");
        let is_used = pods().any(|pod| Exempt::names(entry, &pod.template));
        (!is_used).then(|| Finding::new(problem, format!("Did you mean {namespace}/{}/{name}?", owner.kind)))
    };
    let exemptions = advisor.world.rules.settings().exempt.workloads.iter().filter_map(wrong_kind);
    advisor.cluster.warnings.iter().map(finding).chain(exemptions).collect()
}

/// Fails if a shared GPU model, or a class in use, has no profile.
pub(super) fn profiles(advisor: &Advisor) -> Vec<Finding> {
    let (catalog, mut findings) = (advisor.world.rules.catalog(), Vec::new());
    let nodes = advisor.cluster.nodes();
    let setups = grouped(nodes.flat_map(|node| shared_models(node).map(|setup| (setup, &node.name))));
    let classes = classes(advisor);
    for (setup, nodes) in setups {
        let (setup, flag) = (&setup, shape::sharing_flag(setup.sharing));
        if catalog.gpu(setup).is_none() {
            findings.push(Finding::new(
                format!(
                    "{setup} has no profile, so on {} a pod under a budget needs a GPU to itself.",
                    list(&nodes)
                ),
                format!("Run `tailgate profile{flag}` on such a GPU. `tailgate top` has the command for each workload."),
            ));
            continue;
        }
        for (class, workloads) in classes.iter().filter(|(class, _)| catalog.workload(class, setup).is_none())
        {
            let meant = nearest(class.as_str(), catalog.classes().map(Class::as_str));
            let hint = meant
                .filter(|meant| *meant != class.as_str())
                .map(|meant| format!("Did you mean {meant}? If not: "));
            findings.push(Finding::new(
                format!(
                    "Class {class} has no profile for {setup}, so it counts as always busy there, in {}.",
                    list(workloads)
                ),
                format!(
                    "{}Profile {class} on that model with `tailgate profile{flag}`, and apply the result.",
                    hint.unwrap_or_default()
                ),
            ));
        }
    }
    findings
}

/// Fails if a pod has another image or command than its profile.
pub(super) fn stale(advisor: &Advisor) -> Vec<Finding> {
    // One driver makes every workload of a node stale, so it has a check of its own.
    let found = advisor.stale().into_iter().filter(|one| {
        one.staleness.counts_as_unknown
            || one.staleness.differences.iter().any(|d| d.aspect != Aspect::Driver)
    });
    found.map(|one| Finding::new(one.to_string(), format!("Profile it again: {}", one.command))).collect()
}

/// Fails if a profile was measured with another driver than a node's.
pub(super) fn drivers(advisor: &Advisor) -> Vec<Finding> {
    let (catalog, classes) = (advisor.world.rules.catalog(), classes(advisor));
    let setups = advisor.cluster.nodes().flat_map(|node| {
        shared_models(node).filter_map(move |setup| Some(((setup, node.driver.as_deref()?), &node.name)))
    });
    let finding = |((ref setup, driver), nodes): ((GpuSetup, &str), Vec<_>)| {
        let of_gpu = catalog.gpu(setup).and_then(|gpu| Some(("the GPU", gpu.driver()?)));
        let of_classes = classes
            .keys()
            .filter_map(|class| Some((class.as_str(), catalog.workload(class, setup)?.driver()?)));
        let stale = of_gpu.into_iter().chain(of_classes).filter(|(_, measured)| *measured != driver);
        let stale = stale.map(|(name, measured)| format!("{name} ({measured})")).collect_vec();
        (!stale.is_empty()).then(|| {
            Finding::new(
                format!("{}: the driver is {driver}, but {setup} was profiled with another for {}.", list(&nodes), list(&stale)),
                "A driver can change how time is sliced. Profile again on this one, or check with `tailgate verify`.",
            )
        })
    };
    grouped(setups).into_iter().filter_map(finding).collect()
}

/// Fails if a node's labels are missing, or contradict its capacity.
pub(super) fn labels(advisor: &Advisor) -> Vec<Finding> {
    let nodes = advisor.cluster.nodes();
    let warnings =
        grouped(nodes.flat_map(|node| node.warnings.iter().map(move |warning| (warning, &node.name))));
    let fix = format!(
        "Restart GPU feature discovery on the node, or state the facts in its labels {}, {} and {}.",
        keys::NODE_MODEL,
        keys::NODE_GPUS,
        keys::NODE_MEMORY
    );
    let of_labels = warnings.iter().map(|(warning, nodes)| {
        let fix = match warning {
            NodeWarning::Labels(_) => &fix,
            NodeWarning::Health(_) => {
                "Look for Xid errors in the node's kernel log, and restart its device plugin."
            }
            NodeWarning::Stack(_) => "See docs/stacks.md for what tailgate reads.",
        };
        Finding::new(format!("{}: {warning}.", list(nodes)), fix)
    });
    let of_hostnames = advisor.cluster.hostname_faults().into_iter().map(|fault| {
        Finding::new(format!("{fault}."), "Give each node's kubelet a --hostname-override of its own.")
    });
    of_labels.chain(of_hostnames).collect()
}

/// Fails if a budget selects no GPU pod.
pub(super) fn budgets(advisor: &Advisor) -> Vec<Finding> {
    let finding = |IdleBudget { budget, advice }| {
        Finding::new(format!("Budget {budget} selects no GPU pod, so it protects nothing."), advice)
    };
    advisor.idle_budgets().map(finding).collect()
}

fn shared_models(node: &Node) -> impl Iterator<Item = GpuSetup> {
    let shared = node.pools.iter().filter(|pool| pool.replicas > 1 || node.stack().is_some());
    shared.flat_map(|pool| pool.setups())
}

/// The classes that pods declare, each with its workloads.
fn classes(advisor: &Advisor) -> BTreeMap<Class, Vec<String>> {
    let pods = advisor.shown_pods();
    grouped(pods.filter_map(|pod| {
        Some((advisor.world.rules.policy(&pod.template).declared.class.clone()?, shape::workload(pod)))
    }))
}

fn grouped<K: Ord, V: Ord>(pairs: impl Iterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups: BTreeMap<K, Vec<V>> = BTreeMap::new();
    pairs.sorted().dedup().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}
