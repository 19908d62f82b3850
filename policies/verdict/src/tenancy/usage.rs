//! What each namespace takes of a node: the slots that its pods hold, the free ones that its budgets close, and its part
//! of the GPUs that are in use.

use std::{collections::BTreeMap, ops::AddAssign, sync::Arc};

use itertools::Itertools;
use serde::Serialize;
use tailgate_api::{
    Name,
    node::Pool,
    pod::{Pod, Role, TemplateSpec},
    report::LibraryFacts,
};

use crate::{
    judge::{Judge, MOST_PODS, most_taken},
    site::Site,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub slots: f64,
    /// The free slots that its budgets close to a pod which declares nothing. Namespaces that close one together
    /// share it equally.
    pub closed_slots: f64,
    /// A GPU in use is charged whole to the pods on it, by the slots that they hold and close. So the sum over all
    /// namespaces is the number of GPUs in use.
    pub gpus: f64,
    /// The idle time of its servers that yielding jobs use, as a number of GPUs.
    #[serde(skip_serializing_if = "is_zero")]
    pub lent_gpus: f64,
    /// The same for the time that its own jobs use.
    #[serde(skip_serializing_if = "is_zero")]
    pub borrowed_gpus: f64,
}

fn is_zero(gpus: &f64) -> bool {
    *gpus == 0.0
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.slots += other.slots;
        self.closed_slots += other.closed_slots;
        self.gpus += other.gpus;
        self.lent_gpus += other.lent_gpus;
        self.borrowed_gpus += other.borrowed_gpus;
    }
}

impl Judge<'_> {
    /// By namespace.
    pub fn usage(&self, site: &Site) -> BTreeMap<Name, Usage> {
        let mut by_namespace = BTreeMap::<Name, Usage>::new();
        for pool in &site.node.pools {
            let mut of_pool = BTreeMap::<&Name, Usage>::new();
            for pod in site.residents.iter().filter(|pod| site.is_tenant(pod, pool)) {
                let slots = pod.template.replicas_in(pool);
                of_pool.entry(&pod.template.namespace).or_default().slots += f64::from(slots);
            }
            let (closed, closers) = self.closed_slots(site, pool);
            for namespace in &closers {
                of_pool.entry(namespace).or_default().closed_slots = f64::from(closed) / closers.len() as f64;
            }
            for pods in site.occupancy(pool) {
                let namespaces = pods.iter().map(|pod| &pod.template.namespace);
                let weight = |usage: Usage| 1.0 + usage.closed_slots / usage.slots;
                let total: f64 = namespaces.map(|namespace| weight(of_pool[namespace])).sum();
                let (lent, jobs) =
                    (self.lent(site, &pods), pods.iter().filter(|pod| site.yields(pod)).count());
                for pod in &pods {
                    let usage = of_pool.entry(&pod.template.namespace).or_default();
                    usage.gpus += weight(*usage) / total;
                    if site.yields(pod) {
                        usage.borrowed_gpus += lent / jobs as f64;
                    } else {
                        usage.lent_gpus += lent / (pods.len() - jobs) as f64;
                    }
                }
            }
            for (namespace, usage) in of_pool {
                *by_namespace.entry(namespace.clone()).or_default() += usage;
            }
        }
        by_namespace
    }

    /// The share of one GPU's time in which jobs run that yield to its servers. It is as the node agent has measured it,
    /// or else as predicted. `pods` are those on the GPU.
    pub fn lent(&self, site: &Site, pods: &[&Arc<Pod>]) -> f64 {
        if pods.iter().all(|pod| pod.template.role() != Some(Role::Server)) {
            return 0.0;
        }
        let jobs = pods.iter().filter(|pod| site.yields(pod));
        let running = |facts: &LibraryFacts| match facts.held {
            true => Some(0.0),
            false => Some(1.0 - f64::from(facts.busy_percent?.min(100)) / 100.0),
        };
        let measured = jobs.clone().filter_map(|job| running(site.library(job)?)).reduce(f64::max);
        measured.unwrap_or_else(|| {
            jobs.filter_map(|job| self.speed(site, job)).fold(0.0, |sum, speed| sum + speed).min(1.0)
        })
    }

    /// The free slots that a pod which declares nothing cannot have, and the namespaces whose budgets close the first.
    fn closed_slots(&self, site: &Site, pool: &Pool) -> (u32, Vec<Name>) {
        if site.residents.iter().all(|pod| self.rules().policy(&pod.template).budgets.is_empty()) {
            return (0, Vec::new());
        }
        let template = Arc::new(TemplateSpec::one_replica(pool.resource.clone()).into());
        let unknown =
            |number: u32| Pod::new(format!("stranger/{number}").into(), "".into(), Arc::clone(&template));
        let closers = |count: u32| {
            let mut site = site.clone();
            site.residents.extend((1..count).map(|number| Arc::new(unknown(number))));
            let breaches = self.breaches(&site, &unknown(count));
            let budgets =
                breaches.iter().filter(|breach| breach.enforced).filter_map(|breach| breach.budget());
            budgets.map(|budget| budget.namespace.clone()).unique().collect_vec()
        };
        let free = pool.slots.saturating_sub(site.taken(&pool.resource)).min(MOST_PODS);
        // The last count that is refused is the lowest.
        let mut found = Vec::new();
        let taken = most_taken(free, |count| {
            let namespaces = closers(count);
            let is_taken = namespaces.is_empty();
            if !is_taken {
                found = namespaces;
            }
            is_taken
        });
        (free - taken, found)
    }
}
