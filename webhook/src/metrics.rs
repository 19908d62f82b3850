//! Prometheus metrics. Every label value comes from a fixed list, or is a namespace, a budget, or a class that has a
//! profile. No family has more than [`MOST_SERIES`] series.

use std::{cmp::Ordering, iter::Sum, sync::atomic::AtomicU64, time::Duration};

use itertools::Itertools;
use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{Atomic, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tailgate_api::{budget::Budget, pod::Pod};
use tailgate_cluster::watch::{Health, Watched};
use tailgate_verdict::rules::Rules;

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type Labelled<const LABELS: usize, Metric> = Family<[(&'static str, String); LABELS], Metric>;
type ByClass = Labelled<1, Gauge>;
type ByNamespace = Labelled<1, Gauge<f64, AtomicU64>>;
type ByBudget = Labelled<2, Gauge>;

/// Tenants name their budgets, and may name their namespaces, so nothing else bounds what Prometheus has to store.
pub const MOST_SERIES: usize = 1000;
/// The label value under which the smallest series of a family are summed up, once it has too many.
const OTHERS: &str = "(others)";

pub const UNPROFILED: &str = "unprofiled";

/// The value of the label `class` for a pod.
pub fn class_label(rules: &Rules, pod: &Pod) -> String {
    let class = rules.policy(&pod.template).declared.class.clone();
    let class = class.filter(|class| rules.catalog().classes().any(|known| known == class));
    class.map_or(UNPROFILED.into(), |class| class.to_string())
}

/// Declares each metric once: as a field, and in the registry under the field's name.
macro_rules! metrics {
    ($($visibility:vis $name:ident: $kind:ty $(= $initial:expr)?, $help:literal;)+) => {
        pub struct Metrics {
            registry: Registry,
            /// Held while the series of a family are replaced, so that no scrape finds them missing.
            replacing: Mutex<()>,
            $($visibility $name: $kind,)+
        }

        impl Default for Metrics {
            fn default() -> Self {
                let mut registry = Registry::with_prefix("tailgate");
                $(
                    let $name: $kind = metrics!(@initial $($initial)?);
                    registry.register(stringify!($name), $help, $name.clone());
                )+
                Self { registry, replacing: Mutex::default(), $($name,)+ }
            }
        }
    };
    (@initial) => { Default::default() };
    (@initial $initial:expr) => { $initial };
}

metrics! {
    reviews: Family<Fixed<2>, Counter>, "Admission reviews, by webhook and outcome";
    review_duration_seconds: Family<Fixed<1>, Histogram, fn() -> Histogram> =
        Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 15))),
        "Time to answer a review, by webhook";
    pub ledger_conflicts: Counter, "Ledger writes that lost the compare-and-swap, and were judged again";
    pub evictions: Counter, "Pods evicted for a pod of higher priority";
    pub moves: Counter, "Pods evicted to be moved, by the controller or by a command";
    pub move_failures: Counter, "Moves of the controller's that failed, and stopped it from moving for a while";
    pub moves_wanted: Gauge, "The moves that the controller's last search found; from the leader";
    pub write_errors: Family<Fixed<1>, Counter>, "Writes by the controller that failed, by what was written";
    pub certificate_expiry_timestamp_seconds: Gauge, "When the serving certificate expires";
    pub leader: Gauge, "1 on the replica that runs the controller";
    paused: Gauge, "1 while tailgate is paused";
    watch_stale: Family<Fixed<1>, Gauge>, "1 while the watch of a kind is failing or has not finished its first list";
    malformed_objects: Gauge, "Budgets, profiles and settings that are ignored because they cannot be read";
    gpu_nodes: Gauge, "GPU nodes";
    gpu_pods: Gauge, "GPU pods that have not finished";
    markers: Gauge, "Nodes that a marker closes to some waiting pod";
    pub pods_over_budget: Gauge, "Bound pods that are over their budget or their GPU's memory; from the leader";
    pub pods_short_of_memory: Gauge, "Bound pods that need more memory than their GPU has left; from the leader";
    pub gpus: Gauge, "The GPUs of all nodes; from the leader";
    pub gpus_in_use: Gauge, "The GPUs that pods are on, or may be on; from the leader";
    pub gpus_planned: Gauge, "The GPUs that would be in use after the moves of `advise rebalance`; from the leader";
    pub pods_stale: ByClass, "Bound pods that are not what their profile was measured with, by class; from the leader";
    pub pods_held: ByClass, "Pods for which no node is open, by class; from the leader";
    pub longest_hold_seconds: ByClass, "The age of the oldest held pod, by class; from the leader";
    pub room_pods: ByClass, "How many more pods of a class the nodes would take; from the leader";
    pub tenant_slots: ByNamespace, "The replicas that a namespace's pods hold; from the leader";
    pub tenant_closed_slots: ByNamespace, "The free replicas that a namespace's budgets close; from the leader";
    pub tenant_gpus: ByNamespace, "A namespace's part of the GPUs in use; from the leader";
    pub tenant_lent_gpus: ByNamespace, "The idle time of a namespace's servers that yielding jobs use, in GPUs; from the leader";
    pub tenant_borrowed_gpus: ByNamespace, "The idle time of servers that a namespace's jobs use, in GPUs; from the leader";
    pub tenant_pods_held: ByNamespace, "A namespace's pods for which no node is open; from the leader";
    pub tenant_longest_hold_seconds: ByNamespace, "The age of a namespace's oldest held pod; from the leader";
    pub budget_pods: ByBudget, "The GPU pods that a budget selects; from the leader";
    pub budget_pods_over: ByBudget, "A budget's pods that are predicted or observed to be over it; from the leader";
    pub budget_pods_held: ByBudget, "A budget's pods for which no node is open; from the leader";
}

impl Metrics {
    pub fn reviewed(&self, webhook: &'static str, outcome: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("webhook", webhook), ("outcome", outcome)]).inc();
        self.review_duration_seconds.get_or_create(&[("webhook", webhook)]).observe(took.as_secs_f64());
    }

    /// Makes these the family's only series. Each is the value of the label, and that of the gauge.
    pub fn replace<N: PartialOrd + Sum, A: Atomic<N> + Default>(
        &self,
        family: &Labelled<1, Gauge<N, A>>,
        label: &'static str,
        series: impl IntoIterator<Item = (impl ToString, N)>,
    ) {
        self.replace_all(
            family,
            [label],
            series.into_iter().map(|(name, value)| ([name.to_string()], value)),
        );
    }

    pub fn replace_budgets<'b>(
        &self,
        family: &ByBudget,
        series: impl IntoIterator<Item = (&'b Budget, usize)>,
    ) {
        let named = |(budget, pods): (&Budget, _)| {
            ([budget.namespace.to_string(), budget.name.to_string()], pods as i64)
        };
        self.replace_all(family, ["tenant", "budget"], series.into_iter().map(named));
    }

    fn replace_all<const LABELS: usize, N: PartialOrd + Sum, A: Atomic<N> + Default>(
        &self,
        family: &Labelled<LABELS, Gauge<N, A>>,
        labels: [&'static str; LABELS],
        series: impl Iterator<Item = ([String; LABELS], N)>,
    ) {
        let mut series = series.collect_vec();
        if series.len() > MOST_SERIES {
            series
                .sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap_or(Ordering::Equal).then_with(|| a.0.cmp(&b.0)));
            let rest = series.drain(MOST_SERIES - 1..).map(|(_, value)| value).sum();
            series.push((labels.map(|_| OTHERS.into()), rest));
        }
        let _replacing = self.replacing.lock();
        family.clear();
        for (names, value) in series {
            family
                .get_or_create(&std::array::from_fn(|label| (labels[label], names[label].clone())))
                .set(value);
        }
    }

    /// Clears what only the leader knows.
    pub fn step_down(&self) {
        self.leader.set(0);
        self.clear_leaders_gauges();
    }

    fn clear_leaders_gauges(&self) {
        for gauge in [
            &self.pods_over_budget,
            &self.pods_short_of_memory,
            &self.moves_wanted,
            &self.gpus,
            &self.gpus_in_use,
            &self.gpus_planned,
        ] {
            gauge.set(0);
        }
        [&self.pods_held, &self.pods_stale, &self.longest_hold_seconds, &self.room_pods]
            .into_iter()
            .for_each(Family::clear);
        [
            &self.tenant_slots,
            &self.tenant_closed_slots,
            &self.tenant_gpus,
            &self.tenant_lent_gpus,
            &self.tenant_borrowed_gpus,
            &self.tenant_pods_held,
            &self.tenant_longest_hold_seconds,
        ]
        .into_iter()
        .for_each(Family::clear);
        [&self.budget_pods, &self.budget_pods_over, &self.budget_pods_held]
            .into_iter()
            .for_each(Family::clear);
    }

    pub fn render(&self, watched: &Watched) -> String {
        // A loop that was in the middle of a step when the lead was lost may have set them again.
        if self.leader.get() == 0 {
            self.clear_leaders_gauges();
        }
        for (kind, health) in watched.health() {
            self.watch_stale.get_or_create(&[("kind", kind)]).set((health != Health::Current).into());
        }
        let index = watched.read();
        self.paused.set((!index.is_guarding()).into());
        self.malformed_objects.set(index.rulebook().malformed() as i64);
        self.gpu_nodes.set(index.gpu_nodes() as i64);
        self.gpu_pods.set(index.gpu_pods() as i64);
        self.markers.set(index.markers().len() as i64);
        drop(index);
        let (mut text, _replacing) = (String::new(), self.replacing.lock());
        // Writing to a `String` cannot fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_bound_the_smallest_series_are_summed_up() {
        let (metrics, mut text) = (Metrics::default(), String::new());
        let gpus = |team: usize| if team == 1499 { 8.0 } else { 1.0 };
        metrics.replace(&metrics.tenant_gpus, "tenant", (0..1500).map(|team| (team, gpus(team))));
        encode(&mut text, &metrics.registry).unwrap();
        assert_eq!(text.matches("\ntailgate_tenant_gpus{").count(), MOST_SERIES);
        assert!(text.contains(r#"{tenant="1499"} 8.0"#) && text.contains(r#"{tenant="(others)"} 501.0"#));
    }
}
