//! Pods whose required affinity is for other pods that wait too. The scheduler binds such a pod only once one of those
//! has a node, so a dry run places it in a later round.

use std::{collections::HashMap, sync::Arc};

use itertools::Itertools;
use tailgate_api::{
    Name,
    pod::{Constraints, Domains, Pod, PodTerm, Tie},
};
use tailgate_verdict::world::{WaitingPod, World};

pub(crate) struct Rounds<'w> {
    waiting: &'w [WaitingPod],
    /// The positions of the pods that have been in no round.
    left: Vec<usize>,
}

impl<'w> Rounds<'w> {
    pub fn of(waiting: &'w [WaitingPod]) -> Self {
        Self { waiting, left: (0..waiting.len()).collect() }
    }

    pub fn are_over(&self) -> bool {
        self.left.is_empty()
    }

    /// The pods that wait for no other, each with its position, and tied to the pods that it follows. `is_last` takes
    /// all that are left.
    pub fn next(&mut self, world: &World, is_last: bool) -> Vec<(usize, WaitingPod)> {
        let kinds = |positions: Vec<usize>| {
            let pods = positions.into_iter().map(|position| &self.waiting[position].pod);
            pods.unique_by(|pod| pod.template.digest()).collect_vec()
        };
        let (all, left) = (kinds((0..self.waiting.len()).collect()), kinds(self.left.clone()));
        let (mut round, mut found) = (Vec::new(), HashMap::new());
        self.left.retain(|&position| {
            let mut waiting = self.waiting[position].clone();
            let pod = &self.waiting[position].pod;
            if !terms(pod).is_empty() && all.iter().any(|other| pod.must_be_near(other)) {
                let key = (pod.template.digest(), terms(pod));
                let (ties, is_near_any) = found.entry(key).or_insert_with(|| ties(world, pod));
                // Of pods that have to be near each other, the first may go anywhere.
                let may_lead = pod.must_be_near(pod) && !*is_near_any;
                let first = left.iter().find(|other| pod.must_be_near(other));
                let is_due =
                    first.is_none_or(|first| pod.must_be_near(pod) && (!may_lead || Arc::ptr_eq(first, pod)));
                if !is_due && !is_last {
                    return true;
                }
                if !may_lead {
                    let ties = [&pod.constraints.ties[..], ties].concat();
                    let constraints = Constraints { ties, ..Constraints::clone(&pod.constraints) };
                    Arc::make_mut(&mut waiting.pod).constraints = Arc::new(constraints);
                }
            }
            round.push((position, waiting));
            false
        });
        round
    }
}

fn terms(pod: &Pod) -> &[PodTerm] {
    pod.dependencies.as_ref().map_or(&[], |dependencies| &dependencies.affinity)
}

/// The pod's ties to the residents that it has to be near, and whether there are any.
fn ties(world: &World, pod: &Pod) -> (Vec<Tie>, bool) {
    let sites = world.sites().filter(|site| site.residents.iter().any(|other| pod.must_be_near(other)));
    let sites = sites.collect_vec();
    let tie = |term: &PodTerm| {
        let values = sites.iter().filter_map(|site| site.node.domain(&term.topology_key)).map(Name::from);
        Tie::Within(Domains { key: term.topology_key.clone(), values: Arc::new(values.collect()) })
    };
    (terms(pod).iter().map(tie).collect(), !sites.is_empty())
}
