//! The gauges of the pods that are held: by class, by namespace and by budget.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use tailgate_api::pod::Pod;
use tailgate_verdict::rules::Rules;

use crate::metrics::{MOST_SERIES, Metrics, UNPROFILED, class_label};

pub fn show(metrics: &Metrics, rules: &Rules, held: &[Arc<Pod>]) {
    let now = Timestamp::now();
    let longest = |pods: &[&Arc<Pod>]| {
        pods.iter()
            .filter_map(|pod| pod.created)
            .min()
            .map_or(0, |created| now.duration_since(created).as_secs().max(0))
    };
    let (mut by_class, mut by_budget) =
        (HashMap::from([(UNPROFILED.to_owned(), Vec::new())]), HashMap::new());
    for pods in held.iter().into_group_map_by(|pod| pod.template.digest()).into_values() {
        for budget in &rules.policy(&pods[0].template).budgets {
            by_budget.entry(budget.to_string()).or_insert((budget.clone(), 0)).1 += pods.len();
        }
        by_class.entry(class_label(rules, pods[0])).or_default().extend(pods);
    }
    metrics.replace(
        &metrics.pods_held,
        "class",
        by_class.iter().map(|(class, pods)| (class, pods.len() as i64)),
    );
    metrics.replace(
        &metrics.longest_hold_seconds,
        "class",
        by_class.iter().map(|(class, pods)| (class, longest(pods))),
    );
    metrics.replace_budgets(
        &metrics.budget_pods_held,
        by_budget.values().map(|(budget, pods)| (&**budget, *pods)),
    );

    let by_namespace = held.iter().into_group_map_by(|pod| pod.namespace());
    let counts = by_namespace.iter().map(|(namespace, pods)| (namespace, pods.len() as f64));
    metrics.replace(&metrics.tenant_pods_held, "tenant", counts);
    // A sum of ages would mean nothing, so the shortest are left out.
    let ages = by_namespace.iter().map(|(namespace, pods)| (longest(pods), namespace)).k_largest(MOST_SERIES);
    metrics.replace(
        &metrics.tenant_longest_hold_seconds,
        "tenant",
        ages.map(|(age, namespace)| (namespace, age as f64)),
    );
}
