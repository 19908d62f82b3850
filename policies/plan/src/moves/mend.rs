//! Ends each node's breaches with the fewest moves.

use std::sync::Arc;

use itertools::Itertools;
use tailgate_api::{Name, budget::Action, ledger::Exception, list, pod::Pod};
use tailgate_verdict::{
    judge::{Breach, Harm},
    site::Site,
    subsets,
    words::Words,
};

use super::{
    blame,
    draft::{Draft, Reach},
};
use crate::{nodes::NodeIndex, pack::Penalties};

/// A breach that no move ends.
#[derive(Debug, Clone)]
pub struct Unmended {
    pub node: Name,
    /// The breach, and what keeps its pods where they are, in words.
    pub reason: String,
}

impl Draft<'_> {
    pub(super) fn mend(&mut self) -> Vec<Unmended> {
        let mut troubled =
            self.views.keys().filter(|&node| !self.breaches(&self.site(node)).is_empty()).collect_vec();
        // A pod that leaves one node may open it to the pods of another.
        while troubled.iter().filter(|&&node| self.mend_node(node)).count() > 0 {
            troubled.retain(|&node| !self.breaches(&self.site(node)).is_empty());
        }
        troubled.into_iter().flat_map(|node| self.unmended(node)).collect()
    }

    /// The site's breaches that moves are wanted for.
    fn breaches(&self, site: &Site) -> Vec<Breach> {
        let is_rolling = |pod: &Arc<Pod>| {
            site.exception(&pod.uid) == Some(&Exception::Rollout)
                && site.residents.iter().any(|old| old.template.is_other_revision(&pod.template))
        };
        let is_wanted = |breach: &Breach| {
            let is_only_recorded =
                breach.budget().is_some_and(|budget| budget.spec.action == Action::Annotate)
                    || (!breach.is_memory() && self.judge.rules().unprotected().contains(&breach.victim.uid));
            // Nothing tells whether another place would end a breach that was only observed.
            !(matches!(breach.harm, Harm::Observed { .. })
                || (self.goal.only_enforced && is_only_recorded)
                || self.goal.namespace.as_ref().is_some_and(|only| *only != breach.victim.template.namespace)
                || breach.group().any(is_rolling))
        };
        self.judge.broken(site).into_iter().filter(is_wanted).collect()
    }

    /// Not knowing is no reason to evict.
    fn certain_breaches(&self, site: &Site) -> Vec<Breach> {
        self.breaches(site).into_iter().filter(|breach| !self.judge.rests_on_a_gap(site, breach)).collect()
    }

    /// Returns whether a pod was moved.
    fn mend_node(&mut self, node: NodeIndex) -> bool {
        let (site, nodes) = (self.site(node), self.destinations());
        let before = self.certain_breaches(&site);
        let candidates = self.candidates(node, &before);
        let can_leave =
            |pod: &&Arc<Pod>| self.pins.always(pod).is_none() && self.try_out(node, &[pod], &nodes).is_some();
        let candidates = candidates.iter().filter(can_leave).collect_vec();
        let left = |draft: &Self, leaving: &[&Arc<Pod>]| {
            draft
                .certain_breaches(&site.without(|resident| leaving.iter().any(|pod| pod.uid == resident.uid)))
                .len()
        };
        let least = left(self, &candidates);
        if least >= before.len() {
            return false;
        }

        // Of the smallest sets, the first that keeps each service on two nodes.
        let mut smallest = None::<Vec<_>>;
        for set in subsets::smallest_first(&candidates) {
            if smallest.as_ref().is_some_and(|known| known.len() < set.len()) {
                break;
            }
            match (left(self, &set) <= least).then(|| self.try_out(node, &set, &nodes)).flatten() {
                Some(penalties) if !penalties.together => return self.depart(node, &set, &nodes),
                Some(_) => smallest = smallest.or(Some(set)),
                None => {}
            }
        }
        let needed = smallest
            .unwrap_or_else(|| subsets::without_needless(&candidates, |set| left(self, set) <= least));
        // Without room for all, a move still helps if it ends one breach.
        self.depart(node, &needed, &nodes)
            || candidates
                .iter()
                .any(|&pod| left(self, &[pod]) < before.len() && self.depart(node, &[pod], &nodes))
    }

    fn candidates(&self, node: NodeIndex, breaches: &[Breach]) -> Vec<Arc<Pod>> {
        blame::candidates(self.judge, &self.views[node].state, breaches)
    }

    /// Tries the moves, and takes them back. `None` unless each pod has somewhere to go.
    fn try_out(&mut self, node: NodeIndex, pods: &[&Arc<Pod>], nodes: &[NodeIndex]) -> Option<Penalties> {
        let mut worst = None;
        self.attempt(|draft| {
            let mut penalties = pods.iter().map(|pod| draft.relocate(node, pod, Reach::Anywhere, nodes));
            worst = penalties.fold_options(Penalties::default(), Penalties::or);
            false
        });
        worst
    }

    fn depart(&mut self, node: NodeIndex, pods: &[&Arc<Pod>], nodes: &[NodeIndex]) -> bool {
        let depart = |draft: &mut Self, pod: &Arc<Pod>| {
            let site = draft.site(node);
            let before = draft.breaches(&site);
            draft.relocate(node, pod, Reach::Anywhere, nodes)?;
            let after = draft.breaches(&draft.site(node));
            let ended = before.iter().filter(|b| after.iter().all(|left| left.victim.uid != b.victim.uid));
            let relieves =
                ended.map(|breach| breach.victim.clone()).unique_by(|pod| pod.uid.clone()).collect();
            let own = before.iter().filter(|breach| breach.group().any(|member| member.uid == pod.uid));
            let worst = own.chain(&before).min_by_key(|breach| breach.victim.uid != pod.uid)?;
            let reason = format!("to end a breach: {}", draft.describe(worst, pod));
            let step = draft.moves.last_mut()?;
            (step.reason, step.relieves) = (reason, relieves);
            Some(())
        };
        self.attempt(|draft| pods.iter().all(|pod| depart(draft, pod).is_some()))
    }

    /// Puts the breach into words for the namespace of `reader`. They name each pod, and call none "this pod".
    fn describe(&self, breach: &Breach, reader: &Pod) -> String {
        Words::new(self.judge, &reader.another_replica()).standing_breach(breach)
    }

    fn unmended(&mut self, node: NodeIndex) -> Vec<Unmended> {
        let (site, nodes) = (self.site(node), self.destinations());
        let breaches = self.breaches(&site);
        let explain = |breach: Breach| {
            if self.judge.rests_on_a_gap(&site, &breach) {
                let why = "That rests on a profile, a label or a report that is missing, so nobody is moved for it.";
                let reason = format!("{} {why}", self.describe(&breach, &breach.victim));
                return Unmended { node: site.node.name.clone(), reason };
            }
            let candidates = self.candidates(node, std::slice::from_ref(&breach));
            let is_own_doing = self.judge.first_breach(&site.vacated().with(&breach.victim)).is_some();
            let helpful = breach.group().filter(|pod| !is_own_doing || pod.uid == breach.victim.uid);
            let why = helpful.unique_by(|pod| &pod.uid).filter_map(|pod| {
                let why = match self.pins.always(pod) {
                    Some(why) => why,
                    None if !candidates.contains(pod) => "is not moved for another namespace's budget",
                    None if self.try_out(node, &[pod], &nodes).is_none() => "fits on no other node",
                    None => return None,
                };
                Some((why, pod.to_string()))
            });
            let why = why.into_group_map().into_iter().sorted().map(|(why, pods)| match pods.len() {
                ..=3 => pods.iter().map(|pod| format!("{pod} {why}")).join("; "),
                _ => format!("each of {} {why}", list(&pods)),
            });
            let why = Some(why.collect_vec().join("; ")).filter(|why| !why.is_empty());
            let why =
                why.unwrap_or_else(|| "There is no room for all the pods that would have to leave".into());
            Unmended {
                node: site.node.name.clone(),
                reason: format!("{} {why}.", self.describe(&breach, &breach.victim)),
            }
        };
        breaches.into_iter().map(explain).collect()
    }
}
