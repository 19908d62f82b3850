//! The keys under which verdicts are remembered: a [`Shape`] for a pod, and a [`Signature`] for a node.
//!
//! A key that left out something that a verdict reads would give one pod the verdict of another. So each function here
//! takes its input apart without `..`. A new field does not compile until it is in the key, or is named with the reason
//! why no remembered verdict reads it.

use std::{hash::Hash, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    budget::{Budget, BudgetSpec, Lend},
    digest, keys,
    node::Node,
    picker::Picker,
    pod::{Container, Declared, Gpus, Pod, Role, TemplateSpec},
    report::{LibraryFacts, PodFacts},
};

use crate::{policy::PodPolicy, site::Site};

/// Equal for pods that take the same from a GPU and have the same limits, whatever their names and labels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape(u64);

impl Shape {
    /// The caller adds the rate.
    pub(crate) fn without_rate(spec: &TemplateSpec, policy: &PodPolicy) -> Self {
        let TemplateSpec {
            containers,
            slots,
            reuses_device,
            engines,
            gpu_request,
            labels,
            // A verdict reads these only through the policy.
            namespace: _,
            declared: _,
            commands: _,
            // These matter for claims, preemption and rolling updates, whose verdicts are not remembered.
            priority: _,
            owner: _,
        } = spec;
        let PodPolicy { budgets, declared, unguarded, unmatched, yields, is_batch, offence } = policy;
        // The policy's `unmatched` stands for the image.
        let containers =
            containers.iter().map(|Container { resource, replicas, name: _, image: _ }| (resource, replicas));
        let engines = engines.as_ref().map(|engines| (engines, policy.has_memory_from_budget()));
        let requests = (containers.collect_vec(), slots, reuses_device, gpu_request, engines);
        Self(digest((
            requests,
            Declared { rate: None, ..declared.clone() },
            unguarded,
            unmatched,
            (yields, is_batch, offence, labels.get(keys::YIELD)),
            budgets.iter().map(|budget| limits(budget)).collect_vec(),
        )))
    }

    /// The shape of a pod that differs from its replicas in this.
    pub(crate) fn and(self, difference: impl Hash) -> Self {
        Self(digest((self, difference)))
    }

    fn on(self, gpus: Option<Gpus>) -> Self {
        gpus.map_or(self, |gpus| self.and(gpus))
    }
}

fn limits(budget: &Budget) -> impl Hash {
    // `Rules::shape` adds whether a pod is observed over its budget.
    let Budget { spec, observed_over: _, namespace: _, name: _, loosened: _ } = budget;
    let BudgetSpec {
        max_df,
        max_latency,
        percentile,
        metric,
        action,
        max_wait,
        lend,
        // These went into the policy.
        selector: _,
        workload: _,
        observe: _,
        // Verdicts on an overlap are not remembered.
        rollout_overlap: _,
    } = *spec;
    (max_df, max_latency, percentile, metric, action as u8, max_wait, lend == Some(Lend::Never))
}

/// Equal for nodes that have the same GPUs and the same shapes of pod, in whatever order those came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signature(u64);

impl Signature {
    /// `new_role` gives the role that a pod would get if it were bound to the node now.
    pub(crate) fn of_shapes(
        site: &Site,
        shape_of: impl Fn(&Pod) -> Shape,
        new_role: impl Fn(&Pod) -> Option<Role>,
    ) -> Self {
        let Site {
            node,
            residents,
            edits,
            facts,
            // The judge looks at these after it has a remembered verdict, or in its place.
            claims: _,
            exceptions: _,
            described: _,
            // Only whether a pod has one matters to a newcomer, and that is added below.
            arrivals: _,
            has_lost_ledger: _,
        } = site;
        let has_several = node.pools.iter().any(|pool| pool.gpus > 1);
        let resident = |pod: &Arc<Pod>| {
            // The shape tells whether it is in a gang.
            let Pod {
                uid,
                template,
                started,
                terminating,
                name: _,
                constraints: _,
                dependencies: _,
                gang: _,
                node: _,
                created: _,
            } = &**pod;
            let gpus = node.gpus().and(template.gpus());
            // On a node's only GPU, neither changes whom the pod can meet.
            let state = (
                has_several && *started && site.is_settled(pod) && gpus.is_none(),
                has_several && *terminating,
            );
            let seen = facts.as_ref().and_then(|facts| facts.pods.get(uid));
            let seen = seen.map(|PodFacts { devices, usage, library, name: _ }| {
                // The other two change all the time, and are only shown to people.
                let library = library.as_ref().map(
                    |LibraryFacts { lapse, time_to_yield, busy_percent: _, held: _ }| (lapse, time_to_yield),
                );
                (devices, usage, library)
            });
            let is_usual = template.role() == gpus.and_then(|_| new_role(pod));
            let role = (!is_usual).then(|| digest(template.role()));
            let edit = edits.iter().find(|edit| edit.uid == *uid).map(|edit| shape_of(edit));
            let (shape, difference) = (shape_of(pod).on(gpus), (state, seen, role, edit));
            // A pod with no difference has to count as it does in `with`.
            if difference == Default::default() { shape } else { shape.and(difference) }
        };
        residents.iter().map(resident).fold(Self::empty(node), |signature, shape| signature.with(shape, None))
    }

    pub fn empty(node: &Node) -> Self {
        let Node {
            pools,
            picker,
            driver,
            // These are obstacles, which are never remembered. The one label that a verdict reads is added below.
            labels: _,
            taints: _,
            name: _,
            uid: _,
            warnings: _,
        } = node;
        let picker = match picker {
            Picker::Kubelet => 0,
            // Only a pod's request to a stack can name a GPU, so the UUIDs do not matter here.
            Picker::Agent { gpus, lends, is_restarting: _ } => {
                digest((gpus.iter().map(|gpu| &gpu.resource).collect_vec(), lends))
            }
            Picker::Stack { gpus, stack } => digest((gpus, stack)),
        };
        Self(digest((pools, picker, driver, node.multiplies_mps_caps())))
    }

    /// Once one more pod is bound there.
    pub fn with(self, shape: Shape, gpus: Option<Gpus>) -> Self {
        Self(self.0.wrapping_add(shape.on(gpus).0))
    }
}
